//! The real decision, run in virtual time over a model of processes and devices.

mod caps;
mod devices;
mod grace;
mod invariants;
mod jobs;
mod load;
mod measured;
mod orders;
mod process;
mod properties;
mod races;
mod record;
mod scenario;
mod shares;
mod siblings;
mod urgency;
mod world;

use sched_core::model::{Hints, Level};

const LEVELS: [Level; 2] = [Level::Interrupt, Level::Gate];

fn plain() -> Hints {
    Hints::default()
}

fn priority(priority: i32) -> Hints {
    Hints { priority, ..plain() }
}

fn share(share: u8) -> Hints {
    Hints { share, ..plain() }
}

fn cap(cap: u8) -> Hints {
    Hints { cap, ..plain() }
}

#[track_caller]
fn assert_near(got: &[f64], want: &[f64], tolerance: f64, case: impl std::fmt::Debug) {
    let is_near = got.len() == want.len() && got.iter().zip(want).all(|(a, b)| (a - b).abs() <= tolerance);
    assert!(is_near, "{case:?}: got {got:.2?}, not within {tolerance} of {want:.2?}");
}
