//! What the mover has in common with the process's other threads.

use std::sync::Mutex;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;

use super::fence::Fence;
use super::movables::Movables;
use crate::model::time::Nanos;
use crate::model::{Demand, Swap};
use crate::os::sync::lock;
use crate::plan::swap::precedes;
use crate::runtime::memory::MemoryAccount;

pub(super) struct Shared {
    pub fence: Fence,
    pub movables: &'static dyn Movables,
    /// Those whose memory can move.
    pub accounts: Mutex<Vec<&'static MemoryAccount>>,
    /// When the process called `exit`; zero if it has not.
    pub exit_at: AtomicU64,
    /// Held while the mover may be in the driver.
    pub stepping: Mutex<()>,
}

impl Shared {
    pub fn new(movables: &'static dyn Movables) -> Self {
        let (fence, accounts, exit_at, stepping) = Default::default();
        Self { fence, movables, accounts, exit_at, stepping }
    }

    pub fn accounts(&self) -> Vec<&'static MemoryAccount> {
        lock(&self.accounts).clone()
    }

    /// For what holds for the whole process, and is published on each device.
    pub fn change_all(&self, change: impl Fn(&mut Swap)) {
        self.accounts().into_iter().for_each(|account| account.change_swap(&change));
    }

    pub fn is_exiting(&self) -> bool {
        self.exit_at.load(SeqCst) != 0
    }
}

/// What this process is to give of a device now.
pub(super) fn demand_on(account: &MemoryAccount, now: Nanos) -> Option<Demand> {
    let (own, askers) = account.occupants(false, now);
    let (Swap { terms, stock, hindrance, .. }, slot) = (own.swap, own.slot);
    let demands = askers.iter().filter_map(|asker| {
        let wish = asker.swap.live_wish(now).filter(|wish| !precedes(&own, asker, *wish, now))?;
        wish.demand.filter(|demand| demand.slot == slot)
    });
    let sent =
        (terms.is_sent_out && now >= terms.grace_until).then_some(Demand { slot, ..Demand::default() });
    let demand = sent.or_else(|| demands.min_by_key(|demand| demand.keep))?;
    (demand.keep < stock.movable && hindrance.is_none_or(|(_, until)| now >= until)).then_some(demand)
}
