//! The active process goes first.

use super::rule::{Rule, Ruling, USUAL, Verdict};

pub(super) const RULE: Rule = Rule {
    names: &["AWF"],
    about: "The active process first; see xsched focus",
    judge: |units, _, _| Ruling::by_rank(units, Verdict::Lead, |unit| unit.focused.into()),
    ..USUAL
};
