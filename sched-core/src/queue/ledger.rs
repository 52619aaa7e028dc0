//! The record of a queue's unfinished work. It calls no driver, so it can live under a lock.
//!
//! With one-shot gates each command is an entry, which moves from `parked` (it waits for the program)
//! through `waiting` (it waits for us) to `running`. Otherwise commands gather in the `tail`, and become
//! one running entry when a marker is put after them.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use super::pace::Pace;
use super::command::{Dependency, Kind};
use crate::model::Limits;
use crate::backend::{Gate, Marker};
use crate::model::time::Nanos;

#[derive(Default)]
pub(super) struct Entry {
    pub id: u64,
    pub commands: u32,
    /// For a batch: [`Ledger::batched`] when it was closed.
    pub through: u64,
    /// `None` while the call that submits it is under way.
    pub marker: Option<Arc<dyn Marker>>,
    pub gate: Option<Arc<dyn Gate>>,
    /// For a batch behind a switched gate: done once the device has passed that. For a command behind a one-shot gate
    /// that has overtaken another's call: done once all before it has ended.
    pub start: Option<Arc<dyn Marker>>,
    pub dependencies: Vec<Dependency>,
    /// Its call overlapped another, so the driver may have the two in either order. It needs no room
    /// in the window, since the command that takes up the room may be behind it.
    pub unpaced: bool,
    pub notifies: bool,
}

pub(super) struct Parked {
    pub entry: Entry,
    pub kind: Kind,
    pub after: Vec<Arc<dyn Marker>>,
    pub latch: Arc<Latch>,
}

/// Done once its command is no longer parked.
#[derive(Default)]
pub(super) struct Latch(AtomicBool);

impl Marker for Latch {
    fn is_done(&self) -> bool {
        self.0.load(SeqCst)
    }
}

impl Parked {
    fn leave(self) -> Entry {
        self.latch.0.store(true, SeqCst);
        self.entry
    }
}

#[derive(Default)]
pub(super) struct Ledger {
    in_order: bool,
    pub parked: VecDeque<Parked>,
    pub waiting: VecDeque<Entry>,
    pub running: VecDeque<Entry>,
    /// The commands in `running`.
    in_flight: u32,
    pub tail: u32,
    pub tail_at: Nanos,
    /// The epoch in which a gate was put before the tail.
    pub tail_gated_in: Option<u16>,
    /// As [`Entry::start`]. It outlasts a tail that has ended, so that it is never dropped under the lock.
    pub tail_start: Option<Arc<dyn Marker>>,
    /// Calls under way that have no entry.
    pub callers: u32,
    /// Whether the program has made the queue wait for something since its last command.
    pub follows_wait: bool,
    /// Whether the last attempt to put a marker after the tail failed.
    pub lacks_marker: bool,
    /// Follows work that went round the scheduler, and is itself behind no gate.
    pub stray: Option<Arc<dyn Marker>>,
    /// How many of the callers sleep until a hold ends.
    pub held_callers: u32,
    /// Deferred commands that the worker has not come to.
    pub deferred: u32,
    /// Whether the worker is at one now.
    pub launching: bool,
    /// How many commands have been put in the tail, and how many of those are known to have ended.
    pub batched: u64,
    pub batched_ended: u64,
    /// The entries whose calls are under way.
    pub submitting: Vec<u64>,
    /// Grows with every command, and names entries.
    pub sequence: u64,
    pub pace: Pace,
}

impl Ledger {
    pub fn new(in_order: bool, limits: Option<Limits>) -> Self {
        let mut ledger = Self { in_order, ..Self::default() };
        ledger.pace.limits = limits;
        ledger
    }

    pub fn has_work(&self) -> bool {
        let can_launch = self.callers > 0 || (self.has_deferred() && self.parked.is_empty());
        (can_launch || !self.waiting.is_empty() || self.is_on_device()) && self.blocker().is_none()
    }

    pub fn is_empty(&self) -> bool {
        self.callers == 0
            && !self.has_deferred()
            && self.parked.is_empty()
            && self.waiting.is_empty()
            && !self.is_on_device()
    }

    fn has_deferred(&self) -> bool {
        self.deferred > 0 || self.launching
    }

    /// The next entry, if it waits for other units and nothing else here can run meanwhile.
    pub fn blocker(&self) -> Option<&Entry> {
        let waits = |entry: &&Entry| !entry.dependencies.is_empty();
        let mut entries = self.running.iter().chain(&self.waiting);
        let first = entries.next().or_else(|| self.parked.front().map(|parked| &parked.entry));
        first.filter(waits).filter(|_| self.in_order || entries.all(|entry| waits(&entry)))
    }

    /// Oldest first, where commands finish in order.
    pub fn entries(&self) -> impl DoubleEndedIterator<Item = &Entry> {
        self.running.iter().chain(&self.waiting).chain(self.parked.iter().map(|parked| &parked.entry))
    }

    pub fn is_on_device(&self) -> bool {
        self.tail > 0 || !self.running.is_empty()
    }

    /// Whether the tail is all that is left, and nobody is about to add to it.
    pub fn ends_with_tail(&self) -> bool {
        self.tail > 0 && self.callers == 0 && self.running.is_empty()
    }

    pub fn begin_call(&mut self) {
        self.callers += 1;
    }

    pub fn next_id(&mut self) -> u64 {
        self.sequence += 1;
        self.sequence
    }

    pub fn extend_tail(&mut self, commands: u32, now: Nanos) {
        if !self.is_on_device() {
            self.pace.start(now);
        }
        self.tail = self.tail.saturating_add(commands);
        self.tail_at = now;
        self.batched += u64::from(commands);
        self.sequence += 1;
    }

    pub fn take_tail(&mut self) -> u32 {
        self.tail_gated_in = None;
        std::mem::take(&mut self.tail)
    }

    pub fn run(&mut self, entry: Entry) {
        self.in_flight = self.in_flight.saturating_add(entry.commands);
        self.running.push_back(entry);
    }

    /// As [`Self::run`], for a command that only now gets to the device.
    pub fn start(&mut self, entry: Entry, now: Nanos) {
        if !self.is_on_device() {
            self.pace.start(now);
        }
        self.run(entry);
    }

    /// Whether as many commands are on the device as the user allows.
    pub fn is_at_threshold(&self, now: Nanos) -> bool {
        let is_reached = |limits: Limits| {
            self.in_flight.saturating_add(self.tail) >= self.pace.lifted(limits.threshold, now)
        };
        self.pace.limits.is_some_and(is_reached)
    }

    /// Commands that have run for a second without end give up their room: they may spin until a later one runs.
    pub fn write_off_stalled(&mut self, now: Nanos) {
        if self.pace.lifted(1, now) > 1 {
            self.running.iter_mut().for_each(|entry| entry.commands = 0);
            self.in_flight = 0;
            self.pace.start(now);
        }
    }

    pub fn has_room(&self, entry: &Entry, window: u32) -> bool {
        entry.unpaced || entry.commands == 0 || self.in_flight < window
    }

    /// Moves waiting entries on while there is room, and returns their gates.
    pub fn release(&mut self, window: u32, now: Nanos) -> Vec<Arc<dyn Gate>> {
        let mut gates = Vec::new();
        while self.waiting.front().is_some_and(|entry| self.has_room(entry, window)) {
            let Some(mut entry) = self.waiting.pop_front() else { break };
            gates.extend(entry.gate.take());
            self.start(entry, now);
        }
        gates
    }

    /// Looks at the last entry of each list first, since that is nearly always the one.
    pub fn find(&mut self, id: u64) -> Option<&mut Entry> {
        let is_it = |entry: &&mut Entry| entry.id == id;
        let parked_is_it = self.parked.back().is_some_and(|last| last.entry.id == id);
        let mut parked = self.parked.iter_mut().map(|parked| &mut parked.entry);
        if parked_is_it {
            parked.next_back()
        } else if self.running.back().is_some_and(|last| last.id == id) {
            self.running.back_mut()
        } else {
            parked.chain(&mut self.running).chain(&mut self.waiting).rfind(is_it)
        }
    }

    pub fn remove(&mut self, id: u64) -> Option<Entry> {
        if let Some(index) = self.running.iter().position(|entry| entry.id == id) {
            return self.running.remove(index).inspect(|entry| {
                self.in_flight = self.in_flight.saturating_sub(entry.commands);
                self.batched_ended = self.batched_ended.max(entry.through);
            });
        }
        match self.waiting.iter().rposition(|entry| entry.id == id) {
            Some(index) => self.waiting.remove(index),
            None => self
                .parked
                .iter()
                .rposition(|parked| parked.entry.id == id)
                .and_then(|index| self.parked.remove(index))
                .map(Parked::leave),
        }
    }

    /// Whether a new command of `kind` must wait for a parked one.
    /// One whose call is under way does not count, since the driver may yet put it later.
    pub fn is_behind_parked(&self, kind: Kind) -> bool {
        let mut earlier = self.parked.iter().filter(|parked| parked.entry.marker.is_some());
        earlier.any(|parked| self.in_order || kind.follows_all() || parked.kind.precedes_all())
    }

    /// The parked commands that wait for nothing parked in this queue, and what else each waits for.
    pub fn unparkable(&self) -> Vec<(u64, Vec<Arc<dyn Marker>>)> {
        let (mut found, mut follows_one) = (Vec::new(), false);
        for parked in &self.parked {
            if !(follows_one && parked.kind.follows_all()) {
                found.push((parked.entry.id, parked.after.clone()));
            }
            if parked.entry.marker.is_some() {
                follows_one = true;
                if self.in_order || parked.kind.precedes_all() {
                    break;
                }
            }
        }
        found
    }

    /// Returns what the command waited for, to be dropped outside the lock.
    pub fn unpark(&mut self, id: u64) -> Vec<Arc<dyn Marker>> {
        let index = self.parked.iter().position(|parked| parked.entry.id == id);
        let Some(mut parked) = index.and_then(|index| self.parked.remove(index)) else { return Vec::new() };
        let after = std::mem::take(&mut parked.after);
        self.waiting.push_back(parked.leave());
        after
    }

    pub fn take_gates(&mut self) -> Vec<Arc<dyn Gate>> {
        let parked = self.parked.iter_mut().map(|parked| &mut parked.entry);
        self.waiting.iter_mut().chain(parked).filter_map(|entry| entry.gate.take()).collect()
    }
}
