//! Turns by share, where the timeslice is the mean turn. Idle time goes to whoever is busy.

use super::rule::{Basis, Rule, USUAL};

pub(super) const RULE: Rule = Rule {
    names: &["share", "PUP"],
    about: "Turns by share; idle time goes to whoever is busy",
    basis: Basis::Users,
    ..USUAL
};
