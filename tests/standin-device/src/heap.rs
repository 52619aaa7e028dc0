//! Room on a GPU: the blocks that a driver takes, and the heaps that share them out among allocations.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, OnceLock};

use crate::books::{Charge, Kind};
use crate::status::{Error, Result};

/// The unit in which a kernel driver gives memory, and in which it is mapped.
pub const PAGE: usize = 2 << 20;

/// Memory that is in the books until it is dropped.
pub type Block = Box<dyn Send + Sync>;

/// Set by a stand-in that gets its blocks from a kernel driver, in whole pages. Without it, a block is exactly as
/// large as was asked.
pub static KERNEL: OnceLock<fn(gpu: usize, bytes: usize) -> Result<Block>> = OnceLock::new();

pub fn block(gpu: usize, bytes: usize) -> Result<Block> {
    match KERNEL.get() {
        Some(allocate) => allocate(gpu, bytes),
        None => Ok(Box::new(Charge::new(gpu, Kind::Resident, bytes)?)),
    }
}

/// What a heap has taken, and how much of that is given out.
#[derive(Clone, Copy, Default)]
pub struct Usage {
    pub reserved: usize,
    pub used: usize,
}

struct Chunk {
    _block: Block,
    bytes: usize,
    room: usize,
}

#[derive(Default)]
struct Chunks {
    /// Whether an idle chunk stays until it is trimmed.
    are_kept: bool,
    last: u64,
    all: BTreeMap<u64, Chunk>,
    by_room: BTreeSet<(usize, u64)>,
    usage: Usage,
}

impl Chunks {
    fn set_room(&mut self, id: u64, room: impl FnOnce(usize) -> usize) {
        let chunk = self.all.get_mut(&id).expect("a chunk outlives its shares");
        self.by_room.remove(&(chunk.room, id));
        chunk.room = room(chunk.room);
        self.by_room.insert((chunk.room, id));
    }

    fn drop_if_idle(&mut self, id: u64) {
        let Chunk { bytes, room, .. } = self.all[&id];
        if room == bytes {
            self.by_room.remove(&(room, id));
            self.usage.reserved -= bytes;
            self.all.remove(&id);
        }
    }
}

/// Grows by multiples of `step`. An allocation lies in one chunk, and a chunk's room is never fragmented.
pub struct Heap {
    pub gpu: usize,
    step: usize,
    chunks: Arc<Mutex<Chunks>>,
}

impl Heap {
    /// One that gives a chunk back as soon as it is idle.
    pub fn new(gpu: usize, step: usize) -> Self {
        Self { gpu, step, chunks: Arc::default() }
    }

    /// One that keeps idle chunks until it is trimmed or dropped.
    pub fn keeping(gpu: usize, step: usize) -> Self {
        Self { gpu, step, chunks: Arc::new(Mutex::new(Chunks { are_kept: true, ..Chunks::default() })) }
    }

    pub fn take(&self, bytes: usize) -> Result<Block> {
        let mut chunks = self.chunks.lock().unwrap();
        let chunk = match chunks.by_room.range((bytes, 0)..).next() {
            Some(&(_, id)) => id,
            None => {
                let bytes = bytes.checked_next_multiple_of(self.step).ok_or(Error::OutOfMemory)?;
                let (chunk, id) =
                    (Chunk { _block: block(self.gpu, bytes)?, bytes, room: bytes }, chunks.last + 1);
                chunks.all.insert(id, chunk);
                chunks.usage.reserved += bytes;
                chunks.last = id;
                id
            }
        };
        chunks.set_room(chunk, |room| room - bytes);
        chunks.usage.used += bytes;
        Ok(Box::new(Share { chunks: self.chunks.clone(), chunk, bytes }))
    }

    /// Gives idle chunks back while it has more than `keep` bytes.
    pub fn trim(&self, keep: usize) {
        let mut chunks = self.chunks.lock().unwrap();
        let roomy: Vec<u64> = chunks.by_room.range((self.step, 0)..).map(|&(_, id)| id).collect();
        for id in roomy {
            if chunks.usage.reserved > keep {
                chunks.drop_if_idle(id);
            }
        }
    }

    pub fn usage(&self) -> Usage {
        self.chunks.lock().unwrap().usage
    }
}

/// The chunks that are still in use go when they fall idle.
impl Drop for Heap {
    fn drop(&mut self) {
        self.chunks.lock().unwrap().are_kept = false;
        self.trim(0);
    }
}

struct Share {
    chunks: Arc<Mutex<Chunks>>,
    chunk: u64,
    bytes: usize,
}

impl Drop for Share {
    fn drop(&mut self) {
        let mut chunks = self.chunks.lock().unwrap();
        chunks.set_room(self.chunk, |room| room + self.bytes);
        chunks.usage.used -= self.bytes;
        if !chunks.are_kept {
            chunks.drop_if_idle(self.chunk);
        }
    }
}
