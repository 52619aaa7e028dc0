//! Copies between two devices that have no access to each other's memory.
//!
//! For its own allocations the driver finds the contexts and goes through the host. Mapped memory belongs to no context, so
//! only the forms that name them work. The functions are unsafe as those of [`super::calls`] are.

use cudarc::driver::sys::{CUmemorytype, CUpointer_attribute::*};
use sched_core::contain;

use super::around::Real;
use super::imports::is_peered;
use super::{contexts, pointers};
use crate::cuda::driver::{Device, DevicePointer, Status};
use crate::cuda::registry::Cuda;
use crate::interpose::Site;
use crate::streams::calls::compute;
use crate::streams::memory::Allocator;
use crate::streams::{Handle, Handles, Primitives, Registry, Stream};

/// The device of some memory of the driver's, and its context unless it has none. `None` for the host's, and managed memory.
fn place_of(cuda: &Cuda, address: DevicePointer) -> Option<(Device, Option<Handle>)> {
    let mut attributes = [
        CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
        CU_POINTER_ATTRIBUTE_IS_MANAGED,
        CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
        CU_POINTER_ATTRIBUTE_CONTEXT,
    ]
    .map(|attribute| attribute as u32);
    let mut values = [0_usize; 4];
    let mut places = values.each_mut().map(std::ptr::from_mut);
    // SAFETY: both lists are as long as the driver is told, and no value is wider than a word.
    unsafe { cuda.driver.cuPointerGetAttributes(4, attributes.as_mut_ptr(), places.as_mut_ptr(), address) }
        .result()
        .ok()?;
    let [kind, is_managed, device, context] = values;
    (kind == CUmemorytype::CU_MEMORYTYPE_DEVICE as usize && is_managed == 0)
        .then_some((device as Device, Some(context).filter(|it| *it != 0)))
}

/// The contexts of both ends, if the copy must name them.
///
/// # Safety
/// `stream` must be an argument of the program's call.
unsafe fn contexts_for(cuda: &Cuda, ends: [DevicePointer; 2], stream: Stream) -> Option<[Handle; 2]> {
    let ours = Some(ends.map(pointers::find)).filter(|ours| ours.iter().any(Option::is_some))?;
    let place = |end: usize| match &ours[end] {
        Some((allocation, _)) => Some((allocation.device, None)),
        None => place_of(cuda, ends[end]),
    };
    let (places, here) = ([place(0)?, place(1)?], cuda.current_device()?);
    let are_in_reach = places.iter().all(|(device, _)| *device == here || is_peered(here, *device));
    // SAFETY: the caller's promise. A capture refuses the other form.
    if places[0].0 == places[1].0 || are_in_reach || unsafe { cuda.is_capturing(stream) } {
        return None;
    }
    let context = |end: usize| match (&ours[end], places[end]) {
        (Some((allocation, _)), _) => allocation.home(cuda).ok()?,
        (None, (device, context)) => context.or_else(|| contexts::primary(cuda, device).ok()?),
    };
    Some([context(0)?, context(1)?])
}

/// `stream` is `None` for the forms that take none.
#[inline(always)]
pub unsafe fn copy(
    site: Site,
    to: DevicePointer,
    from: DevicePointer,
    bytes: usize,
    stream: Option<Stream>,
    real: Real,
) -> Status {
    // SAFETY: the caller's promise.
    unsafe {
        if contexts::may_copies_cross() {
            copy_across(site, [to, from], bytes, stream, real)
        } else {
            compute(site, stream.unwrap_or(0), real)
        }
    }
}

#[inline(never)]
unsafe fn copy_across(
    site: Site,
    ends @ [to, from]: [DevicePointer; 2],
    bytes: usize,
    stream: Option<Stream>,
    real: Real,
) -> Status {
    let named = Cuda::named(site, stream.unwrap_or(0));
    // SAFETY: the caller's promise. The other form has the same arguments, and the contexts of the memory.
    unsafe {
        let cuda = Registry::<Cuda>::at(site).map(|registry| &registry.api);
        let route = cuda.and_then(|cuda| Some((cuda.driver, contain(|| contexts_for(cuda, ends, named))??)));
        compute(site, stream.unwrap_or(0), &|| match (route, stream) {
            (None, _) => real(),
            (Some((driver, [its, own])), Some(_)) => {
                driver.cuMemcpyPeerAsync(to, its, from, own, bytes, named)
            }
            (Some((driver, [its, own])), None) if site.is_twin => {
                driver.cuMemcpyPeer_ptds(to, its, from, own, bytes)
            }
            (Some((driver, [its, own])), None) => driver.cuMemcpyPeer(to, its, from, own, bytes),
        })
    }
}
