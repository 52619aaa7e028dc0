//! Being preloaded: symbol lookups, loaders, and other libraries that interpose too.
//!
//! `scripts/test` runs these against the debug build as well, where no tail call happens by luck.

mod bench;
mod loaders;
mod lookups;
mod neighbours;
mod sanitizers;
mod unwinding;
mod weak;
mod wrappers;

use std::path::{Path, PathBuf};

use xsched_tests::{Domain, Program, compile_c};

/// `tests/c/lookups.c`, which prints what `dlsym` answers.
fn lookups(domain: &Domain) -> Program {
    domain.program(compile_c(domain.scratch(), "lookups", include_str!("../../c/lookups.c"), &["-ldl"]))
}

/// `tests/c/layer.c` as the library `file`, which defines the one function `name`.
fn layer(domain: &Domain, file: &str, name: &str, digit: u8) -> PathBuf {
    let flags = [&format!("-DNAME={name}"), &format!("-DDIGIT={digit}"), "-ldl"];
    compile_c(domain.scratch(), file, include_str!("../../c/layer.c"), &flags)
}

fn open(library: &Path) -> String {
    format!("open:{}", library.display())
}

/// The output of `program`, which must be the same as unloaded.
#[track_caller]
fn output_as_unloaded(program: &Program) -> String {
    program.run_same_as_unloaded().assert_clean().stdout.clone()
}
