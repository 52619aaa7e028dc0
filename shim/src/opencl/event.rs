//! One reference of ours to an OpenCL event.

use opencl3::event::{CL_COMPLETE, CL_EVENT_COMMAND_EXECUTION_STATUS};
use sched_core::backend::Marker;

use super::driver::{Driver, Handle, Status};

pub struct Event {
    pub driver: &'static Driver,
    pub handle: Handle,
}

impl Event {
    /// Takes over a reference.
    pub fn new(driver: &'static Driver, handle: Handle) -> Self {
        Self { driver, handle }
    }

    /// # Safety
    /// `handle` must be an event, or something that the driver refuses.
    pub unsafe fn retain(driver: &'static Driver, handle: Handle) -> Option<Self> {
        // SAFETY: the caller's promise.
        let status = unsafe { driver.clRetainEvent(handle) };
        (status == Status::SUCCESS).then(|| Self::new(driver, handle))
    }

    /// Its execution status, which is negative after a failure. An event that cannot be asked counts as complete.
    pub fn state(&self) -> i32 {
        // SAFETY: we hold a reference to the event.
        unsafe { self.driver.info(Driver::clGetEventInfo, self.handle, CL_EVENT_COMMAND_EXECUTION_STATUS) }
            .unwrap_or(CL_COMPLETE)
    }

    /// One of the moments that a queue with profiling notes, by the device's clock.
    pub fn time(&self, name: u32) -> Option<u64> {
        // SAFETY: we hold a reference to the event, and every such moment is a 64-bit number.
        unsafe { self.driver.info(Driver::clGetEventProfilingInfo, self.handle, name) }
    }
}

impl Marker for Event {
    fn is_done(&self) -> bool {
        self.state() <= CL_COMPLETE
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        // SAFETY: this gives up our reference.
        unsafe { self.driver.clReleaseEvent(self.handle) };
    }
}
