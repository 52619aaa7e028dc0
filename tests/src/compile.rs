//! Builds the small C programs and libraries that tests carry as text.

use std::fs;
use std::path::{Path, PathBuf};

use crate::Program;

/// Compiles `source` to `dir/name`, a shared library if the name has `.so` in it. `flags` come last.
///
/// Pass `include_str!(..)`, so that a prebuilt test needs no checkout. The source may include `late.h`.
pub fn compile_c(dir: &Path, name: &str, source: &str, flags: &[&str]) -> PathBuf {
    compile(dir, name, "c", source, flags)
}

/// The same for C++. `flags` must name its library.
pub fn compile_cpp(dir: &Path, name: &str, source: &str, flags: &[&str]) -> PathBuf {
    compile(dir, name, "cpp", source, flags)
}

fn compile(dir: &Path, name: &str, extension: &str, source: &str, flags: &[&str]) -> PathBuf {
    let output = dir.join(name);
    let file = dir.join(format!("{name}.{extension}"));
    fs::write(&file, source).expect("the scratch folder is writable");
    fs::write(dir.join("late.h"), include_str!("../c/late.h")).expect("the scratch folder is writable");
    let kind: &[&str] = if name.contains(".so") { &["-shared", "-fPIC"] } else { &[] };
    let cc = Program::new("cc").args(["-D_GNU_SOURCE", "-Wall", "-Wextra", "-pthread"]).args(kind);
    cc.arg("-o").arg(&output).arg(file).args(flags).run().assert_success();
    output
}
