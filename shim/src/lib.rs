//! `libxsched.so`: puts every command that a program gives to a driver through an XQueue.
//!
//! # Rules for code in someone else's process
//!
//! 1. **Make the program's call once,** on its thread, and return the driver's own status. Never exit, write to
//!    stdout or change a result, but for what a limit, a reserve or swap calls for: an allocation that has found no
//!    memory is made again once there is room. When something of ours fails,
//!    warn once and let the program run unscheduled.
//! 2. **Run our work inside [`contain`](sched_core::contain), and the program's call outside it.** `contain` catches
//!    a panic, keeps `errno`, disables cancellation, and delays signal handlers, which may call `exit`. Code outside
//!    it must not panic. Cancellation and C++ exceptions unwind through a hook, so hooks are `extern "C-unwind"`, and
//!    a value that lives across the call and whose drop does real work goes in a [`Contained`](contained::Contained).
//! 3. **Wait in [`interruptibly`](os::interruptibly),** with no lock held, so that the program's handlers run.
//! 4. **Schedule a command once.** A driver may call other hooks. [`Inside`](os::Inside) tells such nested calls.
//! 5. **A launch with no rival takes no lock, allocation or system call** on CUDA, HIP and Ascend, once the thread
//!    has used its stream: see `command` in [`streams::calls`]. Elsewhere use only the system calls in
//!    `docs/system-calls.md`, since a seccomp filter may kill the program for any other.
//! 6. **Expect `fork`.** Keep whatever has a lock in a [`PerProcess`](os::PerProcess), which starts
//!    empty in the child.
//! 7. **Neither allocate nor lock in what a signal handler or a starting allocator may call:** `signals`, and `dlsym`
//!    for names that are not a driver's. Look up what such code needs when the library is loaded.
//! 8. **Start threads with [`spawn`](os::spawn),** so that they take none of the program's signals.
//! 9. **Leave no trace.** Ask the dynamic loader through [`interpose::loader`], which keeps `dlerror`, and not under a
//!    lock of ours, since the caller may hold the loader's. Leave a driver's current context, last error and
//!    captures as they were.
//! 10. **Do little at load time.** Every program with the preload pays for it. Link no vendor library, and start a
//!     back end at the first call of its API.
//!
//! # The parts
//!
//! Each uses only those in the rows below it.
//!
//! | Part | Job |
//! | --- | --- |
//! | `binding` | leads the program's lookups and links to the hooks |
//! | `cuda`, `hip`, `ascend`, `opencl`, `levelzero` | the back ends |
//! | `nvml` | shows a job its memory in NVIDIA's management library |
//! | `streams` | what the first three of those share |
//! | `api` | the C API |
//! | `start` | starts registries and the scheduler, and joins devices |
//! | `nvidia`, `signals`, `confinement` | level 3, the program's signals, and its changes of root or user |
//! | `memory` | counts device memory around a call |
//! | `interpose`, `contained` | tools for the dynamic loader and for hooks |
//!
//! Each back end has the same files: `hooks` lists the functions, `calls` says what happens around
//! them, `registry` finds the XQueue of a handle, `queue` supplies the scheduler's primitives, `api` is
//! its part of the C API, and `driver` is the functions that those need. Only CUDA and OpenCL have a `profile`,
//! which times kernels.

#[macro_use]
mod interpose;
mod api;
mod ascend;
mod binding;
mod confinement;
mod contained;
mod cuda;
mod hip;
mod levelzero;
mod memory;
mod nvidia;
mod nvml;
mod opencl;
mod signals;
mod start;
mod streams;

use std::ffi::c_int;
use std::panic;

use interpose::Next;
use sched_core::profile::Profile;
use sched_core::{Scheduler, os};

static EXIT: Next = Next::new(c"_exit");

/// Runs in every process that has the preload, so it does as little as it can.
#[used]
#[unsafe(link_section = ".init_array")]
static ON_LOAD: extern "C" fn() = {
    extern "C" fn on_load() {
        confinement::prepare();
        // This is the hook of our own copy of `std`. `contain` says what has happened.
        panic::set_hook(Box::new(|panic| log::debug!("{panic}")));
        // Both may be called first from a signal handler, where nothing can be looked up.
        let _ = (nvidia::IOCTL.address(), EXIT.address());
        signals::prepare();
        sched_core::prepare_to_tell_job();
        binding::prepare();
    }
    on_load
};

/// Workers of Python's `multiprocessing`, among others, end here and run no exit handlers.
#[unsafe(no_mangle)]
extern "C" fn _exit(status: c_int) -> ! {
    // Not `contain`, which may allocate: this may be a signal handler's last call.
    os::unnoticed(|| {
        panic::catch_unwind(|| (Profile::finish(), Scheduler::get().map(Scheduler::note_exit))).ok()
    });
    // SAFETY: the C library defines `_exit`, with this signature.
    unsafe { std::mem::transmute::<usize, extern "C" fn(c_int) -> !>(EXIT.address())(status) }
}
