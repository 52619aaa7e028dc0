//! `xsched set`, `pause`, `resume` and `focus`. Each returns once the change is in force.

use std::io::{self, ErrorKind};

use anyhow::{Context, anyhow};
use sched_core::model::{NEVER_RUNS, Policy, Request};
use sched_core::table::Admin;

use crate::settings::Hints;
use crate::stats::Value;
use crate::{domain, output, owner};

#[derive(clap::Args)]
pub struct Process {
    /// A process that `xsched ps` lists
    #[arg(value_parser = clap::value_parser!(u32).range(1..))]
    pid: u32,
}

#[derive(clap::Args)]
#[command(mut_group("Hints", |group| group.required(true)), override_usage = "xsched set <PID> <OPTION>...")]
pub struct Set {
    #[command(flatten)]
    process: Process,
    #[command(flatten)]
    hints: Hints,
}

pub fn set(Set { process, hints }: Set) -> anyhow::Result<()> {
    let (admin, request) = (process.admin()?, hints.request());
    admin.steer(process.pid, &request).map_err(with_advice)?;
    if request.cap.is_some_and(|cap| cap < 100) || request.priority == Some(NEVER_RUNS) {
        say_if_in_grace(&admin, process.pid);
    }
    if request.deadline.is_some_and(|deadline| deadline != 0) {
        say_unless_under(&admin, "deadline", "a deadline");
    }
    Ok(())
}

pub fn pause(process: Process, paused: bool) -> anyhow::Result<()> {
    let (admin, request) = (process.admin()?, Request { paused: Some(paused), ..Request::default() });
    admin.steer(process.pid, &request).map_err(with_advice)?;
    if paused {
        say_if_in_grace(&admin, process.pid);
    }
    Ok(())
}

pub fn focus(process: Process) -> anyhow::Result<()> {
    let admin = process.admin()?;
    admin.focus(process.pid).map_err(with_advice)?;
    say_unless_under(&admin, "AWF", "the focus");
    Ok(())
}

impl Process {
    fn admin(&self) -> anyhow::Result<Admin> {
        let directory = domain::current()?.directory;
        let admin = domain::open()?.with_context(|| {
            format!("process {} is not in the domain: nothing has run in {}", self.pid, directory.display())
        })?;
        guard(&admin, self.pid)?;
        Ok(admin)
    }
}

/// Refuses another user's process. A request that would fail anyway passes, so that it gets its own error.
pub fn guard(admin: &Admin, pid: u32) -> anyhow::Result<()> {
    if admin.is_writable() && admin.units().iter().any(|unit| unit.pid == pid) {
        owner::may_steer(owner::user(), pid)?;
    }
    Ok(())
}

fn with_advice(error: io::Error) -> anyhow::Error {
    match error.kind() {
        ErrorKind::NotFound => anyhow!("{error}. If it is a wrapper script, find its child in `xsched ps`"),
        _ => error.into(),
    }
}

fn say_if_in_grace(admin: &Admin, pid: u32) {
    if let Some(unit) = admin.units().iter().find(|unit| unit.pid == pid && unit.grace > 0) {
        let left = Value::Seconds(unit.grace);
        output::say(format_args!(
            "process {pid} has been told to end, so this counts only after its grace, in {left}"
        ));
    }
}

fn say_unless_under(admin: &Admin, policy: &str, what: &str) {
    let (in_force, _) = admin.policy();
    if Policy::named(policy) != Some(in_force) {
        output::say(format_args!(
            "{what} has no effect under the policy {}; see `xsched policy {policy}`",
            in_force.name()
        ));
    }
}
