//! `xsched ps`: a row for each process and device.

use std::thread;
use std::time::Duration;

use anstyle::{AnsiColor, Style};
use anyhow::Context;
use clap::builder::{PossibleValue, PossibleValuesParser};
use sched_core::model::{QueueState, State};
use sched_core::table::Admin;
use serde::Serialize;

use crate::grid::Grid;
use crate::queues::{self, Queue};
use crate::stats::{self, Row, Stat, Value};
use crate::{domain, output};

/// How long a process with no rival is watched before its queues are listed. It tracks them only when watched.
const WATCH_TIME: Duration = Duration::from_millis(100);

const USUAL: &[Stat] = {
    use stats::*;
    &[
        PID,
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
        WORKLOAD,
        COMMAND,
    ]
};
const BESIDE_QUEUES: &[Stat] = {
    use stats::*;
    &[PID, PROGRAM, WORKLOAD, DEVICE, QUEUE_GROUP, PRIORITY, STATE, HELD_BY]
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
}

#[derive(Serialize)]
struct Listed {
    #[serde(flatten)]
    row: Row,
    #[serde(skip_serializing_if = "Option::is_none")]
    queues: Option<Vec<Queue>>,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let listed = domain::open()?.map_or(Ok(Vec::new()), |admin| list(&admin, args.queues))?;
    if args.json { output::print_json(&listed) } else { output::print(grid(&args, &listed)) }
}

fn list(admin: &Admin, with_queues: bool) -> anyhow::Result<Vec<Listed>> {
    if with_queues && !admin.units().is_empty() {
        admin.watch();
        thread::sleep(WATCH_TIME);
        admin.ask_for_queues().context("cannot ask the processes for their queues")?;
    }
    let listed = |row: Row| {
        let queues = with_queues.then(|| admin.queues(&row.unit).into_iter().map(Queue).collect());
        Listed { row, queues }
    };
    Ok(stats::rows(admin).into_iter().map(listed).collect())
}

fn columns(args: &Args, listed: &[Listed]) -> Vec<&'static Stat> {
    let suits = |stat: &&Stat| stat.suits(listed.iter().map(|it| &it.row));
    let named = |name: &String| stats::ALL.iter().find(|stat| key(stat).matches(name, true));
    match args {
        Args { long: true, .. } => {
            stats::ALL.iter().filter(|stat| stat.key != stats::COMMAND.key).chain([&stats::COMMAND]).collect()
        }
        Args { output, .. } if !output.is_empty() => output.iter().filter_map(named).collect(),
        Args { queues: true, .. } => BESIDE_QUEUES.iter().filter(suits).collect(),
        _ => USUAL.iter().filter(suits).collect(),
    }
}

fn grid(args: &Args, listed: &[Listed]) -> Grid {
    let (of_row, of_queue) = (columns(args, listed), if args.queues { queues::ALL } else { &[] });
    let mut lines = Vec::new();
    for Listed { row, queues } in listed {
        let queues = queues.as_deref().unwrap_or_default();
        // A process with no queue still has a line.
        for index in 0..queues.len().max(1) {
            let read = |stat: &Stat<QueueState>| queues.get(index).map_or(Value::Null, |q| (stat.read)(&q.0));
            let values = of_row.iter().map(|stat| (stat.read)(row)).chain(of_queue.iter().map(read));
            lines.push((style(row.unit.state), values.collect::<Vec<_>>()));
        }
    }
    let headings = of_row.iter().map(|stat| stat.heading).chain(of_queue.iter().map(|stat| stat.heading));
    let is_numbers = |column: usize| lines.iter().any(|(_, values)| values[column].is_number());
    let mut grid = Grid::new(headings.enumerate().map(|(column, heading)| (heading, is_numbers(column))));
    lines.into_iter().for_each(|(style, values)| grid.push(style, values));
    grid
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
    format!("Keys, and their headings:\n{}\nFor each queue:\n{}", entries(stats::ALL), entries(queues::ALL))
}
