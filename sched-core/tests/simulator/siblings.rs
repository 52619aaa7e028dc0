//! A process with many units, most of which a decision skips.

use fastrand::Rng;
use sched_core::clock::{DAY, MILLISECOND, Nanos};
use sched_core::decide::{DeviceState, Events, Snapshot, UnitEvents, decide};
use sched_core::model::time::LEASE;
use sched_core::model::{DeviceId, Entry, Group, Hints, Level, Mode, QueueHint};

const UNITS: usize = 12;

struct Process {
    state: DeviceState,
    events: Events,
    entries: Vec<Option<Entry>>,
    skipped: usize,
    next: Nanos,
}

impl Process {
    fn new(level: Level) -> Self {
        let unit = |index: usize| {
            let hint = QueueHint::Priority(index as i32);
            let unit = UnitEvents::none(index as u64 + 1, Hints::default().with(hint), Mode::alone(level));
            UnitEvents { group: if index == 0 { Group::Main } else { Group::Hinted(hint) }, ..unit }
        };
        let events = Events::of(DeviceId(1), level, (0..UNITS).map(unit).collect());
        Self { state: DeviceState::default(), events, entries: vec![None; UNITS], skipped: 0, next: DAY }
    }

    /// Decides until its orders stand. A change to what all units share keeps any from being skipped.
    fn decide(&mut self, may_skip: bool, now: Nanos) {
        for round in 0..8 {
            self.events.is_repeat = round > 0;
            self.events.agent_slot ^= u16::from(!may_skip);
            let decision = decide(&mut self.state, &Snapshot::default(), &self.events, now);
            for (index, unit) in decision.units.iter().enumerate() {
                self.skipped += usize::from(unit.is_none());
                if let Some(unit) = unit {
                    let own = &mut self.events.units[index];
                    (own.mode, own.progress_at) = (unit.mode, unit.entry.status.progress_at);
                    self.entries[index] = Some(unit.entry);
                }
            }
            let controls =
                if self.events.level == Level::Interrupt { decision.controls } else { self.events.controls };
            self.next = decision.next;
            if std::mem::replace(&mut self.events.controls, controls) == controls && !decision.again {
                return;
            }
        }
        panic!("the orders do not come to stand");
    }
}

#[test]
fn skipping_units_changes_no_mode_and_lets_no_lease_run_out() {
    for seed in 0..40 {
        let (mut rng, mut now) = (Rng::with_seed(seed), DAY);
        let [mut skipping, mut thorough] = [(); 2].map(|()| Process::new(crate::LEVELS[seed as usize % 2]));
        for step in 0..200 {
            let pause = if rng.u8(..8) == 0 { LEASE } else { rng.u64(1..MILLISECOND) };
            now = (now + pause).min(skipping.next.max(now + 1));
            let (index, change) = (rng.usize(..UNITS), rng.u8(..8));
            for (process, may_skip) in [(&mut skipping, true), (&mut thorough, false)] {
                let unit = &mut process.events.units[index];
                match change {
                    0..3 => unit.has_work = true,
                    3..5 => (unit.has_work, unit.mode.busy) = (false, false),
                    5 => unit.hints.paused ^= true,
                    _ => {}
                }
                process.events.units.iter_mut().for_each(|unit| unit.has_run_out = unit.mode.held);
                process.decide(may_skip, now);
            }
            let modes =
                |process: &Process| process.events.units.iter().map(|unit| unit.mode).collect::<Vec<_>>();
            assert_eq!(modes(&skipping), modes(&thorough), "seed {seed}, step {step}");
            assert_eq!(skipping.events.controls, thorough.events.controls, "seed {seed}, step {step}");
            for entry in skipping.entries.iter().flatten() {
                assert!(!entry.status.has_lapsed(now), "seed {seed}, step {step}: {entry:?}");
            }
        }
        assert!(
            skipping.skipped > 200 * UNITS / 2 && thorough.skipped == 0,
            "seed {seed}: {}",
            skipping.skipped
        );
    }
}
