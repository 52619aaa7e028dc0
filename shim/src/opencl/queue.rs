//! A command queue as the scheduler sees it. A marker is the command's own event, and a gate is a user event.

use std::ffi::c_void;
use std::ptr;
use std::sync::Arc;

use opencl3::event::{CL_COMPLETE, CL_EVENT_COMMAND_EXECUTION_STATUS, CL_RUNNING};
use sched_core::Unit;
use sched_core::backend::{Error, Gate, Gating, HwQueue, Marker, Traits};

use super::driver::{Driver, Handle, Status};
use super::registry::Registry;

/// What tells a queue from an earlier one at the same address.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Shape {
    pub context: Handle,
    pub device: Handle,
    pub in_order: bool,
}

pub struct Queue {
    pub registry: &'static Registry,
    pub handle: Handle,
    pub shape: Shape,
    pub address: u64,
    pub compute_units: u32,
    pub is_nvidia: bool,
    /// PoCL's `basic` device runs commands in the calling thread. Its waits pass over any that is behind
    /// a user event, so it gets no gates, and a held caller waits instead.
    pub runs_in_caller: bool,
}

impl Queue {
    /// Takes over one reference to `event`, that of a command just enqueued here.
    pub fn marker(&self, event: Handle) -> Event {
        // Without this the driver need not start the command, and the unit would stay busy.
        // SAFETY: this thread is in one of the program's calls on the queue.
        unsafe { self.registry.driver.clFlush(self.handle) };
        // NVIDIA's callbacks come 200 us late, so its events are polled.
        Event { registry: self.registry, handle: event, calls_back: !self.is_nvidia, is_listed: false }
    }
}

impl HwQueue for Queue {
    fn handle(&self) -> usize {
        self.handle
    }

    fn traits(&self) -> Traits {
        Traits {
            gating: if self.runs_in_caller { Gating::None } else { Gating::OneShot },
            lanes: (!self.shape.in_order).then_some(self.compute_units),
            watchable: false,
        }
    }

    fn address(&self) -> u64 {
        self.address
    }

    fn synchronize(&self) -> Result<(), Error> {
        // SAFETY: the C API, which alone asks for this, keeps the queue alive.
        unsafe { self.registry.driver.clFinish(self.handle) }.check("clFinish")
    }

    fn mark(&self) -> Result<Arc<dyn Marker>, Error> {
        let mut event = 0;
        // SAFETY: this thread is in one of the program's calls on the queue.
        unsafe { self.registry.driver.clEnqueueMarker(self.handle, &mut event) }.check("clEnqueueMarker")?;
        Ok(Arc::new(self.marker(event)))
    }

    fn create_gate(&self) -> Result<Arc<dyn Gate>, Error> {
        let mut status = <Status as crate::interpose::Missing>::MISSING;
        // SAFETY: the queue, which the program is using, keeps its context alive.
        let event = unsafe { self.registry.driver.clCreateUserEvent(self.shape.context, &mut status) };
        status.check("clCreateUserEvent").map(|()| Arc::new(Event::new(self.registry, event.0)) as _)
    }
}

/// One reference to an event.
pub struct Event {
    registry: &'static Registry,
    handle: Handle,
    calls_back: bool,
    /// Whether the registry lists it as the event of a parked command.
    is_listed: bool,
}

impl Event {
    pub fn new(registry: &'static Registry, handle: Handle) -> Self {
        Self { registry, handle, calls_back: false, is_listed: false }
    }

    fn state(&self) -> Option<i32> {
        // SAFETY: we hold a reference to the event.
        unsafe {
            self.registry.driver.info(Driver::clGetEventInfo, self.handle, CL_EVENT_COMMAND_EXECUTION_STATUS)
        }
    }

    /// One of the moments that a queue with profiling notes, by the device's clock.
    pub fn time(&self, name: u32) -> Option<u64> {
        // SAFETY: we hold a reference to the event, and every such moment is a 64-bit number.
        unsafe { self.registry.driver.info(Driver::clGetEventProfilingInfo, self.handle, name) }
    }

    /// Makes commands that wait for this event wait for `latch`, as long as we have the event.
    pub fn list(&mut self, latch: Arc<dyn Marker>) {
        self.registry.parked.insert(self.handle, latch);
        self.is_listed = true;
    }
}

impl Marker for Event {
    fn is_done(&self) -> bool {
        self.state().is_none_or(|state| state <= CL_COMPLETE)
    }

    fn wait(&self) {
        // SAFETY: we hold a reference to the event.
        unsafe { self.registry.driver.clWaitForEvents(1, &self.handle) };
    }

    fn is_running(&self) -> bool {
        self.state() == Some(CL_RUNNING)
    }

    fn notify(&self, unit: &'static Unit) -> bool {
        extern "C" fn nudge(_: Handle, _: i32, unit: *const c_void) {
            // SAFETY: this is the `&'static Unit` given below.
            unsafe { &*unit.cast::<Unit>() }.nudge();
        }
        // SAFETY: we hold a reference to the event, and the callback may run on any thread at any time.
        let ask = || unsafe {
            self.registry.driver.clSetEventCallback(
                self.handle,
                CL_COMPLETE,
                nudge,
                ptr::from_ref(unit).cast(),
            )
        };
        self.calls_back && ask() == Status::SUCCESS
    }
}

impl Gate for Event {
    fn handle(&self) -> usize {
        self.handle
    }

    fn open(&self) {
        // SAFETY: we hold a reference to the event, and made it as a user event.
        unsafe { self.registry.driver.clSetUserEventStatus(self.handle, CL_COMPLETE) };
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        if self.is_listed {
            self.registry.parked.remove(&self.handle);
        }
        // SAFETY: this gives up our reference.
        unsafe { self.registry.driver.clReleaseEvent(self.handle) };
    }
}
