//! What hooks need to know of their unit, packed into one word.

use std::sync::atomic::AtomicU16;
use std::sync::atomic::Ordering::SeqCst;

use crate::backend::Level;
use crate::clock::Nanos;
use crate::plan::Standing;
use crate::sync::{self, AtomicU32};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Mode {
    pub standing: Standing,
    pub level: Level,
    /// Whether the table says that the unit is busy. Until then `held` means nothing.
    pub busy: bool,
    pub held: bool,
    pub turn: Turn,
    /// Whether the hardware keeps its work back, so that callers need not wait.
    pub stopped: bool,
    /// Scheduling has ended for good.
    pub off: bool,
    /// Changes whenever a hold begins or ends, and when a queue comes or goes.
    pub epoch: u16,
}

/// One that no unit has had of late, since queues move between units.
pub(crate) fn new_epoch() -> u16 {
    static LAST: AtomicU16 = AtomicU16::new(0);
    LAST.fetch_add(1, SeqCst).wrapping_add(1)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Turn {
    None,
    /// It has the turn, and none of its equals is busy.
    Sole,
    AmongEquals,
}

const STANDING: u32 = 0b11;
const BUSY: u32 = 1 << 4;
const HELD: u32 = 1 << 5;
const STOPPED: u32 = 1 << 6;
const OFF: u32 = 1 << 7;

impl Mode {
    pub fn idle(level: Level) -> Self {
        Self {
            standing: Standing::Alone,
            level,
            busy: false,
            held: false,
            turn: Turn::None,
            stopped: false,
            off: false,
            epoch: 0,
        }
    }

    fn pack(self) -> u32 {
        let flags = [(self.busy, BUSY), (self.held, HELD), (self.stopped, STOPPED), (self.off, OFF)];
        let flags: u32 = flags.iter().filter(|(is_set, _)| *is_set).map(|(_, bit)| bit).sum();
        self.standing as u32
            | (self.level as u32) << 2
            | flags
            | (self.turn as u32) << 8
            | u32::from(self.epoch) << 16
    }

    fn unpack(word: u32) -> Self {
        Self {
            standing: Standing::ALL[(word & STANDING) as usize],
            turn: [Turn::None, Turn::Sole, Turn::AmongEquals][(word >> 8 & 0b11).min(2) as usize],
            level: Level::from_number((word >> 2 & 0b11).into()).unwrap_or(Level::Block),
            busy: word & BUSY != 0,
            held: word & HELD != 0,
            stopped: word & STOPPED != 0,
            off: word & OFF != 0,
            epoch: (word >> 16) as u16,
        }
    }
}

/// Written under the scheduler's lock, read by anyone.
pub(crate) struct ModeCell {
    word: AtomicU32,
    sleepers: AtomicU32,
}

impl ModeCell {
    pub fn new(mode: Mode) -> Self {
        Self { word: AtomicU32::new(mode.pack()), sleepers: AtomicU32::new(0) }
    }

    pub fn get(&self) -> Mode {
        Mode::unpack(self.word.load(SeqCst))
    }

    #[inline]
    pub fn is_alone(&self) -> bool {
        self.word.load(SeqCst) & STANDING == Standing::Alone as u32
    }

    pub fn set(&self, mode: Mode) {
        if self.word.swap(mode.pack(), SeqCst) != mode.pack() && self.sleepers.load(SeqCst) > 0 {
            sync::wake_all(&self.word);
        }
    }

    /// Sleeps until the mode is no longer `seen`, or until `deadline`. May return early.
    pub fn await_change(&self, seen: Mode, deadline: Nanos) {
        self.sleepers.fetch_add(1, SeqCst);
        sync::sleep_while(&self.word, seen.pack(), deadline);
        self.sleepers.fetch_sub(1, SeqCst);
    }
}
