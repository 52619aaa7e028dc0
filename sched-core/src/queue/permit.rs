//! What a back end has in hand between admitting a command and saying what became of it.

use std::sync::{Arc, Weak};

use super::latch::Latch;
use super::xqueue::XQueue;
use crate::backend::{Gate, Marker};

/// Permission to call the driver. Dropping it says that the driver refused the command.
#[must_use]
pub struct Permit<'a> {
    pub(super) queue: &'a XQueue,
    pub(super) tracking: Tracking,
}

pub(super) enum Tracking {
    None,
    /// Only counted, since the unit has no rival.
    Counted,
    Batched,
    Single {
        id: u64,
        gate: Option<Arc<dyn Gate>>,
        latch: Option<Arc<Latch>>,
    },
}

impl Permit<'_> {
    /// A one-shot gate, which the command must wait for.
    pub fn gate(&self) -> Option<usize> {
        self.one_shot_gate().map(|gate| gate.handle())
    }

    /// The [gate](Self::gate) itself. The queue lets go of it once it has been opened.
    pub fn weak_gate(&self) -> Option<Weak<dyn Gate>> {
        self.one_shot_gate().map(Arc::downgrade)
    }

    fn one_shot_gate(&self) -> Option<&Arc<dyn Gate>> {
        if let Tracking::Single { gate, .. } = &self.tracking { gate.as_ref() } else { None }
    }

    /// If the command waits for the program: a marker that is done once it no longer does.
    pub fn latch(&self) -> Option<Arc<dyn Marker>> {
        match &self.tracking {
            Tracking::Single { latch: Some(latch), .. } => Some(latch.clone()),
            _ => None,
        }
    }

    /// Whether the command's own marker is of any use.
    pub fn wants_marker(&self) -> bool {
        matches!(self.tracking, Tracking::Single { .. })
    }
}
