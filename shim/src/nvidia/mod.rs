//! Level 3 on NVIDIA GPUs, for CUDA and OpenCL alike: the time slice and the channels of our own contexts.
//!
//! The user-space driver does not tell the kernel's handles for these, so we listen to its `ioctl` calls.

mod abi;
mod client;
mod group;
mod objects;
mod release;
mod requests;

use std::ffi::{c_int, c_ulong, c_void};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU32, AtomicUsize};
use std::sync::{Mutex, MutexGuard, OnceLock};

use group::Group;
use objects::Objects;
use sched_core::Scheduler;
use sched_core::backend::{DeviceId, Error, Interrupter, Slice};
use sched_core::process::PerProcess;
use sched_core::settings::Settings;
use sched_core::sync::lock;

pub type Uuid = [u8; 16];

/// Held during our controls, so that no handle is freed under one. Taken after the scheduler's lock.
fn objects() -> MutexGuard<'static, Objects> {
    static OBJECTS: PerProcess<Mutex<Objects>> = PerProcess::new();
    lock(OBJECTS.get_or_init(Mutex::default))
}

/// The third argument of the variadic original arrives in the same register.
#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn ioctl(descriptor: c_int, request: c_ulong, argument: *mut c_void) -> c_int {
    let code = request as u32;
    if code == requests::FREE && !argument.is_null() {
        listen(|| {
            if objects().is_control(descriptor) {
                // SAFETY: on the driver's own descriptor this is its own request, which the kernel is about to read.
                before_free(unsafe { argument.cast::<abi::NVOS00_PARAMETERS>().read_unaligned() });
            }
        });
    }
    // SAFETY: the caller's arguments, unchanged.
    let result = unsafe { client::ioctl(descriptor, request, argument) };
    if result == 0
        && !argument.is_null()
        // SAFETY: the kernel has just accepted the argument as the structure of its request.
        && let Some(news) = unsafe { requests::News::of(code, argument) }
    {
        listen(|| objects().note(descriptor, news));
    }
    result
}

fn listen(note: impl FnOnce()) {
    // SAFETY: the address of this thread's `errno` is valid as long as the thread is.
    let (errno, before) = unsafe { (libc::__errno_location(), *libc::__errno_location()) };
    if !Settings::is_disabled() {
        sched_core::contain(note);
    }
    // SAFETY: as above.
    unsafe { *errno = before };
}

/// A checkpoint frees a whole client with the contexts in it, and no hook sees that.
fn before_free(freed: abi::NVOS00_PARAMETERS) {
    let ends_a_context = objects().forget(freed.hRoot, freed.hObjectOld);
    if ends_a_context && freed.hObjectOld == freed.hRoot {
        Scheduler::get().into_iter().flat_map(Scheduler::units).for_each(|unit| unit.note_lost_context());
    }
}

/// The first error, once all of `attempts` have been made: one that fails must not keep the others stopped.
fn try_all(attempts: impl Iterator<Item = Result<(), Error>>) -> Result<(), Error> {
    attempts.collect::<Vec<_>>().into_iter().collect()
}

/// This process's contexts on one device. Every device has one, since an API that has level 3 may reach it after one
/// that has not.
pub struct Gpu {
    id: DeviceId,
    /// Until it is set, no context is adopted.
    card: OnceLock<Uuid>,
    contexts: AtomicUsize,
    preemptions: AtomicU32,
}

impl Gpu {
    fn new(id: DeviceId) -> Self {
        let (card, contexts, preemptions) = Default::default();
        Self { id, card, contexts, preemptions }
    }

    /// `card` is given if the device is that NVIDIA card, or a MIG instance of it.
    pub fn of(id: DeviceId, card: Option<Uuid>) -> &'static Self {
        let gpu = objects().gpu(id);
        card.inspect(|card| _ = gpu.card.set(*card));
        gpu
    }

    fn each_group(&self, control: impl FnMut(&mut Group) -> Result<(), Error>) -> Result<(), Error> {
        try_all(objects().groups_of(self).map(control))
    }
}

impl Interrupter for &'static Gpu {
    fn adopt(&self) -> Result<(), Error> {
        self.card.get().map_or(Ok(()), |card| objects().adopt(self, *card))
    }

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
        let (mut switches, mut preemptions) = (0_u32, 0_u32);
        self.each_group(|group| {
            let counts = group.counts()?;
            switches = switches.wrapping_add(counts.switches);
            preemptions = preemptions.wrapping_add(counts.preemptions);
            Ok(())
        })?;
        self.preemptions.store(preemptions, SeqCst);
        Ok(switches)
    }

    fn preemptions(&self) -> Option<u32> {
        Some(self.preemptions.load(SeqCst))
    }
}
