//! The process's contexts, as the mover and a free need them: finding them, and marking the end of their work.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use cudarc::driver::sys::CUevent_flags;
use sched_core::sync::lock;

use crate::cuda::driver::{Device, Status, answer};
use crate::cuda::registry::Cuda;
use crate::streams::memory::Allocator;
use crate::streams::{Handle, Handles, Stream};

static MAY_CROSS: AtomicBool = AtomicBool::new(false);

/// To be called when the process may have memory of ours, and may use a second device.
pub fn watch_copies() {
    MAY_CROSS.store(true, Relaxed);
}

#[inline(always)]
pub fn may_copies_cross() -> bool {
    MAY_CROSS.load(Relaxed)
}

/// The device's primary context, if that is active. It takes in the work of green contexts. None may be ending.
pub fn primary(cuda: &Cuda, device: Device) -> Result<Option<Handle>, Status> {
    let driver = cuda.driver;
    // SAFETY: the out-parameters are valid, and the program has a reference too.
    unsafe {
        if answer(|active| driver.cuDevicePrimaryCtxGetState(device, &mut 0, active))? == 0 {
            return Ok(None);
        }
        let context = answer(|context| driver.cuDevicePrimaryCtxRetain(context, device))?;
        driver.cuDevicePrimaryCtxRelease_v2(device);
        Ok(Some(context))
    }
}

pub fn device_count(cuda: &Cuda) -> Result<Device, Status> {
    // SAFETY: the out-parameter is valid.
    answer(|count| unsafe { cuda.driver.cuDeviceGetCount(count) })
}

/// Those that the program has made, but for primary and green ones.
pub fn created(cuda: &Cuda) -> Vec<Handle> {
    lock(&cuda.memories.created).clone()
}

/// None may be ending.
pub fn all(cuda: &Cuda) -> Result<Vec<Handle>, Status> {
    let primaries = (0..device_count(cuda)?).filter_map(|device| primary(cuda, device).transpose());
    primaries.chain(created(cuda).into_iter().map(Ok)).collect()
}

/// # Safety
/// `context` must be alive.
pub unsafe fn device_of(cuda: &Cuda, context: Handle) -> Option<Device> {
    // SAFETY: the caller's promise.
    unsafe { cuda.within(context, || cuda.current_device()) }?
}

/// Any context of a device. None may be ending.
pub fn any_on(cuda: &Cuda, device: Device) -> Result<Option<Handle>, Status> {
    // SAFETY: the caller's promise.
    let is_its = |context: &Handle| unsafe { device_of(cuda, *context) } == Some(device);
    Ok(primary(cuda, device)?.or_else(|| created(cuda).into_iter().find(is_its)))
}

/// Events after all the work that some contexts had. It must be dropped before any of them ends.
pub struct Marks(&'static Cuda, Vec<Handle>);

impl Marks {
    /// # Safety
    /// The contexts must be alive, and no capture open.
    pub unsafe fn new(cuda: &'static Cuda, contexts: &[Handle]) -> Result<Self, Status> {
        let mut marks = Self(cuda, Vec::new());
        for &context in contexts {
            // SAFETY: the caller's promise.
            unsafe { cuda.driver.cuCtxRecordEvent(context, marks.add(context)?) }.result()?;
        }
        Ok(marks)
    }

    /// The same for the work of one stream.
    ///
    /// # Safety
    /// The stream must be an argument of the program's call, and not be capturing.
    pub unsafe fn in_stream(cuda: &'static Cuda, stream: Stream) -> Result<Self, Status> {
        let mut marks = Self(cuda, Vec::new());
        // SAFETY: the caller's promise, and a stream keeps its context alive.
        unsafe {
            let context = answer(|context| cuda.driver.cuStreamGetCtx(stream, context))?;
            cuda.driver.cuEventRecord(marks.add(context)?, stream).result().map(|()| marks)
        }
    }

    /// # Safety
    /// The context must be alive.
    unsafe fn add(&mut self, context: Handle) -> Result<Handle, Status> {
        let (cuda, flags) = (self.0, CUevent_flags::CU_EVENT_DISABLE_TIMING as u32);
        // SAFETY: the caller's promise, and the out-parameter is valid.
        let event =
            unsafe { cuda.within(context, || answer(|event| cuda.driver.cuEventCreate(event, flags))) };
        event.unwrap_or(Err(Status::INVALID_HANDLE)).inspect(|event| self.1.push(*event))
    }

    /// Fails with `NOT_READY` while some of the work has not ended.
    pub fn query(&self) -> Result<(), Status> {
        // SAFETY: the events are alive.
        self.1.iter().try_for_each(|event| unsafe { self.0.driver.cuEventQuery(*event) }.result())
    }

    pub fn wait(&self) -> Result<(), Status> {
        // SAFETY: the events are alive.
        self.1.iter().try_for_each(|event| unsafe { self.0.driver.cuEventSynchronize(*event) }.result())
    }
}

impl Drop for Marks {
    fn drop(&mut self) {
        // SAFETY: the events are alive, and nobody else has them.
        self.1.iter().for_each(|event| _ = unsafe { self.0.driver.cuEventDestroy_v2(*event) });
    }
}
