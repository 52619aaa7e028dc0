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
mod encoding;
mod file;
mod observed;
mod roster;
mod slot;

use std::io;
use std::ops::Range;

use std::ptr::NonNull;
use std::sync::atomic::Ordering::SeqCst;

pub use annex::{Annex, KEPT_CHANGES, LISTED_QUEUES, QueueState, Request, State, Wait};
pub use console::{Change, Console, observe};
use file::TableFile;
pub use file::{Domain, TABLE_FILE};
pub use observed::{Cause, Observed};
pub use roster::{Listed, QueueRequest, Roster};
pub use slot::{Account, Entry, LEASE, Slot};

use crate::clock::Nanos;
use crate::policy::{Hints, Policy};
use crate::settings::TIMESLICES;
use crate::sync::{AtomicU32, AtomicU64};

/// The most units in a domain.
pub const SLOTS: usize = 2048;
const MAGIC: [u8; 8] = *b"xsched\0\0";
/// Changes with the layout, and with any rule that processes must agree on.
const VERSION: u32 = 2;
const SIZE: usize = size_of::<Layout>();
const VERSION_AT: u64 = MAGIC.len() as u64;
const POLICY_AT: u64 = std::mem::offset_of!(Layout, policy) as u64;

#[repr(C)]
struct Layout {
    /// `MAGIC` and `VERSION`, which are read from the file before it is mapped.
    _signature: [AtomicU32; 3],
    /// No slot from this index on has ever been used.
    extent: AtomicU32,
    /// The number of the policy that has been set from outside, or zero. It is here in every version.
    policy: AtomicU32,
    /// Until then someone is looking, and even units with no rival track their work.
    watched_until: AtomicU64,
    /// The timeslice that has been set from outside, or zero.
    timeslice: AtomicU64,
    slots: [Slot; SLOTS],
    annexes: [Annex; SLOTS],
    rosters: [Roster; SLOTS],
}

pub struct Table {
    file: TableFile,
    map: NonNull<Layout>,
}

// SAFETY: the mapping holds only atomics, and lives as long as the table.
unsafe impl Send for Table {}
// SAFETY: as above.
unsafe impl Sync for Table {}

impl Table {
    /// Closing any descriptor of a file drops the process's locks on it, so a process has one table at a time.
    pub fn attach(domain: &Domain) -> io::Result<Self> {
        Self::map(TableFile::open_or_create(domain)?, libc::PROT_READ | libc::PROT_WRITE)
    }

    /// A table for the units of this process alone.
    pub fn local() -> io::Result<Self> {
        Self::map(TableFile::create_local()?, libc::PROT_READ | libc::PROT_WRITE)
    }

    fn map(file: TableFile, access: i32) -> io::Result<Self> {
        // SAFETY: a new mapping, of a file that was checked to be `SIZE` long.
        let address =
            unsafe { libc::mmap(std::ptr::null_mut(), SIZE, access, libc::MAP_SHARED, file.descriptor(), 0) };
        let map = NonNull::new(address.cast()).filter(|_| address != libc::MAP_FAILED);
        Ok(Self { map: map.ok_or_else(io::Error::last_os_error)?, file })
    }

    fn layout(&self) -> &Layout {
        // SAFETY: the mapping is page-aligned and `SIZE` long, and every bit pattern is a valid `Layout`.
        unsafe { self.map.as_ref() }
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
        let index = candidates.find(|index| self.file.try_lock(bytes_of(*index)))?;
        self.layout().extent.fetch_max(index as u32 + 1, SeqCst);
        Some(index)
    }

    /// Whether `owner` still has this slot, in the table that newcomers will find. Takes the lock
    /// again, since the program drops it by merely opening and closing the file.
    pub fn confirm(&self, index: usize, owner: u64) -> bool {
        self.file.is_current()
            && self.file.check().is_ok()
            && self.file.try_lock(bytes_of(index))
            && self.slots().get(index).is_some_and(|slot| slot.owner() == owner)
    }

    /// Whether the mapping can be touched: not if the file has been cut short.
    pub fn is_whole(&self) -> bool {
        self.file.length().is_none_or(|length| length >= SIZE as u64)
    }

    /// Clears another process's slot if that process is dead, and says whether it did.
    pub fn reap(&self, index: usize) -> bool {
        let Some(slot) = self.slot(index).filter(|slot| slot.owner() != 0) else { return false };
        let is_dead = self.file.is_open() && self.file.try_lock(bytes_of(index));
        if is_dead {
            slot.clear();
            self.file.unlock(bytes_of(index));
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
        // SAFETY: this is the mapping made in `map`, and no reference into it outlives `self`.
        unsafe { libc::munmap(self.map.as_ptr().cast(), SIZE) };
    }
}

fn bytes_of(index: usize) -> Range<usize> {
    let start = std::mem::offset_of!(Layout, slots) + index * size_of::<Slot>();
    start..start + size_of::<Slot>()
}
