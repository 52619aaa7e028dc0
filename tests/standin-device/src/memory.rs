//! Memory, copies and fills.

use std::fs::File;

use crate::books::{self, Charge, Kind};
use crate::command::{Address, Command, read};
use crate::driver::{Driver, driver, wait_for, with_room};
use crate::handles::Handle;
use crate::heap::{self, Block, KERNEL, PAGE};
use crate::status::{Error, Result, require};
use crate::storage::Storage;

/// The rows of a pitched allocation, and the allocations that share a page, start at multiples of this.
pub const PITCH: usize = 512;

/// Memory that the device can reach: its own, or the host's when pinned.
pub struct Region {
    /// Zero if it outlives contexts.
    pub context: Handle,
    /// `None` for the host's memory.
    pub gpu: Option<usize>,
    pub bytes: usize,
    pub origin: Origin,
    /// Its room on the GPU, if that is its own.
    pub block: Option<Block>,
    /// `None` if the program or a mapping owns it.
    pub storage: Option<Storage>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Origin {
    Host,
    Plain,
    Managed,
    Imported,
    Pool(Handle),
    /// The address stays for good. It has a block from a launch until it is freed.
    Graph,
    Mapping,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Returns {
    AtOnce,
    WhenDone,
}
use Returns::{AtOnce, WhenDone};

/// A region of the current context, with bytes but no block.
fn new_region(driver: &mut Driver, origin: Origin, bytes: usize) -> Result<(Address, Region)> {
    let (context, gpu) = driver.current().map(|(handle, context)| (handle, context.slot.gpu()))?;
    driver.forbid_unless_relaxed()?;
    let (storage, gpu) = (Storage::new(bytes)?, (origin != Origin::Host).then_some(gpu));
    Ok((storage.at, Region { context, gpu, bytes, origin, block: None, storage: Some(storage) }))
}

pub(crate) fn device_region(driver: &mut Driver, bytes: usize) -> Result<(Address, Region)> {
    let (at, region) = new_region(driver, Origin::Plain, bytes)?;
    let pages = &driver.current()?.1.pages;
    let block = match KERNEL.get() {
        Some(_) if bytes <= PAGE / 2 => pages.take(bytes.next_multiple_of(PITCH))?,
        _ => heap::block(pages.gpu, bytes)?,
    };
    Ok((at, Region { block: Some(block), ..region }))
}

fn add_region(make: impl FnOnce(&mut Driver) -> Result<(Address, Region)>) -> Result<Address> {
    let mut driver = driver()?;
    let (at, region) = make(&mut driver)?;
    driver.memory.insert(at, region);
    Ok(at)
}

/// Lets the device reach memory of the program's.
pub fn register(at: Address, bytes: usize) -> Result {
    let registered = add_region(|driver| {
        let context = driver.current()?.0;
        driver.forbid_unless_relaxed()?;
        require(at != 0 && bytes > 0, Error::InvalidValue)?;
        let last = driver.memory.range(..at.saturating_add(bytes)).next_back();
        require(last.is_none_or(|(start, region)| start + region.bytes <= at), Error::AlreadyRegistered)?;
        Ok((at, Region { context, gpu: None, bytes, origin: Origin::Host, block: None, storage: None }))
    });
    registered.map(drop)
}

/// Memory of the current context's GPU.
pub fn allocate(bytes: usize) -> Result<Address> {
    add_region(|driver| device_region(driver, bytes))
}

/// Returns the address and the pitch.
pub fn allocate_pitched(width: usize, height: usize) -> Result<(Address, usize)> {
    let pitch = width.checked_next_multiple_of(PITCH).ok_or(Error::InvalidValue)?;
    Ok((allocate(pitch.checked_mul(height).ok_or(Error::InvalidValue)?)?, pitch))
}

pub fn allocate_managed(bytes: usize) -> Result<Address> {
    add_region(|driver| {
        let (at, region) = new_region(driver, Origin::Managed, bytes)?;
        let charge = Charge::new(driver.current()?.1.slot.gpu(), Kind::Managed, bytes)?;
        Ok((at, Region { block: Some(Box::new(charge)), ..region }))
    })
}

/// Pinned memory, which is in nobody's account.
pub fn allocate_host(bytes: usize) -> Result<Address> {
    add_region(|driver| new_region(driver, Origin::Host, bytes))
}

/// The number under which others can [open](crate::shares::open) the plain allocation that `at` lies in.
pub fn export(at: Address) -> Result<usize> {
    let driver = driver()?;
    match driver.region(at) {
        Some(Region { origin: Origin::Plain, storage: Some(storage), gpu, .. }) => storage.share(*gpu),
        _ => Err(Error::InvalidValue),
    }
}

/// An address for memory that is in another's account.
pub fn import(file: &File) -> Result<Address> {
    add_region(|driver| {
        let context = driver.current()?.0;
        driver.forbid_unless_relaxed()?;
        let (storage, gpu) = Storage::imported(file)?;
        let (at, bytes, origin) = (storage.at, storage.bytes, Origin::Imported);
        Ok((at, Region { context, gpu, bytes, origin, block: None, storage: Some(storage) }))
    })
}

/// The free and the total memory of the current context's GPU.
pub fn free_and_total() -> Result<(usize, usize)> {
    let gpu = driver()?.current()?.1.slot.gpu();
    Ok((books::free_bytes(gpu), *books::CAPACITY))
}

/// Waits for all of the context's work first, as the real drivers do.
pub fn free(at: Address, unknown: Error) -> Result {
    let mut locked = driver()?;
    locked.forbid_unless_relaxed()?;
    let context = locked.memory.get(&at).ok_or(unknown)?.context;
    let work = locked.queues.tails(|queue| context == 0 || queue.context == context);
    drop(locked);
    wait_for(&work)?;
    driver()?.free(at).map(drop)
}

impl Driver {
    /// The region that `at` lies in.
    pub fn region(&self, at: Address) -> Option<&Region> {
        self.region_and_start(at).map(|(_, region)| region)
    }

    pub fn region_and_start(&self, at: Address) -> Option<(Address, &Region)> {
        let before = self.memory.range(..=at).next_back();
        before.map(|(&start, region)| (start, region)).filter(|(start, region)| at - start < region.bytes)
    }

    /// Gives back the room of the allocation at `at`, and returns the bytes that it no longer needs.
    pub(crate) fn free(&mut self, at: Address) -> Result<Option<Storage>> {
        let region = self.memory.get_mut(&at).ok_or(Error::InvalidValue)?;
        match region.origin {
            Origin::Mapping => Err(Error::InvalidValue),
            Origin::Graph => region.block.take().map(|_| None).ok_or(Error::InvalidValue),
            _ => Ok(self.memory.remove(&at).and_then(|region| region.storage)),
        }
    }
}

/// Submits `command`, and perhaps waits for it.
pub fn run(stream: Handle, command: Command, returns: Returns) -> Result {
    let (mut driver, queue) = with_room(stream)?;
    require(driver.obstacle(driver.queues.all[&queue].context, &command).is_none(), Error::InvalidValue)?;
    if returns == WhenDone {
        driver.forbid_on_capturing(queue)?;
    }
    let end = driver.submit(queue, command)?;
    drop(driver);
    if returns == WhenDone { wait_for(end.as_slice()) } else { Ok(()) }
}

/// Pageable memory is read before the call returns, and written before it returns.
pub fn copy(to: Address, from: Address, bytes: usize, stream: Handle, returns: Returns) -> Result {
    let driver = driver()?;
    require(to != 0 && from != 0, Error::InvalidValue)?;
    let overruns =
        |at| (driver.is_mapped(at, 1) || driver.mappings.is_reserved(at)) && !driver.is_mapped(at, bytes);
    require(!overruns(to) && !overruns(from), Error::InvalidValue)?;
    let returns = if driver.is_mapped(to, bytes) { returns } else { WhenDone };
    let command = match driver.is_mapped(from, bytes) {
        true => Command::Copy { to, from, bytes },
        false => Command::Upload { to, bytes: read(from, bytes) },
    };
    drop(driver);
    run(stream, command, returns)
}

pub fn fill(to: Address, pattern: &[u8], count: usize, stream: Handle) -> Result {
    require(
        to.is_multiple_of(pattern.len()) && driver()?.is_mapped(to, pattern.len() * count),
        Error::InvalidValue,
    )?;
    run(stream, Command::Fill { to, pattern: pattern.to_vec(), count }, AtOnce)
}

/// The device's address for registered memory, which is the host's.
pub fn on_device(at: Address) -> Result<Address> {
    let mut driver = driver()?;
    driver.current()?;
    require(driver.is_mapped(at, 1), Error::InvalidValue).map(|()| at)
}
