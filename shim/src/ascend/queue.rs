//! ACL's primitives. Its queries succeed whether or not the work has ended, and tell that by an out-parameter.

use std::sync::atomic::Ordering::SeqCst;

use sched_core::backend::{Error, Gating};

use super::driver::{EVENT_NOT_READY, RELAXED, STREAM_NOT_READY, Status, TRACKS_PROGRESS};
use super::registry::Acl;
use crate::interpose::Missing;
use crate::streams::memory::ordered::forget_captured;
use crate::streams::memory::pools::follow_pools;
use crate::streams::{Answer, Handle, Handles, Primitives, Stream, in_mode, output};

impl Primitives for Acl {
    const GATING: Gating = Gating::None;
    const EVENTS_TOUCH_STREAMS: bool = true;
    type PerContext = ();
    type PerQueue = ();

    unsafe fn is_capturing(&self, stream: Stream) -> bool {
        // SAFETY: the caller's promise, and the out-parameters are valid.
        let state = || output(|state| unsafe { self.driver.aclmdlRICaptureGetInfo(stream, state, &mut 0) });
        self.has_captured.load(SeqCst)
            && (self.updating.contains(&stream) || state().is_some_and(|state| state != 0))
    }

    unsafe fn goes_on_capturing(&self, stream: Stream, _: i64) -> bool {
        // SAFETY: the caller's promise.
        unsafe { self.is_capturing(stream) }
    }

    fn relaxed<T>(&self, calls: impl FnOnce() -> T) -> T {
        if !self.has_captured.load(SeqCst) {
            return calls();
        }
        // SAFETY: the mode is valid, and only this thread's changes.
        in_mode(RELAXED, |mode| unsafe { self.driver.aclmdlRICaptureThreadExchangeMode(mode) }, calls)
    }

    unsafe fn is_drained(&self, stream: Stream) -> Option<bool> {
        let mut state = 0;
        // SAFETY: the caller's promise, and the out-parameter is valid.
        let status = unsafe { self.driver.aclrtStreamQuery(stream, &mut state) };
        (status != Status::MISSING).then_some(status != Status::SUCCESS || state != STREAM_NOT_READY)
    }

    unsafe fn synchronize(&self, stream: Stream) -> Result<(), Error> {
        // SAFETY: the caller's promise.
        unsafe { self.driver.aclrtSynchronizeStream(stream) }.check("aclrtSynchronizeStream")
    }

    unsafe fn create_event(&self) -> Option<Handle> {
        // SAFETY: the out-parameters are valid.
        unsafe {
            output(|event| self.driver.aclrtCreateEventExWithFlag(event, TRACKS_PROGRESS))
                .or_else(|| output(|event| self.driver.aclrtCreateEventWithFlag(event, TRACKS_PROGRESS)))
        }
    }

    unsafe fn record(&self, event: Handle, stream: Stream) -> Result<(), Error> {
        // SAFETY: the caller's promise.
        unsafe { self.driver.aclrtRecordEvent(event, stream) }.check("aclrtRecordEvent")
    }

    unsafe fn has_happened(&self, event: Handle, context: Handle) -> bool {
        // SAFETY: the caller's promise, and the out-parameter is valid.
        let state = unsafe {
            self.within(context, || output(|state| self.driver.aclrtQueryEventStatus(event, state)))
        };
        state.flatten() != Some(EVENT_NOT_READY)
    }

    fn after_wait(&self) {
        follow_pools(self);
    }

    fn after_captures(&self) {
        forget_captured(self);
    }

    fn before_end(&self, context: Handle, _: &()) {
        self.created_in.retain(|_, entry| *entry != Some(context));
    }
}
