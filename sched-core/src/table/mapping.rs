//! A table in memory.

use std::fs::File;
use std::io;
use std::sync::atomic::AtomicU32;

use memmap2::{MmapMut, MmapOptions, MmapRaw};

use super::layout::{Layout, SIZE};

pub struct Mapping(MmapRaw);

impl Mapping {
    /// `file` has been checked to be `SIZE` long.
    pub fn of(file: &File, is_writable: bool) -> io::Result<Self> {
        let map = if is_writable { MmapOptions::map_raw } else { MmapOptions::map_raw_read_only };
        map(MmapOptions::new().len(SIZE), file).map(Self)
    }

    /// An empty table that no file system has a part in.
    pub fn anonymous() -> io::Result<Self> {
        Ok(Self(MmapMut::map_anon(SIZE)?.into()))
    }

    pub fn layout(&self) -> &Layout {
        // SAFETY: the mapping is page-aligned and `SIZE` long, and every bit pattern is a valid `Layout`.
        unsafe { &*self.0.as_ptr().cast() }
    }

    pub fn words(&self) -> &[AtomicU32; SIZE / 4] {
        // SAFETY: as above, for these.
        unsafe { &*self.0.as_ptr().cast() }
    }
}
