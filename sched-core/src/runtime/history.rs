//! When a member appends to its [history](crate::history): at its end, after others have died, and as checkpoints.
//!
//! The file may be on a network, and hang. So each append has a thread of its own, for which the agent never waits and
//! an exit only briefly.

use std::cmp::Reverse;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use std::sync::{Mutex, MutexGuard};

use super::decisions::Decisions;
use crate::history::{CHECKPOINT_PERIOD, Destination};
use crate::model::time::{MICROSECOND, MILLISECOND, Nanos, SECOND};
use crate::model::{End, Record};
use crate::os::sync::lock_within;
use crate::os::{self, clock};
use crate::table::Table;
use crate::warn_once;

/// How long the end of a process waits for the file, and anyone here for the scheduler's lock.
const PATIENCE: Nanos = SECOND;
const LOCK_PATIENCE: Nanos = 100 * MILLISECOND;
/// After a failure, so many records stay in the table, and the agent tries again after so long.
const MOST_KEPT: usize = 32;
const RETRY_PERIOD: Nanos = 60 * SECOND;

pub(super) struct Historian {
    destination: Destination,
    decisions: &'static Mutex<Decisions>,
    /// How many threads are appending.
    writers: AtomicU32,
    checkpoint_at: AtomicU64,
    retry_at: AtomicU64,
    /// Whether the process is in `_exit`, and whether its last records have been handed to a thread.
    is_ending: AtomicBool,
    has_ended: AtomicBool,
}

impl Historian {
    pub fn new(destination: Destination, decisions: &'static Mutex<Decisions>) -> Self {
        let (writers, checkpoint_at, retry_at, is_ending, has_ended) = Default::default();
        Self { destination, decisions, writers, checkpoint_at, retry_at, is_ending, has_ended }
    }

    /// For the agent, each time that it has woken.
    pub fn tend(&'static self, decisions: &Decisions, has_chores: bool, now: Nanos) {
        if self.is_ending.load(SeqCst) {
            return self.write_last(decisions, true);
        } else if !has_chores || self.writers.load(SeqCst) > 0 || now < self.retry_at.load(SeqCst) {
            return;
        }
        // A private table goes with its process, so there the first checkpoint is due at once.
        if self.checkpoint_at.load(SeqCst) == 0 && decisions.membership.domain.is_some() {
            self.checkpoint_at.store(now + CHECKPOINT_PERIOD, SeqCst);
        }
        let table = decisions.membership.table.as_deref();
        let mut records = table.map(|table| table.ended(decisions.history_key)).unwrap_or_default();
        if now >= self.checkpoint_at.load(SeqCst) {
            self.checkpoint_at.store(now + CHECKPOINT_PERIOD, SeqCst);
            records.extend(by_device(decisions.records()));
        }
        self.write(records);
    }

    /// For `exit`, once the process has left the table. One that `was_scheduled` until then has totals that are up to date.
    pub fn exit(&'static self, was_scheduled: bool) {
        if !self.has_ended.load(SeqCst) {
            lock_within(self.decisions, LOCK_PATIENCE).inspect(|it| self.write_last(it, was_scheduled));
            self.wait();
        }
    }

    /// For `_exit`, which may neither allocate nor start a thread. The agent does that for it.
    pub fn exit_by_agent(&self, decisions: MutexGuard<Decisions>) {
        let Some((table, slot)) = whole_table(&decisions).and(decisions.membership.agent_slot()) else {
            return;
        };
        self.is_ending.store(true, SeqCst);
        table.wake(slot);
        drop((table, decisions));
        self.wait();
    }

    fn write_last(&'static self, decisions: &Decisions, with_own: bool) {
        if self.has_ended.load(SeqCst) {
            return;
        }
        let mut records =
            whole_table(decisions).map(|table| table.ended(decisions.history_key)).unwrap_or_default();
        // Its own are in the table only if it has left that, and the table is sound.
        let is_missing = |own: &Record| with_own && records.iter().all(|it| it.unit != own.unit);
        let own: Vec<_> = decisions.records().into_iter().filter(is_missing).collect();
        records.extend(own.into_iter().map(|own| Record { end: End::Exited, ..own }));
        self.write(records);
        self.has_ended.store(true, SeqCst);
    }

    /// It neither locks nor allocates.
    fn wait(&self) {
        let (deadline, mut nap) = (clock::now() + PATIENCE, 50 * MICROSECOND);
        while (!self.has_ended.load(SeqCst) || self.writers.load(SeqCst) > 0) && clock::now() < deadline {
            clock::sleep(nap);
            nap = (nap + nap / 2).min(10 * MILLISECOND);
        }
    }

    /// With no thread to be had, ended records stay in the table for a later try.
    fn write(&'static self, records: Vec<Record>) {
        if records.is_empty() {
            return;
        }
        self.writers.fetch_add(1, SeqCst);
        let append = move || {
            _ = panic::catch_unwind(AssertUnwindSafe(|| self.append(records)));
            self.writers.fetch_sub(1, SeqCst);
        };
        if os::spawn(c"xsched-history", append).is_err() {
            self.writers.fetch_sub(1, SeqCst);
        }
    }

    fn append(&self, mut records: Vec<Record>) {
        let appended = self.destination.append(&records);
        if let Err(why) = &appended {
            self.retry_at.store(clock::now() + RETRY_PERIOD, SeqCst);
            let file = self.destination.file();
            match self.destination {
                Destination::Named(_) => warn_once!("cannot append to the history {file:?}: {why}"),
                Destination::Own { .. } => log::info!("cannot append to the history {file:?}: {why}"),
            }
        }
        records.retain(|record| record.end != End::NotYet);
        records.sort_by_key(|record| Reverse(record.last_seen));
        let done = records.iter().skip(if appended.is_ok() { 0 } else { MOST_KEPT });
        // The thread has not kept the table: closing it late would drop the locks of a process that has attached again.
        if let Some(table) = lock_within(self.decisions, LOCK_PATIENCE).as_deref().and_then(whole_table) {
            done.for_each(|record| table.forget(record.unit));
        }
    }
}

fn whole_table(decisions: &Decisions) -> Option<&Table> {
    decisions.membership.table.as_deref().filter(|table| table.is_whole())
}

/// Adds the records of groups to that of their main unit, which comes before them. A group may go back into that unit,
/// and then no later line would replace its own checkpoint.
fn by_device(mut records: Vec<Record>) -> Vec<Record> {
    records.dedup_by(|group, main| {
        if group.device == main.device {
            (main.device_time, main.held_time) =
                (main.device_time + group.device_time, main.held_time + group.held_time);
            main.waits.append(&mut group.waits);
        }
        group.device == main.device
    });
    records
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{DeviceId, Obstacle};

    #[test]
    fn a_checkpoint_has_one_record_for_each_device() {
        let record = |unit, device, time, waits: &[Nanos]| Record {
            unit,
            device: DeviceId(device),
            device_time: time,
            held_time: 2 * time,
            waits: waits.iter().map(|time| (Obstacle::Cap, *time)).collect(),
            ..Record::default()
        };
        let records = vec![record(1, 7, 10, &[1]), record(2, 7, 5, &[2]), record(3, 8, 1, &[])];
        assert_eq!(by_device(records), [record(1, 7, 15, &[1, 2]), record(3, 8, 1, &[])]);
    }
}
