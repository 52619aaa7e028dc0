//! Bringing the program to a standstill, in which its memory can move, and letting it go on.

use std::sync::Arc;

use super::asker::BRIEF_NAP;
use super::moves::Moves;
use super::shared::Shared;
use crate::model::time::{MILLISECOND, Nanos, SECOND};
use crate::model::{Hindrance, Phase};
use crate::os::clock;
use crate::runtime::memory::MemoryAccount;

/// How long the program's work may take to end.
pub(super) const DRAIN_PATIENCE: Nanos = 10 * SECOND;
/// The same for a process that is said to be idle.
const IDLE_PATIENCE: Nanos = 20 * MILLISECOND;

/// Lifts the process's holds until its result is dropped.
pub(crate) type Exempt = fn() -> Box<dyn Send>;

pub(super) struct Standstill {
    pub shared: Arc<Shared>,
    /// Whether the fence is closed, and the work has ended.
    pub is_drained: bool,
    moves: Moves,
    exempt: Exempt,
    /// Neither the work that is waited for nor the copies may be held.
    exemption: Option<Box<dyn Send>>,
}

impl Standstill {
    pub fn new(shared: Arc<Shared>, exempt: Exempt) -> Self {
        Self { shared, is_drained: false, moves: Moves::default(), exempt, exemption: None }
    }

    pub fn moves(&self) -> &Moves {
        &self.moves
    }

    /// Closes the fence, and waits for the end of all work. It fails with `None` once that is not wanted, or `if_idle` and
    /// the program has work.
    pub fn drain(&mut self, if_idle: bool, is_wanted: &dyn Fn() -> bool) -> Result<(), Option<Hindrance>> {
        if self.is_drained {
            return Ok(());
        }
        self.exemption.get_or_insert_with(self.exempt);
        let shared @ Shared { fence, movables, .. } = &*self.shared;
        let deadline = clock::now() + if if_idle { IDLE_PATIENCE } else { DRAIN_PATIENCE };
        let wait_until = |is_done: &dyn Fn() -> Result<bool, Hindrance>| {
            let mut nap = BRIEF_NAP / 4;
            while !is_done()? {
                let now = clock::now();
                if if_idle && (now > deadline || fence.waiters().0) {
                    shared.change_all(|swap| swap.active_at = now);
                    return Err(None);
                } else if now > deadline {
                    return Err(Some(Hindrance::Work));
                } else if shared.is_exiting() || !is_wanted() {
                    return Err(None);
                }
                clock::sleep(nap);
                nap = (nap * 2).min(MILLISECOND);
            }
            Ok(())
        };
        shared.change_all(|swap| swap.phase = Phase::Draining);
        let drain = || {
            // Those that have waited for the last return make their calls first.
            wait_until(&|| Ok(!fence.waiters().0))?;
            fence.begin_closing();
            wait_until(&|| Ok(fence.try_close(|| movables.is_capturing())))?;
            movables.mark_work();
            wait_until(&|| movables.has_drained())
        };
        let outcome = drain();
        self.is_drained = outcome.is_ok();
        outcome.inspect_err(|_| self.open())
    }

    /// Runs a `batch` of a move, of which `left` bytes are still to come.
    pub fn moving<T>(
        &mut self,
        account: &'static MemoryAccount,
        is_out: bool,
        left: u64,
        batch: impl FnOnce() -> T,
    ) -> T {
        self.exemption.get_or_insert_with(self.exempt);
        let phase = if is_out { Phase::Leaving } else { Phase::Returning };
        for each in self.shared.accounts() {
            each.change_swap(|swap| {
                swap.phase = if std::ptr::eq(each, account) { phase } else { Phase::Out }
            });
        }
        self.moves.count(account, is_out, left, batch)
    }

    /// The memory stays where it is for now.
    pub fn rest(&mut self) {
        self.moves.end();
        self.exemption = None;
        self.shared.change_all(|swap| swap.phase = Phase::Out);
    }

    /// Lets the program's calls go on.
    pub fn open(&mut self) {
        self.shared.fence.open();
        if std::mem::take(&mut self.is_drained) | self.exemption.take().is_some() {
            self.moves.end();
            self.shared.change_all(|swap| swap.phase = Phase::In);
        }
    }
}
