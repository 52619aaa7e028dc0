//! A stream as the scheduler sees it. A marker is an event, and a gate is a wait on a word of host memory.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};

use cudarc::driver::sys::CUstreamWaitValue_flags;
use sched_core::backend::{Error, Gating, HwQueue, Marker, Traits};

use super::context::Context;
use super::driver::{Handle, PER_THREAD, Status, Stream};
use super::registry::Registry;
use crate::streams::switch::{OPEN, Switch};

pub struct Queue {
    pub registry: &'static Registry,
    pub context: Arc<Context>,
    pub stream: Stream,
    pub switch: Switch,
    pub is_destroyed: AtomicBool,
    /// Keeps one thread's launch from coming between the events that time another's.
    pub timed_launch: Mutex<()>,
}

impl Queue {
    /// Runs `calls` on the stream, unless they would become part of a capture.
    ///
    /// # Safety
    /// The stream and its context must stay alive for the whole call.
    pub unsafe fn outside_capture<T>(&self, calls: impl FnOnce() -> Result<T, Error>) -> Result<T, Error> {
        let driver = self.context.driver;
        // SAFETY: the caller's promise.
        let result =
            unsafe { driver.within(self.context.handle, || (!driver.is_capturing(self.stream)).then(calls)) };
        result.flatten().unwrap_or(Err(Error::Driver("cuStreamIsCapturing", 0)))
    }
}

impl HwQueue for Queue {
    fn handle(&self) -> usize {
        self.stream
    }

    fn traits(&self) -> Traits {
        // No other thread can name a thread's own default stream.
        Traits { gating: Gating::Switched, lanes: None, watchable: self.stream != PER_THREAD }
    }

    fn mark(&self) -> Result<Arc<dyn Marker>, Error> {
        // SAFETY: this thread is in one of the program's calls on the stream.
        unsafe {
            self.outside_capture(|| {
                let handle = self.context.take_event().ok_or(Error::Unsupported)?;
                let event =
                    Arc::new(Event { registry: self.registry, context: self.context.clone(), handle });
                self.context
                    .driver
                    .cuEventRecord(handle, self.stream)
                    .check("cuEventRecord")
                    .map(|()| event as _)
            })
        }
    }

    fn drained(&self) -> Option<bool> {
        self.registry.questions.ask(|| {
            let ended = self.context.has_ended().or(self.is_destroyed.load(SeqCst).then_some(true));
            // Any stream may join a capture at any moment, and a query would then ruin it.
            if ended.is_some() || self.stream == PER_THREAD || self.registry.is_capturing() {
                return ended;
            }
            let driver = self.context.driver;
            // SAFETY: neither the stream nor its context goes during a question.
            let status =
                unsafe { self.outside_capture(|| Ok(driver.relaxed(|| driver.cuStreamQuery(self.stream)))) };
            status
                .ok()
                .filter(|status| status.check("cuStreamQuery") != Err(Error::Unsupported))
                .map(|status| status != Status::NOT_READY)
        })
    }

    fn insert_gate(&self) -> Result<(), Error> {
        let equals = CUstreamWaitValue_flags::CU_STREAM_WAIT_VALUE_EQ as u32;
        // SAFETY: this thread is in one of the program's calls on the stream.
        unsafe {
            self.outside_capture(|| {
                self.context
                    .driver
                    .cuStreamWaitValue32_v2(self.stream, self.context.gate_word(&self.switch)?, OPEN, equals)
                    .check("cuStreamWaitValue32")
            })
        }
    }

    fn set_gates(&self, open: bool) -> Result<(), Error> {
        self.context.set_gates(&self.switch, open);
        Ok(())
    }
}

struct Event {
    registry: &'static Registry,
    context: Arc<Context>,
    handle: Handle,
}

impl Marker for Event {
    fn is_done(&self) -> bool {
        let driver = self.context.driver;
        // SAFETY: the event lives as long as its context, which does not go during a question.
        let query = || driver.relaxed(|| unsafe { driver.cuEventQuery(self.handle) }) != Status::NOT_READY;
        self.registry.questions.ask(|| self.context.has_ended().unwrap_or_else(query))
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        self.context.return_event(self.handle);
    }
}
