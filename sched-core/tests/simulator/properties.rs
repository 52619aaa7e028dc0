//! What every policy gives in the long run, for random hints and histories.

use sched_core::clock::SECOND;
use sched_core::model::Hints;

use crate::load::{ENDLESS, Load};
use crate::scenario::{self, Scenario};
use crate::world::World;
use crate::{assert_near, plain, share};

/// Units that differ only in their shares. They add up to 100 at most, so under SPUP too none meets its cap early.
fn equals(scenario: &mut Scenario) -> (World, Vec<f64>) {
    let count = scenario.rng.u8(2..=5);
    let mut shares: Vec<_> = (1..count).map(|_| scenario.rng.u8(5..100 / count)).collect();
    shares.push(100 - shares.iter().sum::<u8>());
    scenario.rng.shuffle(&mut shares);
    let world = scenario.empty_world().with(shares.iter().map(|part| (share(*part), scenario.brief_load())));
    (world, shares.into_iter().map(f64::from).collect())
}

/// MLFQ evens out what units have had, whatever their shares.
fn sharing_scenarios() -> impl Iterator<Item = Scenario> {
    scenario::all().filter(|scenario| scenario.policy.name() != "MLFQ")
}

#[test]
fn shares_converge_whatever_came_before() {
    for mut scenario in sharing_scenarios() {
        let (mut world, mut shares) = equals(&mut scenario);
        if scenario.policy.name() == "fair" {
            shares = vec![100.0 / shares.len() as f64; shares.len()];
        }
        world.run(scenario.span(0, 1000));
        (0..shares.len()).for_each(|index| world.set_load(index, ENDLESS));
        let record = world.after(2 * SECOND).run(3 * SECOND);
        assert_near(&record.percents(), &shares, 1.5, &scenario);
    }
}

#[test]
fn neither_a_newcomer_nor_a_long_sleeper_monopolizes() {
    for mut scenario in scenario::all() {
        let count = scenario.rng.usize(1..=3);
        let hints = Hints { share: 100 / (count as u8 + 1), ..scenario.hints() };
        let hints = Hints { cap: 100, deadline: hints.deadline / 2, ..hints };
        let mut world = scenario.empty_world().with(vec![(hints, ENDLESS); count]);
        if scenario.rng.bool() {
            world = world.with([(hints, ENDLESS)]).after(scenario.span(0, 200));
            world.set_load(count, Load::Idle);
            world = world.after(2 * SECOND);
            world.set_load(count, ENDLESS);
        } else {
            world = world.after(2 * SECOND).with([(hints, ENDLESS)]);
        }
        let record = world.run(SECOND);
        assert_near(&record.percents(), &vec![100.0 / (count + 1) as f64; count + 1], 9.0, &scenario);
    }
}

#[test]
fn nothing_starves_among_units_of_one_rank() {
    for mut scenario in scenario::all() {
        let (mut world, rank) = (scenario.empty_world(), scenario.hints());
        for _ in 0..scenario.rng.usize(2..=6) {
            let own = scenario.hints();
            let deadline = if rank.deadline == 0 { 0 } else { scenario.span(5, 100) };
            // Under LAX a negative priority asks to be put behind newer work.
            let hints = Hints {
                priority: rank.priority.abs(),
                share: own.share.max(20),
                cap: own.cap,
                deadline,
                ..rank
            };
            let is_endless = world.processes.is_empty() || scenario.rng.bool();
            world.join(hints, if is_endless { ENDLESS } else { scenario.brief_load() });
        }
        // A higher rank that leaves gaps changes nothing in this.
        if scenario.rng.bool() {
            let leader = Hints { priority: 2, cpu_priority: 2, deadline: SECOND / 100, laxity: 1, ..plain() };
            world.join(leader, Load::Periodic { work: scenario.span(1, 10), period: scenario.span(20, 120) });
        }
        let (mut waits, case) = ([0; 8], format!("{scenario:?}"));
        world.run_watched(2 * SECOND, |world, step| {
            for (index, (process, wait)) in world.processes.iter().zip(&mut waits).enumerate() {
                let is_waiting =
                    process.has_work() && !process.status.usage.throttled && world.part_of(process) == 0.0;
                *wait = if is_waiting { *wait + step } else { 0 };
                assert!(*wait < 3 * SECOND / 2, "{case}: process {index} starves in {world:?}");
            }
        });
    }
}

#[test]
fn an_idle_unit_stalls_nobody() {
    for mut scenario in scenario::all() {
        let mut world = scenario.empty_world();
        for _ in 0..scenario.rng.usize(1..=3) {
            world.join(scenario.hints(), Load::Once(scenario.span(1, 5)));
        }
        world = world.after(SECOND / 5).with([(Hints { cap: 100, share: 100, ..scenario.hints() }, ENDLESS)]);
        let percents = world.run(SECOND / 2).percents();
        assert_near(&percents[percents.len() - 1..], &[100.0], 0.1, &scenario);
    }
}
