//! What a policy consists of, and what it answers.

use super::view::{DomainHints, UnitView};
use crate::model::time::{NEVER, Nanos};
use crate::model::{Hints, QueueHint};

pub(super) struct Rule {
    /// The first is the one shown.
    pub names: &'static [&'static str],
    /// One line, for lists.
    pub about: &'static str,
    /// Gives a verdict for each unit, in the same order.
    pub judge: fn(units: &[UnitView], domain_hints: &DomainHints, now: Nanos) -> Verdicts,
    /// Whether `judge` is given the units of all devices at once, grouped by device.
    pub spans_devices: bool,
    pub basis: Basis,
    /// A unit's part of the time, relative to those with which it takes turns.
    pub weight: fn(&Hints) -> f64,
    /// The most of a device's time that a unit gets, in percent.
    pub cap: fn(&Hints) -> u8,
    /// How much device time a unit may use without a pause before its work counts as new.
    pub budget: fn(&Hints) -> Option<Nanos>,
    /// Whether a queue with this hint is scheduled apart from the others of its process.
    pub heeds: fn(QueueHint) -> bool,
}

/// What decides first of all who runs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Basis {
    Priority,
    /// All take turns, and time is divided among jobs.
    Jobs,
    /// The same, but among users first.
    Users,
    Other,
}

/// What a rule need not spell out.
pub(super) const USUAL: Rule = Rule {
    names: &[],
    about: "",
    judge: |units, _, _| units.iter().map(|_| Verdict::Share).collect(),
    spans_devices: false,
    basis: Basis::Other,
    weight: |hints| f64::from(hints.share).max(0.1) / 100.0,
    cap: |hints| hints.cap,
    budget: |_| None,
    heeds: |_| false,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    /// Run. It will stay so for as long as the same units are present.
    Run,
    /// Run, but be ready to give way.
    Lead,
    /// Take turns, by weight, with the others that have this verdict.
    Share,
    /// Run only in the gaps of the units that do not yield, and of those that yield with a higher rank.
    Yield {
        rank: i32,
    },
    Hold,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Verdicts {
    pub each: Vec<Verdict>,
    /// When the verdicts change if nothing else does.
    pub until: Nanos,
    /// The time in which every unit that shares has one turn, if the policy fixes it.
    pub round: Option<Nanos>,
}

impl FromIterator<Verdict> for Verdicts {
    fn from_iter<I: IntoIterator<Item = Verdict>>(verdicts: I) -> Self {
        Self { each: verdicts.into_iter().collect(), until: NEVER, round: None }
    }
}

impl Verdicts {
    /// The units of the highest rank get `top`, or take turns if their shares differ, and the others yield.
    /// Ranks follow who is present, not who is busy: an urgent request then finds the way already clear.
    pub(super) fn by_rank(units: &[UnitView], top: Verdict, rank: impl Fn(&UnitView) -> i32) -> Self {
        let highest = units.iter().map(&rank).max();
        let mut shares = units.iter().filter(|unit| Some(rank(unit)) == highest).map(|unit| unit.hints.share);
        let first = shares.next();
        let top = if shares.all(|share| Some(share) == first) { top } else { Verdict::Share };
        let verdict = |rank| if Some(rank) == highest { top } else { Verdict::Yield { rank } };
        units.iter().map(rank).map(verdict).collect()
    }

    pub(super) fn until(self, moments: impl Iterator<Item = Nanos>) -> Self {
        Self { until: moments.min().unwrap_or(NEVER), ..self }
    }
}
