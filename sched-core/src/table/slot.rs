//! One unit's slot, and the protocol by which processes agree without waiting for each other.
//!
//! Writer:   only the process that holds the slot's record lock; anyone may ring its bell or set its focus.
//! Readers:  everyone. They clamp what they read, and use it only as a number or a checked index.
//! Change:   a process publishes, reads the whole table, plans, and rings every process whose
//!           published order differs from the planned one. It repeats this until its own orders stand.
//! Race:     A publishes a change while B publishes an order planned without it. Both then read again,
//!           and the fence in `publish` lets at least one see the other's write: either B corrects itself,
//!           or A sees B's stale order and rings it. A torn read is a case of the same race.
//! Death:    a killed or stopped owner stops renewing `busy_until`, so its claims lapse. The kernel drops a
//!           dead owner's lock, and whoever then takes it clears the slot. No write has two steps that
//!           another process waits on.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};

use super::encoding::{self, WORDS};
use crate::clock::{MILLISECOND, Nanos};
use crate::plan::{Order, Status};
use crate::sync::{AtomicU64, Bell, fence};

/// How long a busy unit counts as busy without a new heartbeat.
pub const LEASE: Nanos = 200 * MILLISECOND;

/// All the words are treated alike, so loom, whose work doubles with each, is shown only the first.
const MODELLED: usize = 2;

/// All zeros is a free slot, and every bit pattern is safe to read.
#[derive(Default)]
#[repr(C, align(256))]
pub struct Slot {
    /// The id of the unit that has the slot, or zero. Stored last when the slot is taken.
    owner: AtomicU64,
    busy_until: AtomicU64,
    /// The rest of the entry, as `encode` lays it out.
    first_words: [AtomicU64; MODELLED],
    other_words: [std::sync::atomic::AtomicU64; WORDS - MODELLED],
    /// Written from outside: the id of the unit here, if it has been made the active process.
    focus: AtomicU64,
    pub bell: Bell,
}

assert_layout!(Slot, 256: owner 0, busy_until 8, first_words 16, other_words 32, focus 224, bell 232);

/// What a slot holds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Entry {
    pub status: Status,
    /// The order that the unit follows.
    pub order: Order,
    /// When its process will plan again unasked.
    pub wakes_at: Nanos,
    /// The slot on whose bell its process sleeps. Unchecked.
    pub bell_slot: usize,
    pub account: Account,
}

/// What only people read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Account {
    /// Zero for a process's own unit on a device. The others hold queues with hints of their own, or suspended ones.
    pub group: u8,
    pub commands: u64,
    pub holds: u64,
    /// Up to `usage.as_of`.
    pub held_time: Nanos,
    /// While it is paused: its own priority. Its status then has the one that never runs, except in a grace.
    pub paused_at_priority: Option<i16>,
    /// The last request that has taken effect.
    pub answered: u32,
}

impl Entry {
    /// Whether the unit must be woken to follow `planned`, which may change at `until`. An idle unit
    /// plans for itself before its next command, so only what outlasts its idleness matters.
    pub fn is_behind(&self, planned: Order, until: Nanos, now: Nanos) -> bool {
        if self.status.is_busy(now) {
            self.order != planned || until.saturating_add(MILLISECOND) < self.wakes_at
        } else {
            !self.status.has_lapsed(now)
                && (self.order.slice, self.order.standing) != (planned.slice, planned.standing)
        }
    }
}

impl Slot {
    pub fn owner(&self) -> u64 {
        self.owner.load(Acquire)
    }

    pub fn publish(&self, entry: &Entry) {
        let values = encoding::encode(entry);
        self.first_words.iter().zip(values).for_each(|(word, value)| word.store(value, Relaxed));
        self.other_words
            .iter()
            .zip(&values[MODELLED..])
            .for_each(|(word, value)| word.store(*value, Relaxed));
        self.busy_until.store(entry.status.busy_until, Release);
        self.owner.store(entry.status.id, Release);
        fence(SeqCst);
    }

    pub fn set_focus(&self, focused: bool) {
        self.focus.store(if focused { self.owner() } else { 0 }, SeqCst);
    }

    pub fn clear(&self) {
        self.owner.store(0, Release);
        fence(SeqCst);
    }

    /// `None` for a free slot, and for one that no owner could have written.
    pub fn read(&self, now: Nanos) -> Option<Entry> {
        let owner = Some(self.owner()).filter(|owner| *owner != 0)?;
        // A lease may begin a little after the reader looked at its clock, but not far in the future.
        let horizon = now + 10 * LEASE;
        let busy_until = Some(self.busy_until.load(Acquire)).filter(|until| *until <= horizon)?;
        let word = |index: usize| match index.checked_sub(MODELLED) {
            None => self.first_words[index].load(Relaxed),
            Some(index) => self.other_words[index].load(Relaxed),
        };
        let mut entry = encoding::decode(std::array::from_fn(word), horizon)?;
        let status = &mut entry.status;
        (status.id, status.busy_until, status.focused) =
            (owner, busy_until, self.focus.load(Relaxed) == owner);
        Some(entry)
    }
}
