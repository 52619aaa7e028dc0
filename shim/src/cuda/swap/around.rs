//! What swap's handlers of calls have in common.

use sched_core::contain;
use sched_core::settings::Settings;

use super::allocations::Recipe;
use super::state::Swapping;
use crate::cuda::driver::{Device, Status};
use crate::cuda::registry::Cuda;
use crate::interpose::Site;
use crate::memory;
use crate::streams::Registry;
use crate::streams::memory::{Allocator, is_nested};

pub type Real<'a> = &'a dyn Fn() -> Status;

/// Runs `work` inside `contain`. If that gives nothing, the call is none of swap's, and `real` makes it.
pub fn instead(real: Real, work: impl FnOnce(&'static Swapping) -> Option<Result<(), Status>>) -> Status {
    Swapping::get().and_then(|swapping| contain(|| work(swapping))?).map_or_else(real, Status::of)
}

/// For the device that `device` gives.
pub fn recipe(
    site: Site,
    device: impl FnOnce(&Cuda) -> Option<Device>,
) -> Option<(&'static Swapping, Recipe)> {
    let registry = (Settings::swaps() && !is_nested()).then(|| Registry::<Cuda>::at(site))??;
    contain(|| Swapping::on(registry, device(&registry.api)?))?
}

/// A call for which the driver may need memory of the device for itself.
pub fn needing_room(site: Site, device: impl FnOnce(&Cuda) -> Option<Device>, real: Real) -> Status {
    let Some(cuda) = Registry::<Cuda>::at(site).map(|registry| &registry.api) else { return real() };
    let account = || cuda.known_account(device(cuda)?).filter(|account| account.has_swappers());
    memory::within(account, &|| None, real, |status| *status == Status::NO_MEMORY)
}
