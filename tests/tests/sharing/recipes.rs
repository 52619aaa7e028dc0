//! The manual's recipe for systemd, as far as it can be tried without that running.

use std::fs;

use xsched_tests::{Domain, Program, find_program, skip};

use crate::MANUAL;

/// The manual's indented block that starts with `start`.
fn block(start: &str) -> String {
    let lines = MANUAL.lines().skip_while(|line| line.trim_start() != start);
    lines.map_while(|line| Some(format!("{}\n", line.strip_prefix("    ")?))).collect()
}

#[test]
fn systemd_accepts_the_service() {
    let Some(analyze) = find_program("systemd-analyze") else { skip!("systemd-analyze is not installed") };
    let domain = Domain::new();
    let unit = domain.scratch().join("serve.service");
    fs::write(&unit, block("[Service]").replace("/usr/local/bin/xsched", "/bin/true")).unwrap();
    let outcome = Program::new(analyze).arg("verify").arg(unit).run();
    assert!(!outcome.assert_success().stderr.contains("serve.service"), "{outcome}");
}
