//! Turns by share, where the timeslice is one whole round.

use super::rule::{Basis, Rule, USUAL, Verdicts};
use crate::model::QueueHint;

pub(super) const RULE: Rule = Rule {
    names: &["UP"],
    about: "Turns by share; the timeslice is one whole round",
    judge: |units, domain_hints, now| Verdicts {
        round: domain_hints.timeslice,
        ..(USUAL.judge)(units, domain_hints, now)
    },
    heeds: |hint| matches!(hint, QueueHint::Share(_)),
    basis: Basis::Jobs,
    ..USUAL
};
