//! The C API's kernel, read and write commands. Each keeps its kernel or buffer alive until it has been launched.
#![allow(non_snake_case, clippy::too_many_arguments, reason = "the names and signatures are XSched's")]

use std::ptr::null;
use std::sync::Mutex;

use sched_core::Launcher;
use sched_core::os::PerProcess;
use sched_core::sync::lock;

use super::api::PLATFORM;
use super::driver::{Driver, Handle, LIBRARY, Status};
use super::registry::Registry;
use super::submit::{self, Events};
use crate::api::{Failure, Native, Place, Platform, Work, XResult, add_command, call};
use crate::interpose::Library;

const MOST_ARGUMENTS: usize = 4096;
const LARGEST_ARGUMENT: usize = 1 << 20;

#[repr(C)]
struct KernelArgument {
    index: u32,
    size: usize,
    value: *const u8,
}

struct Argument {
    index: u32,
    size: usize,
    /// `None` for local memory.
    bytes: Option<Vec<u8>>,
}

enum Operation {
    Kernel { dimensions: u32, sizes: [Option<Vec<usize>>; 3], arguments: Vec<Argument> },
    Copy { is_read: bool, blocking: u32, offset: usize, size: usize, host: Handle },
}

struct Enqueue {
    driver: &'static Driver,
    /// The kernel or the buffer, of which we have a reference.
    object: Handle,
    operation: Operation,
    /// Read at launch, so that a command can wait for the event of an earlier one.
    events: Events,
}

// SAFETY: the header demands that the program's pointers stay valid, for any thread, until the launch.
unsafe impl Send for Enqueue {}

impl Enqueue {
    /// # Safety
    /// `object` must be null, or the kernel or buffer that `operation` needs.
    unsafe fn add(object: Handle, operation: Operation, events: Events) -> Result<u64, Failure> {
        let is_loaded = Registry::if_started().is_some() || !Library::loaded(LIBRARY).is_empty();
        let Some(driver) = is_loaded.then(|| Driver::at(Platform::SITE)).flatten() else {
            return XResult::NOT_SUPPORTED.because("this process has not loaded OpenCL");
        };
        if events.0 != 0 && events.1.is_null() {
            return XResult::INVALID_VALUE.because("the wait list is null, but its length is not 0");
        }
        // SAFETY: the caller's promise. The loader refuses null.
        let (what, status) = unsafe {
            match operation {
                Operation::Kernel { .. } => ("kernel", driver.clRetainKernel(object)),
                Operation::Copy { .. } => ("buffer", driver.clRetainMemObject(object)),
            }
        };
        if status != Status::SUCCESS {
            return XResult::INVALID_VALUE.because(format_args!("OpenCL knows no {what} {object:#x}"));
        }
        Ok(add_command(Self { driver, object, operation, events }))
    }

    /// # Safety
    /// `queue` must be alive, and `events` be the command's own or stand for them.
    unsafe fn enqueue(&self, queue: Handle, (count, list, event): Events) -> Status {
        /// Two workers may have commands for one kernel.
        static ARGUMENTS: PerProcess<Mutex<()>> = PerProcess::new();
        let Self { driver, object, .. } = *self;
        // SAFETY: the caller's promise; the rest is our own copy, or what the program keeps valid until now.
        unsafe {
            match self.operation {
                Operation::Copy { is_read, blocking, offset, size, host } => {
                    let copy =
                        if is_read { Driver::clEnqueueReadBuffer } else { Driver::clEnqueueWriteBuffer };
                    copy(driver, queue, object, blocking, offset, size, host, count, list, event)
                }
                Operation::Kernel { dimensions, ref sizes, ref arguments } => {
                    let _setting = lock(ARGUMENTS.get_or_init(Mutex::default));
                    let set = |Argument { index, size, bytes }: &Argument| {
                        driver.clSetKernelArg(
                            object,
                            *index,
                            *size,
                            bytes.as_ref().map_or(null(), Vec::as_ptr),
                        )
                    };
                    let [offset, global, local] =
                        sizes.each_ref().map(|sizes| sizes.as_ref().map_or(null(), Vec::as_ptr));
                    arguments.iter().map(set).find(|status| *status != Status::SUCCESS).unwrap_or_else(|| {
                        driver.clEnqueueNDRangeKernel(
                            queue, object, dimensions, offset, global, local, count, list, event,
                        )
                    })
                }
            }
        }
    }
}

impl Work for Enqueue {
    fn platform(&self) -> Option<&'static Platform> {
        Some(&PLATFORM)
    }

    fn launch(&self, native: &Native, launcher: Option<Launcher>) -> Result<(), Failure> {
        let (queue, is_blocking) =
            (native.handle as Handle, matches!(self.operation, Operation::Copy { blocking: 1.., .. }));
        // SAFETY: the HwQueue keeps the queue alive, and the program its events.
        let status = unsafe {
            let real = |events| self.enqueue(queue, events);
            match launcher.and_then(|launcher| Some((launcher, Registry::at(Platform::SITE)?.queue(queue)?)))
            {
                Some((launcher, known)) => submit::issue(
                    &known,
                    |command| launcher.admit(command),
                    submit::Work { is_blocking, ..Default::default() },
                    self.events,
                    &real,
                ),
                None => real(self.events),
            }
        };
        Ok(status.check(match self.operation {
            Operation::Kernel { .. } => "clSetKernelArg or clEnqueueNDRangeKernel",
            Operation::Copy { is_read: true, .. } => "clEnqueueReadBuffer",
            Operation::Copy { .. } => "clEnqueueWriteBuffer",
        })?)
    }
}

impl Drop for Enqueue {
    fn drop(&mut self) {
        // SAFETY: this gives up our reference.
        unsafe {
            match self.operation {
                Operation::Kernel { .. } => self.driver.clReleaseKernel(self.object),
                Operation::Copy { .. } => self.driver.clReleaseMemObject(self.object),
            }
        };
    }
}

/// # Safety
/// `start` must be null, or the start of `count` values.
unsafe fn slice<'a, T>(start: *const T, count: usize) -> Option<&'a [T]> {
    // SAFETY: the caller's promise.
    (!start.is_null()).then(|| unsafe { std::slice::from_raw_parts(start, count) })
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn OpenclKernelCommandCreate(
    out: Place<u64>,
    kernel: Handle,
    dimensions: u32,
    offset: *const usize,
    global: *const usize,
    local: *const usize,
    count: u32,
    list: *const Handle,
    event: *mut Handle,
    argument_count: usize,
    arguments: *const KernelArgument,
) -> XResult {
    let copy = |&KernelArgument { index, size, value }: &KernelArgument| {
        if size > LARGEST_ARGUMENT && !value.is_null() {
            return XResult::INVALID_VALUE
                .because(format_args!("argument {index} has more than {LARGEST_ARGUMENT} bytes"));
        }
        // SAFETY: the header demands `size` bytes there.
        Ok(Argument { index, size, bytes: unsafe { slice(value, size) }.map(Vec::from) })
    };
    let create = || {
        if !(1..=3).contains(&dimensions) || global.is_null() {
            return XResult::INVALID_VALUE.because("a kernel needs 1 to 3 dimensions, and a global size");
        } else if argument_count > MOST_ARGUMENTS || (argument_count > 0 && arguments.is_null()) {
            return XResult::INVALID_VALUE
                .because(format_args!("the arguments are null, or more than {MOST_ARGUMENTS}"));
        }
        // SAFETY: the header demands arrays of these lengths, and a kernel.
        unsafe {
            let sizes = [offset, global, local].map(|sizes| slice(sizes, dimensions as usize).map(Vec::from));
            let arguments = slice(arguments, argument_count)
                .unwrap_or_default()
                .iter()
                .map(copy)
                .collect::<Result<_, _>>()?;
            Enqueue::add(kernel, Operation::Kernel { dimensions, sizes, arguments }, (count, list, event))
        }
    };
    call("OpenclKernelCommandCreate", || out.fill(create))
}

macro_rules! copy_command {
    ($name:ident, $is_read:literal) => {
        #[unsafe(no_mangle)]
        unsafe extern "C-unwind" fn $name(
            out: Place<u64>,
            buffer: Handle,
            blocking: u32,
            offset: usize,
            size: usize,
            host: Handle,
            count: u32,
            list: *const Handle,
            event: *mut Handle,
        ) -> XResult {
            let operation = Operation::Copy { is_read: $is_read, blocking, offset, size, host };
            let create = || match host {
                0 => XResult::INVALID_VALUE.because("the host pointer is null"),
                // SAFETY: the header demands a buffer.
                _ => unsafe { Enqueue::add(buffer, operation, (count, list, event)) },
            };
            call(stringify!($name), || out.fill(create))
        }
    };
}

copy_command!(OpenclReadCommandCreate, true);
copy_command!(OpenclWriteCommandCreate, false);
