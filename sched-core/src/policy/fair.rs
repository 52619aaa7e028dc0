//! Turns for everyone, a fifth longer for each step of priority.

use super::rule::{Basis, Rule, USUAL};
use crate::model::QueueHint;

/// Beyond this the weights differ so much that device times could no longer be compared.
const MOST_STEPS: i32 = 40;

pub(super) const RULE: Rule = Rule {
    names: &["fair", "CFS"],
    about: "Turns for all, a fifth longer for each step of priority",
    weight: |hints| 1.2_f64.powi(hints.priority.clamp(-MOST_STEPS, MOST_STEPS)),
    heeds: |hint| matches!(hint, QueueHint::Priority(_)),
    basis: Basis::Users,
    ..USUAL
};
