//! Policies: pure functions from what is known of a device's units to a verdict for each.
//!
//! A policy knows nothing of levels, slices or gates; [`crate::plan`] turns verdicts into those, and
//! also sees to caps, turns and dependencies, which work alike under every policy.

mod view;

pub use view::{Hints, QueueHint, Terms, UnitView};

use crate::clock::{NEVER, Nanos};

macro_rules! policies {
    ($($module:ident),*) => {
        $(mod $module;)*
        const POLICIES: &[Rule] = &[$($module::RULE),*];
    };
}

// In XSched's order. A policy's place is its number in the table, so a new one goes last.
policies!(priority, global, nice, partition, share, strict, deadline, laxity, focus, fair, feedback);

struct Rule {
    /// The first is the one shown.
    names: &'static [&'static str],
    /// One line, for lists.
    about: &'static str,
    /// Gives a verdict for each unit, in the same order.
    judge: fn(units: &[UnitView], terms: &Terms, now: Nanos) -> Ruling,
    /// Whether `judge` is given the units of all devices at once, grouped by device.
    spans_devices: bool,
    /// A unit's part of the time, relative to those with which it takes turns.
    weight: fn(&Hints) -> f64,
    /// The most of a device's time that a unit gets, in percent.
    cap: fn(&Hints) -> u8,
    /// How much device time a unit may use without a pause before its work counts as new.
    budget: fn(&Hints) -> Option<Nanos>,
    /// Whether a queue with this hint is scheduled apart from the others of its process.
    heeds: fn(QueueHint) -> bool,
}

/// What a rule need not spell out.
const USUAL: Rule = Rule {
    names: &[],
    about: "",
    judge: |units, _, _| units.iter().map(|_| Verdict::Share).collect(),
    spans_devices: false,
    weight: |hints| f64::from(hints.share).max(0.1) / 100.0,
    cap: |hints| hints.cap,
    budget: |_| None,
    heeds: |_| false,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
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
pub struct Ruling {
    pub verdicts: Vec<Verdict>,
    /// When the verdicts change if nothing else does.
    pub until: Nanos,
    /// The time in which every unit that shares has one turn, if the policy fixes it.
    pub round: Option<Nanos>,
}

impl FromIterator<Verdict> for Ruling {
    fn from_iter<I: IntoIterator<Item = Verdict>>(verdicts: I) -> Self {
        Self { verdicts: verdicts.into_iter().collect(), until: NEVER, round: None }
    }
}

impl Ruling {
    /// The units of the highest rank get `top`, or take turns if their shares differ, and the others yield.
    /// Ranks follow who is present, not who is busy: an urgent request then finds the way already clear.
    fn by_rank(units: &[UnitView], top: Verdict, rank: impl Fn(&UnitView) -> i32) -> Self {
        let highest = units.iter().map(&rank).max();
        let mut shares = units.iter().filter(|unit| Some(rank(unit)) == highest).map(|unit| unit.hints.share);
        let first = shares.next();
        let top = if shares.all(|share| Some(share) == first) { top } else { Verdict::Share };
        let verdict = |rank| if Some(rank) == highest { top } else { Verdict::Yield { rank } };
        units.iter().map(rank).map(verdict).collect()
    }

    fn until(self, moments: impl Iterator<Item = Nanos>) -> Self {
        Self { until: moments.min().unwrap_or(NEVER), ..self }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Policy(usize);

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

    pub fn judge(self, units: &[UnitView], terms: &Terms, now: Nanos) -> Ruling {
        (self.rule().judge)(units, terms, now)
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
