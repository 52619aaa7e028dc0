//! A unit's recent changes of state, for `xsched top` and traces.
//!
//! The owner stores a change and then counts `changes` up. A reader that is a lap behind loses some.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use crate::model::State;
use crate::model::time::Nanos;

const JOURNAL: usize = 64;
/// How many changes can be read back. There is a margin, since the owner may be writing over the oldest.
pub const KEPT_CHANGES: usize = JOURNAL - 8;

/// All zeros is an empty journal, and every bit pattern is safe to read.
#[repr(C)]
pub struct Journal {
    changes: AtomicU64,
    journal: [AtomicU64; JOURNAL],
}

assert_layout!(Journal, 520: changes 0, journal 8);

impl Journal {
    pub(super) fn reset(&self) {
        self.changes.store(0, Relaxed);
    }

    pub fn note(&self, state: State, at: Nanos) {
        let count = self.changes.load(Relaxed);
        self.journal[count as usize % JOURNAL].store(at << 3 | state as u64, Relaxed);
        self.changes.store(count.wrapping_add(1), SeqCst);
    }

    /// The changes after the first `seen` that are still there, oldest first, and how many there have been in all.
    pub fn changes_after(&self, seen: u64) -> (Vec<(Nanos, State)>, u64) {
        const STATES: [State; 5] = [State::Idle, State::Running, State::Yielding, State::Held, State::Paused];
        let count = self.changes.load(SeqCst);
        let first = seen.max(count.saturating_sub(KEPT_CHANGES as u64));
        let words = (first..count).map(|index| self.journal[index as usize % JOURNAL].load(Relaxed));
        (words.filter_map(|word| Some((word >> 3, *STATES.get(word as usize & 7)?))).collect(), count)
    }
}
