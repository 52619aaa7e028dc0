//! Keeping the count of context switches by which [`Outsiders`] are noticed: this process's own, and its rivals'.

use super::outsiders::{Outsiders, SAMPLE_PERIOD, Sample};
use crate::model::time::Nanos;
use crate::model::{Level, Order, Slice, Status};

/// The failed readings in a row after which the driver is taken to give no count.
const MOST_FAILURES: u8 = 2;

#[derive(Debug, Default)]
pub(super) struct Switches {
    pub outsiders: Outsiders,
    /// The count that the main unit publishes.
    pub published: u32,
    /// The switches that the end of a hold explains, and that have not been taken off the count yet.
    pub explained: u32,
    /// Whether a turn is changing hands. Controls queue up in the kernel, so a reading would delay that.
    pub is_in_handover: bool,
    /// Whether some unit on the device runs on a short slice, and so needs the count.
    is_needed: bool,
    /// Whether the process has run since the last reading.
    has_run: bool,
    read_at: Nanos,
    last_reading: Option<u32>,
    failures: u8,
}

impl Switches {
    pub fn is_refused(&self) -> bool {
        self.failures >= MOST_FAILURES
    }

    pub fn is_due(&self, now: Nanos) -> bool {
        self.is_needed && !self.is_refused() && self.has_run && now >= self.read_at + SAMPLE_PERIOD
    }

    pub fn take_count(&mut self, reading: Option<u32>, now: Nanos) {
        self.read_at = now;
        let Some(reading) = reading else { return self.failures += 1 };
        // The driver's count falls when a context goes.
        let grown = self
            .last_reading
            .replace(reading)
            .map_or(0, |last| (reading.wrapping_sub(last) as i32).max(0) as u32);
        self.published =
            self.published.wrapping_add(grown.saturating_sub(std::mem::take(&mut self.explained)));
        (self.failures, self.has_run) = (0, false);
    }

    /// Looks at a plan. This process's units are the last of `all`, from `main` on.
    pub fn observe(
        &mut self,
        all: &[Status],
        orders: &[Order],
        main: usize,
        has_new_count: bool,
        now: Nanos,
    ) {
        let here = || all.iter().zip(orders).filter(|(unit, _)| unit.device == all[main].device);
        self.outsiders.note_lapsed(here().filter(|(unit, _)| unit.has_left_work(now)).count());
        self.is_in_handover = here().any(|(unit, order)| order.is_held() && (unit.running || order.turn));
        self.is_needed = all[main].level == Level::Interrupt
            && here().any(|(_, order)| order.turn && order.slice == Slice::Short);
        self.has_run |= all[main..].iter().any(|unit| unit.running);
        if has_new_count && self.failures == 0 && orders[main].slice == Slice::Short {
            let mut sample = Sample { at: now, leaders: 0, others: 0, membership: 0 };
            for (unit, order) in here().filter(|(unit, _)| !unit.has_lapsed(now)) {
                let (sum, factor) = match order.slice {
                    Slice::Short => (&mut sample.others, 1),
                    _ => (&mut sample.leaders, 3),
                };
                *sum = sum.wrapping_add(unit.switches);
                sample.membership = sample.membership.wrapping_add(unit.id.wrapping_mul(factor));
            }
            self.outsiders.observe(sample);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_failures_in_a_row_mean_that_there_is_no_count() {
        let mut switches = Switches::default();
        let refusals = [false, true, false, false].map(|is_read| {
            switches.take_count(is_read.then_some(7), 0);
            switches.is_refused()
        });
        assert_eq!(refusals, [false, false, false, true]);
    }
}
