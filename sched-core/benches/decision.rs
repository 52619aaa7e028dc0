//! What it costs a process to become busy and idle again: for each round, read the table, decide and publish.
//!
//!     cargo bench -p sched-core --bench decision
//!
//! One process plays every unit, so the table is in this core's cache and nobody is woken.

use std::hint::black_box;
use std::time::Instant;

use sched_core::clock::{self, MILLISECOND, Nanos};
use sched_core::decide::{DeviceState, Events, Snapshot, UnitEvents, decide};
use sched_core::model::{DeviceId, Hints, Level, Mode};
use sched_core::table::{Domain, Table};
use tempfile::TempDir;

const PROCESSES: [usize; 4] = [2, 20, 200, 2000];
const RUNS: usize = 31;
const REQUESTS_IN_A_RUN: u32 = 20;

struct Process {
    slot: usize,
    state: DeviceState,
    events: Events,
}

impl Process {
    fn new(slot: usize, priority: i32) -> Self {
        let id = slot as u64 + 1;
        let hints = Hints { priority, lineage: id, ..Hints::default() };
        let unit = UnitEvents::none(id, hints, Mode::alone(Level::Interrupt));
        Self {
            slot,
            state: DeviceState::default(),
            events: Events::of(DeviceId(1), Level::Interrupt, vec![unit]),
        }
    }

    /// Decides until its order stands.
    fn set_busy(&mut self, table: &Table, busy: bool, now: Nanos) {
        (self.events.units[0].has_work, self.events.units[0].mode.busy) = (busy, busy);
        for round in 0.. {
            self.events.is_repeat = round > 0;
            let others = table.entries(now).filter(|(slot, _)| *slot != self.slot).map(|(_, entry)| entry);
            let decision = black_box(decide(&mut self.state, &Snapshot::of(others, now), &self.events, now));
            let unit = decision.units[0].expect("a main unit is never skipped");
            table.slots()[self.slot].publish(&unit.entry);
            self.events.units[0].mode = unit.mode;
            if std::mem::replace(&mut self.events.controls, decision.controls) == decision.controls
                && !decision.again
            {
                return;
            }
        }
    }
}

/// A table with one urgent unit and the rest at three lower priorities.
struct Case {
    table: Table,
    urgent: Process,
    now: Nanos,
    /// Microseconds for one request, in each run.
    times: Vec<f64>,
    _directory: TempDir,
}

impl Case {
    fn new(processes: usize, is_busy: fn(usize) -> bool) -> Self {
        let directory = TempDir::new().expect("a temporary directory");
        let table = Table::attach(&Domain::new(Some(directory.path()))).expect("a table");
        let (now, mut taken) = (clock::now(), Vec::new());
        (0..processes).for_each(|_| taken.push(table.claim(&taken).expect("a free slot")));
        let mut urgent = Process::new(0, 10);
        urgent.set_busy(&table, false, now);
        (1..processes)
            .for_each(|slot| Process::new(slot, slot as i32 % 3).set_busy(&table, is_busy(slot), now));
        assert_eq!(table.entries(now).count(), processes);
        Self { table, urgent, now: now + MILLISECOND, times: Vec::new(), _directory: directory }
    }

    fn run(&mut self) {
        let start = Instant::now();
        for busy in [true, false].repeat(REQUESTS_IN_A_RUN as usize) {
            self.urgent.set_busy(&self.table, busy, self.now);
        }
        self.times.push(start.elapsed().as_secs_f64() * 1e6 / f64::from(REQUESTS_IN_A_RUN));
    }

    fn median(&mut self) -> f64 {
        self.times.sort_by(f64::total_cmp);
        self.times[RUNS / 2]
    }
}

fn main() {
    let mut cases =
        PROCESSES.map(|count| [Case::new(count, |slot| slot == 1), Case::new(count, |slot| slot % 2 == 1)]);
    for _ in 0..RUNS {
        cases.as_flattened_mut().iter_mut().for_each(Case::run);
    }
    let medians = cases.map(|pair| pair.map(|mut case| case.median()));
    println!("processes  one busy: us  over the first  half busy: us  over the first");
    for (processes, [one, half]) in PROCESSES.iter().zip(medians) {
        let [first_one, first_half] = medians[0];
        println!(
            "{processes:9}  {one:12.2}  {:14.1}  {half:13.2}  {:14.1}",
            one / first_one,
            half / first_half
        );
    }
}
