//! Applying controls to a process's contexts on one device, at level 3.
//!
//! If a control fails, the unit falls to level 2, and its contexts are put back as the driver made them. That can
//! fail too, so it is tried until it works.

use std::sync::atomic::Ordering::SeqCst;

use super::device::Device;
use super::hardware::Hardware;
use crate::backend::{Error, Interrupter};
use crate::decide::Controls;
use crate::model::{Level, Slice};
use crate::os;
use crate::os::clock::{self, MILLISECOND, Nanos};

/// The least time between two tries to put the contexts back.
const RETRY: Nanos = 100 * MILLISECOND;

#[derive(Default)]
pub(super) struct Contexts {
    /// The last slice that was set without a failure.
    slice: Slice,
    /// Whether the contexts are known to be stopped.
    stopped: bool,
    /// Set by a failure, after which some context may have any slice, or be stopped.
    is_in_doubt: bool,
    /// Whether some context or channel may not have been told.
    has_untold: bool,
    /// How many commands the driver had taken at the last look, while there is no context or all are stopped.
    commands: Option<u64>,
    /// Whether there has ever been a context, and whether there was none at the last look.
    has_begun: bool,
    was_empty: bool,
    retry_at: Nanos,
    is_released: bool,
}

impl Contexts {
    pub fn in_force(&self) -> Controls {
        Controls { slice: self.slice, stopped: self.stopped }
    }

    /// Follows contexts and channels as they come and go. The driver may replace them unasked, as when it restores a
    /// process from a checkpoint. They are ready once it has taken a command again.
    pub fn update(&mut self, device: &Device, has_work: bool) {
        let hardware = &device.hardware;
        self.has_begun |= hardware.level() == Level::Interrupt;
        let is_empty = hardware.contexts() == 0;
        let commands = (self.has_begun && (is_empty || self.stopped)).then(|| device.commands());
        let last = std::mem::replace(&mut self.commands, commands);
        let has_worked = last.zip(commands).is_some_and(|(last, now)| last != now);
        let was_empty = std::mem::replace(&mut self.was_empty, is_empty);

        let is_orphaned = has_worked && was_empty && is_empty;
        if hardware.has_new_contexts.swap(false, SeqCst) || is_orphaned {
            hardware.adopt();
            self.has_untold = true;
        }
        // Commands that have ended may also have run in a context that came and went since the last look.
        if is_orphaned && hardware.contexts() == 0 && (hardware.awaits_restore.load(SeqCst) || has_work) {
            hardware.lose_contexts();
        }
        self.has_untold |= has_worked;
    }

    pub fn apply(&mut self, hardware: &Hardware, Controls { slice, stopped: stop }: Controls) {
        let Some(interrupter) = hardware.interrupter.as_deref() else { return };
        if hardware.level() == Level::Interrupt
            && let Err(why) = self.try_to_apply(interrupter, slice, stop && interrupter.contexts() > 0)
        {
            self.is_in_doubt = true;
            hardware.give_up(why);
        } else if hardware.level() == Level::Interrupt && !self.is_put_back() && interrupter.contexts() > 0 {
            hardware.has_obeyed.store(true, SeqCst);
        }
        if hardware.level() != Level::Interrupt && !self.is_put_back() && clock::now() >= self.retry_at {
            self.put_back(interrupter);
        }
    }

    /// A context is stopped before its slice changes and started after, so that it never runs on the wrong one.
    fn try_to_apply(&mut self, interrupter: &dyn Interrupter, slice: Slice, stop: bool) -> Result<(), Error> {
        let again = std::mem::take(&mut self.has_untold);
        if stop && (!self.stopped || again) {
            interrupter.set_stopped(true)?;
        }
        if self.slice != slice || again {
            interrupter.set_slice(slice)?;
            self.slice = slice;
        }
        if !stop && self.stopped {
            interrupter.set_stopped(false)?;
        }
        self.stopped = stop;
        Ok(())
    }

    fn is_put_back(&self) -> bool {
        self.slice == Slice::Stock && !self.stopped && !self.is_in_doubt
    }

    fn put_back(&mut self, interrupter: &dyn Interrupter) {
        let (slice, start) = (interrupter.set_slice(Slice::Stock), interrupter.set_stopped(false));
        self.slice = slice.map_or(self.slice, |()| Slice::Stock);
        (self.stopped, self.is_in_doubt) = (false, slice.and(start).is_err());
        self.retry_at = if self.is_in_doubt { clock::now() + RETRY } else { 0 };
    }

    /// To be called once scheduling has ended. No decision follows, so a thread goes on with what is left to put back.
    pub fn release(&mut self, device: &'static Device) {
        let Some(interrupter) = device.hardware.interrupter.as_deref() else { return };
        if self.is_put_back() || std::mem::replace(&mut self.is_released, true) {
            return;
        }
        let mut left = Self { is_in_doubt: true, ..Self::default() };
        let retry = move || {
            while !left.is_put_back() {
                clock::sleep(left.retry_at.saturating_sub(clock::now()));
                left.put_back(interrupter);
            }
        };
        let _ = os::spawn(c"xsched-retry", || _ = device.main.link.contain(retry));
    }
}
