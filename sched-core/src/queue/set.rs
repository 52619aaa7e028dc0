//! The queues of one process on one device.
//!
//! A program may have thousands, of which few are in use. Each has a bit, which it sets without a lock whenever it
//! changes, and which the watcher clears once it is empty. Only queues whose bit is set are looked at.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;

use slab::Slab;

use super::active::ActiveBit;
use super::link::Link;
use super::xqueue::XQueue;
use crate::backend::HwQueue;
use crate::model::Limits;

#[derive(Default)]
pub(crate) struct QueueSet {
    /// By each queue's index.
    items: Slab<Item>,
    /// One word for each 64 indices. They are never freed.
    active: Vec<&'static AtomicU64>,
}

struct Item {
    queue: Arc<XQueue>,
    /// How many of its commands have been added to a link's count.
    counted: u64,
}

impl Item {
    fn count_commands(&mut self) {
        let commands = self.queue.commands();
        let new = commands - std::mem::replace(&mut self.counted, commands);
        if new > 0 {
            self.queue.link().commands.fetch_add(new, SeqCst);
        }
    }
}

/// Whether its back end has let go of a queue of the set.
fn is_released(queue: &Arc<XQueue>) -> bool {
    Arc::strong_count(queue) == 1
}

fn active_indices(words: &[&AtomicU64]) -> impl Iterator<Item = usize> {
    words.iter().enumerate().flat_map(|(position, word)| {
        let without_lowest = |bits: &u64| Some(bits & bits.wrapping_sub(1));
        let rests =
            std::iter::successors(Some(word.load(SeqCst)), without_lowest).take_while(|bits| *bits != 0);
        rests.map(move |bits| 64 * position + bits.trailing_zeros() as usize)
    })
}

impl QueueSet {
    pub fn len(&self) -> usize {
        self.items.len()
    }

    pub fn add(
        &mut self,
        link: &'static Link,
        native: Arc<dyn HwQueue>,
        limits: Option<Limits>,
    ) -> Arc<XQueue> {
        let index = self.items.vacant_key();
        if index / 64 == self.active.len() {
            self.active.push(Box::leak(Box::default()));
        }
        let queue =
            Arc::new(XQueue::new(link, ActiveBit { index, active: self.active[index / 64] }, native, limits));
        queue.set_gates(!link.are_gates_closed.load(SeqCst));
        link.queues.fetch_add(1, SeqCst);
        self.items.insert(Item { queue: queue.clone(), counted: 0 });
        queue
    }

    pub fn get(&self, index: usize) -> Option<&Arc<XQueue>> {
        Some(&self.items.get(index)?.queue)
    }

    pub fn all(&self) -> impl Iterator<Item = &Arc<XQueue>> {
        self.items.iter().map(|(_, item)| &item.queue)
    }

    /// Those that their back end has not let go of.
    pub fn live(&self) -> impl Iterator<Item = &Arc<XQueue>> {
        self.all().filter(|queue| !is_released(queue))
    }

    /// All that have work or may soon have, and perhaps some others.
    pub fn active(&self) -> impl Iterator<Item = &Arc<XQueue>> {
        active_indices(&self.active).filter_map(|index| self.get(index))
    }

    /// Brings the links' counts of commands up to date. It does not allocate.
    pub fn count_commands(&mut self) {
        for index in active_indices(&self.active) {
            self.items.get_mut(index).into_iter().for_each(Item::count_commands);
        }
    }

    /// Clears the bits of the queues that are empty and, if asked to, of those whose commands are all parked.
    /// Says whether there were any of the latter.
    pub fn forget_quiet(&mut self, with_parked: bool) -> bool {
        let is_quiet = |queue: &XQueue| queue.is_empty() || (with_parked && queue.is_dormant());
        let mut has_parked = false;
        for index in active_indices(&self.active) {
            let Some(item) = self.items.get_mut(index).filter(|item| is_quiet(&item.queue)) else {
                continue;
            };
            item.queue.position.set_quiet();
            // A change that came just before may have found the bit set.
            item.count_commands();
            if !is_quiet(&item.queue) {
                item.queue.position.set_active();
            }
            has_parked |= !item.queue.is_empty();
        }
        has_parked
    }

    /// Sets the bits of all queues that are not empty.
    pub fn recall_parked(&self) {
        self.all().filter(|queue| !queue.is_empty()).for_each(|queue| queue.position.set_active());
    }

    /// Takes out the queues that are empty and that their back end has let go of. Dropping them may call the driver.
    pub fn purge(&mut self) -> Vec<Arc<XQueue>> {
        let mut gone = Vec::new();
        self.items.retain(|_, item| {
            let is_gone = is_released(&item.queue) && item.queue.is_empty();
            if is_gone {
                item.count_commands();
                item.queue.position.set_quiet();
                item.queue.link().queues.fetch_sub(1, SeqCst);
                gone.push(item.queue.clone());
            }
            !is_gone
        });
        gone
    }

    /// The commands that `queue` has had stay on the account of its former link.
    pub fn relink(&mut self, queue: &XQueue, link: &'static Link) {
        self.items[queue.position.index].count_commands();
        queue.link().queues.fetch_sub(1, SeqCst);
        link.queues.fetch_add(1, SeqCst);
        queue.set_gates(!link.are_gates_closed.load(SeqCst));
        queue.set_link(link);
        link.has_submitted.fetch_or(queue.is_on_device(), SeqCst);
    }

    /// Opens or closes the switched gates of the queues of each link.
    pub fn set_gates<'a>(&mut self, links: impl Iterator<Item = (&'a Link, bool)>) {
        let mut has_changed = [false; 256];
        for (link, open) in links.filter(|(link, open)| link.are_gates_closed.load(SeqCst) == *open) {
            link.are_gates_closed.store(!open, SeqCst);
            has_changed[usize::from(link.number)] = true;
        }
        if has_changed.contains(&true) {
            for queue in self.all().filter(|queue| has_changed[usize::from(queue.link().number)]) {
                queue.set_gates(!queue.link().are_gates_closed.load(SeqCst));
            }
        }
    }
}
