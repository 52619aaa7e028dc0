//! What lies where in a table, and the header that a table passes on to the one that replaces it.

use std::fs::File;
use std::io;
use std::mem::offset_of;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use super::details::Details;
use super::slot::Slot;
use crate::model::time::Nanos;
use crate::os::sync::{AtomicU32, AtomicU64};

/// The most units in a domain.
pub const SLOTS: usize = 2048;
/// Changes with the layout, and with any rule that processes must agree on.
pub(super) const VERSION: u32 = 5;
/// The oldest version that has been released.
pub(super) const OLDEST_VERSION: u32 = 2;
pub(super) const SIZE: usize = size_of::<Layout>();
const MAGIC: [u8; 8] = *b"xsched\0\0";

#[repr(C)]
pub(super) struct Layout {
    /// `MAGIC` and `VERSION`, which are read from the file before it is mapped.
    _signature: [AtomicU32; 3],
    /// No slot from this index on has ever been used.
    pub extent: AtomicU32,
    /// The number of the policy that has been set from outside, or zero. It is here in every version.
    pub policy: AtomicU32,
    /// Until then someone is looking, and even units with no rival track their work.
    pub watched_until: AtomicU64,
    /// The timeslice that has been set from outside, or zero. It too is here in every version.
    pub timeslice: AtomicU64,
    pub slots: [Slot; SLOTS],
    pub details: [Details; SLOTS],
}

assert_layout!(Layout, 4_719_616: extent 12, policy 16, watched_until 24, timeslice 32, slots 256, details 525_312);
const _: () = assert!(VERSION == 5, "state the new version's layout");

const VERSION_AT: usize = 8;
const POLICY_AT: usize = offset_of!(Layout, policy);
const TIMESLICE_AT: usize = offset_of!(Layout, timeslice);
const HEADER: usize = TIMESLICE_AT + size_of::<Nanos>();

/// What has been set from outside.
#[derive(Clone, Copy, Default)]
pub(super) struct Pinned {
    pub policy: u32,
    pub timeslice: Nanos,
}

/// The version of the table in `file` and what is pinned there; `None` if it is no table of any version.
pub(super) fn read_header(file: &File) -> Option<(u32, Pinned)> {
    let mut header = [0; HEADER];
    file.read_exact_at(&mut header, 0).ok()?;
    let version = u32::from_ne_bytes(*header.strip_prefix(&MAGIC)?.first_chunk()?);
    let policy = u32::from_ne_bytes(*header[POLICY_AT..].first_chunk()?);
    let timeslice = u64::from_ne_bytes(*header[TIMESLICE_AT..].first_chunk()?);
    Some((version, Pinned { policy, timeslice }))
}

pub(super) fn write_header(file: &File, pinned: Pinned) -> io::Result<()> {
    let mut header = [0; HEADER];
    for (at, bytes) in [
        (0, &MAGIC[..]),
        (VERSION_AT, &VERSION.to_ne_bytes()),
        (POLICY_AT, &pinned.policy.to_ne_bytes()),
        (TIMESLICE_AT, &pinned.timeslice.to_ne_bytes()),
    ] {
        header[at..][..bytes.len()].copy_from_slice(bytes);
    }
    file.write_all_at(&header, 0)
}

/// The bytes whose record lock owns a slot.
pub(super) fn bytes_of(slot: usize) -> Range<usize> {
    let start = offset_of!(Layout, slots) + slot * size_of::<Slot>();
    start..start + size_of::<Slot>()
}
