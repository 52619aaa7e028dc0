//! The statistics of a process on a device, one row each. Tables, JSON, metrics and help all come from here.

pub mod latency;
mod memory;
mod row;
pub mod swap;
mod value;

use sched_core::model::{Obstacle, RecentSteps, State};
use sched_core::table::Cause;
use serde::{Serialize, Serializer};

pub use self::memory::JobMemory;
pub use self::row::{Row, rows};
pub use self::value::{Value, ratio, seconds};
use crate::text;

impl Row {
    /// The device's short id and its name.
    pub fn device_label(&self) -> String {
        format!("{} {}", (DEVICE.read)(self), self.device_name).trim_end().into()
    }

    fn of_steps(&self, read: impl Fn(&RecentSteps) -> Value) -> Value {
        self.steps.recent.as_ref().map_or(Null, read)
    }
}

pub struct Stat<T = Row> {
    /// Its name in JSON, in `ps --output` and in metrics.
    pub key: &'static str,
    pub heading: &'static str,
    pub(crate) doc: &'static str,
    pub metric: Metric,
    pub read: fn(&T) -> Value,
}

/// What a statistic is to Prometheus.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Metric {
    Omitted,
    /// A label on every series.
    Label,
    Gauge,
    Counter,
    /// A series for each of these values, which is 1 for the present one.
    OneOf(&'static [&'static str]),
}

impl<T> Stat<T> {
    pub fn meaning(&self) -> &'static str {
        self.doc.trim()
    }

    pub fn is_among(&self, stats: &[Self]) -> bool {
        stats.iter().any(|stat| stat.key == self.key)
    }
}

impl Stat {
    /// Whether a table has this column without being asked. Some have it only if it says something.
    pub fn suits<'a>(&self, mut rows: impl Iterator<Item = &'a Row>) -> bool {
        if self.is_among(&[MEMORY, PEAK]) {
            return rows.any(|row| row.job_memory.peak > 0);
        }
        if self.is_among(&[SWAPPED, UNMOVABLE]) {
            return rows.any(|row| row.unit.swap.terms.is_on);
        }
        if self.is_among(&[JOB_MEMORY]) {
            return rows.any(|row| row.unit.group == 0 && row.job_memory.held != row.unit.memory.held);
        }
        if self.is_among(OF_TARGET) || self.is_among(&[GAIN]) {
            // A time is its own bound.
            let is_for_ratios = self.is_among(&[TARGET_RATIO, ALONE, BOUND]);
            return rows
                .any(|row| if is_for_ratios { row.times().is_some() } else { row.target().is_some() });
        }
        let optional =
            [WORKLOAD, QUEUE_GROUP, GRACE, LIMIT, RESERVE, STEP_P50, STEP_P99, STEP_WAIT, STEP_WAIT_JOB];
        !self.is_among(&optional) || rows.any(|row| (self.read)(row) != Null)
    }
}

macro_rules! stats {
    (of $of:ty;
     $(#[doc = $meaning:literal] $name:ident: $key:literal, $heading:literal, $metric:expr, $read:expr;)*) => {
        $(#[doc = $meaning]
        pub const $name: $crate::stats::Stat<$of> =
            $crate::stats::Stat { key: $key, heading: $heading, doc: $meaning, metric: $metric, read: $read };)*

        pub const ALL: &[$crate::stats::Stat<$of>] = &[$($name),*];
    };
}
pub(crate) use stats;

use Metric::{Counter, Gauge, Label, Omitted, OneOf};
use Value::{
    Device, Flag, Integer, List, Memory, Null, NullBecause, Ratio, Seconds, Text, TextShownAs, Times,
};

stats! {
    of Row;
    /// The process; 0 if it has no pid in this PID namespace.
    PID: "pid", "PID", Label, |row| Integer(row.unit.pid.into());
    /// The name of its real user, or else the number.
    USER: "user", "USER", Label, |row| Text(row.user.clone());
    /// The name of its job.
    JOB: "job", "JOB", Label, |row| Text(row.job.name.clone());
    /// The job's id, which tells jobs of the same name apart.
    JOB_ID: "job_id", "JOBID", Label, |row| Text(row.job.id.to_string());
    /// Its short name.
    PROGRAM: "program", "PROGRAM", Label, |row| Text(row.program.clone());
    /// Its command line.
    COMMAND: "command", "COMMAND", Omitted, |row| Text(row.command.clone());
    /// Its XSCHED_NAME, or else its pod, container or Slurm job, where that is known.
    WORKLOAD: "workload", "WORKLOAD", Label, |row| row.workload.clone().map_or(Null, Text);
    /// The device's id, the same in every process and API. Tables show the first 6 of its 16 digits.
    DEVICE: "device", "DEVICE", Label, |row| Device(row.unit.device);
    /// The driver's name for the device.
    DEVICE_NAME: "device_name", "NAME", Label, |row| Text(row.device_name.clone());
    /// For queues that are suspended or have hints of their own, a number that tells their row from the process's.
    QUEUE_GROUP: "queue_group", "QGROUP", Label,
        |row| if row.unit.group == 0 { Null } else { Integer(row.unit.group.into()) };
    /// Its priority: larger wins.
    PRIORITY: "priority", "PRI", Gauge, |row| Integer(row.unit.priority.into());
    /// Its job's weight when it takes turns.
    SHARE: "share", "SHARE", Gauge, |row| Integer(row.unit.share.into());
    /// The most of the device's time that its job gets, in percent.
    CAP: "cap", "CAP", Gauge, |row| Integer(row.unit.cap.into());
    /// How soon its work is due, if it has a deadline.
    DEADLINE: "deadline_seconds", "DEADLINE", Gauge,
        |row| if row.unit.deadline == 0 { Null } else { Seconds(row.unit.deadline) };
    /// Whether it is the active process, which goes first under AWF.
    FOCUSED: "focused", "FOCUS", Gauge, |row| Flag(row.unit.focused);
    /// One of running, yielding (it runs only in another's gaps), held, idle, paused and grace (see grace_seconds).
    STATE: "state", "STATE", OneOf(&STATES),
        |row| {
            let state = if row.unit.grace == 0 { state_name(row.unit.state) } else { GRACE_STATE };
            row.swap_word().or_else(|| row.loan_word()).map_or_else(|| Text(state.into()), |word| TextShownAs(state, word))
        };
    /// After a signal to end, for how much longer no pause or cap holds it.
    GRACE: "grace_seconds", "GRACE", Gauge, |row| if row.unit.grace == 0 { Null } else { Seconds(row.unit.grace) };
    /// The pid that it is held for, or yields to. Where there is none, tables show the reason.
    HELD_BY: "held_by", "BY", Omitted, |row| match row.unit.held_by {
        Some(Cause::Process(pid)) => Integer(pid.into()),
        other => other.map(cause_name).or(row.swap_cause()).map_or(Null, NullBecause),
    };
    /// Why it is not running: process (see held_by), cap, pause, or priority (it has -256).
    HELD_REASON: "held_reason", "WHY", Omitted,
        |row| row.unit.held_by.map_or(Null, |cause| Text(cause_name(cause).into()));
    /// The preemption level in force, from 1 to 3. A process that has given the device no work yet has none.
    LEVEL: "level", "LV", Gauge, |row| if row.unit.is_dormant { Null } else { Integer(row.unit.level.into()) };
    /// Where level 3 is offered and allowed, one of untried (no control was needed yet), works, lost (it worked, then failed) and refused.
    LEVEL_3: "level_3_state", "LV3", OneOf(&LEVEL_3_STATES),
        |row| row.unit.level_3.map_or(Null, |it| Text(LEVEL_3_STATES[it as usize].into()));
    /// The commands that it has submitted.
    COMMANDS: "commands", "CMDS", Counter, |row| Integer(row.unit.commands.into());
    /// How often it has been held.
    HOLDS: "holds", "HOLDS", Counter, |row| Integer(row.unit.holds.into());
    /// How long it has had work and not been held. Measured.
    ACTIVE_SECONDS: "active_seconds", "ACTIVE", Counter, |row| Seconds(row.unit.ran);
    /// Its own part of the device's time: the active time, less the inferred overlap with others.
    DEVICE_SECONDS: "device_seconds", "TIME", Counter, |row| Seconds(row.unit.device_time);
    /// How long it has been held with work to do. Measured.
    HELD_SECONDS: "held_seconds", "HELD", Counter, |row| Seconds(row.unit.held_time);
    /// What the process holds of the device's memory. It is 0 in the row of a group of queues, so rows add up.
    MEMORY: "memory_bytes", "MEM", Gauge, |row| Value::memory(row.unit.memory.held);
    /// What its whole job holds of the device's memory.
    JOB_MEMORY: "job_memory_bytes", "JOBMEM", Omitted, |row| Value::memory(row.job_memory.held);
    /// The most that its job has held of it at once.
    PEAK: "job_memory_peak_bytes", "PEAK", Omitted, |row| Value::memory(row.job_memory.peak);
    /// The most that its job may hold of it, if it has a limit.
    LIMIT: "job_memory_limit_bytes", "LIMIT", Omitted, |row| row.job_memory.limit().map_or(Null, Memory);
    /// How much of it is kept for its job, what that holds included, if it has a reserve.
    RESERVE: "job_memory_reserve_bytes", "RESERVE", Omitted, |row| row.job_memory.reserve().map_or(Null, Memory);
    /// Whether it has XSCHED_SWAP, and is a CUDA program.
    SWAP: "swap", "SWAP", Omitted, |row| Flag(row.unit.swap.terms.is_on);
    /// With that setting, one of in, draining (its work is yet to end), leaving, out, waiting (see swap_waits_for) and returning.
    SWAP_STATE: "swap_state", "SWAPSTATE", OneOf(&swap::STATES),
        |row| row.swap_state().map_or(Null, |state| Text(state.into()));
    /// The part of what it holds that can move to the host.
    MOVABLE: "movable_bytes", "MOVABLE", Gauge, |row| Value::memory(row.unit.swap.stock.movable);
    /// The rest of what it holds, which stays on the device.
    UNMOVABLE: "unmovable_bytes", "STAYS", Gauge, |row| Value::memory(row.unit.unmovable());
    /// What it has on the host now. That is no part of what it holds, but counts against its job's limit.
    SWAPPED: "swapped_bytes", "OUT", Gauge, |row| Value::memory(row.unit.swap.stock.away);
    /// The host memory that it takes for swap: what is out, and what it keeps for the next move.
    SWAP_HOST: "swap_host_bytes", "HOST", Gauge,
        |row| Value::memory(row.unit.swap.stock.away + row.unit.swap.stock.spare);
    /// How much of the present move is done, from 0 to 1.
    SWAP_PROGRESS: "swap_progress_ratio", "MOVED", Gauge,
        |row| row.unit.swap.present_move().map_or(Null, |it| Ratio(swap::progress(&it)));
    /// All that it has ever moved to the host.
    SWAPPED_OUT: "swapped_out_bytes_total", "ALLOUT", Omitted, |row| Value::memory(row.unit.swap.moved_out);
    /// All that it has ever moved back.
    SWAPPED_IN: "swapped_in_bytes_total", "ALLIN", Omitted, |row| Value::memory(row.unit.swap.moved_in);
    /// How long its calls have waited for room.
    SWAP_WAITED: "swap_waited_seconds", "SWAPWAIT", Counter, |row| Seconds(row.unit.swap.waited);
    /// What its return or its allocation waits for: queue (another is served first), turn (a busy equal's), higher (a priority that has not been idle for 30 s) or room (memory that cannot move).
    SWAP_WAITS_FOR: "swap_waits_for", "SWAPFOR", Omitted,
        |row| row.delay().map_or(Null, |it| Text(swap::delay_name(it).into()));
    /// Why its last move failed: work (it does not end), host (no room there), driver (a call failed), peer (a network card or a disk may use the memory), reserve or exit.
    SWAP_HINDRANCE: "swap_hindrance", "HINDRANCE", Omitted,
        |row| row.hindrance().map_or(Null, |it| Text(swap::hindrance_name(it)));
    /// Its last four moves, the oldest first, each with direction (out or in), bytes, goal_bytes, seconds and ended. Tables show their number.
    SWAP_MOVES: "swap_moves", "MOVES", Omitted, Row::moves;
    /// How many of its recent steps have been timed. A step lasts from work arriving until the program has waited for it.
    STEPS: "recent_steps", "STEPS", Gauge, |row| Integer(row.steps.recent.as_ref().map_or(0, |it| it.count).into());
    /// The median time of those steps.
    STEP_P50: "step_p50_seconds", "P50", Gauge, |row| row.of_steps(|it| Seconds(it.p50));
    /// Their 99th percentile.
    STEP_P99: "step_p99_seconds", "P99", Gauge, |row| row.of_steps(|it| Seconds(it.p99));
    /// The part of their time in which it was held or gave way, from 0 to 1.
    STEP_WAIT: "step_wait_ratio", "WAIT", Gauge, |row| row.of_steps(|it| Ratio(ratio(it.waited, it.total)));
    /// The name of the job for which they waited most. Where there is none, tables show the reason.
    STEP_WAIT_JOB: "step_wait_job", "FOR", Omitted, |row| row.of_steps(|it| match &it.waited_for {
        Some(Obstacle::Job(job)) => Text(text::safe(&job.name)),
        other => other.as_ref().map(obstacle_name).map_or(Null, NullBecause),
    });
    /// What they waited for most: job (see step_wait_job), others (jobs too many to name), cap, pause or priority.
    STEP_WAIT_REASON: "step_wait_reason", "REASON", Omitted,
        |row| row.of_steps(|it| it.waited_for.as_ref().map_or(Null, |it| Text(obstacle_name(it).into())));
    /// Its latency target, as it is given: a time, or a ratio to the time alone.
    TARGET: "latency_target", "TARGET", Omitted, |row| row.target().map_or(Null, |it| Text(it.to_string()));
    /// That ratio, if the target is one.
    TARGET_RATIO: "latency_target_ratio", "RATIO", Gauge, |row| row.times().map_or(Null, Times);
    /// Under a ratio, the 99th percentile that its steps would have alone, once that is known.
    ALONE: "latency_alone_seconds", "ALONE", Gauge, |row| row.alone().map_or(Null, Seconds);
    /// How long its target lets a step take at the 99th percentile: the time given, or the ratio times the time alone.
    BOUND: "latency_bound_seconds", "BOUND", Gauge, |row| row.bound().map_or(Null, Seconds);
    /// With a target, what becomes of its slack: lends or overlaps, or with plain priority unasked, rests, tight or unreachable.
    SLACK: "slack_state", "SLACK", OneOf(&latency::STATES),
        |row| row.giving().map_or(Null, |it| Text(latency::STATES[it as usize].into()));
    /// With a target, the device time that lower ranks have had out of its slack.
    GIVEN: "slack_given_seconds", "GIVEN", Counter, |row| row.target().map_or(Null, |_| Seconds(row.unit.gains.given));
    /// The processes on its device that are outside the domain, if NVML can tell. Tables show their number.
    OUTSIDERS: "outsiders", "OUTSIDERS", Omitted, |row| row.outsiders.clone().map_or(Null, List);
}

/// These are null without a latency target.
pub const OF_TARGET: &[Stat] = &[TARGET, TARGET_RATIO, ALONE, BOUND, SLACK, GIVEN];

/// It is not among [`ALL`], since one look cannot tell it.
pub const GAIN: Stat = Stat {
    key: "slack_gain_ratio",
    heading: "GAIN",
    doc: "The part of the recent time that lower ranks have had out of its slack.",
    metric: Omitted,
    read: |row| row.gain.map_or(Null, Ratio),
};

/// The names of the values of [`State`] in their order, and then the name that replaces them during a grace.
const STATES: [&str; 6] = ["idle", "running", "yielding", "held", "paused", GRACE_STATE];
const GRACE_STATE: &str = "grace";
/// The names of the values of [`sched_core::model::Level3`], in their order.
const LEVEL_3_STATES: [&str; 4] = ["untried", "works", "lost", "refused"];

pub fn state_name(state: State) -> &'static str {
    STATES[state as usize]
}

pub fn cause_name(cause: Cause) -> &'static str {
    match cause {
        Cause::Process(_) => "process",
        Cause::Cap => "cap",
        Cause::Pause => "pause",
        Cause::Priority => "priority",
    }
}

pub fn obstacle_name(obstacle: &Obstacle) -> &'static str {
    match obstacle {
        Obstacle::Job(_) => "job",
        Obstacle::OtherJobs => "others",
        Obstacle::Cap => cause_name(Cause::Cap),
        Obstacle::Pause => cause_name(Cause::Pause),
        Obstacle::Priority => cause_name(Cause::Priority),
    }
}

impl Serialize for Row {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(ALL.iter().map(|stat| (stat.key, (stat.read)(self))))
    }
}

#[cfg(test)]
pub mod tests {
    use super::*;

    #[test]
    fn each_state_has_its_own_name() {
        use State::*;
        for state in [Idle, Running, Yielding, Held, Paused] {
            assert_eq!(state_name(state), format!("{state:?}").to_lowercase());
        }
    }

    pub fn assert_in_manual<T>(all: &[Stat<T>]) {
        let manual = include_str!("../../docs/command.md");
        for stat in all {
            let line = format!("| `{}` | {} | {} |", stat.key, stat.heading, stat.meaning());
            assert!(manual.contains(&line), "docs/command.md lacks the line\n{line}");
        }
    }

    #[test]
    fn the_manual_says_what_each_statistic_means() {
        assert_in_manual(ALL);
    }
}
