//! Times launches with an event before and an event after each.

use std::ffi::{CStr, c_char};
use std::ptr::null;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::task::Poll;

use cudarc::driver::sys::CUevent_flags;
use sched_core::clock::{MILLISECOND, Nanos};
use sched_core::contain;
use sched_core::profile::{Profile, Stopwatch};
use sched_core::sync::lock;

use super::driver::{Driver, Status};
use super::registry::Cuda;
use crate::streams::{Answer, Handle, Handles, Primitives, output};

type Queue = crate::streams::Queue<Cuda>;

const GRAPH: &CStr = c"(graph launch)";
/// Drivers before CUDA 12.3 tell no names.
const UNNAMED: &CStr = c"(unnamed kernel)";

/// Makes a launch of `kernel`, or of a graph if there is none. `submit` admits it, and then makes the call
/// that it is given, so the first event comes after any gate.
///
/// # Safety
/// The kernel and the queue's stream must be arguments of the program's call, which `real` makes.
pub unsafe fn time(
    queue: &Arc<Queue>,
    kernel: Option<Handle>,
    real: &dyn Fn() -> Status,
    submit: impl FnOnce(&dyn Fn() -> Status) -> Status,
) -> Status {
    let Some(profile) = contain(Profile::get_or_start).flatten() else { return submit(real) };
    let has_room = contain(|| profile.make_room()) == Some(true);
    let (cuda, driver) = (queue.api(), queue.api().driver);
    let _alone = lock(&queue.own);
    submit(&|| {
        // SAFETY: the caller's promise.
        let begin = || unsafe {
            let name = kernel.map_or(GRAPH, |kernel| load(driver, kernel).unwrap_or(UNNAMED));
            Ok((name, has_room.then(|| Events::start(queue)).flatten()))
        };
        // SAFETY: the caller's promise.
        let begun = contain(|| unsafe { queue.outside_capture(|| cuda.relaxed(begin)) });
        let status = real();
        if let Some(Ok((name, events))) = begun.filter(|_| status == Status::SUCCESS) {
            // SAFETY: the caller's promise.
            contain(|| profile.add(name.to_bytes(), events.and_then(|events| unsafe { events.stop() })));
        }
        status
    })
}

/// Loads a kernel, which its first launch would otherwise do between the events, and returns its name.
///
/// # Safety
/// `kernel` must be a `CUfunction` or a `CUkernel` that outlives the result, and its context must be current.
unsafe fn load<'a>(driver: &Driver, kernel: Handle) -> Option<&'a CStr> {
    let mut name: *const c_char = null();
    // SAFETY: the caller's promise. The driver refuses a handle of the other kind, and its names are C strings.
    unsafe {
        let needs_function = if driver.cuFuncGetName(&mut name, kernel) == Status::SUCCESS {
            driver.cuFuncLoad(kernel) == Status::INVALID_HANDLE
        } else {
            driver.cuKernelGetName(&mut name, kernel).check("cuKernelGetName").ok()?;
            true
        };
        if needs_function {
            output(|function| driver.cuKernelGetFunction(function, kernel));
        }
        (!name.is_null()).then(|| CStr::from_ptr(name))
    }
}

struct Events {
    queue: Arc<Queue>,
    pair: [Handle; 2],
}

impl Events {
    /// # Safety
    /// The stream must be alive and outside any capture, and its context current.
    unsafe fn start(queue: &Arc<Queue>) -> Option<Self> {
        let (driver, timing) = (queue.api().driver, &queue.context.own);
        // SAFETY: the out-parameter is valid.
        let create =
            || output(|event| unsafe { driver.cuEventCreate(event, CUevent_flags::CU_EVENT_DEFAULT as u32) });
        let spare = lock(&timing.spare).pop();
        let events = Self { pair: spare.or_else(|| Some([create()?, create()?]))?, queue: queue.clone() };
        timing.in_use.fetch_add(1, SeqCst);
        // SAFETY: the caller's promise.
        (unsafe { driver.cuEventRecord(events.pair[0], queue.stream) } == Status::SUCCESS).then_some(events)
    }

    /// # Safety
    /// The stream must be alive.
    unsafe fn stop(self) -> Option<Box<dyn Stopwatch>> {
        let (driver, stream) = (self.queue.api().driver, self.queue.stream);
        // SAFETY: the caller's promise.
        let recorded = unsafe {
            self.queue.outside_capture(|| driver.cuEventRecord(self.pair[1], stream).check("cuEventRecord"))
        };
        recorded.ok().map(|()| Box::new(self) as _)
    }
}

impl Stopwatch for Events {
    fn read(&self) -> Poll<Option<Nanos>> {
        let (context, cuda, [start, end]) = (&self.queue.context, self.queue.api(), self.pair);
        let driver = cuda.driver;
        // SAFETY: the events live as long as their context, which does not go during a query.
        let query = || match unsafe { driver.cuEventQuery(end) } {
            Status::NOT_READY => Poll::Pending,
            Status::SUCCESS => {
                // SAFETY: as above, and the out-parameter is valid.
                let milliseconds = unsafe {
                    cuda.within(context.handle, || output(|time| driver.cuEventElapsedTime(time, start, end)))
                };
                Poll::Ready(
                    milliseconds.flatten().map(|time| (f64::from(time) * MILLISECOND as f64) as Nanos),
                )
            }
            _ => Poll::Ready(None),
        };
        context.queries.ask(|| match context.has_ended() {
            None => cuda.relaxed(query),
            Some(false) => Poll::Pending,
            Some(true) => Poll::Ready(None),
        })
    }

    fn queue(&self) -> usize {
        Arc::as_ptr(&self.queue) as usize
    }
}

impl Drop for Events {
    fn drop(&mut self) {
        let timing = &self.queue.context.own;
        lock(&timing.spare).push(self.pair);
        timing.in_use.fetch_sub(1, SeqCst);
    }
}
