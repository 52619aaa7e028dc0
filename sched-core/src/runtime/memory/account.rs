//! One process's account of one device, as back ends use it.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard};

use super::books::{Books, Counted, less_slack};
use super::messages;
use super::room::{Bound, Pending};
use crate::model::time::{MICROSECOND, Nanos};
use crate::model::{Allowance, DeviceId, JobId, Size, SwapTerms};
use crate::os::clock;
use crate::os::sync::lock;
use crate::plan::swap::{left_by_owners, obtainable};
use crate::table::Table;

/// How often a claim is made while only others are in its way, which may yet fail or step back. That takes some 10 ms. It
/// must be brief, since they may be waiting for a lock of the driver's that this thread has.
const MOST_TRIES: usize = 64;

/// Asks the driver how much of the device is free; `None` if it cannot tell. No lock of ours is held meanwhile.
pub type Gauge<'a> = &'a dyn Fn() -> Option<u64>;

/// A device's memory, as a driver tells it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Capacity {
    pub total: u64,
    pub free: u64,
}

/// An account at one moment, in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MemoryState {
    pub device: DeviceId,
    /// The device's; zero while that is not known.
    pub total: u64,
    pub held: u64,
    pub held_by_job: u64,
    /// These three are the job's.
    pub peak: u64,
    pub limit: Option<u64>,
    pub reserve: u64,
}

pub struct MemoryAccount {
    device: DeviceId,
    device_name: String,
    pub(super) books: Mutex<Books>,
    /// Whether it has a reserve of which nobody has said yet whether it can be met.
    has_new_reserve: AtomicBool,
}

/// Memory that the driver is allocating or freeing. Nobody else can count on it until this is dropped.
#[must_use]
pub struct Claim {
    account: &'static MemoryAccount,
    bytes: u64,
}

impl MemoryAccount {
    pub(crate) fn new(device: DeviceId, name: &str, allowance: Allowance) -> Self {
        Self {
            device,
            device_name: name.into(),
            books: Books::new(device, allowance).into(),
            has_new_reserve: false.into(),
        }
    }

    /// One that only serves for [`Self::capacity`].
    pub(crate) fn visiting(
        device: DeviceId,
        job: JobId,
        (allowance, terms): (Allowance, SwapTerms),
        table: Option<Arc<Table>>,
    ) -> Self {
        let new = Self::new(device, "", allowance);
        let mut books = lock(&new.books);
        (books.job.0, books.table, books.swap.terms) = (job, table, terms);
        drop(books);
        new
    }

    pub fn device(&self) -> DeviceId {
        self.device
    }

    pub(crate) fn device_name(&self) -> &str {
        &self.device_name
    }

    /// Says whether it was unknown.
    pub(crate) fn learn_total(&self, total: u64) -> bool {
        let mut books = lock(&self.books);
        let is_new = books.total == 0;
        if is_new {
            books.total = total.min(Size::MOST_BYTES);
            books.open();
        }
        is_new
    }

    /// To be called at each decision, with the slot of the main unit.
    pub(crate) fn follow(
        &self,
        table: &Arc<Table>,
        slot: usize,
        job: (JobId, Nanos),
        (allowance, terms): (Allowance, SwapTerms),
    ) {
        let mut books = lock(&self.books);
        let terms = SwapTerms {
            is_on: books.is_swappable,
            is_sent_out: terms.is_sent_out && books.is_swappable,
            ..terms
        };
        let has_new_terms = std::mem::replace(&mut books.swap.terms, terms) != terms;
        let is_in_place = books.slot == Some(slot) && table.holding(slot).job_on(self.device) == Some(job.0);
        if !is_in_place || (books.job, books.allowance) != (job, allowance) {
            let is_first = books.job.0 != job.0;
            let reservation = table.reservation(job.0).filter(|_| is_first);
            let total = if books.total == 0 { Size::MOST_BYTES } else { books.total };
            if is_first || allowance.reserve(total) > books.allowance.reserve(total) {
                books.reserved_at = reservation.map_or_else(clock::now, |it| it.reserved_at());
                self.has_new_reserve.store(!reservation.is_some_and(|it| it.is_told()), Relaxed);
            }
            books.detach();
            books.peak = if is_first { 0 } else { books.peak };
            (books.table, books.slot, books.job, books.allowance) =
                (Some(table.clone()), Some(slot), job, allowance);
            books.open();
        } else if has_new_terms {
            books.publish_swap();
        }
        if books.total > 0 && std::mem::replace(&mut books.told.ceilings, allowance) != allowance {
            allowance.excesses(books.total).for_each(|excess| log::warn!("{excess}"));
        }
    }

    /// Lets go of the table. The limit then holds for this process alone, and nobody could resume it.
    pub(crate) fn detach(&self) {
        let mut books = lock(&self.books);
        (books.swap.terms.is_sent_out, books.swap.terms.is_paused) = (false, false);
        books.detach();
    }

    /// The most that the job has held at once.
    pub fn peak(&self) -> u64 {
        lock(&self.books).peak()
    }

    /// What the process and its job have of the device now.
    pub fn state(&self) -> MemoryState {
        let mut books = lock(&self.books);
        books.find_tenants(true);
        MemoryState {
            device: self.device,
            total: books.total,
            held: books.held(),
            held_by_job: books.of_job(Pending::AsFree),
            peak: books.peak(),
            limit: books.limit(),
            reserve: books.allowance.reserve(books.total),
        }
    }

    /// Whether the driver's own requests are heard, and cover all that the program has asked for.
    pub fn is_heard(&self) -> bool {
        let [asked, heard, _] = lock(&self.books).present();
        heard > 0 && heard >= asked
    }

    /// What counts already and is yet to be heard of, as when a driver gets a buffer's memory at its first use. A request
    /// of the driver's needs no claim for so much.
    pub fn unheard(&self) -> u64 {
        let [asked, heard, _] = lock(&self.books).present();
        asked.saturating_sub(heard)
    }

    /// For the [`Gauge`] of a driver that gets memory only at its first use, and until then says that it is `free`.
    pub fn lower_to_unheld(&self, free: u64) -> u64 {
        let books = lock(&self.books);
        free.min(books.total.saturating_sub(books.of_members(Pending::AsFree)))
    }

    /// The books, with all that [`Books::rooms`] needs brought up to date.
    pub(super) fn prepared<'a>(
        &'a self,
        mut books: MutexGuard<'a, Books>,
        gauge: Gauge,
    ) -> MutexGuard<'a, Books> {
        /// A busy neighbour may leave no moment without doubt.
        const MOST_MEASURES: usize = 3;
        books.look();
        for _ in 0..if books.wants_measure() { MOST_MEASURES } else { 0 } {
            let before = books.begin_measure();
            drop(books);
            let free = gauge();
            books = lock(&self.books);
            if free.is_none_or(|free| books.end_measure(before, free)) {
                break;
            }
            books.look();
        }
        books
    }

    /// To be called before the driver may make claims of its own, from where it cannot be asked.
    pub fn prepare(&self, gauge: Gauge) {
        drop(self.prepared(lock(&self.books), gauge));
    }

    /// `None` if the job may not have `bytes` more, which the program is then told.
    pub fn claim(&'static self, bytes: u64, gauge: Gauge) -> Option<Claim> {
        self.try_claim(bytes, gauge).map_err(|bound| self.explain(bytes, Some(bound), gauge)).ok()
    }

    /// The same in silence, for a caller that [explains](Self::explain) it if the driver finds no other way.
    pub fn try_claim(&'static self, bytes: u64, gauge: Gauge) -> Result<Claim, Bound> {
        self.try_claim_for(bytes, false, gauge)
    }

    /// The limit does not refuse memory that `is_back` from the host.
    pub fn try_claim_for(&'static self, bytes: u64, is_back: bool, gauge: Gauge) -> Result<Claim, Bound> {
        let (bytes, mut tries) = (bytes.min(Size::MOST_BYTES), 0);
        let lacks = |books: &Books, pending| books.bound(pending, bytes, is_back);
        loop {
            let mut books = self.prepared(lock(&self.books), gauge);
            books.pending += bytes;
            books.publish();
            // Only after that, so that a process which has just joined sees the claim or is seen.
            books.look();
            let Some(bound) = lacks(&books, Pending::AsHeld) else {
                return Ok(Claim { account: self, bytes });
            };
            let is_certain = lacks(&books, Pending::AsFree);
            books.pending -= bytes;
            books.publish();
            tries += 1;
            if tries == 1 {
                // No refusal rests on a dead process, or on an old figure.
                books.find_tenants(true);
            } else if is_certain.is_some() || tries == MOST_TRIES {
                return Err(is_certain.unwrap_or(bound));
            } else {
                drop(books);
                // Two claims that have stepped back for each other must not come back together.
                clock::sleep(clock::now() % (200 * MICROSECOND));
            }
        }
    }

    /// Counts memory that the process has got with no claim.
    pub fn add(&self, counted: Counted, bytes: u64) {
        self.settle(counted, bytes, 0);
    }

    fn settle(&self, counted: Counted, bytes: u64, claimed: u64) {
        let mut books = lock(&self.books);
        books.counted[counted as usize] += bytes;
        books.pending -= claimed;
        books.publish();
        books.note_peak();
    }

    /// To be called before the driver frees memory. The result is dropped after that, or settled if it has failed.
    pub fn release(&'static self, counted: Counted, bytes: u64) -> Claim {
        let mut books = lock(&self.books);
        let before = books.held();
        books.counted[counted as usize] = books.counted[counted as usize].saturating_sub(bytes);
        let bytes = before - books.held();
        books.pending += bytes;
        books.publish();
        Claim { account: self, bytes }
    }

    /// Tells the program why it does not get `bytes`, which is zero if the size is not known. With no `bound`, the driver
    /// has had no memory.
    pub fn explain(&self, bytes: u64, bound: Option<Bound>, gauge: Gauge) {
        let mut books = lock(&self.books);
        let limit = books.limit();
        if books.told.is_news(bound, limit) {
            drop(books);
            let free = gauge();
            let books = lock(&self.books);
            let census = books.census(free);
            let of_swap = if Bound::yields_to_swap(bound) { books.of_swap(&census) } else { String::new() };
            drop(books);
            messages::out_of_memory(&self.device_name, bytes, bound, limit, &census, &of_swap);
        }
    }

    /// Says once if a new reserve of the job's cannot be met now. Unless this `is_final`, a driver that cannot be asked yet
    /// is asked again at the next call.
    pub fn check_reserve(&self, gauge: Gauge, is_final: bool) {
        if !(self.has_new_reserve.load(Relaxed) && self.has_new_reserve.swap(false, Relaxed)) {
            return;
        }
        let books = lock(&self.books);
        let (job, reserve) = (books.job.0, books.allowance.reserve(books.total));
        drop(books);
        if reserve > 0 {
            let free = gauge();
            let census = lock(&self.books).census(free);
            match census.unmet_reserve(job, &self.device_name) {
                Some(sentence) => log::warn!("{sentence}"),
                None => _ = self.has_new_reserve.fetch_or(free.is_none() && !is_final, Relaxed),
            }
        }
    }

    /// What the process is to be told for the driver's figures; `None` if those are right for it. Where the driver cannot
    /// tell what is free, give the total. Beside a reserve `gauge` asks it again, at a known moment.
    pub fn capacity(&self, real: Capacity, gauge: Gauge) -> Option<Capacity> {
        let mut books = lock(&self.books);
        if books.total == 0 {
            books.total = real.total.min(Size::MOST_BYTES);
            books.open();
        }
        books.look();
        let away = books.swap.stock.away;
        if books.limit().is_none() && !books.has_reserves() && !books.has_swappers && away == 0 {
            return None;
        }
        // The driver's figure makes up for the dead that still count.
        let (has_figure, kept) = (real.free < real.total, books.outside);
        books.find_tenants(!has_figure);
        let mut books = self.prepared(books, if has_figure { gauge } else { &|| None });
        let ([by_limit, by_reserves], now) = (books.shown_rooms(kept), clock::now());
        let (own, others) = if books.has_swappers { books.occupants(true, now) } else { Default::default() };
        let more = obtainable(&own, own.swap.terms.is_on, &others, now);
        let unreserved = real.free.min(by_reserves.unwrap_or(u64::MAX));
        let by_owners =
            left_by_owners(&own, unreserved, &others, now).filter(|_| !own.swap.terms.is_on).map(less_slack);
        let free = (unreserved + more).saturating_sub(away).min(by_owners.unwrap_or(u64::MAX));
        let total = books.limit().map_or(real.total, |limit| limit.min(real.total));
        let is_changed = by_limit.or(by_reserves).or(by_owners).is_some() || more + away > 0;
        is_changed.then_some(Capacity { total, free: free.min(by_limit.unwrap_or(total)).min(total) })
    }
}

impl Claim {
    /// The process now holds `bytes`, which need not be what was claimed.
    pub fn settle(mut self, counted: Counted, bytes: u64) {
        self.account.settle(counted, bytes, std::mem::take(&mut self.bytes));
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        if self.bytes > 0 {
            let mut books = lock(&self.account.books);
            books.pending -= self.bytes;
            books.publish();
        }
    }
}
