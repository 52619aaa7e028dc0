//! Notices work on the device that nobody in the domain controls: that of an outsider, or the
//! backlog of a stopped member. Beside such work a short slice gets about 1% of the device.
//!
//! The hardware counts how often it switches to each context. A yielding context returns to the
//! device once for each visit of a leader; any return beyond that followed an outsider.

use std::collections::VecDeque;

use crate::model::time::{MILLISECOND, Nanos, SECOND};

/// How often a unit reads its count.
pub const SAMPLE_PERIOD: Nanos = 100 * MILLISECOND;
/// How old a published count can be.
const LAG: Nanos = 150 * MILLISECOND;
const HISTORY: Nanos = 2 * SECOND;
/// How long the counts must agree before the device counts as clear.
const CALM: Nanos = 400 * MILLISECOND;
/// Unexplained switches that are let pass: so many at once, and so many more each second. A busy
/// outsider causes 450 a second.
const SLACK: (i64, i64) = (30, 50);
const LONGEST_DISTRUST: Nanos = 8 * SECOND;

/// The switch counts of a device's units, summed, at one moment.
#[derive(Clone, Copy, Debug)]
pub struct Sample {
    pub at: Nanos,
    pub leaders: u32,
    pub others: u32,
    /// Changes with the set of units that are summed.
    pub membership: u64,
}

#[derive(Debug, Default)]
pub struct Outsiders {
    history: VecDeque<Sample>,
    /// Set by a unit that stopped with work on the device, until that work has drained.
    suspected: bool,
    /// How many units have stopped so.
    lapsed: usize,
    /// Set by the counts: the earliest moment at which they may clear it again.
    proven_until: Option<Nanos>,
    /// For how long the last outsider was assumed to stay, whatever the counts said, and when it was found to be gone.
    distrust: Nanos,
    cleared_at: Nanos,
}

impl Outsiders {
    pub fn are_present(&self) -> bool {
        self.suspected || self.proven_until.is_some()
    }

    pub fn note_lapsed(&mut self, lapsed: usize) {
        if lapsed > self.lapsed {
            self.history.clear();
        }
        self.suspected = lapsed > self.lapsed || (self.suspected && lapsed > 0);
        self.lapsed = lapsed;
    }

    /// To be called while the unit is busy and yields, and only if the driver counts switches.
    pub fn observe(&mut self, sample: Sample) {
        match self.history.back() {
            Some(last) if last.membership != sample.membership || sample.at > last.at + 3 * LAG => {
                self.history.clear()
            }
            Some(last) if sample.at < last.at + SAMPLE_PERIOD / 2 => return,
            _ => {}
        }
        self.history.push_back(sample);
        while self.history.front().is_some_and(|first| first.at + HISTORY < sample.at) {
            self.history.pop_front();
        }

        let now = sample.at;
        if !self.are_present() && self.proves_an_outsider() {
            // On the stock slice an outsider can hide among a leader's visits, so try less and less often.
            let is_relapse = now < self.cleared_at + LONGEST_DISTRUST;
            self.distrust =
                if is_relapse { (2 * self.distrust).clamp(SECOND, LONGEST_DISTRUST) } else { SECOND };
            self.proven_until = Some(now + self.distrust);
            self.history.clear();
        } else if self.are_present() && self.proven_until.is_none_or(|until| now >= until) && self.is_calm() {
            (self.suspected, self.proven_until, self.cleared_at) = (false, None, now);
            self.history.clear();
        }
    }

    /// The latest sample that is at least `age` older than `than`.
    fn before(&self, than: &Sample, age: Nanos) -> Option<&Sample> {
        self.history.iter().rev().find(|sample| sample.at + age <= than.at)
    }

    /// The leaders are counted over a window wider by `LAG` at both ends, so that late counts prove nothing.
    fn proves_an_outsider(&self) -> bool {
        let Some(last) = self.history.back() else { return false };
        let Some(end) = self.before(last, LAG) else { return false };
        self.history.iter().take_while(|start| start.at < end.at).any(|start| {
            self.before(start, LAG).is_some_and(|first| {
                grown(start.others, end.others) - grown(first.leaders, last.leaders)
                    > allowed(end.at - start.at)
            })
        })
    }

    fn is_calm(&self) -> bool {
        let Some(last) = self.history.back() else { return false };
        self.before(last, CALM).is_some_and(|first| {
            grown(first.others, last.others) - grown(first.leaders, last.leaders) <= SLACK.0 / 2
        })
    }
}

fn grown(from: u32, to: u32) -> i64 {
    i64::from(to.wrapping_sub(from) as i32)
}

fn allowed(window: Nanos) -> i64 {
    SLACK.0 + SLACK.1 * window as i64 / SECOND as i64
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Feeds counts that grow at the given rates per second, the leaders' one sample late.
    struct Feed(Outsiders, Sample, u32);

    impl Feed {
        fn new() -> Self {
            Self(
                Outsiders::default(),
                Sample { at: 100 * SECOND, leaders: u32::MAX - 9, others: 0, membership: 1 },
                0,
            )
        }

        /// Returns for how many tenths of a second the device counted as having an outsider.
        fn run(&mut self, tenths: u32, leaders: u32, others: u32) -> usize {
            let step = |_: &u32| {
                self.1.at += SAMPLE_PERIOD;
                self.1.leaders = self.1.leaders.wrapping_add(std::mem::replace(&mut self.2, leaders / 10));
                self.1.others += others / 10;
                self.0.observe(self.1);
                self.0.are_present()
            };
            (0..tenths).filter(step).count()
        }
    }

    #[test]
    fn a_leaders_bursts_are_not_an_outsider() {
        let mut feed = Feed::new();
        for rate in [0, 3000, 0, 150, 3000, 10, 0] {
            assert_eq!(feed.run(12, rate, rate), 0, "at {rate} a second");
        }
    }

    #[test]
    fn an_outsider_is_found_and_then_forgotten() {
        for (leaders, others) in [(0, 450), (150, 300), (0, 2500)] {
            let mut feed = Feed::new();
            assert!(feed.run(40, leaders, others) >= 25, "{others} beside {leaders}");
            feed.run(7, leaders, leaders);
            assert!(!feed.0.are_present());
        }
    }

    #[test]
    fn a_stopped_unit_is_suspected_until_its_backlog_has_drained() {
        let mut feed = Feed::new();
        feed.0.note_lapsed(1);
        assert_eq!(feed.run(30, 150, 270), 30);
        feed.run(7, 150, 150);
        feed.0.note_lapsed(1);
        assert!(!feed.0.are_present());
        feed.0.note_lapsed(2);
        assert!(feed.0.are_present());
        feed.0.note_lapsed(0);
        assert!(!feed.0.are_present());
    }
}
