//! `libxsched.so`: puts every command that a program gives to a driver through an XQueue.
//!
//! Each back end has the same files: `hooks` lists the functions, `calls` says what happens around
//! them, `registry` finds the XQueue of a handle, `queue` supplies the scheduler's primitives, `api` is
//! its part of the C API, and `driver` is the functions that those need. CUDA, HIP and Ascend leave most
//! of that to `streams`. Only CUDA and OpenCL have a `profile`, which times kernels.

#[macro_use]
mod interpose;
mod api;
mod ascend;
mod confinement;
mod contained;
mod cuda;
mod hip;
mod levelzero;
mod nvidia;
mod opencl;
mod signals;
mod streams;

use std::ffi::c_int;
use std::panic;

use interpose::Next;
use sched_core::backend::DeviceId;
use sched_core::process::{self, PerProcess};
use sched_core::profile::Profile;
use sched_core::settings::Settings;
use sched_core::{Scheduler, Unit};

static IOCTL: Next = Next::new(c"ioctl");
static EXIT: Next = Next::new(c"_exit");

/// Runs in every process that has the preload, so it does as little as it can.
#[used]
#[unsafe(link_section = ".init_array")]
static ON_LOAD: extern "C" fn() = {
    extern "C" fn on_load() {
        // This is the hook of our own copy of `std`. `contain` says what has happened.
        panic::set_hook(Box::new(|panic| log::debug!("{panic}")));
        // Both may be called first from a signal handler, where nothing can be looked up.
        let _ = (IOCTL.address(), EXIT.address());
        signals::prepare();
    }
    on_load
};

/// The scheduler, started if need be; `None` if the process runs unscheduled.
fn scheduler() -> Option<&'static Scheduler> {
    (!Settings::is_disabled()).then(Scheduler::get_or_start).filter(|scheduler| !scheduler.is_off())
}

/// A back end's registry, made at the first call that finds `driver`; `None` if xsched is switched off.
#[inline]
fn registry<D, R: 'static>(
    place: &PerProcess<Option<R>>,
    driver: impl FnOnce() -> Option<D>,
    new: impl FnOnce(D) -> R,
) -> Option<&'static R> {
    #[cold]
    fn start<D, R: 'static>(
        place: &PerProcess<Option<R>>,
        driver: impl FnOnce() -> Option<D>,
        new: impl FnOnce(D) -> R,
    ) -> Option<&'static R> {
        // Found outside the cell's lock, since the loader has a lock of its own.
        let driver = if Settings::is_disabled() { None } else { Some(driver()?) };
        place.get_or_init(|| driver.map(new)).as_ref()
    }
    place.get().map_or_else(|| sched_core::contain(|| start(place, driver, new))?, Option::as_ref)
}

/// The unit for a queue that has just been seen. `name` may end in zeros, and `gpu` is given for an NVIDIA device.
fn unit_for(device: DeviceId, name: &[u8], gpu: Option<nvidia::Uuid>) -> Option<&'static Unit> {
    let scheduler = scheduler()?;
    let interrupter = nvidia::Gpu::of(device, gpu);
    let name = String::from_utf8_lossy(name.split(|byte| *byte == 0).next().unwrap_or_default());
    let unit = scheduler.unit(device, &name, || Some(Box::new(interrupter)))?;
    if gpu.is_some() {
        unit.note_new_context();
    }
    Some(unit)
}

/// Workers of Python's `multiprocessing`, among others, end here and run no exit handlers.
#[unsafe(no_mangle)]
extern "C" fn _exit(status: c_int) -> ! {
    // Not `contain`, which may allocate: this may be a signal handler's last call.
    process::unnoticed(|| {
        panic::catch_unwind(|| (Profile::finish(), Scheduler::get().map(Scheduler::report))).ok()
    });
    // SAFETY: the C library defines `_exit`, with this signature.
    unsafe { std::mem::transmute::<usize, extern "C" fn(c_int) -> !>(EXIT.address())(status) }
}
