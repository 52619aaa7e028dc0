//! A command queue or an immediate list as the scheduler sees it. A gate is an event that we signal from the
//! host. A marker is an event of ours on an immediate list, and a fence on a command queue.

use std::mem;
use std::ptr::null;
use std::sync::{Arc, Mutex, Weak};

use sched_core::backend::{self, Error, Gate as _, Gating, HwQueue, Marker, Traits};
use sched_core::clock::{self, MILLISECOND, Nanos, SECOND};
use sched_core::os::interruptibly;
use sched_core::sync::lock;
use sched_core::warn_once;

use super::driver::{Handle, Loader, Status};
use super::marks::{Gate, Gates, Mark};
use super::shape::Shape;
use super::supplies::Supplies;
use crate::interpose::Missing;

/// How long the destruction of a queue waits for a marker of ours, which may trail the program's last event.
const LAST_MARKER: Nanos = SECOND;
/// How long a caller waits at a gate before it checks whether it should go on waiting.
pub const GATE_WAIT: Nanos = SECOND;
/// How long a wait of ours stays in the driver at a time, while the program's signal handlers cannot run.
const LONGEST_STAY: Nanos = 10 * MILLISECOND;
const POLL: Nanos = 50 * clock::MICROSECOND;

pub struct Queue {
    pub supplies: Arc<Supplies>,
    traits: Traits,
    address: u64,
    /// Held while anything is appended to an immediate list, since the C API may do so beside the program.
    pub appending: Mutex<()>,
    /// Gates that the driver has not been given yet, each after the thread that it was made for.
    fresh: Mutex<Vec<(libc::pthread_t, Arc<Gate>)>>,
    /// Gates that the device may yet have to pass, and that no marker follows.
    unmarked: Arc<Mutex<Gates>>,
    last_mark: Mutex<Weak<Mark>>,
    /// The last marker that a caller gave up waiting for.
    stalled: Mutex<Weak<Mark>>,
    /// Done once the last parked command no longer waits for the program.
    pub last_latch: Mutex<Option<Arc<dyn Marker>>>,
}

pub fn sleep_briefly() {
    interruptibly(|| clock::sleep(POLL));
}

fn this_thread() -> libc::pthread_t {
    // SAFETY: it has no preconditions.
    unsafe { libc::pthread_self() }
}

impl Queue {
    pub fn new(loader: Loader, shape: Shape, lanes: Option<u32>, address: u64) -> Self {
        let supplies = Arc::new(Supplies::new(loader, shape));
        let gates = supplies.stock_gate();
        if let Err(why @ Error::Driver(..)) = gates {
            warn_once!("a Level Zero queue gets no gates, so its callers wait while it is held: {why}");
        }
        let traits = Traits {
            gating: if gates.is_ok() { Gating::OneShot } else { Gating::None },
            lanes: lanes.filter(|_| gates.is_ok()),
            watchable: gates.is_err(),
        };
        let (appending, fresh, unmarked, last_mark, stalled, last_latch) = Default::default();
        Self { supplies, traits, address, appending, fresh, unmarked, last_mark, stalled, last_latch }
    }

    /// The gates that this thread's next marker follows: earlier ones that have none, and its own.
    pub fn take_gates(&self) -> Gates {
        let mut gates = mem::take(&mut *lock(&self.unmarked));
        gates.extend(
            lock(&self.fresh).extract_if(.., |(thread, _)| *thread == this_thread()).map(|(_, gate)| gate),
        );
        gates
    }

    /// Takes back gates from [`Self::take_gates`] that no marker came to follow.
    pub fn leave_gates(&self, gates: Gates) {
        lock(&self.unmarked).extend(gates);
    }

    /// A marker for the caller to put in the queue: the program's fence, or else something of ours.
    pub fn new_mark(&self, fence: Option<Handle>, gates: Gates) -> Result<Arc<Mark>, Error> {
        match fence.map_or_else(|| self.supplies.marker(), Ok) {
            Ok(handle) => Ok(Mark::new(&self.supplies, handle, fence.is_none(), gates, &self.unmarked)),
            Err(why) => {
                self.leave_gates(gates);
                Err(why)
            }
        }
    }

    pub fn note_submitted(&self, mark: &Arc<Mark>) {
        *lock(&self.last_mark) = Arc::downgrade(mark);
    }

    pub fn last_mark(&self) -> Option<Arc<Mark>> {
        lock(&self.last_mark).upgrade()
    }

    /// Waits until `gate` opens, or returns `false` if earlier work does not end: that may need this very thread.
    pub fn waits_at(&self, gate: &Gate) -> bool {
        let unfinished = |mark: &Mutex<Weak<Mark>>| {
            let mark = lock(mark).upgrade();
            mark.filter(|mark| !mark.is_done())
        };
        while unfinished(&self.stalled).is_none() {
            if gate.opens_within(GATE_WAIT) {
                return true;
            }
            let last = unfinished(&self.last_mark);
            *lock(&self.stalled) = last.as_ref().map(Arc::downgrade).unwrap_or_default();
        }
        false
    }

    /// Makes a command queue execute one list of ours.
    pub fn execute(&self, list: Handle, fence: Handle) -> Result<(), Error> {
        let queue = self.supplies.shape.handle;
        self.supplies.with(|driver| {
            // SAFETY: the queue lives, and the list and the fence were made for it.
            unsafe { driver.zeCommandQueueExecuteCommandLists(queue, 1, &list, fence) }
                .check("zeCommandQueueExecuteCommandLists")
        })
    }

    /// Puts a marker after all that the queue holds.
    pub fn mark_after(&self, mut gates: Gates) -> Result<Arc<Mark>, Error> {
        let Shape { handle, is_list, .. } = self.supplies.shape;
        // A fence needs a list to follow, and an open gate does nothing.
        let filler = (!is_list).then(|| Gate::new(&self.supplies).inspect(|gate| gate.open()));
        let filler = filler.transpose().inspect_err(|_| self.leave_gates(mem::take(&mut gates)))?;
        gates.extend(filler.clone());
        let mark = self.new_mark(None, gates)?;
        match filler {
            Some(filler) => self.execute(filler.handle(), mark.handle),
            None => self.supplies.with(|driver| {
                let _appending = lock(&self.appending);
                // SAFETY: the list lives, and no other thread is appending to it.
                unsafe { driver.zeCommandListAppendBarrier(handle, mark.handle, 0, null()) }
                    .check("zeCommandListAppendBarrier")
            }),
        }?;
        self.note_submitted(&mark);
        Ok(mark)
    }

    fn wait(&self, timeout: u64) -> Result<(&'static str, Status), Error> {
        let Shape { handle, is_list, .. } = self.supplies.shape;
        // SAFETY: the queue lives.
        self.supplies.with(|driver| Ok(unsafe { driver.synchronize(handle, is_list, timeout) }))
    }

    /// To be called before the queue is destroyed, by the thread that does so.
    pub fn close(&self) {
        let gates = self.take_gates();
        let last = if gates.is_empty() { Ok(self.last_mark()) } else { self.mark_after(gates).map(Some) };
        let deadline = clock::now() + LAST_MARKER;
        while last.iter().flatten().any(|last| !last.is_done()) && clock::now() < deadline {
            sleep_briefly();
        }
        self.supplies.close(last.is_ok_and(|last| last.is_none_or(|last| last.is_reached())));
    }
}

impl HwQueue for Queue {
    fn traits(&self) -> Traits {
        self.traits
    }

    fn handle(&self) -> usize {
        self.supplies.shape.handle
    }

    fn address(&self) -> u64 {
        self.address
    }

    fn synchronize(&self) -> Result<(), Error> {
        let mut answer = self.wait(LONGEST_STAY)?;
        while answer.1 == Status::NOT_READY {
            sleep_briefly();
            answer = self.wait(LONGEST_STAY)?;
        }
        match answer {
            // Before version 1.6 of the API, a list can only be waited for through an event.
            (_, Status::MISSING) if self.supplies.shape.is_list => {
                let mark = self.mark_after(Gates::new())?;
                while !mark.is_done() {
                    sleep_briefly();
                }
                Ok(())
            }
            (call, status) => status.check(call),
        }
    }

    fn mark(&self) -> Result<Arc<dyn Marker>, Error> {
        Ok(self.mark_after(self.take_gates())?)
    }

    fn drained(&self) -> Option<bool> {
        let _appending = self.appending.try_lock().ok().filter(|_| self.traits.watchable)?;
        match self.wait(0) {
            Ok((_, Status::MISSING)) => None,
            Ok((_, status)) => Some(status != Status::NOT_READY),
            Err(_) => Some(true),
        }
    }

    fn create_gate(&self) -> Result<Arc<dyn backend::Gate>, Error> {
        let gate = Gate::new(&self.supplies)?;
        lock(&self.fresh).push((this_thread(), gate.clone()));
        Ok(gate)
    }
}
