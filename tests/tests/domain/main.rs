//! Joining a domain: the settings, the shared table and what may happen to it, users, jails and clocks.

mod clocks;
mod confinement;
mod damage;
mod isolation;
mod room;
mod settings;
mod stage;
mod system_calls;

use std::path::Path;

use xsched_tests::opencl::{Client, client};
use xsched_tests::{Child, Domain, Program};

/// Whether this machine lets the test make namespaces.
fn can_unshare() -> bool {
    in_namespaces(Program::new("true"), &["--mount", "--pid", "--fork"]).run().status.success()
}

fn in_namespaces(program: Program, options: &[&str]) -> Program {
    program.through([&["unshare", "--map-root-user"], options].concat())
}

/// Only `program` sees the new file system at `place`. The shell command `then` runs there first.
fn on_tmpfs(program: Program, place: &Path, options: &str, then: &str) -> Program {
    let script = format!(r#"mount -t tmpfs -o {options} test "$0" && cd "$0" && {then} && exec "$@""#);
    in_namespaces(program.through(["sh", "-c", &script, place.to_str().unwrap()]), &["--mount"])
}

/// Shows that `echo`, a running `C::Echo`, shares a table with a program that starts now.
#[track_caller]
fn assert_yields_to_a_newcomer(domain: &Domain, echo: &mut Child) {
    let mut urgent = Client::busy(&client(domain).priority(10));
    echo.send("again");
    domain.wait_for_units("the older program is held", |units| units.iter().any(|unit| unit.held));
    urgent.request("idle");
    echo.expect("ok");
    urgent.finish(domain);
}
