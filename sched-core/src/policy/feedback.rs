//! A multi-level feedback queue: the less device time a unit has had of late, the sooner it goes.

use super::rule::{Rule, USUAL, Verdict, Verdicts};
use super::view::{DomainHints, UnitView};
use crate::model::time::{MILLISECOND, Nanos};

pub(super) const RULE: Rule = Rule {
    names: &["MLFQ"],
    about: "Those that have used the device least of late go first",
    judge,
    ..USUAL
};

/// The recent device time at which a unit drops to each lower level: allowances of 10, 20 and 40 ms.
const DROPS: [Nanos; 3] = [10 * MILLISECOND, 30 * MILLISECOND, 70 * MILLISECOND];

fn judge(units: &[UnitView], _: &DomainHints, now: Nanos) -> Verdicts {
    let level = |unit: &UnitView| DROPS.iter().filter(|drop| unit.recent >= **drop).count();
    let drops_at = |unit: &UnitView| {
        let left = DROPS.get(level(unit))? - unit.recent;
        Some(unit.running_since.saturating_add(left).max(now + MILLISECOND))
    };
    let rises_at = |unit: &UnitView| {
        let excess = unit.recent - DROPS[level(unit).checked_sub(1)?];
        unit.idle.then_some(now.saturating_add(2 * (excess + 1)))
    };
    Verdicts::by_rank(units, Verdict::Lead, |unit| -(level(unit) as i32))
        .until(units.iter().filter_map(drops_at).chain(units.iter().filter_map(rises_at)))
}
