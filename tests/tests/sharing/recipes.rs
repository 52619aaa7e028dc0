//! The manual's recipes for Slurm and systemd, as far as they can be tried without either running.

use std::fs;

use sched_core::settings::Settings;
use xsched_tests::{Domain, Program, find_program, skip};

use crate::MANUAL;

/// The manual's indented block that starts with `start`.
fn block(start: &str) -> String {
    let lines = MANUAL.lines().skip_while(|line| line.trim_start() != start);
    lines.map_while(|line| Some(format!("{}\n", line.strip_prefix("    ")?))).collect()
}

#[test]
fn the_task_prolog_exports_valid_settings_and_keeps_other_preloads() {
    let prolog = Program::new("sh").args(["-c", &block("#!/bin/sh")]).preloads(["libm.so.6"]);
    let outcome = prolog.env("SLURM_JOB_ID", "42").env("SLURM_JOB_PARTITION", "scavenger").run();
    let exported =
        |name: &str| outcome.stdout.lines().find_map(|line| line.strip_prefix(&format!("export {name}=")));
    let (settings, warnings) = Settings::parse(|name| exported(name).map(Into::into));
    assert_eq!((settings.priority, &*settings.name, warnings), (Some(-10), "job_42", vec![]));
    assert_eq!(exported("LD_PRELOAD"), Some("libm.so.6:/var/lib/xsched/lib/libxsched.so"));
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
