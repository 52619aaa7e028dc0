//! What happens around the calls that ask how much memory there is.
//!
//! The functions are unsafe as those of [`crate::streams::calls`] are.

use sched_core::{Capacity, Scheduler, contain};

use super::allocator::{Allocating, Allocator};
use super::nested::{is_nested, nesting};
use super::pools::follow_pools;
use crate::interpose::Site;
use crate::streams::driver::Handles;
use crate::streams::enter::Real;
use crate::streams::registry::Registry;

/// What the program is to be told of a device, or else of the current one, for the driver's figures; `None` if those
/// are right.
pub fn capacity<A: Allocator>(api: &A, ordinal: Option<i32>, real: Capacity) -> Option<Capacity> {
    follow_pools(api);
    let ordinal = ordinal.or_else(|| api.current_device())?;
    match api.known_account(ordinal) {
        Some(account) => account.capacity(real, &|| api.gauge(Some(ordinal)).or(Some(real.free))),
        None => Scheduler::capacity(api.describe_device(ordinal)?.0.identity, real, &|| Some(real.free)),
    }
}

/// Makes the call. If it succeeds, `correct` may ask the driver and [`capacity`], and change the answer.
pub fn tell<S: Allocating>(site: Site, real: Real<S>, correct: impl FnOnce(&S::Api) -> Option<()>) -> S {
    if is_nested() {
        return real();
    }
    nesting(|| {
        let status = real();
        if let Some(registry) = (status == S::SUCCESS).then(|| Registry::<S::Api>::at(site)).flatten() {
            contain(|| registry.api.quietly(|| correct(&registry.api)));
        }
        status
    })
}

/// A question for the current device's free and total memory. The program may leave out either.
pub unsafe fn tell_memory<S: Allocating>(
    site: Site,
    free: *mut usize,
    total: *mut usize,
    real: Real<S>,
) -> S {
    // SAFETY: the driver has just written to each that is not null.
    tell(site, real, |api| unsafe {
        let read = |place: *mut usize| (!place.is_null()).then(|| place.read_unaligned() as u64);
        let all = read(total).or_else(|| Some(api.describe_device(api.current_device()?)?.1))?;
        let told = capacity(api, None, Capacity { total: all, free: read(free).unwrap_or(all) })?;
        for (place, bytes) in [(free, told.free), (total, told.total)] {
            (!place.is_null()).then(|| place.write_unaligned(bytes as usize));
        }
        Some(())
    })
}

/// A question for a device's total memory, whose answer the driver writes to `total`.
pub unsafe fn tell_total<S: Allocating>(site: Site, total: *mut usize, ordinal: i32, real: Real<S>) -> S {
    // SAFETY: the driver has just written there, unless it is null.
    tell(site, real, |api| unsafe {
        let bytes = (!total.is_null()).then(|| total.read_unaligned() as u64)?;
        let told = capacity(api, Some(ordinal), Capacity { total: bytes, free: bytes })?;
        total.write_unaligned(told.total as usize);
        Some(())
    })
}
