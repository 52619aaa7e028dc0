//! A command that the driver has taken.

use std::ffi::c_void;
use std::ptr;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Weak};

use opencl3::event::{CL_COMPLETE, CL_RUNNING};
use sched_core::backend::{Gate, Marker};
use sched_core::os::interruptibly;
use sched_core::sync::WakeFlag;
use sched_core::{Scheduler, XQueue};

use super::arrays::Copies;
use super::driver::{Handle, Status};
use super::event::Event;
use super::events::EventRegistry;

/// The marker of a command: its own event, and what must last as long as the command.
pub struct Enqueued {
    events: &'static EventRegistry,
    /// `None` only during the drop.
    event: Option<Event>,
    has_failed: AtomicBool,
    /// Whether its call was a blocking one, and so has waited for its end.
    was_awaited: bool,
    /// Whether its latch is in [`EventRegistry::latches`].
    has_latch: bool,
    /// Whether the driver's callbacks are prompt enough to be of use.
    pub calls_back: bool,
    pub gate: Option<Weak<dyn Gate>>,
    /// The command before it, on a queue that keeps track of that.
    pub previous: Weak<Self>,
    pub copies: Option<Copies>,
}

impl Enqueued {
    pub fn new(events: &'static EventRegistry, event: Event) -> Self {
        let (has_failed, was_awaited, has_latch, calls_back, gate, previous, copies) = Default::default();
        let event = Some(event);
        Self { events, event, has_failed, was_awaited, has_latch, calls_back, gate, previous, copies }
    }

    /// For a command that a blocking call has waited for.
    pub fn ended(events: &'static EventRegistry, event: Event) -> Self {
        let mut command = Self::new(events, event);
        command.was_awaited = true;
        // This notes a failure, after which the event must be kept.
        command.state();
        command
    }

    pub fn event(&self) -> &Event {
        self.event.as_ref().expect("only the drop takes the event")
    }

    fn state(&self) -> i32 {
        let state = self.event().state();
        if state < CL_COMPLETE {
            self.has_failed.store(true, SeqCst);
        }
        state
    }

    pub fn has_failed(&self) -> bool {
        self.state() < CL_COMPLETE
    }

    /// Makes commands that wait for this one wait for `latch`, as long as we have the event.
    pub fn set_latch(&mut self, latch: Arc<dyn Marker>) {
        self.events.latches.insert(self.event().handle, latch);
        self.has_latch = true;
    }
}

impl Marker for Enqueued {
    fn is_done(&self) -> bool {
        self.was_awaited || self.state() <= CL_COMPLETE
    }

    fn wait(&self) {
        let Event { driver, handle } = self.event();
        // SAFETY: we hold a reference to the event.
        interruptibly(|| unsafe { driver.clWaitForEvents(1, handle) });
    }

    fn is_running(&self) -> bool {
        self.state() == CL_RUNNING
    }

    fn notify(&self, watcher: &'static WakeFlag) -> bool {
        extern "C" fn wake(_: Handle, _: i32, watcher: *const c_void) {
            // SAFETY: this is the `&'static WakeFlag` given below.
            unsafe { &*watcher.cast::<WakeFlag>() }.wake();
        }
        let (Event { driver, handle }, watcher) = (self.event(), ptr::from_ref(watcher).cast());
        // SAFETY: we hold a reference to the event, and the callback may run on any thread at any time.
        let ask = || unsafe { driver.clSetEventCallback(*handle, CL_COMPLETE, wake, watcher) };
        self.calls_back && ask() == Status::SUCCESS
    }
}

impl Drop for Enqueued {
    fn drop(&mut self) {
        let Some(event) = self.event.take() else { return };
        let events = self.events;
        if self.has_latch {
            events.latches.remove(&event.handle);
        }
        // Only on a managed queue does a command stay parked until another has ended.
        if XQueue::any_managed() && events.wake(event.handle) {
            Scheduler::get().map(Scheduler::wake_watchers);
        }
        if *self.has_failed.get_mut() {
            events.failures.keep(event, self.gate.take());
        }
        events.failures.release_kept();
    }
}
