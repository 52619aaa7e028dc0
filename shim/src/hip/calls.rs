//! What happens around the hooked calls that only HIP has.
//!
//! Every function here is unsafe in the same way: its inputs must be arguments of the program's call,
//! and `real` must make that call.

use std::cell::Cell;
use std::ffi::c_char;

use sched_core::Capacity;

use super::driver::{CONTIGUOUS, Device, Extent, SIGNAL_MEMORY, Status, TOTAL_MEMORY};
use super::registry::{Hip, device_of};
use crate::interpose::{Site, Symbol};
pub use crate::streams::calls::*;
pub use crate::streams::memory::calls::*;
pub use crate::streams::memory::ordered::*;
pub use crate::streams::memory::pools::*;
pub use crate::streams::memory::questions::*;
use crate::streams::memory::{Allocator, end_device};
use crate::streams::{Handle, Handles, Registry, Stream};

type Real<'a> = &'a dyn Fn() -> Status;

/// `hipLaunchParams`.
pub const LAUNCH: Layout = Layout { size: 56, stream_at: 48 };
/// `hipFunctionLaunchParams`.
pub const MODULE_LAUNCH: Layout = Layout { size: 56, stream_at: 40 };
/// `hipLaunchConfig_t` and `HIP_LAUNCH_CONFIG`.
const CONFIG: Layout = Layout { size: 56, stream_at: 32 };
/// `hipGraphInstantiateParams`.
const UPLOAD: Layout = Layout { size: 32, stream_at: 24 };
pub const INSTANTIATION: Instantiation = Instantiation { layout: UPLOAD, flags_at: 8, uploads: 2 };

thread_local!(static CONFIGURED: Cell<Stream> = const { Cell::new(0) });

pub unsafe fn configured(site: Site, config: *const u8, real: Real) -> Status {
    // SAFETY: the driver demands a configuration there.
    unsafe { CONFIG.stream(config).map_or_else(real, |stream| compute(site, stream, real)) }
}

/// `hipConfigureCall`, which names the stream of the thread's next `hipLaunchByPtr`.
pub unsafe fn configure(_: Site, stream: Stream, real: Real) -> Status {
    CONFIGURED.set(stream);
    real()
}

pub unsafe fn launch_as_configured(site: Site, real: Real) -> Status {
    // SAFETY: the program gave this stream for this launch.
    unsafe { compute(site, CONFIGURED.take(), real) }
}

pub unsafe fn launch_graph(site: Site, stream: Stream, real: Real) -> Status {
    // SAFETY: the caller's promise.
    unsafe { change_pools(site, &|| compute(site, stream, real)) }
}

/// Signals are in the host's memory.
pub unsafe fn allocate_with_flags(
    site: Site,
    address: *mut u64,
    bytes: usize,
    flags: u32,
    real: Real,
) -> Status {
    // SAFETY: the caller's promise.
    unsafe { allocate(site, address, (flags <= CONTIGUOUS && flags != SIGNAL_MEMORY).then_some(bytes), real) }
}

/// `pitched` is a `hipPitchedPtr`, which begins with the address and the pitch.
pub unsafe fn allocate_in_depth(site: Site, pitched: *mut u8, extent: Extent, real: Real) -> Status {
    let ([width, height, depth], address) = (extent.0, pitched.cast::<u64>());
    // SAFETY: the caller's promise. With a null address the pitch is not used.
    unsafe {
        allocate_pitched(
            site,
            address,
            address.wrapping_add(1).cast(),
            width,
            height.checked_mul(depth),
            real,
        )
    }
}

/// Each of AMD's functions that free takes any memory: plain, a pool's or the host's. A pool may shrink meanwhile.
pub unsafe fn free_any(site: Site, address: Handle, real: Real) -> Status {
    // SAFETY: the caller's promise.
    unsafe { change_pools(site, &|| free(site, address as u64, real)) }
}

/// The same in a stream.
pub unsafe fn free_any_in(site: Site, address: Handle, stream: Stream, real: Real) -> Status {
    // SAFETY: the caller's promise.
    unsafe { change_pools(site, &|| free_in_stream(site, address as u64, stream, real)) }
}

/// `total_at` is where this version of the structure has the device's memory.
pub unsafe fn tell_properties(
    site: Site,
    properties: *mut u8,
    total_at: usize,
    device: Device,
    real: Real,
) -> Status {
    if properties.is_null() {
        return real();
    }
    // SAFETY: the caller's promise.
    unsafe { tell_total(site, properties.add(total_at).cast(), device, real) }
}

/// The attribute for the device's memory has 32 bits, so AMD's runtime gives 2 GiB at most.
pub unsafe fn tell_attribute(
    site: Site,
    value: *mut i32,
    attribute: u32,
    device: Device,
    real: Real,
) -> Status {
    if attribute != TOTAL_MEMORY || value.is_null() {
        return real();
    }
    tell(site, real, |hip| {
        let total = hip.describe_device(device)?.1;
        let told = capacity(hip, Some(device), Capacity { total, free: total })?.total.try_into().ok()?;
        // SAFETY: the driver has just written there.
        unsafe { value.write_unaligned(told) };
        Some(())
    })
}

pub unsafe fn reset_device(site: Site, real: Real) -> Status {
    let Some(hip) = Registry::<Hip>::at(site).map(|registry| &registry.api) else { return real() };
    let Some(context) = hip.current_context() else { return real() };
    // SAFETY: the call ends the current context.
    unsafe { destroy_context(site, context, &|| end_device(hip, Some(device_of(context)), real, || true)) }
}

/// `hipGetProcAddress` and `hipGetDriverEntryPoint`.
pub unsafe fn look_up(
    site: Site,
    symbols: &[&Symbol],
    name: *const c_char,
    function: *mut usize,
    real: Real,
) -> Status {
    let status = real();
    if let Some((_inside, registry)) = enter::<Hip>(site).filter(|_| status == Status::SUCCESS) {
        // SAFETY: the caller's promise.
        unsafe { swap_answer(symbols, &registry.api.driver.library, name, function, || None) };
    }
    status
}
