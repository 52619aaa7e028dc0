//! `xcli`: XSched's client, for an `xserver` or for the domain itself.

mod args;
mod link;
mod table;

use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;
use std::thread;
use std::time::Duration;

use anyhow::{Context, bail};
use sched_core::model::Policy;
use serde_json::{Value, json};

use crate::output;
use crate::xserver::DEFAULT_PORT;
use crate::xserver::wire::{Listing, hint, policy_name};
pub use args::Args;
use args::{Action, Choice, Config, Hint};
use link::Link;

/// Between a change and the list that shows it. XSched's own server answers before the change is made.
const PAUSE_AFTER_CHANGE: Duration = Duration::from_secs(1);

/// `command` declares the command line that `args` came from, and supplies the help.
pub fn run(args: Args, is_domain_given: bool, command: clap::Command) -> anyhow::Result<ExitCode> {
    let is_server_given = args.addr.is_some() || args.port.is_some();
    let link = &mut if is_domain_given && !is_server_given {
        Link::Direct(Box::default())
    } else {
        let (host, port) = (args.addr.as_deref().unwrap_or("127.0.0.1"), args.port.unwrap_or(DEFAULT_PORT));
        Link::to_server(host, port, args.token.read()?, !is_server_given)?
    };
    match args.action {
        None => return help(command, None),
        Some(Action::List) => list(link),
        Some(Action::Top { period }) => top(link, period),
        Some(Action::Config(config)) => configure(link, config),
        Some(Action::Policy(Choice { query: true, .. })) => show_policy(link),
        Some(Action::Policy(Choice { set: true, name: Some(policy), .. })) => set_policy(link, policy),
        Some(Action::Policy(_)) => return help(command, Some("policy")),
        Some(Action::Hint(Hint { priority: None, utilization: None, timeslice: None, .. })) => {
            return help(command, Some("hint"));
        }
        Some(Action::Hint(hint)) => give(link, hint),
    }
    .map(|()| ExitCode::SUCCESS)
}

/// For a command line that asks for nothing.
fn help(mut xcli: clap::Command, action: Option<&str>) -> anyhow::Result<ExitCode> {
    xcli.build();
    let mut shown = action.and_then(|name| xcli.find_subcommand(name)).unwrap_or(&xcli).clone();
    output::print(shown.render_help().ansi()).map(|()| ExitCode::FAILURE)
}

fn list(link: &mut Link) -> anyhow::Result<()> {
    output::print(table::table(link.get("/xqueues")?))
}

/// After the first listing a failure is only shown, so that the view outlasts a restart of the server.
fn top(link: &mut Link, period: Duration) -> anyhow::Result<()> {
    let mut listing = Ok(link.get("/xqueues")?);
    loop {
        // `output::print` would drop this escape under `NO_COLOR`.
        let between = if io::stdout().is_terminal() { "\x1b[2J\x1b[H" } else { "\n" };
        io::stdout().write_all(between.as_bytes()).context("cannot write to standard output")?;
        output::print(listing.map_or_else(
            |error: anyhow::Error| crate::text::safe(format!("{error:#}")) + "\n",
            |listing| table::table(listing).to_string(),
        ))?;
        thread::sleep(period);
        listing = link.get("/xqueues");
    }
}

fn configure(link: &mut Link, Config { xqueue, level, threshold, batch_size }: Config) -> anyhow::Result<()> {
    let all = [("level", level), ("threshold", threshold), ("batch_size", batch_size)];
    let given: Vec<_> =
        all.iter().filter_map(|(name, value)| Some(format!("{name}={}", (*value)?))).collect();
    if link.post(&format!("/config/{xqueue:#x}?{}", given.join("&")), "")? {
        output::print(format_args!("Config of XQueue {xqueue:#x} set to {}\n", given.join(", ")))?;
        thread::sleep(PAUSE_AFTER_CHANGE);
    }
    list(link)
}

fn show_policy(link: &mut Link) -> anyhow::Result<()> {
    let number = link.get::<Value>("/policy")?["policy"].as_u64();
    let in_force = number.and_then(|number| Policy::from_number(number.try_into().ok()?));
    let in_force = policy_name(in_force.context("the server names no known policy")?);
    let all: String = Policy::all().map(|policy| format!("  {}\n", policy_name(policy))).collect();
    output::print(format_args!("Current policy:\n  {in_force}\nAvailable policies:\n{all}"))
}

fn set_policy(link: &mut Link, policy: Policy) -> anyhow::Result<()> {
    let done = format!("Policy set to {}", policy_name(policy));
    change(link, &format!("/policy?policy={}", policy.number()), "", &done)
}

fn give(link: &mut Link, Hint { xqueue, pid, priority, utilization, timeslice }: Hint) -> anyhow::Result<()> {
    if [priority.is_some(), utilization.is_some(), timeslice.is_some()].iter().filter(|it| **it).count() > 1 {
        output::say("only the first of --priority, --utilization and --timeslice is applied");
    }
    let of_queue = |handle: u64, kind: u8, key: &str, title: &str, value: i32| {
        let body = json!({"hint_type": kind, "handle": handle, key: value});
        (body, format!("{title} of XQueue {handle:#x} set to {value}"))
    };
    let hints = match (priority, utilization, timeslice, xqueue, pid) {
        (None, None, Some(micros), ..) => vec![(
            json!({"hint_type": hint::TIMESLICE, "timeslice": micros}),
            format!("Timeslice set to {micros}us"),
        )],
        (Some(priority), _, _, Some(handle), _) => {
            vec![of_queue(handle, hint::PRIORITY, "priority", "Priority", priority)]
        }
        (Some(priority), _, _, None, Some(pid)) => {
            let of_handle = |handle| of_queue(handle, hint::PRIORITY, "priority", "Priority", priority);
            queues_of(link, pid)?.into_iter().map(of_handle).collect()
        }
        (_, Some(share), _, Some(handle), _) => {
            vec![of_queue(handle, hint::UTILIZATION, "utilization", "Utilization", share.into())]
        }
        (_, Some(share), _, None, Some(pid)) => vec![(
            json!({"hint_type": hint::UTILIZATION, "pid": pid, "utilization": share}),
            format!("Utilization of process {pid} set to {share}"),
        )],
        _ => bail!("a priority or a utilization needs --xqueue or --pid"),
    };
    hints.into_iter().try_for_each(|(body, done)| change(link, "/hint", &body.to_string(), &done))
}

fn queues_of(link: &mut Link, pid: u32) -> anyhow::Result<Vec<u64>> {
    let all = link.get::<Listing>("/xqueues")?.xqueues;
    let handles: Vec<_> = all.iter().filter(|queue| queue.pid == pid).map(|queue| queue.handle).collect();
    if handles.is_empty() {
        output::say(format_args!("process {pid} has no XQueue"));
    }
    Ok(handles)
}

fn change(link: &mut Link, target: &str, body: &str, done: &str) -> anyhow::Result<()> {
    if link.post(target, body)? { output::print(format_args!("{done}\n")) } else { Ok(()) }
}
