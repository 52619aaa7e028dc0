//! Recognizing a process that is one rank of a job that spans devices.
//!
//! Below level 3, a hold often leaves one rank spinning for a peer whose next step is behind a gate. That
//! is no overrun: waiting for it is in vain, and a charge on one device would put the turns out of step.

use crate::model::Status;
use crate::model::time::Nanos;

/// Whether `unit` is its launcher's only one on its device, and has a sibling that competes for another.
pub(super) fn is_rank<'a>(unit: &Status, all: impl Iterator<Item = &'a Status> + Clone, now: Nanos) -> bool {
    let busy = || all.clone().filter(|other| other.id != unit.id && other.is_busy(now));
    let siblings = || busy().filter(|other| other.hints.job >> 32 == unit.hints.job >> 32);
    let competes =
        |sibling: &Status| busy().any(|other| other.device == sibling.device && other.id != sibling.id);
    siblings().all(|sibling| sibling.device != unit.device) && siblings().any(competes)
}
