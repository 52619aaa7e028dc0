//! Our references to events: gates, the markers of commands, and what a command needs of the program.

use std::ffi::c_void;
use std::ptr;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, OnceLock, Weak};

use opencl3::event::{CL_COMPLETE, CL_EVENT_COMMAND_EXECUTION_STATUS, CL_RUNNING};
use sched_core::Unit;
use sched_core::backend::{Gate, Marker};
use sched_core::clock::{self, MILLISECOND, Nanos};
use sched_core::process::interruptibly;

use super::arrays::Copies;
use super::driver::{Driver, Handle, Status};
use super::registry::Registry;

/// How long a failure is given to spread if no hook saw it begin.
const UNSEEN_SPREAD: Nanos = 100 * MILLISECOND;

/// One reference to an event.
pub struct Event {
    registry: &'static Registry,
    pub handle: Handle,
}

impl Event {
    /// Takes over a reference.
    pub fn new(registry: &'static Registry, handle: Handle) -> Self {
        Self { registry, handle }
    }

    /// # Safety
    /// `handle` must be an event, or something that the driver refuses.
    pub unsafe fn retain(registry: &'static Registry, handle: Handle) -> Option<Self> {
        // SAFETY: the caller's promise.
        let status = unsafe { registry.driver.clRetainEvent(handle) };
        (status == Status::SUCCESS).then(|| Self::new(registry, handle))
    }

    /// An event that cannot be asked counts as complete.
    fn state(&self) -> i32 {
        let (driver, name) = (self.registry.driver, CL_EVENT_COMMAND_EXECUTION_STATUS);
        // SAFETY: we hold a reference to the event.
        unsafe { driver.info(Driver::clGetEventInfo, self.handle, name) }.unwrap_or(CL_COMPLETE)
    }

    /// One of the moments that a queue with profiling notes, by the device's clock.
    pub fn time(&self, name: u32) -> Option<u64> {
        // SAFETY: we hold a reference to the event, and every such moment is a 64-bit number.
        unsafe { self.registry.driver.info(Driver::clGetEventProfilingInfo, self.handle, name) }
    }
}

impl Marker for Event {
    fn is_done(&self) -> bool {
        self.state() <= CL_COMPLETE
    }
}

impl Gate for Event {
    fn handle(&self) -> usize {
        self.handle
    }

    fn open(&self) {
        // SAFETY: we hold a reference to the event, and made it as a user event.
        let open = || _ = unsafe { self.registry.driver.clSetUserEventStatus(self.handle, CL_COMPLETE) };
        // The driver may run the program's callbacks.
        self.registry.failures.between_failures(|| interruptibly(open));
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        // SAFETY: this gives up our reference.
        unsafe { self.registry.driver.clReleaseEvent(self.handle) };
    }
}

/// The marker of a command: its own event, and what must last as long as the command.
pub struct Enqueued {
    /// Only the end takes it.
    event: Option<Event>,
    has_failed: AtomicBool,
    /// Whether its call has waited for it.
    is_over: bool,
    /// Whether the registry lists it as the event of a parked command.
    is_listed: bool,
    pub calls_back: bool,
    pub gate: Option<Weak<dyn Gate>>,
    /// The command before it, on a queue that keeps track of that.
    pub previous: Weak<Self>,
    pub copies: Option<Copies>,
}

impl Enqueued {
    pub fn new(event: Event) -> Self {
        let (has_failed, is_over, is_listed, calls_back, gate, previous, copies) = Default::default();
        Self { event: Some(event), has_failed, is_over, is_listed, calls_back, gate, previous, copies }
    }

    /// For a command that a blocking call has waited for.
    pub fn over(event: Event) -> Self {
        let mut command = Self::new(event);
        command.is_over = true;
        command.state();
        command
    }

    pub fn event(&self) -> &Event {
        self.event.as_ref().expect("only the end takes the event")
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
    pub fn list(&mut self, latch: Arc<dyn Marker>) {
        let Event { registry, handle } = self.event();
        registry.parked.insert(*handle, latch);
        self.is_listed = true;
    }
}

impl Marker for Enqueued {
    fn is_done(&self) -> bool {
        self.is_over || self.state() <= CL_COMPLETE
    }

    fn wait(&self) {
        let Event { registry, handle } = self.event();
        // SAFETY: we hold a reference to the event.
        interruptibly(|| unsafe { registry.driver.clWaitForEvents(1, handle) });
    }

    fn is_running(&self) -> bool {
        self.state() == CL_RUNNING
    }

    fn notify(&self, unit: &'static Unit) -> bool {
        extern "C" fn nudge(_: Handle, _: i32, unit: *const c_void) {
            // SAFETY: this is the `&'static Unit` given below.
            unsafe { &*unit.cast::<Unit>() }.nudge();
        }
        let (Event { registry, handle }, unit) = (self.event(), ptr::from_ref(unit).cast());
        // SAFETY: we hold a reference to the event, and the callback may run on any thread at any time.
        let ask = || unsafe { registry.driver.clSetEventCallback(*handle, CL_COMPLETE, nudge, unit) };
        self.calls_back && ask() == Status::SUCCESS
    }
}

impl Drop for Enqueued {
    fn drop(&mut self) {
        let Some(event) = self.event.take() else { return };
        let registry = event.registry;
        if self.is_listed {
            registry.parked.remove(&event.handle);
        }
        if *self.has_failed.get_mut() {
            registry.failures.bury(event, self.gate.take());
        }
        registry.failures.tidy();
    }
}

/// One thing that only the program can bring about.
pub enum Need {
    UserEvent(Event),
    /// The latch of a parked command.
    Latch(Arc<dyn Marker>),
}

/// Done once a command no longer waits for the program: it has all that it needs, or has failed for lack of some.
pub struct Needs {
    registry: &'static Registry,
    needs: Vec<Need>,
    /// As it was before the command was enqueued.
    cancellations: u64,
    pub command: OnceLock<Weak<Enqueued>>,
    unseen_failure_at: OnceLock<Nanos>,
}

impl Needs {
    pub fn new(registry: &'static Registry, needs: Vec<Need>) -> Self {
        let cancellations = registry.failures.cancellations();
        Self { registry, needs, cancellations, command: OnceLock::new(), unseen_failure_at: OnceLock::new() }
    }
}

impl Marker for Needs {
    fn is_done(&self) -> bool {
        let mut has_failed_event = false;
        let has_all = self.needs.iter().all(|need| match need {
            Need::Latch(latch) => latch.is_done(),
            Need::UserEvent(event) => {
                let state = event.state();
                has_failed_event |= state < CL_COMPLETE;
                state <= CL_COMPLETE
            }
        });
        let has_failed = || self.command.get().and_then(Weak::upgrade).is_some_and(|own| own.has_failed());
        if self.registry.failures.cancellations() != self.cancellations {
            has_all || has_failed()
        } else if has_failed_event {
            clock::now() >= self.unseen_failure_at.get_or_init(clock::now) + UNSEEN_SPREAD
                && (has_all || has_failed())
        } else {
            has_all
        }
    }
}
