//! Expected schedules for processes that have been told to end.

use sched_core::clock::{MICROSECOND, MILLISECOND, NEVER, SECOND};
use sched_core::model::{Hints, Level, NEVER_RUNS, Policy};

use crate::load::{ENDLESS, Load, periodic};
use crate::world::World;
use crate::{LEVELS, assert_near, cap, plain, priority, share};

fn told_to_end(hints: Hints) -> Hints {
    Hints { grace_until: NEVER, ..hints }
}

/// A server that is above the others under every policy that has ranks.
fn beneath_server(policy: Policy, level: Level, load: Load, jobs: &[(Hints, Load)]) -> World {
    let server = Hints { cpu_priority: 1, deadline: 30 * MILLISECOND, laxity: 1, ..priority(40) };
    let mut world = World::seeded(policy, level, 0).with([(server, load)]).with(jobs.iter().copied());
    world.change(0, |told| told.focused = true);
    world.after(3 * SECOND / 2)
}

#[test]
fn neither_a_cap_nor_the_priority_that_never_runs_holds_it() {
    for policy in Policy::all() {
        for level in LEVELS {
            for hints in [cap(1), priority(NEVER_RUNS), share(0)] {
                let mut world = World::seeded(policy, level, 0).with([(told_to_end(hints), ENDLESS)]);
                assert_near(&world.run(SECOND).percents(), &[100.0], 0.5, (policy.name(), level, hints));
            }
        }
    }
}

#[test]
fn it_gets_a_tenth_at_least_under_every_policy_and_the_server_keeps_half() {
    let job = told_to_end(Hints { share: 0, ..priority(NEVER_RUNS) });
    for policy in Policy::all() {
        for level in LEVELS {
            let got = beneath_server(policy, level, ENDLESS, &[(job, ENDLESS)]).run(4 * SECOND).percents();
            assert!(got[0] >= 50.0 && got[1] >= 9.9, "{}, {level:?}: {got:?}", policy.name());
        }
    }
}

#[test]
fn many_together_take_less_than_half_whatever_their_kernels() {
    let syncing = Load::Syncing { kernel: 100 * MICROSECOND, gap: MILLISECOND };
    let loads = [
        ENDLESS,
        Load::Endless(30 * MILLISECOND),
        Load::Endless(400 * MILLISECOND),
        periodic(7, 23),
        syncing,
    ];
    for level in LEVELS {
        for count in [1, 2, 5] {
            for first in 0..loads.len() {
                let jobs: Vec<_> = (0..count)
                    .map(|index| (told_to_end(plain()), loads[(first + index) % loads.len()]))
                    .collect();
                let got =
                    beneath_server(Policy::default(), level, ENDLESS, &jobs).run(10 * SECOND).percents();
                let case = format!("{level:?}, {count} from load {first}: {got:.1?}");
                assert!(got[0] >= 50.0 && got[1..].iter().all(|part| *part > 0.0), "{case}");
            }
        }
    }
}

#[test]
fn a_server_that_their_long_kernels_stall_is_not_taken_to_wait_for_them() {
    let jobs = [(told_to_end(plain()), Load::Endless(SECOND / 2)); 6];
    let mut world = beneath_server(Policy::default(), Level::Gate, Load::Endless(SECOND / 2), &jobs);
    let got = world.run(30 * SECOND).percents();
    assert!(got[0] >= 50.0 && got[1..].iter().all(|part| *part > 2.0), "{got:.1?}");
}

#[test]
fn it_takes_nothing_from_a_server_that_leaves_it_gaps() {
    for level in LEVELS {
        for load in [periodic(8, 10), periodic(900, 1500)] {
            for count in [1, 6] {
                let jobs = vec![(told_to_end(plain()), ENDLESS); count];
                let record = beneath_server(Policy::default(), level, load, &jobs).run(6 * SECOND);
                assert_eq!(record.tracks[0].holds, 0, "{level:?}, {load:?}, {count} jobs");
            }
        }
    }
}

#[test]
fn small_steps_get_through_between_a_servers_long_kernels() {
    let steps = Load::Syncing { kernel: 200 * MICROSECOND, gap: 100 * MICROSECOND };
    let jobs = [(told_to_end(plain()), steps)];
    let record =
        beneath_server(Policy::default(), Level::Gate, Load::Endless(SECOND / 2), &jobs).run(5 * SECOND);
    assert!(record.tracks[1].latencies.len() >= 1000, "{}", record.tracks[1].latencies.len());
    assert!(record.percents()[0] >= 50.0, "{:?}", record.percents());
}

#[test]
fn it_stops_taking_when_the_server_calms_down_and_when_its_grace_ends() {
    for level in LEVELS {
        let mut world = beneath_server(Policy::default(), level, ENDLESS, &[(told_to_end(plain()), ENDLESS)]);
        assert_near(&world.run(2 * SECOND).percents(), &[60.0, 40.0], 3.0, level);
        world.change(1, |told| told.hints.grace_until = 0);
        assert_near(&world.run(2 * SECOND).percents(), &[100.0, 0.0], 0.5, level);

        world.change(1, |told| told.hints.grace_until = NEVER);
        assert_near(&world.run(SECOND).percents(), &[60.0, 40.0], 3.0, level);
        world.set_load(0, periodic(3, 10));
        assert_eq!(world.after(SECOND).run(2 * SECOND).tracks[0].holds, 0, "{level:?}");
    }
}

/// Only a decision finds that a grace is over.
#[test]
fn one_that_waits_for_its_turn_goes_on_deciding_until_its_grace_ends() {
    let mut world = World::new("share", Level::Gate).with([(told_to_end(plain()), ENDLESS); 40]);
    let record = world.run(2 * SECOND);
    let least = record.tracks.iter().map(|track| track.decisions).min();
    assert!(least >= Some(29), "one in each heartbeat: {least:?}");
}
