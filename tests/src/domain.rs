//! A scheduling domain that belongs to one test.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};

use sched_core::Observed;
use serde::Deserialize;
use tempfile::TempDir;

use crate::wait::{patience, poll};
use crate::{Program, library};

/// One line of `XSCHED_REPORT`.
#[derive(Clone, Copy, Debug, Deserialize)]
pub struct Report {
    pub pid: u32,
    pub commands: u64,
    pub level: u8,
    pub holds: u64,
    pub held_seconds: f64,
}

/// A temporary folder with a domain, a report file and room for the test's own files.
pub struct Domain {
    scratch: TempDir,
}

impl Default for Domain {
    fn default() -> Self {
        Self::new()
    }
}

impl Domain {
    pub fn new() -> Self {
        Self { scratch: TempDir::with_prefix("xsched-test-").expect("a temporary folder") }
    }

    /// The folder for the test's own files.
    pub fn scratch(&self) -> &Path {
        self.scratch.path()
    }

    /// `XSCHED_DOMAIN`. It is missing until a program joins.
    pub fn path(&self) -> PathBuf {
        self.scratch().join("domain")
    }

    pub fn table(&self) -> PathBuf {
        self.path().join("xsched.table")
    }

    /// Makes `pid` the active process.
    #[track_caller]
    pub fn focus(&self, pid: u32) {
        let domain = sched_core::table::Domain::new(Some(&self.path()));
        sched_core::table::Admin::open(&domain).and_then(|admin| admin.focus(pid)).expect("it is a member");
    }

    /// `XSCHED_REPORT`.
    pub fn report_file(&self) -> PathBuf {
        self.scratch().join("report.jsonl")
    }

    /// A program that runs under the preload in this domain.
    pub fn program(&self, path: impl AsRef<OsStr>) -> Program {
        self.adopt(Program::new(path))
    }

    /// Puts `program` under the preload in this domain.
    pub fn adopt(&self, program: Program) -> Program {
        program
            .preloads([library()])
            .env("XSCHED_DOMAIN", self.path())
            .env("XSCHED_REPORT", self.report_file())
    }

    /// The live units that have had a queue. There are none while the table is missing or unusable.
    pub fn units(&self) -> Vec<Observed> {
        self.members().into_iter().filter(|unit| !unit.is_dormant).collect()
    }

    /// The same with the dormant ones, which only hold memory.
    pub fn members(&self) -> Vec<Observed> {
        sched_core::observe(&self.path()).unwrap_or_default()
    }

    /// The unit of `pid`, which must have one.
    #[track_caller]
    pub fn unit(&self, pid: u32) -> Observed {
        let units = self.units();
        *units.iter().find(|unit| unit.pid == pid).unwrap_or_else(|| panic!("no pid {pid} in {units:#?}"))
    }

    /// Waits until the live units are as `wanted`, and returns them.
    #[track_caller]
    pub fn wait_for_units(&self, what: &str, wanted: impl Fn(&[Observed]) -> bool) -> Vec<Observed> {
        let Some(units) = poll(patience(), || Some(self.units()).filter(|units| wanted(units))) else {
            panic!(
                "timed out waiting until {what}; the table shows {:#?}",
                sched_core::observe(&self.path())
            );
        };
        units
    }

    /// Waits until a unit of `pid` is as `wanted`, and returns it.
    #[track_caller]
    pub fn wait_for(&self, pid: u32, what: &str, wanted: impl Fn(&Observed) -> bool) -> Observed {
        let is_it = |unit: &Observed| unit.pid == pid && wanted(unit);
        let units = self.wait_for_units(&format!("pid {pid} is {what}"), |units| units.iter().any(is_it));
        units.into_iter().find(is_it).expect("the wait ended because there is one")
    }

    #[track_caller]
    pub fn wait_until_held(&self, pid: u32) -> Observed {
        self.wait_for(pid, "held", |unit| unit.held)
    }

    #[track_caller]
    pub fn wait_until_busy(&self, pid: u32) -> Observed {
        self.wait_for(pid, "busy", |unit| unit.busy)
    }

    /// The reports of all programs that have exited, oldest first.
    #[track_caller]
    pub fn reports(&self) -> Vec<Report> {
        let text = fs::read_to_string(self.report_file()).unwrap_or_default();
        let parse = |line| serde_json::from_str(line).unwrap_or_else(|why| panic!("report {line:?}: {why}"));
        text.lines().map(parse).collect()
    }

    /// The report of `pid`, which must have written exactly one.
    #[track_caller]
    pub fn report(&self, pid: u32) -> Report {
        let all = self.reports();
        match all.iter().filter(|report| report.pid == pid).collect::<Vec<_>>()[..] {
            [report] => *report,
            _ => panic!("expected one report from pid {pid} in {all:#?}"),
        }
    }

    /// The report of `pid`, which must show that its commands were scheduled.
    #[track_caller]
    pub fn assert_scheduled(&self, pid: u32) -> Report {
        let report = self.report(pid);
        assert!(report.commands > 0 && report.level > 0, "ran unscheduled: {report:?}");
        report
    }
}
