//! HwCommands, from when they are made until a queue takes them.

use sched_core::Launcher;
use sched_core::os::interruptibly;

use super::native::{Native, Work};
use super::objects::objects;
use super::outcome::{Failure, Handle, Place, XResult, call};

pub fn add_command(work: impl Work + 'static) -> Handle {
    let mut objects = objects();
    let handle = objects.new_handle();
    objects.commands.insert(handle, Box::new(work));
    handle
}

fn unknown<T>(handle: Handle) -> Result<T, Failure> {
    XResult::NOT_FOUND
        .because(format_args!("{handle:#x} is not a command, or has been submitted, launched or destroyed"))
}

/// Takes the command for `native`. One that does not suit it stays the program's.
pub(super) fn take(handle: Handle, native: &Native) -> Result<Box<dyn Work>, Failure> {
    let mut objects = objects();
    let needed = objects.commands.get(&handle).and_then(|work| work.platform());
    if let Some(needed) = needed.filter(|needed| native.platform.is_none_or(|its| its.name != needed.name)) {
        return XResult::INVALID_VALUE.because(format_args!("the command is for a queue of {}", needed.name));
    }
    objects.commands.remove(&handle).map_or_else(|| unknown(handle), Ok)
}

type Launch = unsafe extern "C-unwind" fn(queue: Handle, data: usize) -> XResult;
type Finalize = unsafe extern "C-unwind" fn(data: usize);

struct Callback {
    launch: Launch,
    finalize: Option<Finalize>,
    data: usize,
}

impl Work for Callback {
    fn launch(&self, native: &Native, launcher: Option<Launcher>) -> Result<(), Failure> {
        let permit = launcher.map(Launcher::admit_ungated);
        // SAFETY: the header demands that the callback takes `data` on any thread, until the command has ended.
        let result = unsafe { (self.launch)(native.handle, self.data) };
        // One that fails may have launched a part of its work.
        permit.into_iter().for_each(|permit| permit.submitted(None));
        match result {
            XResult::SUCCESS => Ok(()),
            failure => {
                failure.because(format_args!("a command's callback returned {}", failure.0.cast_signed()))
            }
        }
    }
}

impl Drop for Callback {
    fn drop(&mut self) {
        // SAFETY: as above, and this is the last use of `data`.
        self.finalize.inspect(|finalize| interruptibly(|| unsafe { finalize(self.data) }));
    }
}

fn create(launch: Option<Launch>, finalize: Option<Finalize>, data: usize) -> Result<Handle, Failure> {
    let Some(launch) = launch else { return XResult::INVALID_VALUE.because("the callback is null") };
    Ok(add_command(Callback { launch, finalize, data }))
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn HwCommandCreateCallback(
    out: Place<Handle>,
    launch: Option<Launch>,
    data: usize,
) -> XResult {
    call("HwCommandCreateCallback", || out.fill(|| create(launch, None, data)))
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn HwCommandCreateCallbackEx(
    out: Place<Handle>,
    launch: Option<Launch>,
    finalize: Option<Finalize>,
    data: usize,
) -> XResult {
    call("HwCommandCreateCallbackEx", || out.fill(|| create(launch, finalize, data)))
}

#[unsafe(no_mangle)]
extern "C-unwind" fn HwCommandDestroy(handle: Handle) -> XResult {
    call("HwCommandDestroy", || {
        let removed = objects().commands.remove(&handle);
        removed.map_or_else(|| unknown(handle), |_| Ok(()))
    })
}
