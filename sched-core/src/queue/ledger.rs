//! The record of a queue's unfinished work. It calls no driver, so it can live under a lock.
//!
//! With one-shot gates each command is an entry, which moves from `parked` (it waits for the program)
//! through `waiting` (it waits for us) to `running`. Otherwise commands gather in the `tail`, and become
//! one running entry when a marker is put after them.

use std::collections::VecDeque;
use std::sync::Arc;

use super::active::ActiveBit;
use super::command::{Dependency, Kind};
use super::latch::Latch;
use super::pace::Pace;
use super::parked::{Answer, Applied, Parked, Wait};
use crate::backend::{Gate, Marker};
use crate::model::Limits;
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
    /// For a batch behind a switched gate, this is done once the device has passed the gate. For a command that was
    /// given a one-shot gate during another thread's call, it is done once all before the command has ended.
    pub start: Option<Arc<dyn Marker>>,
    /// Once the entry is in the ledger, only [`Ledger::remove_dependency`] may change these.
    pub dependencies: Vec<Dependency>,
    /// Its call overlapped another, so the driver may have the two in either order. It needs no room
    /// in the window, since the command that takes up the room may be behind it.
    pub unpaced: bool,
    /// Whether the driver will call back when the marker is done.
    pub notifies: bool,
}

#[derive(Default)]
pub(super) struct Ledger {
    in_order: bool,
    pub parked: Parked<Entry>,
    /// Only the ledger's methods may add to these two lists, or take from them.
    pub waiting: VecDeque<Entry>,
    pub running: VecDeque<Entry>,
    /// The commands in `running`.
    in_flight: u32,
    /// How many entries of `waiting` and `running` have dependencies.
    dependent: usize,
    /// Whether an entry has been given a gate since [`Self::take_gates`].
    may_have_gates: bool,
    /// How many commands have no marker after them yet, and when the last of them came.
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
    /// A marker after work that reached the driver without passing a hook. It is itself behind no gate.
    pub bypass: Option<Arc<dyn Marker>>,
    /// How many of the callers sleep until a hold ends.
    pub held_callers: u32,
    /// Deferred commands that the worker has not come to.
    pub deferred: u32,
    /// Whether the worker is launching one now.
    pub launching: bool,
    /// How many commands have been put in the tail, and how many of those are known to have ended.
    pub batched: u64,
    pub batched_ended: u64,
    /// The entries whose calls are under way.
    pub submitting: Vec<u64>,
    /// The one of those, if any, whose call has overlapped no other so far.
    lone_call: Option<u64>,
    /// Grows with every command, and names entries.
    pub sequence: u64,
    pub pace: Pace,
}

impl Ledger {
    pub fn new(in_order: bool, limits: Option<Limits>, position: ActiveBit) -> Self {
        let mut ledger = Self { in_order, parked: Parked::new(in_order, Some(position)), ..Self::default() };
        ledger.pace.limits = limits;
        ledger
    }

    pub fn has_work(&self) -> bool {
        let can_launch = self.callers > 0 || (self.has_deferred() && self.parked.is_empty());
        (can_launch || !self.waiting.is_empty() || self.is_on_device()) && self.blocker().is_none()
    }

    pub fn is_empty(&self) -> bool {
        self.parked.is_empty() && self.has_only_parked()
    }

    pub fn is_dormant(&self) -> bool {
        self.has_only_parked() && !self.parked.has_due() && self.blocker().is_none()
    }

    fn has_only_parked(&self) -> bool {
        self.callers == 0 && !self.has_deferred() && self.waiting.is_empty() && !self.is_on_device()
    }

    fn has_deferred(&self) -> bool {
        self.deferred > 0 || self.launching
    }

    /// The next entry, if it waits for other units and nothing else here can run meanwhile.
    pub fn blocker(&self) -> Option<&Entry> {
        let all_wait = self.dependent == self.running.len() + self.waiting.len();
        let first = self.running.front().or(self.waiting.front()).or_else(|| self.parked.entries().next());
        first.filter(|entry| !entry.dependencies.is_empty() && (self.in_order || all_wait))
    }

    /// Takes out the first dependency of the [blocker](Self::blocker) `id`, unless another thread has done so.
    pub fn remove_dependency(&mut self, id: u64, marker: &Arc<dyn Marker>) -> Option<Dependency> {
        let is_parked = self.parked.find(id).is_some();
        let dependencies = &mut self.find(id)?.dependencies;
        dependencies.first().filter(|first| Arc::ptr_eq(&first.marker, marker))?;
        let removed = dependencies.swap_remove(0);
        self.dependent -= usize::from(dependencies.is_empty() && !is_parked);
        Some(removed)
    }

    /// Oldest first, where commands finish in order.
    pub fn entries(&self) -> impl DoubleEndedIterator<Item = &Entry> {
        self.running.iter().chain(&self.waiting).chain(self.parked.entries())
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

    /// Notes that the call for `entry` begins. It and the calls that it overlaps become [unpaced](Entry::unpaced).
    pub fn begin_submission(&mut self, entry: &mut Entry) {
        entry.unpaced = !self.submitting.is_empty();
        if let Some(other) = self.lone_call.take().and_then(|other| self.find(other)) {
            other.unpaced = true;
        }
        self.lone_call = (!entry.unpaced).then_some(entry.id);
        self.submitting.push(entry.id);
    }

    /// Notes that the call for entry `id` has ended, and gives the entry its marker. Without one the entry is taken
    /// out and returned, with what it waited for if it was parked.
    pub fn end_submission(
        &mut self,
        id: u64,
        marker: Option<&Arc<dyn Marker>>,
    ) -> Option<(Entry, Option<Arc<Wait>>)> {
        self.submitting.retain(|other| *other != id);
        self.lone_call.take_if(|lone| *lone == id);
        let Some(marker) = marker else {
            let parked = self.parked.remove(id).map(|(entry, wait)| (entry, Some(wait)));
            return parked.or_else(|| Some((self.remove(id)?, None)));
        };
        self.find(id)?.marker = Some(marker.clone());
        self.parked.note_submitted(id);
        None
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

    /// Adds a command that waits for `markers`, or for an earlier parked command.
    pub fn park(&mut self, entry: Entry, kind: Kind, markers: Vec<Arc<dyn Marker>>) -> Arc<Latch> {
        self.may_have_gates |= entry.gate.is_some();
        self.parked.insert(entry.id, entry, kind, markers)
    }

    /// Takes the answers of the checks that [`Parked::due`] asked for. Returns whether any command has been unparked,
    /// and whether more checks may be due now.
    pub fn unpark(&mut self, answers: &[(Answer, Arc<Wait>)]) -> (bool, bool) {
        let (mut any_unparked, mut any_polled) = (false, false);
        for (answer, wait) in answers {
            match self.parked.apply(wait, *answer) {
                Applied::Nothing => {}
                Applied::Polled => any_polled = true,
                Applied::Unparked(entry) => {
                    self.wait(entry);
                    any_unparked = true;
                }
            }
        }
        (any_unparked, any_unparked || any_polled)
    }

    /// Adds a command that waits only for room in the window, or for the end of a hold.
    pub fn wait(&mut self, entry: Entry) {
        self.may_have_gates |= entry.gate.is_some();
        self.dependent += usize::from(!entry.dependencies.is_empty());
        self.waiting.push_back(entry);
    }

    fn take_waiting(&mut self, index: usize) -> Option<Entry> {
        self.waiting
            .remove(index)
            .inspect(|entry| self.dependent -= usize::from(!entry.dependencies.is_empty()))
    }

    pub fn run(&mut self, entry: Entry) {
        self.dependent += usize::from(!entry.dependencies.is_empty());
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
            let Some(mut entry) = self.take_waiting(0) else { break };
            gates.extend(entry.gate.take());
            self.start(entry, now);
        }
        gates
    }

    /// An entry that is not parked is nearly always the newest or the oldest, so each list is searched from both ends.
    pub fn find(&mut self, id: u64) -> Option<&mut Entry> {
        if let Some(entry) = self.parked.find(id) {
            return Some(entry);
        }
        match locate(&self.running, &self.waiting, id)? {
            Position::Running(index) => self.running.get_mut(index),
            Position::Waiting(index) => self.waiting.get_mut(index),
        }
    }

    /// Takes out an entry that is not parked.
    pub fn remove(&mut self, id: u64) -> Option<Entry> {
        match locate(&self.running, &self.waiting, id)? {
            Position::Running(index) => self.running.remove(index).inspect(|entry| {
                self.dependent -= usize::from(!entry.dependencies.is_empty());
                self.in_flight = self.in_flight.saturating_sub(entry.commands);
                self.batched_ended = self.batched_ended.max(entry.through);
            }),
            Position::Waiting(index) => self.take_waiting(index),
        }
    }

    /// Once scheduling has ended this is called at every command and wait, and then costs nothing.
    pub fn take_gates(&mut self) -> Vec<Arc<dyn Gate>> {
        if !std::mem::take(&mut self.may_have_gates) {
            return Vec::new();
        }
        let entries = self.waiting.iter_mut().chain(self.parked.entries_mut());
        entries.filter_map(|entry| entry.gate.take()).collect()
    }
}

enum Position {
    Running(usize),
    Waiting(usize),
}

/// Takes as many steps as the entry is away from the nearest end of its list.
fn locate(running: &VecDeque<Entry>, waiting: &VecDeque<Entry>, id: u64) -> Option<Position> {
    let at_depth = |list: &VecDeque<Entry>, depth: usize| {
        let from_back = list.len().checked_sub(depth + 1)?;
        [depth, from_back].into_iter().find(|index| list[*index].id == id)
    };
    (0..running.len().max(waiting.len()).div_ceil(2)).find_map(|depth| {
        let in_running = at_depth(running, depth).map(Position::Running);
        in_running.or_else(|| at_depth(waiting, depth).map(Position::Waiting))
    })
}
