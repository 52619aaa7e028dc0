//! The mover's part when another process wants the room.

use super::asker::{NAP, least_move};
use super::shared::demand_on;
use super::standstill::{DRAIN_PATIENCE, Standstill};
use crate::model::time::{MILLISECOND, NEVER, Nanos, SECOND};
use crate::model::{Demand, Hindrance, Swap};
use crate::os::{self, clock};
use crate::plan::swap::idle_after;
use crate::runtime::memory::MemoryAccount;

/// So many [least moves](least_move) are made before the mover looks at the others again.
pub(super) const BATCH: u64 = 4;
/// How long it waits after a call of the driver has failed, and after how many in a row it lets the others go on without it.
pub(super) const RETRY: Nanos = 10 * MILLISECOND;
pub(super) const MOST_RETRIES: u32 = 20;

#[derive(Default)]
pub(super) struct Giving {
    /// How many calls of the driver have failed in a row.
    failures: u32,
    /// When the program last had work, if it has been taken for idle.
    idle_since: Option<Nanos>,
    /// The last time without work that was wrongly taken for idleness, unless a later one was not.
    pause: Nanos,
}

impl Giving {
    /// Gives a batch of what is demanded, and returns when to come again.
    pub fn give(
        &mut self,
        still: &mut Standstill,
        account: &'static MemoryAccount,
        demand: Demand,
        now: Nanos,
    ) -> Nanos {
        let swap = account.swap();
        if demand.if_idle && !still.is_drained && now < swap.active_at + swap.idle_after {
            return now + NAP;
        }
        let (outcome, now) = (self.try_give(still, account, demand), clock::now());
        let hindrance = match outcome {
            Ok(()) | Err(None) => return now,
            Err(Some(Hindrance::Driver)) if self.failures < MOST_RETRIES => {
                self.failures += 1;
                return now + RETRY;
            }
            Err(Some(hindrance)) => hindrance,
        };
        let until = match hindrance {
            Hindrance::Peer | Hindrance::Exit => NEVER,
            Hindrance::Work => now + DRAIN_PATIENCE,
            Hindrance::Host | Hindrance::Driver | Hindrance::Reserve => now + SECOND,
        };
        if hindrance != Hindrance::Reserve && swap.hindrance.is_none_or(|(before, _)| before != hindrance) {
            log::warn!(
                "the memory of this process stays on {}: {}",
                account.device_name(),
                hindrance.reason()
            );
        }
        self.failures = 0;
        hinder(still, Some((hindrance, until)));
        now
    }

    fn try_give(
        &mut self,
        still: &mut Standstill,
        account: &'static MemoryAccount,
        demand: Demand,
    ) -> Result<(), Option<Hindrance>> {
        let (Swap { stock, active_at, .. }, movables, host_room) =
            (account.swap(), still.shared.movables, os::host_room());
        still.shared.change_all(|swap| swap.host_room = host_room);
        if stock.movable.saturating_sub(demand.keep) > stock.spare + host_room {
            return Err(Some(Hindrance::Host));
        }
        if !still.is_drained {
            still.drain(demand.if_idle, &|| demand_on(account, clock::now()).is_some())?;
            if movables.has_peers() {
                still.open();
                return Err(Some(Hindrance::Peer));
            }
            self.idle_since = demand.if_idle.then_some(active_at);
        }
        let (movable, least) = (account.swap().stock.movable, least_move(account.total()));
        let [wanted, most] = [demand.keep, demand.floor].map(|kept| movable.saturating_sub(kept));
        let bytes = wanted.clamp(least, BATCH * least).min(most)..=most;
        let moved = still.moving(account, true, wanted, || movables.move_out(account, bytes))?;
        if moved == 0 && account.swap().stock.movable > demand.keep {
            return Err(Some(Hindrance::Reserve));
        }
        self.failures = 0;
        hinder(still, None);
        Ok(())
    }

    /// To be called while a call waits for memory. A process that wants back while another still gets its room was not
    /// idle. It has only paused.
    pub fn note_waiter(&mut self, still: &Standstill, now: Nanos) {
        if let Some(since) = self.idle_since.take() {
            let has_paused = still.shared.accounts().iter().any(|it| it.is_serving_another(now));
            self.pause = if has_paused { now.saturating_sub(since) } else { 0 };
        }
        let idle_after = idle_after(self.pause, still.moves().length);
        still.shared.change_all(|swap| swap.idle_after = idle_after);
    }
}

fn hinder(still: &Standstill, hindrance: Option<(Hindrance, Nanos)>) {
    still.shared.change_all(|swap| swap.hindrance = swap.hindrance.filter(|it| it.1 == NEVER).or(hindrance));
}
