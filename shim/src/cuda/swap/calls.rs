//! What happens around the calls that make, map and free memory that can move. Without `XSCHED_SWAP` they only count it.
//!
//! The functions are unsafe as those of [`crate::streams::calls`] are.

use sched_core::{Need, contain};

use super::allocations::{LARGEST_SMALL, Peering};
pub use super::around::recipe;
use super::around::{Real, instead, needing_room};
use super::contexts;
use super::imports::{follow_peering, is_imported};
use super::piece::{Mapping, Piece};
use super::state::{State, Swapping};
use super::store::Store;
use crate::cuda::driver::{Access, Device, DevicePointer, Properties, Status};
use crate::cuda::registry::Cuda;
use crate::interpose::Site;
use crate::streams::memory::Allocator;
use crate::streams::memory::calls::{self as counted, place_of};
use crate::streams::memory::ordered::free_in_stream;
use crate::streams::{Handle, Handles, Primitives, Registry, Stream};

pub unsafe fn allocate_plain(site: Site, address: *mut DevicePointer, bytes: usize, real: Real) -> Status {
    let recipe =
        (bytes > LARGEST_SMALL && !address.is_null()).then(|| recipe(site, Cuda::current_device)).flatten();
    let Some((_, recipe)) = recipe.filter(|(_, recipe)| bytes <= recipe.total) else {
        // SAFETY: the caller's promise.
        return unsafe { counted::allocate(site, address, Some(bytes), real) };
    };
    let allocate = |swapping: &'static Swapping| {
        swapping.free_ended();
        let (cuda, State { store, allocations, .. }) = (swapping.cuda(), &mut *swapping.lock());
        let made = allocations.allocate((cuda.driver, store), recipe, cuda.current_context()?, bytes);
        // SAFETY: the driver demands room for an address there.
        let made = made.map(|start| unsafe { address.write_unaligned(start) });
        // The driver's own call has its own error for what else is wrong.
        Some(made).filter(|made| matches!(made, Ok(()) | Err(Status::NO_MEMORY)))
    };
    let whole = Some(recipe.whole(bytes));
    // SAFETY: the caller's promise.
    unsafe { counted::allocate_for(site, Need::Movable, address, whole, &|| instead(real, allocate)) }
}

pub unsafe fn free_plain(site: Site, address: DevicePointer, real: Real) -> Status {
    // SAFETY: the caller's promise.
    unsafe { counted::free(site, address, &|| instead(real, |swapping| swapping.free(address))) }
}

pub unsafe fn free_plain_in_stream(site: Site, address: DevicePointer, stream: Stream, real: Real) -> Status {
    let free = |swapping: &'static Swapping| {
        let (cuda, stream) = (swapping.cuda(), Cuda::named(site, stream));
        // SAFETY: the stream is an argument of the program's call. A capture has the driver refuse this.
        unsafe {
            swapping.allocation(address).filter(|_| !cuda.is_capturing(stream))?;
            Some(swapping.free_in_stream(address, stream))
        }
    };
    // SAFETY: the caller's promise.
    unsafe { free_in_stream(site, address, stream, &|| instead(real, free)) }
}

/// To be called when a capture may have ended.
pub fn free_put_off() {
    Swapping::get().map(|swapping| contain(|| swapping.free_ended()));
}

pub unsafe fn create_piece(
    site: Site,
    handle: *mut u64,
    bytes: usize,
    properties: *const u8,
    flags: u64,
    real: Real,
) -> Status {
    // SAFETY: the driver demands properties there or null, and the rest is the caller's promise.
    unsafe {
        let device = place_of(properties).flatten().filter(|_| flags == 0);
        let given =
            device.filter(|_| !handle.is_null()).map(|_| properties.cast::<Properties>().read_unaligned());
        // Memory for sparse arrays is mapped by other means.
        let movable =
            given.filter(|it| it.usage == 0).and_then(|given| Some((given, recipe(site, |_| device)?)));
        let Some((given, (_, recipe))) = movable else {
            return counted::create_mappable(site, handle, bytes, (properties, device), real);
        };
        let create = |swapping: &'static Swapping| {
            let piece = Piece::new(swapping.cuda().driver, recipe.account, given, bytes);
            Some(piece.map(|mut piece| {
                piece.references = 1;
                handle.write_unaligned(swapping.lock().store.insert(piece));
            }))
        };
        counted::create_mappable_for(site, Need::Movable, handle, bytes, (properties, device), &|| {
            instead(real, create)
        })
    }
}

/// What a call does with a handle.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Use {
    Looks,
    /// It lets another process or a device reach the memory, which then never moves.
    Shares,
}

/// Makes a call with the driver's handle for the program's.
pub fn with_piece(_: Site, purpose: Use, number: u64, real: &dyn Fn(u64) -> Status) -> Status {
    let known = Swapping::get().and_then(|it| Some((it, contain(|| it.lock().store.get(number)?.handle)??)));
    let Some((swapping, handle)) = known else {
        return if Store::is_number(number) && Swapping::get().is_some() {
            Status::INVALID_VALUE
        } else {
            real(number)
        };
    };
    let status = real(handle);
    if status == Status::SUCCESS && purpose == Use::Shares {
        contain(|| swapping.lock().store.change(number, |piece| piece.is_shared = true));
    }
    status
}

pub unsafe fn map_piece(
    site: Site,
    address: DevicePointer,
    bytes: usize,
    offset: usize,
    number: u64,
    real: &dyn Fn(u64) -> Status,
) -> Status {
    let map = || needing_room(site, Cuda::current_device, &|| with_piece(site, Use::Looks, number, real));
    // SAFETY: the caller's promise.
    let status = unsafe { counted::map(site, address, bytes, number, &map) };
    if let Some(swapping) = Swapping::get().filter(|_| status == Status::SUCCESS) {
        contain(|| swapping.lock().store.note_map(number, Mapping::new(address, bytes, offset)));
    }
    status
}

/// The driver makes page tables for it.
pub unsafe fn set_access(
    site: Site,
    address: DevicePointer,
    count: usize,
    access: *const Access,
    real: Real,
) -> Status {
    // SAFETY: the driver demands `count` of them there.
    let first = (count > 0 && !access.is_null()).then(|| unsafe { access.read_unaligned() });
    let set = || only_on_mappings(site, address, real);
    needing_room(site, |_| first.filter(|it| it.place == Access::ON_DEVICE).map(|it| it.device), &set)
}

/// A call that the driver refuses on memory of its own `cuMemAlloc`.
pub fn only_on_mappings(_: Site, address: DevicePointer, real: Real) -> Status {
    if is_imported(address) {
        return Status::INVALID_VALUE;
    }
    instead(real, |swapping| swapping.lock().allocations.at(address).map(|_| Err(Status::INVALID_VALUE)))
}

/// The driver refuses to free addresses that are mapped, but does not know of the mappings that are away.
pub fn free_addresses(_: Site, address: DevicePointer, bytes: usize, real: Real) -> Status {
    instead(real, |swapping| {
        let mappings = swapping.lock().store.mappings(address..address.checked_add(bytes as u64)?);
        (!mappings.is_empty()).then_some(Err(Status::INVALID_VALUE))
    })
}

pub unsafe fn unmap_pieces(site: Site, address: DevicePointer, bytes: usize, real: Real) -> Status {
    if is_imported(address) {
        return Status::INVALID_VALUE;
    }
    let unmap = |swapping: &'static Swapping| {
        let (range, mut state) =
            (address..address.checked_add(bytes as u64).filter(|_| bytes > 0)?, swapping.lock());
        let ours = state.store.mappings(range.clone());
        if ours.iter().any(|(its, _)| state.allocations.at(its.start).is_some()) {
            return Some(Err(Status::INVALID_VALUE));
        }
        (!ours.is_empty()).then(|| state.store.unmap(swapping.cuda().driver, range))
    };
    // SAFETY: the caller's promise.
    unsafe { counted::unmap(site, address, bytes, &|| instead(real, unmap)) }
}

pub unsafe fn release_piece(site: Site, number: u64, real: Real) -> Status {
    let release = |swapping: &'static Swapping| {
        let store = &mut swapping.lock().store;
        let left =
            store.change(number, |piece| piece.references.checked_sub(1).map(|left| piece.references = left));
        store.drop_if_abandoned(swapping.cuda().driver, number);
        // The driver would take any number for an address of its own.
        (left.is_some() || Store::is_number(number)).then(|| left.flatten().ok_or(Status::INVALID_VALUE))
    };
    // SAFETY: the caller's promise.
    unsafe { counted::release_mappable(site, number, &|| instead(real, release)) }
}

pub unsafe fn retain_piece(site: Site, handle: *mut u64, address: DevicePointer, real: Real) -> Status {
    if is_imported(address) {
        return Status::INVALID_VALUE;
    }
    let retain = |swapping: &'static Swapping| {
        let mut state = swapping.lock();
        let &(_, number) = state.store.mappings(address..address.checked_add(1)?).first()?;
        // Libraries tell memory of `cuMemAlloc` from mapped memory by this error.
        if handle.is_null() || state.allocations.at(address).is_some() {
            return Some(Err(Status::INVALID_VALUE));
        }
        // SAFETY: the driver demands room for a handle there.
        unsafe { handle.write_unaligned(number) };
        state.store.change(number, |piece| piece.references += 1).map(Ok)
    };
    // SAFETY: the caller's promise.
    unsafe { counted::retain_mappable(site, handle, address, &|| instead(real, retain)) }
}

/// A call that lets the current context use the memory of `peer`, or ends that. The driver leaves out what is mapped.
pub unsafe fn change_peers(site: Site, peer: Handle, is_allowed: bool, real: Real) -> Status {
    let status = real();
    let note = |cuda: &Cuda| {
        // SAFETY: the driver has just accepted the context.
        let owner = (peer, unsafe { contexts::device_of(cuda, peer) }?);
        let peering = Peering { user: (cuda.current_context()?, cuda.current_device()?), owner };
        follow_peering(cuda, peering, is_allowed);
        Some(peering)
    };
    let registry = (status == Status::SUCCESS).then(|| Registry::<Cuda>::at(site)).flatten();
    let Some(peering) = registry.and_then(|registry| contain(|| note(&registry.api))?) else { return status };
    let Some((swapping, _)) = recipe(site, Cuda::current_device) else { return status };
    let follow = || {
        let (cuda, mut state) = (swapping.cuda(), swapping.lock());
        state.allocations.peerings.retain(|known| *known != peering);
        state.allocations.peerings.extend(is_allowed.then_some(peering));
        state.allocations.follow_peerings(cuda.driver, peering.user.1, peering.owner.1).err()
    };
    needing_room(site, Cuda::current_device, &|| contain(follow).flatten().unwrap_or(status))
}

/// A call that may end a `context` that the program has made, or else the primary one of a device, with its allocations.
pub fn end_owner(ended: Result<Handle, Device>, real: Real, is_gone: impl FnOnce() -> bool) -> Status {
    let Some(swapping) = Swapping::get() else { return real() };
    let cuda = swapping.cuda();
    let before = contain(|| {
        let (mut state, created) = (swapping.lock(), contexts::created(cuda));
        let is_its = |(context, device): (Handle, Device)| {
            ended == Ok(context) || (ended == Err(device) && !created.contains(&context))
        };
        let context = ended.map_or_else(|device| contexts::primary(cuda, device).ok()?, Some);
        (state.ending, state.marks) = (state.ending + 1, None);
        state.put_off.values_mut().for_each(|marks| *marks = None);
        context.inspect(|context| state.unpin_in(cuda, *context));
        let allocations = state.allocations.all.values().filter(|it| is_its((it.owner, it.device)));
        let peerings = state.allocations.peerings.iter().filter(|it| is_its(it.user) || is_its(it.owner));
        (
            context,
            allocations.map(|it| it.range.start).collect::<Vec<_>>(),
            peerings.copied().collect::<Vec<_>>(),
        )
    });
    let status = real();
    contain(|| {
        let (context, addresses, peerings) = before?;
        let is_gone = status == Status::SUCCESS && is_gone();
        let State { store, allocations, put_off, ending, .. } = &mut *swapping.lock();
        *ending -= 1;
        if is_gone {
            store.change_buffers(|buffer| {
                buffer.pinned_by = buffer.pinned_by.filter(|it| Some(*it) != context)
            });
            put_off.retain(|address, _| !addresses.contains(address));
            allocations.peerings.retain(|peering| !peerings.contains(peering));
            addresses.into_iter().for_each(|address| _ = allocations.free((cuda.driver, store), address));
        }
        Some(())
    });
    status
}
