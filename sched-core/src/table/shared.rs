//! A table as a process has it mapped: reading its entries, and owning its slots.

use std::io;
use std::sync::atomic::Ordering::SeqCst;

use super::details::Details;
use super::domain::Domain;
use super::file::TableFile;
use super::holdings::Holding;
use super::jobs::Jobs;
use super::layout::{Layout, Pin, SLOTS, bytes_of};
use super::mapping::Mapping;
use super::paths::Identity;
use super::slot::Slot;
use super::swaps::SwapRecord;
use super::{beacon, kept};
use crate::model::time::{LEASE, Nanos, SECOND};
use crate::model::{Authority, DeviceId, Entry, Hints, JobId, Policy, TIMESLICES};
use crate::os::clock;

/// How long the domain counts as watched after someone has said that it is.
pub(super) const WATCH: Nanos = 3 * SECOND;
/// The longest for which steps can be asked for at once.
pub(super) const MOST_TIMING: Nanos = 600 * SECOND;

pub struct Table {
    /// `None` for a table that only this process has.
    pub(super) file: Option<TableFile>,
    pub(super) map: Mapping,
    /// Whether the process is a member, which keeps the file open when it is done with it.
    pub(super) is_members: bool,
}

impl Table {
    /// Closing any descriptor of a file drops the process's locks on it, so a process has one table at a time.
    pub fn attach(domain: &Domain) -> io::Result<Self> {
        beacon::MEMBER.store(std::process::id(), SeqCst);
        let file = kept::open(domain)?;
        Ok(Self { map: file.map(true)?, file: Some(file), is_members: true })
    }

    /// The same for a process that only looks, and makes no domain for that.
    pub fn visit(domain: &Domain) -> Option<Self> {
        Identity::at(domain.table()).and_then(|_| Self::attach(domain).ok())
    }

    /// A table for the units of this process alone.
    pub fn local() -> io::Result<Self> {
        Ok(Self { file: None, map: Mapping::anonymous()?, is_members: false })
    }

    pub(super) fn layout(&self) -> &Layout {
        self.map.layout()
    }

    /// The slots that may be in use.
    pub fn slots(&self) -> &[Slot] {
        &self.layout().slots[..(self.layout().extent.load(SeqCst) as usize).min(SLOTS)]
    }

    /// `None` for an index that is out of range.
    pub fn slot(&self, index: usize) -> Option<&Slot> {
        self.layout().slots.get(index)
    }

    pub fn details(&self, index: usize) -> Option<&Details> {
        self.layout().details.get(index)
    }

    /// `slot` must be in range.
    pub fn holding(&self, slot: usize) -> &Holding {
        &self.layout().holdings[slot]
    }

    /// `slot` must be in range.
    pub fn swap(&self, slot: usize) -> &SwapRecord {
        &self.layout().swaps[slot]
    }

    pub fn memory_changes(&self) -> u64 {
        self.layout().memory_changes.load(SeqCst)
    }

    pub(super) fn note_memory_change(&self) {
        self.layout().memory_changes.fetch_add(1, SeqCst);
    }

    pub fn close_holding(&self, slot: usize) {
        if self.holding(slot).close() {
            self.note_memory_change();
        }
    }

    pub fn jobs(&self) -> &Jobs {
        &self.layout().jobs
    }

    /// What has been set from outside counts as named by every unit.
    pub fn overrule(&self, mut hints: Hints) -> Hints {
        let timeslice = Some(self.layout().timeslice.load(SeqCst)).filter(|set| TIMESLICES.contains(set));
        let (policy, timeslice) = (self.policy(), timeslice.unwrap_or(0));
        let authority = if self.is_by_root(Pin::Policy) { Authority::Root } else { Authority::Member };
        overrule(&mut hints, &Hints { policy, authority, timeslice, ..Hints::default() });
        hints
    }

    pub(super) fn is_by_root(&self, pin: Pin) -> bool {
        self.layout().by_root.load(SeqCst) & pin as u32 != 0
    }

    pub(super) fn note_pin(&self, pin: Pin, is_by_root: bool) {
        let changed = |bits: u32| Some(if is_by_root { bits | pin as u32 } else { bits & !(pin as u32) });
        _ = self.layout().by_root.fetch_update(SeqCst, SeqCst, changed);
    }

    /// Whether root has made a process active that is still there.
    pub(super) fn is_focus_fixed(&self) -> bool {
        self.is_by_root(Pin::Focus) && self.entries(clock::now()).any(|(_, entry)| entry.status.focused)
    }

    /// For a member, which makes its own job the active one. Says whether root has left that to it.
    pub fn focus_own(&self, job: JobId, is_root: bool) -> bool {
        let may = is_root || !self.is_focus_fixed();
        if may {
            self.slots().iter().for_each(|slot| slot.set_focus(false));
            self.layout().focused_job.store(job.0, SeqCst);
            self.note_pin(Pin::Focus, false);
        }
        may
    }

    pub fn is_focused(&self, job: JobId) -> bool {
        job.0 != 0 && self.layout().focused_job.load(SeqCst) == job.0
    }

    /// The policy that has been set from outside.
    pub(super) fn policy(&self) -> Option<Policy> {
        Policy::from_number(self.layout().policy.load(SeqCst).try_into().ok()?)
    }

    pub fn is_watched(&self, now: Nanos) -> bool {
        (now..now + WATCH + LEASE).contains(&self.layout().watched_until.load(SeqCst))
    }

    pub fn is_timed(&self, now: Nanos) -> bool {
        (now..now + MOST_TIMING + LEASE).contains(&self.layout().timed_until.load(SeqCst))
    }

    pub fn entries(&self, now: Nanos) -> impl Iterator<Item = (usize, Entry)> {
        self.entries_except(now, |_, _| false)
    }

    /// The same, without the units whose id and device `is_skipped` accepts.
    pub fn entries_except(
        &self,
        now: Nanos,
        is_skipped: impl Fn(u64, DeviceId) -> bool,
    ) -> impl Iterator<Item = (usize, Entry)> {
        let pinned = self.overrule(Hints::default());
        self.slots().iter().enumerate().filter_map(move |(index, slot)| {
            let mut entry = (!is_skipped(slot.owner(), slot.device())).then(|| slot.read(now))??;
            overrule(&mut entry.status.hints, &pinned);
            entry.status.focused |= self.is_focused(entry.status.hints.job);
            Some((index, entry))
        })
    }

    /// The slots of the units of a job.
    pub fn slots_of(&self, job: JobId) -> impl Iterator<Item = usize> {
        let is_its = move |(_, slot): &(usize, &Slot)| slot.job() == job && slot.owner() != 0;
        self.slots().iter().enumerate().filter(is_its).map(|(index, _)| index)
    }

    /// Locks a slot that no live process owns, other than those that are this process's already. One with a record that
    /// has yet to go to its history is taken last.
    pub fn claim(&self, mine: &[usize]) -> Option<usize> {
        let is_free = |slot: &Slot| slot.owner() == 0 && slot.history.load(SeqCst) == 0;
        let in_state =
            |free: bool| (0..SLOTS).filter(move |index| is_free(&self.layout().slots[*index]) == free);
        let mut candidates = in_state(true).chain(in_state(false)).filter(|index| !mine.contains(index));
        let index =
            candidates.find(|index| self.file.as_ref().is_none_or(|it| it.try_lock(bytes_of(*index))))?;
        self.layout().slots[index].history.store(0, SeqCst);
        self.close_holding(index);
        self.layout().extent.fetch_max(index as u32 + 1, SeqCst);
        Some(index)
    }

    /// Empties a slot of this process's, unless someone else has taken it. Its holding counts until it is closed, or the
    /// slot is unlocked.
    pub fn vacate(&self, index: usize, owner: u64) {
        self.slot(index).filter(|slot| slot.owner() == owner).inspect(|_| self.clear(index));
    }

    fn clear(&self, index: usize) {
        let slot = &self.layout().slots[index];
        slot.clear();
        self.jobs().find(slot.job()).inspect(|card| card.note_change());
    }

    /// Lets others claim a slot that has been vacated.
    pub fn unlock(&self, index: usize) {
        self.file.as_ref().filter(|file| file.is_open()).inspect(|file| file.unlock(bytes_of(index)));
    }

    /// Whether `owner` still has this slot, in the table that newcomers will find. Takes the lock
    /// again, since the program drops it by merely opening and closing the file.
    pub fn confirm(&self, index: usize, owner: u64) -> bool {
        let is_ours = |file: &TableFile| {
            file.is_current() && file.check().is_ok() && file.has_room() && file.try_lock(bytes_of(index))
        };
        self.file.as_ref().is_none_or(is_ours)
            && self.slots().get(index).is_some_and(|slot| slot.owner() == owner)
    }

    /// Whether the mapping can be touched: not if the file has been cut short, or may find no room.
    pub fn is_whole(&self) -> bool {
        self.file.as_ref().is_none_or(TableFile::is_whole)
    }

    /// Clears another process's slot if that process is dead, and says whether it did.
    pub fn reap(&self, index: usize) -> bool {
        let is_taken = self.slot(index).is_some_and(|slot| slot.owner() != 0);
        let Some(file) = self.file.as_ref().filter(|_| is_taken) else { return false };
        let is_dead = file.is_open() && file.try_keep_free(bytes_of(index));
        if is_dead {
            self.clear(index);
            self.close_holding(index);
            file.unlock(bytes_of(index));
        }
        is_dead
    }

    pub fn wake_all(&self) {
        self.entries(clock::now()).for_each(|(_, entry)| self.wake(entry.agent_slot));
    }

    /// Wakes the agent that sleeps in this slot, if there is such a slot.
    pub fn wake(&self, agent_slot: u16) {
        self.slot(agent_slot.into()).inspect(|slot| slot.wakeup.wake());
    }
}

fn overrule(hints: &mut Hints, pinned: &Hints) {
    if pinned.policy.is_some() && (hints.policy.is_none() || pinned.authority > hints.authority) {
        (hints.policy, hints.authority) = (pinned.policy, pinned.authority);
    }
    if pinned.timeslice != 0 {
        hints.timeslice = pinned.timeslice;
    }
}

impl Drop for Table {
    fn drop(&mut self) {
        if let Some(file) = self.file.take_if(|_| self.is_members) {
            kept::keep(file);
            beacon::MEMBER.store(0, SeqCst);
        }
    }
}
