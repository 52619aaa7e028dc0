//! The part of an account that swap reads and writes.

use super::account::{Gauge, MemoryAccount};
use super::books::less_slack;
use super::room::Pending;
use crate::model::time::Nanos;
use crate::model::{Census, Occupant, Stock, Swap};
use crate::os::clock;
use crate::os::sync::lock;
use crate::plan::swap::left_by_owners;

impl MemoryAccount {
    pub fn total(&self) -> u64 {
        lock(&self.books).total
    }

    /// To be called by a back end whenever it has changed.
    pub fn set_stock(&self, stock: Stock) {
        let mut books = lock(&self.books);
        books.swap.stock = stock;
        books.publish();
        books.publish_swap();
    }

    /// Tells the others that it has memory to give.
    pub(crate) fn make_swappable(&self) {
        let mut books = lock(&self.books);
        (books.is_swappable, books.swap.terms.is_on) = (true, true);
        books.open();
    }

    pub(crate) fn swap(&self) -> Swap {
        lock(&self.books).swap
    }

    pub(crate) fn change_swap<T>(&self, change: impl FnOnce(&mut Swap) -> T) -> T {
        let mut books = lock(&self.books);
        let result = change(&mut books.swap);
        books.publish_swap();
        result
    }

    /// Whether the table can be touched.
    pub(crate) fn is_sound(&self) -> bool {
        lock(&self.books).table.as_ref().is_none_or(|table| table.is_whole())
    }

    /// Whether any other process may have memory to give.
    pub fn has_swappers(&self) -> bool {
        let mut books = lock(&self.books);
        books.look();
        books.has_swappers
    }

    /// This process, and the others that want room, or if `with_givers` have the setting.
    pub(crate) fn occupants(&self, with_givers: bool, now: Nanos) -> (Occupant, Vec<Occupant>) {
        lock(&self.books).occupants(with_givers, now)
    }

    /// Whether another process is getting room on the device.
    pub(crate) fn is_serving_another(&self, now: Nanos) -> bool {
        self.occupants(false, now)
            .1
            .iter()
            .any(|asker| asker.swap.wish.is_some_and(|wish| wish.delay.is_none()))
    }

    /// What is free of the device, and not reserved for others.
    pub(crate) fn unreserved_free(&self, gauge: Gauge) -> Option<u64> {
        let free = gauge()?;
        let [_, by_reserves] = self.prepared(lock(&self.books), gauge).rooms(Pending::AsFree, 0);
        Some(free.min(by_reserves.unwrap_or(free)))
    }

    /// The most that it may take for memory that cannot move, if it must leave room for a process that is out.
    pub fn left_by_owners(&self, gauge: Gauge) -> Option<u64> {
        let mut books = lock(&self.books);
        books.look();
        let is_any_out = books.has_swappers && books.table.as_ref()?.is_any_out(books.device, books.slot);
        let now = is_any_out.then(clock::now)?;
        let (own, others) = books.occupants(true, now);
        drop(books);
        left_by_owners(&own, self.unreserved_free(gauge)?, &others, now).map(less_slack)
    }

    /// With a sentence on why swap makes no room.
    pub(crate) fn census(&self, free: Option<u64>) -> (Census, String) {
        let books = lock(&self.books);
        let census = books.census(free);
        let of_swap = books.of_swap(&census);
        (census, of_swap)
    }

    /// Wakes the agent of the process that has the holding in `slot`.
    pub(crate) fn wake_holder(&self, slot: usize, now: Nanos) {
        let Some(table) = &lock(&self.books).table else { return };
        table.slot(slot).and_then(|slot| slot.read(now)).inspect(|entry| table.wake(entry.agent_slot));
    }
}
