//! `xcli`'s command line, which is XSched's.

use std::time::Duration;

use clap::value_parser;
use sched_core::model::Policy;

use crate::settings::PolicyName;
use crate::xserver::TokenSource;
use crate::xserver::wire::{TIMESLICES, hex_handle, policy_name};

#[derive(clap::Args)]
#[command(
    after_help = "With neither --addr nor --port, xcli uses the domain itself if no server is running, \
                        or if --domain is given."
)]
pub struct Args {
    /// The server's IP address or name [default: 127.0.0.1]
    #[arg(short, long, value_name = "ADDRESS")]
    pub addr: Option<String>,
    /// The server's port [default: 50000]
    #[arg(short, long, value_parser = value_parser!(u16).range(1..))]
    pub port: Option<u16>,
    #[command(flatten)]
    pub token: TokenSource,
    #[command(subcommand)]
    pub action: Option<Action>,
}

#[derive(clap::Subcommand)]
pub enum Action {
    /// List the queues
    List,
    /// List the queues again and again
    Top {
        /// How often, from 0.1 to 30 times a second
        #[arg(short = 'f', long = "frequency", value_name = "HZ", default_value = "1", value_parser = period)]
        period: Duration,
    },
    /// Change a queue's preemption level, threshold or batch size
    Config(Config),
    /// Show or set the policy
    Policy(Choice),
    /// Give a priority, a utilization or a timeslice
    Hint(Hint),
}

#[derive(clap::Args)]
pub struct Config {
    /// The queue, as `list` shows it
    #[arg(short, long, value_name = "HANDLE", value_parser = handle)]
    pub xqueue: u64,
    /// The preemption level, 1 to 3
    #[arg(short, long, value_name = "N", value_parser = value_parser!(u32).range(1..=3))]
    pub level: Option<u32>,
    /// The most commands in flight, 1 to 65536
    #[arg(short, long, value_name = "N", value_parser = value_parser!(u32).range(1..=65536))]
    pub threshold: Option<u32>,
    /// The commands in a batch, fewer than the threshold
    #[arg(short, long, value_name = "N", value_parser = value_parser!(u32).range(1..=65536))]
    pub batch_size: Option<u32>,
}

#[derive(clap::Args)]
pub struct Choice {
    /// Show the policy in force, and all that there are
    #[arg(short, long)]
    pub query: bool,
    /// Change to the policy of --name
    #[arg(short, long)]
    pub set: bool,
    /// The policy for --set
    #[arg(short, long, value_name = "POLICY", value_parser = PolicyName(policy_name))]
    pub name: Option<Policy>,
}

#[derive(clap::Args)]
pub struct Hint {
    /// The queue, as `list` shows it
    #[arg(short, long, value_name = "HANDLE", value_parser = handle)]
    pub xqueue: Option<u64>,
    /// The process, if no queue is given. A priority goes to each queue that it has now
    #[arg(long, value_parser = value_parser!(u32).range(1..=i32::MAX.into()))]
    pub pid: Option<u32>,
    /// From -255 to 255; larger wins
    #[arg(short, long, value_name = "N", value_parser = value_parser!(i32).range(-255..=255))]
    #[arg(allow_negative_numbers = true)]
    pub priority: Option<i32>,
    /// The share, from 0 to 100
    #[arg(short, long, value_name = "N", value_parser = value_parser!(u8).range(..=100))]
    pub utilization: Option<u8>,
    /// The domain's timeslice, from 100 to 10000000 microseconds
    #[arg(short, long, value_name = "MICROSECONDS", value_parser = value_parser!(u64).range(TIMESLICES))]
    pub timeslice: Option<u64>,
}

/// Digits alone are decimal, as in the JSON.
fn handle(text: &str) -> Result<u64, &'static str> {
    let text = text.trim();
    let is_decimal = text.bytes().all(|byte| byte.is_ascii_digit());
    let number = if is_decimal { text.parse().ok().filter(|handle| *handle != 0) } else { hex_handle(text) };
    number.ok_or("give a handle from `xcli list`, with its 0x")
}

fn period(frequency: &str) -> Result<Duration, &'static str> {
    let hertz = frequency.trim().parse::<f64>().ok().filter(|hertz| (0.1..=30.0).contains(hertz));
    hertz.map(|hertz| Duration::from_secs_f64(hertz.recip())).ok_or("give a number from 0.1 to 30")
}
