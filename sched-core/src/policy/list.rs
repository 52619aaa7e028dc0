//! The list of policies, and what a [`Policy`] does by its rule.

use super::rule::{Rule, Verdicts};
use super::view::{DomainHints, UnitView};
use super::{deadline, fair, feedback, focus, global, laxity, nice, partition, priority, share, strict};
use crate::model::time::Nanos;
use crate::model::{Hints, Policy, QueueHint};

/// In XSched's order. A policy's place is its number in the table, so a new one goes last.
const POLICIES: &[Rule] = &[
    priority::RULE,
    global::RULE,
    nice::RULE,
    partition::RULE,
    share::RULE,
    strict::RULE,
    deadline::RULE,
    laxity::RULE,
    focus::RULE,
    fair::RULE,
    feedback::RULE,
];

impl Policy {
    pub fn all() -> impl Iterator<Item = Self> {
        (0..POLICIES.len()).map(Self)
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::all().find(|policy| policy.rule().names.iter().any(|known| known.eq_ignore_ascii_case(name)))
    }

    /// From 1, as in XSched.
    pub fn from_number(number: u8) -> Option<Self> {
        Self::all().nth(usize::from(number).checked_sub(1)?)
    }

    pub fn number(self) -> u8 {
        self.0 as u8 + 1
    }

    fn rule(self) -> &'static Rule {
        &POLICIES[self.0]
    }

    pub fn name(self) -> &'static str {
        self.rule().names[0]
    }

    /// All of them, [`Self::name`] first.
    pub fn names(self) -> &'static [&'static str] {
        self.rule().names
    }

    pub fn about(self) -> &'static str {
        self.rule().about
    }

    pub fn judge(self, units: &[UnitView], domain_hints: &DomainHints, now: Nanos) -> Verdicts {
        (self.rule().judge)(units, domain_hints, now)
    }

    pub fn spans_devices(self) -> bool {
        self.rule().spans_devices
    }

    pub fn weight(self, hints: &Hints) -> f64 {
        (self.rule().weight)(hints)
    }

    /// `None` if the unit may have all of the time.
    pub fn cap(self, hints: &Hints) -> Option<u8> {
        Some((self.rule().cap)(hints)).filter(|cap| *cap < 100 && !hints.has_grace())
    }

    pub fn budget(self, hints: &Hints) -> Option<Nanos> {
        (self.rule().budget)(hints)
    }

    pub fn heeds(self, hint: QueueHint) -> bool {
        (self.rule().heeds)(hint)
    }
}

/// Every valid name, for messages.
pub fn names() -> String {
    POLICIES.iter().flat_map(|rule| rule.names).copied().collect::<Vec<_>>().join(", ")
}
