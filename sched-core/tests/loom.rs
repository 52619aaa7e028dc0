//! The protocol at the top of `table/slot.rs`, under every order of events that loom can tell apart.
//!
//!     RUSTFLAGS="--cfg loom" cargo test -p sched-core --release --test loom --target-dir target/loom
#![cfg(loom)]

mod common;

use std::sync::Arc;

use common::{behind, busy, idle, plan_for};
use loom::thread;
use sched_core::clock::{Nanos, SECOND};
use sched_core::model::{DeviceId, Entry, Hold, Level};
use sched_core::table::Slot;

const NOW: Nanos = 100 * SECOND;

/// Each field of a slot may be read old or new by itself, so one preemption already gives tens of
/// thousands of executions. `LOOM_MAX_PREEMPTIONS` asks for more.
fn model(body: impl Fn() + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound.get_or_insert(1);
    builder.check(body);
}

/// One round of the process in slot `own`, which leaves if it has no `entry`. Returns for each slot
/// whether its process now plans again: this one to correct itself, the other because it is woken.
fn round(slots: &[Slot; 2], own: usize, entry: Option<Entry>) -> [bool; 2] {
    match &entry {
        Some(entry) => slots[own].publish(entry),
        None => slots[own].clear(),
    }
    stale([0, 1].map(|index| if index == own { entry } else { slots[index].read(NOW) }))
}

fn stale(table: [Option<Entry>; 2]) -> [bool; 2] {
    let (indices, entries): (Vec<_>, Vec<_>) =
        (0..2).filter_map(|index| Some((index, table[index]?))).unzip();
    let found: Vec<_> = behind(&entries, &plan_for(&entries, NOW), NOW).map(|index| indices[index]).collect();
    [0, 1].map(|index| found.contains(&index))
}

/// Two processes take the table from `before` to `after` at once. Every round ends in a read, so
/// only their last rounds matter, and it is enough that a stale order leads to one more.
fn race(before: [Option<Entry>; 2], after: [Option<Entry>; 2]) {
    let must_plan = stale(after);
    assert!(must_plan[1], "the case has no stale order");
    for half in [[before[0], after[1]], [after[0], before[1]]] {
        assert!(!stale(half)[1], "one change alone shows the stale order");
    }
    model(move || {
        let slots = Arc::<[Slot; 2]>::default();
        for (slot, entry) in slots.iter().zip(&before) {
            entry.iter().for_each(|entry| slot.publish(entry));
        }
        let second = thread::spawn({
            let slots = slots.clone();
            move || round(&slots, 1, after[1])
        });
        let rounds = [round(&slots, 0, after[0]), second.join().unwrap()];
        for index in (0..2).filter(|index| must_plan[*index]) {
            assert!(rounds.iter().any(|plans| plans[index]), "slot {index} keeps a stale order");
        }
    });
}

fn urgent(level: Level) -> Entry {
    idle(1, 10, level)
}

fn background(level: Level) -> Entry {
    idle(2, 0, level)
}

/// Both with the orders that they give each other.
fn settled(mut entries: [Entry; 2]) -> [Option<Entry>; 2] {
    let plan = plan_for(&entries, NOW);
    entries.iter_mut().zip(plan.orders).for_each(|(entry, order)| entry.order = order);
    entries.map(Some)
}

#[test]
fn two_that_join_together_do_not_both_stay_alone() {
    race([None, None], [Some(urgent(Level::Interrupt)), Some(background(Level::Interrupt))]);
}

#[test]
fn a_unit_that_starts_together_with_an_urgent_one_does_not_miss_its_hold() {
    let before = settled([urgent(Level::Gate), background(Level::Gate)]);
    race(before, before.map(|entry| entry.map(|entry| busy(entry, NOW))));
}

#[test]
fn a_unit_that_joins_as_the_urgent_one_leaves_does_not_miss_its_release() {
    let [leader, held] = settled([urgent, background].map(|unit| busy(unit(Level::Gate), NOW)));
    race([leader, None], [None, held]);
}

#[test]
fn a_reader_never_sees_a_new_owner_with_the_old_owners_fields() {
    let old = busy(urgent(Level::Gate), NOW);
    let mut new = background(Level::Interrupt);
    (new.status.device, new.status.usage.ran, new.order.hold) = (DeviceId(2), 7, Some(Hold::Rival));
    (new.agent_slot, new.account.commands, new.account.holds) = (1, 2, 3);
    model(move || {
        let slot = Arc::new(Slot::default());
        slot.publish(&old);
        let reader = thread::spawn({
            let slot = slot.clone();
            move || slot.read(NOW)
        });
        slot.clear();
        slot.publish(&new);
        if let Some(seen) = reader.join().unwrap().filter(|seen| seen.status.id == new.status.id) {
            assert_eq!(seen, new);
        }
    });
}
