//! Recognizing a process that is part of a *gang*: a job with one process on each of several devices.
//!
//! Below level 3, a hold often leaves one of them spinning for a peer whose next step is behind a gate. That
//! is no overrun: waiting for it is in vain, and a charge on one device would put the turns out of step.

use crate::model::Status;
use crate::model::time::Nanos;

/// Whether `unit` is its launcher's only one on its device, and has a peer that competes for another.
pub(super) fn is_in_gang<'a>(
    unit: &Status,
    all: impl Iterator<Item = &'a Status> + Clone,
    now: Nanos,
) -> bool {
    let busy = || all.clone().filter(|other| other.id != unit.id && other.is_busy(now));
    let peers = || busy().filter(|other| other.hints.lineage >> 32 == unit.hints.lineage >> 32);
    let competes = |peer: &Status| busy().any(|other| other.device == peer.device && other.id != peer.id);
    peers().all(|peer| peer.device != unit.device) && peers().any(competes)
}
