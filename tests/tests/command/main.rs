//! The `xsched` command, beside programs that run under the preload.

// The rig of the `cuda` suite, of which these tests need only a part.
#[macro_use]
#[allow(unused_macros)]
#[path = "../cuda/macros.rs"]
mod macros;
#[allow(dead_code)]
#[path = "../cuda/client.rs"]
mod client;
#[allow(dead_code)]
#[path = "../cuda/rig.rs"]
mod rig;
#[allow(dead_code)]
#[path = "../cuda/usage.rs"]
mod usage;

mod advice;
mod allowances;
mod ask;
mod habits;
mod history;
mod jobs;
mod library;
mod memory;
mod monitoring;
mod outsiders;
mod profile;
mod ps;
mod queue_groups;
mod run;
mod scraping;
mod serve;
mod stalled_clients;
mod steering;
mod swap;
mod why;
mod xserver;

mod pty;
mod top;
mod trace;
mod upgrade;

mod doctor;

use xsched_tests::{Domain, Program, artifact};

/// The command, without the preload, looking at `domain`.
fn xsched(domain: &Domain) -> Program {
    Program::new(artifact("xsched", "xsched")).env("XSCHED_DOMAIN", domain.path())
}
