//! `xsched run`: becomes a program, with the library preloaded.

mod inherited;
mod job;
mod obstacles;
mod reserve;

use std::env;
use std::ffi::{OsStr, OsString};
use std::io::{self, ErrorKind};
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

use anyhow::{anyhow, ensure};
use clap::ValueHint;
use sched_core::model::Policy;
use sched_core::settings::ROWS;

use crate::{library, output, rules, settings};

pub const STATUS_HELP: &str = "The exit status is the program's, or 125 if xsched fails, 126 if the program \
                               cannot be run, and 127 if it is not found.";

#[derive(clap::Args)]
#[command(after_help = STATUS_HELP)]
pub struct Args {
    #[command(flatten)]
    hints: settings::Hints,
    /// Let a CUDA job's device memory be moved to the host while someone else needs the room
    #[arg(long)]
    swap: bool,
    #[arg(long, value_name = "NAME", hide_possible_values = true)]
    #[arg(value_parser = settings::PolicyName(Policy::name))]
    #[arg(help = settings::meaning(settings::POLICY))]
    policy: Option<Policy>,
    #[arg(long, value_parser = settings::name, help = settings::meaning(settings::NAME))]
    name: Option<String>,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_hint = ValueHint::CommandWithArguments)]
    command: Vec<OsString>,
}

/// Returns only if the program could not be started.
pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let policy = args.policy.map(|policy| (settings::POLICY, policy.name()));
    let flags: Vec<_> = args
        .hints
        .variables()
        .chain(args.swap.then_some((settings::SWAP, "1")))
        .chain(policy)
        .chain(args.name.as_deref().map(|name| (settings::NAME, name)))
        .collect();
    check_environment(&flags)?;
    let mut command = scheduled(&args.command)?;
    job::begin(&mut command, &args.command, &flags)?;
    let error = command.envs(flags).exec();
    Ok(not_started(&args.command[0], &error))
}

/// The command line `words` under the preload, and otherwise as if our parent had started it.
/// Warns if the preload cannot reach the program.
pub fn scheduled(words: &[OsString]) -> anyhow::Result<Command> {
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]).env("LD_PRELOAD", library::preload()?).envs(rules::variables()?);
    inherited::pass_on(&mut command);
    if let Some(warning) = obstacles::warning(&words[0]) {
        output::say(warning);
    }
    Ok(command)
}

/// Says why `program` did not start, and gives the exit status that a shell has for that.
pub fn not_started(program: &OsStr, error: &io::Error) -> ExitCode {
    let is_missing = error.kind() == ErrorKind::NotFound;
    match obstacles::find(program) {
        Some(_) if is_missing => {
            output::say(format_args!("cannot run {program:?}: its interpreter is missing"))
        }
        _ => output::say(format_args!("cannot run {program:?}: {error}")),
    }
    ExitCode::from(if is_missing { 127 } else { 126 })
}

/// Refuses a bad setting in the environment, unless `flags` replace it. The library could only warn of it.
pub fn check_environment(flags: &[(&str, &str)]) -> anyhow::Result<()> {
    let is_replaced = |names: &[&str]| flags.iter().any(|(name, _)| names.contains(name));
    let inherited = ROWS.iter().filter(|row| !is_replaced(row.names)).flat_map(|row| row.names);
    for (name, value) in inherited.filter_map(|name| Some((name, env::var_os(name)?))) {
        let parsed = settings::parse(name, &value).map_err(|advice| anyhow!("{name}={value:?}: {advice}"))?;
        if let Some(domain) = parsed.domain {
            // Its existence and its type are read in one call, since another program may be making it now.
            ensure!(
                domain.metadata().ok().is_none_or(|found| found.is_dir()),
                "the domain {domain:?} is not a directory"
            );
        }
    }
    Ok(())
}
