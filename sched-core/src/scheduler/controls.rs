//! What a process's contexts on one device have been told at level 3.

use std::sync::atomic::Ordering::SeqCst;

use crate::Unit;
use crate::backend::{Error, Level, Slice};

#[derive(Default)]
pub(super) struct Controls {
    pub slice: Slice,
    pub stopped: bool,
}

impl Controls {
    /// If a control fails, the unit falls to level 2 with its contexts as the driver made them.
    pub fn apply(&mut self, unit: &Unit, slice: Slice, stop: bool) {
        if unit.level() == Level::Interrupt
            && let Err(why) = self.try_to_apply(unit, slice, stop)
        {
            crate::warn_once!(
                "cannot preempt running kernels: {why}. Using level 2, which lets them finish."
            );
            unit.demote(Level::Gate);
        }
        if unit.level() != Level::Interrupt && (self.slice, self.stopped) != (Slice::Stock, false) {
            let _ =
                (self.try_to_apply(unit, self.slice, false), self.try_to_apply(unit, Slice::Stock, false));
        }
    }

    /// A context is stopped before its slice changes and started after, so that it never runs on the wrong one.
    fn try_to_apply(&mut self, unit: &Unit, slice: Slice, stop: bool) -> Result<(), Error> {
        let Some(interrupter) = unit.hardware.interrupter.as_deref() else { return Ok(()) };
        let again = unit.hardware.has_new_contexts.swap(false, SeqCst);
        if stop && (!self.stopped || again) {
            self.stopped = true;
            interrupter.set_stopped(true)?;
        }
        if std::mem::replace(&mut self.slice, slice) != slice || again {
            interrupter.set_slice(slice)?;
        }
        if !stop && self.stopped {
            interrupter.set_stopped(false)?;
            self.stopped = false;
        }
        Ok(())
    }
}
