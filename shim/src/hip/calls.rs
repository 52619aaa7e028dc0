//! What happens around the hooked calls that only HIP has.
//!
//! Every function here is unsafe in the same way: its inputs must be arguments of the program's call,
//! and `real` must make that call.

use std::cell::Cell;
use std::ffi::c_char;

use super::driver::Status;
use super::registry::Hip;
use crate::interpose::{Site, Symbol};
pub use crate::streams::calls::*;
use crate::streams::{Handles, Registry, Stream};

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

pub unsafe fn reset_device(site: Site, real: Real) -> Status {
    match Registry::<Hip>::at(site).and_then(|registry| registry.api.current_context()) {
        // SAFETY: the call ends the current context.
        Some(context) => unsafe { destroy_context(site, context, real) },
        None => real(),
    }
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
