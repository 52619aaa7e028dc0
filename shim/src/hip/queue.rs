//! HIP's primitives. A gate is `hipStreamWaitValue32` on a signal, the only memory that it is promised to take.

use sched_core::backend::{Error, Gating};

use super::driver::{
    CAN_WAIT_FOR_VALUES, DISABLE_TIMING, EQUALS, NON_BLOCKING, RELAXED, SIGNAL_MEMORY, Status,
};
use super::registry::Hip;
use crate::interpose::Missing;
use crate::streams::memory::ordered::forget_captured;
use crate::streams::memory::pools::follow_pools;
use crate::streams::{Answer, Handle, Primitives, Stream, Word, in_mode, output};

impl Primitives for Hip {
    const GATING: Gating = Gating::Switched;
    const EVENTS_TOUCH_STREAMS: bool = true;
    /// So it is in ROCm 6 and 7, where some releases also ignore the relaxed mode.
    const EVENTS_RUIN_CAPTURES: bool = true;
    const DEFAULT_QUERY_IS_BARRIER: bool = true;
    type PerContext = ();
    type PerQueue = ();

    unsafe fn is_capturing(&self, stream: Stream) -> bool {
        let mut state = 0;
        // SAFETY: the caller's promise, and the out-parameter is valid.
        let status = unsafe { self.driver.hipStreamIsCapturing(stream, &mut state) };
        state != 0 || !matches!(status, Status::SUCCESS | Status::MISSING)
    }

    /// Asking would clear the error that the program is about to read.
    unsafe fn goes_on_capturing(&self, _: Stream, status: i64) -> bool {
        [Status::INVALID_VALUE, Status::CAPTURE_UNMATCHED, Status::CAPTURE_WRONG_THREAD]
            .map(Status::code)
            .contains(&status)
    }

    fn relaxed<T>(&self, calls: impl FnOnce() -> T) -> T {
        // SAFETY: the mode is valid, and only this thread's changes.
        in_mode(RELAXED, |mode| unsafe { self.driver.hipThreadExchangeStreamCaptureMode(mode) }, calls)
    }

    unsafe fn is_drained(&self, stream: Stream) -> Option<bool> {
        // SAFETY: the caller's promise.
        let status = unsafe { self.driver.hipStreamQuery(stream) };
        (status != Status::MISSING).then_some(status != Status::NOT_READY)
    }

    unsafe fn synchronize(&self, stream: Stream) -> Result<(), Error> {
        // SAFETY: the caller's promise.
        unsafe { self.driver.hipStreamSynchronize(stream) }.check("hipStreamSynchronize")
    }

    unsafe fn precedes_default(&self, stream: Stream) -> bool {
        // SAFETY: the caller's promise, and the out-parameter is valid.
        let flags = output(|flags| unsafe { self.driver.hipStreamGetFlags(stream, flags) });
        flags.is_some_and(|flags| flags & NON_BLOCKING == 0)
    }

    unsafe fn create_event(&self) -> Option<Handle> {
        // SAFETY: the out-parameter is valid.
        output(|event| unsafe { self.driver.hipEventCreateWithFlags(event, DISABLE_TIMING) })
    }

    unsafe fn record(&self, event: Handle, stream: Stream) -> Result<(), Error> {
        // SAFETY: the caller's promise.
        unsafe { self.driver.hipEventRecord(event, stream) }.check("hipEventRecord")
    }

    unsafe fn has_happened(&self, event: Handle, _: Handle) -> bool {
        // SAFETY: the caller's promise.
        unsafe { self.driver.hipEventQuery(event) != Status::NOT_READY }
    }

    unsafe fn create_words(&self, device: i32) -> Vec<Word> {
        let driver = self.driver;
        // SAFETY: the out-parameters are valid. A signal is 8 bytes that the host may write, at one address
        // for host and device. It is never freed, but may go with the context.
        unsafe {
            if output(|value| driver.hipDeviceGetAttribute(value, CAN_WAIT_FOR_VALUES, device)) == Some(0) {
                return Vec::new();
            }
            let signal =
                output(|signal| driver.hipExtMallocWithFlags(signal, size_of::<u64>(), SIGNAL_MEMORY));
            signal
                .filter(|signal| *signal != 0)
                .map(|signal| Word::new(signal, signal as u64))
                .into_iter()
                .collect()
        }
    }

    /// The stream has just passed as valid, and a runtime without gates may answer with any code.
    unsafe fn wait_for_word(&self, stream: Stream, address: u64, value: u32) -> Result<(), Error> {
        // SAFETY: the caller's promise.
        let status =
            unsafe { self.driver.hipStreamWaitValue32(stream, address as Handle, value, EQUALS, u32::MAX) };
        if status == Status::SUCCESS { Ok(()) } else { Err(Error::Unsupported) }
    }

    fn after_wait(&self) {
        follow_pools(self);
    }

    fn after_captures(&self) {
        forget_captured(self);
    }
}
