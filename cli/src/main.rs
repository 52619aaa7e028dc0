//! The `xsched` command. It reads and writes a domain's table, and needs no daemon.

mod container;
mod doctor;
mod domain;
mod grid;
mod interrupt;
mod library;
mod manual;
mod output;
mod owner;
mod policy;
mod profile;
mod ps;
mod queues;
mod run;
mod serve;
mod settings;
mod stats;
mod steer;
mod text;
mod timeline;
mod top;
mod trace;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand, ValueHint};

/// Run, see and steer programs that share a GPU.
#[derive(Parser)]
#[command(name = "xsched", version)]
struct Cli {
    /// The directory of the table to use [default: $XSCHED_DOMAIN, or /dev/shm/xsched-UID]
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
    /// Change the priority, share, cap or deadline of a running process
    Set(steer::Set),
    /// Keep a process off its devices until it is resumed
    Pause(steer::Process),
    /// Let a paused process use its devices again
    Resume(steer::Process),
    /// Make a process the active one, which goes first under the policy AWF
    Focus(steer::Process),
    /// Show or set the rule that decides who runs
    Policy(policy::Args),
    /// Share devices between users and containers
    #[command(subcommand)]
    Domain(domain::Command),
    /// Record who has each device, as a trace for Perfetto
    Trace(trace::Args),
    /// Serve the statistics to Prometheus, at /metrics
    Serve(serve::Args),
    /// Print a script that completes this command in a shell
    Completions(manual::Completions),
    /// Print the manual page, for `man -l -`
    Man,
    /// List drivers and devices, and measure the preemption level that works on each
    Doctor(doctor::Args),
    #[command(name = doctor::PROBE, hide = true)]
    DoctorProbe,
    /// Run a program, and show the device time of each of its kernels
    Profile(profile::Args),
}

/// These pass on the exit status of a program, so like `nice` they have 125 for every error of their own.
const WRAPPERS: [&str; 2] = ["run", "profile"];

impl Cli {
    fn run(self) -> anyhow::Result<ExitCode> {
        if let Some(directory) = self.domain {
            let directory = std::path::absolute(directory)?;
            // SAFETY: there is no other thread yet.
            unsafe { std::env::set_var(domain::VARIABLE, directory) };
        }
        match self.command {
            Command::Run(args) => run::run(args),
            Command::Ps(args) => ps::run(args).map(succeed),
            Command::Top => top::run().map(succeed),
            Command::Set(args) => steer::set(args).map(succeed),
            Command::Pause(process) => steer::pause(process, true).map(succeed),
            Command::Resume(process) => steer::pause(process, false).map(succeed),
            Command::Focus(process) => steer::focus(process).map(succeed),
            Command::Policy(args) => policy::run(args).map(succeed),
            Command::Domain(command) => domain::run(command).map(succeed),
            Command::Trace(args) => trace::run(args).map(succeed),
            Command::Serve(args) => serve::run(args).map(succeed),
            Command::Completions(args) => manual::completions(args).map(succeed),
            Command::Man => manual::man().map(succeed),
            Command::Doctor(args) => doctor::run(args).map(succeed),
            Command::DoctorProbe => doctor::probe::run().map(succeed),
            Command::Profile(args) => profile::run(args),
        }
    }
}

fn succeed((): ()) -> ExitCode {
    ExitCode::SUCCESS
}

/// The exit status for an error that would have the status `usual` in a subcommand that wraps no program.
fn fail(usual: u8) -> ExitCode {
    let matches = Cli::command().ignore_errors(true).try_get_matches().unwrap_or_default();
    matches.subcommand_name().filter(|name| WRAPPERS.contains(name)).map_or(usual, |_| 125).into()
}

fn main() -> ExitCode {
    output::end_on_closed_pipe();
    match Cli::try_parse().map(Cli::run) {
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
