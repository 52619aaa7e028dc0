//! `xsched ps`: a row for each process and device.

use std::collections::HashSet;
use std::thread;
use std::time::Duration;

use anstyle::{AnsiColor, Style};
use anyhow::{Context, bail};
use clap::builder::{PossibleValue, PossibleValuesParser};
use sched_core::model::{QueueState, State};
use sched_core::table::Admin;
use serde::Serialize;
use unicode_width::UnicodeWidthStr;

use crate::grid::{GAP, Grid};
use crate::outsiders::{self, Lookout, Survey};
use crate::queues::{self, Queue};
use crate::stats::{self, Row, Stat, Value};
use crate::tenants::{self, Tenant};
use crate::{columns, domain, output, rules, steps};

/// How long a process with no rival is watched before its queues are listed. It tracks them only when watched.
const WATCH_TIME: Duration = Duration::from_millis(100);
/// How long `--outsiders` waits for NVML. It has nothing else to show.
const LONG_PATIENCE: Duration = Duration::from_secs(10);

const USUAL: &[Stat] = {
    use stats::*;
    &[
        PID,
        USER,
        JOB,
        DEVICE,
        QUEUE_GROUP,
        PRIORITY,
        STATE,
        GRACE,
        HELD_BY,
        LEVEL,
        COMMANDS,
        DEVICE_SECONDS,
        HELD_SECONDS,
        MEMORY,
        SWAPPED,
        UNMOVABLE,
        JOB_MEMORY,
        PEAK,
        LIMIT,
        RESERVE,
        STEP_P50,
        STEP_P99,
        TARGET,
        ALONE,
        BOUND,
        SLACK,
        GIVEN,
        STEP_WAIT,
        STEP_WAIT_JOB,
        WORKLOAD,
        COMMAND,
    ]
};
const BESIDE_QUEUES: &[Stat] = {
    use stats::*;
    &[PID, PROGRAM, WORKLOAD, DEVICE, QUEUE_GROUP, PRIORITY, STATE, HELD_BY]
};
const OF_STEPS: &[Stat] = {
    use stats::*;
    &[STEPS, STEP_P50, STEP_P99, STEP_WAIT, STEP_WAIT_JOB, STEP_WAIT_REASON]
};

#[derive(clap::Args)]
#[command(after_long_help = glossary())]
pub struct Args {
    /// Print an array with every statistic of every row
    #[arg(long)]
    json: bool,
    /// Show each queue: its pending commands, and what it waits for
    #[arg(long)]
    queues: bool,
    /// Show these columns, by key or heading in any letter case, such as pid,PRI,command
    #[arg(short, long, value_name = "KEYS", value_delimiter = ',', conflicts_with = "json")]
    #[arg(value_parser = PossibleValuesParser::new(stats::ALL.iter().map(key)), hide_possible_values = true)]
    #[arg(ignore_case = true)]
    output: Vec<String>,
    /// Show every column
    #[arg(short, long, conflicts_with_all = ["json", "output"])]
    long: bool,
    /// List only the processes that use an NVIDIA GPU from outside the domain
    #[arg(long, conflicts_with_all = ["queues", "output", "long"])]
    outsiders: bool,
    /// List memory by job and device instead, with the reserves of jobs that have no process there
    #[arg(long, conflicts_with_all = ["queues", "output", "long", "outsiders"])]
    memory: bool,
}

impl Args {
    fn is_usual_table(&self) -> bool {
        !self.json && !self.long && !self.queues && self.output.is_empty()
    }

    /// The columns, of which some may turn out to be empty. JSON has them all.
    fn columns(&self) -> Vec<&'static Stat> {
        let named = |name: &String| stats::ALL.iter().find(|stat| key(stat).matches(name, true));
        match self {
            Self { long: true, .. } | Self { json: true, .. } => stats::ALL
                .iter()
                .filter(|stat| stat.key != stats::COMMAND.key)
                .chain([&stats::COMMAND])
                .collect(),
            Self { output, .. } if !output.is_empty() => output.iter().filter_map(named).collect(),
            Self { queues: true, .. } => BESIDE_QUEUES.iter().collect(),
            _ => USUAL.iter().collect(),
        }
    }

    fn shows_any(&self, stats: &[Stat]) -> bool {
        self.columns().iter().any(|column| column.is_among(stats))
    }
}

#[derive(Serialize)]
struct Listed<'a> {
    #[serde(flatten)]
    row: &'a Row,
    #[serde(skip_serializing_if = "Option::is_none")]
    queues: Option<Vec<Queue>>,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    if args.is_usual_table() {
        rules::warn_of_unknown_names()?;
    }
    let admin = domain::open()?;
    let rows = || admin.as_ref().map(stats::rows).unwrap_or_default();
    if args.outsiders {
        return list_outsiders(rows, args.json);
    }
    let tenants = |rows: &[Row]| admin.as_ref().map(|admin| tenants::all(admin, rows)).unwrap_or_default();
    if args.memory {
        let all = tenants(&rows());
        return if args.json {
            output::print_json(&all)
        } else {
            output::print(tenants::table(&all, tenants::columns(&all, output::width())))
        };
    }
    let wants_outsiders = args.is_usual_table() || args.shows_any(&[stats::OUTSIDERS]);
    let mut lookout = if wants_outsiders { Lookout::start() } else { Lookout::default() };
    admin.as_ref().map_or(Ok(()), |admin| ask_members(admin, &args))?;
    let rows = lookout.look(outsiders::PATIENCE, rows);
    lookout.survey.warning().inspect(|warning| output::say(warning));

    let asked = admin.as_ref().filter(|_| args.queues);
    let queues = |row: &Row| asked.map(|admin| admin.queues(&row.unit).into_iter().map(Queue).collect());
    let listed: Vec<_> = rows.iter().map(|row| Listed { row, queues: queues(row) }).collect();
    if args.json {
        return output::print_json(&listed);
    }
    output::print(grid(&args, &rows, &listed, output::width()))?;
    if !args.is_usual_table() {
        return Ok(());
    }
    output::print(unreachable_targets(&rows))?;
    let absent: Vec<_> = tenants(&rows).into_iter().filter(Tenant::is_absent).collect();
    if !absent.is_empty() {
        let table = tenants::table(&absent, tenants::OF_ABSENT.iter().collect());
        output::print(format_args!("\nReserved, with no process on the device:\n{table}"))?;
    }
    match lookout.survey.outsiders() {
        [] => Ok(()),
        found => {
            output::print(format_args!("\nOutside the domain:\n{}", outsiders::table(found, output::width())))
        }
    }
}

/// What follows the table: a line for each job that cannot keep its latency target.
fn unreachable_targets(rows: &[Row]) -> String {
    let mut jobs = HashSet::new();
    let missing = rows.iter().filter(|row| row.is_unreachable() && jobs.insert(row.job.id));
    let line = |Row { job, unit, .. }: &Row| {
        format!(
            "{} cannot keep its target of {} even alone, so it has plain priority.\n",
            job.name, unit.latency
        )
    };
    let lines: String = missing.map(line).collect();
    if lines.is_empty() { lines } else { format!("\n{lines}") }
}

fn list_outsiders(rows: impl FnOnce() -> Vec<Row>, as_json: bool) -> anyhow::Result<()> {
    let mut lookout = Lookout::start();
    lookout.look(LONG_PATIENCE, rows);
    match lookout.survey {
        Survey::Known(_, found) if as_json => output::print_json(&found),
        Survey::Known(_, found) => output::print(outsiders::table(&found, output::width())),
        Survey::Refused(why) | Survey::Failed(why) => bail!("cannot list the outsiders: {why}"),
        Survey::Unknown => {
            bail!(
                "cannot list the outsiders: {} of NVIDIA's driver cannot be loaded",
                outsiders::nvml::LIBRARY
            )
        }
    }
}

/// Has them publish what they keep only on request.
fn ask_members(admin: &Admin, args: &Args) -> anyhow::Result<()> {
    if args.shows_any(OF_STEPS) {
        steps::ask_briefly(admin);
    }
    if args.queues && !admin.units().is_empty() {
        admin.watch();
        thread::sleep(WATCH_TIME);
        admin.ask_for_queues().context("cannot ask the processes for their queues")?;
    }
    Ok(())
}

/// Those of `all` that fit before the command line, and then that.
fn fitting(all: &[&'static Stat], rows: &[Row], edge: usize) -> Vec<&'static Stat> {
    let width = |stat: &Stat| {
        rows.iter().map(|row| columns::cell(stat, row).width()).fold(stat.heading.len(), usize::max) + GAP
    };
    let before = all.iter().filter(|stat| stat.key != stats::COMMAND.key);
    let mut kept = before.map(|stat| (*stat, width(stat))).collect();
    columns::narrow(&mut kept, rows, edge);
    kept.into_iter().map(|(stat, _)| stat).chain([&stats::COMMAND]).collect()
}

fn grid(args: &Args, rows: &[Row], listed: &[Listed], width: Option<usize>) -> Grid {
    let (mut of_row, of_queue) = (args.columns(), if args.queues { queues::ALL } else { &[] });
    if !args.long && args.output.is_empty() {
        of_row.retain(|stat| stat.suits(rows.iter()));
    }
    let edge = width.filter(|_| args.is_usual_table());
    if let Some(edge) = edge {
        of_row = fitting(&of_row, rows, edge);
    }
    let mut lines = Vec::new();
    for Listed { row, queues } in listed {
        let queues = queues.as_deref().unwrap_or_default();
        let of_process = |stat: &&Stat| match (stat.read)(row) {
            Value::Text(_) if edge.is_some() => Value::Text(columns::cell(stat, row)),
            value => value,
        };
        // A process with no queue still has a line.
        for index in 0..queues.len().max(1) {
            let read = |stat: &Stat<QueueState>| queues.get(index).map_or(Value::Null, |q| (stat.read)(&q.0));
            let values = of_row.iter().map(of_process).chain(of_queue.iter().map(read));
            lines.push((style(row.styled_as()), values.collect::<Vec<_>>()));
        }
    }
    let headings = of_row.iter().map(|stat| stat.heading).chain(of_queue.iter().map(|stat| stat.heading));
    let is_numbers = |column: usize| lines.iter().any(|(_, values)| values[column].is_number());
    let mut grid =
        Grid::new(headings.enumerate().map(|(column, heading)| (heading, is_numbers(column)))).cut_at(width);
    lines.into_iter().for_each(|(style, values)| grid.push(style, values));
    let ends_in_commands = !args.queues && of_row.last().is_some_and(|stat| stat.key == stats::COMMAND.key);
    if ends_in_commands { grid.ending_in_commands() } else { grid }
}

fn style(state: State) -> Style {
    match state {
        State::Idle => Style::new(),
        State::Running => AnsiColor::Green.on_default(),
        State::Yielding => AnsiColor::Yellow.on_default(),
        State::Held => AnsiColor::Red.on_default(),
        State::Paused => AnsiColor::Magenta.on_default(),
    }
}

fn key(stat: &Stat) -> PossibleValue {
    PossibleValue::new(stat.key).alias(stat.heading).help(stat.meaning())
}

fn glossary() -> String {
    fn entries<T>(stats: &[Stat<T>]) -> String {
        stats
            .iter()
            .map(|stat| format!("  {} ({})\n      {}\n", stat.key, stat.heading, stat.meaning()))
            .collect()
    }
    format!(
        "Keys, and their headings:\n{}\nFor each queue:\n{}\nFor each job and device, with --memory:\n{}\nFor each outsider:\n{}",
        entries(stats::ALL),
        entries(queues::ALL),
        entries(tenants::ALL),
        entries(outsiders::ALL)
    )
}

#[cfg(test)]
mod tests {
    use sched_core::model::{Giving, Latency};
    use sched_core::table::Cause;

    use super::*;
    use crate::stats::latency::fixture::aim;
    use crate::timeline::fixture::{GPU, row};

    /// A server with this pid, and a job beneath it.
    fn pair(pid: u32, latency: Latency, giving: Giving) -> [Row; 2] {
        let mut rows = [row(pid, GPU, 10, "python serve.py"), row(pid + 1, GPU, 0, "python train.py")];
        aim(&mut rows[0], latency, giving);
        (rows[1].unit.state, rows[1].unit.held_by) = (State::Yielding, Some(Cause::Process(pid)));
        for row in &mut rows {
            (row.unit.memory.held, row.job_memory.held, row.job_memory.peak) = (3 << 29, 3 << 29, 3 << 29);
        }
        rows
    }

    /// The usual table, with one blank between words.
    fn lines(rows: &[Row], width: Option<usize>) -> Vec<String> {
        let args =
            Args { json: false, queues: false, output: vec![], long: false, outsiders: false, memory: false };
        let listed: Vec<_> = rows.iter().map(|row| Listed { row, queues: None }).collect();
        let text = anstream::adapter::strip_str(&grid(&args, rows, &listed, width).to_string()).to_string();
        text.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect()
    }

    #[test]
    fn only_a_target_brings_its_columns() {
        for (latency, wanted) in [
            (Latency::Off, "P99 WAIT COMMAND"),
            (Latency::Within(30_000), "P99 TARGET SLACK GIVEN WAIT COMMAND"),
            (Latency::Times(150), "P99 TARGET ALONE BOUND SLACK GIVEN WAIT COMMAND"),
        ] {
            let lines = lines(&pair(4107, latency, Giving::Lends), None);
            assert!(lines[0].ends_with(wanted), "{lines:#?}");
        }
    }

    #[test]
    fn eighty_columns_keep_the_target_beside_the_p99() {
        assert_eq!(
            lines(&pair(4107, Latency::Within(30_000), Giving::Lends), Some(80)),
            [
                "PID JOB PRI STATE BY MEM P99 TARGET SLACK COMMAND",
                "4107 serve.py 10 lending - 1.5G 29ms 30ms lends python serve.py",
                "4108 train.py 0 yielding 4107 1.5G - - - python train.py",
            ]
        );
        let widest = lines(&pair(4_000_000, Latency::Times(125), Giving::Unreachable), Some(80));
        assert!(widest[1].ends_with("29ms 1.25x 25ms unreachable python serve.py"), "{widest:#?}");
    }

    #[test]
    fn a_job_that_cannot_keep_its_target_is_named_once() {
        for giving in Giving::ALL {
            let [server, other] = pair(7, Latency::Within(3500), giving);
            let said = "\nserve.py cannot keep its target of 3.5ms even alone, so it has plain priority.\n";
            let wanted = if giving == Giving::Unreachable { said } else { "" };
            assert_eq!(unreachable_targets(&[server.clone(), server, other]), wanted);
        }
    }
}
