//! Level 3 on NVIDIA GPUs, for CUDA and OpenCL alike: the time slice and the channels of our own contexts.
//!
//! The user-space driver does not tell the kernel's handles for these, so we listen to its `ioctl` calls.

mod abi;
mod objects;

use std::ffi::{c_int, c_ulong, c_void};
use std::sync::Mutex;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use objects::{Group, Objects};
use sched_core::backend::{Error, Interrupter, Slice};
use sched_core::process::PerProcess;
use sched_core::settings::Settings;
use sched_core::sync::lock;

pub type Uuid = [u8; 16];

/// Held during our controls, so that no handle is freed under one.
static OBJECTS: PerProcess<Mutex<Objects>> = PerProcess::new();

/// The third argument of the variadic original arrives in the same register.
#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn ioctl(descriptor: c_int, request: c_ulong, argument: *mut c_void) -> c_int {
    let code = request as u32;
    if code == abi::FREE && !argument.is_null() {
        // SAFETY: on the driver's own descriptor this is its own request, which the kernel is about to read.
        let freed = || unsafe { argument.cast::<abi::Free>().read_unaligned() };
        listen(|objects| objects.is_control(descriptor).then(|| objects.forget(&freed())));
    }
    // SAFETY: the caller's arguments, unchanged.
    let result = unsafe { abi::ioctl(descriptor, request, argument) };
    if result == 0 && !argument.is_null() {
        // SAFETY: the kernel has just accepted the argument as the structure of its request.
        unsafe {
            if let Some(allocation) = abi::Allocation::of(code, argument) {
                listen(|objects| objects.note(descriptor, allocation));
            } else if let Some((client, group, micros)) = abi::slice_set_by(code, argument) {
                listen(|objects| objects.note_compute_group(descriptor, client, group, micros));
            }
        }
    }
    result
}

fn listen<T>(note: impl FnOnce(&mut Objects) -> T) {
    // SAFETY: the address of this thread's `errno` is valid as long as the thread is.
    let (errno, before) = unsafe { (libc::__errno_location(), *libc::__errno_location()) };
    if !Settings::is_disabled() {
        sched_core::contain(|| note(&mut lock(OBJECTS.get_or_init(Mutex::default))));
    }
    // SAFETY: as above.
    unsafe { *errno = before };
}

/// This process's contexts on one GPU.
pub struct Gpu {
    uuid: Uuid,
    contexts: AtomicUsize,
}

/// Takes control of the contexts that have been made on this GPU since the last call, if there are any.
/// A context is left alone until it is used: one that is stopped while it is being made never gets ready.
pub fn adopt_new_contexts(uuid: Uuid) -> Option<&'static Gpu> {
    lock(OBJECTS.get()?).adopt(uuid)
}

impl Gpu {
    fn each_group(&self, mut control: impl FnMut(&mut Group) -> Result<(), Error>) -> Result<(), Error> {
        let mut objects = lock(OBJECTS.get().ok_or(Error::Unsupported)?);
        // A group that fails must not keep the others stopped.
        let results: Vec<_> = objects.groups_of(self).map(&mut control).collect();
        results.into_iter().collect()
    }
}

impl Interrupter for &'static Gpu {
    fn contexts(&self) -> usize {
        self.contexts.load(SeqCst)
    }

    fn set_slice(&self, slice: Slice) -> Result<(), Error> {
        self.each_group(|group| group.set_slice(slice))
    }

    fn set_stopped(&self, stopped: bool) -> Result<(), Error> {
        self.each_group(|group| group.set_stopped(stopped))
    }

    fn switches(&self) -> Result<u32, Error> {
        let mut total = 0_u32;
        self.each_group(|group| group.switches().map(|count| total = total.wrapping_add(count)))?;
        Ok(total)
    }
}
