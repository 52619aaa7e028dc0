//! Asking the other processes of a device for room.

use crate::model::time::{MICROSECOND, MILLISECOND, Nanos, SECOND};
use crate::model::{Delay, Demand, Occupant, Phase, Wish};
use crate::os::{self, clock};
use crate::plan::swap::{Choice, choose, turn_end};
use crate::runtime::memory::{Gauge, HEARD_STEP, MemoryAccount};

/// For so long a wish outlasts a process that has been stopped.
const LEASE: Nanos = 500 * MILLISECOND;
/// A process that brings memory back cannot renew its wish meanwhile. It copies at least so many bytes in a nanosecond.
const SLOWEST_COPY: u64 = 8;
/// How often a giver is woken again.
const REMINDER: Nanos = 100 * MILLISECOND;
/// A giver that answers, and yet has given nothing for so long, is stuck in the driver.
const PATIENCE: Nanos = 30 * SECOND;
/// How long the driver may take to free the memory of a giver that has ended.
const TEARDOWN: Nanos = 2 * SECOND;
/// A higher one that has just filled the device may be about to ask this process for more. The allocation then waits with
/// the rest of the process, and must not fail first.
const LOADING: Nanos = 500 * MILLISECOND;
/// How often an allocation is tried again. Others may take the room first, and the driver needs some for itself.
const MOST_FAILURES: u32 = 16;
/// How often a return is tried after that, while no more room can be had than should be enough.
const RETRY_PERIOD: Nanos = 2 * SECOND;
/// For how long a lack of room is doubted while others' memory is on its way.
const DOUBT: Nanos = 2 * SECOND;

/// How often an asker looks while room is being made, and while it waits for that to begin.
pub(super) const BRIEF_NAP: Nanos = 200 * MICROSECOND;
pub(super) const NAP: Nanos = 5 * MILLISECOND;

/// The least that a process gives of a device with `total` bytes, if it has that much. Each move has a fixed cost.
pub fn least_move(total: u64) -> u64 {
    (total / 64 / HEARD_STEP * HEARD_STEP).clamp(HEARD_STEP, 256 << 20)
}

/// What room is wanted for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Need {
    /// Memory that can move again.
    Movable,
    Fixed,
    /// The same, within a call of the driver.
    Blocking,
    /// The process's own memory, which is away.
    Return,
}

/// A process's wish on one device, for as long as this lives.
pub struct Asker {
    account: &'static MemoryAccount,
    need: Need,
    since: Nanos,
    /// How often the room has been there, and the driver has still refused, and when last.
    failures: u32,
    failed_at: Nanos,
    /// Since when the room has been lacking, by figures that may be out of step.
    doubts_since: Option<Nanos>,
    /// What the others had away at the last failure. Where the driver cannot be asked, the growth of that is free.
    away_before: Option<u64>,
    /// The last demand, and when its giver was last woken.
    posted: Option<(Demand, Nanos)>,
    /// The giver's slot, what it has, and since when.
    giver: Option<(usize, u64, Nanos)>,
    passed_over: Vec<usize>,
    /// Until then the memory of a giver that has ended may still come free.
    hopes_until: Nanos,
    /// For how long it has been served, and since when it is now.
    served_for: Nanos,
    served_since: Option<Nanos>,
}

impl Asker {
    pub fn new(account: &'static MemoryAccount, need: Need) -> Self {
        let (failures, away_before, posted, giver, passed_over, hopes_until, served_for, served_since) =
            Default::default();
        let (since, failed_at, doubts_since) = (clock::now(), 0, None);
        Self {
            account,
            need,
            since,
            failures,
            failed_at,
            doubts_since,
            away_before,
            posted,
            giver,
            passed_over,
            hopes_until,
            served_for,
            served_since,
        }
    }

    pub(super) fn account(&self) -> &'static MemoryAccount {
        self.account
    }

    pub(super) fn since(&self) -> Nanos {
        self.since
    }

    pub(super) fn need(&self) -> Need {
        self.need
    }

    /// Waits until there is room for `bytes`, and says whether there is.
    pub(super) fn wait(&mut self, bytes: u64, gauge: Gauge) -> bool {
        let nap = if self.need == Need::Blocking { clock::sleep } else { os::pause };
        while self.failures < MOST_FAILURES {
            match self.step(bytes, gauge) {
                Choice::Fits => {
                    self.note_failure();
                    return true;
                }
                Choice::Take(_) => nap(BRIEF_NAP),
                Choice::Wait(Delay::Queue | Delay::Turn) => nap(NAP),
                Choice::Wait(Delay::Higher) if clock::now() < self.since + LOADING => nap(NAP),
                Choice::Wait(_) if clock::now() < self.hopes_until => nap(NAP),
                Choice::Wait(_) => break,
            }
        }
        false
    }

    /// The next step asks for more.
    pub(super) fn note_failure(&mut self) {
        (self.failures, self.failed_at, self.away_before) = (self.failures + 1, clock::now(), None);
    }

    /// Looks at the others, publishes the wish, and wakes the one that is to give.
    pub(super) fn step(&mut self, bytes: u64, gauge: Gauge) -> Choice {
        let (account, need) = (self.account, self.need);
        // Before the driver is asked, so that what is given meanwhile is not asked for twice.
        let (own, mut others) = account.occupants(true, clock::now());
        let free = account.unreserved_free(gauge).filter(|_| bytes > 0);
        let now = clock::now();
        if matches!(need, Need::Movable | Need::Fixed) && own.swap.stock.away > 0 {
            // The allocation waits at the fence first.
            return Choice::Fits;
        }
        let away = others.iter().map(|other| other.swap.stock.away).sum::<u64>();
        self.drop_stuck_giver(&mut others, now);
        let amounts = match free {
            Some(free) => {
                let slack = if self.failures == 0 { 0 } else { HEARD_STEP << (self.failures - 1).min(5) };
                [bytes + slack, bytes + slack, free]
            }
            None if need == Need::Return => [0; 3],
            None => {
                let given = away.saturating_sub(*self.away_before.get_or_insert(away));
                let step = least_move(account.total()) << self.failures.min(6);
                [bytes.max(1), step.max(bytes), given]
            }
        };
        let (is_movable, is_blocking) =
            (matches!(need, Need::Movable | Need::Return), need == Need::Blocking);
        let copying = if need == Need::Return { (bytes / SLOWEST_COPY).min(PATIENCE) } else { 0 };
        let lack = amounts[1].saturating_sub(amounts[2]);
        let wish = Wish {
            since: self.since,
            until: now + LEASE + copying,
            is_movable,
            is_blocking,
            lack,
            ..Wish::default()
        };
        let may_retry = self.failures < MOST_FAILURES || now > self.failed_at + RETRY_PERIOD;
        let choice = match choose(&own, wish, amounts, &others, now) {
            // The slack is only a guess at why the driver has refused.
            Choice::Wait(Delay::Higher | Delay::Room) if amounts[0] > bytes && bytes > 0 && may_retry => {
                choose(&own, wish, [bytes, amounts[1], amounts[2]], &others, now)
            }
            choice => choice,
        };
        let choice = if self.doubts(choice, &others, now) { Choice::Wait(Delay::Queue) } else { choice };
        let (delay, demand) = match choice {
            Choice::Fits => (None, None),
            Choice::Take(demand) => (None, Some(demand)),
            Choice::Wait(delay) => (Some(delay), None),
        };
        // A process has one wish on a device. Its return goes before its allocations.
        let is_published = account.change_swap(|swap| {
            let may = need == Need::Return || swap.live_wish(now).is_none_or(|it| it.since == self.since);
            may.then(|| swap.wish = Some(Wish { delay, demand, ..wish })).is_some()
        });
        self.note_service(
            is_published && (demand.is_some() || (need == Need::Return && delay.is_none())),
            now,
        );
        self.follow_giver(demand.filter(|_| is_published), &others, now);
        if is_published { choice } else { Choice::Wait(Delay::Queue) }
    }

    /// Whether an allocation is not to fail yet. Memory that is being moved or allocated is for a moment neither free nor in
    /// anybody's stock.
    fn doubts(&mut self, choice: Choice, others: &[Occupant], now: Nanos) -> bool {
        let is_lacking =
            self.need != Need::Return && matches!(choice, Choice::Wait(Delay::Higher | Delay::Room));
        let is_under_way = |Occupant { swap, .. }: &Occupant| {
            matches!(swap.phase, Phase::Leaving | Phase::Returning)
                || swap.live_wish(now).is_some_and(|wish| wish.delay.is_none())
        };
        self.doubts_since = is_lacking.then(|| self.doubts_since.unwrap_or(now));
        self.doubts_since.is_some_and(|since| now < since + DOUBT) && others.iter().any(is_under_way)
    }

    fn drop_stuck_giver(&mut self, others: &mut [Occupant], now: Nanos) {
        match self.giver.map(|(slot, _, since)| (slot, since, others.iter().any(|other| other.slot == slot)))
        {
            Some((_, _, false)) => self.hopes_until = now + TEARDOWN,
            Some((slot, since, _)) if now > since + PATIENCE => self.passed_over.push(slot),
            _ => {}
        }
        others
            .iter_mut()
            .filter(|it| self.passed_over.contains(&it.slot))
            .for_each(|it| it.swap.answered_at = 0);
    }

    fn follow_giver(&mut self, demand: Option<Demand>, others: &[Occupant], now: Nanos) {
        let giver = demand.and_then(|demand| others.iter().find(|other| other.slot == demand.slot));
        self.giver = giver.map(|Occupant { slot, swap, .. }| {
            let is_same = |(before, has, _): &(_, _, _)| (*before, *has) == (*slot, swap.stock.movable);
            self.giver.filter(is_same).unwrap_or((*slot, swap.stock.movable, now))
        });
        self.posted = demand.map(|demand| {
            let is_known = |(last, at): &(Demand, Nanos)| {
                last.slot == demand.slot && last.keep <= demand.keep && now < at + REMINDER
            };
            self.posted.filter(is_known).unwrap_or_else(|| {
                self.account.wake_holder(demand.slot, now);
                (demand, now)
            })
        });
    }

    fn note_service(&mut self, is_served: bool, now: Nanos) {
        self.served_for += self.served_since.map_or(0, |since| now - since);
        self.served_since = is_served.then_some(now);
    }
}

/// A process that has got room has a turn.
impl Drop for Asker {
    fn drop(&mut self) {
        let now = clock::now();
        self.note_service(false, now);
        self.account.change_swap(|swap| {
            swap.wish.take_if(|wish| wish.since == self.since);
            if self.served_for > 0 {
                let before = if self.need == Need::Return { 0 } else { swap.turn_until };
                (swap.turn_until, swap.active_at) = (turn_end(before, self.served_for, now), now);
            }
            if self.need != Need::Return {
                swap.waited += now - self.since;
            }
        });
    }
}
