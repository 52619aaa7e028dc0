//! XSched's JSON and numbers, as `xserver` writes them and `xcli` reads them.

use std::ops::RangeInclusive;

use sched_core::clock::MICROSECOND;
use sched_core::model::{self, Listed, Policy};
use serde::{Deserialize, Serialize};

use super::access::Caller;
use crate::text;

/// In microseconds.
pub const TIMESLICES: RangeInclusive<u64> =
    *model::TIMESLICES.start() / MICROSECOND..=*model::TIMESLICES.end() / MICROSECOND;

/// The values of `hint_type` that HTTP can carry.
pub mod hint {
    pub const PRIORITY: u8 = 1;
    pub const UTILIZATION: u8 = 2;
    pub const TIMESLICE: u8 = 3;
    pub const WINDOW: u8 = 7;
}

#[derive(Serialize, Deserialize)]
pub struct Queue {
    pub handle: u64,
    pub device: u64,
    pub level: u8,
    pub pid: u32,
    pub threshold: i64,
    pub batch_size: i64,
    pub ready: bool,
    pub suspended: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Process {
    pub pid: u32,
    /// Each argument is followed by a space.
    pub cmdline: String,
}

#[derive(Serialize, Deserialize)]
pub struct Listing {
    pub xqueues: Vec<Queue>,
    pub processes: Vec<Process>,
}

impl Queue {
    pub fn of(listed: &Listed) -> Self {
        let &Listed { handle, pid, device, level, threshold, batch_size, ready, suspended, .. } = listed;
        let (threshold, batch_size) = (threshold.into(), batch_size.into());
        Self { handle, device, level, pid, threshold, batch_size, ready, suspended }
    }
}

impl Process {
    /// Arguments may hold secrets, so they are shown only to who may steer the process.
    pub fn of(pid: u32, caller: Caller) -> Self {
        let show = if caller.may_steer(pid).is_ok() { text::command_line } else { text::program_name };
        Self { pid, cmdline: show(pid) + " " }
    }
}

impl Listing {
    pub fn of(listed: &[Listed], caller: Caller) -> Self {
        let mut xqueues: Vec<_> = listed.iter().map(Queue::of).collect();
        xqueues.sort_by_key(|queue| (queue.pid, queue.handle));
        let of_each = xqueues.chunk_by(|one, other| one.pid == other.pid);
        let processes = of_each.map(|queues| Process::of(queues[0].pid, caller)).collect();
        Self { xqueues, processes }
    }
}

/// XSched's name for it, such as HPF.
pub fn policy_name(policy: Policy) -> &'static str {
    let mut names = policy.names().iter().copied();
    names.find(|name| name.bytes().all(|byte| byte.is_ascii_uppercase())).unwrap_or(policy.name())
}

/// A handle in hexadecimal, with or without `0x`. It is never zero.
pub fn hex_handle(text: &str) -> Option<u64> {
    let digits = text.strip_prefix("0x").or(text.strip_prefix("0X")).unwrap_or(text);
    u64::from_str_radix(digits, 16).ok().filter(|handle| *handle != 0 && !digits.starts_with('+'))
}
