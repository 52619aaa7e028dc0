//! The lists of queues that a process writes when its mail asks for them, before it answers.
//!
//! A page is written between two counts of `edition`. A reader that finds another's page, or one that changed under
//! it, asks again.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use crate::model::{Listed, QueueState, Wait};

/// The most queues that are listed as a unit's busiest.
const BUSIEST: usize = 16;
const PAGE: usize = 32;
const DEVICE: u64 = (1 << 48) - 1;

/// All zeros is empty lists, and every bit pattern is safe to read.
#[repr(C)]
pub struct Lists {
    busiest: [[AtomicU64; 2]; BUSIEST],
    /// Odd while the page is being written.
    edition: AtomicU64,
    /// The handle after which the page begins.
    cursor: AtomicU64,
    page: [[AtomicU64; 3]; PAGE],
}

assert_layout!(Lists, 1040: busiest 0, edition 256, cursor 264, page 272);

impl Lists {
    pub(super) fn reset(&self) {
        self.busiest.as_flattened().iter().chain([&self.edition]).for_each(|word| word.store(0, SeqCst));
    }

    pub fn write_busiest(&self, mut queues: Vec<QueueState>) {
        queues.sort_by_key(|queue| std::cmp::Reverse(queue.pending));
        for (index, [handle, rest]) in self.busiest.iter().enumerate() {
            let queue = queues.get(index);
            handle.store(queue.map_or(0, |queue| queue.handle), Relaxed);
            rest.store(
                queue.map_or(0, |queue| u64::from(queue.pending) << 8 | (queue.waits_for as u64 + 1)),
                Relaxed,
            );
        }
    }

    pub(super) fn busiest(&self) -> Vec<QueueState> {
        const WAITS: [Wait; 5] =
            [Wait::Nothing, Wait::Device, Wait::Scheduler, Wait::Program, Wait::OtherUnit];
        let read = |[handle, rest]: &[AtomicU64; 2]| {
            let rest = rest.load(Relaxed);
            let waits_for = *WAITS.get(usize::from(rest as u8).checked_sub(1)?)?;
            Some(QueueState { handle: handle.load(Relaxed), pending: (rest >> 8) as u32, waits_for })
        };
        self.busiest.iter().filter_map(read).collect()
    }

    pub fn write_page(&self, cursor: u64, mut queues: Vec<Listed>) {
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
