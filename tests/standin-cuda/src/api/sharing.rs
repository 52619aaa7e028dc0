//! Memory that is passed between processes.

use std::collections::BTreeMap;
use std::fs::File;
use std::mem::ManuallyDrop;
use std::os::fd::{FromRawFd, IntoRawFd, RawFd};
use std::process;
use std::sync::Mutex;

use standin_device::command::Address;
use standin_device::driver::{CURRENT, driver};
use standin_device::handles::Handle;
use standin_device::memory::Origin;
use standin_device::status::{Error, Result, require};
use standin_device::{mappings, memory, shares};

use super::mappings::{Allocation, FILE_DESCRIPTOR};
use super::{Out, make};

const LAZY_PEER_ACCESS: u32 = 1;

/// How often each address from `cuIpcOpenMemHandle` has yet to be closed.
static OPENED: Mutex<BTreeMap<Address, usize>> = Mutex::new(BTreeMap::new());

/// `CUipcMemHandle`.
#[repr(C)]
struct Exported {
    pid: usize,
    share: usize,
    unused: [usize; 6],
}

/// A context that has the memory open already gets the same address.
fn open(share: usize) -> Result<Address> {
    let mut opened = OPENED.lock().unwrap();
    let known = driver()?.memory.iter().find_map(|(&at, region)| {
        let is_same = region.context == CURRENT.get() && region.storage.as_ref()?.shared_as()? == share;
        is_same.then_some(at)
    });
    let at = known.map_or_else(|| memory::import(&shares::open(share)?), Ok)?;
    let before = known.map_or(0, |at| opened[&at]);
    opened.insert(at, before + 1);
    Ok(at)
}

fn close(at: Address) -> Result {
    let mut opened = OPENED.lock().unwrap();
    require(driver()?.memory.get(&at).is_some_and(|it| it.origin == Origin::Imported), Error::InvalidValue)?;
    match opened.get_mut(&at) {
        Some(count @ 2..) => *count -= 1,
        _ => memory::free(at, Error::InvalidValue)?,
    }
    Ok(())
}

entries! {
    10020 fn cuMemExportToShareableHandle(descriptor: Out<RawFd>, handle: Handle, kind: u32, flags: u64) {
        require(kind == FILE_DESCRIPTOR, Error::NotSupported)?;
        require(flags == 0 && Allocation::of(handle)?.is_exportable(), Error::InvalidValue)?;
        make(descriptor, || mappings::export(handle).map(File::into_raw_fd))
    }
    10020 fn cuMemImportFromShareableHandle(handle: Out<Handle>, descriptor: usize, kind: u32) {
        require(kind == FILE_DESCRIPTOR, Error::NotSupported)?;
        require(descriptor as RawFd >= 0, Error::InvalidValue)?;
        // SAFETY: it is only looked at and mapped, and never closed.
        let file = ManuallyDrop::new(unsafe { File::from_raw_fd(descriptor as RawFd) });
        make(handle, || mappings::import(&file))
    }
    4010 fn cuIpcGetMemHandle(exported: Out<Exported>, at: Address) {
        make(exported, || Ok(Exported { pid: process::id() as usize, share: memory::export(at)?, unused: [0; 6] }))
    }
    11000 fn cuIpcOpenMemHandle_v2(at: Out<Address>, exported: Exported, flags: u32) {
        require(flags <= LAZY_PEER_ACCESS && exported.pid != 0 && exported.unused == [0; 6], Error::InvalidValue)?;
        require(exported.pid != process::id() as usize, Error::InvalidContext)?;
        make(at, || open(exported.share))
    }
    4010 fn cuIpcCloseMemHandle(at: Address) { close(at) }
}
