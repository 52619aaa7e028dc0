//! A unit's priority counts only once its work has waited for longer than its laxity.

use super::rule::{Rule, USUAL, Verdict, Verdicts};
use super::view::{DomainHints, UnitView};
use crate::model::QueueHint;
use crate::model::time::Nanos;

pub(super) const RULE: Rule = Rule {
    names: &["LAX"],
    about: "A priority counts once its work has waited out its laxity",
    judge,
    heeds: |hint| matches!(hint, QueueHint::Laxity(..)),
    ..USUAL
};

fn judge(units: &[UnitView], _: &DomainHints, now: Nanos) -> Verdicts {
    let rank = |unit: &UnitView| unit.hints.ranks_by_laxity()[usize::from(unit.critical_at <= now)].into();
    Verdicts::by_rank(units, Verdict::Lead, rank)
        .until(units.iter().map(|unit| unit.critical_at).filter(|at| *at > now))
}
