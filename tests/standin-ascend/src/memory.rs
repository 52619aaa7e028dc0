//! Memory: plain, managed, physical and of pools. None of it belongs to a context, and no size is padded.

use standin_device::books::CAPACITY;
use standin_device::command::Address;
use standin_device::driver::driver;
use standin_device::handles::Handle;
use standin_device::status::{Error, Out, Result, put, require};
use standin_device::{mappings, memory, pools};

use crate::device::gpu;
use crate::stream::own;

const HBM: u32 = 1;
const HBM_HUGE: u32 = 4;
const TOTAL_GLOBAL_MEM_SIZE: u32 = 301;
const ON_HOST: u32 = 0;
const POOL_RESERVED: u32 = 5;
const POOL_USED: u32 = 7;

/// How the properties of a pool, and of physical memory, begin.
#[repr(C)]
struct Properties<const BEFORE: usize> {
    kinds: [u32; BEFORE],
    device: i32,
    location: u32,
}

/// `None` for the host.
fn place<const BEFORE: usize>(properties: Option<&Properties<BEFORE>>) -> Result<Option<usize>> {
    let properties = properties.ok_or(Error::InvalidValue)?;
    (properties.location != ON_HOST).then(|| gpu(properties.device)).transpose()
}

/// Nothing is made for a null `out`.
fn make(out: Out<usize>, create: impl FnOnce() -> Result<usize>) -> Result {
    require(out.is_some(), Error::InvalidValue)?;
    put(out, create()?)
}

fn allocate(out: Out<Address>, create: fn(usize) -> Result<Address>, bytes: usize) -> Result {
    make(out, || {
        let at = create(bytes)?;
        driver()?.memory.entry(at).and_modify(|region| region.context = 0);
        Ok(at)
    })
}

/// It waits for nothing.
fn free(at: Address) -> Result {
    driver()?.memory.remove(&at).map(drop).ok_or(Error::InvalidValue)
}

entries! {
    fn aclrtMalloc(at: Out<Address>, bytes: usize, _policy: u32) { allocate(at, memory::allocate, bytes) }
    fn aclrtMallocAlign32(at: Out<Address>, bytes: usize, _policy: u32) { allocate(at, memory::allocate, bytes) }
    fn aclrtMallocCached(at: Out<Address>, bytes: usize, _policy: u32) { allocate(at, memory::allocate, bytes) }
    fn aclrtMallocWithCfg(at: Out<Address>, bytes: usize, _policy: u32, _cfg: usize) {
        allocate(at, memory::allocate, bytes)
    }
    fn aclrtMallocForTaskScheduler(at: Out<Address>, bytes: usize, _policy: u32, _cfg: usize) {
        allocate(at, memory::allocate, bytes)
    }
    fn aclrtMemAllocManaged(at: Out<Address>, bytes: usize, flags: u32) {
        require(flags == 1, Error::InvalidValue).and_then(|()| allocate(at, memory::allocate_managed, bytes))
    }
    fn aclrtMallocHost(at: Out<Address>, bytes: usize) { allocate(at, memory::allocate_host, bytes) }
    fn aclrtFree(at: Address) { free(at) }
    fn aclrtFreeWithDevSync(at: Address) { memory::free(at, Error::InvalidValue) }
    fn aclrtFreeHost(at: Address) { free(at) }

    // All of the memory is HBM, and half of that is in huge pages.
    fn aclrtGetMemInfo(kind: u32, free: Out<usize>, total: Out<usize>) {
        require(free.is_some() && total.is_some(), Error::InvalidValue)?;
        let (free_bytes, all) = memory::free_and_total()?;
        let part = [(HBM, all), (HBM_HUGE, all / 2)].iter().find(|it| it.0 == kind).map_or(0, |it| it.1);
        put(free, free_bytes.min(part)).and_then(|()| put(total, part))
    }
    fn aclrtGetDeviceInfo(device: i32, attribute: u32, value: Out<usize>) {
        gpu(device).and_then(|_| put(value, if attribute == TOTAL_GLOBAL_MEM_SIZE { *CAPACITY } else { usize::MAX }))
    }

    fn aclrtMallocPhysical(handle: Out<Handle>, bytes: usize, properties: Option<&Properties<3>>, flags: u64) {
        require(flags == 0, Error::InvalidValue)?;
        make(handle, || mappings::create(place(properties)?, bytes))
    }
    fn aclrtMemRetainAllocationHandle(at: Address, handle: Out<Handle>) { make(handle, || mappings::retain(at)) }
    fn aclrtFreePhysical(handle: Handle) { mappings::release(handle) }
    fn aclrtReserveMemAddress(at: Out<Address>, bytes: usize, _alignment: usize, _wish: Address, _flags: u64) {
        make(at, || mappings::reserve(bytes))
    }
    fn aclrtMapMem(at: Address, bytes: usize, _offset: usize, handle: Handle, _flags: u64) {
        mappings::map(at, bytes, handle)
    }
    fn aclrtUnmapMem(at: Address) {
        let bytes = driver()?.memory.get(&at).ok_or(Error::InvalidValue)?.bytes;
        mappings::unmap(at, bytes)
    }

    fn aclrtMemPoolCreate(pool: Out<Handle>, properties: Option<&Properties<2>>) {
        let gpu = place(properties)?;
        make(pool, || Ok(driver()?.pools.create(gpu)))
    }
    fn aclrtMemPoolDestroy(pool: Handle) { driver()?.pools.destroy(pool) }
    fn aclrtMemPoolTrimTo(pool: Handle, keep: usize) { driver()?.pools.get(pool).map(|pool| pool.trim(keep)) }
    fn aclrtMemPoolGetAttr(pool: Handle, attribute: u32, value: Out<usize>) {
        let usage = driver()?.pools.get(pool)?.usage();
        match attribute {
            POOL_RESERVED => put(value, usage.reserved),
            POOL_USED => put(value, usage.used),
            _ => Err(Error::InvalidValue),
        }
    }
    fn aclrtMemPoolMallocAsync(at: Out<Address>, bytes: usize, pool: Handle, stream: Handle) {
        let stream = own(stream)?;
        make(at, || pools::allocate(bytes, Some(pool), stream))
    }
    fn aclrtMemPoolFreeAsync(at: Address, stream: Handle) { pools::free(at, own(stream)?) }
}
