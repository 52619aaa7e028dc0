//! What is special to Level Zero, on a stand-in driver under Intel's loader. `client.c` lists its steps.
//!
//! Debian's loader knows version 1.4 of the API. `XSCHED_TEST_ZE_LOADER` is the folder of a newer one.

mod api;
mod commands;
mod devices;
mod events;
mod headers;
mod memory;

use std::path::PathBuf;
use std::{env, fs};

use sched_core::model::Request;
use sched_core::table::{self, Admin};
use xsched_tests::{Api, Child, Program, Report, Rig, compile_c};

const SPIR_V: &[u8] = include_bytes!("../../../cli/src/doctor/probe/kernels.spv");
const ASYNCHRONOUS: [&str; 3] = ["queue", "ordered", "unordered"];
/// The priority of a program that is held until [`Setup::release`].
const NEVER: i32 = -256;
const URGENT: i32 = 10;
/// In nanoseconds: far longer than any kernel here.
const A_WHILE: u64 = 30_000_000;

fn c_bytes(name: &str, bytes: &[u8]) -> String {
    format!("-D{name}={}", bytes.iter().map(u8::to_string).collect::<Vec<_>>().join(","))
}

struct Setup {
    rig: Rig,
    client: PathBuf,
}

impl Setup {
    fn new() -> Self {
        let rig = Rig::new(Api::LevelZero, 2);
        for (name, text) in
            [("commands.c", include_str!("commands.c")), ("xqueue.c", include_str!("xqueue.c"))]
        {
            fs::write(rig.domain.scratch().join(name), text).unwrap();
        }
        let flags = [&c_bytes("SPIR_V", SPIR_V), "-Werror", "-lze_loader"];
        Self { client: compile_c(rig.domain.scratch(), "client", include_str!("client.c"), &flags), rig }
    }

    fn program_by(&self, kind: &str, route: &str) -> Program {
        self.rig.adopt(Api::LevelZero, Program::new(&self.client).args([kind, route]))
    }

    fn program(&self, kind: &str) -> Program {
        self.program_by(kind, "linked")
    }

    /// Waits until the client is held, and lets it run.
    #[track_caller]
    fn release(&self, client: &Child) {
        self.rig.domain.wait_until_held(client.pid());
        let admin = Admin::open(&table::Domain::new(Some(&self.rig.domain.path()))).unwrap();
        admin.steer(client.pid(), &Request { priority: Some(0), ..Default::default() }).unwrap();
    }

    #[track_caller]
    fn wait_idle(&self, client: &Child) {
        let is_idle =
            |units: &[sched_core::Observed]| units.iter().all(|unit| unit.pid != client.pid() || !unit.busy);
        self.rig.domain.wait_for_units("the client is idle", is_idle);
    }

    /// Lets it destroy all its objects and end. It must have been scheduled without a warning.
    #[track_caller]
    fn leave(&self, mut client: Child) -> Report {
        assert_eq!(client.ask("tidy"), "ok");
        self.rig.domain.assert_scheduled(client.finish().assert_clean().pid)
    }
}

/// `program` with Debian's loader, and with the newer one if there is one.
fn on_each_loader(program: Program) -> Vec<Program> {
    let newer =
        env::var_os("XSCHED_TEST_ZE_LOADER").map(|folder| program.clone().env("LD_LIBRARY_PATH", folder));
    if newer.is_none() {
        xsched_tests::say_skipped("the part for a newer loader: XSCHED_TEST_ZE_LOADER is not set");
    }
    [program].into_iter().chain(newer).collect()
}
