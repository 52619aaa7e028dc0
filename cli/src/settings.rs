//! Flags that stand for settings. The library's own table checks their values, and supplies their help.

use std::ffi::OsStr;

use anyhow::ensure;
use clap::Arg;
use clap::builder::{PossibleValue, TypedValueParser};
use sched_core::model::{LONGEST_NAME, Named, Policy, Request, Size};
use sched_core::settings::{ROWS, Settings};

const PRIORITY: &str = "XSCHED_PRIORITY";
const SHARE: &str = "XSCHED_SHARE";
const CAP: &str = "XSCHED_CAP";
const MEMORY: &str = "XSCHED_MEMORY";
pub const RESERVE: &str = "XSCHED_RESERVE";
const DEADLINE: &str = "XSCHED_DEADLINE";
const LATENCY: &str = "XSCHED_LATENCY";
pub const SWAP: &str = "XSCHED_SWAP";
pub const NAME: &str = "XSCHED_NAME";
pub const POLICY: &str = "XSCHED_POLICY";

/// What can be said of one process, at its start or later.
#[derive(clap::Args, Debug, Default)]
#[command(about = None, long_about = None)]
#[command(mut_arg("priority", |arg| flag(arg, PRIORITY)), mut_arg("share", |arg| flag(arg, SHARE)))]
#[command(mut_arg("cap", |arg| flag(arg, CAP)), mut_arg("latency", |arg| flag(arg, LATENCY)))]
#[command(mut_arg("memory", |arg| flag(arg, MEMORY)), mut_arg("reserve", |arg| flag(arg, RESERVE)))]
pub struct Hints {
    #[arg(short, long, value_name = "N")]
    priority: Option<String>,
    #[arg(long, value_name = "N")]
    share: Option<String>,
    #[arg(long, value_name = "PERCENT")]
    cap: Option<String>,
    #[arg(long, value_name = "SIZE", allow_hyphen_values = true)]
    memory: Option<String>,
    #[arg(long, value_name = "SIZE", allow_hyphen_values = true)]
    reserve: Option<String>,
    #[arg(long, value_name = "DURATION", value_parser = deadline, allow_hyphen_values = true)]
    #[arg(help = format!("{}: such as 20ms, or none", meaning(DEADLINE)))]
    deadline: Option<String>,
    #[arg(long, value_name = "TARGET", allow_hyphen_values = true)]
    latency: Option<String>,
}

impl Hints {
    /// The environment variables that say the same. An empty value is an unset one to the library.
    pub fn variables(&self) -> impl Iterator<Item = (&'static str, &str)> {
        let Self { priority, share, cap, memory, reserve, deadline, latency } = self;
        [
            (PRIORITY, priority),
            (SHARE, share),
            (CAP, cap),
            (MEMORY, memory),
            (RESERVE, reserve),
            (DEADLINE, deadline),
            (LATENCY, latency),
        ]
        .into_iter()
        .filter_map(|(name, value)| Some((name, value.as_deref()?)))
    }

    /// The same, for a running process.
    pub fn request(&self) -> Request {
        let lookup = |wanted: &str| self.variables().find(|(name, _)| *name == wanted);
        let (settings, _) = Settings::parse(|name| lookup(name).map(|(_, value)| value.into()));
        Request {
            priority: settings.priority,
            deadline: lookup(DEADLINE).map(|_| settings.deadline),
            latency: lookup(LATENCY).map(|_| settings.latency),
            ..settings.named().into()
        }
    }
}

/// Refuses a reserve that the limit would keep the job from using. Bytes and a percentage pass: only a device tells.
pub fn check_sizes(Named { memory, reserve, .. }: Named) -> anyhow::Result<()> {
    let (limit, reserve) = (memory.unwrap_or(Size::WHOLE), reserve.unwrap_or(Size::NOTHING));
    ensure!(
        reserve.exceeds(limit) != Some(true),
        "the reserve of {reserve} is over the memory limit of {limit}: lower --reserve, or raise --memory"
    );
    Ok(())
}

/// The settings with only `variable` given, or advice such as "give a whole number from 1 to 3".
pub fn parse(variable: &str, value: &OsStr) -> Result<Settings, String> {
    let (settings, warnings) = Settings::parse(|name| (name == variable).then(|| value.into()));
    let Some(warning) = warnings.first() else { return Ok(settings) };
    // The library carries on with a default, and its warning says so. The command does not.
    let advice = warning.rsplit_once(": give ").and_then(|(_, rest)| rest.rsplit_once(". Using "));
    Err(advice.map_or_else(|| warning.clone(), |(valid, _)| format!("give {valid}")))
}

/// The value parser for a policy. It takes any name, and offers help and completions those that its function gives.
#[derive(Clone)]
pub struct PolicyName(pub fn(Policy) -> &'static str);

impl TypedValueParser for PolicyName {
    type Value = Policy;

    fn parse_ref(
        &self,
        command: &clap::Command,
        arg: Option<&Arg>,
        value: &OsStr,
    ) -> Result<Policy, clap::Error> {
        policy.parse_ref(command, arg, value)
    }

    fn possible_values(&self) -> Option<Box<dyn Iterator<Item = PossibleValue> + '_>> {
        Some(Box::new(Policy::all().map(|policy| PossibleValue::new(self.0(policy)).help(policy.about()))))
    }
}

fn policy(name: &str) -> Result<Policy, String> {
    Ok(given(POLICY, name)?.policy.unwrap_or_default())
}

/// What the table says of `variable`, as a line of help.
pub fn meaning(variable: &str) -> &'static str {
    let row = ROWS.iter().find(|row| row.names.contains(&variable));
    row.map_or("", |row| row.meaning.trim().trim_end_matches('.'))
}

/// An empty variable is an unset one, but an empty flag is a mistake.
pub fn given(variable: &str, value: &str) -> Result<Settings, String> {
    parse(variable, if value.trim_ascii().is_empty() { "?" } else { value }.as_ref())
}

fn flag(arg: Arg, variable: &'static str) -> Arg {
    arg.help(meaning(variable))
        .allow_negative_numbers(true)
        .value_parser(move |value: &str| given(variable, value).map(|_| value.to_owned()))
}

/// The value parser for a job's name.
pub fn name(value: &str) -> Result<String, String> {
    match value.trim_ascii() {
        name if (1..=LONGEST_NAME).contains(&name.len()) => Ok(name.into()),
        _ => Err(format!("give a name of 1 to {LONGEST_NAME} bytes")),
    }
}

fn deadline(value: &str) -> Result<String, String> {
    if value.eq_ignore_ascii_case("none") {
        return Ok(String::new());
    }
    given(DEADLINE, value).map(|_| value.into()).map_err(|advice| advice + ", or none")
}
