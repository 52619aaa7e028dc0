//! What we know of the program's events, by their handles: which belong to parked commands, and which parked
//! commands wait for. So when an event ends, the commands that it concerns are found without a search.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, OnceLock};
use std::task::Waker;

use dashmap::DashMap;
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
    /// The wakers of parked commands, by the event that each waits for and a number that makes the key unique.
    wakers: Mutex<BTreeMap<(Handle, u64), Waker>>,
    next_number: AtomicU64,
}

impl EventRegistry {
    pub fn new(driver: &'static Driver) -> Self {
        Self {
            driver,
            failures: Failures::default(),
            latches: DashMap::with_shard_amount(SHARDS),
            wakers: Mutex::default(),
            next_number: AtomicU64::new(0),
        }
    }

    /// A marker for an event that a parked command is to wait for.
    ///
    /// # Safety
    /// `handle` must be in the wait list of a call that this thread is making.
    pub unsafe fn awaited(&'static self, handle: Handle) -> Option<Awaited> {
        // SAFETY: the caller's promise.
        let event = unsafe { Event::retain(self.driver, handle) }?;
        Some(Awaited { events: self, event, number: OnceLock::new() })
    }

    /// Wakes the parked commands that wait for the event `handle`, and says whether there were any.
    /// The caller must then wake the watchers.
    pub fn wake(&self, handle: Handle) -> bool {
        let wakers = lock(&self.wakers);
        wakers.range((handle, 0)..=(handle, u64::MAX)).inspect(|(_, waker)| waker.wake_by_ref()).count() > 0
    }
}

/// An event that one parked command waits for: a user event or, on a managed queue, another queue's command.
pub struct Awaited {
    events: &'static EventRegistry,
    pub event: Event,
    /// Set once the command's waker is in [`EventRegistry::wakers`].
    number: OnceLock<u64>,
}

impl Marker for Awaited {
    fn is_done(&self) -> bool {
        self.event.is_done()
    }

    fn wake_when_done(&self, waker: &Waker) -> bool {
        let number = *self.number.get_or_init(|| self.events.next_number.fetch_add(1, Relaxed));
        lock(&self.events.wakers).insert((self.event.handle, number), waker.clone());
        true
    }
}

impl Drop for Awaited {
    fn drop(&mut self) {
        if let Some(number) = self.number.get() {
            lock(&self.events.wakers).remove(&(self.event.handle, *number));
        }
    }
}
