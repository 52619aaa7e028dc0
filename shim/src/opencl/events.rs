//! What we know of the program's events, by their handles: which belong to parked commands, and which parked
//! commands wait for. So when an event ends, the commands that it concerns are found without a search.

use std::sync::atomic::AtomicI32;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex, Weak};
use std::task::Waker;

use dashmap::DashMap;
use opencl3::event::{CL_COMPLETE, CL_QUEUED};
use sched_core::backend::Marker;
use sched_core::sync::lock;

use super::driver::{Driver, Handle};
use super::event::Event;
use super::failures::Failures;

const SHARDS: usize = 16;

pub struct EventRegistry {
    pub driver: &'static Driver,
    pub failures: Failures,
    /// For the event of each command that is or was parked, its latch.
    pub latches: DashMap<Handle, Arc<dyn Marker>>,
    awaited: DashMap<Handle, Weak<Awaited>>,
}

impl EventRegistry {
    pub fn new(driver: &'static Driver) -> Self {
        Self {
            driver,
            failures: Failures::default(),
            latches: DashMap::with_shard_amount(SHARDS),
            awaited: DashMap::with_shard_amount(SHARDS),
        }
    }

    /// The record of an event that a parked command is to wait for. All such commands share it.
    ///
    /// # Safety
    /// `handle` must be in the wait list of a call that this thread is making.
    pub unsafe fn awaited(&'static self, handle: Handle) -> Option<Arc<Awaited>> {
        // SAFETY: the caller's promise.
        let event = unsafe { Event::retain(self.driver, handle) }?;
        let new =
            Arc::new(Awaited { events: self, event, state: CL_QUEUED.into(), wakers: Mutex::default() });
        // If `new` is not needed, it is dropped after this lock is given up.
        let mut record = self.awaited.entry(handle).or_default();
        let awaited = record.upgrade().unwrap_or_else(|| new.clone());
        *record = Arc::downgrade(&awaited);
        Some(awaited)
    }

    /// Wakes the parked commands that wait for the event `handle`, and says whether there may have been any.
    /// The caller must then wake the watchers.
    pub fn wake(&self, handle: Handle) -> bool {
        // The record's drop locks the map, so the map is unlocked first.
        let awaited = self.awaited.get(&handle).and_then(|record| record.upgrade());
        awaited.inspect(|awaited| lock(&awaited.wakers).iter().for_each(Waker::wake_by_ref)).is_some()
    }
}

/// An event that parked commands wait for: a user event or, on a managed queue, another queue's command.
pub struct Awaited {
    events: &'static EventRegistry,
    event: Event,
    /// The lowest status that the event has been seen to have.
    state: AtomicI32,
    wakers: Mutex<Vec<Waker>>,
}

impl Awaited {
    /// As [`Event::state`], but the driver is no longer asked once the event has ended.
    pub fn state(&self) -> i32 {
        if self.state.load(SeqCst) > CL_COMPLETE {
            self.state.fetch_min(self.event.state(), SeqCst);
        }
        self.state.load(SeqCst)
    }
}

impl Marker for Awaited {
    fn is_done(&self) -> bool {
        self.state() <= CL_COMPLETE
    }

    fn wake_when_done(&self, waker: &Waker) -> bool {
        if self.state.load(SeqCst) > CL_COMPLETE {
            lock(&self.wakers).push(waker.clone());
        }
        true
    }
}

impl Drop for Awaited {
    fn drop(&mut self) {
        // The map may have another record for the same event, which must stay.
        self.events.awaited.remove_if(&self.event.handle, |_, record| record.strong_count() == 0);
    }
}
