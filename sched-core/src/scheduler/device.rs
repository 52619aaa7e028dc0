//! This process's units on one device. They share its contexts, so the hardware's controls are for all or none.

use super::controls::Controls;
use super::decision::Snapshot;
use super::seat::{Seat, Surroundings};
use super::slice_check::{Reading, SliceCheck};
use super::steering::Steering;
use super::strangers::Strangers;
use crate::Unit;
use crate::backend::{Level, Slice};
use crate::clock::Nanos;
use crate::plan::Order;
use crate::table::Table;

pub(super) struct Device {
    name: String,
    /// The home unit's, and then the guests'.
    pub seats: Vec<Seat>,
    controls: Controls,
    pub strangers: Strangers,
    slice_check: SliceCheck,
}

impl Device {
    pub fn new(name: &str, home: Seat) -> Self {
        Self {
            name: name.into(),
            seats: vec![home],
            controls: Controls::default(),
            strangers: Strangers::default(),
            slice_check: SliceCheck::default(),
        }
    }

    pub fn home(&self) -> &'static Unit {
        self.seats[0].unit
    }

    pub fn publish(&mut self, table: &Table, steering: &Steering, bell_slot: usize, now: Nanos) {
        self.controls.take_stock(&self.seats);
        self.seats[0].status.switches = self.strangers.switches;
        let is_inert = self.slice_check.is_inert(now);
        let sliceable = self.is_sliceable() && !is_inert;
        for seat in &mut self.seats {
            seat.refresh(table, steering, self.controls.stopped, now);
            seat.status.sliceable = sliceable;
            // Only a leader can tell that slices are inert. This has those below it held, whatever their slice.
            seat.status.bursts |= is_inert;
            seat.publish(table, steering, &self.name, bell_slot, now);
        }
    }

    fn is_sliceable(&self) -> bool {
        let hardware = self.home().hardware;
        hardware.level() == Level::Interrupt && !self.strangers.is_refused() && hardware.contexts() <= 1
    }

    /// Follows the orders in `snapshot`, and says whether there is news to publish.
    pub fn follow(&mut self, snapshot: &Snapshot) -> bool {
        self.seats.iter_mut().for_each(|seat| seat.take_order(snapshot));
        let has_run = self.seats.iter().any(|seat| seat.status.exposed);
        let is_fresh = self.strangers.watch(snapshot, &self.seats[0].status, self.seats[0].order, has_run);
        if self.controls.slice != Slice::Long {
            self.slice_check.suspend();
        } else if is_fresh {
            self.check_slice(snapshot);
        }
        self.enforce(false);
        self.seats.iter_mut().fold(false, |has_news, seat| seat.review(snapshot) | has_news)
    }

    fn check_slice(&mut self, snapshot: &Snapshot) {
        let home = self.home();
        let Some(preemptions) = home.hardware.interrupter.as_deref().and_then(|it| it.preemptions()) else {
            return;
        };
        let peers = snapshot.entries.iter().filter(|entry| entry.status.device == home.device);
        let holds = peers.map(|entry| entry.account.holds).fold(0, u64::wrapping_add);
        let ran = self.seats.iter().map(|seat| seat.status.usage.ran).sum();
        self.slice_check.observe(Reading { preemptions, ran, holds }, snapshot.now);
    }

    /// Ends scheduling here.
    pub fn release(&mut self) {
        // The report is to have the level at which the last commands ran.
        self.controls.take_stock(&self.seats);
        self.seats.iter_mut().for_each(|seat| seat.order = Order::default());
        self.enforce(true);
        self.controls.release(self.home().hardware);
    }

    fn enforce(&mut self, off: bool) {
        self.seats.iter().for_each(|seat| seat.set_gates(off));
        let was_stopped = self.controls.stopped;
        let stop = !self.seats.iter().any(Seat::needs_device)
            && self.seats.iter().any(|seat| seat.needs_stop(was_stopped));
        self.controls.apply(self.home().hardware, self.slice(), stop);

        let around = Surroundings {
            was_stopped,
            stopped: self.controls.stopped,
            slice: self.controls.slice,
            units: self.seats.iter().filter(|seat| !seat.is_vacant).count(),
            contenders: self.seats.iter().filter(|seat| seat.contends()).count(),
            off,
        };
        let is_released =
            |released, seat: &mut Seat| (seat.settle(&around) && seat.order.slice == Slice::Short) | released;
        self.strangers.explained += u32::from(self.seats.iter_mut().fold(false, is_released));
    }

    /// A short slice is for all that run here or, while none does, for all that may.
    fn slice(&self) -> Slice {
        let is_running = self.seats.iter().any(Seat::needs_device);
        let deciding = || {
            self.seats.iter().filter(|seat| if is_running { seat.needs_device() } else { seat.contends() })
        };
        match () {
            _ if self.seats.iter().any(|seat| seat.unit.is_exempt()) => Slice::Stock,
            _ if self.seats.iter().any(|seat| seat.order.slice == Slice::Long) => Slice::Long,
            _ if self.strangers.crowding.is_crowded() => Slice::Stock,
            _ if deciding().all(|seat| seat.order.slice == Slice::Short) => Slice::Short,
            _ => Slice::Stock,
        }
    }
}
