//! The library inside someone else's process: signals and the grace that they begin, threads, `errno` and `exit`.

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

mod back_ends;
mod grace;
mod handlers;
mod threads;

use std::fs;

use sched_core::model::Request;
use sched_core::table::{self, Admin};
use xsched_tests::{Domain, Program, compile_c, on_gpu};

use crate::rig::Rig;

/// One of the C programs here, linked to the CUDA driver.
fn build(rig: &Rig, name: &str, source: &str) -> Program {
    let folder = rig.domain.scratch();
    fs::write(folder.join("device.h"), include_str!("device.h")).expect("the scratch folder is writable");
    let driver =
        if on_gpu() { "-L/usr/local/nvidia/lib64".into() } else { format!("-L{}", folder.display()) };
    rig.program(compile_c(
        folder,
        name,
        source,
        &["-O1", "-D_FORTIFY_SOURCE=2", &driver, "-l:libcuda.so.1", "-lrt", "-ldl"],
    ))
}

/// Returns once `pid` has made a decision with it.
#[track_caller]
fn pause(domain: &Domain, pid: u32) {
    let admin = Admin::open(&table::Domain::new(Some(&domain.path()))).expect("the table exists");
    admin.steer(pid, &Request { paused: Some(true), ..Request::default() }).expect("it answers");
}
