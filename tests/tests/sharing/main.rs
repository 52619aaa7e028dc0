//! Domains that users, containers and pods share.

mod admission;
mod cluster;
mod containers;
mod groups;
mod gvisor;
mod jobs;
mod kubelet;
mod kubernetes;
mod kubernetes_guide;
mod machine;
mod node;
mod podman;
mod recipes;
mod rules;
mod runc;
mod setup;
mod webhook;

use std::path::{Path, PathBuf};

use xsched_tests::Outcome;

const MANUAL: &str = include_str!("../../../docs/sharing.md");

/// A file of the checkout's `deploy` folder.
fn deployed(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../deploy").join(name)
}

#[track_caller]
fn assert_refused(outcome: &Outcome, why: &str) {
    assert!(
        outcome.status.code() == Some(1) && outcome.stderr.contains(why),
        "expected {why:?} from {outcome}"
    );
}
