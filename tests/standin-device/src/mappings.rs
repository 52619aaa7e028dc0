//! Virtual memory: physical memory by handle, reserved addresses, and mappings of one into the other.
//!
//! Physical memory lives until its handle is released and its last mapping is gone, whatever becomes of contexts.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};

use crate::command::Address;
use crate::driver::{Driver, driver};
use crate::handles::Handle;
use crate::heap::{self, Block, PAGE};
use crate::machine::{GPUS, violation};
use crate::memory::{Origin, Region};
use crate::reach::{IS_GUARDED, READ_WRITE};
use crate::shares;
use crate::status::{Error, Result, require};
use crate::storage::Storage;

/// How the program described some memory, in its vendor's words.
pub type Description = [u64; 4];

/// The handle after the highest so far, and those that are free again. The lowest is given out first.
static HANDLES: Mutex<(Handle, BTreeSet<Handle>)> = Mutex::new((0x8000_0000, BTreeSet::new()));

struct Physical {
    handle: Handle,
    /// `None` if it was imported.
    description: Option<Description>,
    /// `None` for the host's memory.
    gpu: Option<usize>,
    storage: Storage,
    _block: Option<Block>,
}

impl Drop for Physical {
    fn drop(&mut self) {
        HANDLES.lock().unwrap().1.insert(self.handle);
    }
}

struct Mapping {
    physical: Arc<Physical>,
    rights: [u32; GPUS],
}

pub struct Mappings {
    /// Each with the number of releases that its handle still needs.
    handles: BTreeMap<Handle, (Arc<Physical>, usize)>,
    reserved: BTreeMap<Address, Storage>,
    mapped: BTreeMap<Address, Mapping>,
}

impl Mappings {
    pub(crate) const fn new() -> Self {
        Self { handles: BTreeMap::new(), reserved: BTreeMap::new(), mapped: BTreeMap::new() }
    }

    pub(crate) fn forget(&mut self, gpu: usize) {
        self.handles.retain(|_, (physical, _)| physical.gpu != Some(gpu));
        self.mapped.retain(|_, mapping| mapping.physical.gpu != Some(gpu));
    }

    fn retain(&mut self, physical: Arc<Physical>) -> Handle {
        let handle = physical.handle;
        self.handles.entry(handle).or_insert((physical, 0)).1 += 1;
        handle
    }

    pub(crate) fn is_reserved(&self, at: Address) -> bool {
        self.reservation(at).is_ok_and(|addresses| addresses.contains(at, 1))
    }

    fn mapping(&self, at: Address) -> Result<&Mapping> {
        let before = self.mapped.range(..=at).next_back();
        before
            .filter(|(start, it)| at - *start < it.physical.storage.bytes)
            .map(|(_, it)| it)
            .ok_or(Error::InvalidValue)
    }

    /// What `gpu` may do with the mapping that `at` lies in.
    pub fn rights(&self, at: Address, gpu: usize) -> Result<u32> {
        Ok(self.mapping(at)?.rights[gpu])
    }

    pub fn description_at(&self, at: Address) -> Option<Description> {
        self.mapping(at).ok()?.physical.description
    }

    fn add(
        &mut self,
        gpu: Option<usize>,
        storage: Storage,
        block: Option<Block>,
        description: Option<Description>,
    ) -> Handle {
        let (next, spare) = &mut *HANDLES.lock().unwrap();
        let handle = spare.pop_first().unwrap_or(*next);
        *next = (*next).max(handle + 64);
        self.retain(Arc::new(Physical { handle, description, gpu, storage, _block: block }))
    }

    fn reservation(&self, at: Address) -> Result<&Storage> {
        self.reserved.range(..=at).next_back().map(|(_, addresses)| addresses).ok_or(Error::InvalidValue)
    }
}

fn whole_pages(bytes: usize) -> Result {
    require(bytes > 0 && bytes.is_multiple_of(PAGE), Error::InvalidValue)
}

/// Memory of `gpu`, or of the host.
pub fn create(gpu: Option<usize>, bytes: usize) -> Result<Handle> {
    create_as(gpu, bytes, Description::default())
}

pub fn create_as(gpu: Option<usize>, bytes: usize, description: Description) -> Result<Handle> {
    let mut driver = driver()?;
    whole_pages(bytes)?;
    let storage = Storage::shareable(bytes)?;
    let block = gpu.map(|gpu| heap::block(gpu, bytes)).transpose()?;
    Ok(driver.mappings.add(gpu, storage, block, Some(description)))
}

/// A descriptor, which keeps the memory alive too.
pub fn export(handle: Handle) -> Result<File> {
    let mappings = &driver()?.mappings;
    let (physical, _) = mappings.handles.get(&handle).ok_or(Error::InvalidValue)?;
    let number = physical.storage.share(physical.gpu)?;
    for (&at, _) in mappings.mapped.iter().filter(|(_, mapping)| mapping.physical.handle == handle) {
        mappings.reservation(at)?.show(at, &physical.storage)?;
    }
    shares::open(number)
}

/// A handle for memory that is in another's account.
pub fn import(file: &File) -> Result<Handle> {
    let mut driver = driver()?;
    let (storage, gpu) = Storage::imported(file)?;
    Ok(driver.mappings.add(gpu, storage, None, None))
}

/// The GPU, and the description unless it was imported.
pub fn describe(handle: Handle) -> Result<(Option<usize>, Option<Description>)> {
    let driver = driver()?;
    let (physical, _) = driver.mappings.handles.get(&handle).ok_or(Error::InvalidValue)?;
    Ok((physical.gpu, physical.description))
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
    Ok(mappings.retain(mappings.mapping(at)?.physical.clone()))
}

pub fn reserve(bytes: usize) -> Result<Address> {
    reserve_aligned(bytes, PAGE)
}

pub fn reserve_aligned(bytes: usize, alignment: usize) -> Result<Address> {
    let mut driver = driver()?;
    whole_pages(bytes)?;
    let addresses = Storage::addresses(bytes, alignment.max(PAGE))?;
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
    require(at.is_multiple_of(PAGE), Error::InvalidValue)?;
    let last = mappings.mapped.range(..at.saturating_add(bytes)).next_back();
    require(last.is_none_or(|(start, it)| start + it.physical.storage.bytes <= at), Error::InvalidValue)?;
    mappings.reservation(at)?.show(at, &physical.storage)?;
    let (gpu, origin) = (physical.gpu, Origin::Mapping);
    memory.insert(at, Region { context: 0, gpu, bytes, origin, block: None, storage: None });
    let rights = [if IS_GUARDED.load(SeqCst) { 0 } else { READ_WRITE }; GPUS];
    mappings.mapped.insert(at, Mapping { physical, rights });
    Ok(())
}

/// Where each mapping starts, if the range is exactly some whole mappings.
fn covering(mappings: &Mappings, at: Address, bytes: usize) -> Result<Vec<Address>> {
    let (mut starts, mut covered) = (Vec::new(), 0);
    while covered < bytes {
        starts.push(at + covered);
        covered += mappings.mapped.get(&(at + covered)).ok_or(Error::InvalidValue)?.physical.storage.bytes;
    }
    require(bytes > 0 && covered == bytes, Error::InvalidValue).map(|()| starts)
}

/// Gives each GPU that is named its rights. The others keep theirs.
pub fn set_access(at: Address, bytes: usize, rights: &[(usize, u32)]) -> Result {
    let mappings = &mut driver()?.mappings;
    for start in covering(mappings, at, bytes)? {
        let mapping = mappings.mapped.get_mut(&start).expect("it was just found");
        rights.iter().for_each(|&(gpu, given)| mapping.rights[gpu] = given);
    }
    Ok(())
}

/// It waits for nothing.
pub fn unmap(at: Address, bytes: usize) -> Result {
    let Driver { mappings, memory, queues, .. } = &mut *driver()?;
    let starts = covering(mappings, at, bytes)?;
    if queues.will_touch(at, bytes) {
        violation("memory was unmapped before the work that uses it had ended");
    }
    for start in starts {
        let Mapping { physical, .. } = mappings.mapped.remove(&start).expect("it was just found");
        mappings.reservation(start)?.hide(start, physical.storage.bytes);
        memory.remove(&start);
    }
    Ok(())
}
