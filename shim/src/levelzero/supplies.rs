//! The events, fences and lists that we make for one queue. Each is used again once the device is done
//! with it, and all go with the queue.

use std::mem;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex, PoisonError, RwLock};

use sched_core::backend::Error;
use sched_core::sync::lock;

use super::driver::*;
use super::shape::Shape;

const SMALLEST_POOL: u32 = 16;
const LARGEST_POOL: u32 = 1024;
/// A command queue's gate is a whole list, which is large. Further commands wait behind the gates before them.
const MOST_GATE_LISTS: usize = 256;

/// An event that the host signals, and for a command queue a list that only waits for it.
#[derive(Clone, Copy)]
pub struct GateParts {
    pub event: Handle,
    pub list: Handle,
}

/// Gates and markers never swap events: Intel's driver may refuse a host's signal for one that an in-order
/// list has signalled.
#[derive(Default)]
pub struct Spares {
    pub gates: Vec<GateParts>,
    /// Events for an immediate list, and fences for a command queue.
    pub markers: Vec<Handle>,
}

#[derive(Default)]
struct Made {
    pools: Vec<Handle>,
    /// How many events the last pool has room for, and how many it has.
    room: u32,
    used: u32,
    events: Vec<Handle>,
    fences: Vec<Handle>,
    gates: Vec<GateParts>,
}

pub struct Supplies {
    loader: Loader,
    pub shape: Shape,
    /// Set under the write lock of `in_use`.
    pub is_gone: Arc<AtomicBool>,
    in_use: RwLock<()>,
    /// Never held in the driver.
    pub spares: Mutex<Spares>,
    made: Mutex<Made>,
}

impl Supplies {
    pub fn new(loader: Loader, shape: Shape) -> Self {
        let (is_gone, in_use, spares, made) = Default::default();
        Self { loader, shape, is_gone, in_use, spares, made }
    }

    /// Runs `call` while the queue and all that we made for it are sure to live. Must not be nested.
    pub fn with<T>(&self, call: impl FnOnce(&Driver) -> Result<T, Error>) -> Result<T, Error> {
        let _in_use = self.in_use.read().unwrap_or_else(PoisonError::into_inner);
        if self.is_gone.load(SeqCst) { Err(Error::Unsupported) } else { call(&self.loader.call()) }
    }

    fn new_event(&self, driver: &Driver, made: &mut Made) -> Result<Handle, Error> {
        let Shape { context, device, .. } = self.shape;
        let context = context.ok_or(Error::Unsupported)?;
        if made.used == made.room {
            let (flags, count) =
                (ZE_EVENT_POOL_FLAG_HOST_VISIBLE, (2 * made.room).clamp(SMALLEST_POOL, LARGEST_POOL));
            let desc = PoolDesc { stype: ZE_STRUCTURE_TYPE_EVENT_POOL_DESC, pNext: 0, flags, count };
            // SAFETY: the context and the device are those of the live queue.
            let create = |pool| unsafe { driver.zeEventPoolCreate(context, &desc, 1, &device, pool) };
            made.pools.push(created("zeEventPoolCreate", create)?);
            (made.room, made.used) = (count, 0);
        }
        let (pool, index, scope) = (made.pools[made.pools.len() - 1], made.used, ZE_EVENT_SCOPE_FLAG_HOST);
        let desc =
            EventDesc { stype: ZE_STRUCTURE_TYPE_EVENT_DESC, pNext: 0, index, signal: scope, wait: scope };
        // SAFETY: the pool is ours, no other thread is using it, and that place in it is free.
        let event = created("zeEventCreate", |event| unsafe { driver.zeEventCreate(pool, &desc, event) })?;
        made.used += 1;
        made.events.push(event);
        Ok(event)
    }

    fn new_gate(&self, driver: &Driver, made: &mut Made) -> Result<GateParts, Error> {
        let Shape { context, device, ordinal, is_list, .. } = self.shape;
        if !is_list && made.gates.len() >= MOST_GATE_LISTS {
            return Err(Error::Unsupported);
        }
        let mut gate = GateParts { event: self.new_event(driver, made)?, list: 0 };
        if let Some(context) = context.filter(|_| !is_list) {
            let stype = ZE_STRUCTURE_TYPE_COMMAND_LIST_DESC;
            let desc = ListDesc { stype, pNext: 0, commandQueueGroupOrdinal: ordinal, flags: 0 };
            // SAFETY: the context and the device are those of the live queue, and the list is ours alone.
            unsafe {
                let create = |list| driver.zeCommandListCreate(context, device, &desc, list);
                gate.list = created("zeCommandListCreate", create)?;
                (driver.zeCommandListAppendWaitOnEvents(gate.list, 1, &gate.event))
                    .check("zeCommandListAppendWaitOnEvents")
                    .and_then(|()| driver.zeCommandListClose(gate.list).check("zeCommandListClose"))
                    .inspect_err(|_| _ = driver.zeCommandListDestroy(gate.list))?;
            }
        }
        made.gates.push(gate);
        Ok(gate)
    }

    /// Sees to it that the next gate need not be made under the scheduler's lock.
    pub fn stock_gate(&self) -> Result<(), Error> {
        if lock(&self.spares).gates.is_empty() {
            let gate = self.with(|driver| self.new_gate(driver, &mut lock(&self.made)))?;
            lock(&self.spares).gates.push(gate);
        }
        Ok(())
    }

    /// A closed gate.
    pub fn gate(&self) -> Result<GateParts, Error> {
        let spare = lock(&self.spares).gates.pop();
        self.with(|driver| {
            let Some(gate) = spare else { return self.new_gate(driver, &mut lock(&self.made)) };
            // SAFETY: the event is ours, and the device is done with it.
            unsafe { driver.zeEventHostReset(gate.event) }.check("zeEventHostReset").map(|()| gate)
        })
    }

    /// An event or a fence that is not signalled.
    pub fn marker(&self) -> Result<Handle, Error> {
        let spare = lock(&self.spares).markers.pop();
        // SAFETY: a spare is ours and the device is done with it, and the queue lives.
        self.with(|driver| unsafe {
            match (spare, self.shape.is_list) {
                (Some(event), true) => {
                    driver.zeEventHostReset(event).check("zeEventHostReset").map(|()| event)
                }
                (Some(fence), false) => driver.zeFenceReset(fence).check("zeFenceReset").map(|()| fence),
                (None, true) => self.new_event(driver, &mut lock(&self.made)),
                (None, false) => {
                    let desc = FenceDesc { stype: ZE_STRUCTURE_TYPE_FENCE_DESC, pNext: 0, flags: 0 };
                    created("zeFenceCreate", |fence| driver.zeFenceCreate(self.shape.handle, &desc, fence))
                        .inspect(|fence| lock(&self.made).fences.push(*fence))
                }
            }
        })
    }

    /// To be called before the queue is destroyed. Unless it `is_idle`, the device may still use what we
    /// made: then that stays, with every gate open.
    pub fn close(&self, is_idle: bool) {
        let _alone = self.in_use.write().unwrap_or_else(PoisonError::into_inner);
        self.is_gone.store(true, SeqCst);
        let (made, driver) = (mem::take(&mut *lock(&self.made)), self.loader.call());
        // SAFETY: all of these are ours, and nobody uses them after this.
        unsafe {
            if !is_idle {
                return made.gates.iter().for_each(|gate| _ = driver.zeEventHostSignal(gate.event));
            }
            let lists = made.gates.iter().map(|gate| gate.list).filter(|list| *list != 0);
            lists.for_each(|list| _ = driver.zeCommandListDestroy(list));
            made.fences.iter().for_each(|fence| _ = driver.zeFenceDestroy(*fence));
            made.events.iter().for_each(|event| _ = driver.zeEventDestroy(*event));
            made.pools.iter().for_each(|pool| _ = driver.zeEventPoolDestroy(*pool));
        }
    }
}
