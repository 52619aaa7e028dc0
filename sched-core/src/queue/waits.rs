//! A program's waits for a managed queue.

use super::XQueue;
use super::deferred::{Place, Ticket};
use crate::backend::{Error, Gating};
use crate::clock::{self, NEVER};
use crate::process::Inside;
use crate::unit::Mode;

impl XQueue {
    /// Whether all its commands have ended. Waits only if scheduling has, since nothing is tracked then.
    pub fn is_idle(&self) -> bool {
        if self.mode().off {
            return !self.has_deferred()
                && self.native.drained().unwrap_or_else(|| self.synchronize().is_ok());
        }
        self.advance();
        self.is_empty()
    }

    /// Whether the command is known to have ended, or has been dropped.
    pub fn has_ended(&self, ticket: &Ticket) -> bool {
        ticket.0.get().is_some_and(|place| self.is_past(*place))
    }

    fn is_past(&self, place: Place) -> bool {
        self.with_ledger(|ledger| match place {
            Place::Dropped => true,
            Place::Single(id) => ledger.find(id).is_none(),
            Place::Batch(count) => ledger.batched_ended >= count,
        })
    }

    pub fn await_command(&self, ticket: &Ticket) -> Result<(), Error> {
        self.await_worker(NEVER, || ticket.0.get().is_some());
        self.poll(|| self.has_ended(ticket))
    }

    /// Returns once all earlier commands have ended, through any hold.
    pub fn await_all(&self) -> Result<(), Error> {
        self.await_deferred();
        self.adopt_loose();
        let (batched, newest) = self.with_ledger(|ledger| (ledger.batched, ledger.sequence));
        // The driver answers sooner than a poll, and knows of commands that no hook saw.
        self.synchronize()?;
        let has_older = || self.with_ledger(|ledger| ledger.entries().any(|entry| entry.id <= newest));
        self.poll(|| self.is_past(Place::Batch(batched)) && !has_older())?;
        self.unit().after_wait();
        Ok(())
    }

    pub fn await_idle(&self) -> Result<(), Error> {
        loop {
            self.await_all()?;
            if self.is_idle() {
                return Ok(());
            }
        }
    }

    /// Returns once the device runs nothing of the queue's. What a suspension keeps back is not waited for.
    /// For the thread that suspends, and so may be the one to resume: it gives up on what seems to be kept back too.
    pub fn await_device(&self) -> Result<(), Error> {
        self.await_running(|| self.seems_behind_gate())
    }

    fn await_running(&self, gives_up: impl Fn() -> bool) -> Result<(), Error> {
        let goes_on = || !self.mode().stopped && self.is_running(true) && !gives_up();
        while self.is_suspended() && !self.mode().off && goes_on() {
            self.nap(self.mode(), false);
            self.advance();
        }
        if self.is_suspended() && !self.mode().off { Ok(()) } else { self.synchronize() }
    }

    /// Whether what counts as running is more likely behind the gate of a call that overlapped its own.
    fn seems_behind_gate(&self) -> bool {
        let markers = self.with_ledger(|ledger| {
            let (mode, now) = (self.mode(), clock::now());
            ledger.pace.follow(mode.epoch, mode.held, now);
            let has_gates = self.traits.gating != Gating::None;
            (has_gates && ledger.has_overlapped && ledger.pace.is_overdue(now))
                .then(|| ledger.running.iter().filter_map(|entry| entry.marker.clone()).collect::<Vec<_>>())
        });
        markers.is_some_and(|markers| !markers.iter().any(|marker| marker.is_running()))
    }

    /// Waits for all that counts as running, and for what went round the scheduler, unless that is behind what is kept back.
    pub fn await_native(&self) -> Result<(), Error> {
        self.await_running(|| false)?;
        let is_clear = self.traits.gating == Gating::None
            || self
                .with_ledger(|ledger| ledger.entries().next().is_none() && ledger.tail + ledger.callers == 0);
        if self.is_suspended() && is_clear { self.synchronize() } else { Ok(()) }
    }

    fn synchronize(&self) -> Result<(), Error> {
        if self.is_closed() {
            return Ok(());
        }
        let _inside = Inside::enter();
        self.unit().scheduler().before_wait();
        self.native.synchronize()
    }

    fn poll(&self, is_over: impl Fn() -> bool) -> Result<(), Error> {
        loop {
            let mode = self.mode();
            if mode.off {
                return self.synchronize();
            }
            self.advance();
            // Asked first, since the last of it may end between the two questions.
            let nothing_can_end = mode.held && (mode.stopped || !self.is_running(true));
            if is_over() {
                return Ok(());
            }
            self.nap(mode, nothing_can_end);
        }
    }

    /// Sleeps for a part of a command's time, or until the mode changes.
    pub(super) fn nap(&self, mode: Mode, nothing_can_end: bool) {
        let until =
            if nothing_can_end { NEVER } else { clock::now() + self.with_ledger(|ledger| ledger.pace.nap()) };
        self.await_change(mode, until);
    }
}
