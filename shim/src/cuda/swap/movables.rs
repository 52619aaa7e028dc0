//! What the core's mover asks of the pieces.

use std::fs::File;
use std::ops::RangeInclusive;

use sched_core::model::Hindrance;
use sched_core::os::read_file;
use sched_core::{MemoryAccount, Movables, Setback};

use super::contexts::{self, Marks};
use super::moves::unpin;
use super::state::{State, Swapping};
use super::store::Class;
use crate::cuda::driver::Status;
use crate::streams::Handles;
use crate::streams::memory::Allocator;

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

    fn tidy(&self) {
        self.free_ended();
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
