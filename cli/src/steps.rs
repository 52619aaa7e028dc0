//! Asks the members for the times of their steps, which one with no rival does not take unasked.

use std::collections::HashMap;

use sched_core::clock::{self, Nanos, SECOND};
use sched_core::model::State;
use sched_core::table::Admin;

/// For how long one look keeps the timing on, so that the next finds fresh figures.
pub const AFTER_A_LOOK: Nanos = 30 * SECOND;
const WAIT: Nanos = SECOND / 5;

/// Turns the timing on, and fetches figures for the units that are at work and have none yet.
pub fn ask_briefly(admin: &Admin) {
    let (mut units, mut on_device) = (admin.units(), HashMap::<_, usize>::new());
    units.retain(|unit| !unit.is_dormant);
    units.iter().for_each(|unit| *on_device.entry(unit.device).or_default() += 1);
    units.retain(|unit| unit.is_active && !unit.lapsed && unit.state != State::Paused);
    if units.is_empty() || !admin.is_writable() {
        return;
    }
    admin.time_steps(AFTER_A_LOOK);
    units.retain(|unit| admin.steps(unit).recent.is_none());
    // One with a rival has been timing all along, and has only to publish.
    if units.iter().any(|unit| on_device[&unit.device] == 1) {
        clock::sleep(WAIT);
    }
    if !units.is_empty() {
        admin.refresh();
    }
}
