//! What a unit keeps in the table for people and not for other units: a mailbox, a journal and its queues.
//!
//! Mailbox: anyone may write. A sender stores its fields, then counts `sent` up and rings the bell. The owner
//!          reads `sent`, takes the fields, acts, and publishes that count as `Entry::answered`.
//! Journal: the owner stores a change and then counts `changes` up. A reader that is a lap behind loses some.
//! Queues:  the owner lists them before it answers a request for them.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU8, AtomicU32, AtomicU64};

use crate::clock::{DAY, Nanos};
use crate::settings::NEVER_RUNS;

const JOURNAL: usize = 64;
/// How many changes can be read back. There is a margin, since the owner may be writing over the oldest.
pub const KEPT_CHANGES: usize = JOURNAL - 8;
/// The most queues that are listed for one unit.
pub const LISTED_QUEUES: usize = 16;

/// All zeros is an empty annex, and every bit pattern is safe to read.
#[repr(C, align(1024))]
pub struct Annex {
    sent: AtomicU32,
    /// The unit that the mail is for. Noise, and what was sent to an earlier owner, have another.
    addressee: AtomicU64,
    /// Zero, or `GIVEN` and a value: the fields of [`Request`] in order.
    fields: [AtomicU64; 6],
    changes: AtomicU64,
    journal: [AtomicU64; JOURNAL],
    queues: [[AtomicU64; 2]; LISTED_QUEUES],
    device_name: Text<96>,
}

assert_layout!(Annex, 1024: sent 0, addressee 8, fields 16, changes 64, journal 72, queues 584, device_name 840);

/// Cut to its room, and filled up with zeros.
#[repr(transparent)]
pub(super) struct Text<const ROOM: usize>([AtomicU8; ROOM]);

impl<const ROOM: usize> Text<ROOM> {
    pub fn set(&self, text: &str) {
        let end = (0..=text.len().min(ROOM)).rfind(|end| text.is_char_boundary(*end)).unwrap_or(0);
        let bytes = text[..end].bytes().chain(std::iter::repeat(0));
        self.0.iter().zip(bytes).for_each(|(place, byte)| place.store(byte, Relaxed));
    }

    pub fn get(&self) -> String {
        let bytes: Vec<_> =
            self.0.iter().map(|byte| byte.load(Relaxed)).take_while(|byte| *byte != 0).collect();
        String::from_utf8_lossy(&bytes).into()
    }
}

pub(super) const GIVEN: u64 = 1 << 63;

/// Empties a field of a mailbox.
pub(super) fn take(field: &AtomicU64) -> Option<u64> {
    Some(field.swap(0, SeqCst)).filter(|word| word & GIVEN != 0).map(|word| word & !GIVEN)
}

/// What is asked of a running process. What is `None` stays as it is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Request {
    pub priority: Option<i32>,
    pub share: Option<u8>,
    pub cap: Option<u8>,
    /// Zero is no deadline.
    pub deadline: Option<Nanos>,
    pub paused: Option<bool>,
    pub list_queues: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum State {
    #[default]
    Idle,
    Running,
    /// It runs only in the gaps of another unit, and the hardware does the preempting.
    Yielding,
    Held,
    Paused,
}

/// What the next command of a queue waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wait {
    /// It has no command.
    Nothing,
    /// The device has it.
    Device,
    /// The end of a hold.
    Scheduler,
    /// A user event.
    Program,
    /// Work on another device.
    OtherUnit,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct QueueState {
    /// The program's handle for it.
    pub handle: u64,
    /// Commands not known to have ended. With no rival and no watcher, all since the queue was last seen empty.
    pub pending: u32,
    pub waits_for: Wait,
}

impl Annex {
    /// To be called by a new owner before it publishes.
    pub fn reset(&self, device_name: &str) {
        self.fields
            .iter()
            .chain(self.queues.as_flattened())
            .chain([&self.changes, &self.addressee])
            .for_each(|word| word.store(0, Relaxed));
        self.sent.store(0, Relaxed);
        self.device_name.set(device_name);
    }

    /// Untrusted text.
    pub fn device_name(&self) -> String {
        self.device_name.get()
    }

    /// Returns the count that answers it.
    pub fn send(&self, addressee: u64, request: &Request) -> u32 {
        self.addressee.store(addressee, SeqCst);
        let Request { priority, share, cap, deadline, paused, list_queues } = *request;
        let priority = priority.map(|priority| u64::from(priority as u32));
        let values = [
            priority,
            share.map(u64::from),
            cap.map(u64::from),
            deadline,
            paused.map(u64::from),
            list_queues.then_some(1),
        ];
        for (field, value) in self.fields.iter().zip(values) {
            value.inspect(|value| field.store(GIVEN | value, SeqCst));
        }
        self.sent.fetch_add(1, SeqCst).wrapping_add(1)
    }

    /// `None` if nothing has been sent to `unit`.
    pub fn sent_to(&self, unit: u64) -> Option<u32> {
        Some(self.sent.load(SeqCst)).filter(|_| self.addressee.load(SeqCst) == unit)
    }

    /// All that has been asked since the last call.
    pub fn take(&self) -> Request {
        let [priority, share, cap, deadline, paused, list_queues] = self.fields.each_ref().map(take);
        Request {
            priority: priority.map(|priority| (priority as i32).clamp(NEVER_RUNS, 255)),
            share: share.map(|share| share.min(100) as u8),
            cap: cap.map(|cap| cap.clamp(1, 100) as u8),
            deadline: deadline.map(|deadline| deadline.min(DAY)),
            paused: paused.map(|paused| paused != 0),
            list_queues: list_queues.is_some(),
        }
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

    pub fn list_queues(&self, queues: &[QueueState]) {
        for (index, [handle, rest]) in self.queues.iter().enumerate() {
            let queue = queues.get(index);
            handle.store(queue.map_or(0, |queue| queue.handle), Relaxed);
            rest.store(
                queue.map_or(0, |queue| u64::from(queue.pending) << 8 | (queue.waits_for as u64 + 1)),
                Relaxed,
            );
        }
    }

    pub fn queues(&self) -> Vec<QueueState> {
        const WAITS: [Wait; 5] =
            [Wait::Nothing, Wait::Device, Wait::Scheduler, Wait::Program, Wait::OtherUnit];
        let read = |[handle, rest]: &[AtomicU64; 2]| {
            let rest = rest.load(Relaxed);
            let waits_for = *WAITS.get(usize::from(rest as u8).checked_sub(1)?)?;
            Some(QueueState { handle: handle.load(Relaxed), pending: (rest >> 8) as u32, waits_for })
        };
        self.queues.iter().filter_map(read).collect()
    }
}
