//! `cargo install` and `pip install` make no links, so these programs stand in for links to `xsched`.

use std::env;
use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

/// Becomes the `xsched` beside this program, which goes by the name that it is given.
pub fn become_xsched() -> ExitCode {
    let name = env!("CARGO_BIN_NAME");
    let xsched = env::current_exe().unwrap_or_default().with_file_name("xsched");
    let why = Command::new(&xsched).arg0(name).args(env::args_os().skip(1)).exec();
    // There is nowhere to report a failure.
    let _ = writeln!(io::stderr(), "{name}: cannot run {xsched:?}, of which this is another name: {why}");
    ExitCode::FAILURE
}
