//! Gathers what [`Crowding`] needs: this unit's count of context switches, and the others' from the table.

use std::fmt;

use super::decision::Snapshot;
use crate::backend::{Error, Level, Slice};
use crate::clock::Nanos;
use crate::crowding::{Crowding, SAMPLE_PERIOD, Sample};
use crate::plan::{Order, Status};

/// The failed readings in a row after which the driver is taken to give no count.
const MOST_FAILURES: u8 = 2;

#[derive(Default)]
pub(super) struct Strangers {
    pub crowding: Crowding,
    /// The count to publish.
    pub switches: u32,
    /// The returns to the device that the end of a hold explains.
    pub explained: u32,
    /// Whether some unit on the device runs on a short slice, and so needs the count.
    is_wanted: bool,
    failures: u8,
    has_run: bool,
    sampled_at: Nanos,
    is_fresh: bool,
    total: Option<u32>,
}

impl Strangers {
    /// Says whether the unit's count has been read since the last call.
    pub fn watch(&mut self, snapshot: &Snapshot, status: &Status, order: Order, has_run: bool) -> bool {
        let all = snapshot.entries.iter().map(|entry| &entry.status).zip(&snapshot.plan.orders);
        let peers = all.filter(|(peer, _)| peer.device == status.device);
        self.crowding.note_strays(peers.clone().filter(|(_, order)| order.stray).count());
        // Controls take turns in the kernel, so a reading would hold up a handover that is under way.
        let is_changing_hands = peers.clone().any(|(peer, order)| order.held && (peer.exposed || order.turn));
        self.is_wanted = status.level == Level::Interrupt
            && !is_changing_hands
            && peers.clone().any(|(_, order)| order.turn && order.slice == Slice::Short);
        self.has_run |= has_run;
        let is_fresh = std::mem::take(&mut self.is_fresh);
        if is_fresh && order.slice == Slice::Short {
            let mut sample = Sample { at: snapshot.now, leaders: 0, others: 0, membership: 0 };
            for (peer, order) in peers.filter(|(peer, _)| !peer.has_lapsed(snapshot.now)) {
                let leads = order.slice != Slice::Short;
                let sum = if leads { &mut sample.leaders } else { &mut sample.others };
                *sum = sum.wrapping_add(peer.switches);
                sample.membership ^= peer.id.rotate_left(leads.into());
            }
            self.crowding.observe(sample);
        }
        is_fresh
    }

    pub fn is_refused(&self) -> bool {
        self.failures >= MOST_FAILURES
    }

    /// Whether the agent should read the unit's count now.
    pub fn wants_sample(&self, now: Nanos) -> bool {
        self.is_wanted && !self.is_refused() && self.has_run && now >= self.sampled_at + SAMPLE_PERIOD
    }

    pub fn take_sample(&mut self, total: Result<u32, Error>, now: Nanos) {
        let total = match total {
            Ok(total) => total,
            Err(why) => {
                (self.failures, self.sampled_at) = (self.failures + 1, now);
                if self.is_refused() {
                    warn_of_holds(format_args!("{why}"));
                }
                return;
            }
        };
        self.failures = 0;
        // The total falls when a context goes.
        let grown =
            self.total.replace(total).map_or(0, |last| (total.wrapping_sub(last) as i32).max(0) as u32);
        self.switches = self.switches.wrapping_add(grown.saturating_sub(std::mem::take(&mut self.explained)));
        (self.sampled_at, self.is_fresh, self.has_run) = (now, true, false);
    }
}

pub(super) fn warn_of_holds(why: fmt::Arguments) {
    crate::warn_once!(
        "cannot use time slices safely: {why}. Kernels are preempted by holds instead, which costs an urgent request \
         about a millisecond."
    );
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_failures_in_a_row_mean_that_there_is_no_count() {
        let mut strangers = Strangers::default();
        let refusals = [false, true, false, false].map(|is_read| {
            strangers.take_sample(is_read.then_some(7).ok_or(Error::Unsupported), 0);
            strangers.is_refused()
        });
        assert_eq!(refusals, [false, false, false, true]);
    }
}
