//! The `xsched` command. It reads and writes a domain's table, and needs no daemon.

mod allowance;
mod columns;
mod command_line;
mod container;
mod doctor;
mod domain;
mod grid;
mod history;
mod http;
mod interrupt;
mod library;
mod manual;
mod output;
mod outsiders;
mod owner;
mod policy;
mod profile;
mod ps;
mod queues;
mod replace;
mod rules;
mod run;
mod serve;
mod settings;
mod setup;
mod share_domain;
mod stats;
mod steer;
mod steps;
mod target;
mod tenants;
mod text;
mod timeline;
mod top;
mod trace;
mod users;
mod webhook;
mod why;
mod xcli;
mod xserver;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand, ValueHint};

/// Run, see and steer programs that share a GPU.
#[derive(Parser)]
#[command(name = "xsched", version)]
struct Cli {
    /// The directory of the table to use [default: $XSCHED_DOMAIN, or that of /etc/xsched.toml, or /dev/shm/xsched-UID]
    #[arg(long, global = true, value_name = "DIR", value_hint = ValueHint::DirPath, display_order = 100)]
    domain: Option<PathBuf>,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Start a program under the scheduler
    Run(run::Args),
    /// List the processes on each device, and who holds up whom
    Ps(ps::Args),
    /// Show the processes live, with a timeline of who had each device
    #[command(after_help = top::KEYS_HELP)]
    Top,
    /// Say why a job is slow or stands still, and what to do about it
    Why(why::Args),
    /// List the jobs that have ended: whose they were, what they had, and who held them up
    History(history::Args),
    /// Change the priority, share, cap, memory limit, reserve, deadline or latency target of a running job or process
    Set(steer::Set),
    /// Keep a job or process off its devices until it is resumed
    Pause(steer::Whom),
    /// Move the device memory of a job or process to the host, and keep it there until it is resumed
    Swap(steer::Several),
    /// Let a paused or swapped job or process use its devices again
    Resume(steer::Several),
    /// Make a job or process the active one, which goes first under the policy AWF
    Focus(steer::Whom),
    /// Show or set the rule that decides who runs
    Policy(policy::Args),
    /// Make this machine a shared GPU server, or undo that
    Setup(setup::Args),
    /// Share devices between users and containers
    #[command(subcommand)]
    Domain(share_domain::Command),
    /// Record who has each device, as a trace for Perfetto
    Trace(trace::Args),
    /// Serve the statistics to Prometheus, at /metrics
    Serve(serve::Args),
    /// Admit Kubernetes pods, for the Helm chart in a cluster without MutatingAdmissionPolicy
    Webhook(webhook::Args),
    /// Print a script that completes this command in a shell
    Completions(manual::Completions),
    /// Print the manual page, for `man -l -`
    Man,
    /// List drivers and devices, and measure the preemption level that works on each
    Doctor(doctor::Args),
    #[command(name = doctor::PROBE, hide = true)]
    DoctorProbe,
    #[command(name = outsiders::nvml::PROBE, hide = true)]
    NvmlProbe,
    /// Run a program, and show the device time of each of its kernels
    Profile(profile::Args),
    /// Serve XSched's HTTP interface. Programs are scheduled with or without it
    Xserver(xserver::Args),
    /// List queues and give hints, as with XSched's client
    Xcli(xcli::Args),
}

/// These pass on the exit status of a program, so like `nice` they have 125 for every error of their own.
const WRAPPERS: [&str; 2] = ["run", "profile"];

/// Subcommands that are also names of this program.
const OTHER_NAMES: [&str; 2] = ["xserver", "xcli"];

/// The one of [`OTHER_NAMES`] under which this program was started.
fn other_name() -> Option<&'static str> {
    let path = std::env::args_os().next()?;
    OTHER_NAMES.into_iter().find(|name| Path::new(&path).file_name() == Some(name.as_ref()))
}

/// One of [`OTHER_NAMES`], as a command of its own.
fn under_own_name(name: &str) -> clap::Command {
    let whole = Cli::command();
    let part = whole.find_subcommand(name).cloned().unwrap_or_default();
    part.args(whole.get_arguments()).version(env!("CARGO_PKG_VERSION"))
}

impl Cli {
    fn read() -> Result<Self, clap::Error> {
        let Some(name) = other_name() else { return Self::try_parse() };
        let matches = under_own_name(name).try_get_matches()?;
        let command = match name {
            "xserver" => Command::Xserver(FromArgMatches::from_arg_matches(&matches)?),
            _ => Command::Xcli(FromArgMatches::from_arg_matches(&matches)?),
        };
        Ok(Self { domain: matches.get_one("domain").cloned(), command })
    }

    fn run(self) -> anyhow::Result<ExitCode> {
        let is_domain_given = self.domain.is_some();
        if let Some(directory) = self.domain {
            let directory =
                domain::meant_by(&directory, matches!(self.command, Command::Setup(_) | Command::Domain(_)))?;
            // SAFETY: there is no other thread yet.
            unsafe { std::env::set_var(domain::VARIABLE, directory) };
        }
        if self.command.needs_sound_rules() {
            rules::current()?;
        }
        match self.command {
            Command::Run(args) => run::run(args),
            Command::Ps(args) => ps::run(args).map(succeed),
            Command::Top => top::run().map(succeed),
            Command::Why(args) => why::run(args).map(succeed),
            Command::History(args) => history::run(args).map(succeed),
            Command::Set(args) => steer::set(args).map(succeed),
            Command::Pause(process) => steer::pause(process).map(succeed),
            Command::Swap(jobs) => steer::swap(jobs).map(succeed),
            Command::Resume(jobs) => steer::resume(jobs).map(succeed),
            Command::Focus(process) => steer::focus(process).map(succeed),
            Command::Policy(args) => policy::run(args).map(succeed),
            Command::Setup(args) => setup::run(args).map(succeed),
            Command::Domain(command) => share_domain::run(command).map(succeed),
            Command::Trace(args) => trace::run(args).map(succeed),
            Command::Serve(args) => serve::run(args).map(succeed),
            Command::Webhook(args) => webhook::run(args).map(succeed),
            Command::Completions(args) => manual::completions(args, Self::command()).map(succeed),
            Command::Man => manual::man(Self::command()).map(succeed),
            Command::Doctor(args) => doctor::run(args).map(succeed),
            Command::DoctorProbe => doctor::probe::run().map(succeed),
            Command::NvmlProbe => outsiders::nvml::run().map(succeed),
            Command::Profile(args) => profile::run(args),
            Command::Xserver(args) => xserver::run(args).map(succeed),
            Command::Xcli(args) => xcli::run(args, is_domain_given, under_own_name("xcli")),
        }
    }
}

impl Command {
    /// The others help to mend a machine whose rules are broken.
    fn needs_sound_rules(&self) -> bool {
        !matches!(
            self,
            Self::Setup(_) | Self::Doctor(_) | Self::DoctorProbe | Self::Completions(_) | Self::Man
        )
    }
}

fn succeed((): ()) -> ExitCode {
    ExitCode::SUCCESS
}

/// The exit status for an error that would have the status `usual` in a subcommand that wraps no program.
fn fail(usual: u8) -> ExitCode {
    let matches = Cli::command().ignore_errors(true).try_get_matches().unwrap_or_default();
    ExitCode::from(match other_name().or(matches.subcommand_name()) {
        Some(name) if WRAPPERS.contains(&name) => 125,
        // As in XSched.
        Some("xserver") => 1,
        _ => usual,
    })
}

fn main() -> ExitCode {
    output::end_on_closed_pipe();
    match Cli::read().map(Cli::run) {
        Ok(Ok(status)) => status,
        Ok(Err(error)) => {
            output::say(format_args!("{error:#}"));
            fail(1)
        }
        Err(help) if !help.use_stderr() => help.exit(),
        Err(misuse) => {
            // There is nowhere to report a failure.
            let _ = misuse.print();
            fail(2)
        }
    }
}
