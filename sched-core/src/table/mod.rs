//! The shared table: one memory-mapped file for each domain, with a slot for each unit.

/// States the size of a part of the table, and where its fields lie. A change to them needs a new version.
macro_rules! assert_layout {
    ($part:ty, $size:literal: $($field:ident $offset:literal),*) => {
        #[cfg(not(loom))]
        const _: () = {
            assert!(size_of::<$part>() == $size);
            $(assert!(std::mem::offset_of!($part, $field) == $offset);)*
        };
    };
}

mod admin;
mod beacon;
mod books;
mod census;
mod details;
mod domain;
mod encoding;
mod ended;
mod file;
mod holdings;
mod jobs;
mod journal;
mod kept;
mod layout;
mod lists;
mod mailbox;
mod mapping;
mod observed;
mod paths;
mod presence;
mod reservations;
mod reserving;
mod sandbox;
mod shared;
pub(crate) mod sharing;
mod slot;
mod steered;
mod storage;
mod swaps;
mod text;

pub use admin::{Admin, Change, LiveJob, Reserved, observe};
pub(crate) use beacon::prepare as prepare_to_tell_job;
pub use beacon::tell_job;
pub(crate) use books::NAMED_OBSTACLES;
pub(crate) use census::Tenant;
pub use domain::{Domain, TABLE_FILE};
pub(crate) use holdings::Amounts;
pub use jobs::{Card, NewCard};
pub use journal::KEPT_CHANGES;
pub use kept::note_start;
pub(crate) use kept::{keep_open, member_domain};
pub use layout::SLOTS;
pub use observed::{Cause, Observed};
pub(crate) use presence::Presence;
pub use sandbox::is_gvisor;
pub use shared::Table;
pub use slot::Slot;
pub(crate) use steered::{Asked, Words};
