//! A process's contexts on one device, and the best level that works there.

use std::fmt;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU32};

use crate::backend::{Error, Interrupter};
use crate::model::{Level, Level3};

pub(super) struct Hardware {
    /// The best level that has not failed.
    level: AtomicU8,
    /// Whether the interrupter has the contexts in which the work runs. It stays set while there is no work.
    has_contexts: AtomicBool,
    /// Whether a slice has ever been set or a context stopped, and whether level 3 has failed and not come back.
    pub has_obeyed: AtomicBool,
    has_failed: AtomicBool,
    pub interrupter: Option<Box<dyn Interrupter>>,
    /// Set when the interrupter may have contexts to adopt.
    pub has_new_contexts: AtomicBool,
    /// Set from when the driver takes contexts away until it has brought some back. Meanwhile the level is 2, since
    /// they may come back without level 3.
    pub awaits_restore: AtomicBool,
    /// How many calls are under way that must wait for all of the process's work.
    pub exemptions: AtomicU32,
    /// Whether the device runs the kernels of several processes at once.
    pub runs_at_once: AtomicBool,
}

impl Hardware {
    pub fn new(interrupter: Option<Box<dyn Interrupter>>, max_level: Level) -> Self {
        let level = AtomicU8::new(max_level as u8);
        let (has_contexts, has_new_contexts, awaits_restore, exemptions, runs_at_once) = Default::default();
        let hardware = Self {
            level,
            has_contexts,
            has_obeyed: false.into(),
            has_failed: false.into(),
            interrupter,
            has_new_contexts,
            awaits_restore,
            exemptions,
            runs_at_once,
        };
        hardware.adopt();
        hardware
    }

    pub fn level(&self) -> Level {
        let is_in_hand = self.has_contexts.load(SeqCst) && !self.awaits_restore.load(SeqCst);
        let best = if is_in_hand { Level::Interrupt } else { Level::Gate };
        Level::from_number(self.level.load(SeqCst).into()).unwrap_or(Level::Block).min(best)
    }

    pub fn level_3(&self) -> Option<Level3> {
        let has_obeyed = self.has_obeyed.load(SeqCst);
        if self.has_failed.load(SeqCst) {
            return Some(if has_obeyed { Level3::Lost } else { Level3::Refused });
        }
        (self.level() == Level::Interrupt).then_some(if has_obeyed { Level3::Works } else { Level3::Untried })
    }

    pub fn contexts(&self) -> usize {
        self.interrupter.as_deref().map_or(0, Interrupter::contexts)
    }

    fn may_interrupt(&self) -> bool {
        self.level.load(SeqCst) == Level::Interrupt as u8
    }

    /// The first context brings level 3, unless that has failed or is not allowed. To be called under the
    /// scheduler's lock.
    pub fn adopt(&self) {
        match self.interrupter.as_deref().filter(|_| self.may_interrupt()).map(Interrupter::adopt) {
            Some(Ok(())) if self.contexts() > 0 => {
                self.has_contexts.store(true, SeqCst);
                self.awaits_restore.store(false, SeqCst);
                self.has_failed.store(false, SeqCst);
            }
            Some(Err(why)) => self.give_up(why),
            _ => {}
        }
    }

    /// Level 3 is gone until a context is adopted again.
    pub fn lose_contexts(&self) {
        if self.has_contexts.swap(false, SeqCst) && self.may_interrupt() {
            self.has_failed.store(true, SeqCst);
            warn_of_level_2(format_args!(
                "the driver has moved this program's work to channels that it does not show"
            ));
        }
    }

    /// Level 3 is gone for good.
    pub fn give_up(&self, why: Error) {
        warn_of_level_2(format_args!("{why}"));
        self.has_failed.store(true, SeqCst);
        self.demote(Level::Gate);
    }

    pub fn demote(&self, level: Level) {
        self.level.fetch_min(level as u8, SeqCst);
    }
}

fn warn_of_level_2(why: fmt::Arguments) {
    crate::warn_once!("cannot preempt running kernels: {why}. Using level 2, which lets them finish.");
}
