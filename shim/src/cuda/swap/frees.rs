//! Freeing one of our allocations. The driver's own free waits for the work that may use the memory, and an unmap does not.

use sched_core::os;

use super::allocations::Allocation;
use super::contexts::{self, Marks};
use super::piece::Place;
use super::state::{State, Swapping};
use crate::cuda::driver::{DevicePointer, Status};
use crate::streams::{Primitives, Stream};

impl Swapping {
    pub fn allocation(&self, address: DevicePointer) -> Option<Allocation> {
        self.lock().allocation_at(address).filter(|it| it.range.start == address).cloned()
    }

    /// Marks the end of the work that may use an allocation; `None` while a context is ending. No capture may be open.
    fn mark_users(&self, state: &State, allocation: &Allocation) -> Option<Result<Marks, Status>> {
        let cuda = self.cuda();
        let is_away =
            |(_, number): &(_, u64)| state.store.get(*number).is_some_and(|it| it.place == Place::Away);
        let users = match state.store.mappings(allocation.range.clone()) {
            mappings if mappings.iter().any(is_away) => Ok(Vec::new()),
            _ if state.ending > 0 => return None,
            _ if !state.allocations.peerings.is_empty() => contexts::all(cuda),
            _ => allocation.home(cuda).map(Vec::from_iter),
        };
        // SAFETY: no context is ending, and the program must not end one while it frees that one's memory.
        Some(users.and_then(|users| unsafe { Marks::new(cuda, &users) }))
    }

    /// `None` if it is none of ours.
    pub fn free(&self, address: DevicePointer) -> Option<Result<(), Status>> {
        let (cuda, allocation) = (self.cuda(), self.allocation(address)?);
        let waited = cuda.relaxed(|| {
            let marks = self.registry.between_captures(|| self.mark_users(&self.lock(), &allocation))??;
            Some(marks.and_then(|marks| os::interruptibly(|| marks.wait())))
        });
        let Some(waited) = waited else {
            self.lock().put_off.insert(address, None);
            // The capture may have ended meanwhile.
            self.free_ended();
            return Some(Ok(()));
        };
        let State { store, allocations, .. } = &mut *self.lock();
        Some(waited.and_then(|()| allocations.free((cuda.driver, store), address)))
    }

    /// Frees an allocation of ours once the work in `stream` has ended, and does not wait for that.
    ///
    /// # Safety
    /// The stream must be an argument of the program's call, and not be capturing.
    pub unsafe fn free_in_stream(&self, address: DevicePointer, stream: Stream) -> Result<(), Status> {
        // SAFETY: the caller's promise.
        let marks = self.cuda().relaxed(|| unsafe { Marks::in_stream(self.cuda(), stream) })?;
        self.lock().put_off.insert(address, Some(marks));
        self.free_ended();
        Ok(())
    }

    /// Frees what has been put off, as far as its work has ended. It never waits for that.
    pub fn free_ended(&self) {
        if self.lock().put_off.is_empty() {
            return;
        }
        let free_all = || {
            let state = &mut *self.lock();
            for (address, marks) in std::mem::take(&mut state.put_off) {
                let mark = || self.mark_users(state, state.allocations.all.get(&address)?)?.ok();
                let marks = marks.or_else(mark);
                let has_ended = marks.as_ref().is_some_and(|marks| marks.query().is_ok());
                if !has_ended
                    || state.allocations.free((self.cuda().driver, &mut state.store), address).is_err()
                {
                    state.put_off.insert(address, marks);
                }
            }
        };
        self.registry.between_captures(|| self.cuda().relaxed(free_all));
    }
}
