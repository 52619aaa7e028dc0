//! Expected schedules where units take turns.

use sched_core::clock::{MICROSECOND, MILLISECOND, SECOND};
use sched_core::model::{Hints, Level, Policy};

use crate::load::{ENDLESS, Load, periodic};
use crate::record::ms;
use crate::world::World;
use crate::{LEVELS, assert_near, plain, priority, share};

fn sharing(policy: &str, level: Level, shares: &[u8]) -> World {
    World::new(policy, level).with(shares.iter().map(|part| (share(*part), ENDLESS))).after(SECOND / 2)
}

#[test]
fn a_timeslice_is_the_round_under_up_and_the_mean_turn_under_pup() {
    for (policy, turns) in [("UP", [3.75, 1.25]), ("PUP", [7.5, 2.5])] {
        let mut world = World::new(policy, Level::Interrupt);
        world.lateness = 0;
        let hints = |part| Hints { timeslice: 5000 * MICROSECOND, ..share(part) };
        let mut world = world.with([(hints(75), ENDLESS), (hints(25), ENDLESS)]).after(SECOND / 10);
        for (track, turn) in world.run(SECOND / 10).tracks.iter().zip(turns) {
            let lengths: Vec<_> = track.runs().map(|run| ms(run.end - run.start)).collect();
            let count = (100.0 / (turns[0] + turns[1])) as usize;
            assert_near(&lengths, &vec![turn; count], 0.001, policy);
        }
    }
}

#[test]
fn without_a_timeslice_the_turn_suits_the_level() {
    for (level, turns_a_second) in [(Level::Interrupt, 10.0), (Level::Gate, 12.5)] {
        for policy in ["UP", "PUP", "CFS"] {
            let record = sharing(policy, level, &[75, 25]).run(SECOND);
            let holds: Vec<_> = record.tracks.iter().map(|track| track.holds as f64).collect();
            assert_near(&holds, &[turns_a_second; 2], 1.0, (policy, level));
        }
    }
}

#[test]
fn device_time_follows_the_shares() {
    let cases: [&[u8]; 4] = [&[75, 25], &[50, 30, 20], &[95, 5], &[30, 25, 20, 10, 10, 5]];
    for level in LEVELS {
        for policy in ["share", "UP", "priority", "CHPF", "HHPF"] {
            for shares in cases {
                let want: Vec<_> = shares.iter().map(|share| f64::from(*share)).collect();
                let got = sharing(policy, level, shares).run(3 * SECOND).percents();
                assert_near(&got, &want, 0.6, (policy, level));
            }
        }
    }
}

#[test]
fn a_step_of_priority_is_worth_a_fifth_under_cfs() {
    for level in LEVELS {
        let mut world = World::new("CFS", level).with([(priority(0), ENDLESS), (priority(1), ENDLESS)]);
        let got = world.run(2 * SECOND).percents();
        assert_near(&[got[1] / got[0]], &[1.2], 0.01, level);
    }
}

#[test]
fn shares_charge_time_and_not_launches() {
    let syncing = Load::Syncing { kernel: 200 * MICROSECOND, gap: 5 * MICROSECOND };
    let deep = Load::Endless(20 * MILLISECOND);
    for level in LEVELS {
        for loads in [[syncing, deep], [deep, syncing]] {
            let mut world = World::new("share", level).with([share(75), share(25)].into_iter().zip(loads));
            assert_near(&world.run(2 * SECOND).percents(), &[75.0, 25.0], 2.5, (level, loads));
        }
    }
}

#[test]
fn idle_time_goes_to_whoever_is_busy() {
    for level in LEVELS {
        let mut world = sharing("share", level, &[75, 25]);
        world.set_load(0, Load::Idle);
        assert_near(&world.run(SECOND).percents(), &[0.0, 100.0], 0.5, level);
        world.set_load(0, periodic(10, 50));
        assert_near(&world.run(2 * SECOND).percents(), &[20.0, 78.0], 2.5, level);
    }
}

#[test]
fn a_share_of_zero_gets_little_but_the_gaps() {
    for level in LEVELS {
        let mut world = sharing("share", level, &[100, 0]);
        assert_near(&world.run(2 * SECOND).percents(), &[100.0, 0.0], 1.0, level);
        world.set_load(0, Load::Idle);
        assert_near(&world.run(SECOND).percents(), &[0.0, 100.0], 0.5, level);
    }
}

#[test]
fn equals_beneath_a_higher_priority_divide_what_it_leaves() {
    for level in LEVELS {
        for (shares, want) in [([75, 25], [30.0, 52.5, 17.5]), ([100, 100], [30.0, 35.0, 35.0])] {
            let lower = shares.map(|part| (share(part), ENDLESS));
            let mut world = World::new("priority", level)
                .with([(priority(1), periodic(9, 30))])
                .with(lower)
                .after(SECOND);
            let record = world.run(3 * SECOND);
            assert_near(&record.percents(), &want, 1.5, (level, shares));
            let slack = if level == Level::Interrupt { 0.2 } else { 2.2 };
            assert_near(&[record.tracks[0].worst_latency()], &[9.0], slack, (level, shares));
        }
    }
}

#[test]
fn no_equal_is_always_the_one_whose_turn_a_leader_takes() {
    let leaders = [(priority(1), periodic(50, 100)), (Hints { cap: 50, ..priority(1) }, ENDLESS)];
    for level in LEVELS {
        for leader in leaders {
            let mut world = World::new("priority", level).with([leader]).with([(plain(), ENDLESS); 2]);
            assert_near(&world.run(4 * SECOND).percents(), &[50.0, 25.0, 25.0], 2.0, (level, leader.1));
        }
    }
}

#[test]
fn handovers_beneath_a_leader_follow_its_requests_and_do_not_wake_it() {
    let programs = [(priority(1), periodic(9, 30)), (share(75), ENDLESS), (share(25), ENDLESS)];
    let mut world = World::new("priority", Level::Interrupt).with(programs).after(SECOND);
    let (mut had_turn, mut handovers, mut in_a_request) = (world.processes[1].order.turn, 0, 0);
    let record = world.run_watched(3 * SECOND, |world, _| {
        if std::mem::replace(&mut had_turn, world.processes[1].order.turn) != had_turn {
            handovers += 1;
            in_a_request += u32::from(world.processes[0].has_work());
        }
    });
    assert!(handovers >= 30 && in_a_request <= handovers / 10, "{in_a_request} of {handovers}");
    // It also decides for each reading of its count.
    assert!(record.tracks[0].decisions <= 2 * record.tracks[0].starts + 45, "{:?}", record.tracks[0]);
}

#[test]
fn equals_beneath_an_endless_leader_are_held_and_wake_seldom() {
    for shares in [[100, 100], [7, 93]] {
        let world = World::new("priority", Level::Interrupt).with([(priority(1), ENDLESS)]);
        let mut world = world.with(shares.map(|part| (share(part), ENDLESS)));
        for (track, process) in world.run(4 * SECOND).tracks.iter().zip(&world.processes).skip(1) {
            assert!(track.decisions < 200 && process.order.is_held(), "{shares:?}: {track:?}");
        }
    }
}

#[test]
fn a_former_leader_owes_its_new_equals_little() {
    for level in LEVELS {
        let programs = [(priority(1), ENDLESS), (priority(1), Load::Idle), (share(50), ENDLESS)];
        let mut world = World::new("priority", level).with(programs).after(10 * SECOND);
        world.change(0, |told| told.hints.priority = 0);
        let wait = world.run(SECOND).longest_wait(0);
        assert!(wait < 400.0, "{level:?}: {wait}");
        assert_near(&world.run(2 * SECOND).percents(), &[66.7, 0.0, 33.3], 1.5, level);
    }
}

#[test]
fn equals_on_top_share_and_keep_a_lower_priority_out() {
    for level in LEVELS {
        let mut world = sharing("priority", level, &[75, 25]).with([(priority(-1), ENDLESS)]);
        assert_near(&world.run(2 * SECOND).percents(), &[75.0, 25.0, 0.0], 0.5, level);
    }
}

#[test]
fn a_long_kernel_does_not_keep_its_turn_at_level_3() {
    for policy in Policy::all() {
        let programs = [(share(50), Load::Once(5 * SECOND)), (share(50), ENDLESS)];
        let record = World::seeded(policy, Level::Interrupt, 0).with(programs).run(3 * SECOND);
        assert_near(&record.percents(), &[50.0, 50.0], 2.0, policy.name());
        assert!(record.longest_wait(1) < 110.0, "{}: {}", policy.name(), record.longest_wait(1));
    }
}

#[test]
fn an_overrun_at_level_2_is_repaid() {
    let mut world = World::new("share", Level::Gate).with([(plain(), Load::Once(5 * SECOND))]);
    world = world.after(MILLISECOND).with([(share(100), ENDLESS)]);
    world.change(0, |told| told.hints.share = 25);
    world.set_load(0, ENDLESS);
    // The kernel runs beside the other's for 10 s. Then its owner waits until the other has had four times as much.
    assert_near(&world.run(10 * SECOND).percents(), &[50.0, 50.0], 1.0, "overrun");
    assert_near(&world.run(14 * SECOND).percents(), &[0.0, 100.0], 1.0, "repayment");
    assert_near(&world.after(2 * SECOND).run(2 * SECOND).percents(), &[20.0, 80.0], 1.0, "afterwards");
}

#[test]
fn the_others_take_turns_beside_an_overrun() {
    let world = World::new("share", Level::Gate).with([(plain(), Load::Once(5 * SECOND))]).after(MILLISECOND);
    let record = world.with([(plain(), ENDLESS); 5]).after(SECOND / 2).run(2 * SECOND);
    assert_near(&record.percents(), &[50.0, 10.0, 10.0, 10.0, 10.0, 10.0], 2.5, "five others");
}

#[test]
fn the_oldest_process_that_names_a_policy_decides() {
    let naming = |name, hints| (Hints { policy: Policy::named(name), ..hints }, ENDLESS);
    let mut world =
        World::new("fair", Level::Interrupt).with([naming("fair", priority(0)), naming("HPF", priority(1))]);
    assert_near(&world.run(SECOND).percents(), &[45.5, 54.5], 0.5, "both name one");
    world.change(0, |told| told.hints.policy = None);
    assert_near(&world.run(SECOND).percents(), &[0.0, 100.0], 0.5, "only the younger names one");
}

#[test]
fn a_pause_earns_no_credit_for_later() {
    for level in LEVELS {
        let mut world = sharing("share", level, &[100, 100]);
        world.change(0, |told| told.hints.priority = sched_core::model::NEVER_RUNS);
        world.run(5 * SECOND);
        world.change(0, |told| told.hints.priority = 0);
        assert_near(&world.run(SECOND).percents(), &[50.0, 50.0], 8.0, level);
    }
}

#[test]
fn many_equals_get_their_parts_though_few_of_them_have_a_timer() {
    for level in LEVELS {
        let mut world = sharing("share", level, &[100; 40]);
        let record = world.run(6 * SECOND);
        assert_near(&record.percents(), &[2.5; 40], 0.5, level);
        let now = world.now;
        let only_wait = world.processes.iter_mut().filter_map(|process| process.state.renew(now)).count();
        assert!(
            (30..32).contains(&only_wait),
            "{level:?}: {only_wait} need no decision to renew their lease"
        );

        let mut few = sharing("share", level, &[100; 4]);
        assert!(few.processes.iter_mut().all(|process| process.state.renew(few.now).is_none()), "{level:?}");
    }
}

#[test]
fn jobs_that_have_paused_once_or_twice_take_turns_again_at_once() {
    let mut world = sharing("share", Level::Interrupt, &[100, 100]);
    for load in [Load::Idle, Load::Once(MILLISECOND), ENDLESS] {
        (0..2).for_each(|index| world.set_load(index, load));
        world.run(SECOND / 10);
    }
    let record = world.run(SECOND);
    assert!(record.tracks.iter().all(|track| track.holds >= 9), "{:?}", record.percents());
}

#[test]
fn long_requests_with_pauses_run_side_by_side_with_an_equal_job() {
    let mut world =
        World::new("share", Level::Interrupt).with([(plain(), periodic(20, 70)), (plain(), ENDLESS)]);
    world.run(SECOND);
    assert!(world.run(2 * SECOND).tracks.iter().all(|track| track.holds == 0), "{world:?}");
}
