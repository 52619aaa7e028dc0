//! The shared table: one memory-mapped file for each domain, with a slot for each unit.

/// States the size of a part of the table, and where its fields lie. A change to them needs a new [`VERSION`].
macro_rules! assert_layout {
    ($part:ty, $size:literal: $($field:ident $offset:literal),*) => {
        #[cfg(not(loom))]
        const _: () = {
            assert!(size_of::<$part>() == $size);
            $(assert!(std::mem::offset_of!($part, $field) == $offset);)*
        };
    };
}

mod annex;
mod console;
mod domain;
mod encoding;
mod file;
mod foothold;
mod layout;
mod mapping;
mod observed;
mod roster;
mod sharing;
mod slot;
mod storage;
mod view;

use std::io;
use std::sync::atomic::Ordering::SeqCst;

pub use annex::{Annex, KEPT_CHANGES, LISTED_QUEUES, QueueState, Request, State, Wait};
pub use console::{Change, Console, observe};
pub use domain::{Domain, TABLE_FILE};
use file::TableFile;
pub use foothold::{Confinement, before_confinement, note_start};
pub use layout::SLOTS;
use layout::{Layout, bytes_of};
use mapping::Mapping;
pub use observed::{Cause, Observed};
pub use roster::{Listed, QueueRequest, Roster};
pub use slot::{Account, Entry, LEASE, Slot};

use crate::clock::Nanos;
use crate::policy::{Hints, Policy};
use crate::settings::TIMESLICES;

pub struct Table {
    /// `None` for a table that only this process has.
    file: Option<TableFile>,
    map: Mapping,
    is_members: bool,
}

impl Table {
    /// Closing any descriptor of a file drops the process's locks on it, so a process has one table at a time.
    pub fn attach(domain: &Domain) -> io::Result<Self> {
        let file = foothold::open(domain)?;
        Ok(Self { map: file.map(true)?, file: Some(file), is_members: true })
    }

    /// A table for the units of this process alone.
    pub fn local() -> io::Result<Self> {
        Ok(Self { file: None, map: Mapping::anonymous()?, is_members: false })
    }

    fn layout(&self) -> &Layout {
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

    pub fn annex(&self, index: usize) -> Option<&Annex> {
        self.layout().annexes.get(index)
    }

    pub fn roster(&self, index: usize) -> Option<&Roster> {
        self.layout().rosters.get(index)
    }

    /// What has been set from outside counts as named by every unit.
    pub fn overrule(&self, hints: Hints) -> Hints {
        let timeslice = Some(self.layout().timeslice.load(SeqCst)).filter(|set| TIMESLICES.contains(set));
        let policy = self.policy().or(hints.policy);
        Hints { policy, timeslice: timeslice.unwrap_or(hints.timeslice), ..hints }
    }

    /// The policy that has been set from outside.
    fn policy(&self) -> Option<Policy> {
        Policy::from_number(self.layout().policy.load(SeqCst).try_into().ok()?)
    }

    pub fn is_watched(&self, now: Nanos) -> bool {
        (now..now + console::WATCH + LEASE).contains(&self.layout().watched_until.load(SeqCst))
    }

    pub fn entries(&self, now: Nanos) -> impl Iterator<Item = (usize, Entry)> {
        self.slots().iter().enumerate().filter_map(move |(index, slot)| {
            let mut entry = slot.read(now)?;
            entry.status.hints = self.overrule(entry.status.hints);
            Some((index, entry))
        })
    }

    /// Locks a slot that no live process owns, other than those that are `mine` already.
    pub fn claim(&self, mine: &[usize]) -> Option<usize> {
        let in_state =
            |free: bool| (0..SLOTS).filter(move |index| (self.layout().slots[*index].owner() == 0) == free);
        let mut candidates = in_state(true).chain(in_state(false)).filter(|index| !mine.contains(index));
        let index =
            candidates.find(|index| self.file.as_ref().is_none_or(|it| it.try_lock(bytes_of(*index))))?;
        self.layout().extent.fetch_max(index as u32 + 1, SeqCst);
        Some(index)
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
        let Some(slot) = self.slot(index).filter(|slot| slot.owner() != 0) else { return false };
        let Some(file) = &self.file else { return false };
        let is_dead = file.is_open() && file.try_lock(bytes_of(index));
        if is_dead {
            slot.clear();
            file.unlock(bytes_of(index));
        }
        is_dead
    }

    /// Wakes the process that owns `entry`.
    pub fn ring(&self, entry: &Entry) {
        if let Some(slot) = self.slot(entry.bell_slot) {
            slot.bell.ring();
        }
    }
}

impl Drop for Table {
    fn drop(&mut self) {
        self.file.take_if(|_| self.is_members).into_iter().for_each(foothold::keep);
    }
}
