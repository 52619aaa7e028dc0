//! Asking the policy for each unit's verdict.

use super::candidate::Candidate;
use crate::model::time::{NEVER, Nanos};
use crate::model::{Standing, Status};
use crate::policy::{DomainHints, UnitView, Verdict};

/// The units that take part, by device and job, with their verdicts; and the round if the policy fixes it.
pub(crate) fn judge<'a>(
    units: &'a [Status],
    domain_hints: &DomainHints,
    now: Nanos,
) -> (Vec<Candidate<'a>>, Option<Nanos>) {
    let takes_part = |(_, unit): &(usize, &Status)| !unit.hints.never_runs() && !unit.has_lapsed(now);
    let unit = |(index, status)| Candidate::new(index, status, domain_hints, now);
    let mut candidates: Vec<_> = units.iter().enumerate().filter(takes_part).map(unit).collect();
    candidates.sort_by_key(|unit| (unit.status.device, unit.status.hints.job));

    let (views, policy, mut round) = (views(units, now), domain_hints.policy, None);
    for scope in candidates.chunk_by_mut(|a, b| policy.spans_devices() || a.is_beside(b)) {
        let verdicts =
            policy.judge(&scope.iter().map(|unit| views[unit.index]).collect::<Vec<_>>(), domain_hints, now);
        let is_alone = scope.len() == 1;
        round = round.or(verdicts.round);
        for (unit, verdict) in scope.iter_mut().zip(verdicts.each) {
            (unit.verdict, unit.until) =
                if is_alone { (Verdict::Run, NEVER) } else { (verdict, verdicts.until) };
            unit.order.standing = match unit.verdict {
                _ if policy.cap(&unit.status.hints).is_some() => Standing::Contested,
                Verdict::Run if is_alone => Standing::Alone,
                Verdict::Run => Standing::Leading,
                _ => Standing::Contested,
            };
        }
    }
    (candidates, round)
}

/// What the policy sees of each unit. One that waits for another lends it its urgency, and so on down the chain.
fn views(units: &[Status], now: Nanos) -> Vec<UnitView> {
    let mut views: Vec<_> = units.iter().map(|unit| UnitView::of(unit, now)).collect();
    let awaited = |index: &usize| {
        let waiter = Some(&units[*index]).filter(|unit| unit.waits_for != 0 && !unit.has_lapsed(now))?;
        units.iter().position(|unit| unit.id == waiter.waits_for)
    };
    for waiter in (0..units.len()).filter(|index| !units[*index].hints.never_runs()) {
        // A chain that comes back on itself ends here.
        const LONGEST_CHAIN: usize = 64;
        for index in std::iter::successors(awaited(&waiter), awaited).take(LONGEST_CHAIN) {
            let lender = views[waiter];
            views[index].inherit(&lender);
        }
    }
    views
}
