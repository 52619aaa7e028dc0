//! A process whose memory can move, as its back end and its agent see it.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use super::asker::{Asker, Need};
use super::fence::Pass;
use super::movables::Movables;
use super::mover::Mover;
use super::shared::{Shared, demand_on};
use super::standstill::Exempt;
use crate::model::time::{GRACE, NEVER, Nanos, SECOND};
use crate::model::{Hindrance, Phase};
use crate::os::sync::{lock, lock_within};
use crate::os::{self, Inside, PerProcess, clock};
use crate::plan::swap::BRIEF_IDLE;
use crate::runtime::memory::{Gauge, MemoryAccount};

static SWAPPER: PerProcess<io::Result<Swapper>> = PerProcess::new();

pub struct Swapper(Arc<Shared>);

impl Swapper {
    /// `None` until the process has something that can move.
    #[inline]
    pub fn get() -> Option<&'static Self> {
        SWAPPER.get()?.as_ref().ok()
    }

    /// The first call starts the mover's thread. `contain` runs each of its steps.
    pub(crate) fn start(
        movables: &'static dyn Movables,
        contain: fn(&mut dyn FnMut() -> Nanos) -> Option<Nanos>,
        exempt: Exempt,
    ) -> Result<&'static Self, &'static io::Error> {
        let start = || {
            let shared = Arc::new(Shared::new(movables));
            let mut mover = Mover::new(shared.clone(), exempt);
            os::spawn(c"xsched-mover", move || {
                loop {
                    let next = contain(&mut || mover.step()).unwrap_or_else(|| clock::now() + SECOND);
                    mover.sleep(next);
                }
            })?;
            Ok(Self(shared))
        };
        SWAPPER.get_or_init(start).as_ref()
    }

    /// To be called before the account has movable memory.
    pub fn add(&self, account: &'static MemoryAccount) {
        let mut accounts = lock(&self.0.accounts);
        if !accounts.iter().any(|known| std::ptr::eq(*known, account)) {
            let (now, host_room) = (clock::now(), os::host_room());
            account.change_swap(|swap| {
                (swap.answered_at, swap.active_at, swap.idle_after, swap.host_room) =
                    (now, now, BRIEF_IDLE, host_room);
            });
            account.make_swappable();
            accounts.push(account);
            self.0.fence.mover.wake();
        }
    }

    fn is_urgent(&self) -> bool {
        Inside::enter().is_none() || self.0.movables.is_capturing()
    }

    /// Waits until all of the process's memory is on its devices, where it then stays while the thread has the pass.
    #[inline]
    pub fn pass(&'static self) -> Option<Pass> {
        self.0.fence.pass(&|| self.is_urgent())
    }

    /// Says that the program has just had work.
    #[inline]
    pub fn touch(&self) {
        self.0.fence.touch();
    }

    /// For the agent, each time that it has woken.
    pub(crate) fn answer(&self, now: Nanos) {
        for account in self.0.accounts() {
            let is_moved = account.change_swap(|swap| {
                swap.answered_at = now;
                swap.terms.is_sent_out || swap.phase != Phase::In
            });
            if is_moved || demand_on(account, now).is_some() {
                self.0.fence.mover.wake();
            }
        }
    }

    /// Whether a call waits for its memory.
    pub(crate) fn has_waiters(&self) -> bool {
        self.0.fence.waiters().0
    }

    /// For the thread that calls `exit`. The driver may be torn down after this, so the mover stays out of it unless exit
    /// handlers wait for their memory. They get room as in a grace.
    pub(crate) fn exit(&self, may_lock: bool) {
        /// A batch of memory has moved by then.
        const PATIENCE: Nanos = 20 * SECOND;
        let now = clock::now();
        self.0.fence.note_exit();
        if self.0.exit_at.compare_exchange(0, now, SeqCst, SeqCst).is_ok() && may_lock {
            for account in self.0.accounts().into_iter().filter(|account| account.is_sound()) {
                account.change_swap(|swap| {
                    (swap.terms.grace_until, swap.terms.is_sent_out, swap.terms.is_paused) =
                        (now + GRACE, false, false);
                    swap.hindrance = Some((Hindrance::Exit, NEVER));
                });
            }
        }
        self.0.fence.mover.wake();
        drop(lock_within(&self.0.stepping, PATIENCE));
    }
}

impl Asker {
    /// Waits for room for an allocation of `bytes` that has just failed, and says whether to try it again. The size is zero
    /// if only the driver knows it. To be called inside `contain`, with no lock held unless the need is
    /// [blocking](Need::Blocking).
    pub fn make_room(&mut self, bytes: u64, gauge: Gauge) -> bool {
        match Swapper::get().filter(|_| self.need() != Need::Blocking) {
            Some(swapper) => swapper.0.fence.aside(|| self.wait(bytes, gauge), &|| swapper.is_urgent()),
            None => self.wait(bytes, gauge),
        }
    }
}
