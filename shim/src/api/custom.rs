//! A queue of which all that we know is how to wait for it.

use std::ffi::{CStr, c_char};
use std::sync::{Arc, Mutex};

use sched_core::Scheduler;
use sched_core::backend::{Error, Finished, Gating, HwQueue, Marker, Traits};
use sched_core::model::{DeviceId, Level};
use sched_core::os::interruptibly;
use sched_core::sync::lock;

use super::native::Native;
use super::objects::objects;
use super::outcome::{Handle, Place, XResult, call};
use crate::start;

pub struct Custom<F> {
    handle: usize,
    synchronize: F,
    /// Its failure on the worker, for the next wait to report. The lock keeps two calls apart.
    failure: Mutex<Option<Error>>,
}

impl<F> Custom<F> {
    pub fn new(handle: usize, synchronize: F) -> Self {
        Self { handle, synchronize, failure: Mutex::new(None) }
    }
}

impl<F: Fn() -> Result<(), Error> + Send + Sync> HwQueue for Custom<F> {
    fn traits(&self) -> Traits {
        Traits { gating: Gating::None, lanes: None, watchable: false }
    }

    fn handle(&self) -> usize {
        self.handle
    }

    fn synchronize(&self) -> Result<(), Error> {
        let mut failure = lock(&self.failure);
        let outcome = interruptibly(&self.synchronize);
        failure.take().map_or(outcome, Err)
    }

    /// Only the worker submits here, and it has nothing better to do than wait.
    fn mark(&self) -> Result<Arc<dyn Marker>, Error> {
        let mut failure = lock(&self.failure);
        *failure = failure.or(interruptibly(&self.synchronize).err());
        Ok(Arc::new(Finished))
    }
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn HwQueueCreateCustom(
    out: Place<Handle>,
    device: *const c_char,
    callback: Option<unsafe extern "C" fn(Handle, usize) -> XResult>,
    data: usize,
) -> XResult {
    let create = || {
        // SAFETY: the header demands a C string.
        let name = (!device.is_null()).then(|| unsafe { CStr::from_ptr(device) }.to_bytes());
        let Some(name) = name.filter(|name| !name.is_empty()) else {
            return XResult::INVALID_VALUE.because("the device has no name");
        };
        let joined = start::join_device(DeviceId::of(&[b"custom\0", name].concat()), name, None);
        let joined = joined.unwrap_or_else(|| Scheduler::get_or_start().unscheduled_device());
        joined.demote(Level::Block);
        let handle = objects().new_handle();
        // SAFETY: the header demands that the callback takes `data` on any thread, until the queue is destroyed.
        let synchronize = move || match callback.map(|callback| unsafe { callback(handle, data) }) {
            None | Some(XResult::SUCCESS) => Ok(()),
            Some(XResult(code)) => Err(Error::Driver("the queue's synchronize callback", code.into())),
        };
        let queue = joined.add_queue(Arc::new(Custom::new(handle as usize, synchronize)));
        Ok(Native { handle, platform: None, queue, is_auto: false }.add())
    };
    call("HwQueueCreateCustom", || out.fill(create))
}
