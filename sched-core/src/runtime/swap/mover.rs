//! The mover: the thread that takes a process's memory to the host when another needs the room, and brings it back.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use super::asker::Asker;
use super::giving::Giving;
use super::returning::Returning;
use super::shared::{Shared, demand_on};
use super::standstill::{DRAIN_PATIENCE, Exempt, Standstill};
use crate::model::time::{MILLISECOND, NEVER, Nanos, SECOND};
use crate::model::{Hindrance, Swap};
use crate::os::sync::lock;
use crate::os::{self, clock};
use crate::runtime::memory::MemoryAccount;

/// How often it notes that the program has work, while it has.
const SAMPLE_PERIOD: Nanos = 20 * MILLISECOND;
const CHORE_PERIOD: Nanos = 2 * SECOND;
/// How often it looks while it can do nothing. The agent wakes it for what matters.
const REST: Nanos = 250 * MILLISECOND;
/// A move out ends when nobody has asked for more for so long. A program asks for one tensor after another.
const CALM: Nanos = 50 * MILLISECOND;
/// An exit that takes longer than this may be waiting for another thread's call.
const SLOW_EXIT: Nanos = SECOND;
/// For how long after a move the host's memory is kept for the next.
const SPARE_LIFE: Nanos = 300 * SECOND;

pub(super) struct Mover {
    still: Standstill,
    giving: Giving,
    returning: Returning,
    was_sent_out: bool,
    /// When it last saw a call wait.
    waiting_at: Option<Nanos>,
    chores_at: Nanos,
}

impl Mover {
    pub fn new(shared: Arc<Shared>, exempt: Exempt) -> Self {
        let (giving, returning, was_sent_out, waiting_at, chores_at) = Default::default();
        Self {
            still: Standstill::new(shared, exempt),
            giving,
            returning,
            was_sent_out,
            waiting_at,
            chores_at,
        }
    }

    pub fn sleep(&self, until: Nanos) {
        self.still.shared.fence.mover.wait(until);
    }

    /// Does what is to be done now, and returns when to come again.
    pub fn step(&mut self) -> Nanos {
        let shared = self.still.shared.clone();
        let (_stepping, accounts, now) = (lock(&shared.stepping), shared.accounts(), clock::now());
        // The agent soon finds another table for one that has been cut short.
        let Some(first) = accounts.first().filter(|first| first.is_sound()) else { return now + REST };
        if self.returning.is_dead {
            // Each call that has waited gets the driver's error.
            self.returning.asker = None;
            shared.change_all(|swap| swap.hindrance = Some((Hindrance::Driver, NEVER)));
            self.still.open();
            return NEVER;
        }
        let (Swap { terms, active_at, .. }, is_exiting) = (first.swap(), shared.is_exiting());
        let [is_sent_out, is_paused] =
            [terms.is_sent_out, terms.is_paused].map(|it| it && now >= terms.grace_until);
        let was_sent_out = std::mem::replace(&mut self.was_sent_out, terms.is_sent_out);
        self.returning.is_recalled =
            !(terms.is_sent_out || is_exiting) && (self.returning.is_recalled || was_sent_out);
        let (is_kept_out, (any_waits, exit_waits)) = (is_sent_out || is_paused, shared.fence.waiters());
        let waits =
            exit_waits || (any_waits && (!is_exiting || now > shared.exit_at.load(SeqCst) + SLOW_EXIT));
        let has_work = self.note_work(waits && !is_kept_out, now);

        if !is_exiting {
            if now >= self.chores_at {
                self.do_chores(!has_work && now > active_at + SECOND, now);
            }
            if let Some((account, demand)) = accounts.iter().find_map(|it| Some((*it, demand_on(it, now)?))) {
                self.returning.asker = None;
                return self.giving.give(&mut self.still, account, demand, now);
            }
        }
        let (leaving, calm_at) = (self.still.moves().leaving(), self.still.moves().moved_at + CALM);
        if leaving.is_some_and(|account| account.swap().stock.movable > 0) && now < calm_at {
            return calm_at;
        }
        // It stays with one device until all is back there.
        let in_order = self.returning.asker.iter().map(Asker::account).chain(accounts.iter().copied());
        match { in_order }.find(|account| account.swap().stock.away > 0) {
            Some(account) if !is_kept_out && (waits || self.returning.is_recalled) => {
                self.returning.come_back(&mut self.still, account, now)
            }
            Some(account) if !is_kept_out && !is_exiting => {
                self.returning.come_back_at_leisure(&mut self.still, account, now)
            }
            None if !(is_sent_out && self.still.is_drained) => {
                self.let_go(&accounts, now);
                let is_idle = !has_work && shared.fence.doze();
                if is_idle && is_exiting {
                    NEVER
                } else if is_idle {
                    self.chores_at
                } else {
                    now + SAMPLE_PERIOD
                }
            }
            _ => {
                self.returning.asker = None;
                self.still.rest();
                now + REST
            }
        }
    }

    /// Publishes that the program has work, and for how long it has waited. Says whether it has had any.
    fn note_work(&mut self, waits: bool, now: Nanos) -> bool {
        if waits {
            self.giving.note_waiter(&self.still, now);
        }
        let waited = std::mem::replace(&mut self.waiting_at, waits.then_some(now)).map_or(0, |at| now - at);
        // One that lacks room keeps nobody from its own.
        let has_work =
            self.still.shared.fence.take_touch() || (waits && self.returning.lacks_since.is_none());
        if has_work || waited > 0 {
            self.still.shared.change_all(|swap| {
                swap.waited += waited;
                swap.active_at = if has_work { now } else { swap.active_at };
            });
        }
        has_work
    }

    /// Looks at the host's room, and gives back what it need not keep. Only a host that runs low is worth a wait for a
    /// program that has work.
    fn do_chores(&mut self, is_idle: bool, now: Nanos) {
        let (movables, host_room, was_drained) =
            (self.still.shared.movables, os::host_room(), self.still.is_drained);
        self.still.shared.change_all(|swap| swap.host_room = host_room);
        movables.tidy();
        let all = host_room == 0 || now > self.still.moves().moved_at + SPARE_LIFE;
        let mut period = CHORE_PERIOD;
        if (is_idle || host_room == 0 || was_drained) && movables.has_spare(all) {
            match self.still.drain(host_room > 0, &|| true) {
                Ok(()) if movables.shed(all) => period = SAMPLE_PERIOD,
                Err(Some(Hindrance::Work)) => period = 6 * DRAIN_PATIENCE,
                _ => {}
            }
            if !was_drained {
                self.still.open();
            }
        }
        self.chores_at = clock::now() + period;
    }

    /// To be called when all memory is on the devices. A turn that it has got on one is for all.
    fn let_go(&mut self, accounts: &[&MemoryAccount], now: Nanos) {
        let has_asked = std::mem::take(&mut self.returning).asker.is_some();
        if has_asked {
            let turn_until = accounts.iter().map(|account| account.swap().turn_until).max().unwrap_or(0);
            self.still.shared.change_all(|swap| (swap.turn_until, swap.active_at) = (turn_until, now));
        }
        self.still.open();
    }
}
