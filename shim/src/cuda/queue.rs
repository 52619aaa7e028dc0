//! CUDA's primitives. A gate is `cuStreamWaitValue32` on a word of registered host memory.

use std::sync::Mutex;

use cudarc::driver::sys::{
    CU_MEMHOSTREGISTER_DEVICEMAP, CUevent_flags, CUstream_flags, CUstreamCaptureMode, CUstreamWaitValue_flags,
};
use sched_core::backend::{Error, Gating};

use super::cig::{self, Captured};
use super::driver::Status;
use super::pool::Pool;
use super::registry::Cuda;
use crate::interpose::Missing;
use crate::streams::memory::ordered::forget_captured;
use crate::streams::memory::pools::follow_pools;
use crate::streams::{Answer, Handle, Primitives, Stream, Word, in_mode, output};

/// Registration covers whole pages.
#[repr(align(4096))]
struct Page([u32; 1024]);

impl Primitives for Cuda {
    const GATING: Gating = Gating::Switched;
    const SWAPS: bool = true;
    type PerContext = Pool;
    /// Keeps one thread's launch from coming between the events that time another's.
    type PerQueue = Mutex<()>;

    unsafe fn is_capturing(&self, stream: Stream) -> bool {
        let mut state = 0;
        // SAFETY: the caller's promise, and the out-parameter is valid.
        let status = unsafe { self.driver.cuStreamIsCapturing(stream, &mut state) };
        state != 0
            || !matches!(status, Status::SUCCESS | Status::MISSING)
            || cig::has(Captured::stream(stream))
    }

    unsafe fn goes_on_capturing(&self, stream: Stream, _: i64) -> bool {
        // SAFETY: the caller's promise, and the out-parameter is valid.
        output(|state| unsafe { self.driver.cuStreamIsCapturing(stream, state) })
            .is_some_and(|state| state != 0)
    }

    fn relaxed<T>(&self, calls: impl FnOnce() -> T) -> T {
        let relaxed = CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED as u32;
        // SAFETY: the mode is valid, and only this thread's changes.
        in_mode(relaxed, |mode| unsafe { self.driver.cuThreadExchangeStreamCaptureMode(mode) }, calls)
    }

    unsafe fn is_drained(&self, stream: Stream) -> Option<bool> {
        // SAFETY: the caller's promise.
        let status = unsafe { self.driver.cuStreamQuery(stream) };
        (status.check("cuStreamQuery") != Err(Error::Unsupported)).then_some(status != Status::NOT_READY)
    }

    unsafe fn synchronize(&self, stream: Stream) -> Result<(), Error> {
        // SAFETY: the caller's promise.
        unsafe { self.driver.cuStreamSynchronize(stream) }.check("cuStreamSynchronize")
    }

    unsafe fn precedes_default(&self, stream: Stream) -> bool {
        // SAFETY: the caller's promise, and the out-parameter is valid.
        let flags = output(|flags| unsafe { self.driver.cuStreamGetFlags(stream, flags) });
        flags.is_some_and(|flags| flags & CUstream_flags::CU_STREAM_NON_BLOCKING as u32 == 0)
    }

    unsafe fn create_event(&self) -> Option<Handle> {
        let flags = CUevent_flags::CU_EVENT_DISABLE_TIMING as u32;
        // SAFETY: the out-parameter is valid.
        output(|event| unsafe { self.driver.cuEventCreate(event, flags) })
    }

    unsafe fn record(&self, event: Handle, stream: Stream) -> Result<(), Error> {
        // SAFETY: the caller's promise.
        unsafe { self.driver.cuEventRecord(event, stream) }.check("cuEventRecord")
    }

    unsafe fn has_happened(&self, event: Handle, _: Handle) -> bool {
        // SAFETY: the caller's promise.
        unsafe { self.driver.cuEventQuery(event) != Status::NOT_READY }
    }

    unsafe fn create_words(&self, _: i32) -> Vec<Word> {
        let mut page = Box::new(Page([0; 1024]));
        let (driver, start) = (self.driver, page.0.as_mut_ptr() as Handle);
        // SAFETY: a page that the driver takes is never freed, since we may not see its context go.
        unsafe {
            if driver.cuMemHostRegister_v2(start, size_of::<Page>(), CU_MEMHOSTREGISTER_DEVICEMAP)
                != Status::SUCCESS
            {
                return Vec::new();
            }
            std::mem::forget(page);
            let Some(on_device) = output(|pointer| driver.cuMemHostGetDevicePointer_v2(pointer, start, 0))
            else {
                return Vec::new();
            };
            let offsets = (0..size_of::<Page>()).step_by(size_of::<u32>());
            offsets.map(|offset| Word::new(start + offset, on_device + offset as u64)).collect()
        }
    }

    unsafe fn wait_for_word(&self, stream: Stream, address: u64, value: u32) -> Result<(), Error> {
        let equals = CUstreamWaitValue_flags::CU_STREAM_WAIT_VALUE_EQ as u32;
        // SAFETY: the caller's promise.
        unsafe { self.driver.cuStreamWaitValue32_v2(stream, address, value, equals) }
            .check("cuStreamWaitValue32")
    }

    fn after_wait(&self) {
        follow_pools(self);
    }

    fn after_captures(&self) {
        forget_captured(self);
    }

    fn before_end(&self, _: Handle, pool: &Pool) {
        pool.await_launches();
    }
}
