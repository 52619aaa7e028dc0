//! A native queue that the program has named to us, and the commands that can be launched on one.

use std::sync::Arc;

use sched_core::backend::Error;
use sched_core::os::Inside;
use sched_core::{Launcher, XQueue, contain};

use super::outcome::{Failure, Handle, XResult};
use crate::interpose::Site;

/// What the API needs to know of a back end. Each function is given a queue that the program vouches for.
pub struct Platform {
    pub name: &'static str,
    /// How the file of its driver begins.
    pub library: &'static str,
    /// The answer to a null queue.
    pub null: XResult,
    /// Waits for a queue, also while the process runs unscheduled.
    pub synchronize: unsafe fn(queue: usize) -> Result<(), Error>,
    /// Adds a reference to a queue or, with `false`, gives it up; `None` if the driver counts none.
    pub reference: Option<unsafe fn(queue: usize, is_added: bool)>,
}

impl Platform {
    /// To find the driver by, outside a hook. It has been loaded by the time that a back end needs this.
    pub const SITE: Site = Site { target: 0, is_twin: false };
}

pub struct Native {
    pub handle: Handle,
    /// `None` for a custom device.
    pub platform: Option<&'static Platform>,
    pub queue: Arc<XQueue>,
    /// Whether `XSCHED_AUTO_XQUEUE` made it. It then has an XQueue as soon as one is asked for.
    pub(super) is_auto: bool,
}

impl Native {
    pub(super) fn reference(&self, is_added: bool) {
        if let Some(reference) =
            self.platform.and_then(|platform| platform.reference).filter(|_| !self.is_auto)
        {
            // SAFETY: the program vouches for the queue when it is added, and from then on our reference does.
            unsafe { reference(self.handle as usize, is_added) };
        }
    }

    /// Launches a command that goes round the scheduler. It is the program's own call, so not for [`contain`].
    pub(super) fn launch_unscheduled(&self, work: Box<dyn Work>) -> Result<(), Failure> {
        let _inside = Inside::enter();
        let mut outcome = None;
        self.queue.native().with_context(&mut || outcome = Some(work.launch(self, None)));
        let outcome = outcome.unwrap_or_else(|| work.launch(self, None));
        contain(|| self.queue.note_bypass());
        outcome
    }
}

impl Drop for Native {
    fn drop(&mut self) {
        self.reference(false);
    }
}

/// An HwCommand. Dropping it is the end of the command, launched or not.
pub trait Work: Send {
    /// The only platform on whose queues it can be launched.
    fn platform(&self) -> Option<&'static Platform> {
        None
    }

    /// Gives the command to the driver, once: through `launcher`, or else unscheduled.
    fn launch(&self, native: &Native, launcher: Option<Launcher>) -> Result<(), Failure>;
}
