//! Stream-ordered allocations: from pools, or, in a capture, from the memory that a GPU keeps for graphs.
//!
//! Both outlive contexts. Their room is taken and given back at the call, not when the stream gets there.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::command::{Address, Command};
use crate::driver::{Driver, driver, with_room};
use crate::handles::{Handle, Handles};
use crate::heap::{Block, Heap, Usage};
use crate::machine::GPUS;
use crate::memory::{Origin, Region};
use crate::status::{Error, Result, require};
use crate::storage::Storage;

/// Pools, and the memory for graphs, grow by multiples of this.
pub const CHUNK: usize = 32 << 20;

pub struct Pool {
    /// `None` for a pool of the host's memory.
    pub heap: Option<Heap>,
    /// How much it keeps through a wait.
    pub release_threshold: usize,
}

impl Pool {
    fn new(gpu: Option<usize>) -> Self {
        Self { heap: gpu.map(|gpu| Heap::keeping(gpu, CHUNK)), release_threshold: 0 }
    }

    pub fn usage(&self) -> Usage {
        self.heap.as_ref().map(Heap::usage).unwrap_or_default()
    }

    pub fn trim(&self, keep: usize) {
        self.heap.iter().for_each(|heap| heap.trim(keep));
    }
}

pub struct Pools {
    all: Handles<Pool>,
    defaults: [Option<Handle>; GPUS],
    /// Where it is not the default one.
    current: [Option<Handle>; GPUS],
    for_graphs: [Option<Heap>; GPUS],
}

impl Pools {
    pub(crate) const fn new() -> Self {
        let all = Handles::new("pool", 0x7000_0000);
        Self { all, defaults: [None; GPUS], current: [None; GPUS], for_graphs: [const { None }; GPUS] }
    }

    /// A pool of `gpu`'s memory, or of the host's.
    pub fn create(&mut self, gpu: Option<usize>) -> Handle {
        self.all.insert(Pool::new(gpu))
    }

    /// What is still allocated from it stays until it is freed.
    pub fn destroy(&mut self, pool: Handle) -> Result {
        require(!self.defaults.contains(&Some(pool)), Error::InvalidValue)?;
        self.current.iter_mut().for_each(|current| _ = current.take_if(|current| *current == pool));
        self.all.remove(pool).map(drop).or(Err(Error::InvalidValue))
    }

    pub(crate) fn forget(&mut self, gpu: usize) {
        self.all.live.retain(|_, pool| pool.heap.as_ref().is_none_or(|heap| heap.gpu != gpu));
        (self.defaults[gpu], self.current[gpu], self.for_graphs[gpu]) = (None, None, None);
    }

    pub fn get(&mut self, pool: Handle) -> Result<&mut Pool> {
        self.all.get(pool).or(Err(Error::InvalidValue))
    }

    pub fn default_of(&mut self, gpu: usize) -> Handle {
        *self.defaults[gpu].get_or_insert_with(|| self.all.insert(Pool::new(Some(gpu))))
    }

    pub fn current_of(&mut self, gpu: usize) -> Handle {
        self.current[gpu].unwrap_or_else(|| self.default_of(gpu))
    }

    pub fn set_current(&mut self, gpu: usize, pool: Handle) -> Result {
        require(self.get(pool)?.heap.as_ref().is_some_and(|heap| heap.gpu == gpu), Error::InvalidValue)?;
        self.current[gpu] = Some(pool);
        Ok(())
    }

    pub fn for_graphs(&mut self, gpu: usize) -> &Heap {
        self.for_graphs[gpu].get_or_insert_with(|| Heap::keeping(gpu, CHUNK))
    }
}

/// To be called when the program has waited for a stream, an event or a context.
pub fn release_idle() -> Result {
    driver()?.pools.all.live.values().for_each(|pool| pool.trim(pool.release_threshold));
    Ok(())
}

/// Without a `pool`, it is from the current one of the stream's GPU.
pub fn allocate(bytes: usize, pool: Option<Handle>, stream: Handle) -> Result<Address> {
    let (mut driver, queue) = with_room(stream)?;
    let context = driver.queues.get(queue).context;
    let gpu = driver.contexts.get(context)?.slot.gpu();
    let pool = pool.unwrap_or_else(|| driver.pools.current_of(gpu));
    let (storage, is_captured) = (Storage::new(bytes)?, driver.membership(queue)?.is_some());
    let (at, heap) = (storage.at, driver.pools.get(pool)?.heap.as_ref());
    let gpu = heap.map(|heap| heap.gpu);
    let (origin, block) = if is_captured {
        driver.add_node(queue, Command::Allocate(at));
        (Origin::Graph, None)
    } else {
        (Origin::Pool(pool), heap.map(|heap| heap.take(bytes)).transpose()?)
    };
    driver.memory.insert(at, Region { context: 0, gpu, bytes, origin, block, storage: Some(storage) });
    Ok(at)
}

pub fn free(at: Address, stream: Handle) -> Result {
    let (mut driver, queue) = with_room(stream)?;
    let origin = driver.memory.get(&at).ok_or(Error::InvalidValue)?.origin;
    if driver.membership(queue)?.is_some() {
        require(origin == Origin::Graph, Error::InvalidValue)?;
        driver.add_node(queue, Command::Free(at));
    } else if let Some(storage) = driver.free(at)? {
        driver.enqueue(queue, Command::Keep(Arc::new(storage)), None);
    }
    Ok(())
}

/// What the allocations of a graph hold after a launch, by address.
pub(crate) type Outcome = BTreeMap<Address, Option<Block>>;

impl Driver {
    /// Grows the memory for graphs to what `nodes` need.
    pub(crate) fn make_room_for(&mut self, nodes: &[Command]) -> Result<Outcome> {
        let mut outcome = Outcome::new();
        for node in nodes {
            match *node {
                Command::Allocate(at) => {
                    let Region { gpu, bytes, ref block, .. } = self.memory[&at];
                    require(block.is_none(), Error::InvalidValue)?;
                    outcome.insert(at, gpu.map(|gpu| self.pools.for_graphs(gpu).take(bytes)).transpose()?);
                }
                Command::Free(at) => _ = outcome.insert(at, None),
                _ => {}
            }
        }
        Ok(outcome)
    }
}
