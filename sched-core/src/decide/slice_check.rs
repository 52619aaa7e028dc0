//! Notices a driver that accepts time slices to no effect. It even reads them back as they were set.
//!
//! The hardware counts how often it takes a context off the device in the middle of a kernel. That happens when its
//! slice ends, and not when its work does, so gaps in the work do not matter. A leader on a long slice is preempted
//! once in 50 ms. On the stock slice, beside one rival, it is once in 4.6 ms.

use crate::model::time::{MILLISECOND, Nanos, SECOND};

/// One preemption in so much of a leader's time is let pass.
const SPACING: Nanos = 12 * MILLISECOND;
/// Each control on the device preempts whoever runs, and a hold takes up to so many.
const CONTROLS_IN_A_HOLD: u64 = 6;
/// The unexplained preemptions that prove it, and how many of them one reading can add. So the controls of programs
/// that come and go prove nothing.
const PROOF: u64 = 60;
const MOST_AT_ONCE: u64 = 10;
/// After this slices are tried again, in case the controls of another domain were to blame.
const DISTRUST: Nanos = 600 * SECOND;

/// Totals at one moment.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Reading {
    pub preemptions: u32,
    /// How long the process has had work on the device.
    pub ran: Nanos,
    /// Those of all units on the device.
    pub holds: u64,
}

#[derive(Debug, Default)]
pub(super) struct SliceCheck {
    last: Option<Reading>,
    /// The time that the unexplained preemptions would need, at one in `SPACING`.
    excess: Nanos,
    distrusted_until: Nanos,
}

impl SliceCheck {
    pub fn is_inert(&self, now: Nanos) -> bool {
        now < self.distrusted_until
    }

    /// To be called while the slice is not long.
    pub fn suspend(&mut self) {
        self.last = None;
    }

    /// Says whether this reading proves the slices inert.
    pub fn observe(&mut self, reading: Reading, now: Nanos) -> bool {
        let Some(last) = self.last.replace(reading) else { return false };
        // The count falls when a context goes, and the holds when a unit does.
        let preemptions = (reading.preemptions.wrapping_sub(last.preemptions) as i32).max(0) as u64;
        let controls = reading.holds.saturating_sub(last.holds).saturating_mul(CONTROLS_IN_A_HOLD);
        let allowed = reading.ran.saturating_sub(last.ran).saturating_add(controls.saturating_mul(SPACING));
        let most = self.excess + MOST_AT_ONCE * SPACING;
        self.excess = (self.excess + preemptions * SPACING).saturating_sub(allowed).min(most);
        let is_proven = self.excess >= PROOF * SPACING;
        if is_proven {
            *self = Self { distrusted_until: now + DISTRUST, ..Self::default() };
        }
        is_proven
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Feeds a minute of readings, each `(preemptions, milliseconds, holds)` in a tenth of a second, and says after
    /// how many the slices counted as inert.
    fn verdict(steps: &[(u32, u64, u64)]) -> Option<usize> {
        let mut check = SliceCheck::default();
        let mut total = Reading { preemptions: u32::MAX - 20, ..Reading::default() };
        steps.iter().cycle().take(600).position(|(preemptions, ran, holds)| {
            total.preemptions = total.preemptions.wrapping_add(*preemptions);
            (total.ran, total.holds) = (total.ran + ran * MILLISECOND, total.holds + holds);
            check.observe(total, SECOND);
            check.is_inert(SECOND)
        })
    }

    /// The rates are an H200's.
    #[test]
    fn slices_that_work_are_never_taken_for_inert() {
        let mut arrival = [(2, 100, 0); 20];
        arrival[..3].fill((200, 100, 0));
        for (case, steps) in [
            ("requests that fit in the slice", &[(0, 37, 0)][..]),
            ("endless work", &[(2, 100, 0)]),
            ("handovers below", &[(12, 100, 2)]),
            ("holds that end a reading later", &[(5, 100, 1), (5, 100, 0)]),
            ("services that hold a job at each request", &[(100, 100, 50)]),
            ("a storm of controls now and then", &arrival),
        ] {
            assert_eq!(verdict(steps), None, "{case}");
        }
    }

    #[test]
    fn inert_slices_are_found_within_two_seconds() {
        for (case, step) in [
            ("requests of 2.1 ms", (11, 55, 0)),
            ("requests of 20 ms", (20, 92, 0)),
            ("short kernels with gaps", (11, 78, 0)),
            ("endless work", (22, 100, 0)),
            ("endless work above handovers", (27, 100, 2)),
        ] {
            assert!(verdict(&[step]).is_some_and(|tenths| tenths < 20), "{case}");
        }
    }

    #[test]
    fn slices_get_another_chance() {
        let mut check = SliceCheck::default();
        (0..10).for_each(|n| _ = check.observe(Reading { preemptions: 20 * n, ..Reading::default() }, 0));
        assert_eq!([DISTRUST - 1, DISTRUST].map(|now| check.is_inert(now)), [true, false]);
    }
}
