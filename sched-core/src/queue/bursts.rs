//! Recognizing a program that works in bursts: many steps with a wait after each, as when a model writes tokens.
//!
//! The hardware gives each gap between two steps to another context, and must then take it back, which costs the
//! program more than the gap is worth to the other. So the others are held for the length of a burst. A hold takes
//! a while to bring about, so a program that has just had a burst is expected to have another.

use std::sync::Mutex;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crate::os::clock::{self, MICROSECOND, MILLISECOND, Nanos};
use crate::os::sync::lock;

/// A longer pause ends a burst.
const LONGEST_GAP: Nanos = MILLISECOND;
/// Less than this is a request in several parts, and not worth a hold.
const LEAST_GAPS: u32 = 4;
const LEAST_LENGTH: Nanos = 5 * MILLISECOND;
/// Gaps that make up more than one part in so many are worth giving to others.
const IDLE_PART: u64 = 3;
/// After so many stretches of work that were no bursts, no more are expected.
const MEMORY: u8 = 4;
const MARGIN: Nanos = 100 * MICROSECOND;

#[derive(Default)]
pub(crate) struct Bursts {
    /// When the program came out of a wait; zero if it has submitted work since.
    waited_at: AtomicU64,
    /// See [`Self::gap`]; zero for none.
    expected_gap: AtomicU64,
    history: Mutex<History>,
}

/// The gaps of a program so far.
#[derive(Default)]
pub struct History {
    /// The stretch of work that is being judged.
    began_at: Nanos,
    gaps: u32,
    idle: Nanos,
    /// The longest recent gap. It wears off by an eighth with each one.
    gap: Nanos,
    memory: u8,
}

impl Bursts {
    pub fn note_wait(&self) {
        if self.waited_at().is_none() {
            self.waited_at.store(clock::now(), Relaxed);
        }
    }

    pub fn note_work(&self) {
        if let Some(waited_at) = self.waited_at() {
            self.waited_at.store(0, Relaxed);
            self.expected_gap
                .store(lock(&self.history).note_gap(waited_at, clock::now()).unwrap_or(0), Relaxed);
        }
    }

    /// For a unit that is given other queues.
    pub fn forget(&self) {
        *lock(&self.history) = History::default();
        [&self.waited_at, &self.expected_gap].iter().for_each(|time| time.store(0, Relaxed));
    }

    /// When the program came out of a wait, if it has submitted nothing since.
    pub fn waited_at(&self) -> Option<Nanos> {
        Some(self.waited_at.load(Relaxed)).filter(|at| *at != 0)
    }

    /// If its work is expected to come in bursts, how long a gap in one may last.
    pub fn gap(&self) -> Option<Nanos> {
        Some(self.expected_gap.load(Relaxed)).filter(|gap| *gap != 0)
    }
}

impl History {
    /// Takes in a gap between two steps. If bursts are expected now, returns how long a gap in one may last.
    pub fn note_gap(&mut self, from: Nanos, now: Nanos) -> Option<Nanos> {
        if self.began_at == 0 {
            self.began_at = from;
        }
        let (gap, length) = (now.saturating_sub(from), now.saturating_sub(self.began_at));
        let is_burst = if gap > LONGEST_GAP {
            Some(false)
        } else {
            (self.gaps, self.idle, self.gap) =
                (self.gaps + 1, self.idle + gap, gap.max(self.gap - self.gap / 8));
            (self.gaps >= LEAST_GAPS && length >= LEAST_LENGTH).then_some(self.idle * IDLE_PART <= length)
        };
        if let Some(is_burst) = is_burst {
            let memory = if is_burst { MEMORY } else { self.memory.saturating_sub(1) };
            *self = Self { began_at: now, gaps: 0, idle: 0, gap: self.gap, memory };
        }
        (self.memory > 0).then(|| (self.gap + self.gap / 2 + MARGIN).min(LONGEST_GAP))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The gap to expect after each of `requests`, which are of `steps` steps, 20 ms apart. Times are microseconds.
    fn expected(history: &mut History, requests: usize, steps: u32, step: u64, gap: u64) -> Vec<Option<u64>> {
        let mut now = history.began_at + 20 * MILLISECOND;
        let mut pause = |before: Nanos, length: Nanos| {
            now += before + length;
            history.note_gap(now - length, now).map(|gap| gap / MICROSECOND)
        };
        let request = |_| {
            let first = pause(step * MICROSECOND, 20 * MILLISECOND);
            (1..steps).fold(first, |_, _| pause(step * MICROSECOND, gap * MICROSECOND))
        };
        (0..requests).map(request).collect()
    }

    #[test]
    fn only_many_steps_with_short_gaps_are_a_burst() {
        for (case, steps, step, gap, want) in [
            ("tokens", 9, 1500, 200, Some(400)),
            ("tokens with slow sampling", 9, 10_000, 900, Some(1000)),
            ("single requests", 1, 2000, 0, None),
            ("upload, run and download", 3, 3000, 50, None),
            ("a short request in many parts", 8, 300, 50, None),
            ("a light load that polls", 1000, 100, 900, None),
            ("long gaps", 9, 10_000, 1500, None),
        ] {
            assert_eq!(expected(&mut History::default(), 3, steps, step, gap), [want; 3], "{case}");
        }
    }

    #[test]
    fn a_programs_first_short_request_is_no_burst() {
        let history = &mut History::default();
        for from in (1..8).map(|step| clock::SECOND + step * 300 * MICROSECOND) {
            assert_eq!(history.note_gap(from, from + 50 * MICROSECOND), None);
        }
    }

    #[test]
    fn bursts_are_expected_until_several_requests_have_been_none() {
        let history = &mut History::default();
        expected(history, 1, 9, 1500, 200);
        assert_eq!(expected(history, 5, 1, 2000, 0), [Some(400), Some(400), Some(400), None, None]);
    }
}
