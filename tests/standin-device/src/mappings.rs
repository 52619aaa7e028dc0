//! Virtual memory: physical memory by handle, reserved addresses, and mappings of one into the other.
//!
//! Physical memory lives until its handle is released and its last mapping is gone, whatever becomes of contexts.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::command::Address;
use crate::driver::{Driver, driver};
use crate::handles::Handle;
use crate::heap::{self, Block, PAGE};
use crate::memory::{Origin, Region};
use crate::status::{Error, Result, require};
use crate::storage::Storage;

struct Physical {
    /// `None` for the host's memory.
    gpu: Option<usize>,
    storage: Storage,
    _block: Option<Block>,
}

pub struct Mappings {
    /// Each with the number of releases that its handle still needs.
    handles: BTreeMap<Handle, (Arc<Physical>, usize)>,
    reserved: BTreeMap<Address, Storage>,
    mapped: BTreeMap<Address, Arc<Physical>>,
}

impl Mappings {
    pub(crate) const fn new() -> Self {
        Self { handles: BTreeMap::new(), reserved: BTreeMap::new(), mapped: BTreeMap::new() }
    }

    pub(crate) fn forget(&mut self, gpu: usize) {
        self.handles.retain(|_, (physical, _)| physical.gpu != Some(gpu));
        self.mapped.retain(|_, physical| physical.gpu != Some(gpu));
    }

    fn retain(&mut self, physical: Arc<Physical>) -> Handle {
        let handle = physical.storage.at;
        self.handles.entry(handle).or_insert((physical, 0)).1 += 1;
        handle
    }

    fn reservation(&self, at: Address) -> Result<&Storage> {
        self.reserved.range(..=at).next_back().map(|(_, addresses)| addresses).ok_or(Error::InvalidValue)
    }
}

fn whole_pages(bytes: usize) -> Result {
    require(bytes > 0 && bytes.is_multiple_of(PAGE), Error::InvalidValue)
}

fn add(gpu: Option<usize>, bytes: usize, charged_to: Option<usize>) -> Result<Handle> {
    let mut driver = driver()?;
    whole_pages(bytes)?;
    let storage = Storage::shareable(bytes)?;
    let block = charged_to.map(|gpu| heap::block(gpu, bytes)).transpose()?;
    Ok(driver.mappings.retain(Arc::new(Physical { gpu, storage, _block: block })))
}

/// Memory of `gpu`, or of the host.
pub fn create(gpu: Option<usize>, bytes: usize) -> Result<Handle> {
    add(gpu, bytes, gpu)
}

/// A handle for memory that is in another's account. Its contents are not shared.
pub fn import(gpu: Option<usize>, bytes: usize) -> Result<Handle> {
    add(gpu, bytes, None)
}

/// The GPU and the size.
pub fn describe(handle: Handle) -> Result<(Option<usize>, usize)> {
    let driver = driver()?;
    let (physical, _) = driver.mappings.handles.get(&handle).ok_or(Error::InvalidValue)?;
    Ok((physical.gpu, physical.storage.bytes))
}

pub fn release(handle: Handle) -> Result {
    let handles = &mut driver()?.mappings.handles;
    let (_, count) = handles.get_mut(&handle).ok_or(Error::InvalidValue)?;
    *count -= 1;
    if *count == 0 {
        handles.remove(&handle);
    }
    Ok(())
}

/// The handle of what is mapped at `at`, which then needs one more release.
pub fn retain(at: Address) -> Result<Handle> {
    let mappings = &mut driver()?.mappings;
    let before = mappings.mapped.range(..=at).next_back();
    let (_, physical) =
        before.filter(|(start, it)| at - *start < it.storage.bytes).ok_or(Error::InvalidValue)?;
    Ok(mappings.retain(physical.clone()))
}

pub fn reserve(bytes: usize) -> Result<Address> {
    let mut driver = driver()?;
    whole_pages(bytes)?;
    let addresses = Storage::addresses(bytes)?;
    let at = addresses.at;
    driver.mappings.reserved.insert(at, addresses);
    Ok(at)
}

pub fn unreserve(at: Address, bytes: usize) -> Result {
    let mappings = &mut driver()?.mappings;
    require(mappings.reserved.get(&at).is_some_and(|it| it.bytes == bytes), Error::InvalidValue)?;
    require(mappings.mapped.range(at..at + bytes).next().is_none(), Error::InvalidValue)?;
    mappings.reserved.remove(&at);
    Ok(())
}

/// Only the whole of a handle's memory can be mapped.
pub fn map(at: Address, bytes: usize, handle: Handle) -> Result {
    let Driver { mappings, memory, .. } = &mut *driver()?;
    let physical = mappings.handles.get(&handle).ok_or(Error::InvalidValue)?.0.clone();
    require(bytes == physical.storage.bytes, Error::NotSupported)?;
    let last = mappings.mapped.range(..at.saturating_add(bytes)).next_back();
    require(last.is_none_or(|(start, it)| start + it.storage.bytes <= at), Error::InvalidValue)?;
    mappings.reservation(at)?.show(at, &physical.storage)?;
    let (gpu, origin) = (physical.gpu, Origin::Mapping);
    memory.insert(at, Region { context: 0, gpu, bytes, origin, block: None, storage: None });
    mappings.mapped.insert(at, physical);
    Ok(())
}

/// Where each mapping starts, if the range is exactly some whole mappings.
fn covering(mappings: &Mappings, at: Address, bytes: usize) -> Result<Vec<Address>> {
    let (mut starts, mut covered) = (Vec::new(), 0);
    while covered < bytes {
        starts.push(at + covered);
        covered += mappings.mapped.get(&(at + covered)).ok_or(Error::InvalidValue)?.storage.bytes;
    }
    require(bytes > 0 && covered == bytes, Error::InvalidValue).map(|()| starts)
}

/// Mapped memory can always be reached, so this only checks the range.
pub fn set_access(at: Address, bytes: usize) -> Result {
    covering(&driver()?.mappings, at, bytes).map(drop)
}

pub fn unmap(at: Address, bytes: usize) -> Result {
    let Driver { mappings, memory, .. } = &mut *driver()?;
    for start in covering(mappings, at, bytes)? {
        let physical = mappings.mapped.remove(&start).expect("it was just found");
        mappings.reservation(start)?.hide(start, physical.storage.bytes);
        memory.remove(&start);
    }
    Ok(())
}
