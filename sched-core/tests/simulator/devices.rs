//! Jobs with a process on each of several devices, which must run at the same moments.

use std::ops::Range;

use sched_core::clock::{MILLISECOND, Nanos, SECOND};
use sched_core::model::{DeviceId, Hints, Level};

use crate::load::{ENDLESS, Load, periodic};
use crate::record::Record;
use crate::world::World;
use crate::{LEVELS, assert_near, priority, share};

/// Two jobs with a process on each of two devices. The second device's start later, and in the other order.
fn two_jobs_on_two_devices(mut world: World, shares: [u8; 2]) -> Record {
    let job = |job: usize| (Hints { lineage: 100 + job as u64, ..share(shares[job]) }, ENDLESS);
    world = world.with([job(0), job(1)]).after(37 * MILLISECOND);
    world.device = DeviceId(1);
    world.with([job(1)]).after(230 * MILLISECOND).with([job(0)]).after(SECOND).run(2 * SECOND)
}

/// The part of its time for which the process at `index` runs while the one at `peer` is held, in percent.
fn time_apart(record: &Record, index: usize, peer: usize) -> f64 {
    let length = |run: &Range<Nanos>| (run.end - run.start) as f64;
    let runs = || record.tracks[index].runs();
    let apart: f64 = runs().map(|run| length(&run) * (100.0 - record.tracks[peer].percent(run))).sum();
    apart / runs().map(|run| length(&run)).sum::<f64>()
}

#[test]
fn devices_change_turns_together() {
    for level in LEVELS {
        for (policy, shares) in [("share", [75, 25]), ("fair", [100, 100]), ("priority", [40, 60])] {
            let record = two_jobs_on_two_devices(World::new(policy, level), shares);
            let apart = [time_apart(&record, 0, 3), time_apart(&record, 1, 2)];
            let tolerance = if level == Level::Interrupt { 1.0 } else { 10.0 };
            assert_near(&apart, &[0.0; 2], tolerance, (policy, level));
        }
    }
}

/// A leader that is busy on the first device, and idle on the second.
fn with_leaders(level: Level, load: Load) -> World {
    let mut world = World::new("priority", level);
    for (device, load) in [(1, Load::Idle), (0, load)] {
        world.device = DeviceId(device);
        world.join(priority(1), load);
    }
    world
}

#[test]
fn devices_change_turns_together_beneath_a_higher_priority() {
    // At level 2 a turn grows by what the leader takes of it, until the next round.
    for (level, tolerance) in [(Level::Interrupt, 1.0), (Level::Gate, 15.0)] {
        let record = two_jobs_on_two_devices(with_leaders(level, periodic(2, 31)), [60, 40]);
        let apart = [time_apart(&record, 2, 5), time_apart(&record, 3, 4)];
        assert_near(&apart, &[0.0; 2], tolerance, level);
    }
}

#[test]
fn keeping_step_does_not_make_one_job_bear_a_periodic_leader() {
    let record = two_jobs_on_two_devices(with_leaders(Level::Interrupt, periodic(50, 100)), [100, 100]);
    assert_near(&record.percents()[2..4], &[25.0, 25.0], 3.0, "the leader's device");
}
