//! A driver's function that we hook.
//!
//! It has several entries. One is our export, for programs that link to the function: it leads to the next
//! definition. The others are handed out in place of what a lookup found, and each leads to just that. So two copies
//! of a library, or another interposer, never get mixed up.

use std::ffi::CStr;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};

use sched_core::settings::Settings;

use super::copies::is_spare;
use super::loader::{self, Library};
use super::logging::start_logging;

pub const ENTRIES: usize = 3;

/// The number of an entry, as the last argument of the code that a function's entries share.
///
/// It travels in a floating-point register. That leaves the program's arguments where they are, even those on the
/// stack, so an entry is one jump and copies nothing.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Entry(f32);

impl Entry {
    #[inline(always)]
    pub const fn new(number: usize) -> Self {
        Self(f32::from_bits(number as u32))
    }

    #[inline(always)]
    pub const fn number(self) -> usize {
        self.0.to_bits() as usize
    }
}

/// Where a hook was entered.
#[derive(Clone, Copy)]
pub struct Site {
    /// The function that it leads to.
    pub target: usize,
    /// Whether it is the second name of its row: for CUDA, the form for per-thread default streams.
    pub is_twin: bool,
}

/// What a function answers when it is called and no driver has it.
pub trait Missing {
    const MISSING: Self;
}

pub struct Symbol {
    pub name: &'static CStr,
    /// How the files that should define it begin.
    pub library: &'static str,
    entries: [*const (); ENTRIES],
    targets: [AtomicUsize; ENTRIES],
    /// Code in a thin library that jumps to one of the entries; zero if there is none.
    thin_jump: AtomicUsize,
}

// SAFETY: the pointers are the addresses of functions, and are never written through.
unsafe impl Sync for Symbol {}

impl Symbol {
    pub const fn new(name: &'static str, library: &'static str, entries: [*const (); ENTRIES]) -> Self {
        let Ok(name) = CStr::from_bytes_with_nul(name.as_bytes()) else {
            panic!("a name ends in its only NUL")
        };
        let targets = [const { AtomicUsize::new(0) }; ENTRIES];
        Self { name, library, entries, targets, thin_jump: AtomicUsize::new(0) }
    }

    /// The address of our export.
    pub fn export(&self) -> usize {
        self.entries[0] as usize
    }

    /// The function that an entry leads to; zero if there is none.
    #[inline]
    pub fn target(&self, entry: usize) -> usize {
        match self.targets[entry].load(Acquire) {
            0 => self.resolve_export(),
            target => target,
        }
    }

    #[cold]
    fn resolve_export(&self) -> usize {
        sched_core::contain(|| self.find_exports_target())
            .or_else(|| loader::after_us(self.name))
            .unwrap_or(0)
    }

    /// A library that was opened `RTLD_LOCAL` binds to our export, though its own driver is not behind ours.
    fn find_exports_target(&self) -> usize {
        let local = || Library::loaded(self.library).iter().find_map(|library| library.symbol(self.name));
        let anywhere = || {
            Library::all("")
                .iter()
                .filter_map(|library| library.symbol(self.name))
                .find(|found| !self.is_ours(*found))
        };
        let next = loader::after_us(self.name).or_else(local).or_else(anywhere).unwrap_or(0);
        // A thin library may answer with another entry, and a command must pass only one.
        let entry = (1..ENTRIES).find(|entry| self.entries[*entry] as usize == next);
        let target = entry.map_or(next, |entry| self.targets[entry].load(Acquire));
        loader::pin(target);
        self.targets[0].store(target, Release);
        target
    }

    pub fn is_ours(&self, address: usize) -> bool {
        self.entries.iter().any(|entry| *entry as usize == address)
            || (address != 0 && self.thin_jump.load(Acquire) == address)
    }

    /// As [`Self::substitute`], for the thin library whose code at `jump` will lead to the answer.
    pub fn substitute_behind(&self, jump: usize, found: usize) -> usize {
        let _ = self.thin_jump.compare_exchange(0, jump, AcqRel, Acquire);
        self.substitute(found)
    }

    /// What to hand out in place of `found`, which is some library's function of this name.
    pub fn substitute(&self, found: usize) -> usize {
        if found == 0 || self.is_ours(found) || Settings::is_disabled() || is_spare() {
            return found;
        }
        let leads_there =
            |entry: &usize| match self.targets[*entry].compare_exchange(0, found, AcqRel, Acquire) {
                Ok(_) => {
                    loader::pin(found);
                    true
                }
                Err(target) => target == found,
            };
        let Some(entry) = (1..ENTRIES).find(leads_there) else {
            start_logging();
            sched_core::warn_once!(
                "some calls of {:?} are not scheduled: more than two libraries define it",
                self.name
            );
            return found;
        };
        self.entries[entry] as usize
    }
}
