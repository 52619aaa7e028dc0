//! xsched's C API, found in the preloaded library.

use anyhow::{Result, bail};

use crate::api::{Handle, Status, function, output};

api! { Api in c"":
    fn XQueueCreate(queue: &mut Handle, native: Handle, level: i64, flags: i64);
    fn XQueueSuspend(queue: Handle, flags: i64);
    fn XQueueResume(queue: Handle, flags: i64);
    fn XQueueWaitAll(queue: Handle);
    fn XQueueDestroy(queue: Handle);
    fn HwQueueDestroy(native: Handle);
}

#[derive(Clone, Copy)]
pub struct XQueue {
    native: Handle,
    queue: Handle,
}

impl XQueue {
    /// Wraps a queue, given what [`crate::backends::Backend::constructor`] says of it.
    pub fn wrap((call, arguments): (&'static str, Vec<Handle>), level: u32) -> Result<Self> {
        let constructor = function(c"", call)?;
        let native = match arguments[..] {
            [queue] => output(|out| Status {
                call,
                code: api!(@call constructor, (out: &mut Handle, queue: Handle) i32),
            })?,
            [device, queue] => output(|out| Status {
                call,
                code: api!(@call constructor, (out: &mut Handle, device: Handle, queue: Handle) i32),
            })?,
            _ => bail!("no constructor has so many parameters"),
        };
        let api = Api::load()?;
        Ok(Self { native, queue: output(|out| api.XQueueCreate(out, native, level.into(), 0))? })
    }

    pub fn suspend(self) -> Result<()> {
        Api::load()?.XQueueSuspend(self.queue, 0).ok()
    }

    pub fn resume(self) -> Result<()> {
        Api::load()?.XQueueResume(self.queue, 0).ok()
    }

    pub fn wait(self) -> Result<()> {
        Api::load()?.XQueueWaitAll(self.queue).ok()
    }

    pub fn unwrap(self) -> Result<()> {
        let api = Api::load()?;
        api.XQueueDestroy(self.queue).ok()?;
        api.HwQueueDestroy(self.native).ok()
    }
}
