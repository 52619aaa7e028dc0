//! Running the command, and reading what `xsched ps` says.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;

use serde_json::Value;
use xsched_tests::opencl::{C, LINK_TO_LOADER, echo_until_in_table, on_device, start_echo};
use xsched_tests::{Child, Domain, Outcome};

use super::xsched;
use crate::client::wait_for;

/// A program's name that needs every kind of escape, and how it must be shown.
const ODD_NAME: &[u8] = b"\x1b[2J\"\\\n\xff\xc3\xa9'";
pub const ODD_NAME_SHOWN: &str = r#"\x1b[2J"\\n\xffé'"#;

/// Runs the command with `words`, which must succeed in silence, and returns its output.
#[track_caller]
pub fn ask(domain: &Domain, words: &str) -> String {
    let outcome = xsched(domain).args(words.split(' ')).run();
    assert!(outcome.stderr.is_empty(), "{outcome}");
    outcome.assert_success().stdout.clone()
}

/// Runs the command with `words`, which must fail with `status` and say `why`.
#[track_caller]
pub fn refused(domain: &Domain, words: &str, status: i32, why: &str) -> Outcome {
    let outcome = xsched(domain).args(words.split(' ')).run();
    let is_as_wanted =
        outcome.status.code() == Some(status) && outcome.stderr.contains(why) && outcome.stdout.is_empty();
    assert!(is_as_wanted, "expected status {status} and {why:?} from {outcome}");
    outcome
}

#[track_caller]
pub fn rows(domain: &Domain, words: &str) -> Vec<Value> {
    serde_json::from_str(&ask(domain, words)).expect("an array")
}

/// The first row of `pid` in `xsched ps --json`.
#[track_caller]
pub fn row(domain: &Domain, pid: u32) -> Value {
    rows(domain, "ps --json").into_iter().find(|row| row["pid"] == pid).unwrap_or_default()
}

/// Whether `row` has every key of `wanted`, with the same value.
pub fn has(row: &Value, wanted: &Value) -> bool {
    wanted.as_object().expect("an object").iter().all(|(key, value)| row.get(key) == Some(value))
}

#[track_caller]
pub fn assert_row(domain: &Domain, pid: u32, wanted: Value) {
    let row = row(domain, pid);
    assert!(has(&row, &wanted), "expected {wanted} in {row:#}");
}

#[track_caller]
pub fn wait_row(domain: &Domain, pid: u32, wanted: Value) -> Value {
    wait_for(&wanted.to_string(), || row(domain, pid), |row| has(row, &wanted))
}

/// Starts a member of the domain whose name is shown as [`ODD_NAME_SHOWN`].
pub fn start_oddly_named(domain: &Domain) -> Child {
    let path = domain.scratch().join(OsStr::from_bytes(ODD_NAME));
    fs::rename(C::Echo.compile(domain, "echo", &[LINK_TO_LOADER]), &path).expect("any name will do");
    let mut echo = start_echo(&on_device(domain.program(path)));
    echo_until_in_table(domain, &mut echo);
    echo
}
