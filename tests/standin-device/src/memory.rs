//! Memory, copies and fills.

use crate::command::{Address, Command, read};
use crate::driver::{Region, driver, wait_for, with_room};
use crate::handles::Handle;
use crate::status::{Error, Result, require};

#[derive(Clone, Copy, PartialEq)]
pub enum Returns {
    AtOnce,
    WhenDone,
}
use Returns::{AtOnce, WhenDone};

fn add_region(at: Address, bytes: usize, storage: Option<Vec<u128>>) -> Result {
    let mut driver = driver()?;
    let context = driver.current()?.0;
    driver.forbid_unless_relaxed()?;
    require(at != 0 && bytes > 0, Error::InvalidValue)?;
    require(!driver.is_mapped(at, 1), Error::AlreadyRegistered)?;
    driver.memory.insert(at, Region { context, bytes, _storage: storage });
    Ok(())
}

/// Lets the device reach memory of the program's.
pub fn register(at: Address, bytes: usize) -> Result {
    add_region(at, bytes, None)
}

pub fn allocate(bytes: usize) -> Result<Address> {
    let mut storage = vec![0; bytes.div_ceil(size_of::<u128>())];
    let at = storage.as_mut_ptr() as Address;
    add_region(at, bytes, Some(storage))?;
    Ok(at)
}

/// Waits for all of the context's work first, as the real drivers do.
pub fn free(at: Address, unknown: Error) -> Result {
    let mut locked = driver()?;
    locked.forbid_unless_relaxed()?;
    let work = locked.work_of(locked.memory.get(&at).ok_or(unknown)?.context);
    drop(locked);
    wait_for(&work)?;
    driver()?.memory.remove(&at);
    Ok(())
}

/// Submits `command`, and perhaps waits for it.
pub fn run(stream: Handle, command: Command, returns: Returns) -> Result {
    let (mut driver, queue) = with_room(stream)?;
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
    let overruns = |at| driver.is_mapped(at, 1) && !driver.is_mapped(at, bytes);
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
