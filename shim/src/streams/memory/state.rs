//! What a back end keeps of a process's device memory.

use std::collections::HashMap;
use std::sync::atomic::AtomicBool;
use std::sync::{Mutex, OnceLock, RwLock};

use sched_core::MemoryAccount;

use crate::memory::{Block, Blocks, Mappings};
use crate::streams::driver::Handle;

/// Of devices with higher numbers nothing is counted.
const MOST_DEVICES: usize = 64;

/// What tells one allocation from another.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Key {
    Address(u64),
    Array(Handle),
}

/// Memory that the driver grows and shrinks by itself.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Pool {
    Streams(Handle),
    /// What the graphs of the device with this number have.
    Graphs(i32),
}

pub struct Memories {
    /// By the driver's numbers for the devices.
    pub(super) accounts: [OnceLock<&'static MemoryAccount>; MOST_DEVICES],
    /// Their owner is the context that was current.
    pub(super) blocks: Blocks<Key>,
    pub(super) mappings: Mappings,
    /// Those of devices on which the driver is not heard.
    pub(super) pools: Mutex<HashMap<Pool, Block>>,
    /// Read while the driver is asked about one of those. It need not check that a pool still exists.
    pub(super) asking: RwLock<()>,
    pub(super) has_pools: AtomicBool,
    /// The pools that the program has made or asked for, each with its device; `None` for the host.
    pub(super) places: Mutex<HashMap<Handle, Option<i32>>>,
    /// What those have given out, by address, each with its pool and size. It outlives its pool.
    pub(super) lent: Mutex<HashMap<u64, (Handle, u64)>>,
    /// What the open captures have allocated and not freed, in all and by address. A launch takes it at once.
    pub(super) captured: Mutex<(usize, HashMap<u64, usize>)>,
    /// The contexts that are not a device's primary one, nor a part of that.
    pub created: Mutex<Vec<Handle>>,
}

impl Default for Memories {
    fn default() -> Self {
        let (blocks, mappings, pools, asking, has_pools, places, lent, captured, created) =
            Default::default();
        Self {
            accounts: [const { OnceLock::new() }; MOST_DEVICES],
            blocks,
            mappings,
            pools,
            asking,
            has_pools,
            places,
            lent,
            captured,
            created,
        }
    }
}
