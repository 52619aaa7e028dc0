//! Admission for queues with one-shot gates: each command is tracked by itself, and no caller waits.
//!
//! No marker is asked here. The caller may be the callback of that very command, with its lock held.

use std::sync::{Arc, Weak};

use super::command::{Command, Kind};
use super::ledger::{Entry, Ledger};
use super::link::Event;
use super::permit::{Permit, Tracking};
use super::xqueue::XQueue;
use crate::backend::Marker;
use crate::model::{Level, Mode};
use crate::os::clock;

/// The commands that a queue had at some moment, up to the one with this id.
struct Backlog(Weak<XQueue>, u64);

impl Marker for Backlog {
    fn is_done(&self) -> bool {
        let has_some = |ledger: &mut Ledger| {
            ledger.running.iter().chain(&ledger.waiting).any(|entry| entry.id <= self.1)
        };
        self.0.upgrade().is_none_or(|queue| !queue.with_ledger(has_some))
    }
}

impl XQueue {
    /// A marker that is done once the commands taken so far have ended, but for those that wait for the program.
    /// `None` if there are no others.
    pub fn backlog(self: &Arc<Self>) -> Option<Box<dyn Marker>> {
        let can_run = |ledger: &Ledger| !(ledger.running.is_empty() && ledger.waiting.is_empty());
        let newest = self.with_ledger(|ledger| can_run(ledger).then_some(ledger.sequence))?;
        Some(Box::new(Backlog(Arc::downgrade(self), newest)))
    }

    /// To be called after a call that waited for its command. Lets go of the device's finished commands on this thread.
    pub fn poll_device(&self) {
        self.link().report(Event::Waited);
    }

    /// Markers that are all done only when the commands taken so far have ended.
    pub fn last_markers(&self) -> Vec<Arc<dyn Marker>> {
        let wanted = if self.traits.lanes.is_none() { 1 } else { usize::MAX };
        self.with_ledger(|ledger| {
            ledger.entries().rev().filter_map(|entry| entry.marker.clone()).take(wanted).collect()
        })
    }

    /// A command that is behind a parked one changes nothing for the unit, so it needs no decision and no watcher:
    /// whoever unparks the earlier command checks this one too. Any other is given back, with its call on record.
    fn enter_behind_parked(&self, ledger: &mut Ledger, command: Command) -> Result<Tracking, Command> {
        if ledger.parked.is_behind(u64::MAX, command.kind)
            && let mode = self.mode()
            && !mode.off
            && !self.hardware_holds(mode)
        {
            return Ok(self.enter(ledger, command, mode));
        }
        ledger.begin_call();
        Err(command)
    }

    pub(super) fn admit_single(&self, command: Command) -> Permit<'_> {
        let command = match self.with_ledger(|ledger| self.enter_behind_parked(ledger, command)) {
            Ok(tracking) => return Permit { queue: self, tracking },
            Err(command) => command,
        };
        let mut permit = Permit { queue: self, tracking: Tracking::Batched };
        if self.activate().off {
            self.link().report(Event::AboutToWait);
            drop(permit);
            return Permit { queue: self, tracking: Tracking::None };
        }

        let (mode, is_first_to_wait);
        (permit.tracking, mode, is_first_to_wait) = self.with_ledger(|ledger| {
            let (mode, none_waited) = (self.mode(), ledger.waiting.is_empty());
            let tracking = self.enter(ledger, command, mode);
            ledger.callers -= 1;
            (tracking, mode, none_waited && !ledger.waiting.is_empty())
        });
        if mode.level == Level::Interrupt && mode.held && !mode.stopped {
            self.link().note_submitted();
        }
        // The call may block. What it waits for may also have come about since the back end looked.
        if permit.latch().is_some() || !self.has_work() || (is_first_to_wait && !mode.held) {
            self.link().wake_watcher();
        }
        permit
    }

    fn enter(
        &self,
        ledger: &mut Ledger,
        Command { kind, after, dependencies }: Command,
        mode: Mode,
    ) -> Tracking {
        let (id, now) = (ledger.next_id(), clock::now());
        let takes_gate = !matches!(kind, Kind::Ordering { .. });
        let mut entry = Entry { id, commands: takes_gate.into(), dependencies, ..Entry::default() };
        ledger.begin_submission(&mut entry);

        let is_parked = !after.is_empty() || ledger.parked.is_behind(id, kind);
        let window = self.window(ledger, mode, now);
        let runs = !is_parked
            && ledger.waiting.is_empty()
            && window.is_some_and(|window| ledger.has_room(&entry, window));
        if takes_gate && !runs && !mode.off && !self.hardware_holds(mode) {
            entry.gate = self.native.create_gate().ok();
        }
        let (gate, mut latch) = (entry.gate.clone(), None);
        if is_parked {
            latch = Some(ledger.park(entry, kind, after));
        } else if runs {
            ledger.start(entry, now);
        } else {
            ledger.wait(entry);
        }
        Tracking::Single { id, gate, latch }
    }

    /// Without a marker the command is forgotten. Its gate opens, since the driver may have it after all.
    pub(super) fn finish_single(&self, id: u64, marker: Option<Arc<dyn Marker>>) {
        if let Some((entry, _wait)) = self.with_ledger(|ledger| ledger.end_submission(id, marker.as_ref())) {
            entry.gate.iter().for_each(|gate| gate.open());
            self.link().wake_watcher();
        } else if self.mode().off {
            self.open_all_gates();
        }
    }
}
