//! What happens around the calls that allocate or free memory, or ask how much there is.
//!
//! The functions are unsafe as those of [`crate::opencl::calls`] are.

use std::cell::Cell;

use opencl3::device::{
    CL_DEVICE_GLOBAL_FREE_MEMORY_AMD, CL_DEVICE_GLOBAL_MEM_SIZE, CL_DEVICE_MAX_MEM_ALLOC_SIZE,
};
use opencl3::error_codes::CL_OUT_OF_HOST_MEMORY;
use opencl3::memory::{CL_MEM_OBJECT_IMAGE2D, CL_MEM_OBJECT_IMAGE3D};
use sched_core::{Counted, contain};

use super::allocation::{Answer, Kind, Request, allocate, is_out_of_memory};
use super::devices::{self, KIB};
use super::held::{self, Doomed};
use super::images::{ImageDesc, ImageFormat};
use crate::contained::Contained;
use crate::interpose::Site;
use crate::memory;
use crate::opencl::driver::{Address, Handle, Status};
use crate::opencl::event::Event;
use crate::opencl::registry::Registry;

/// Makes a call with a place of our own for its status.
fn answer_of(real: impl FnOnce(*mut Status) -> Address) -> Answer {
    let status = Cell::new(Status::SUCCESS);
    (real(status.as_ptr()), status.get())
}

unsafe fn give((made, status): Answer, place: *mut Status) -> Address {
    // SAFETY: the place is the program's, for the status.
    (!place.is_null()).then(|| unsafe { place.write_unaligned(status) });
    made
}

/// Whether a list of properties names memory of another API or process, or the devices for that.
unsafe fn is_import(list: *const u64) -> bool {
    // SAFETY: the list is the program's. The devices are not pairs, but nothing after their name is read.
    unsafe { devices::properties(list) }.any(|(name, _)| matches!(name, 0x2051 | 0x2060..=0x2070))
}

/// A size in bytes, and the place for the status.
type Sized = (usize, *mut Status);

unsafe fn create_sized(
    site: Site,
    (context, kind): (Handle, Kind),
    (bytes, status): Sized,
    real: &dyn Fn(Sized) -> Address,
) -> Address {
    let real = |trial: Option<usize>| answer_of(|status| real((trial.map_or(bytes, |_| 1), status)));
    // SAFETY: the caller's promise.
    unsafe { give(allocate(site, Request { context, kind, bytes: bytes as u64, trials: 1 }, &real), status) }
}

pub unsafe fn create_buffer(
    site: Site,
    context: Handle,
    list: *const u64,
    flags: u64,
    host: Handle,
    sized: Sized,
    real: &dyn Fn(Sized) -> Address,
) -> Address {
    // SAFETY: the caller's promise.
    unsafe {
        if is_import(list) {
            real(sized)
        } else {
            create_sized(site, (context, Kind::Object { flags, host }), sized, real)
        }
    }
}

pub unsafe fn create_pipe(
    site: Site,
    context: Handle,
    packet_bytes: u32,
    (packets, status): (u32, *mut Status),
    real: &dyn Fn((u32, *mut Status)) -> Address,
) -> Address {
    let (kind, bytes) = (Kind::Object { flags: 0, host: 0 }, u64::from(packet_bytes) * u64::from(packets));
    let real = |trial: Option<usize>| answer_of(|status| real((trial.map_or(packets, |_| 1), status)));
    // SAFETY: the caller's promise.
    unsafe { give(allocate(site, Request { context, kind, bytes, trials: 1 }, &real), status) }
}

/// The context, the flags, the format and the host's memory.
type Image = (Handle, u64, *const ImageFormat, Handle);

/// `real` is given another description only for a trial.
unsafe fn allocate_image(
    site: Site,
    (context, flags, format, host): Image,
    (desc, status): (ImageDesc, *mut Status),
    real: &dyn Fn(Option<ImageDesc>, *mut Status) -> Address,
) -> Address {
    // SAFETY: the driver demands a format there, unless that is null.
    let bytes =
        (!format.is_null()).then(|| desc.bytes(unsafe { format.read_unaligned() })).flatten().unwrap_or(0);
    let request = Request { context, kind: Kind::Object { flags, host }, bytes, trials: ImageDesc::TRIALS };
    let real = |trial: Option<usize>| answer_of(|status| real(trial.map(|it| desc.trial(it, host)), status));
    // SAFETY: the caller's promise.
    unsafe { give(allocate(site, request, &real), status) }
}

pub unsafe fn create_image(
    site: Site,
    image: Image,
    list: *const u64,
    (desc, status): (*const ImageDesc, *mut Status),
    real: &dyn Fn((*const ImageDesc, *mut Status)) -> Address,
) -> Address {
    // SAFETY: the caller's promise.
    unsafe {
        if desc.is_null() || is_import(list) {
            return real((desc, status));
        }
        allocate_image(site, image, (desc.read_unaligned(), status), &|trial, status| {
            real((trial.as_ref().map_or(desc, std::ptr::from_ref), status))
        })
    }
}

/// The sides, the pitches and the place for the status, as OpenCL 1.1 has them.
type Flat = (usize, usize, usize, *mut Status);
type Deep = (usize, usize, usize, usize, usize, *mut Status);

pub unsafe fn create_flat_image(
    site: Site,
    image: Image,
    (width, height, row, status): Flat,
    real: &dyn Fn(Flat) -> Address,
) -> Address {
    let real = |(width, height, _, row, _, status)| real((width, height, row, status));
    // SAFETY: the caller's promise.
    unsafe { create_old_image(site, image, CL_MEM_OBJECT_IMAGE2D, (width, height, 0, row, 0, status), &real) }
}

pub unsafe fn create_deep_image(
    site: Site,
    image: Image,
    deep: Deep,
    real: &dyn Fn(Deep) -> Address,
) -> Address {
    // SAFETY: the caller's promise.
    unsafe { create_old_image(site, image, CL_MEM_OBJECT_IMAGE3D, deep, real) }
}

unsafe fn create_old_image(
    site: Site,
    image: Image,
    kind: u32,
    (width, height, depth, row, slice, status): Deep,
    real: &dyn Fn(Deep) -> Address,
) -> Address {
    let desc =
        ImageDesc { kind, sides: [width, height, depth, 0], pitches: [row, slice], ..ImageDesc::default() };
    let real = |trial: Option<ImageDesc>, status| {
        let ImageDesc { sides: [width, height, depth, _], pitches: [row, slice], .. } = trial.unwrap_or(desc);
        real((width, height, depth, row, slice, status))
    };
    // SAFETY: the caller's promise.
    unsafe { allocate_image(site, image, (desc, status), &real) }
}

pub unsafe fn retain_object(_: Site, object: Handle, real: &dyn Fn() -> Status) -> Status {
    contain(|| held::note_retain(object));
    real()
}

pub unsafe fn release_object(_: Site, object: Handle, real: &dyn Fn() -> Status) -> Status {
    contain(|| held::note_release(object));
    real()
}

pub unsafe fn allocate_svm(
    site: Site,
    context: Handle,
    bytes: usize,
    real: &dyn Fn(usize) -> Address,
) -> Address {
    // SAFETY: the caller's promise.
    unsafe {
        create_sized(site, (context, Kind::Svm), (bytes, std::ptr::null_mut()), &|(bytes, _)| real(bytes))
    }
}

pub unsafe fn free_svm(_: Site, context: Handle, address: usize, real: &dyn Fn()) {
    held::free(context, address, real, |()| true);
}

pub unsafe fn allocate_usm(
    site: Site,
    context: Handle,
    device: Handle,
    sized: Sized,
    real: &dyn Fn(Sized) -> Address,
) -> Address {
    let counted = if site.is_twin { Counted::Managed } else { Counted::Asked };
    // SAFETY: the caller's promise.
    unsafe { create_sized(site, (context, Kind::Usm { device, counted }), sized, real) }
}

pub unsafe fn free_usm(_: Site, context: Handle, address: usize, real: &dyn Fn() -> Status) -> Status {
    held::free(context, address, real, |status| *status == Status::SUCCESS)
}

/// Enqueues a command in which the driver, or else the program's `function`, frees `length` addresses.
/// `real` is given a place for its event.
pub unsafe fn free_in_command(
    site: Site,
    (length, addresses): (u32, Handle),
    function: Handle,
    place: *mut Handle,
    real: &dyn Fn(*mut Handle) -> Status,
) -> Status {
    let find = || {
        // SAFETY: the driver demands `length` addresses there, unless that is null.
        let list = (addresses != 0)
            .then(|| unsafe { std::slice::from_raw_parts(addresses as _, length as usize) })?;
        Doomed::find(list, function != 0).zip(Registry::at(site))
    };
    let Some(found) = Contained::new(find) else { return real(place) };
    let mut own = 0;
    let event = if place.is_null() { &raw mut own } else { place };
    let status = real(event);
    found.finish(|(doomed, registry)| {
        if status == Status::SUCCESS {
            // SAFETY: the driver has just written an event there, to which the program has no access yet.
            let event = unsafe { event.read_unaligned() };
            let _own = place.is_null().then(|| Event::new(registry.driver, event));
            // SAFETY: as above.
            unsafe { doomed.await_command(registry.driver, event) };
        }
    });
    status
}

/// What NVIDIA's driver allocates for a context can be counted if that has only one `device`.
unsafe fn make_context(
    site: Site,
    device: impl FnOnce(&Registry) -> Option<Handle>,
    status: *mut Status,
    real: &dyn Fn(*mut Status) -> Address,
) -> Address {
    // SAFETY: the device is an argument of the program's call, or one of its platform's.
    let account = || Registry::at(site).and_then(|it| unsafe { devices::account_if_nvidia(it, device(it)?) });
    let lacks_memory = |(_, status): &Answer| is_out_of_memory(*status) || status.0 == CL_OUT_OF_HOST_MEMORY;
    let answer @ (Address(context), _) = memory::within(account, &|| None, &|| answer_of(real), lacks_memory);
    contain(|| (devices::forget_context(context), held::end_context(context)));
    // SAFETY: the caller's promise.
    unsafe { give(answer, status) }
}

pub unsafe fn create_context(
    site: Site,
    count: u32,
    devices: *const Handle,
    status: *mut Status,
    real: &dyn Fn(*mut Status) -> Address,
) -> Address {
    // SAFETY: the caller's promise, and the driver demands `count` devices there.
    unsafe {
        make_context(
            site,
            |_| (count == 1 && !devices.is_null()).then(|| devices.read_unaligned()),
            status,
            real,
        )
    }
}

pub unsafe fn create_context_of_kind(
    site: Site,
    list: *const u64,
    kind: u64,
    status: *mut Status,
    real: &dyn Fn(*mut Status) -> Address,
) -> Address {
    // SAFETY: the caller's promise.
    unsafe {
        make_context(site, |registry| devices::only_one_of_kind(registry.driver, list, kind), status, real)
    }
}

/// No size of memory is shown as more than the job can have. AMD's answer is all that is free, and then the largest piece.
pub unsafe fn describe_device(
    site: Site,
    device: Handle,
    name: u32,
    (room, value): (usize, *mut u64),
    real: &dyn Fn() -> Status,
) -> Status {
    let status = real();
    let (is_free, most) = match name {
        CL_DEVICE_GLOBAL_MEM_SIZE | CL_DEVICE_MAX_MEM_ALLOC_SIZE => (false, 1),
        CL_DEVICE_GLOBAL_FREE_MEMORY_AMD => (true, 2),
        _ => return status,
    };
    let count = (room / size_of::<u64>()).min(most);
    // SAFETY: the caller's promise. The driver has just written the first number, and there is room for `count`.
    let lower = || unsafe {
        let free = is_free.then(|| value.read_unaligned().saturating_mul(KIB));
        let told = devices::capacity(Registry::at(site)?, device, free)?;
        let bound = if is_free { told.free / KIB } else { told.total };
        (0..count).map(|at| value.add(at)).for_each(|it| it.write_unaligned(it.read_unaligned().min(bound)));
        Some(())
    };
    (status == Status::SUCCESS && !value.is_null() && count > 0).then(|| contain(lower));
    status
}
