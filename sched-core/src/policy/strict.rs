//! Turns by share, where each share is also a cap.

use super::rule::{Basis, Rule, USUAL};

pub(super) const RULE: Rule = Rule {
    names: &["SPUP"],
    about: "Turns by share, and each share is also a cap",
    cap: |hints| hints.cap.min(hints.share),
    basis: Basis::Jobs,
    ..USUAL
};
