//! Turns by share, where the timeslice is one whole round.

use super::rule::{Rule, Ruling, USUAL};
use crate::model::QueueHint;

pub(super) const RULE: Rule = Rule {
    names: &["UP"],
    about: "Turns by share; the timeslice is one whole round",
    judge: |units, terms, now| Ruling { round: terms.timeslice, ..(USUAL.judge)(units, terms, now) },
    heeds: |hint| matches!(hint, QueueHint::Share(_)),
    ..USUAL
};
