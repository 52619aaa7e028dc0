//! Highest priority first, on each device by itself.

use super::rule::{Basis, Rule, USUAL, Verdict, Verdicts};
use crate::model::QueueHint;

pub(super) const RULE: Rule = Rule {
    names: &["priority", "HPF"],
    about: "Highest priority first, on each device by itself",
    judge: |units, _, _| Verdicts::by_rank(units, Verdict::Run, |unit| unit.hints.priority),
    heeds: |hint| matches!(hint, QueueHint::Priority(_)),
    basis: Basis::Priority,
    ..USUAL
};
