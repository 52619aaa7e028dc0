//! Another process's allocations that this one has opened by a handle of [ours](super::exports). It needs no setting for that.

use std::os::fd::{AsRawFd, OwnedFd};
use std::sync::{Mutex, MutexGuard};

use rustix::io::Errno;
use sched_core::os::{self, PerProcess};
use sched_core::sync::lock;
use sched_core::{contain, warn_once};

use super::allocations::{Allocation, Peering};
use super::around::{Real, needing_room};
use super::contexts::{self, Marks, watch_copies};
use super::socket::{self, PATIENCE};
use super::traits::{Exported, Traits};
use crate::cuda::driver::{Access, Device, DevicePointer, Driver, FILE_DESCRIPTOR, Status, answer};
use crate::cuda::registry::Cuda;
use crate::interpose::Site;
use crate::streams::calls::follow_context;
use crate::streams::memory::Allocator;
use crate::streams::{Handle, Handles, Primitives, Registry};

const LAZY_PEER_ACCESS: u32 = cudarc::driver::sys::CUipcMem_flags::CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS as u32;

static IMPORTS: PerProcess<Mutex<Imports>> = PerProcess::new();

#[derive(Default)]
struct Imports {
    all: Vec<Import>,
    peerings: Vec<Peering>,
}

struct Import {
    handle: Exported,
    /// Its owner and its device are those of the context that has opened it.
    allocation: Allocation,
    /// Zero if it was closed during a capture, when its work could not be waited for.
    opens: usize,
}

fn imports() -> Option<MutexGuard<'static, Imports>> {
    IMPORTS.get().map(lock)
}

#[inline]
pub fn may_have_imports() -> bool {
    IMPORTS.get().is_some()
}

/// Gives `look` the import that `address` lies in. To be called inside `contain`.
pub fn with_import<T>(address: DevicePointer, look: impl FnOnce(&mut Allocation) -> T) -> Option<T> {
    let mut imports = imports()?;
    let import = imports.all.iter_mut().find(|it| it.opens > 0 && it.allocation.range.contains(&address))?;
    Some(look(&mut import.allocation))
}

pub fn is_imported(address: DevicePointer) -> bool {
    may_have_imports() && contain(|| with_import(address, |_| ())).flatten().is_some()
}

/// The exporter's next descriptors, with the three sizes of its reply.
fn fetch(request: Exported) -> Result<([usize; 3], Vec<OwnedFd>), Status> {
    let (status, why) = match socket::ask(request.name, request.words()) {
        Ok(([0, bytes, whole, piece, ..], descriptors)) if !descriptors.is_empty() => {
            return Ok(([bytes, whole, piece].map(|it| it as usize), descriptors));
        }
        Ok(([status, ..], _)) if status == Status::INVALID_HANDLE.0.into() => {
            (Status::INVALID_HANDLE, "it has freed that memory".into())
        }
        Ok(([status, ..], _)) => (Status::MAP_FAILED, format!("its driver has answered with error {status}")),
        Err(Errno::CONNREFUSED) => {
            (Status::INVALID_HANDLE, "it has ended, or is in another network namespace".into())
        }
        Err(Errno::ACCESS) => (Status::INVALID_HANDLE, "it is another user's".into()),
        Err(Errno::TIMEDOUT) => (Status::MAP_FAILED, format!("it has not answered for {PATIENCE} s")),
        Err(error) => (Status::MAP_FAILED, error.to_string()),
    };
    warn_once!("cannot open the memory that process {} has shared under XSCHED_SWAP: {why}", request.pid);
    Err(status)
}

/// Unmaps as much as `range` has, and frees the `whole` of its addresses. No work may be using them.
fn unmap(driver: &Driver, Allocation { range, .. }: &Allocation, whole: usize) -> Result<(), Status> {
    // SAFETY: the addresses are ours.
    unsafe {
        if !range.is_empty() {
            driver.cuMemUnmap(range.start, (range.end - range.start) as usize).result()?;
        }
        driver.cuMemAddressFree(range.start, whole).result()
    }
}

fn allow(driver: &Driver, allocation: &Allocation, access: Access) -> Result<(), Status> {
    // SAFETY: the range is mapped, and one access is given.
    unsafe { driver.cuMemSetAccess(allocation.range.start, allocation.whole(), &access, 1) }.result()
}

/// Maps all of the exporter's pieces for a context. Nothing is left of it if that fails.
fn map(driver: &Driver, handle: Exported, owner: Handle, device: Device) -> Result<Allocation, Status> {
    let ([bytes, whole, piece], mut descriptors) = fetch(handle)?;
    // SAFETY: the out-parameter is valid.
    let start = answer(|address| unsafe { driver.cuMemAddressReserve(address, whole, 0, 0, 0) })?;
    let mut new = Allocation { bytes, range: start..start, device, owner, traits: Traits::default() };
    let mut fill = || {
        while new.whole() < whole {
            if descriptors.is_empty() {
                let mut request = handle;
                request.offset = new.whole() as u64;
                descriptors = fetch(request)?.1;
            }
            let (descriptor, bytes) = (descriptors.remove(0), piece.min(whole - new.whole()));
            // SAFETY: the descriptor is open, and the addresses have just been reserved. The mapping keeps the memory.
            unsafe {
                let number = descriptor.as_raw_fd() as Handle;
                let imported =
                    answer(|it| driver.cuMemImportFromShareableHandle(it, number, FILE_DESCRIPTOR))?;
                (driver.cuMemMap(new.range.end, bytes, 0, imported, 0), driver.cuMemRelease(imported))
                    .0
                    .result()?;
            }
            new.range.end += bytes as u64;
        }
        allow(driver, &new, Access::of(device, Access::READ_WRITE))
            .map_err(|status| if status == Status::INVALID_DEVICE { Status::NO_PEER_ACCESS } else { status })
    };
    fill().inspect_err(|_| _ = unmap(driver, &new, whole)).map(|()| new)
}

fn open(cuda: &Cuda, handle: Exported) -> Result<DevicePointer, Status> {
    let current = cuda.current_context().zip(cuda.current_device());
    let (owner, device) = current.filter(|_| !handle.is_of_this_process()).ok_or(Status::INVALID_CONTEXT)?;
    let open_again = |imports: &mut Imports| {
        let known = imports.all.iter_mut().find(|it| it.handle == handle && it.allocation.owner == owner)?;
        known.opens += 1;
        Some(known.allocation.range.start)
    };
    let imports = IMPORTS.get_or_init(Mutex::default);
    if let Some(address) = open_again(&mut lock(imports)) {
        return Ok(address);
    }
    let allocation = map(cuda.driver, handle, owner, device)?;
    let (start, mut imports) = (allocation.range.start, lock(imports));
    // Another thread may have been quicker.
    if let Some(address) = open_again(&mut imports) {
        return unmap(cuda.driver, &allocation, allocation.whole()).map(|()| address);
    }
    for Peering { user, .. } in imports.peerings.iter().filter(|it| it.owner.1 == device) {
        // The memory may be on a third device, which that one cannot reach.
        _ = allow(cuda.driver, &allocation, Access::of(user.1, Access::READ_WRITE));
    }
    contexts::device_count(cuda).is_ok_and(|count| count > 1).then(watch_copies);
    imports.all.push(Import { handle, allocation, opens: 1 });
    Ok(start)
}

/// # Safety
/// `address` must be null, or have room for one.
pub unsafe fn import(
    site: Site,
    address: *mut DevicePointer,
    handle: Exported,
    flags: u32,
    real: Real,
) -> Status {
    let Some(registry) = handle.is_ours().then(|| Registry::<Cuda>::at(site)).flatten() else {
        return real();
    };
    if address.is_null() || flags > LAZY_PEER_ACCESS {
        return Status::INVALID_VALUE;
    }
    let cuda = &registry.api;
    needing_room(site, Cuda::current_device, &|| {
        let opened = contain(|| cuda.relaxed(|| open(cuda, handle))).unwrap_or(Err(Status::MAP_FAILED));
        // SAFETY: the caller's promise.
        Status::of(opened.map(|start| unsafe { address.write_unaligned(start) }))
    })
}

/// Ends the imports that are closed, when their work has ended. During a capture they stay.
fn end_closed(registry: &'static Registry<Cuda>) -> Option<Result<(), Status>> {
    let cuda = &registry.api;
    let (closed, has_peers) = imports().map(|imports| {
        let closed = imports.all.iter().filter(|it| it.opens == 0).map(|it| it.allocation.clone());
        (closed.collect::<Vec<_>>(), !imports.peerings.is_empty())
    })?;
    for allocation in closed {
        let mark = || {
            let users = if has_peers { contexts::all(cuda)? } else { Vec::from_iter(allocation.home(cuda)?) };
            // SAFETY: the program must not end a context while it closes that one's memory.
            unsafe { Marks::new(cuda, &users) }
        };
        let waited = registry.between_captures(mark)?.and_then(|marks| os::interruptibly(|| marks.wait()));
        let is_its = |it: &mut Import| it.opens == 0 && it.allocation.range == allocation.range;
        let ended = imports()?.all.extract_if(.., is_its).next();
        let unmapped = ended.map_or(Ok(()), |_| unmap(cuda.driver, &allocation, allocation.whole()));
        if let Err(status) = waited.and(unmapped) {
            return Some(Err(status));
        }
    }
    None
}

/// To be called when a capture may have ended.
pub fn close_put_off(site: Site) -> Status {
    let Some(registry) = may_have_imports().then(|| Registry::<Cuda>::at(site)).flatten() else {
        return Status::SUCCESS;
    };
    contain(|| registry.api.relaxed(|| end_closed(registry))).flatten().map_or(Status::SUCCESS, Status::of)
}

/// # Safety
/// As for [`follow_context`].
pub unsafe fn close_import(site: Site, address: DevicePointer, real: Real) -> Status {
    if !is_imported(address) {
        return real();
    }
    let count_down = || {
        let mut imports = imports()?;
        let import = imports.all.iter_mut().find(|it| it.allocation.range.start == address)?;
        import.opens = import.opens.checked_sub(1)?;
        Some(import.opens)
    };
    let close = || match contain(count_down).flatten() {
        None => Status::INVALID_VALUE,
        Some(0) => close_put_off(site),
        Some(_) => Status::SUCCESS,
    };
    // SAFETY: the caller's promise.
    unsafe { follow_context(site, &close) }
}

/// Whether a context of one device may use the memory of another. To be called inside `contain`.
pub fn is_peered(user: Device, owner: Device) -> bool {
    imports()
        .is_some_and(|imports| imports.peerings.iter().any(|it| (it.user.1, it.owner.1) == (user, owner)))
}

/// A context has been given the use of another's memory, or has lost it. To be called inside `contain`.
pub fn follow_peering(cuda: &Cuda, peering: Peering, is_allowed: bool) {
    let Imports { all, peerings } = &mut *lock(IMPORTS.get_or_init(Mutex::default));
    peerings.retain(|known| *known != peering);
    peerings.extend(is_allowed.then_some(peering));
    let (user, owner) = (peering.user.1, peering.owner.1);
    let may_use = user == owner || peerings.iter().any(|it| (it.user.1, it.owner.1) == (user, owner));
    for import in all.iter().filter(|it| it.allocation.device == owner) {
        // The memory may be on a third device, which that one cannot reach.
        _ = allow(
            cuda.driver,
            &import.allocation,
            Access::of(user, if may_use { Access::READ_WRITE } else { 0 }),
        );
    }
}

/// A call that may end a context that the program has made, or else the primary one of a device, with its imports.
pub fn end_importer(
    cuda: &Cuda,
    ended: Result<Handle, Device>,
    real: Real,
    is_gone: impl FnOnce() -> bool,
) -> Status {
    let Some(created) = may_have_imports().then(|| contain(|| contexts::created(cuda))).flatten() else {
        return real();
    };
    let status = real();
    contain(|| {
        let is_its = |(context, device): (Handle, Device)| {
            ended == Ok(context) || (ended == Err(device) && !created.contains(&context))
        };
        let mut imports = (status == Status::SUCCESS && is_gone()).then(imports)??;
        imports.peerings.retain(|it| !is_its(it.user) && !is_its(it.owner));
        for Import { allocation, .. } in
            imports.all.extract_if(.., |it| is_its((it.allocation.owner, it.allocation.device)))
        {
            _ = unmap(cuda.driver, &allocation, allocation.whole());
        }
        Some(())
    });
    status
}
