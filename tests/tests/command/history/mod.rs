//! `xsched history`, and what programs leave for it.

mod listing;
mod recording;

use std::path::PathBuf;

use serde_json::Value;
use xsched_tests::{Domain, Program};

use crate::xsched;

fn file(domain: &Domain) -> PathBuf {
    domain.scratch().join("history.jsonl")
}

fn history(domain: &Domain) -> Program {
    xsched(domain).env("XSCHED_HISTORY", file(domain)).env("TZ", "UTC0").arg("history")
}

#[track_caller]
fn rows(command: &Program) -> Vec<Value> {
    serde_json::from_str(&command.clone().arg("--json").run().assert_success().stdout).unwrap()
}

/// The text under `key` in each row.
#[track_caller]
fn column(command: &Program, key: &str) -> Vec<String> {
    rows(command).iter().map(|row| row[key].as_str().unwrap().to_owned()).collect()
}
