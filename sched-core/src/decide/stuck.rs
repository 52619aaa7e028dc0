//! Handing the short slice on from a worker that finishes nothing to a mate, for which it may be waiting on the device.
//!
//! Such a wait cannot be told from a long kernel. So the worker only seems to be ahead of its mates for a while, and loses
//! nothing in the end.

use super::kin::Kin;
use super::meter::MOST_AHEAD;
use crate::model::time::{MILLISECOND, NEVER, Nanos};
use crate::model::{Status, Tier};

/// A worker hands on after it has had the device for so long in vain, and for as long.
const PATIENCE: Nanos = 15 * MILLISECOND;
/// On a short slice it may be getting nothing, so it looks no more often.
const LEAST_PAUSE: Nanos = 5 * MILLISECOND;

#[derive(Debug, Default)]
pub(super) struct StuckCheck {
    /// Its device time since it last finished something, or had no turn.
    fruitless: Nanos,
    /// What it has added to its virtual time, and until when.
    loan: Option<(f64, Nanos)>,
}

impl StuckCheck {
    /// `fruitless` is its device time since the last call; `None` if it has finished something. Returns when to look again.
    pub fn advance(&mut self, status: &mut Status, fruitless: Option<Nanos>, kin: &Kin, now: Nanos) -> Nanos {
        let (has_short_turn, time) =
            (status.yields && status.turn_since != 0, &mut status.usage.virtual_time[Tier::Unit as usize]);
        if let Some((amount, until)) = &mut self.loan {
            // The handover may wait for a good moment.
            if has_short_turn && kin.waiting_mate.is_some() {
                *until = now + PATIENCE;
            }
            if now < *until {
                return *until;
            }
            (*time, self.loan) = ((*time - *amount).max(0.0), None);
        }
        let Some(mate) = kin.waiting_mate.filter(|_| has_short_turn) else {
            self.fruitless = 0;
            return NEVER;
        };
        self.fruitless = fruitless.map_or(0, |more| self.fruitless + more);
        if self.fruitless >= PATIENCE {
            let amount = (mate - *time).max(0.0) + MOST_AHEAD as f64 / kin.weight[Tier::Job as usize];
            (*time, self.loan, self.fruitless) = (*time + amount, Some((amount, now + PATIENCE)), 0);
        }
        now + (PATIENCE - self.fruitless).max(LEAST_PAUSE)
    }
}
