//! OpenCL programs under the preload, on PoCL or, with `XSCHED_TEST_GPU=1`, on NVIDIA's OpenCL.

mod behaviour;
mod cancellation;
mod commands;
mod deadlocks;
mod extensions;
mod headers;
mod interrupts;
mod memory;
mod neighbours;
mod parking;
mod priorities;
mod process;

use sched_core::model::Request;
use sched_core::table::{self, Admin};
use xsched_tests::opencl::client;
use xsched_tests::{Child, Domain, Program};

const URGENT: i32 = 10;
const NEVER_RUNS: i32 = -256;

/// A client that yields by being held, even where the hardware could preempt it.
fn gated(domain: &Domain, priority: i32) -> Program {
    client(domain).priority(priority).max_level(2)
}

/// Waits until a program that never runs is held, and lets it run.
#[track_caller]
fn release(domain: &Domain, program: &Child) {
    domain.wait_until_held(program.pid());
    let admin = Admin::open(&table::Domain::new(Some(&domain.path()))).unwrap();
    admin.steer(program.pid(), &Request { priority: Some(0), ..Default::default() }).unwrap();
}
