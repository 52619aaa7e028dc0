//! What a process keeps in the table about its single queues, for `xserver`: their list, and a mailbox.
//!
//! Both go with a request to the [`super::Annex`] of the same slot, whose answer says that they have been seen to.
//! List:    a reader names a handle, and the owner writes the page of queues after it, between two counts of
//!          `edition`. A reader that finds another's page, or one that changed under it, asks again.
//! Mailbox: each field names its own queue, so two senders never get mixed up.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;

use super::annex::{GIVEN, Text, take};
use crate::backend::Level;
use crate::scheduler::SERIAL_BITS;

const PAGE: usize = 32;

/// All zeros is an empty roster, and every bit pattern is safe to read.
#[repr(C, align(1024))]
pub struct Roster {
    /// As in the annex: the fields of [`QueueRequest`], each with the low bits of a handle above its value.
    fields: [AtomicU64; 5],
    wanted: AtomicU64,
    /// Odd while the page is being written.
    edition: AtomicU64,
    cursor: AtomicU64,
    page: [[AtomicU64; 3]; PAGE],
    name: Text<192>,
}

assert_layout!(Roster, 1024: fields 0, wanted 40, edition 48, cursor 56, page 64, name 832);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Listed {
    /// Its `XQueueHandle`; never zero.
    pub handle: u64,
    /// In the observer's PID namespace; 0 for a process that has no pid there.
    pub pid: u32,
    pub(crate) slot: usize,
    /// See [`crate::backend::HwQueue::address`].
    pub device: u64,
    pub level: u8,
    pub threshold: u32,
    pub batch_size: u32,
    pub ready: bool,
    /// By its program, or by the scheduler.
    pub suspended: bool,
}

/// What is asked of one queue. What is `None` stays as it is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct QueueRequest {
    pub priority: Option<i32>,
    pub share: Option<u8>,
    pub level: Option<Level>,
    pub threshold: Option<u32>,
    pub batch_size: Option<u32>,
}

const DEVICE: u64 = (1 << 48) - 1;
const SERIAL: u64 = (1 << SERIAL_BITS) - 1;

impl Roster {
    /// To be called by a new owner before it publishes.
    pub fn reset(&self, name: &str) {
        self.fields.iter().chain([&self.wanted, &self.edition]).for_each(|word| word.store(0, SeqCst));
        self.name.set(name);
    }

    pub(super) fn name(&self) -> String {
        self.name.get()
    }

    pub(super) fn send(&self, handle: u64, request: &QueueRequest) {
        let QueueRequest { priority, share, level, threshold, batch_size } = *request;
        let (priority, level) = (priority.map(i32::cast_unsigned), level.map(|level| level as u32));
        for (field, value) in
            self.fields.iter().zip([priority, share.map(u32::from), level, threshold, batch_size])
        {
            value.inspect(|value| field.store(GIVEN | (handle & SERIAL) << 32 | u64::from(*value), SeqCst));
        }
    }

    /// Empties the mailbox. The result gives what has been asked of the queue with a handle; `None` if there was no mail.
    pub fn take(&self) -> Option<impl Fn(u64) -> QueueRequest + use<>> {
        let words = self.fields.each_ref().map(take);
        words.iter().any(Option::is_some).then_some(move |handle: u64| {
            let value =
                |word: Option<u64>| word.filter(|word| word >> 32 == handle & SERIAL).map(|word| word as u32);
            let [priority, share, level, threshold, batch_size] = words.map(value);
            QueueRequest {
                priority: priority.map(|priority| priority.cast_signed().clamp(-255, 255)),
                share: share.map(|share| share.min(100) as u8),
                level: level.and_then(|level| Level::from_number(level.into())),
                threshold: threshold.filter(|count| *count > 0),
                batch_size: batch_size.filter(|count| *count > 0),
            }
        })
    }

    pub(super) fn ask_for_page(&self, cursor: u64) {
        self.wanted.store(GIVEN | cursor, SeqCst);
    }

    /// Writes a page of `queues`, if one is wanted.
    pub fn serve_page(&self, queues: impl FnOnce() -> Vec<Listed>) {
        let Some(cursor) = take(&self.wanted) else { return };
        let mut queues = queues();
        queues.retain(|queue| queue.handle > cursor);
        queues.sort_by_key(|queue| queue.handle);
        let edition = self.edition.fetch_or(1, SeqCst) | 1;
        self.cursor.store(cursor, SeqCst);
        for (index, places) in self.page.iter().enumerate() {
            let queue = queues.get(index).copied().unwrap_or_default();
            let flags =
                u64::from(queue.level) << 2 | u64::from(queue.ready) << 1 | u64::from(queue.suspended);
            let limits = u64::from(queue.threshold) << 32 | u64::from(queue.batch_size);
            let words = [queue.handle, flags << 48 | queue.device & DEVICE, limits];
            places.iter().zip(words).for_each(|(place, word)| place.store(word, SeqCst));
        }
        self.edition.store(edition.wrapping_add(1), SeqCst);
    }

    /// The queues after `cursor`, and whether there may be more; `None` if that is not what the page has.
    pub(super) fn page(&self, cursor: u64) -> Option<(Vec<Listed>, bool)> {
        let edition = self.edition.load(SeqCst);
        let is_ours = edition != 0 && edition.is_multiple_of(2) && self.cursor.load(SeqCst) == cursor;
        let read = |places: &[AtomicU64; 3]| {
            let [handle, device, limits] = places.each_ref().map(|place| place.load(SeqCst));
            (handle > cursor).then_some(Listed {
                handle,
                device: device & DEVICE,
                level: (device >> 50 & 3) as u8,
                threshold: (limits >> 32) as u32,
                batch_size: limits as u32,
                ready: device >> 49 & 1 != 0,
                suspended: device >> 48 & 1 != 0,
                ..Listed::default()
            })
        };
        let page: Vec<_> = self.page.iter().map_while(read).collect();
        let has_more = page.len() == PAGE;
        (is_ours && self.edition.load(SeqCst) == edition).then_some((page, has_more))
    }
}
