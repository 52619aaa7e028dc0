//! An outsider's statistics, and the table of them.

use anstyle::Style;
use serde::{Serialize, Serializer};

use super::naming::Found;
use super::process;
use crate::grid::Grid;
use crate::stats::Metric::Omitted;
use crate::stats::Value::{Bytes, Device, Flag, Integer, Null, Text};
use crate::stats::stats;
use crate::{text, users};

/// A process with a context on a GPU, and no member. Its texts are safe to show.
#[derive(Clone, Debug, Default)]
pub struct Outsider {
    pub device: u64,
    pub found: Found,
    pub user: Option<String>,
    pub command: Option<String>,
    pub is_preloaded: Option<bool>,
}

impl Outsider {
    pub fn of(device: u64, found: Found) -> Self {
        let Some(pid) = found.pid else { return Self { device, found, ..Self::default() } };
        let user = text::real_user(pid).map(|user| text::safe(users::name(user)));
        let command = Some(text::command_line(pid)).filter(|command| command != text::UNKNOWN);
        Self { device, found, user, command, is_preloaded: process::is_preloaded(pid) }
    }
}

stats! {
    of Outsider;
    /// The outsider, if it can be named.
    PID: "pid", "PID", Omitted, |it| it.found.pid.map_or(Null, |pid| Integer(pid.into()));
    /// Whose it is.
    USER: "user", "USER", Omitted, |it| it.user.clone().map_or(Null, Text);
    /// The GPU or MIG instance on which it has a context.
    DEVICE: "device", "DEVICE", Omitted, |it| Device(it.device);
    /// One of compute, graphics and both.
    KIND: "kind", "KIND", Omitted, |it| match (it.found.computes, it.found.draws) {
        (true, true) => Text("both".into()),
        (true, false) => Text("compute".into()),
        (false, true) => Text("graphics".into()),
        (false, false) => Null,
    };
    /// The device memory that it holds.
    MEMORY: "memory_bytes", "MEMORY", Omitted, |it| it.found.memory.map_or(Null, Bytes);
    /// Whether it has loaded xsched. If so, it is in another domain, has xsched turned off, or uses the GPU through an API that xsched does not see.
    PRELOADED: "preloaded", "PRELOADED", Omitted, |it| it.is_preloaded.map_or(Null, Flag);
    /// The outsider's command line.
    COMMAND: "command", "COMMAND", Omitted, |it| it.command.clone().map_or(Null, Text);
}

impl Serialize for Outsider {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(ALL.iter().map(|stat| (stat.key, (stat.read)(self))))
    }
}

/// A table of those that have a pid, and a line for each device's others. It is for `edge` columns.
pub fn table(outsiders: &[Outsider], edge: Option<usize>) -> String {
    let mut grid =
        Grid::new(ALL.iter().map(|stat| (stat.heading, [PID.key, MEMORY.key].contains(&stat.key))));
    let named: Vec<_> = outsiders.iter().filter(|it| it.found.pid.is_some()).collect();
    named.iter().for_each(|it| grid.push(Style::new(), ALL.iter().map(|stat| (stat.read)(it))));
    let mut text =
        if named.is_empty() { String::new() } else { grid.cut_at(edge).ending_in_commands().to_string() };
    for device in outsiders.chunk_by(|a, b| a.device == b.device) {
        if let Some(others) = unnamed(device) {
            text += &format!("On {}, {others}\n", Device(device[0].device));
        }
    }
    text
}

/// As "2 more processes that cannot be named", if there are any such.
pub fn unnamed(outsiders: &[Outsider]) -> Option<String> {
    let count = outsiders.iter().filter(|it| it.found.pid.is_none()).count();
    let more = if count < outsiders.len() { " more" } else { "" };
    (count > 0)
        .then(|| format!("{count}{more} process{} that cannot be named", if count == 1 { "" } else { "es" }))
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_manual_says_what_each_statistic_means() {
        crate::stats::tests::assert_in_manual(super::ALL);
    }
}
