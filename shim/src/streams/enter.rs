//! The way into our code from a hook.

use sched_core::os::Inside;

use super::registry::{Backend, Registry};
use crate::interpose::Site;

/// Makes the program's call.
pub type Real<'a, S> = &'a dyn Fn() -> S;

/// The registry, unless this call is nested in another of ours or xsched is switched off.
#[inline(always)]
pub fn enter<A: Backend>(site: Site) -> Option<(Inside, &'static Registry<A>)> {
    Some((Inside::enter()?, Registry::at(site)?))
}
