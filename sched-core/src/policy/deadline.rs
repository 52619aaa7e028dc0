//! The k earliest deadlines run. Units with no deadline get the gaps.

use super::rule::{Rule, USUAL, Verdict, Verdicts};
use super::view::{DomainHints, UnitView};
use crate::model::time::{MILLISECOND, NEVER, Nanos};
use crate::model::{Hints, QueueHint};

pub(super) const RULE: Rule = Rule {
    names: &["deadline", "KEDF"],
    about: "Earliest deadline first; those with none get the gaps",
    judge,
    budget,
    heeds: |hint| matches!(hint, QueueHint::Deadline(_)),
    ..USUAL
};

/// Endless jobs change places each time that one has used its budget, and a handover takes a while.
const LEAST_BUDGET: Nanos = 10 * MILLISECOND;

/// A unit that has run for a whole deadline without a pause begins a new one, or it would be first for ever.
fn budget(hints: &Hints) -> Option<Nanos> {
    (hints.deadline != 0).then_some(hints.deadline.max(LEAST_BUDGET))
}

fn judge(units: &[UnitView], domain_hints: &DomainHints, _: Nanos) -> Verdicts {
    let has_deadline = |unit: &UnitView| unit.hints.deadline != 0 || unit.due != NEVER;
    if !units.iter().any(has_deadline) {
        return Verdicts::by_rank(units, Verdict::Run, |_| 0);
    }
    let mut earliest: Vec<_> =
        (0..units.len()).filter(|index| units[*index].busy && units[*index].due != NEVER).collect();
    earliest.sort_by_key(|index| (units[*index].due, units[*index].hints.lineage));
    earliest.truncate(domain_hints.k);
    let verdict = |(index, unit)| match has_deadline(unit) {
        true if earliest.contains(&index) => Verdict::Lead,
        true => Verdict::Hold,
        false => Verdict::Yield { rank: 0 },
    };
    units.iter().enumerate().map(verdict).collect()
}
