//! Asking the policy for each unit's verdict.

use super::candidate::Candidate;
use crate::model::time::{NEVER, Nanos};
use crate::model::{Standing, Status};
use crate::policy::{DomainHints, UnitView, Verdict};

/// The units that take part, by device and lineage, with their verdicts; and the round if the policy fixes it.
pub(crate) fn judge<'a>(
    units: &'a [Status],
    domain_hints: &DomainHints,
    now: Nanos,
) -> (Vec<Candidate<'a>>, Option<Nanos>) {
    let takes_part = |(_, unit): &(usize, &Status)| !unit.hints.never_runs() && !unit.has_lapsed(now);
    let unit = |(index, status)| Candidate::new(index, status, domain_hints, now);
    let mut candidates = Vec::with_capacity(units.len());
    candidates.extend(units.iter().enumerate().filter(takes_part).map(unit));
    candidates.sort_by_key(|unit| (unit.status.device, unit.status.hints.lineage));

    let (lenders, policy, mut round) = (lenders(units, now), domain_hints.policy, None);
    let view = |unit: &Candidate| {
        let mut view = UnitView::of(unit.status, now);
        for (_, waiter) in lenders.iter().filter(|(index, _)| *index == unit.index) {
            view.inherit(&UnitView::of(&units[*waiter], now));
        }
        view
    };
    for scope in candidates.chunk_by_mut(|a, b| policy.spans_devices() || a.is_beside(b)) {
        let verdicts = policy.judge(&scope.iter().map(view).collect::<Vec<_>>(), domain_hints, now);
        let is_alone = scope.len() == 1;
        round = round.or(verdicts.round);
        for (unit, verdict) in scope.iter_mut().zip(verdicts.each) {
            (unit.verdict, unit.until) =
                if is_alone { (Verdict::Run, NEVER) } else { (verdict, verdicts.until) };
            unit.order.standing = match unit.verdict {
                _ if unit.is_capped => Standing::Contested,
                Verdict::Run if is_alone => Standing::Alone,
                Verdict::Run => Standing::Leading,
                _ => Standing::Contested,
            };
        }
    }
    (candidates, round)
}

/// Pairs of a unit and one that waits for it, directly or down a chain. The waiter lends its urgency.
fn lenders(units: &[Status], now: Nanos) -> Vec<(usize, usize)> {
    /// A chain that comes back on itself ends here.
    const LONGEST_CHAIN: usize = 64;
    let awaited = |index: &usize| {
        let waiter = Some(&units[*index]).filter(|unit| unit.waits_for != 0 && !unit.has_lapsed(now))?;
        units.iter().position(|unit| unit.id == waiter.waits_for)
    };
    let chain = |waiter| {
        std::iter::successors(awaited(&waiter), awaited).take(LONGEST_CHAIN).map(move |index| (index, waiter))
    };
    let lends = |index: &usize| units[*index].waits_for != 0 && !units[*index].hints.never_runs();
    (0..units.len()).filter(lends).flat_map(chain).collect()
}
