//! `xsched history`: the jobs that have ended.

mod jobs;
mod line;
mod read;
mod show;
mod since;

use anyhow::{Context, anyhow};
use jiff::{Timestamp, ZonedDateTime};
use sched_core::history::{Destination, lines};
use sched_core::model::time::MILLISECOND;
use sched_core::table::{Admin, LiveJob};

use self::jobs::Live;
use self::read::Reader;
use self::show::Format;
use crate::{domain, output, rules, settings, users};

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

/// The files, with the records that still wait in the domain's table, and the jobs that live there.
fn read(destination: &Destination) -> anyhow::Result<(Reader, Live)> {
    let admin = domain::open().unwrap_or_else(|why| {
        output::say(format_args!("{why:#}. So live jobs may be listed, and killed ones may be missing"));
        None
    });
    // A job may begin or end while the files are read, so this is asked before and after.
    let live = || {
        let began = |job: &LiveJob| Timestamp::from_millisecond((job.began / MILLISECOND).cast_signed()).ok();
        admin.iter().flat_map(Admin::jobs).filter_map(move |job| Some((job.job.id, began(&job)?)))
    };
    let mut jobs: Live = live().collect();
    let mut waiting = admin.as_ref().map(|admin| admin.ended(destination.key())).unwrap_or_default();
    if let Some(admin) = admin.as_ref().filter(|admin| admin.is_writable() && !waiting.is_empty())
        && destination.append(&waiting).is_ok()
    {
        waiting.drain(..).for_each(|record| admin.forget(record.unit));
    }
    let mut reader = Reader::default();
    reader.read_history(&destination.file())?;
    reader.read(lines(&waiting).as_bytes())?;
    jobs.extend(live());
    Ok((reader, jobs))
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
