//! Which policy is in force, and the other hints that hold for a whole domain.

use std::cmp::Reverse;

use super::view::DomainHints;
use crate::model::{Authority, Hints, NEVER_RUNS, Policy};

impl DomainHints {
    pub fn agreed<'a>(all: impl Iterator<Item = &'a Hints> + Clone) -> Self {
        let oldest = |has_named: fn(&Hints) -> bool| {
            all.clone().filter(|hints| has_named(hints)).min_by_key(|hints| hints.joined_at)
        };
        let named = all.clone().filter(|hints| hints.policy.is_some());
        let chooser = named
            .min_by_key(|hints| (Reverse(hints.authority), hints.joined_at))
            .filter(|chooser| !takes_a_priority_away(chooser, all.clone()));
        Self {
            policy: chooser.and_then(|hints| hints.policy).unwrap_or_default(),
            authority: chooser.map_or(Authority::Process, |hints| hints.authority),
            timeslice: oldest(|hints| hints.timeslice != 0).map(|hints| hints.timeslice),
            k: oldest(|hints| hints.k != 0).map_or(1, |hints| hints.k.into()),
        }
    }
}

/// Whether a process's own choice of policy would cost an older one its place: that has a priority over the usual one,
/// or over that of another process which has named no policy.
fn takes_a_priority_away<'a>(chooser: &Hints, all: impl Iterator<Item = &'a Hints> + Clone) -> bool {
    if chooser.authority != Authority::Process || chooser.policy.is_none_or(Policy::ranks_by_priority) {
        return false;
    }
    let ranked = all.filter(|hints| hints.policy.is_none() && hints.priority != NEVER_RUNS);
    let lowest = ranked.clone().map(|hints| hints.priority).fold(0, i32::min);
    ranked.filter(|hints| hints.joined_at < chooser.joined_at).any(|hints| hints.priority > lowest)
}
