//! Policies: pure functions from what is known of a device's units to a verdict for each.
//!
//! A policy knows nothing of levels, slices or gates; the plan turns verdicts into those, and
//! also sees to caps, turns and dependencies, which work alike under every policy.

mod agreement;
mod deadline;
mod fair;
mod feedback;
mod focus;
mod global;
mod laxity;
mod list;
mod nice;
mod partition;
mod priority;
mod rule;
mod share;
mod strict;
mod view;

pub use list::names;
pub use rule::{Verdict, Verdicts};
pub use view::{DomainHints, UnitView};
