//! Expected schedules where some units go before others.

use sched_core::clock::{MILLISECOND, SECOND};
use sched_core::model::{DeviceId, Hints, Level};

use crate::load::{ENDLESS, Load, periodic};
use crate::world::World;
use crate::{LEVELS, assert_near, plain, priority};

fn deadline(milliseconds: u64) -> Hints {
    Hints { deadline: milliseconds * MILLISECOND, ..plain() }
}

/// How much later than alone an urgent request may end, in milliseconds: at level 2, 1 ms kernels run out.
fn slack(level: Level) -> f64 {
    if level == Level::Interrupt { 0.3 } else { 2.3 }
}

#[test]
fn each_rank_gets_what_those_above_it_leave() {
    let by_nice = |cpu_priority| Hints { cpu_priority, ..priority(-cpu_priority) };
    for level in LEVELS {
        for (policy, hints) in [
            ("HPF", [2, 1, 0].map(priority)),
            ("HHPF", [2, 1, 0].map(priority)),
            ("CHPF", [2, 1, 0].map(by_nice)),
        ] {
            let programs = hints.into_iter().zip([periodic(5, 25), periodic(12, 40), ENDLESS]);
            let record = World::new(policy, level).with(programs).run(SECOND);
            // On a short slice the middle rank keeps its turn for 2 ms after each request.
            let left = if level == Level::Interrupt { 45.0 } else { 49.0 };
            assert_near(&record.percents(), &[20.0, 30.0, left], 1.0, (policy, level));
            let worst = [0, 1].map(|index| record.tracks[index].worst_latency());
            assert_near(&worst, &[5.0, 17.0], 2.0 * slack(level), (policy, level));
        }
    }
}

#[test]
fn only_hhpf_holds_across_devices() {
    for level in LEVELS {
        for (policy, lower) in [("HPF", 100.0), ("HHPF", 60.0)] {
            let mut world = World::new(policy, level).with([(priority(1), periodic(20, 50))]);
            world.device = DeviceId(1);
            let got = world.with([(plain(), ENDLESS)]).run(SECOND).percents();
            assert_near(&got, &[40.0, lower], 2.0, (policy, level));
        }
    }
}

#[test]
fn deadlines_are_met_at_70_percent_load_beside_a_job_with_none() {
    for level in LEVELS {
        let tasks = [(5, 20), (12, 50), (21, 100)];
        let mut world = World::new("deadline", level).with([(plain(), ENDLESS)]).after(SECOND / 10);
        tasks.iter().for_each(|(work, period)| world.join(deadline(*period), periodic(*work, *period)));
        let record = world.run(2 * SECOND);
        assert_near(&record.percents(), &[29.0, 25.0, 24.0, 21.0], 1.5, level);
        for (track, (_, period)) in record.tracks[1..].iter().zip(tasks) {
            assert!(track.worst_latency() <= period as f64, "{level:?}: {}", track.worst_latency());
        }
    }
}

#[test]
fn the_k_earliest_deadlines_run_together() {
    for (k, ends) in [(1, [30.0, 10.0, 20.0]), (2, [30.0, 20.0, 20.0]), (3, [30.0; 3])] {
        let programs =
            [300, 100, 200].map(|due| (Hints { k, ..deadline(due) }, Load::Once(10 * MILLISECOND)));
        let record = World::new("KEDF", Level::Interrupt).with(programs).run(SECOND / 10);
        let got: Vec<_> = record.tracks.iter().map(|track| track.worst_latency()).collect();
        assert_near(&got, &ends, 0.8, k);
    }
}

#[test]
fn an_endless_job_with_a_deadline_starves_no_other_with_one() {
    for level in LEVELS {
        let programs = [(deadline(10), ENDLESS), (deadline(100), periodic(10, 200))];
        let record = World::new("deadline", level).with(programs).run(2 * SECOND);
        assert_near(&record.percents(), &[95.0, 5.0], 0.5, level);
        assert!(record.tracks[1].worst_latency() < 115.0, "{level:?}: {}", record.tracks[1].worst_latency());

        let programs = [10, 40, 100].map(|due| (deadline(due), ENDLESS));
        let record = World::new("deadline", level).with(programs).run(2 * SECOND);
        assert!((0..3).all(|index| record.longest_wait(index) < 250.0), "{level:?}: {:?}", record.percents());
    }
}

#[test]
fn a_priority_counts_once_the_laxity_is_used_up() {
    for level in LEVELS {
        // For 20 ms it has half of the device, and then all of it for the 20 ms of work that are left.
        let lax = Hints { laxity: 20 * MILLISECOND, ..priority(1) };
        let mut world = World::new("LAX", level).with([(lax, periodic(30, 100)), (priority(5), ENDLESS)]);
        let record = world.run(SECOND);
        assert_near(&[record.tracks[0].worst_latency()], &[40.0], slack(level), level);
        assert_near(&record.percents(), &[30.0, 70.0], 0.5, level);
    }
}

#[test]
fn the_active_process_goes_first() {
    for level in LEVELS {
        let mut world = World::new("AWF", level).with([(plain(), ENDLESS), (priority(5), ENDLESS)]);
        assert_near(&world.run(SECOND).percents(), &[50.0, 50.0], 0.5, level);
        world.change(0, |told| told.focused = true);
        assert_near(&world.run(SECOND).percents(), &[100.0, 0.0], 0.5, level);
        world.set_load(0, periodic(10, 50));
        assert_near(&world.run(SECOND).percents(), &[20.0, 80.0], 1.0, level);
    }
}

#[test]
fn a_short_job_goes_first_under_mlfq() {
    for level in LEVELS {
        for endless in [2, 5, 12] {
            let world = World::new("MLFQ", level).with([(plain(), periodic(5, 200))]);
            let record = world.with(vec![(plain(), ENDLESS); endless]).after(2 * SECOND).run(2 * SECOND);
            let slack = if level == Level::Gate { endless as f64 + 0.3 } else { slack(level) };
            assert_near(&[record.tracks[0].worst_latency()], &[5.0], slack, (level, endless));
            assert_near(&record.percents()[1..], &vec![97.5 / endless as f64; endless], 2.0, level);
        }
    }
}

#[test]
fn a_job_sinks_under_mlfq_as_it_runs_and_rises_as_it_rests() {
    for level in LEVELS {
        let mut world =
            World::new("MLFQ", level).with([(plain(), Load::Idle), (plain(), ENDLESS)]).after(SECOND);
        for _ in 0..2 {
            world.set_load(0, ENDLESS);
            assert_near(&world.run(65 * MILLISECOND).percents(), &[100.0, 0.0], 3.0, level);
            assert_near(&world.run(SECOND).percents(), &[50.0, 50.0], 3.0, level);
            world.set_load(0, Load::Idle);
            world.run(SECOND / 2);
        }
    }
}

#[test]
fn a_stream_of_short_jobs_does_not_starve_a_long_one_under_mlfq() {
    let mut world = World::new("MLFQ", Level::Interrupt).with([(plain(), ENDLESS)]).after(SECOND / 2);
    // Together they fill the device, and each rests for long enough to stay on top.
    for _ in 0..4 {
        world = world.with([(plain(), periodic(5, 20))]).after(5 * MILLISECOND);
    }
    let record = world.run(4 * SECOND);
    assert!(record.percents()[0] > 2.0, "{:?}", record.percents());
}

#[test]
fn urgency_is_lent_through_a_chain_of_waits() {
    let urgent = Hints { cpu_priority: 2, deadline: 50 * MILLISECOND, laxity: 1, ..priority(2) };
    let middling = Hints { cpu_priority: 1, deadline: 500 * MILLISECOND, laxity: 1, ..priority(1) };
    for level in LEVELS {
        for policy in ["HPF", "HHPF", "CHPF", "KEDF", "LAX", "AWF", "MLFQ"] {
            let mut world = World::new(policy, level).with([(middling, ENDLESS)]).after(SECOND / 5);
            world = world.with([plain(), plain(), urgent].map(|hints| (hints, Load::Once(3 * MILLISECOND))));
            world.change(3, |told| told.focused = true);
            (world.processes[3].awaits, world.processes[2].awaits) = (Some(2), Some(1));
            let record = world.run(SECOND / 10);
            assert_near(&[record.tracks[3].worst_latency()], &[9.0], 1.0 + slack(level), (policy, level));
        }
    }
}

#[test]
fn a_cycle_of_waits_stalls_nobody_else() {
    for level in LEVELS {
        let programs = [(priority(2), ENDLESS), (priority(1), ENDLESS), (plain(), ENDLESS)];
        let mut world = World::new("priority", level).with(programs);
        (world.processes[0].awaits, world.processes[1].awaits) = (Some(1), Some(0));
        assert_near(&world.run(SECOND).percents(), &[0.0, 0.0, 100.0], 0.1, level);
    }
}

#[test]
fn a_stopped_leader_is_passed_over_when_its_lease_ends() {
    for level in LEVELS {
        let programs = [(priority(1), ENDLESS), (plain(), ENDLESS)];
        let mut world = World::new("priority", level).with(programs).after(SECOND / 2);
        world.set_load(0, Load::Idle);
        world.processes[0].is_frozen = true;
        let wait = world.run(SECOND).longest_wait(1);
        assert!(wait <= 201.0, "{level:?}: {wait}");
    }
}

#[test]
fn it_is_passed_over_as_soon_by_many_of_which_few_have_a_timer() {
    let lower = [(plain(), ENDLESS); 40];
    let mut world =
        World::new("priority", Level::Gate).with([(priority(1), ENDLESS)]).with(lower).after(SECOND / 5);
    let (now, leases_end) = (world.now, world.processes[0].status.busy_until);
    let plan = sched_core::plan::plan(&world.table(), now);
    assert_eq!(plan.until[1..].iter().filter(|until| **until <= leases_end).count(), 8);
    let mut renewals: Vec<_> =
        world.processes[1..].iter_mut().map(|process| process.state.renew(now)).collect();
    renewals.retain(|entries| entries.as_ref().is_none_or(|entries| entries[0].wakes_at <= leases_end));
    assert_eq!(renewals.len(), 8, "those go on deciding, or keep their timers through a renewal");
}
