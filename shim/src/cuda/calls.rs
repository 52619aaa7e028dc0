//! What happens around the hooked calls that only CUDA has.
//!
//! Every function here is unsafe in the same way: its inputs must be arguments of the program's call,
//! and `real` must make that call.

use std::ffi::c_char;
use std::mem::offset_of;

use cudarc::driver::sys::{
    CUDA_GRAPH_INSTANTIATE_PARAMS as Params, CUDA_LAUNCH_PARAMS, CUgraphInstantiate_flags, CUlaunchConfig,
};
use sched_core::profile::Profile;
use sched_core::sync::lock;
use sched_core::{XQueue, contain};

use super::cig::{self, Captured};
use super::driver::{Device, Status};
use super::memory::PoolKind;
use super::profile;
use super::registry::Cuda;
pub use super::swap::calls::*;
pub use super::swap::copies::copy;
pub use super::swap::exports::export;
pub use super::swap::imports::*;
pub use super::swap::pointers::*;
pub use super::swap::sharing::*;
use crate::interpose::{Site, Symbol};
use crate::streams::calls as shared;
pub use crate::streams::calls::*;
pub use crate::streams::memory::calls::*;
pub use crate::streams::memory::ordered::*;
pub use crate::streams::memory::pools::*;
pub use crate::streams::memory::questions::{tell_memory, tell_total};
use crate::streams::{Context, Handle, Handles, Registry, Stream, output};

type Real<'a> = &'a dyn Fn() -> Status;

const CONFIG: Layout =
    Layout { size: size_of::<CUlaunchConfig>(), stream_at: offset_of!(CUlaunchConfig, hStream) };
pub const LAUNCH: Layout =
    Layout { size: size_of::<CUDA_LAUNCH_PARAMS>(), stream_at: offset_of!(CUDA_LAUNCH_PARAMS, hStream) };
pub const INSTANTIATION: Instantiation = Instantiation {
    layout: Layout { size: size_of::<Params>(), stream_at: offset_of!(Params, hUploadStream) },
    flags_at: offset_of!(Params, flags),
    uploads: CUgraphInstantiate_flags::CUDA_GRAPH_INSTANTIATE_FLAG_UPLOAD.0 as u64,
};

#[inline(always)]
pub unsafe fn launch(site: Site, kernel: Handle, stream: Stream, real: Real) -> Status {
    // SAFETY: the caller's promise.
    unsafe {
        if Profile::is_wanted() {
            timed(site, Some(kernel), stream, real)
        } else {
            compute(site, stream, real)
        }
    }
}

pub unsafe fn launch_graph(site: Site, stream: Stream, real: Real) -> Status {
    // SAFETY: the caller's promise.
    unsafe {
        let launch = || {
            if Profile::is_wanted() { timed(site, None, stream, real) } else { compute(site, stream, real) }
        };
        change_pools(site, &launch)
    }
}

/// A call that only has to wait at the fence.
pub fn only_call(_: Site, real: Real) -> Status {
    real()
}

/// A call that makes a pool, or tells of one.
pub unsafe fn learn_pool(site: Site, pool: *mut Handle, kind: Option<PoolKind>, real: Real) -> Status {
    // SAFETY: the caller's promise.
    let status = unsafe { create_pool(site, pool, kind.map(|(place, _)| place), real) };
    if let Some((registry, (_, is_managed))) =
        Registry::<Cuda>::at(site).zip(kind).filter(|_| status == Status::SUCCESS && !pool.is_null())
    {
        contain(|| {
            // SAFETY: the driver has just written the handle there.
            let (pool, mut managed) = (unsafe { pool.read_unaligned() }, lock(&registry.api.managed_pools));
            managed.retain(|known| *known != pool);
            managed.extend(is_managed.then_some(pool));
        });
    }
    status
}

/// Of a managed pool, what counts is what it has given out.
pub unsafe fn allocate_from_pool(
    site: Site,
    address: *mut u64,
    bytes: usize,
    pool: Handle,
    stream: Stream,
    real: Real,
) -> Status {
    let is_managed =
        |registry: &Registry<Cuda>| contain(|| lock(&registry.api.managed_pools).contains(&pool));
    // SAFETY: the caller's promise.
    unsafe {
        if Registry::at(site).and_then(is_managed) == Some(true) {
            follow(site, stream, &|| allocate_managed(site, address, Some(bytes), real))
        } else {
            allocate_in_stream(site, address, bytes, Some(pool), stream, real)
        }
    }
}

pub unsafe fn destroy_context(site: Site, context: Handle, real: Real) -> Status {
    let Some(registry) = Registry::<Cuda>::at(site) else { return real() };
    // SAFETY: the caller's promise.
    unsafe {
        shared::destroy_context(site, context, &|| {
            let end = || end_owner(Ok(context), &|| end_context(&registry.api, context, real), || true);
            end_importer(&registry.api, Ok(context), &end, || true)
        })
    }
}

#[cold]
#[inline(never)]
unsafe fn timed(site: Site, kernel: Option<Handle>, stream: Stream, real: Real) -> Status {
    // SAFETY: the caller's promise.
    unsafe { watched(site, stream, real, |queue, submit| profile::time(queue, kernel, real, submit)) }
}

pub unsafe fn configured(site: Site, config: *const u8, kernel: Handle, real: Real) -> Status {
    // SAFETY: the driver demands a `CUlaunchConfig` there.
    unsafe { CONFIG.stream(config).map_or_else(real, |stream| launch(site, kernel, stream, real)) }
}

/// A call that passes a frame of an EGL stream. It is given a pointer to the CUDA stream.
pub unsafe fn pass_frame(site: Site, stream: *mut Stream, real: Real) -> Status {
    // SAFETY: the driver demands a stream there or null, and the rest is the caller's promise.
    unsafe { stall(site, if stream.is_null() { 0 } else { stream.read_unaligned() }, real) }
}

fn captured(site: Site, stream: Stream) -> Captured {
    Captured::stream(Cuda::named(site, stream))
}

pub unsafe fn begin_cig(site: Site, stream: Stream, real: Real) -> Status {
    // SAFETY: the caller's promise.
    let status = unsafe { begin_capture(site, stream, real) };
    contain(|| (status == Status::SUCCESS).then(|| cig::begin(captured(site, stream))));
    status
}

pub unsafe fn end_capture(site: Site, stream: Stream, real: Real) -> Status {
    // SAFETY: the caller's promise.
    let status = unsafe { shared::end_capture(site, stream, real) };
    free_put_off();
    close_put_off(site);
    status
}

/// A process that can be swapped has its mover from its first context on.
pub unsafe fn create_context(site: Site, created: *mut Handle, device: Device, real: Real) -> Status {
    recipe(site, |_| Some(device));
    // SAFETY: the caller's promise.
    unsafe { crate::streams::memory::calls::create_context(site, created, device, real) }
}

pub unsafe fn end_cig(site: Site, stream: Stream, real: Real) -> Status {
    let end = || (real(), contain(|| cig::end(captured(site, stream)))).0;
    // SAFETY: the caller's promise.
    unsafe { end_capture(site, stream, &end) }
}

pub unsafe fn record(site: Site, event: Handle, stream: Stream, real: Real) -> Status {
    // SAFETY: the caller's promise.
    let status = unsafe { shared::record(site, event, stream, real) };
    if cig::is_open() && status == Status::SUCCESS {
        contain(|| cig::link(captured(site, stream), Captured::Event(event)));
    }
    status
}

pub unsafe fn depend(site: Site, stream: Stream, event: Handle, real: Real) -> Status {
    let wait = || {
        let status = real();
        if cig::is_open() && status == Status::SUCCESS {
            contain(|| cig::link(Captured::Event(event), captured(site, stream)));
        }
        status
    };
    // SAFETY: the caller's promise.
    unsafe { shared::depend(site, stream, event, &wait) }
}

/// # Safety
/// `green` must be an argument of the program's call.
unsafe fn context_of_green(registry: &Registry<Cuda>, green: Handle) -> Option<Handle> {
    // SAFETY: the caller's promise, and the out-parameter is valid.
    contain(|| output(|context| unsafe { registry.api.driver.cuCtxFromGreenCtx(context, green) }))?
}

pub unsafe fn follow_green_context(site: Site, green: Handle, real: Real) -> Status {
    let registry = XQueue::any_deferred().then(|| Registry::at(site)).flatten();
    // SAFETY: the caller's promise.
    unsafe {
        let context = registry.and_then(|registry| context_of_green(registry, green));
        context.map_or_else(real, |context| follow_all(site, context, real))
    }
}

pub unsafe fn destroy_green_context(site: Site, green: Handle, real: Real) -> Status {
    let Some(registry) = Registry::<Cuda>::at(site) else { return real() };
    // SAFETY: the caller's promise.
    let handle = unsafe { context_of_green(registry, green) };
    may_destroy(registry, |context| Some(context.handle) == handle, real, || true)
}

pub unsafe fn retain_primary(site: Site, context: *mut Handle, device: Device, real: Real) -> Status {
    let Some((_inside, registry)) = enter::<Cuda>(site) else { return real() };
    // SAFETY: the caller's promise.
    let status = unsafe { create_context(site, std::ptr::null_mut(), device, real) };
    if status == Status::SUCCESS {
        contain(|| {
            let mut primary = registry.api.primaries.entry(device).or_default();
            // SAFETY: the driver has just written the handle there.
            *primary = (unsafe { context.read_unaligned() }, primary.1 + 1);
        });
    }
    status
}

/// If we never saw the primary context retained, it may be any on its device.
fn may_destroy_primary(
    registry: &Registry<Cuda>,
    device: Device,
    real: Real,
    is_gone: impl Fn() -> bool,
) -> Status {
    let primary = contain(|| registry.api.primaries.get(&device).map(|primary| primary.0)).flatten();
    let is_chosen = |context: &Context<Cuda>| {
        context.device == device && primary.is_none_or(|handle| handle == context.handle)
    };
    let end = || end_primary(&registry.api, device, real, &is_gone);
    let end = || end_owner(Err(device), &end, &is_gone);
    may_destroy(registry, is_chosen, &|| end_importer(&registry.api, Err(device), &end, &is_gone), &is_gone)
}

pub unsafe fn release_primary(site: Site, device: Device, real: Real) -> Status {
    let Some((_inside, registry)) = enter::<Cuda>(site) else { return real() };
    let retains_left = contain(|| {
        let mut primary = registry.api.primaries.get_mut(&device)?;
        primary.1 = primary.1.saturating_sub(1);
        Some(primary.1)
    });
    if retains_left.flatten().is_some_and(|left| left > 0) {
        return real();
    }
    // SAFETY: both out-parameters are valid.
    let is_active =
        || output(|active| unsafe { registry.api.driver.cuDevicePrimaryCtxGetState(device, &mut 0, active) });
    may_destroy_primary(registry, device, real, || is_active().is_none_or(|active| active == 0))
}

pub unsafe fn reset_primary(site: Site, device: Device, real: Real) -> Status {
    let Some(registry) = Registry::<Cuda>::at(site) else { return real() };
    // Whether a reset leaves the references depends on the driver, so the next release may be the last.
    contain(|| registry.api.primaries.alter(&device, |_, (handle, _)| (handle, 0)));
    may_destroy_primary(registry, device, real, || true)
}

/// `cuGetProcAddress`.
pub unsafe fn look_up(
    site: Site,
    symbols: &[&Symbol],
    name: *const c_char,
    function: *mut usize,
    version: i32,
    flags: u64,
    real: Real,
) -> Status {
    let status = real();
    if let Some((_inside, registry)) = enter::<Cuda>(site).filter(|_| status == Status::SUCCESS) {
        let driver = registry.api.driver;
        // SAFETY: the caller's promise, and the out-parameter is valid.
        unsafe {
            let ask_again = || output(|own| driver.cuGetProcAddress(name, own, version, flags));
            swap_answer(symbols, &driver.library, name, function, ask_again);
        }
    }
    status
}
