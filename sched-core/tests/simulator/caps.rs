//! Expected schedules under caps.

use sched_core::clock::{MICROSECOND, MILLISECOND, SECOND};
use sched_core::model::{Hints, Policy};

use crate::load::{ENDLESS, Load, periodic};
use crate::world::World;
use crate::{LEVELS, assert_near, cap, plain, priority, share};

#[test]
fn a_cap_holds_on_an_idle_device_over_any_two_seconds() {
    for policy in Policy::all() {
        for level in LEVELS {
            let record = World::seeded(policy, level, 0).with([(cap(30), ENDLESS)]).run(5 * SECOND / 2);
            let starts = (0..SECOND / 2).step_by(7 * MILLISECOND as usize);
            for percent in starts.map(|start| record.tracks[0].percent(start..start + 2 * SECOND)) {
                assert_near(&[percent], &[30.0], 0.5, (policy.name(), level));
            }
        }
    }
}

#[test]
fn a_cap_holds_whatever_the_kernels() {
    let syncing = Load::Syncing { kernel: MILLISECOND, gap: 10 * MICROSECOND };
    for level in LEVELS {
        for load in [syncing, Load::Endless(70 * MILLISECOND), periodic(7, 13)] {
            for limit in [1, 30, 50] {
                let got = World::new("priority", level).with([(cap(limit), load)]).run(7 * SECOND).percents();
                assert_near(&got, &[limit.into()], 1.0, (level, load));
            }
        }
    }
}

#[test]
fn an_equal_gets_what_a_cap_leaves() {
    for policy in Policy::all() {
        for level in LEVELS {
            let world = World::seeded(policy, level, 0).with([(cap(30), ENDLESS), (plain(), ENDLESS)]);
            let got = world.after(SECOND).run(2 * SECOND).percents();
            assert_near(&got, &[30.0, 70.0], 1.5, (policy.name(), level));
        }
    }
}

#[test]
fn time_taken_by_a_leader_does_not_count_against_a_cap() {
    let leader = Hints { cpu_priority: 1, deadline: 30 * MILLISECOND, laxity: 1, ..priority(1) };
    for policy in Policy::all() {
        for level in LEVELS {
            let mut world =
                World::seeded(policy, level, 0).with([(leader, periodic(9, 30)), (cap(30), ENDLESS)]);
            world.change(0, |told| told.focused = true);
            let got = world.after(SECOND).run(3 * SECOND).percents();
            assert_near(&got, &[30.0, 30.0], 1.5, (policy.name(), level));
        }
    }
}

#[test]
fn a_lower_priority_gets_what_a_capped_leader_leaves() {
    for level in LEVELS {
        let programs = [(Hints { cap: 30, ..priority(1) }, ENDLESS), (plain(), ENDLESS)];
        let got = World::new("priority", level).with(programs).run(2 * SECOND).percents();
        assert_near(&got, &[30.0, 70.0], 1.0, level);
    }
}

#[test]
fn each_share_is_a_cap_under_spup() {
    for level in LEVELS {
        for shares in [[75, 25], [50, 20], [30, 0]] {
            let mut world = World::new("SPUP", level).with(shares.map(|part| (share(part), ENDLESS)));
            assert_near(&world.run(2 * SECOND).percents(), &shares.map(f64::from), 1.0, level);
            world.set_load(0, Load::Idle);
            assert_near(&world.run(2 * SECOND).percents(), &[0.0, shares[1].into()], 1.0, level);
        }
    }
}
