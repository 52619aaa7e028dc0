//! The active process goes first.

use super::rule::{Rule, USUAL, Verdict, Verdicts};

pub(super) const RULE: Rule = Rule {
    names: &["AWF"],
    about: "The active process first; see xsched focus",
    judge: |units, _, _| Verdicts::by_rank(units, Verdict::Lead, |unit| unit.focused.into()),
    ..USUAL
};
