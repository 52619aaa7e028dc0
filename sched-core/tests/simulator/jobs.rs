//! Expected schedules where jobs have several workers, and users several jobs.

use fastrand::Rng;
use sched_core::clock::{MILLISECOND, SECOND};
use sched_core::model::{Hints, JobId, Level, Slice};

use crate::load::{ENDLESS, Load, periodic};
use crate::world::World;
use crate::{LEVELS, assert_near, cap, plain, priority, share};

fn worker(job: u64, hints: Hints) -> Hints {
    Hints { job: JobId(job), has_mates: true, ..hints }
}

fn of_user(user: u32, hints: Hints) -> Hints {
    Hints { user, ..hints }
}

/// The percentages of the first `count` together, and of all the others.
fn split(world: World, count: usize) -> [f64; 2] {
    let got = world.after(SECOND).run(6 * SECOND).percents();
    [got[..count].iter().sum(), got[count..].iter().sum()]
}

#[test]
fn four_workers_have_one_share() {
    for level in LEVELS {
        for (policy, theirs, others) in
            [("share", 50, 50), ("share", 25, 75), ("UP", 50, 50), ("priority", 75, 25)]
        {
            let workers = [(worker(1, share(theirs)), ENDLESS); 4];
            let world = World::new(policy, level).with(workers).with([(share(others), ENDLESS)]);
            assert_near(&split(world, 4), &[theirs.into(), others.into()], 1.5, (policy, level));
        }
    }
}

#[test]
fn workers_run_at_once_in_their_turn_and_are_never_held_for_each_other() {
    for level in LEVELS {
        let mut world = World::new("share", level).with([(worker(1, plain()), ENDLESS); 3]).after(SECOND);
        assert!(world.run(SECOND).tracks.iter().all(|track| track.holds == 0), "{world:?}");
        let mut world = world.with([(plain(), ENDLESS)]).after(SECOND);
        let mut apart = 0;
        world.run_watched(SECOND, |world, span| {
            let held = |index: usize| world.processes[index].order.is_held();
            apart += span * u64::from(held(0) != held(1) || held(0) != held(2));
        });
        assert!(apart < SECOND / 50, "{level:?}: {apart}");
    }
}

#[test]
fn a_job_has_one_cap_whatever_its_workers_do() {
    let brief = Load::Syncing { kernel: MILLISECOND / 2, gap: MILLISECOND };
    for level in LEVELS {
        for policy in ["priority", "share"] {
            for loads in [[ENDLESS; 4], [brief; 4], [ENDLESS, brief, periodic(3, 20), Load::Idle]] {
                let world = World::new(policy, level).with(loads.map(|load| (worker(1, cap(20)), load)));
                let mut world = world.after(SECOND);
                let charged =
                    |world: &World| world.table().iter().map(|unit| unit.usage.device_time).sum::<u64>();
                let (before, got) = (charged(&world), world.run(5 * SECOND).percents().iter().sum::<f64>());
                let charged = 100.0 * (charged(&world) - before) as f64 / (5 * SECOND) as f64;
                // Short steps are also charged for the gaps that they bridge.
                let least = if matches!(loads[1], Load::Endless(_)) { 19.0 } else { 10.0 };
                let is_right = (least..21.0).contains(&got) && (19.0..21.0).contains(&charged);
                assert!(is_right, "{policy}, {level:?}, {loads:?}: got {got}, charged {charged}");
            }
        }
    }
}

#[test]
fn no_charge_is_lost_when_workers_decide_at_the_same_moment() {
    for level in LEVELS {
        let racing = |hints| {
            let mut world = World::new("share", level);
            (world.lateness, world.has_races) = (0, true);
            world.with([(worker(1, hints), ENDLESS); 4])
        };
        assert_near(&split(racing(cap(30)), 4), &[30.0, 0.0], 1.0, level);
        assert_near(&split(racing(plain()).with([(plain(), ENDLESS)]), 4), &[50.0, 50.0], 1.5, level);
        assert_near(
            &split(racing(plain()).with([(of_user(1, plain()), ENDLESS)]), 4),
            &[50.0, 50.0],
            1.5,
            level,
        );
    }
}

#[test]
fn a_user_gains_nothing_by_starting_more() {
    for level in LEVELS {
        for policy in ["share", "fair"] {
            for load in
                [ENDLESS, periodic(5, 30), Load::Syncing { kernel: 20 * MILLISECOND, gap: 50 * MILLISECOND }]
            {
                let many = [(of_user(1, plain()), load); 10];
                let world = World::new(policy, level).with(many).with([(of_user(2, plain()), ENDLESS)]);
                // Those with gaps are charged for the 2 ms in which they keep the turn in vain.
                let [many, one] = split(world, 10);
                assert!(
                    (45.0..51.0).contains(&many) && (49.0..52.0).contains(&one),
                    "{policy}, {level:?}, {load:?}: {many}, {one}"
                );
            }
        }
    }
}

#[test]
fn the_jobs_of_a_user_with_many_have_whole_turns_and_even_parts() {
    for level in LEVELS {
        let many = [(of_user(1, plain()), ENDLESS); 10];
        let record = World::new("share", level)
            .with(many)
            .with([(of_user(2, plain()), ENDLESS)])
            .after(SECOND)
            .run(10 * SECOND);
        assert_near(&record.percents()[..10], &[5.0; 10], 0.7, level);
        assert!(
            record.tracks[..10].iter().all(|track| track.holds < 20),
            "{level:?}: {}",
            record.tracks[0].holds
        );
        assert!(record.longest_wait(10) < 160.0, "{level:?}: {}", record.longest_wait(10));
    }
}

#[test]
fn a_user_weighs_as_much_as_their_heaviest_busy_job() {
    for level in LEVELS {
        let jobs = [(1, 75, ENDLESS), (1, 25, ENDLESS), (2, 25, ENDLESS), (2, 100, Load::Idle)];
        let jobs = jobs.map(|(user, part, load)| (of_user(user, share(part)), load));
        let got = World::new("share", level).with(jobs).after(SECOND).run(6 * SECOND).percents();
        assert_near(&got, &[56.25, 18.75, 25.0, 0.0], 1.0, level);
    }
}

#[test]
fn a_notebook_is_answered_at_once_beside_its_users_training() {
    for level in LEVELS {
        let notebook = Load::Syncing { kernel: MILLISECOND / 10, gap: 20 * MILLISECOND };
        let programs =
            [(1, notebook), (1, ENDLESS), (2, ENDLESS)].map(|(user, load)| (of_user(user, plain()), load));
        let record = World::new("share", level).with(programs).after(SECOND).run(3 * SECOND);
        assert!(record.tracks[0].worst_latency() < 1.0, "{level:?}: {}", record.tracks[0].worst_latency());
    }
}

#[test]
fn beneath_a_leader_one_worker_at_a_time_has_the_short_slice() {
    let below =
        [worker(1, plain()), worker(1, plain()), worker(1, plain()), plain()].map(|hints| (hints, ENDLESS));
    let mut world = World::new("priority", Level::Interrupt)
        .with(below)
        .with([(priority(10), periodic(2, 10))])
        .after(SECOND);
    let mut together = 0;
    let record = world.run_watched(6 * SECOND, |world, span| {
        let runs = world.processes.iter().filter(|it| it.is_runnable() && it.controls.slice == Slice::Short);
        together += span * u64::from(runs.count() > 1);
    });
    assert_near(&record.percents(), &[13.3, 13.3, 13.3, 40.0, 20.0], 1.5, "a third of a job's part each");
    assert!(together < SECOND / 100 && record.tracks[4].worst_latency() < 2.5, "{together}, {world:?}");
}

#[test]
fn a_worker_that_finishes_nothing_hands_the_short_slice_on() {
    let longest_wait = |kernel| {
        let workers = [(worker(1, plain()), Load::Endless(kernel)); 2];
        let world = World::new("priority", Level::Interrupt).with(workers).with([(priority(10), Load::Idle)]);
        world.after(SECOND).run(2 * SECOND).longest_wait(0)
    };
    let (busy, stuck) = (longest_wait(MILLISECOND), longest_wait(100 * SECOND));
    assert!(busy > 50.0 && stuck < 35.0, "{busy}, {stuck}");

    let workers = [MILLISECOND, 50 * MILLISECOND].map(|kernel| (worker(1, plain()), Load::Endless(kernel)));
    let world = World::new("priority", Level::Interrupt).with(workers).with([(priority(10), Load::Idle)]);
    assert_near(&split(world, 1), &[50.0, 50.0], 5.0, "long kernels lose nothing by it");
}

#[test]
fn any_mix_of_users_jobs_and_workers_gets_its_parts() {
    for seed in 0..20 {
        let mut rng = Rng::with_seed(seed);
        let (mut world, mut jobs) = (World::new("share", LEVELS[rng.usize(..2)]), Vec::new());
        for job in 1..=rng.u64(2..=5) {
            let (user, part, workers) = (rng.u32(..3), rng.u8(20..=100), rng.usize(1..=3));
            let hints = Hints { has_mates: workers > 1, ..worker(job, of_user(user, share(part))) };
            jobs.push((user, f64::from(part), world.processes.len()..world.processes.len() + workers));
            world = world.with(vec![(hints, ENDLESS); workers]);
        }
        let shares = |user| jobs.iter().filter(move |job| job.0 == user).map(|job| job.1);
        let weight = |user| shares(user).fold(0.0, f64::max);
        let all: f64 = (0..3).map(weight).sum();
        let want: Vec<_> = jobs
            .iter()
            .map(|(user, part, _)| 100.0 * weight(*user) / all * part / shares(*user).sum::<f64>())
            .collect();
        let each = world.after(SECOND).run(5 * SECOND).percents();
        let got: Vec<f64> = jobs.iter().map(|(.., workers)| each[workers.clone()].iter().sum()).collect();
        assert_near(&got, &want, 2.0, seed);
    }
}
