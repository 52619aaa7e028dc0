//! `xsched profile`: runs a program, and adds up the kernel times that its processes leave in a file.

mod child;
mod destination;
mod kernels;

use std::ffi::OsString;
use std::fs;
use std::path::PathBuf;
use std::process::ExitCode;

use anstyle::Style;
use anyhow::{Context, ensure};
use clap::ValueHint;
use destination::Destination;
use kernels::Kernel;
use sched_core::model::duration::Shown;
use sched_core::settings::Settings;

use crate::grid::Grid;
use crate::run;

#[derive(clap::Args)]
#[command(after_help = run::STATUS_HELP)]
pub struct Args {
    /// Write JSON instead of a table
    #[arg(long)]
    json: bool,
    /// Write to this file instead of standard error, or - for standard output
    #[arg(short, long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    output: Option<PathBuf>,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_hint = ValueHint::CommandWithArguments)]
    command: Vec<OsString>,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    ensure!(!Settings::is_disabled(), "XSCHED_DISABLE is on, so no kernel would be seen. Unset it");
    run::check_environment(&[])?;
    let mut command = run::scheduled(&args.command)?;
    let destination = Destination::new(args.output)?;
    let totals =
        tempfile::NamedTempFile::with_prefix("xsched-profile-").context("cannot make a temporary file")?;

    command.env("XSCHED_PROFILE", totals.path());
    let status = match child::run(command) {
        Ok(status) => status,
        Err(why) => return Ok(run::not_started(&args.command[0], &why)),
    };

    let lines = fs::read(totals.path()).context("cannot read the program's totals")?;
    drop(totals);
    let kernels = kernels::add_up(&lines);
    let text = if args.json {
        serde_json::to_string_pretty(&kernels)? + "\n"
    } else {
        table(&kernels, status.code().is_none(), destination.width())
    };
    destination.write(&text)?;
    Ok(child::end_alike(status))
}

fn table(kernels: &[Kernel], was_killed: bool, edge: Option<usize>) -> String {
    let numbers = ["SHARE", "COUNT", "TOTAL", "MEAN", "LONGEST"].map(|heading| (heading, true));
    let mut grid = Grid::new(numbers.into_iter().chain([("KERNEL", false)])).cut_at(edge);
    let whole: f64 = kernels.iter().map(|kernel| kernel.total_seconds).sum();
    for kernel in kernels {
        let share = format!("{:.1}%", 100.0 * kernel.total_seconds / whole.max(f64::MIN_POSITIVE));
        let times = [Some(kernel.total_seconds), kernel.mean_seconds, kernel.longest_seconds].map(time);
        let cells = [share, kernel.count.to_string()].into_iter().chain(times).chain([kernel.name.clone()]);
        grid.push(Style::new(), cells);
    }
    let mut text = match kernels {
        [] => "No CUDA or OpenCL kernel was seen.\n".into(),
        _ => grid.to_string(),
    };
    let untimed: u64 = kernels.iter().map(|kernel| kernel.untimed).sum();
    if untimed > 0 {
        text += &format!("Launches that are counted but could not be timed: {untimed}.\n");
    }
    if was_killed {
        text += "A signal ended the program, so its last kernels may be missing.\n";
    }
    text
}

fn time(seconds: Option<f64>) -> String {
    seconds.map_or("-".into(), |seconds| format!("{:.3}", Shown::seconds(seconds)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_table_has_the_longest_total_first_and_says_what_it_lacks() {
        let kernels = kernels::add_up(
            br#"{"name":"a\u001b[2J","count":2,"untimed":0,"total_seconds":0.0005,"longest_seconds":0.0004}
{"name":"stuck","count":1,"untimed":1,"total_seconds":0,"longest_seconds":0}
{"name":"_Z3addPfi","count":4,"untimed":1,"total_seconds":0.0015,"longest_seconds":0.001}"#,
        );
        let shown = anstream::adapter::strip_str(&table(&kernels, true, None)).to_string();
        let wanted = r"SHARE  COUNT      TOTAL       MEAN    LONGEST  KERNEL
75.0%      4    1.500ms  500.000us    1.000ms  add(float*, int)
25.0%      2  500.000us  250.000us  400.000us  a\x1b[2J
 0.0%      1    0.000ns          -          -  stuck
Launches that are counted but could not be timed: 2.
A signal ended the program, so its last kernels may be missing.
";
        assert_eq!(shown, wanted);
    }
}
