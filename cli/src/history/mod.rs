//! `xsched history`: the jobs that have ended.

mod jobs;
mod line;
mod read;
mod show;
mod since;

use anyhow::{Context, anyhow};
use jiff::{Timestamp, ZonedDateTime};
use sched_core::history::Destination;

use self::jobs::Live;
use self::read::Reader;
use self::show::Format;
use crate::{output, rules, settings, users};

const VARIABLE: &str = "XSCHED_HISTORY";

#[derive(clap::Args)]
#[command(
    after_help = "It reads the history that XSCHED_HISTORY names, or else the machine's rules, or else the one in \
                        ~/.local/state/xsched."
)]
pub struct Args {
    /// Only jobs that have ended since then: 12h, 7d, yesterday, 18:00, 2026-03-14 or "2026-03-14 18:00"
    #[arg(long, value_name = "WHEN", allow_hyphen_values = true)]
    #[arg(value_parser = |text: &str| since::parse(text, &ZonedDateTime::now()))]
    since: Option<Timestamp>,
    /// Only the jobs of this user, by name or number
    #[arg(long, value_name = "USER", value_hint = clap::ValueHint::Username)]
    user: Option<String>,
    /// Add the jobs up
    #[arg(long, value_name = "WHAT", ignore_case = true)]
    by: Option<By>,
    /// Print an array of objects
    #[arg(long)]
    json: bool,
    /// Print comma-separated values, for a spreadsheet
    #[arg(long, conflicts_with = "json")]
    csv: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum By {
    User,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let uid = |name: &String| users::id(name).with_context(|| format!("there is no user {name:?}"));
    let (uid, destination) = (args.user.as_ref().map(uid).transpose()?, destination()?);
    let (reader, live) = read(&destination)?;
    point_out_unread(&reader, &destination);

    let mut jobs = jobs::ended(reader.into_units(), &live, Timestamp::now());
    jobs.retain(|it| {
        uid.is_none_or(|uid| it.job.uid == uid) && args.since.is_none_or(|since| it.end >= since)
    });
    let format = match args {
        Args { json: true, .. } => Format::Json,
        Args { csv: true, .. } => Format::Csv,
        _ => Format::Table,
    };
    match args.by {
        Some(By::User) => show::print(&jobs::by_user(&jobs), format),
        None => show::print(&jobs, format),
    }
}

fn destination() -> anyhow::Result<Destination> {
    let value = std::env::var_os(VARIABLE).unwrap_or_default();
    let settings = settings::parse(VARIABLE, &value).map_err(|why| anyhow!("{VARIABLE}={value:?}: {why}"))?;
    let by_rules = rules::current()?.and_then(|rules| rules.history);
    let why_none = match (&settings.history, &by_rules) {
        (Some(_), _) => "XSCHED_HISTORY is off",
        (None, Some(_)) => "the machine's rules have turned it off",
        (None, None) => "neither XSCHED_HISTORY nor HOME is set",
    };
    Destination::choose(settings.history.or(by_rules))
        .with_context(|| format!("there is no history: {why_none}"))
}

fn read(destination: &Destination) -> anyhow::Result<(Reader, Live)> {
    let mut reader = Reader::default();
    reader.read_history(&destination.file())?;
    Ok((reader, Live::new()))
}

fn point_out_unread(reader: &Reader, destination: &Destination) {
    let file = destination.file();
    for (count, why) in
        [(reader.damaged, "torn or damaged"), (reader.of_later_version, "from a later release of xsched")]
    {
        if count > 0 {
            let lines = if count == 1 { "line" } else { "lines" };
            output::say(format_args!("left out {count} {lines} of {}: {why}", file.display()));
        }
    }
}
