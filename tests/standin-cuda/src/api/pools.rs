//! Stream-ordered allocations, their pools, and the memory for graphs.

use standin_device::command::Address;
use standin_device::driver::driver;
use standin_device::handles::Handle;
use standin_device::status::Error;
use standin_device::{pools, streams};

use super::context::gpu_of;
use super::mappings::Properties;
use super::{Out, make, put};

const RELEASE_THRESHOLD: u32 = 4;
const POOL_RESERVED: u32 = 5;
const POOL_USED: u32 = 7;
const GRAPHS_USED: u32 = 0;
const GRAPHS_RESERVED: u32 = 2;

entries! {
    11020 fn cuMemAllocAsync, cuMemAllocAsync_ptsz as named(at: Out<Address>, bytes: usize, stream: Handle) {
        make(at, || pools::allocate(bytes, None, named(stream)))
    }
    11020 fn cuMemAllocFromPoolAsync, cuMemAllocFromPoolAsync_ptsz as named(
        at: Out<Address>, bytes: usize, pool: Handle, stream: Handle
    ) {
        make(at, || pools::allocate(bytes, Some(pool), named(stream)))
    }
    11020 fn cuMemFreeAsync, cuMemFreeAsync_ptsz as named(at: Address, stream: Handle) {
        pools::free(at, named(stream))
    }

    11020 fn cuMemPoolCreate(pool: Out<Handle>, properties: Option<&Properties>) {
        let gpu = Properties::gpu(properties)?;
        make(pool, || Ok(driver()?.pools.create(gpu)))
    }
    11020 fn cuMemPoolDestroy(pool: Handle) { driver()?.pools.destroy(pool) }
    11020 fn cuMemPoolTrimTo(pool: Handle, keep: usize) { driver()?.pools.get(pool).map(|pool| pool.trim(keep)) }
    11020 fn cuMemPoolGetAttribute(pool: Handle, attribute: u32, value: Out<usize>) {
        let mut driver = driver()?;
        let pool = driver.pools.get(pool)?;
        match attribute {
            RELEASE_THRESHOLD => put(value, pool.release_threshold),
            POOL_RESERVED => put(value, pool.usage().reserved),
            POOL_USED => put(value, pool.usage().used),
            _ => Err(Error::InvalidValue),
        }
    }
    11020 fn cuMemPoolSetAttribute(pool: Handle, attribute: u32, value: Option<&usize>) {
        let threshold = *value.filter(|_| attribute == RELEASE_THRESHOLD).ok_or(Error::InvalidValue)?;
        driver()?.pools.get(pool).map(|pool| pool.release_threshold = threshold)
    }
    11020 fn cuDeviceGetDefaultMemPool(pool: Out<Handle>, device: i32) {
        put(pool, driver()?.pools.default_of(gpu_of(device)?))
    }
    11020 fn cuDeviceGetMemPool(pool: Out<Handle>, device: i32) {
        put(pool, driver()?.pools.current_of(gpu_of(device)?))
    }
    11020 fn cuDeviceSetMemPool(device: i32, pool: Handle) { driver()?.pools.set_current(gpu_of(device)?, pool) }

    11010 fn cuGraphUpload, cuGraphUpload_ptsz as named(executable: Handle, stream: Handle) {
        streams::upload_graph(executable, named(stream))
    }
    11040 fn cuDeviceGetGraphMemAttribute(device: i32, attribute: u32, value: Out<usize>) {
        let usage = driver()?.pools.for_graphs(gpu_of(device)?).usage();
        match attribute {
            GRAPHS_USED => put(value, usage.used),
            GRAPHS_RESERVED => put(value, usage.reserved),
            _ => Err(Error::InvalidValue),
        }
    }
    11040 fn cuDeviceGraphMemTrim(device: i32) {
        driver()?.pools.for_graphs(gpu_of(device)?).trim(0);
        Ok(())
    }
}
