//! What the units of one process on one device have in common.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU32};

use super::Unit;
use crate::backend::{Interrupter, Level};

pub(crate) struct Hardware {
    /// The best level that has not failed.
    level: AtomicU8,
    pub interrupter: Option<Box<dyn Interrupter>>,
    /// Set when the interrupter has contexts that it has not been told about.
    pub has_new_contexts: AtomicBool,
    pub exemptions: AtomicU32,
}

impl Hardware {
    pub fn new(interrupter: Option<Box<dyn Interrupter>>, max_level: Level) -> Self {
        let best = if interrupter.is_some() { Level::Interrupt } else { Level::Gate };
        let (has_new_contexts, exemptions) = Default::default();
        Self { level: AtomicU8::new(best.min(max_level) as u8), interrupter, has_new_contexts, exemptions }
    }

    pub fn level(&self) -> Level {
        Level::from_number(self.level.load(SeqCst).into()).unwrap_or(Level::Block)
    }

    pub fn demote(&self, level: Level) {
        self.level.fetch_min(level as u8, SeqCst);
    }
}

/// See [`Unit::exempt`].
pub struct Exemption(&'static Unit);

impl Exemption {
    pub(super) fn new(unit: &'static Unit) -> Self {
        unit.hardware.exemptions.fetch_add(1, SeqCst);
        unit.scheduler.reconcile();
        Self(unit)
    }
}

impl Drop for Exemption {
    fn drop(&mut self) {
        self.0.hardware.exemptions.fetch_sub(1, SeqCst);
        self.0.scheduler.reconcile();
    }
}
