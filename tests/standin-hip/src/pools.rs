//! Stream-ordered allocations, their pools, and the memory for graphs.

use std::ops::Range;

use standin_device::command::{Address, Command};
use standin_device::driver::{driver, wait_for};
use standin_device::engine::Point;
use standin_device::handles::Handle;
use standin_device::machine::violation;
use standin_device::memory::{Origin, Region};
use standin_device::status::{Error, Out, Result, put, require};
use standin_device::storage::Storage;
use standin_device::{pools, streams};

use crate::allocation::make;
use crate::device::gpu;
use crate::mappings::Properties;

const POOL_RESERVED: u32 = 5;
const POOL_USED: u32 = 7;
const GRAPHS_USED: u32 = 0;
const GRAPHS_RESERVED: u32 = 2;
const ALLOCATION_NODE: u32 = 10;
/// Where the simulator's handles for pools lie.
const HANDLES: Range<Handle> = 0x7000_0000..0x8000_0000;

/// `hipMemAllocNodeParams`.
#[repr(C)]
struct Allocation {
    properties: Properties,
    others: [usize; 11],
    bytes: usize,
    at: Address,
}

/// `hipGraphNodeParams`, for that kind of node.
#[repr(C)]
struct Node {
    kind: u32,
    reserved: [u32; 3],
    allocation: Allocation,
}

/// Waits, and then has pools give back what they may not keep.
pub fn synchronize(work: &[Point]) -> Result {
    wait_for(work).and_then(|()| pools::release_idle())
}

fn add_allocation(node: Out<Handle>, graph: Handle, allocation: Option<&mut Allocation>) -> Result {
    let Allocation { properties, bytes, at, .. } = allocation.ok_or(Error::InvalidValue)?;
    let (gpu, storage, mut driver) =
        (Some(Properties::gpu(Some(properties))?), Storage::new(*bytes)?, driver()?);
    *at = storage.at;
    put(node, *at)?;
    driver.graphs.get(graph)?.push(Command::Allocate(*at));
    let region =
        Region { context: 0, gpu, bytes: *bytes, origin: Origin::Graph, block: None, storage: Some(storage) };
    driver.memory.insert(*at, region);
    Ok(())
}

entries! {
    fn hipMallocAsync(at: Out<Address>, bytes: usize, stream: Handle) as named {
        make(at, || pools::allocate(bytes, None, named(stream)))
    }
    fn hipMallocFromPoolAsync(at: Out<Address>, bytes: usize, pool: Handle, stream: Handle) as named {
        make(at, || pools::allocate(bytes, Some(pool), named(stream)))
    }
    fn hipFreeAsync(at: Address, stream: Handle) as named { pools::free(at, named(stream)) }

    fn hipMemPoolCreate(pool: Out<Handle>, properties: Option<&Properties>) {
        let gpu = Properties::gpu(properties)?;
        make(pool, || Ok(driver()?.pools.create(Some(gpu))))
    }
    fn hipMemPoolDestroy(pool: Handle) { driver()?.pools.destroy(pool) }
    fn hipMemPoolTrimTo(pool: Handle, keep: usize) { driver()?.pools.get(pool).map(|pool| pool.trim(keep)) }
    // AMD's runtime takes the handle for an address, without a check.
    fn hipMemPoolGetAttribute(pool: Handle, attribute: u32, value: Out<usize>) {
        let usage = driver()?.pools.get(pool).map(|pool| pool.usage());
        if usage.is_err() && HANDLES.contains(&pool) {
            violation("a pool was asked about after its end");
        }
        match attribute {
            POOL_RESERVED => put(value, usage?.reserved),
            POOL_USED => put(value, usage?.used),
            _ => Err(Error::InvalidValue),
        }
    }
    fn hipDeviceGetMemPool(pool: Out<Handle>, device: i32) { put(pool, driver()?.pools.current_of(gpu(device)?)) }

    fn hipGraphCreate(graph: Out<Handle>, _flags: u32) { make(graph, || Ok(driver()?.graphs.insert(Vec::new()))) }
    fn hipGraphAddMemAllocNode(
        node: Out<Handle>, graph: Handle, _after: usize, _count: usize, allocation: Option<&mut Allocation>
    ) {
        add_allocation(node, graph, allocation)
    }
    fn hipGraphAddNode(node: Out<Handle>, graph: Handle, _after: usize, _count: usize, params: Option<&mut Node>) {
        require(params.as_ref().is_none_or(|params| params.kind == ALLOCATION_NODE), Error::NotSupported)?;
        add_allocation(node, graph, params.map(|params| &mut params.allocation))
    }
    fn hipGraphUpload(executable: Handle, stream: Handle) as named {
        streams::upload_graph(executable, named(stream))
    }
    fn hipDeviceGetGraphMemAttribute(device: i32, attribute: u32, value: Out<usize>) {
        let usage = driver()?.pools.for_graphs(gpu(device)?).usage();
        match attribute {
            GRAPHS_USED => put(value, usage.used),
            GRAPHS_RESERVED => put(value, usage.reserved),
            _ => Err(Error::InvalidValue),
        }
    }
    fn hipDeviceGraphMemTrim(device: i32) {
        driver()?.pools.for_graphs(gpu(device)?).trim(0);
        Ok(())
    }
}
