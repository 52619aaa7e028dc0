//! Single decisions, for what takes no time in the simulated world.

use sched_core::clock::{DAY, MILLISECOND, Nanos};
use sched_core::decide::Snapshot;
use sched_core::model::{DeviceId, Hints, Level, Policy};

use crate::load::ENDLESS;
use crate::process::Process;

fn idle(id: u64, hints: Hints) -> Process {
    let mut process = Process::new(id, DeviceId(0), Hints { lineage: id, ..hints }, Level::Interrupt);
    process.decide(&Snapshot::default(), false, DAY);
    process
}

fn give_work(process: &mut Process, now: Nanos) {
    process.program.set_load(ENDLESS, now);
    process.program.submit(now);
}

#[test]
fn of_two_that_become_busy_at_once_the_later_deadline_never_starts() {
    let due_in = |deadline| Hints { deadline, policy: Policy::named("deadline"), ..Hints::default() };
    let mut both = [idle(1, due_in(20 * MILLISECOND)), idle(2, due_in(50 * MILLISECOND))];
    both.iter_mut().for_each(|process| give_work(process, DAY));
    for round in 0..4 {
        // Each reads the table before the other has published.
        let snapshots = [1, 0].map(|other| Snapshot::of([both[other].entry], DAY));
        both.iter_mut()
            .zip(&snapshots)
            .for_each(|(process, snapshot)| _ = process.decide(snapshot, round > 0, DAY));
        assert!(!both[1].status.running && !both[1].controls.stopped, "round {round}");
    }
    assert!(both[0].status.running && both[1].order.is_held());
}

#[test]
fn a_unit_is_charged_for_a_stop_that_is_slow_but_not_for_the_usual_one() {
    for (stop_takes, charged) in [(MILLISECOND / 2, 0), (21 * MILLISECOND, 20 * MILLISECOND)] {
        let (mut process, alone) = (idle(1, Hints::default()), Snapshot::default());
        give_work(&mut process, DAY);
        process.decide(&alone, false, DAY);
        process.told.hints.paused = true;
        assert!(process.decide(&alone, false, DAY).controls.stopped);
        process.decide(&alone, true, DAY + stop_takes);
        assert_eq!((process.status.running, process.status.usage.ran), (false, charged));
    }
}
