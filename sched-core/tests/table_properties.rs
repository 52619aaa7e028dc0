//! Whatever a table holds, reading it and planning from it is safe. Overflow shows in a debug build only.

mod common;

use std::fs::{self, OpenOptions};
use std::os::unix::fs::FileExt;
use std::ptr;

use common::{behind, busy, idle, plan_for};
use fastrand::Rng;
use sched_core::clock::{MILLISECOND, Nanos, SECOND};
use sched_core::decide::{Decision, DeviceState, Events, Snapshot, UnitEvents, decide};
use sched_core::model::time::LEASE;
use sched_core::model::{DeviceId, Entry, Hold, Level, Mode, NEVER_RUNS, Policy, Slice, Standing};
use sched_core::table::{Domain, SLOTS, Slot, Table};
use tempfile::TempDir;

const SEEDS: u64 = 3000;
/// Just after boot, after a day, and after a century.
const MOMENTS: [Nanos; 3] = [1, 86_400 * SECOND, 100 * 365 * 86_400 * SECOND];

fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

/// A number at the edge of some range, or a time near `now`.
fn extreme(rng: &mut Rng, now: Nanos) -> u64 {
    let (any, near) = (rng.u64(..), (now + rng.u64(..4 * SECOND)).saturating_sub(2 * SECOND));
    let edges = [0, 1 << 31, 1 << 32, 1 << 62, 1 << 63, now, now + 10 * LEASE, any, near, near];
    pick(rng, &edges).wrapping_add_signed(rng.i64(-1..=1))
}

/// An entry that a live or a stopped process could have written.
fn plausible(rng: &mut Rng, now: Nanos) -> Entry {
    let level = pick(rng, &[Level::Block, Level::Gate, Level::Interrupt, Level::Interrupt]);
    let mut entry = idle(rng.u64(1..), pick(rng, &[NEVER_RUNS, -255, 0, 0, 0, 1, 255]), level);
    let mut ago = |most| now.saturating_sub(rng.u64(..most));
    let (beat_at, progress_at, claimed_at) = (ago(LEASE + LEASE / 4), ago(3 * SECOND), ago(LEASE));
    if rng.u8(..4) > 0 {
        entry = busy(entry, beat_at);
        entry.status.running = rng.bool();
        entry.status.turn_since = pick(rng, &[0, claimed_at]);
    }
    entry.status.device = DeviceId(pick(rng, &[1, 1, 1, 2]));
    entry.status.progress_at = progress_at;
    let (hints, usage) = (&mut entry.status.hints, &mut entry.status.usage);
    (usage.as_of, usage.virtual_time, usage.recent) =
        (beat_at, [(); 3].map(|()| rng.f64() * 2e8), rng.u64(..100 * MILLISECOND));
    (usage.ready_at, hints.deadline) = (progress_at, pick(rng, &[0, 20 * MILLISECOND]));
    (hints.policy, hints.share) = (Policy::from_number(rng.u8(..40)), pick(rng, &[0, 25, 100, 100]));
    entry
}

/// A plausible slot with some words spoiled, since noise in all of them hardly ever passes the reader.
fn damaged(rng: &mut Rng, now: Nanos) -> Slot {
    let mut slot = Slot::default();
    slot.publish(&plausible(rng, now));
    let odds = pick(rng, &[2, 4, 16]);
    for word in 0..size_of::<Slot>() / size_of::<u64>() {
        if rng.u8(..odds) == 0 {
            // SAFETY: the word is within the slot, for which every bit pattern is valid.
            unsafe { ptr::from_mut(&mut slot).cast::<u64>().add(word).write(extreme(rng, now)) };
        }
    }
    slot
}

/// The decision of a process that joins with work, once its order stands.
fn join(snapshot: &Snapshot, own: &Entry, now: Nanos) -> Decision {
    let (status, mut state) = (own.status, DeviceState::default());
    let unit =
        UnitEvents { has_work: true, ..UnitEvents::none(status.id, status.hints, Mode::alone(status.level)) };
    let events = Events::of(status.device, status.level, vec![unit]);
    decide(&mut state, snapshot, &events, now);
    decide(&mut state, snapshot, &events, now)
}

/// Checks what must hold of any entries that the reader gives, and of the plan made from them.
fn check(entries: &[Entry], now: Nanos, seed: u64) {
    let plan = plan_for(entries, now);
    assert_eq!((plan.orders.len(), plan.until.len()), (entries.len(), entries.len()), "seed {seed}");
    let statuses: Vec<_> = entries.iter().map(|entry| entry.status).collect();
    for ((status, order), until) in statuses.iter().zip(&plan.orders).zip(&plan.until) {
        let case = || format!("seed {seed}: {status:?} gets {order:?} until {until}, at {now}");
        assert!((NEVER_RUNS..=255).contains(&status.hints.priority), "{}", case());
        assert!(!status.is_busy(now + 10 * LEASE), "a claim that does not lapse; {}", case());
        assert!(*until > now, "a decision that is due at once; {}", case());
        assert!(status.is_busy(now) || !(order.is_held() || order.turn), "an idle unit waits; {}", case());
        assert!(
            order.standing == Standing::Contested || !order.is_held(),
            "a hold without warning; {}",
            case()
        );
        assert!(status.level == Level::Interrupt || order.slice == Slice::Stock, "{}", case());
        let newcomer = join(
            &Snapshot::of(entries.iter().copied(), now),
            &idle(1, status.hints.priority, status.level),
            now,
        )
        .units[0]
            .unwrap()
            .entry
            .status;
        assert!(
            newcomer.usage.virtual_time.iter().all(|time| time.is_finite()),
            "no room to count; {}",
            case()
        );
    }
    for device in statuses.iter().map(|status| status.device) {
        let busy = || {
            let units = statuses.iter().zip(&plan.orders);
            units.filter(|(status, _)| status.device == device && status.is_busy(now)).map(|(_, order)| order)
        };
        let turns = busy().filter(|order| order.turn).count();
        assert!(turns <= 2, "seed {seed}: more have a turn than one that shares and one that yields");
        let short = busy().filter(|order| order.slice == Slice::Short && !order.is_held()).count();
        assert!(short <= 1, "seed {seed}: two run on short slices");
    }

    let mut obedient = entries.to_vec();
    for (index, entry) in obedient.iter_mut().enumerate() {
        (entry.order, entry.wakes_at) = (plan.orders[index], plan.until[index]);
    }
    assert_eq!(behind(&obedient, &plan, now).next(), None, "seed {seed}: woken though it follows the plan");
}

#[test]
fn what_is_published_is_read() {
    for seed in 0..SEEDS {
        let (rng, slot) = (&mut Rng::with_seed(seed), Slot::default());
        let now = pick(rng, &MOMENTS);
        let mut entry = plausible(rng, now);
        entry.order.standing = pick(rng, &[Standing::Alone, Standing::Leading, Standing::Contested]);
        entry.order.slice = pick(rng, &[Slice::Stock, Slice::Long, Slice::Short]);
        (entry.order.hold, entry.order.turn) =
            (pick(rng, &[None, Some(Hold::Rival), Some(Hold::Priority)]), rng.bool());
        (entry.agent_slot, entry.account.commands, entry.account.holds) =
            (rng.u16(..SLOTS as u16), rng.u64(..), rng.u64(..));
        slot.publish(&entry);
        assert_eq!(slot.read(now), Some(entry), "seed {seed}");
        slot.clear();
        assert_eq!(slot.read(now), None, "seed {seed}");
    }
}

#[test]
fn plausible_tables_give_sound_plans() {
    for seed in 0..SEEDS {
        let rng = &mut Rng::with_seed(seed);
        let now = pick(rng, &MOMENTS);
        check(&(0..rng.usize(..8)).map(|_| plausible(rng, now)).collect::<Vec<_>>(), now, seed);
    }
}

#[test]
fn merging_idle_units_changes_no_decision() {
    let (now, mut merged_away) = (MOMENTS[1], 0);
    for seed in 0..SEEDS {
        let rng = &mut Rng::with_seed(seed);
        let mut entries: Vec<_> = (0..rng.usize(..4)).map(|_| plausible(rng, now)).collect();
        for _ in 0..rng.usize(1..4) {
            let mut kind = plausible(rng, now);
            (kind.status.busy_until, kind.status.running, kind.status.turn_since) = (0, false, 0);
            kind.status.hints.timeslice = pick(rng, &[0, 0, 5 * MILLISECOND]);
            for _ in 0..rng.usize(1..8) {
                let mut unit = plausible(rng, now).status;
                (unit.usage.ready_at, unit.usage.recent) = (0, 0);
                (kind.status.id, kind.status.progress_at, kind.status.usage) =
                    (unit.id, unit.progress_at, unit.usage);
                entries.push(kind);
            }
        }
        rng.shuffle(&mut entries);
        for (slot, entry) in entries.iter_mut().enumerate() {
            (entry.agent_slot, entry.status.hints.lineage, entry.status.hints.joined_at) =
                (slot as u16, rng.u64(..), rng.u64(..));
        }
        let merged = Snapshot::of(entries.iter().copied(), now);
        // Units that have siblings are never merged, and nothing else depends on that.
        entries.iter_mut().for_each(|entry| entry.status.has_siblings = true);
        let whole = Snapshot::of(entries.iter().copied(), now);
        assert_eq!(whole.entries().len(), entries.len(), "seed {seed}");
        merged_away += entries.len() - merged.entries().len();

        let own = plausible(rng, now);
        let [got, want] = [&merged, &whole].map(|snapshot| format!("{:?}", join(snapshot, &own, now)));
        assert_eq!(got, want, "seed {seed}");
        assert_eq!(merged.behind_after_leaving(now), whole.behind_after_leaving(now), "seed {seed}");
    }
    assert!(merged_away > 3 * SEEDS as usize, "only {merged_away} units were merged");
}

#[test]
fn damaged_slots_are_passed_over_or_give_sound_plans() {
    const UNITS: usize = 12;
    let mut accepted = 0;
    for seed in 0..SEEDS {
        let rng = &mut Rng::with_seed(seed);
        let now = pick(rng, &MOMENTS);
        let entries: Vec<_> = (0..UNITS).filter_map(|_| damaged(rng, now).read(now)).collect();
        accepted += entries.len();
        check(&entries, now, seed);
    }
    let made = SEEDS as usize * UNITS;
    assert!((made / 4..made).contains(&accepted), "the reader took {accepted} of {made}");
}

#[test]
fn a_table_with_noise_behind_its_signature_can_be_read_and_joined() {
    const SIGNATURE: u64 = 12;
    for seed in 0..8 {
        let (rng, directory, now) = (&mut Rng::with_seed(seed), TempDir::new().unwrap(), MOMENTS[1]);
        let (domain, path) = (Domain::new(Some(directory.path())), directory.path().join("xsched.table"));
        drop(Table::attach(&domain).unwrap());
        let mut noise = vec![0; (fs::metadata(&path).unwrap().len() - SIGNATURE) as usize];
        rng.fill(&mut noise);
        OpenOptions::new().write(true).open(&path).unwrap().write_all_at(&noise, SIGNATURE).unwrap();
        assert_eq!(sched_core::observe(directory.path()).unwrap(), [], "seed {seed}: nobody is alive");

        let table = Table::attach(&domain).unwrap();
        assert!(table.slots().len() <= SLOTS, "seed {seed}");
        let index = table.claim(&[]).unwrap();
        let mut own = plausible(rng, now);
        own.agent_slot = rng.u16(..);
        table.slots()[index].publish(&own);
        let entries: Vec<_> = table.entries(now).map(|(_, entry)| entry).collect();
        assert!(entries.contains(&own), "seed {seed}");
        entries.iter().for_each(|entry| table.wake(entry.agent_slot));
        check(&entries, now, seed);
    }
}
