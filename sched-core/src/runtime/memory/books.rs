//! All that lies under an account's lock: its amounts, its place in the table, and what it has last seen of the others.

use std::sync::Arc;

use super::messages::Told;
use super::room::{Bound, Pending, Tenants};
use crate::model::time::{MILLISECOND, Nanos, SECOND};
use crate::model::{Allowance, Census, DeviceId, Holder, Job, JobId, Memory, Occupant, Size, Swap};
use crate::os::clock;
use crate::plan::swap::withholder;
use crate::table::{Amounts, Table};

/// For so long a process that has been killed may still count, where that refuses nobody.
const TENANTS_PERIOD: Nanos = 50 * MILLISECOND;
/// How long a figure of the driver's is used, and how long if no newer one can be had.
const MEASURE_PERIOD: Nanos = 10 * MILLISECOND;
const MEASURE_LIFE: Nanos = SECOND;

/// Memory that is heard of comes in multiples of this.
pub const HEARD_STEP: u64 = 2 << 20;

/// The driver does not give away its last page.
pub(super) fn less_slack(room: u64) -> u64 {
    room.saturating_sub(HEARD_STEP)
}

/// How a back end has learned of some memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Counted {
    /// From the program's call.
    Asked,
    /// From the driver's own request to the kernel. That includes all that was asked for, once the driver has got it.
    Heard,
    /// From the program's call, and never heard of.
    Managed,
}

/// The members' accounts as they were when the driver was asked.
pub(super) struct Measure {
    changes: Option<u64>,
    released: u64,
    held: u64,
    most: u64,
}

#[derive(Default)]
pub(super) struct Books {
    pub device: DeviceId,
    pub total: u64,
    /// With the moment at which it began.
    pub job: (JobId, Nanos),
    pub allowance: Allowance,
    pub reserved_at: Nanos,
    /// In the order of [`Counted`].
    pub counted: [u64; 3],
    pub pending: u64,
    pub peak: u64,
    pub table: Option<Arc<Table>>,
    /// `None` for a process that only asks.
    pub slot: Option<usize>,
    tenants: Tenants,
    /// The table's count of changes when `tenants` were found, and the time.
    seen: Option<(u64, Nanos)>,
    /// What the driver has handed out beyond the members' accounts, and when. Managed memory can make it negative.
    pub outside: (i64, Nanos),
    /// Whether `outside` goes with `tenants`.
    is_measured: bool,
    pub told: Told,
    pub swap: Swap,
    /// Whether a back end can move its memory.
    pub is_swappable: bool,
    /// Whether another process may have memory to give. It goes with `tenants`.
    pub has_swappers: bool,
}

impl Books {
    pub fn new(device: DeviceId, allowance: Allowance) -> Self {
        Self { device, allowance, ..Self::default() }
    }

    /// What is on the device, in the order of [`Counted`].
    pub fn present(&self) -> [u64; 3] {
        let [asked, heard, managed] = self.counted;
        [asked.saturating_sub(self.swap.stock.away), heard, managed]
    }

    pub fn held(&self) -> u64 {
        let [asked, heard, managed] = self.present();
        asked.max(heard) + managed
    }

    pub fn limit(&self) -> Option<u64> {
        self.allowance.limit(self.total).filter(|_| self.total > 0)
    }

    fn own(&self) -> Amounts {
        Amounts { held: self.held(), most: self.held() + self.pending }
    }

    fn of_slot(&self, slot: usize, pending: Pending) -> u64 {
        self.table.as_ref().map_or(0, |table| pending.count(table.holding(slot).amounts()))
    }

    pub fn of_job(&self, pending: Pending) -> u64 {
        pending.count(self.own())
            + self.tenants.mates.iter().map(|slot| self.of_slot(*slot, pending)).sum::<u64>()
    }

    /// What the job has on the host.
    pub fn away_of_job(&self) -> u64 {
        let of_slot = |slot: &usize| self.table.as_ref().map_or(0, |table| table.holding(*slot).away());
        self.swap.stock.away + self.tenants.mates.iter().map(of_slot).sum::<u64>()
    }

    /// What all members hold. It is right only if [`Self::has_reserves`].
    pub fn of_members(&self, pending: Pending) -> u64 {
        let others = self.tenants.others.iter().flat_map(|tenant| &tenant.slots);
        self.of_job(pending) + others.map(|slot| self.of_slot(*slot, pending)).sum::<u64>()
    }

    /// Grows by what the members free, and wraps. It is right where [`Self::of_members`] is.
    fn released(&self) -> u64 {
        let others = self.tenants.others.iter().flat_map(|tenant| &tenant.slots);
        let slots = self.slot.iter().chain(&self.tenants.mates).chain(others);
        let of_slot = |slot: &usize| self.table.as_ref().map_or(0, |table| table.holding(*slot).released());
        slots.map(of_slot).fold(0, u64::wrapping_add)
    }

    /// To be called before the driver is asked what is free.
    pub fn begin_measure(&self) -> Measure {
        let changes = self.seen.map(|(changes, _)| changes);
        let released = self.released();
        Measure {
            changes,
            released,
            held: self.of_members(Pending::AsFree),
            most: self.of_members(Pending::AsHeld),
        }
    }

    pub fn publish(&self) {
        if let Some((table, slot)) = self.table.as_ref().zip(self.slot) {
            let managed = self.counted[Counted::Managed as usize];
            table.holding(slot).set_amounts(self.own(), managed, self.swap.stock.away);
        }
    }

    pub fn publish_swap(&self) {
        self.table.as_ref().zip(self.slot).inspect(|(table, slot)| table.swap(*slot).write(&self.swap));
    }

    /// Writes the whole holding, for whose other parts the others then look again.
    pub fn open(&mut self) {
        let Some((table, slot)) = self.table.as_ref().zip(self.slot) else { return };
        let Self { total, allowance, reserved_at, .. } = *self;
        self.publish();
        self.publish_swap();
        table.note_use(self.job.0, self.device);
        table.open_holding(
            slot,
            self.job,
            self.device,
            &Memory { held: 0, peak: self.peak, total, allowance, reserved_at },
        );
        self.note_peak();
    }

    pub fn detach(&mut self) {
        if self.table.as_ref().is_some_and(|table| table.is_whole()) {
            self.peak = self.peak();
        }
        (self.table, self.slot, self.seen, self.tenants, self.has_swappers) = Default::default();
    }

    pub fn peak(&self) -> u64 {
        self.table
            .as_ref()
            .zip(self.slot)
            .map_or(0, |(table, slot)| table.holding(slot).peak())
            .max(self.peak)
    }

    pub fn note_peak(&mut self) {
        self.look();
        let held = self.of_job(Pending::AsFree);
        if held > self.peak {
            self.peak = held;
            let slots = self.slot.iter().chain(&self.tenants.mates);
            self.table
                .iter()
                .for_each(|table| slots.clone().for_each(|slot| table.holding(*slot).raise_peak(held)));
        }
    }

    /// Finds the tenants again if they may have changed. With none, that costs one load.
    pub fn look(&mut self) {
        let Some(table) = &self.table else { return };
        let is_current = |(changes, at): (u64, Nanos)| {
            changes == table.memory_changes()
                && (self.tenants.is_empty() || clock::now() < at + TENANTS_PERIOD)
        };
        if !self.seen.is_some_and(is_current) {
            self.find_tenants(false);
        }
    }

    /// With `is_thorough`, it leaves out the dead even where they have no reserve.
    pub fn find_tenants(&mut self, is_thorough: bool) {
        let Some(table) = &self.table else { return };
        let (job, changes) = (self.job.0, table.memory_changes());
        let all =
            table.tenants((self.device, self.total), self.slot, true, |other| is_thorough || other == job);
        self.has_swappers = table.has_swappers(self.device, self.slot);
        (self.tenants, self.seen, self.is_measured) =
            (Tenants::new(all, job, self.slot), Some((changes, clock::now())), false);
    }

    pub fn has_reserves(&self) -> bool {
        !self.tenants.others.is_empty()
    }

    pub fn wants_measure(&self) -> bool {
        self.has_reserves() && !(self.is_measured && clock::now() < self.outside.1 + MEASURE_PERIOD)
    }

    /// The driver has said that `free` bytes are. Members may have allocated and freed meanwhile, which leaves a range for
    /// what outsiders hold. Within that they are taken to hold what they did. Says whether there was no such doubt.
    pub fn end_measure(&mut self, before: Measure, free: u64) -> bool {
        let (most, freed) = (self.of_members(Pending::AsHeld), self.released().wrapping_sub(before.released));
        let changes = self.table.as_ref().map(|table| table.memory_changes());
        // If members have come or gone, the sums are of different slots.
        if before.changes != changes || freed > Size::MOST_BYTES {
            return false;
        }
        let least = before.held.saturating_sub(freed).min(most);
        let [low, high] = [most + freed + before.most.saturating_sub(before.held), least]
            .map(|held| self.total as i64 - free.min(self.total) as i64 - held as i64);
        (self.outside, self.is_measured) = ((self.outside.0.clamp(low, high), clock::now()), true);
        low == high
    }

    /// With no figure of the driver's, other jobs' managed memory is taken to give way.
    fn outside(&self) -> i64 {
        let managed = || {
            let slots = self.tenants.others.iter().flat_map(|tenant| &tenant.slots);
            let of_slot =
                |slot: &usize| self.table.as_ref().map_or(0, |table| table.holding(*slot).managed());
            slots.map(of_slot).sum::<u64>() as i64
        };
        match self.outside {
            (_, at) if clock::now() > at + MEASURE_LIFE => -managed(),
            (bytes, _) if self.is_measured => bytes,
            (bytes, _) => bytes.max(-managed() - self.counted[Counted::Managed as usize] as i64),
        }
    }

    /// How much more the job can get by its limit and by the reserves, where those say anything. `claimed` of its own
    /// pending bytes do not count.
    pub fn rooms(&self, pending: Pending, claimed: u64) -> [Option<u64>; 2] {
        let limit = self.limit();
        if limit.is_none() && !self.has_reserves() {
            return [None; 2];
        }
        let own = self.of_job(pending) - pending.count(Amounts { held: 0, most: claimed });
        let by_reserves = self.has_reserves().then(|| {
            let available = self.total.saturating_add_signed(-self.outside());
            self.tenants.left_by_reserves(self.job.0, own, available, |slot| self.of_slot(slot, pending))
        });
        [limit.map(|limit| limit.saturating_sub(own + self.away_of_job())), by_reserves.flatten()]
    }

    /// What keeps the job from having the `bytes` that it has claimed. What `is_back` from the host had its place under
    /// the limit before.
    pub fn bound(&self, pending: Pending, bytes: u64, is_back: bool) -> Option<Bound> {
        let [by_limit, by_reserves] =
            self.rooms(pending, bytes).map(|room| room.is_some_and(|room| room < bytes));
        (by_limit && !is_back).then_some(Bound::Limit).or(by_reserves.then_some(Bound::Reserves))
    }

    /// What to show of the rooms. It leaves the driver's figure as it was `kept`, since that of a question may be of another
    /// kind.
    pub fn shown_rooms(&mut self, kept: (i64, Nanos)) -> [Option<u64>; 2] {
        let rooms = self.rooms(Pending::AsFree, 0);
        (self.outside, self.is_measured) = (kept, false);
        let step = if self.counted[Counted::Heard as usize] > 0 { HEARD_STEP } else { 1 };
        rooms.map(|room| room.map(|room| room - room % step))
    }

    /// This process, and the [others](Table::occupants).
    pub fn occupants(&self, with_givers: bool, now: Nanos) -> (Occupant, Vec<Occupant>) {
        let own = Occupant {
            slot: self.slot.unwrap_or(usize::MAX),
            job: self.job.0,
            unreserved: None,
            swap: self.swap,
        };
        let others = self
            .table
            .as_ref()
            .map(|it| it.occupants((self.device, self.total), self.slot, with_givers, now));
        (own, others.unwrap_or_default())
    }

    /// A sentence on why swap makes no room, after a space; nothing if nobody has memory that could move.
    pub fn of_swap(&self, census: &Census) -> String {
        let now = clock::now();
        let (own, others) = self.occupants(true, now);
        let named = |(giver, why): (&Occupant, _)| {
            let holder = census.holders.iter().find(|holder| holder.job.id == giver.job)?;
            Some(format!(" {} is not swapped out for this, as {why}.", holder.job.name))
        };
        let can_move = others.iter().any(|other| other.swap.stock.movable > 0);
        let otherwise =
            || if can_move { " Swapping others out cannot make this room.".into() } else { String::new() };
        withholder(&own, &others, now).and_then(named).unwrap_or_else(otherwise)
    }

    pub fn census(&self, free: Option<u64>) -> Census {
        let alone = || {
            let job = Job { id: self.job.0, name: "this process".into(), user: 0 };
            Census {
                total: self.total,
                free,
                holders: vec![Holder { job, held: self.held(), ..Holder::default() }],
            }
        };
        self.table
            .as_ref()
            .map_or_else(alone, |table| table.census((self.device, self.total), self.slot, free))
    }
}
