//! The project's imports run one way. `XSCHED_TEST_CHECKOUT` names another checkout to look at.

use std::path::{Path, PathBuf};

use xsched_imports::{File, circles, departures, files, impurities};

/// The modules of `sched-core`, each with those that it may import.
const MAP: &[(&str, &[&str])] = &[
    ("model", &[]),
    ("os", &["model"]),
    ("policy", &["model"]),
    ("plan", &["policy", "model"]),
    ("decide", &["plan", "policy", "model"]),
    ("backend", &["model", "os"]),
    ("queue", &["model", "os", "backend"]),
    ("table", &["model", "os", "policy"]),
    ("settings", &["model", "policy"]),
    ("rules", &["model", "settings"]),
    ("history", &["model", "os", "settings", "table"]),
    (
        "runtime",
        &[
            "history", "rules", "model", "os", "policy", "plan", "decide", "backend", "queue", "table",
            "settings",
        ],
    ),
];

const PURE: &[&str] = &["model", "policy", "plan", "decide"];

fn checkout() -> PathBuf {
    std::env::var_os("XSCHED_TEST_CHECKOUT")
        .map_or(Path::new(env!("CARGO_MANIFEST_DIR")).join("../.."), Into::into)
}

fn assert_none(root: &str, check: impl Fn(&[File]) -> Vec<String>) {
    let files = files(&checkout().join(root));
    assert!(files.iter().any(|file| !file.uses.is_empty()), "found no imports at all from {root}");
    let faults = check(&files);
    assert!(faults.is_empty(), "{} in the crate of {root}:\n{}", faults.len(), faults.join("\n"));
}

#[test]
fn the_core_has_no_circle() {
    assert_none("sched-core/src/lib.rs", circles);
}

#[test]
fn the_core_follows_its_map() {
    assert_none("sched-core/src/lib.rs", |files| departures(files, MAP));
}

#[test]
fn the_core_decides_in_pure_modules() {
    assert_none("sched-core/src/lib.rs", |files| impurities(files, PURE));
}

#[test]
fn the_shim_has_no_circle() {
    assert_none("shim/src/lib.rs", circles);
}

#[test]
fn the_cli_has_no_circle() {
    assert_none("cli/src/main.rs", circles);
}

#[test]
fn the_benches_have_no_circle() {
    assert_none("benches/src/lib.rs", circles);
    // A program of several files is a crate of its own.
    for entry in checkout().join("benches/src/bin").read_dir().unwrap() {
        let root = entry.unwrap().path().join("main.rs");
        if root.exists() {
            assert_none(root.to_str().unwrap(), circles);
        }
    }
}
