//! A queue's parked commands, and which of them are worth checking.
//!
//! A command is parked until its markers are done and it is behind no other parked command. To check it is to ask
//! those markers, which may call the driver, so that is done outside the ledger's lock: [`Parked::due`] names the
//! commands, [`Wait::check`] asks, and [`Parked::apply`] takes the answer. Several threads may do so at once.
//!
//! A program may park any number of commands, so nothing here goes through all of them. A command is checked:
//!
//! - when it is new, and when the parked command that it was behind has left;
//! - when one of its markers [wakes](Marker::wake_when_done) it;
//! - every time, if all that it still waits for are markers that cannot wake it;
//! - by the *sweep*, which takes the commands in turn at a fixed rate. It finds those whose markers have failed to
//!   wake them, as happens when an event is set by a call that no hook sees.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::ops::Bound::{Excluded, Included};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex, OnceLock};
use std::task::{Wake, Waker};

use super::active::ActiveBit;
use super::command::Kind;
use super::latch::Latch;
use crate::backend::Marker;
use crate::model::time::{MICROSECOND, Nanos};
use crate::os::sync::lock;

/// The sweep checks one command for each such time that has passed, which takes well under 1% of a core.
pub(super) const SWEEP_PERIOD: Nanos = 100 * MICROSECOND;
/// The most commands that the sweep checks at once.
pub(super) const LONGEST_SWEEP: usize = 1024;

#[derive(Default)]
struct Woken {
    /// The commands that are to be checked next. No other lock is taken under this one.
    ids: Mutex<Vec<u64>>,
    queue: Option<ActiveBit>,
}

/// Wakes one command. It holds no marker, so it may be dropped under any lock.
struct CommandWaker {
    id: u64,
    woken: Arc<Woken>,
}

impl Wake for CommandWaker {
    fn wake(self: Arc<Self>) {
        lock(&self.woken.ids).push(self.id);
        self.woken.queue.inspect(ActiveBit::set_active);
    }
}

/// The markers that one command waits for. To drop it may call the driver.
pub(super) struct Wait {
    id: u64,
    woken: Arc<Woken>,
    markers: Vec<Arc<dyn Marker>>,
    /// The indices of the markers that cannot wake the command, once the markers have been given a waker.
    polled: OnceLock<Vec<usize>>,
    /// How many of the first markers are polled or known to be done.
    passed: AtomicUsize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Answer {
    Done,
    /// A marker that is not done will wake the command.
    WillWake,
    /// Only markers that cannot wake the command are not done.
    MustPoll,
}

impl Wait {
    pub fn check(&self) -> Answer {
        // A command that was behind another often has all that it needs by its first check, and needs no waker.
        if self.polled.get().is_none() && self.markers.iter().all(|marker| marker.is_done()) {
            return Answer::Done;
        }
        // The markers are asked again after they have the waker, so that none ends unnoticed in between.
        let polled = self.polled.get_or_init(|| {
            let waker = Waker::from(Arc::new(CommandWaker { id: self.id, woken: self.woken.clone() }));
            (0..self.markers.len()).filter(|index| !self.markers[*index].wake_when_done(&waker)).collect()
        });
        for (index, marker) in self.markers.iter().enumerate().skip(self.passed.load(SeqCst)) {
            if polled.binary_search(&index).is_err() && !marker.is_done() {
                return Answer::WillWake;
            }
            self.passed.fetch_max(index + 1, SeqCst);
        }
        if polled.iter().all(|index| self.markers[*index].is_done()) {
            Answer::Done
        } else {
            Answer::MustPoll
        }
    }
}

struct Command<T> {
    entry: T,
    kind: Kind,
    /// Whether the driver has taken it. Until then nothing is behind it, since the driver may yet put it later.
    is_submitted: bool,
    wait: Arc<Wait>,
    latch: Arc<Latch>,
}

/// Holds a `T` for each parked command. Later commands have larger ids, and none has zero.
#[derive(Default)]
pub(super) struct Parked<T> {
    in_order: bool,
    commands: BTreeMap<u64, Box<Command<T>>>,
    /// The submitted commands that all later ones are behind, where commands finish out of order.
    barriers: BTreeSet<u64>,
    /// The commands whose last answer was [`Answer::MustPoll`].
    polled: BTreeSet<u64>,
    woken: Arc<Woken>,
    /// The last command that the sweep has taken, and when.
    swept: u64,
    swept_at: Nanos,
}

impl<T: Default> Parked<T> {
    pub fn new(in_order: bool, queue: Option<ActiveBit>) -> Self {
        Self { in_order, woken: Arc::new(Woken { queue, ..Woken::default() }), ..Self::default() }
    }

    pub fn is_empty(&self) -> bool {
        self.commands.is_empty()
    }

    /// Whether a command is to be checked, other than by the sweep.
    pub fn has_due(&self) -> bool {
        !self.polled.is_empty() || !lock(&self.woken.ids).is_empty()
    }

    /// Oldest first.
    pub fn entries(&self) -> impl DoubleEndedIterator<Item = &T> {
        self.commands.values().map(|command| &command.entry)
    }

    pub fn entries_mut(&mut self) -> impl Iterator<Item = &mut T> {
        self.commands.values_mut().map(|command| &mut command.entry)
    }

    pub fn find(&mut self, id: u64) -> Option<&mut T> {
        self.commands.get_mut(&id).map(|command| &mut command.entry)
    }

    /// Parks a command whose call is about to be made, until all of `markers` are done.
    pub fn insert(&mut self, id: u64, entry: T, kind: Kind, markers: Vec<Arc<dyn Marker>>) -> Arc<Latch> {
        let (polled, passed, latch): (_, _, Arc<Latch>) = Default::default();
        let wait = Arc::new(Wait { id, woken: self.woken.clone(), markers, polled, passed });
        let command = Command { entry, kind, is_submitted: false, wait, latch: latch.clone() };
        self.commands.insert(id, Box::new(command));
        if !self.is_behind(id, kind) {
            lock(&self.woken.ids).push(id);
        }
        latch
    }

    /// Notes that the driver has taken the command, if that is parked.
    pub fn note_submitted(&mut self, id: u64) {
        let Some(command) = self.commands.get_mut(&id) else { return };
        command.is_submitted = true;
        if !self.in_order && command.kind.precedes_all() {
            self.barriers.insert(id);
        }
    }

    /// Whether the command `id`, which need not be parked itself, must wait for a parked one.
    pub fn is_behind(&self, id: u64, kind: Kind) -> bool {
        self.first_obstacle(kind).is_some_and(|obstacle| obstacle < id)
    }

    /// The oldest command that later ones of `kind` are behind.
    fn first_obstacle(&self, kind: Kind) -> Option<u64> {
        if self.in_order || kind.follows_all() {
            // This passes over one command at most for each thread that is in a call.
            self.commands.iter().find(|(_, command)| command.is_submitted).map(|(id, _)| *id)
        } else {
            self.barriers.first().copied()
        }
    }

    /// The commands that are to be checked now, oldest first. Each must be [answered for](Self::apply).
    pub fn due(&mut self, now: Nanos) -> Vec<Arc<Wait>> {
        if self.is_empty() {
            return Vec::new();
        }
        let mut ids = mem::take(&mut *lock(&self.woken.ids));
        ids.extend(&self.polled);
        self.sweep(now, &mut ids);
        ids.sort_unstable();
        ids.dedup();
        let can_leave = |id| self.commands.get(&id).filter(|command| !self.is_behind(id, command.kind));
        ids.into_iter().filter_map(can_leave).map(|command| command.wait.clone()).collect()
    }

    /// Adds to `ids` the commands whose turn has come. Those behind a barrier take no turn.
    fn sweep(&mut self, now: Nanos, ids: &mut Vec<u64>) {
        let count = (now.saturating_sub(self.swept_at) / SWEEP_PERIOD).min(LONGEST_SWEEP as u64) as usize;
        if count == 0 {
            return;
        }
        let last = self.first_obstacle(Kind::Compute).unwrap_or(u64::MAX);
        let between = |after, through| self.commands.range((Excluded(after), Included(through)));
        let start = self.swept.min(last);
        for (id, _) in between(start, last).chain(between(0, start)).take(count) {
            ids.push(*id);
            self.swept = *id;
        }
        self.swept_at = now;
    }

    /// Takes the answer of a check, and returns the command's entry if it is no longer parked.
    pub fn apply(&mut self, wait: &Wait, answer: Answer) -> Applied<T> {
        let id = wait.id;
        match answer {
            // The caller has `wait` still, so no marker is dropped here.
            Answer::Done => self.remove(id).map_or(Applied::Nothing, |(entry, _)| Applied::Unparked(entry)),
            Answer::MustPoll if self.commands.contains_key(&id) && self.polled.insert(id) => Applied::Polled,
            _ => Applied::Nothing,
        }
    }

    /// Takes a command out, and wakes those that waited for it.
    pub fn remove(&mut self, id: u64) -> Option<(T, Arc<Wait>)> {
        let Command { entry, wait, latch, .. } = *self.commands.remove(&id)?;
        self.polled.remove(&id);
        latch.open();

        let mut woken = lock(&self.woken.ids);
        if self.barriers.remove(&id) {
            let next_barrier = self.barriers.range(id..).next().copied().unwrap_or(u64::MAX);
            woken.extend(self.commands.range(id..=next_barrier).map(|(id, _)| *id));
        }
        // The oldest commands may have been behind this one, if they follow all that came before them.
        for (later, command) in &self.commands {
            if *later > id && (self.in_order || command.kind.follows_all()) {
                woken.push(*later);
            }
            if command.is_submitted {
                break;
            }
        }
        Some((entry, wait))
    }
}

/// What an answer has changed.
pub(super) enum Applied<T> {
    Nothing,
    Unparked(T),
    /// The command is polled from now on. It must be checked once more: a thread that was told of its marker's end
    /// during the check has found nothing due.
    Polled,
}
