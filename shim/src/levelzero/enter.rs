//! The way into our code from a hook.

use sched_core::contain;

use super::driver::{InLoader, Status};
use super::registry::Registry;
use crate::interpose::Site;

pub type Real<'a> = &'a dyn Fn() -> Status;

/// `None` if this call is nested in another, or xsched is switched off.
pub fn enter(site: Site) -> Option<(InLoader, &'static Registry)> {
    Some((InLoader::enter()?, Registry::at(site)?))
}

/// Runs `note`, and then the real call.
pub fn before(site: Site, note: impl FnOnce(&Registry), real: Real) -> Status {
    let entered = enter(site);
    entered.as_ref().map(|(_, registry)| contain(|| note(registry)));
    real()
}

/// Makes the real call, and runs `note` if it has succeeded.
pub fn on_success(site: Site, real: Real, note: impl FnOnce(&'static Registry)) -> Status {
    let entered = enter(site);
    let status = real();
    entered.filter(|_| status == Status::SUCCESS).map(|(_in_loader, registry)| contain(|| note(registry)));
    status
}
