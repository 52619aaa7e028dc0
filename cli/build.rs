//! Puts a copy of `libxsched.so` into the command, since `cargo install` delivers only that. The wheel takes the
//! same file from `OUT_DIR`, for the Python package.
//!
//! Cargo cannot hand one package's shared library to another, so a second cargo builds it. Debug builds in a
//! checkout are spared that: their library lies beside them. `XSCHED_EMBED` names a library that is already
//! built, or is empty for none.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

fn main() {
    println!("cargo::rerun-if-env-changed=XSCHED_EMBED");
    let workspace = Path::new(&variable("CARGO_MANIFEST_DIR")).join("..");
    // Cargo leaves this mark in what it has fetched for `cargo install`.
    let is_fetched = workspace.join(".cargo-ok").exists();
    let library = match env::var_os("XSCHED_EMBED") {
        Some(path) if path.is_empty() => None,
        Some(path) => Some(watched(workspace.join(path))),
        None => (is_fetched || variable("PROFILE") == "release").then(|| build_library(&workspace)),
    };
    let bytes = library.map(|path| fs::read(&path).unwrap_or_else(|why| panic!("{}: {why}", path.display())));
    let embedded = Path::new(&variable("OUT_DIR")).join("libxsched.so");
    fs::write(embedded, bytes.unwrap_or_default()).expect("OUT_DIR is writable");
}

fn build_library(workspace: &Path) -> PathBuf {
    for source in ["Cargo.toml", "Cargo.lock", "shim", "sched-core/Cargo.toml", "sched-core/src"] {
        watched(workspace.join(source));
    }
    let target = variable("TARGET");
    // The first cargo has locked its own folder. Every variant of this package shares the second one.
    let out = PathBuf::from(variable("OUT_DIR"));
    let folder =
        out.ancestors().find(|above| above.ends_with("build")).unwrap_or(&out).join("xsched-embedded");
    let status = Command::new(variable("CARGO"))
        .current_dir(workspace)
        .args(["build", "--locked", "--release", "--package", "xsched-shim", "--target", &target])
        .env("CARGO_TARGET_DIR", &folder)
        .env("CARGO_BUILD_BUILD_DIR", &folder)
        .env_remove("RUSTC_WORKSPACE_WRAPPER") // clippy
        .status()
        .expect("cargo runs");
    assert!(status.success(), "cannot build libxsched.so; set XSCHED_EMBED to the path of a built one");
    folder.join(target).join("release/libxsched.so")
}

fn watched(path: PathBuf) -> PathBuf {
    println!("cargo::rerun-if-changed={}", path.display());
    path
}

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_else(|why| panic!("{name}: {why}"))
}
