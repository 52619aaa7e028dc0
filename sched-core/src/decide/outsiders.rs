//! Notices work on the device that nobody in the domain controls: that of an outsider, or the backlog of a stopped member.
//!
//! The hardware counts how often it switches to each context. A context returns to the device only after another has had
//! it. So switches to one unit, or to a group that takes turns, beyond those to all other members followed an outsider.
//! How much the outsiders take shows in how often the unit is found off the device while no other member runs.

use std::collections::VecDeque;

use crate::model::Outsiders;
use crate::model::time::{MICROSECOND, MILLISECOND, Nanos, SECOND};

const HISTORY: Nanos = 2 * SECOND;
/// Unexplained switches that are let pass: so many at once, so many each second, and one for so many explained ones.
/// An endless leader beside an endless outsider has 19 a second.
const SLACK: (i64, i64, i64) = (2, 8, 16);
/// How long an outsider that fills its stock slice has the device.
const VISIT: Nanos = 2400 * MICROSECOND;
/// A desktop takes little of the device at each visit, and makes fewer than one in this time.
const FRAME: Nanos = SECOND / 170;
/// So many of the last five readings must find a unit on a short slice off the device. Even then it has its visits.
const ABSENCES: u32 = 4;
/// A unit that only copies is off the device too. So in the long run it suspects outsiders for one reading in this time.
const REST: Nanos = 60 * MILLISECOND;
/// The least time over which a rate is judged.
const LEAST_WINDOW: Nanos = 25 * MILLISECOND;
/// How long outsiders are taken to stay, at first and at most. Beside other members they cannot be seen, and each try
/// of a short slice costs a stall.
const DISTRUST: (Nanos, Nanos) = (2 * SECOND, 8 * SECOND);

/// So long after the last proof of heavy outsiders, any sign of one is taken to be theirs.
const MEMORY: Nanos = 30 * SECOND;

/// The counts of a device's units, summed, at one moment.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Sample {
    pub at: Nanos,
    /// This unit with those that it takes turns with, and all others.
    pub own: Sum,
    pub others: Sum,
    /// Whether the unit was on the device; `None` unless it had work and no other member had.
    pub is_resident: Option<bool>,
    pub is_short: bool,
    pub has_turn: bool,
    /// Changes with the sets of units that are summed.
    pub membership: u64,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Sum {
    pub count: u32,
    /// The own starts, or the others' controls. Each explains a switch.
    pub excuses: u16,
    /// Up to when the count is complete.
    pub counted_to: Nanos,
    pub ran: Nanos,
}

#[derive(Debug, Default)]
pub(super) struct OutsiderCheck {
    history: VecDeque<Sample>,
    /// A bit for each of the last readings that could tell, the latest lowest: set if the unit was off the device.
    absences: u8,
    /// When it will have made up for the quick readings that it has asked for.
    rested_at: Nanos,
    light_until: Nanos,
    heavy_until: Nanos,
    proven_at: Nanos,
    /// How long the last heavy outsider was taken to stay.
    distrust: Nanos,
    /// How many units have stopped with work on the device, and until when that work is taken to run.
    lapsed: usize,
    suspected_until: Nanos,
}

impl OutsiderCheck {
    pub fn verdict(&self, now: Nanos) -> Outsiders {
        match () {
            _ if now < self.heavy_until.max(self.suspected_until) => Outsiders::Heavy,
            _ if now < self.light_until => Outsiders::Light,
            _ => Outsiders::Unseen,
        }
    }

    pub fn suspects(&self, now: Nanos) -> bool {
        self.absences & 0b11 != 0 && self.rested_at < now + SECOND
    }

    pub fn note_lapsed(&mut self, lapsed: usize, now: Nanos) {
        if lapsed > self.lapsed {
            self.suspected_until = now + DISTRUST.0;
        } else if lapsed == 0 {
            self.suspected_until = 0;
        }
        self.lapsed = lapsed;
    }

    pub fn observe(&mut self, sample: Sample) {
        if self.history.back().is_none_or(|last| last.is_short != sample.is_short) {
            self.absences = 0;
        }
        self.absences = sample
            .is_resident
            .map_or(self.absences, |is_resident| self.absences << 1 | u8::from(!is_resident));
        if self.history.back().is_some_and(|last| last.membership != sample.membership) {
            self.history.clear();
        }
        self.history.push_back(sample);
        while self.history.front().is_some_and(|first| first.at + HISTORY < sample.at) {
            self.history.pop_front();
        }
        let now = sample.at;
        let is_kept_off = (self.absences & 0b1_1111).count_ones() >= ABSENCES;
        if sample.is_short && self.suspects(now) {
            self.rested_at = self.rested_at.max(now) + REST;
        }
        // Brief turns excuse so many switches that the readings must count for more.
        let may_be_seen = || self.windows().any(|window| window.unexplained + window.starts >= SLACK.0);
        let is_heavy = if sample.is_short {
            (self.absences == u8::MAX && may_be_seen())
                || self
                    .windows()
                    .any(|window| window.is_filled() || (is_kept_off && window.unexplained >= SLACK.0))
        } else if now < self.heavy_until {
            // Beside one on the stock slice it is off the device for half of the time.
            (ABSENCES - 1..8).contains(&self.absences.count_ones())
        } else {
            sample.has_turn && (ABSENCES..8).contains(&self.absences.count_ones()) && may_be_seen()
        };
        let is_seen = is_heavy || self.windows().any(|window| window.unexplained > window.slack());
        if is_heavy {
            if now >= self.heavy_until {
                let is_relapse = now < self.heavy_until + DISTRUST.1;
                self.distrust =
                    if is_relapse { (2 * self.distrust).clamp(DISTRUST.0, DISTRUST.1) } else { DISTRUST.0 };
                self.heavy_until = now + self.distrust;
            }
            self.proven_at = now;
            self.history.drain(..self.history.len() - 1);
        }
        if is_seen {
            if now < self.heavy_until.min(self.proven_at + MEMORY) {
                self.heavy_until = self.heavy_until.max(now + DISTRUST.0);
            }
            self.light_until = now.max(self.heavy_until) + DISTRUST.0;
        }
    }

    /// Counts are read at different moments. So the others' are taken over a wider span than the own, and a late one
    /// proves nothing.
    fn windows(&self) -> impl Iterator<Item = Window> {
        let latest_by = |at: Nanos| {
            self.history.get(self.history.partition_point(|sample| sample.at <= at).checked_sub(1)?)
        };
        self.history.iter().filter_map(move |start| {
            let (first, last) = (latest_by(start.own.counted_to.min(start.at))?, self.history.back()?);
            let end = latest_by(last.others.counted_to).filter(|end| end.at > start.at)?;
            let excused = |from: Sum, to: Sum| i64::from(to.excuses.wrapping_sub(from.excuses));
            let (starts, controls) = (excused(first.own, last.own), excused(first.others, last.others));
            let explained = grown(first.others.count, last.others.count) + starts + controls;
            let taken = end.others.ran.saturating_sub(start.others.ran);
            let (unexplained, length) =
                (grown(start.own.count, end.own.count) - explained, end.at - first.at);
            Some(Window { unexplained, explained, starts, length, left: length.saturating_sub(taken) })
        })
    }
}

struct Window {
    unexplained: i64,
    explained: i64,
    /// The part of those that the unit's own starts explain.
    starts: i64,
    length: Nanos,
    /// The time in which no other member ran.
    left: Nanos,
}

impl Window {
    fn slack(&self) -> i64 {
        SLACK.0 + SLACK.1 * self.length as i64 / SECOND as i64 + self.explained / SLACK.2
    }

    /// Whether the outsiders' visits could have filled half of the time that was left.
    fn is_filled(&self) -> bool {
        let visits = (self.unexplained - self.slack()).max(0) as u64;
        self.left >= LEAST_WINDOW && 2 * visits * VISIT > self.left && visits * FRAME > self.length
    }
}

fn grown(from: u32, to: u32) -> i64 {
    i64::from(to.wrapping_sub(from) as i32)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Reads for three seconds on a short slice, as often as the check asks. The counts grow at the given rates a second, and
    /// each reading in `every` finds the unit on the device. Returns the verdict and the number of readings.
    fn after(own: u64, leader: u64, every: u32) -> (Outsiders, u32) {
        let (mut check, mut now, mut readings) = (OutsiderCheck::default(), SECOND, 0);
        while now < 4 * SECOND {
            let sum = |rate: u64| Sum {
                count: (u32::MAX - 9).wrapping_add((rate * now / SECOND) as u32),
                counted_to: now,
                ..Sum::default()
            };
            readings += 1;
            let is_resident = Some(readings % every == 0);
            check.observe(Sample {
                at: now,
                own: sum(own),
                others: sum(leader),
                is_resident,
                is_short: true,
                ..Sample::default()
            });
            now += if check.suspects(now) { 10 } else { 33 } * MILLISECOND;
        }
        (check.verdict(now), readings)
    }

    #[test]
    fn counts_and_readings_together_tell_outsiders() {
        for (case, own, leader, every, want) in [
            ("a leader's requests", 160, 160, 1, Outsiders::Unseen),
            ("a leader's bursts", 3000, 3000, 1, Outsiders::Unseen),
            ("a desktop", 120, 0, 1, Outsiders::Light),
            ("a job", 430, 0, 10, Outsiders::Heavy),
            ("a job beside a leader", 260, 160, 10, Outsiders::Heavy),
            ("another domain's long slice", 19, 0, 1000, Outsiders::Heavy),
        ] {
            assert_eq!(after(own, leader, every).0, want, "{case}");
        }
    }

    #[test]
    fn a_stopped_units_backlog_counts_as_heavy_for_a_while() {
        let mut check = OutsiderCheck::default();
        let seen = [(1, 0), (1, DISTRUST.0), (2, DISTRUST.0), (0, DISTRUST.0)].map(|(lapsed, now)| {
            check.note_lapsed(lapsed, now);
            check.verdict(now) == Outsiders::Heavy
        });
        assert_eq!(seen, [true, false, true, false]);
    }

    #[test]
    fn a_unit_that_only_copies_finds_no_outsider_and_soon_stops_looking() {
        let (verdict, readings) = after(160, 160, 1000);
        assert!(verdict == Outsiders::Unseen && readings < 150, "{verdict:?} after {readings} readings");
    }
}
