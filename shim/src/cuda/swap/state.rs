//! All that a process keeps for swap, and what the core's mover asks of it.

use std::collections::BTreeMap;
use std::fs::File;
use std::ops::RangeInclusive;
use std::sync::{Mutex, MutexGuard};

use sched_core::model::Hindrance;
use sched_core::os::{PerProcess, read_file};
use sched_core::settings::Settings;
use sched_core::sync::lock;
use sched_core::{MemoryAccount, Movables, Scheduler, Setback, warn_once};

use super::allocations::{Allocation, Allocations, Recipe};
use super::contexts::{self, Marks};
use super::moves::{Mover, unpin};
use super::store::{Class, Store};
use crate::cuda::driver::{Device, DevicePointer, Status, answer};
use crate::cuda::registry::Cuda;
use crate::memory::Call;
use crate::streams::memory::Allocator;
use crate::streams::{Handle, Handles, Primitives, Registry};

static SWAPPING: PerProcess<Swapping> = PerProcess::new();

pub struct Swapping {
    pub registry: &'static Registry<Cuda>,
    /// The driver is called under it, but never made to wait for the program's work.
    state: Mutex<State>,
}

#[derive(Default)]
pub struct State {
    pub store: Store,
    pub allocations: Allocations,
    /// `None` for a device whose memory cannot move.
    recipes: BTreeMap<Device, Option<Recipe>>,
    /// Allocations that the program has freed during a capture, when their work could not be waited for.
    pub put_off: Vec<DevicePointer>,
    /// How many calls are under way that may end a context. The mover uses none meanwhile.
    pub ending: usize,
    pub marks: Option<Marks>,
    /// The devices whose primary context the mover has retained, since the program has none there.
    borrowed: Vec<Device>,
}

impl Swapping {
    /// `None` until the process has had a device whose memory can move.
    #[inline]
    pub fn get() -> Option<&'static Self> {
        SWAPPING.get()
    }

    /// With how the pieces of a device are made; `None` if the process is to have none there. To be called inside `contain`.
    pub fn on(registry: &'static Registry<Cuda>, device: Device) -> Option<(&'static Self, Recipe)> {
        if !Settings::swaps() {
            return None;
        } else if let Some((swapping, known)) =
            Self::get().and_then(|it| Some((it, *it.lock().recipes.get(&device)?)))
        {
            return Some((swapping, known?));
        }
        let (driver, account) = (registry.api.driver, registry.api.account(device)?);
        if !driver.marks_contexts() {
            warn_once!("ignoring XSCHED_SWAP: it needs NVIDIA's driver 555 or later");
            return None;
        }
        let swapping = SWAPPING.get_or_init(|| Self { registry, state: Mutex::default() });
        let (swapper, recipe) = (Scheduler::swapper(swapping)?, Recipe::new(driver, device, account));
        match recipe {
            Some(_) => swapper.add(account),
            None => {
                warn_once!("ignoring XSCHED_SWAP on device {device}: its driver cannot map and share memory")
            }
        }
        swapping.lock().recipes.insert(device, recipe);
        Some((swapping, recipe?))
    }

    pub fn lock(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    pub fn cuda(&self) -> &'static Cuda {
        &self.registry.api
    }

    /// Runs `calls` with a context of the account's device current. Only if it `may_borrow` does it make one.
    fn on_device<T>(
        &self,
        account: &'static MemoryAccount,
        may_borrow: bool,
        calls: impl FnOnce(Mover) -> T,
    ) -> Result<T, Status> {
        let (cuda, state) = (self.cuda(), &mut *self.lock());
        let is_its = |recipe: &Option<Recipe>| recipe.is_some_and(|it| std::ptr::eq(it.account, account));
        let found = state.recipes.iter().find(|(_, recipe)| is_its(recipe)).filter(|_| state.ending == 0);
        let device = *found.ok_or(Status::NOT_READY)?.0;
        let on_context = || {
            let context = match contexts::any_on(cuda, device)? {
                Some(context) => context,
                None if !may_borrow => return Err(Status::NOT_READY),
                None => {
                    // SAFETY: the out-parameter is valid.
                    let context = answer(|it| unsafe { cuda.driver.cuDevicePrimaryCtxRetain(it, device) })?;
                    state.borrowed.push(device);
                    context
                }
            };
            let mover = Mover { driver: cuda.driver, store: &mut state.store, device, context };
            // SAFETY: no context ends while the lock is held.
            let result = unsafe { cuda.within(context, || calls(mover)) };
            if state.store.stock(device).away == 0 && state.borrowed.contains(&device) {
                state.borrowed.retain(|other| *other != device);
                state.unpin_in(cuda, context);
                // SAFETY: this undoes the retain.
                unsafe { cuda.driver.cuDevicePrimaryCtxRelease_v2(device) };
            }
            result.ok_or(Status::INVALID_HANDLE)
        };
        Call::moving(account, || cuda.relaxed(on_context))
    }
}

impl State {
    /// The one that `address` lies in, unless the program has freed it.
    pub fn allocation_at(&self, address: DevicePointer) -> Option<&Allocation> {
        self.allocations.at(address).filter(|it| !self.put_off.contains(&it.range.start))
    }

    /// To be called before a context may end. What its buffers hold is safe, but they would stay pinned in our books.
    pub fn unpin_in(&mut self, cuda: &Cuda, context: Handle) {
        self.store.change_buffers(|buffer| {
            if buffer.pinned_by == Some(context) {
                // SAFETY: the context has not ended yet.
                unsafe { cuda.within(context, || unpin(cuda.driver, buffer)) };
            }
        });
    }
}

impl Movables for Swapping {
    fn is_capturing(&self) -> bool {
        self.registry.has_capture()
    }

    fn mark_work(&self) {
        self.lock().marks = None;
    }

    fn has_drained(&self) -> Result<bool, Hindrance> {
        let (cuda, mut state) = (self.cuda(), self.lock());
        if state.ending > 0 {
            return Ok(false);
        }
        let marks = match state.marks.take() {
            Some(marks) => Ok(marks),
            // SAFETY: no context is ending, and no capture can begin.
            None => contexts::all(cuda).and_then(|all| unsafe { Marks::new(cuda, &all) }),
        };
        let marks = marks.map_err(|_| Hindrance::Driver)?;
        match marks.query() {
            Err(Status::NOT_READY) => state.marks = Some(marks),
            result => result.map_err(|_| Hindrance::Driver)?,
        }
        Ok(state.marks.is_none())
    }

    fn has_peers(&self) -> bool {
        /// What a process has mapped that does so, each with the kernel's module that it needs for that, if any.
        const PEERS: [(&str, Option<&str>); 7] = [
            ("/dev/infiniband/uverbs", Some("/sys/module/nvidia_peermem")),
            ("/dev/infiniband/uverbs", Some("/sys/module/nv_peer_mem")),
            ("/dev/gdrdrv", None),
            ("/dev/nvidia-fs", None),
            ("/libnvoptix.so", None),
            ("/libnvidia-encode.so", None),
            ("/libnvidia-opticalflow.so", None),
        ];
        let maps = read_file("/proc/self/maps").unwrap_or_default();
        let maps = String::from_utf8_lossy(&maps);
        PEERS
            .iter()
            .any(|(file, module)| maps.contains(file) && module.is_none_or(|it| File::open(it).is_ok()))
    }

    fn move_out(
        &self,
        account: &'static MemoryAccount,
        bytes: RangeInclusive<u64>,
    ) -> Result<u64, Hindrance> {
        let devices = contexts::device_count(self.cuda()).map_err(|_| Hindrance::Driver)?;
        let moved = self.on_device(account, false, |mut mover| mover.move_out(bytes, devices));
        moved.unwrap_or(Err(Hindrance::Driver))
    }

    fn move_in(&self, account: &'static MemoryAccount, bytes: RangeInclusive<u64>) -> Result<u64, Setback> {
        let setback =
            |status| Err(if status == Status::NO_MEMORY { Setback::NoRoom } else { Setback::Driver });
        self.on_device(account, true, |mut mover| mover.move_in(account, bytes)).unwrap_or_else(setback)
    }

    fn free_memory(&self, account: &'static MemoryAccount) -> Option<u64> {
        self.on_device(account, false, |mut mover| (mover.clear_up(), self.cuda().free_memory()).1).ok()?
    }

    fn has_spare(&self, all: bool) -> bool {
        let store = &self.lock().store;
        !store.orphans.is_empty() || (all && store.devices().any(|device| store.stock(device).spare > 0))
    }

    fn shed(&self, all: bool) -> bool {
        /// The program's next call waits for no more than some 5 ms.
        const BATCH: usize = 256 << 20;
        let (cuda, State { store, ending, .. }) = (self.cuda(), &mut *self.lock());
        let mut left = if *ending == 0 { BATCH } else { 0 };
        while left > 0 {
            let warm =
                store.devices().find_map(|device| store.all(device, Class::Warm).next()).filter(|_| all);
            let taken = store.orphans.pop().or_else(|| store.change(warm?.1, |piece| piece.buffer.take())?);
            let Some(mut buffer) = taken else { break };
            left = left.saturating_sub(buffer.bytes);
            // SAFETY: a context unpins its buffers before it ends.
            buffer
                .pinned_by
                .map(|context| unsafe { cuda.within(context, || unpin(cuda.driver, &mut buffer)) });
            if buffer.pinned_by.is_some() {
                store.orphans.push(buffer);
                return false;
            }
        }
        *ending == 0
    }
}
