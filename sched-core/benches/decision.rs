//! What one decision costs: bring the accounts up to date, publish a slot, read the whole table, plan, and find who is behind.
//!
//!     cargo bench -p sched-core --bench decision
//!
//! One process plays every unit, so the table is in this core's cache and nobody is woken.

#[path = "../tests/common/mod.rs"]
mod common;

use std::hint::black_box;
use std::time::Instant;

use common::{behind, busy, idle, plan_for};
use sched_core::Level;
use sched_core::clock::{self, Nanos};
use sched_core::plan::Meter;
use sched_core::table::{Domain, Entry, Table};
use tempfile::TempDir;

const PROCESSES: [usize; 3] = [2, 20, 200];
const ROUNDS: usize = 101;
const DECISIONS_IN_A_ROUND: u32 = 200;

/// A table with one urgent unit and the rest at three lower priorities, every other one busy.
struct Case {
    table: Table,
    own: Entry,
    now: Nanos,
    /// Microseconds for one decision, in each round.
    times: Vec<f64>,
    _directory: TempDir,
}

impl Case {
    fn new(processes: usize) -> Self {
        let directory = TempDir::new().expect("a temporary directory");
        let table = Table::attach(&Domain::new(Some(directory.path()))).expect("a table");
        let (now, mut taken) = (clock::now(), Vec::new());
        let entry = |index: usize| {
            let priority = if index == 0 { 10 } else { index as i32 % 3 };
            let entry = idle(index as u64 + 1, priority, Level::Interrupt);
            if index == 0 || index % 2 == 1 { busy(entry, now) } else { entry }
        };
        for index in 0..processes {
            taken.push(table.claim(&taken).expect("a free slot"));
            table.slots()[taken[index]].publish(&entry(index));
        }
        Self { table, own: entry(0), now, times: Vec::new(), _directory: directory }
    }

    /// Returns how many units it saw.
    fn decide(&self) -> usize {
        let others: Vec<_> = self.table.entries(self.now).skip(1).map(|(_, entry)| entry.status).collect();
        let mut own = self.own;
        Meter::default().advance(&mut own.status, false, self.own.status.busy_until, &others, self.now);
        self.table.slots()[0].publish(&own);
        let entries: Vec<_> = self.table.entries(self.now).map(|(_, entry)| entry).collect();
        black_box(behind(&entries, &plan_for(&entries, self.now), self.now).count());
        entries.len()
    }
}

fn main() {
    let mut cases = PROCESSES.map(Case::new);
    for _ in 0..ROUNDS {
        for (case, processes) in cases.iter_mut().zip(PROCESSES) {
            let start = Instant::now();
            (0..DECISIONS_IN_A_ROUND).for_each(|_| assert_eq!(case.decide(), processes));
            case.times.push(start.elapsed().as_secs_f64() * 1e6 / f64::from(DECISIONS_IN_A_ROUND));
        }
    }

    let medians = cases.map(|mut case| {
        case.times.sort_by(f64::total_cmp);
        case.times[ROUNDS / 2]
    });
    println!("processes  median us  over the first");
    for (processes, median) in PROCESSES.iter().zip(medians) {
        println!("{processes:9}  {median:9.2}  {:14.1}", median / medians[0]);
    }
}
