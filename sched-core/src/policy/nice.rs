//! Highest priority first, by the priority that each process has on the CPU.

use super::rule::{Rule, USUAL, Verdict, Verdicts};

pub(super) const RULE: Rule = Rule {
    names: &["CHPF"],
    about: "Highest CPU priority (nice value) first",
    judge: |units, _, _| Verdicts::by_rank(units, Verdict::Run, |unit| unit.hints.cpu_priority),
    ..USUAL
};
