//! What holds at all times, under every policy, whatever the processes do.

use sched_core::clock::{MILLISECOND, Nanos, SECOND};
use sched_core::model::{Level, Slice};
use sched_core::plan::plan;

use crate::load::Load;
use crate::process::Process;
use crate::record::ms;
use crate::scenario::{self, Scenario};
use crate::world::World;

/// Shows `watch` each state of a random world, and how long it lasts.
fn watch(scenario: &mut Scenario, mut watch: impl FnMut(&World, Nanos)) {
    let mut world = scenario.any_world();
    for _ in 0..4 {
        world.run_watched(scenario.span(50, 500), &mut watch);
        scenario.stir(&mut world);
    }
}

/// Asserts that no process is in a bad state for longer than `limit` on end.
fn never_for_long(limit: Nanos, is_bad: impl Fn(&World, usize, Nanos) -> bool) {
    for mut scenario in scenario::all() {
        let (case, mut spells) = (format!("{scenario:?}"), [0; 8]);
        watch(&mut scenario, |world, step| {
            for (index, spell) in spells.iter_mut().enumerate().take(world.processes.len()) {
                *spell = if is_bad(world, index, step) { *spell + step } else { 0 };
                assert!(*spell <= limit, "{case}: process {index}, for {} ms, in {world:?}", ms(*spell));
            }
        });
    }
}

fn neighbours(world: &World, index: usize) -> impl Iterator<Item = &Process> {
    let device = world.processes[index].status.device;
    world.processes.iter().filter(move |process| process.status.device == device)
}

#[test]
fn some_ready_unit_runs_unless_the_policy_or_a_cap_forbids_it() {
    // A unit whose work has just ended keeps the device for a moment, in case more follows.
    let lingers = |process: &Process| process.status.running && !process.has_work();
    never_for_long(MILLISECOND / 2, |world, index, _| {
        let (own, table) = (&world.processes[index], world.table());
        let is_outranked_elsewhere =
            world.processes[0].status.hints.policy.is_some_and(|it| it.spans_devices())
                && table.iter().any(|other| {
                    other.device != own.status.device
                        && other.is_ready(world.now)
                        && other.hints.priority > own.status.hints.priority
                });
        own.has_work()
            && !own.status.usage.throttled
            && !is_outranked_elsewhere
            && neighbours(world, index).all(|process| world.part_of(process) == 0.0 && !lingers(process))
    });
}

#[test]
fn at_most_one_unit_runs_on_a_short_slice() {
    never_for_long(0, |world, index, _| {
        let is_short = |process: &&Process| process.is_runnable() && process.order.slice == Slice::Short;
        neighbours(world, index).filter(is_short).count() > 1
    });
}

#[test]
fn no_busy_unit_sleeps_through_a_change_of_its_order() {
    never_for_long(3 * MILLISECOND / 2, |world, index, step| {
        let (process, halfway) = (&world.processes[index], world.now + step / 2);
        // A plan takes an overrun to have the whole device until its owner has measured it.
        let overruns = |other: &Process| other.order.is_held() && other.status.running;
        process.status.is_ready(halfway)
            && !neighbours(world, index).any(overruns)
            && plan(&world.table(), halfway).orders[index] != process.order
    });
}

#[test]
fn orders_do_not_depend_on_the_order_of_the_slots() {
    for mut scenario in scenario::all() {
        let (case, mut rng) = (format!("{scenario:?}"), scenario.rng.fork());
        watch(&mut scenario, |world, _| {
            if rng.u8(..16) > 0 {
                return;
            }
            let (table, mut slots) = (world.table(), Vec::from_iter(0..world.processes.len()));
            rng.shuffle(&mut slots);
            let first = plan(&table, world.now);
            let second = plan(&slots.iter().map(|slot| table[*slot]).collect::<Vec<_>>(), world.now);
            for (index, slot) in slots.into_iter().enumerate() {
                let (got, want) =
                    ((second.orders[index], second.until[index]), (first.orders[slot], first.until[slot]));
                assert_eq!(got, want, "{case}: {world:?}");
            }
        });
    }
}

#[test]
fn there_is_no_storm_of_handovers_or_wake_ups() {
    for mut scenario in scenario::all() {
        let mut world = scenario.any_world();
        let record = world.run(SECOND);
        // Each start of work, and its end, may wake and hold every process.
        // Brief steps that never pause take short turns, and get a cap in small portions.
        let is_brief = |process: &Process| matches!(process.program.load, Load::Syncing { .. });
        let short_turns = if world.processes.iter().any(is_brief) { 200 } else { 0 };
        let starts = record.tracks.iter().map(|track| track.starts).sum::<u64>() + short_turns;
        for (index, track) in record.tracks.iter().enumerate() {
            let (holds, decisions) = (track.holds, track.decisions);
            assert!(
                holds <= 60 + 2 * starts && decisions <= 400 + 8 * starts,
                "{scenario:?}: process {index} has {holds} holds and {decisions} decisions for {starts} starts in {world:?}"
            );
        }
    }
}

#[test]
fn no_unit_gets_more_than_its_cap() {
    for mut scenario in scenario::all() {
        let mut world = scenario.any_world();
        let percents = world.run(2 * SECOND).percents();
        for (index, (process, percent)) in world.processes.iter().zip(percents).enumerate() {
            let cap = scenario.policy.cap(&process.status.hints).unwrap_or(100);
            // What a unit gets in the brief gaps of another, or beside its overrun, can only be guessed.
            let is_plain = |other: &Process| {
                other.status.level == Level::Interrupt && !matches!(other.program.load, Load::Syncing { .. })
            };
            if neighbours(&world, index).all(is_plain) {
                assert!(
                    percent <= f64::from(cap) * 1.05 + 0.5,
                    "{scenario:?}: process {index} has {percent} in {world:?}"
                );
            }
        }
    }
}
