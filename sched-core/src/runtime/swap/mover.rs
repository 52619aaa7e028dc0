//! The mover: the thread that takes a process's memory to the host when another needs the room, and brings it back.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};

use super::asker::{Asker, BRIEF_NAP, NAP, Need, least_move};
use super::fence::Fence;
use super::movables::{Movables, Setback};
use crate::model::time::{MILLISECOND, NEVER, Nanos, SECOND};
use crate::model::{Bytes, Delay, Demand, Hindrance, KEPT_MOVES, Move, Occupant, Phase, Swap};
use crate::os::sync::lock;
use crate::os::{self, clock};
use crate::plan::swap::{BRIEF_IDLE, Choice, LONGEST_TURN, precedes};
use crate::runtime::memory::MemoryAccount;
use crate::warn_once;

/// How often it notes that the program has work, while it has.
const SAMPLE_PERIOD: Nanos = 20 * MILLISECOND;
const CHORE_PERIOD: Nanos = 2 * SECOND;
/// How long the program's work may take to end, and how long the process is left alone if it has not.
const DRAIN_PATIENCE: Nanos = 10 * SECOND;
/// The same for a process that is said to be idle.
const IDLE_PATIENCE: Nanos = 20 * MILLISECOND;
/// A move out ends when nobody has asked for more for so long. A program asks for one tensor after another.
const CALM: Nanos = 50 * MILLISECOND;
/// How long it waits after a call of the driver has failed, and after how many in a row it lets askers go elsewhere.
const RETRY: Nanos = 10 * MILLISECOND;
const MOST_RETRIES: u32 = 20;
/// For how long there must be room before the memory of an idle process comes back, and a wait goes unexplained.
const SETTLING: Nanos = SECOND;
/// For how long after a move the host's memory is kept for the next.
const SPARE_LIFE: Nanos = 300 * SECOND;
/// So many [least moves](least_move) are made before it looks at the others again.
const BATCH: u64 = 4;

/// What the mover has in common with the process's other threads.
pub(super) struct Shared {
    pub fence: Fence,
    pub movables: &'static dyn Movables,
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

    /// What this process is to give of a device now.
    pub fn demand_on(account: &MemoryAccount, now: Nanos) -> Option<Demand> {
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
}

pub(super) struct Mover {
    shared: Arc<Shared>,
    exempt: fn() -> Box<dyn Send>,
    /// Its work and its copies must not be held.
    exemption: Option<Box<dyn Send>>,
    /// As they were at the start of this step.
    accounts: Vec<&'static MemoryAccount>,
    /// Whether the fence is closed, and the work has ended.
    is_drained: bool,
    /// Whether the program has met an error that ends all its work.
    is_dead: bool,
    /// The account whose move goes on, and when it last moved something.
    moving: Option<&'static MemoryAccount>,
    moved_at: Nanos,
    /// How many calls of the driver have failed in a row.
    failures: u32,
    /// When the program last had work, if it has been taken for idle.
    idle_since: Option<Nanos>,
    asker: Option<Asker>,
    /// Whether `resume` has come after `xsched swap`.
    was_sent_out: bool,
    is_recalled: bool,
    /// Since when the memory has fitted though no call waits for it, or has lacked room though one does.
    fits_since: Option<Nanos>,
    lacks_since: Option<Nanos>,
    has_explained: bool,
    /// When it last saw a call wait.
    waiting_at: Option<Nanos>,
    chores_at: Nanos,
}

impl Mover {
    pub fn new(shared: Arc<Shared>, exempt: fn() -> Box<dyn Send>) -> Self {
        let (exemption, accounts, is_drained, is_dead, moving, moved_at, failures, idle_since) =
            Default::default();
        let (asker, was_sent_out, is_recalled, fits_since, lacks_since, has_explained, waiting_at, chores_at) =
            Default::default();
        Self {
            shared,
            exempt,
            exemption,
            accounts,
            is_drained,
            is_dead,
            moving,
            moved_at,
            failures,
            idle_since,
            asker,
            was_sent_out,
            is_recalled,
            fits_since,
            lacks_since,
            has_explained,
            waiting_at,
            chores_at,
        }
    }

    pub fn sleep(&self, until: Nanos) {
        self.shared.fence.mover.wait(until);
    }

    fn change_all(&self, change: impl Fn(&mut Swap)) {
        self.accounts.iter().for_each(|account| account.change_swap(&change));
    }

    fn is_exiting(&self) -> bool {
        self.shared.exit_at.load(SeqCst) != 0
    }

    /// Whether a call waits that is to be served. An exit does not wait for other threads' calls, unless it seems to.
    fn is_wanted(&self, now: Nanos) -> bool {
        let (any, in_exit) = self.shared.fence.waiters();
        in_exit || (any && (!self.is_exiting() || now > self.shared.exit_at.load(SeqCst) + SETTLING))
    }

    /// Does what is to be done now, and returns when to come again.
    pub fn step(&mut self) -> Nanos {
        let shared = self.shared.clone();
        let (_stepping, now) = (lock(&shared.stepping), clock::now());
        self.accounts = shared.accounts();
        // The agent soon finds another table for one that has been cut short.
        let Some(first) = self.accounts.first().filter(|first| first.is_sound() && !self.is_dead) else {
            return now + SETTLING / 4;
        };
        let Swap { terms, active_at, .. } = first.swap();
        let has_grace = now < terms.grace_until;
        let is_kept_out = (terms.is_sent_out || terms.is_paused) && !has_grace;
        let was_sent_out = std::mem::replace(&mut self.was_sent_out, terms.is_sent_out);
        self.is_recalled = !terms.is_sent_out && (self.is_recalled || was_sent_out);
        let is_wanted = self.is_wanted(now);
        let is_touched = self.note_work(is_wanted && !is_kept_out, now);
        if now >= self.chores_at && !self.is_exiting() {
            self.do_chores(now > active_at + SETTLING && !is_touched, now);
        }

        let demand = |account: &&'static MemoryAccount| Some((*account, Shared::demand_on(account, now)?));
        if let Some((account, demand)) = self.accounts.iter().find_map(demand).filter(|_| !self.is_exiting())
        {
            return self.give(account, demand, now);
        }
        let is_leaving =
            self.moving.is_some_and(|it| it.swap().phase == Phase::Leaving && it.swap().stock.movable > 0);
        if is_leaving && now < self.moved_at + CALM {
            return self.moved_at + CALM;
        }
        let is_away = |account: &&MemoryAccount| account.swap().stock.away > 0;
        // It stays with one device until all is back there.
        let away = self.asker.iter().map(Asker::account).chain(self.accounts.iter().copied()).find(is_away);
        match away {
            Some(account) if !is_kept_out && (is_wanted || (self.is_recalled && !self.is_exiting())) => {
                self.come_back(account, now)
            }
            Some(account) if !is_kept_out && !self.is_exiting() => self.come_back_at_leisure(account, now),
            None if !(self.is_drained && terms.is_sent_out && !has_grace) => {
                self.open(now);
                if is_touched || !shared.fence.doze() {
                    now + SAMPLE_PERIOD
                } else {
                    self.chores_at.max(now + SAMPLE_PERIOD)
                }
            }
            _ => {
                self.asker = None;
                self.rest();
                now + SETTLING / 4
            }
        }
    }

    /// Publishes that the program has work, and for how long it has waited. Says whether it has had any.
    fn note_work(&mut self, waits: bool, now: Nanos) -> bool {
        let waited = std::mem::replace(&mut self.waiting_at, waits.then_some(now)).map_or(0, |at| now - at);
        if let Some(since) = self.idle_since.take_if(|_| waits) {
            // One that wants back while another still gets its room was not idle. It has only paused.
            let is_served = |asker: &Occupant| asker.swap.wish.is_some_and(|wish| wish.delay.is_none());
            let has_paused =
                self.accounts.iter().any(|account| account.occupants(false, now).1.iter().any(is_served));
            let idle_after =
                if has_paused { (2 * now.saturating_sub(since)).min(LONGEST_TURN) } else { BRIEF_IDLE };
            self.change_all(|swap| swap.idle_after = idle_after);
        }
        let has_work = self.shared.fence.take_touch() || (waits && self.lacks_since.is_none());
        if has_work || waited > 0 {
            self.change_all(|swap| {
                swap.waited += waited;
                swap.active_at = if has_work { now } else { swap.active_at };
            });
        }
        has_work
    }

    /// Only a host that runs low is worth a wait for a program that has work.
    fn do_chores(&mut self, is_idle: bool, now: Nanos) {
        let (movables, host_room) = (self.shared.movables, os::host_room());
        self.change_all(|swap| swap.host_room = host_room);
        let all = host_room == 0 || now > self.moved_at + SPARE_LIFE;
        let mut next = now + CHORE_PERIOD;
        if (is_idle || host_room == 0 || self.is_drained) && movables.has_spare(all) {
            let was_drained = self.is_drained;
            match self.drain(host_room > 0, &|| true) {
                Ok(()) => {
                    movables.shed(all);
                    next = clock::now() + SAMPLE_PERIOD;
                }
                Err(_) => next = clock::now() + 3 * DRAIN_PATIENCE,
            }
            if !was_drained {
                self.open(clock::now());
            }
        }
        self.chores_at = next;
    }

    /// Gives a batch of what is demanded.
    fn give(&mut self, account: &'static MemoryAccount, demand: Demand, now: Nanos) -> Nanos {
        let (swap, host_room) = (account.swap(), os::host_room());
        if demand.if_idle && !self.is_drained && now < swap.active_at + swap.idle_after {
            return now + NAP;
        }
        self.change_all(|swap| swap.host_room = host_room);
        let wanted = swap.stock.movable.saturating_sub(demand.keep);
        let outcome = if wanted > swap.stock.spare + host_room {
            Err(Some(Hindrance::Host))
        } else {
            let was_drained = self.is_drained;
            self.drain(demand.if_idle, &|| Shared::demand_on(account, clock::now()).is_some()).and_then(
                |()| {
                    if !was_drained {
                        if self.shared.movables.has_peers() {
                            self.open(now);
                            return Err(Some(Hindrance::Peer));
                        }
                        self.idle_since = demand.if_idle.then_some(swap.active_at);
                    }
                    self.move_out(account, demand).map_err(Some)
                },
            )
        };
        let now = clock::now();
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
            Hindrance::Host | Hindrance::Driver | Hindrance::Reserve => now + SETTLING,
        };
        if swap.hindrance.is_none_or(|(before, _)| before != hindrance) {
            log::warn!(
                "the memory of this process stays on {}: {}",
                account.device_name(),
                hindrance.reason()
            );
        }
        self.failures = 0;
        self.change_all(|swap| swap.hindrance = Some((hindrance, until)));
        now
    }

    /// Closes the fence, and waits for the end of all work. It fails with `None` once that is not wanted, or `if_idle` and
    /// the program has work.
    fn drain(&mut self, if_idle: bool, is_wanted: &dyn Fn() -> bool) -> Result<(), Option<Hindrance>> {
        self.exemption.get_or_insert_with(self.exempt);
        if self.is_drained {
            return Ok(());
        }
        let Shared { fence, movables, .. } = &*self.shared;
        let deadline = clock::now() + if if_idle { IDLE_PATIENCE } else { DRAIN_PATIENCE };
        let wait_until = |is_done: &dyn Fn() -> Result<bool, Hindrance>| {
            let mut nap = BRIEF_NAP / 4;
            while !is_done()? {
                let now = clock::now();
                if if_idle && (now > deadline || fence.waiters().0) {
                    self.change_all(|swap| swap.active_at = now);
                    return Err(None);
                } else if now > deadline {
                    return Err(Some(Hindrance::Work));
                } else if self.is_exiting() || !is_wanted() {
                    return Err(None);
                }
                clock::sleep(nap);
                nap = (nap * 2).min(MILLISECOND);
            }
            Ok(())
        };
        self.change_all(|swap| swap.phase = Phase::Draining);
        let drain = || {
            // Those that have waited for the last return make their calls first.
            wait_until(&|| Ok(!fence.waiters().0))?;
            fence.begin_closing();
            wait_until(&|| Ok(fence.try_close(|| movables.is_capturing())))?;
            movables.mark_work();
            wait_until(&|| movables.has_drained())
        };
        let outcome = drain();
        if outcome.is_ok() {
            self.is_drained = true;
        } else {
            self.open(clock::now());
        }
        outcome
    }

    fn move_out(&mut self, account: &'static MemoryAccount, demand: Demand) -> Result<(), Hindrance> {
        self.asker = None;
        let (Swap { stock, host_room, .. }, least) = (account.swap(), least_move(account.total()));
        let [wanted, most] = [demand.keep, demand.floor].map(|kept| stock.movable.saturating_sub(kept));
        let bytes = wanted.clamp(least, BATCH * least).min(most)..=most;
        self.begin_move(account, true, wanted);
        let moved = self.shared.movables.move_out(account, bytes, host_room);
        self.note_moved(account, stock.away, true);
        match moved? {
            // No piece is small enough to leave the reserve whole.
            0 if account.swap().stock.movable > demand.keep => {
                account
                    .change_swap(|swap| swap.hindrance = Some((Hindrance::Reserve, clock::now() + SETTLING)));
            }
            _ => self.change_all(|swap| swap.hindrance = swap.hindrance.filter(|it| it.0 == Hindrance::Exit)),
        }
        self.failures = 0;
        Ok(())
    }

    /// Asks for room, and brings back what fits meanwhile.
    fn come_back(&mut self, account: &'static MemoryAccount, now: Nanos) -> Nanos {
        if self.asker.as_ref().is_none_or(|asker| !std::ptr::eq(asker.account(), account)) {
            self.asker = None;
        }
        let movables = self.shared.movables;
        let (asker, gauge) = (self.asker.get_or_insert_with(|| Asker::new(account, Need::Return)), &|| {
            movables.free_memory(account)
        });
        let away = account.swap().stock.away;
        let choice = asker.step(away, gauge);
        self.lacks_since = (choice == Choice::Wait(Delay::Room)).then(|| self.lacks_since.unwrap_or(now));
        if let Choice::Wait(delay) = choice {
            self.is_recalled &= matches!(delay, Delay::Queue | Delay::Turn);
            if self.lacks_since.is_some_and(|since| now > since + SETTLING)
                && !std::mem::replace(&mut self.has_explained, true)
            {
                let (name, census) = (account.device_name(), account.census(gauge()));
                let (away, total) = (Bytes(away), Bytes(census.total));
                log::warn!(
                    "this process waits for room for {away} that it has swapped out of {name}. Of {total}, {census}."
                );
            }
            self.rest();
            return now + if matches!(delay, Delay::Queue | Delay::Turn) { NAP } else { SAMPLE_PERIOD };
        }
        match self.move_in(account) {
            Ok(0) | Err(Setback::NoRoom) if choice == Choice::Fits => {
                self.asker.iter_mut().for_each(Asker::note_failure);
                now + MILLISECOND
            }
            Ok(0) | Err(Setback::NoRoom) => now + BRIEF_NAP,
            Err(Setback::Driver) if self.failures >= MOST_RETRIES => {
                warn_once!("this process waits for its memory: {}", Hindrance::Driver.reason());
                self.asker = None;
                now + SETTLING
            }
            Err(Setback::Driver) => now + RETRY,
            Ok(_) | Err(Setback::Dead) => now,
        }
    }

    /// An idle process takes nobody's room, and leaves the room that has just come free to whoever is about to use it.
    fn come_back_at_leisure(&mut self, account: &'static MemoryAccount, now: Nanos) -> Nanos {
        (self.asker, self.lacks_since) = (None, None);
        let movables = self.shared.movables;
        let has_room = |account: &&'static MemoryAccount| {
            let away = account.swap().stock.away;
            let free = || account.unreserved_free(&|| movables.free_memory(account));
            away == 0
                || (account.occupants(false, now).1.is_empty() && free().is_some_and(|free| free >= away))
        };
        self.fits_since = self.accounts.iter().all(has_room).then(|| self.fits_since.unwrap_or(now));
        if self.fits_since.is_some_and(|since| now >= since + SETTLING) {
            if self.move_in(account).is_ok_and(|bytes| bytes > 0) {
                return now;
            }
            self.fits_since = None;
        }
        self.rest();
        now + SETTLING / 2
    }

    fn move_in(&mut self, account: &'static MemoryAccount) -> Result<u64, Setback> {
        let (movables, away) = (self.shared.movables, account.swap().stock.away);
        let room = account.unreserved_free(&|| movables.free_memory(account)).unwrap_or(away);
        self.exemption.get_or_insert_with(self.exempt);
        self.begin_move(account, false, away);
        let moved = movables.move_in(account, room.min(BATCH * least_move(account.total()))..=room);
        self.note_moved(account, away, false);
        self.failures = if moved == Err(Setback::Driver) { self.failures + 1 } else { 0 };
        if moved == Err(Setback::Dead) {
            self.is_dead = true;
            self.change_all(|swap| swap.hindrance = Some((Hindrance::Driver, NEVER)));
            self.open(clock::now());
        }
        moved
    }

    /// `left` is how much is still to move.
    fn begin_move(&mut self, account: &'static MemoryAccount, is_out: bool, left: u64) {
        let phase = if is_out { Phase::Leaving } else { Phase::Returning };
        if !self.moving.is_some_and(|moving| std::ptr::eq(moving, account) && account.swap().phase == phase) {
            self.end_move();
            (self.moving, self.moved_at) = (Some(account), clock::now());
            self.change_all(|swap| swap.phase = Phase::Out);
            account.change_swap(|swap| {
                swap.move_count += 1;
                (swap.phase, *newest(swap)) =
                    (phase, Move { is_out, began: self.moved_at, ..Move::default() });
            });
        }
        account.change_swap(|swap| newest(swap).goal = newest(swap).bytes + left);
    }

    /// `away` is how much was before the batch.
    fn note_moved(&mut self, account: &MemoryAccount, away: u64, is_out: bool) {
        let now = clock::now();
        account.change_swap(|swap| {
            let bytes = swap.stock.away.abs_diff(away);
            *(if is_out { &mut swap.moved_out } else { &mut swap.moved_in }) += bytes;
            let present = newest(swap);
            present.bytes += bytes;
            present.goal = present.goal.max(present.bytes);
            self.moved_at = if bytes > 0 { now } else { self.moved_at };
        });
    }

    fn end_move(&mut self) {
        let Some(account) = self.moving.take() else { return };
        let Move { is_out, bytes, began, .. } = account.change_swap(|swap| {
            newest(swap).ended = self.moved_at;
            *newest(swap)
        });
        let (way, took) = (if is_out { "out" } else { "in" }, (self.moved_at - began) / MILLISECOND);
        log::info!("{}: {} swapped {way} in {took} ms", account.device_name(), Bytes(bytes));
    }

    /// The memory stays where it is for now.
    fn rest(&mut self) {
        self.end_move();
        self.exemption = None;
        self.change_all(|swap| swap.phase = Phase::Out);
    }

    /// Lets the program's calls go on.
    fn open(&mut self, now: Nanos) {
        let has_come_back = self.asker.take().is_some();
        self.shared.fence.open();
        if self.accounts.iter().any(|account| account.swap().phase != Phase::In) || self.exemption.is_some() {
            self.end_move();
            let turn_until = self.accounts.iter().map(|account| account.swap().turn_until).max().unwrap_or(0);
            self.change_all(|swap| {
                (swap.phase, swap.turn_until) = (Phase::In, turn_until);
                swap.active_at = if has_come_back { now } else { swap.active_at };
            });
        }
        (self.exemption, self.is_drained, self.fits_since, self.lacks_since) = Default::default();
        (self.is_recalled, self.has_explained, self.idle_since) = Default::default();
    }
}

fn newest(swap: &mut Swap) -> &mut Move {
    &mut swap.moves[swap.move_count.wrapping_sub(1) as usize % KEPT_MOVES]
}
