//! Standing between a program and a driver's functions, however the program finds them.
//!
//! A hooked function has several entries. One is our export, for those who link to it: it leads to the
//! next definition. The others are handed out in place of what a lookup found, and each leads to just
//! that. So two copies of a library, or another interposer, never get mixed up.

#[macro_use]
mod routing;

mod arrivals;
mod c_library;
mod copies;
mod dlsym;
mod dlvsym;
mod dynamic;
mod escapes;
mod imports;
mod loader;
mod objects;
mod sanitizers;
mod search;
mod thin;
mod traces;
// Only the shared library is linked for it.
#[cfg(not(test))]
mod unwinder;
mod vendor;
mod weak;
mod wrappers;

use std::ffi::CStr;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};

pub use copies::is_spare;
pub use imports::step_before_c_library;
pub use loader::{Library, Next};
pub use sanitizers::unwatched;
use sched_core::settings::Settings;
pub use thin::is_in_front;

pub const ENTRIES: usize = 3;

/// For messages that may come before the scheduler has started.
fn start_logging() {
    sched_core::diag::init(Settings::from_env().0.log_filter());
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
    library: &'static str,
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

    fn is_ours(&self, address: usize) -> bool {
        self.entries.iter().any(|entry| *entry as usize == address)
            || (address != 0 && self.thin_jump.load(Acquire) == address)
    }

    /// As [`Self::substitute`], for the thin library whose code at `jump` will lead to the answer.
    fn substitute_behind(&self, jump: usize, found: usize) -> usize {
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

/// Writes a back end's exports, and `SYMBOLS`, their list.
///
/// A row names a function of `calls` and its inputs, then one function of the driver or two twins. The
/// former is also given the [`Site`] first, and the real call last. That call takes new values for the
/// parameters listed after `changing`, and passes the others on untouched.
macro_rules! hooks {
    ($($handler:ident $inputs:tt $(changing $changed:tt)? fn $name:ident $(| $twin:ident)? ($($params:tt)*) $(-> $answer:ty)?;)*) => {
        $(hooks!(@row [$handler $inputs [$($changed)?] ($($params)*) [$($answer)?]] $name $($twin)?);)*
        pub static SYMBOLS: &[&crate::interpose::Symbol] = &[$(&$name::SYMBOL, $(&$twin::SYMBOL,)?)*];
    };
    (@row $row:tt $name:ident) => {
        hooks!(@hook $row $name false);
    };
    (@row $row:tt $name:ident $twin:ident) => {
        hooks!(@hook $row $name false);
        hooks!(@hook $row $twin true);
    };
    (@hook [$handler:ident $inputs:tt $changed:tt $params:tt []] $name:ident $is_twin:literal) => {
        hooks!(@hook [$handler $inputs $changed $params [Status]] $name $is_twin);
    };
    (@hook [$handler:ident ($($input:expr),*) [$(($($changed:ident),*))?] ($($param:ident: $type:ty),* $(,)?) [$answer:ty]]
        $name:ident $is_twin:literal) => {
        #[unsafe(no_mangle)]
        unsafe extern "C-unwind" fn $name($($param: $type),*) -> $answer {
            // SAFETY: the caller's arguments, for the function that it means to call.
            unsafe { $name::hook($($param,)* 0) }
        }

        mod $name {
            use super::*;
            use crate::interpose::{Missing, Site, Symbol};

            pub static SYMBOL: Symbol = Symbol::new(
                concat!(stringify!($name), "\0"),
                LIBRARY,
                [super::$name as *const (), entry::<1> as *const (), entry::<2> as *const ()],
            );

            unsafe extern "C-unwind" fn entry<const ENTRY: usize>($($param: $type),*) -> $answer {
                // SAFETY: as in the export.
                unsafe { hook($($param,)* ENTRY) }
            }

            #[inline(never)]
            #[allow(unused_parens, reason = "a row may change just one parameter")]
            pub unsafe fn hook($($param: $type,)* entry: usize) -> $answer {
                let site = Site { target: SYMBOL.target(entry), is_twin: $is_twin };
                if site.target == 0 {
                    return Missing::MISSING;
                }
                // SAFETY: the target has this row's name, and so its signature. The handler may rely on
                // what the driver's interface demands of the arguments, and makes the real call once.
                unsafe {
                    let real = std::mem::transmute::<usize, unsafe extern "C-unwind" fn($($type),*) -> $answer>(site.target);
                    if crate::interpose::is_spare() {
                        return real($($param),*);
                    }
                    calls::$handler(site, $($input,)* $(($($changed),*),)? &|$(($($changed),*))?| real($($param),*))
                }
            }
        }
    };
}

/// Writes `Driver`, the functions that a back end calls for itself. One that is missing answers as such.
macro_rules! driver {
    ($(fn $name:ident($($param:ident: $type:ty),*) -> $answer:ty;)*) => {
        #[allow(non_snake_case, reason = "the names are the driver's")]
        pub struct Driver {
            #[allow(dead_code, reason = "not every back end looks up more")]
            pub library: crate::interpose::Library,
            $($name: Option<unsafe extern "C-unwind" fn($($type),*) -> $answer>,)*
        }

        #[allow(non_snake_case, reason = "the names are the driver's")]
        impl Driver {
            /// The driver's library, or failing that the one that `site` leads to.
            pub fn at(site: crate::interpose::Site) -> Option<&'static Self> {
                use crate::interpose::Library;
                // A race, not a lock: the loader has a lock of its own, which the caller may hold.
                static DRIVER: once_cell::race::OnceBox<Driver> = once_cell::race::OnceBox::new();
                let load = || {
                    let library = Library::driver(LIBRARY, site.target)?;
                    Some(Self {
                        $($name: {
                            let name = std::ffi::CStr::from_bytes_with_nul(concat!(stringify!($name), "\0").as_bytes()).ok()?;
                            // SAFETY: a function of this name has this signature, and `library` keeps it loaded.
                            library.symbol(name).map(|address| unsafe {
                                std::mem::transmute::<usize, unsafe extern "C-unwind" fn($($type),*) -> $answer>(address)
                            })
                        },)*
                        library,
                    })
                };
                DRIVER.get_or_try_init(|| load().map(Box::new).ok_or(())).ok()
            }

            $(#[inline]
            pub unsafe fn $name(&self, $($param: $type),*) -> $answer {
                self.$name.map_or(crate::interpose::Missing::MISSING, |function| {
                    // SAFETY: the caller keeps to the driver's rules for this function.
                    crate::interpose::unwatched(|| unsafe { function($($param),*) })
                })
            })*
        }
    };
}
