//! One decision on one device: gathering its events, and carrying out what it returns.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use super::books::Books;
use super::controls::Contexts;
use super::device::{Device, Unit};
use super::memory::MemoryAccount;
use crate::decide::{self, Controls, Counts, Decision, DeviceState, Events, Snapshot, UnitEvents};
use crate::model::{
    Account, End, Entry, Giving, Group, Hints, Hold, Mode, Named, Order, Outsiders, Overlap, Record, Request,
    Role, SERIAL_BITS, State, Work,
};
use crate::os::clock::{self, Nanos};
use crate::os::sync::lock;
use crate::queue::XQueue;
use crate::table::{Card, NewCard, Table};

/// A process's units on one device, as kept under the scheduler's lock.
pub(super) struct OwnUnits {
    pub device: &'static Device,
    pub device_name: String,
    pub memory: &'static MemoryAccount,
    /// Those that are in use, in the order of their numbers.
    pub list: Vec<OwnUnit>,
    pub state: DeviceState,
    /// For the next decision.
    pub counts: Option<Counts>,
    contexts: Contexts,
    /// The last one that was read. It stands in for the table while that is written over.
    pub snapshot: Snapshot,
}

pub(super) struct OwnUnit {
    pub unit: &'static Unit,
    pub group: Group,
    pub slot: usize,
    /// See [`Account::is_dormant`].
    pub is_dormant: bool,
    /// Whether the slot has been written to since it was claimed.
    pub is_published: bool,
    /// Whether someone else has cleared or taken the slot.
    pub is_lost: bool,
    /// Whether a decision has set its mode since it got its present group.
    pub is_decided: bool,
    /// The queues that move here after that decision.
    pub arrivals: Vec<Arc<XQueue>>,
    /// See [`UnitEvents::has_other_queues`].
    pub has_other_queues: bool,
    /// The commands, holds and held time that the unit had when it was last used for other queues.
    earlier: [u64; 3],
    pub books: Books,
    /// The order that has been carried out, and what the journal says.
    order: Order,
    state: Option<State>,
    /// What the log last said.
    outsiders: Outsiders,
    work: Work,
    giving: (Giving, Overlap),
}

/// What all of a process's devices have in common.
pub(super) struct Process<'a> {
    pub table: &'a Table,
    pub hints: Hints,
    /// See [`Account::answered`].
    pub answered: u32,
    pub name: &'a str,
    pub named: Named,
    pub fixed: Request,
    pub job: &'a NewCard,
    /// When it first used a device, on [`clock::date`].
    pub began: Nanos,
    /// See [`Table::write_record`].
    pub history: u64,
    pub agent_slot: u16,
    pub has_siblings: bool,
    pub is_repeat: bool,
}

impl OwnUnit {
    pub fn new(unit: &'static Unit, group: Group, slot: usize) -> Self {
        unit.set_run_out(None);
        unit.link.bursts.forget();
        unit.link.cycles.follow(None);
        unit.link.step_lengths.take();
        let earlier = unit.totals(clock::now());
        let (is_published, is_lost, is_decided, arrivals, order, state, outsiders, work, giving) =
            Default::default();
        Self {
            unit,
            group,
            slot,
            is_dormant: false,
            is_published,
            is_lost,
            is_decided,
            arrivals,
            has_other_queues: true,
            earlier,
            books: Books::default(),
            order,
            state,
            outsiders,
            work,
            giving,
        }
    }

    pub fn id(&self) -> u64 {
        self.unit.link.id
    }

    fn events(&mut self, process: &Process) -> UnitEvents {
        let (Unit { link, waits_for, .. }, mode) = (self.unit, self.unit.link.mode.get());
        UnitEvents {
            id: link.id,
            group: self.group,
            hints: if let Group::Hinted(hint) = self.group {
                process.hints.with(hint)
            } else {
                process.hints
            },
            focused: process.table.slot(self.slot).is_some_and(|slot| slot.is_focused(link.id))
                || process.table.is_focused(process.hints.job),
            mode,
            has_work: false,
            has_submitted: link.has_submitted.load(SeqCst) && link.has_submitted.swap(false, SeqCst),
            // A queue that has just moved here may have brought a running kernel.
            has_run_out: self.unit.has_run_out(mode) && !self.has_other_queues,
            has_other_queues: std::mem::take(&mut self.has_other_queues),
            bursts: link.bursts.gap().is_some(),
            steps: link.steps.take(clock::now()),
            step_began_at: link.cycles.began_at(),
            progress_at: link.progress_at.load(Relaxed),
            waits_for: waits_for.load(SeqCst),
        }
    }

    fn publish(&mut self, entry: &Entry, process: &Process, device: &Device, device_name: &str, now: Nanos) {
        let (Some(slot), Some(details)) = (process.table.slot(self.slot), process.table.details(self.slot))
        else {
            return;
        };
        if self.is_lost {
            return;
        } else if !std::mem::replace(&mut self.is_published, true) {
            details.reset(device_name, process.name, process.named);
            self.state = None;
            self.write_books(process, false, now);
        }
        let [commands, holds, held_time] = self.totals(now);
        self.books.note_status(entry.status, now);
        let account = Account {
            is_dormant: self.is_dormant,
            group: self.unit.link.number,
            level_3: device.hardware.level_3(),
            commands,
            holds,
            held_time,
            answered: process.answered,
        };
        slot.publish(&Entry { account, ..*entry });

        let outsiders = entry.status.switches.outsiders;
        if std::mem::replace(&mut self.outsiders, outsiders) != outsiders {
            let work = ["no more", "light", "heavy"][outsiders as usize];
            log::info!("{device_name}: {work} work from outside the domain");
        }
        let Entry { status, order, .. } = entry;
        if std::mem::replace(&mut self.work, status.habit.work) != self.work && order.role != Role::Free {
            log::info!(
                "{device_name}: the work is {}",
                ["light", "middling", "looping", "endless"][self.work as usize]
            );
        }
        let giving @ (how, Overlap(overlap)) = (status.slack.giving, status.slack.overlap);
        if std::mem::replace(&mut self.giving, giving) != giving {
            log::debug!("{device_name}: slack {how:?}, overlap {overlap} of {}", Overlap::FULL.0);
        }
        let state = entry.state(now);
        let is_about_to_be_held = matches!(state, State::Running | State::Yielding) && !entry.status.running;
        if !is_about_to_be_held && self.state.replace(state) != Some(state) {
            details.journal.note(state, now);
        }
    }

    /// Why its work is kept back, if it has any.
    pub fn hold(&self) -> Option<Hold> {
        self.order.hold.filter(|_| self.unit.link.mode.get().busy)
    }

    /// Its commands, its holds and its held time.
    pub fn totals(&self, now: Nanos) -> [u64; 3] {
        let totals = self.unit.totals(now);
        [0, 1, 2].map(|index| totals[index] - self.earlier[index])
    }

    pub fn record(&self, process: &Process, now: Nanos) -> Record {
        let Books { status, taken_over, waits, .. } = &self.books;
        // A process may exit right after its work, before any decision has measured that.
        let device_time = status.usage.device_time + if status.yields { 0 } else { status.unmeasured(now) };
        Record {
            unit: self.id(),
            job: process.job.job.clone(),
            job_began: process.job.began,
            began: process.began,
            last_seen: clock::date(),
            end: End::NotYet,
            device: self.unit.link.device,
            device_time: device_time + taken_over[0],
            held_time: self.totals(now)[2] + taken_over[1],
            waits: waits.clone(),
            memory_peak: 0,
        }
    }

    /// Brings up to date what lies beside its slot for people. Unless it `is_written`, nothing is there yet.
    pub fn write_books(&mut self, process: &Process, is_written: bool, now: Nanos) {
        let Some(details) = process.table.details(self.slot).filter(|_| self.is_published && !self.is_lost)
        else {
            return;
        };
        process.table.write_record(self.slot, &self.record(process, now), process.history);
        details.fixed.replace(&process.fixed);
        self.books
            .steps(self.unit.link.step_lengths.take(), is_written, now)
            .inspect(|steps| details.steps.write(steps));
    }

    /// The one place where a unit's mode changes, but for the watcher's clearing of `busy`.
    pub fn set_mode(&self, mode: Mode) {
        let (Unit { link, holds, .. }, old) = (self.unit, self.unit.link.mode.get());
        if mode == old {
            return;
        } else if mode.held && !old.held {
            holds.begin(clock::now());
        } else if old.held && !mode.held {
            holds.end(clock::now());
        }
        if mode.shows_steps != old.shows_steps {
            link.step_lengths.start_anew(mode.busy && mode.shows_steps);
        }
        link.mode.set(mode);
        let for_watcher = |mode: Mode| (mode.epoch, mode.standing, mode.level, mode.off);
        if for_watcher(old) != for_watcher(mode) || (old.stopped && !mode.stopped) {
            log::debug!("device {:016x}: {mode:?}", link.device.0);
            link.wake_watcher();
        }
    }
}

impl OwnUnits {
    pub fn new(device: &'static Device, memory: &'static MemoryAccount, slot: usize) -> Self {
        let (state, counts, contexts, snapshot) = Default::default();
        let list = vec![OwnUnit { is_dormant: true, ..OwnUnit::new(device.main, Group::Main, slot) }];
        Self {
            device,
            device_name: memory.device_name().into(),
            memory,
            list,
            state,
            counts,
            contexts,
            snapshot,
        }
    }

    pub fn is_dormant(&self) -> bool {
        self.list[0].is_dormant
    }

    /// To be called before the device's first queue. The next decision is that of a newcomer.
    pub fn wake(&mut self) {
        self.list[0].is_dormant = false;
        self.state.start_anew();
        self.device.hardware.adopt();
    }

    /// Makes one decision and carries it out.
    pub fn decide(&mut self, process: &Process) -> Decision {
        let events = self.gather(process);
        let (table, now) = (process.table, clock::now());
        if self.has_its_slots(table) && !self.is_dormant() {
            let own_salt = self.device.main.link.id >> SERIAL_BITS;
            let others = table
                .entries_except(now, |id, device| (id >> SERIAL_BITS, device) == (own_salt, events.device));
            self.snapshot = Snapshot::of(others.map(|(_, entry)| entry), now);
        }

        let mut decision = decide::decide(&mut self.state, &self.snapshot, &events, now);

        let decided =
            || decision.units.iter().enumerate().filter_map(|(index, unit)| Some((index, unit.as_ref()?)));
        let gates = decided().map(|(index, unit)| (&self.list[index].unit.link, unit.gates_open));
        lock(&self.device.queues).set_gates(gates);
        let mut wake = std::mem::take(&mut decision.wake);
        if decision.controls != events.controls {
            // Controls take a while, and the others need not wait for them. The new orders are not in force yet.
            for (index, unit) in decided() {
                let order = self.list[index].order;
                self.list[index].publish(
                    &Entry { order, ..unit.entry },
                    process,
                    self.device,
                    &self.device_name,
                    now,
                );
            }
            wake.drain(..).for_each(|agent_slot| table.wake(agent_slot));
        }
        self.contexts.apply(&self.device.hardware, decision.controls);
        for (index, unit) in decided() {
            let own = &mut self.list[index];
            own.unit.link.progress_at.fetch_max(unit.entry.status.progress_at, Relaxed);
            own.unit.told_progress_at.store(unit.entry.status.progress_at, Relaxed);
            own.unit.is_running.store(unit.entry.status.running, SeqCst);
            own.unit.link.cycles.follow(unit.lending);
            own.set_mode(unit.mode);
            if let Some(waited) = unit.waited {
                own.books.note_wait(waited, |job| table.jobs().find(job).map(Card::job));
            }
            (own.order, own.is_decided) = (unit.entry.order, true);
            own.publish(&unit.entry, process, self.device, &self.device_name, now);
        }
        wake.into_iter().for_each(|agent_slot| table.wake(agent_slot));
        decision.again |= (self.contexts.in_force(), self.device.level()) != (events.controls, events.level);
        decision
    }

    /// Renews the leases if that needs no decision, and says whether it has.
    pub fn renew(&mut self, process: &Process, now: Nanos) -> bool {
        let Some(entries) = self.has_its_slots(process.table).then(|| self.state.renew(now)).flatten() else {
            return false;
        };
        for entry in &entries {
            let own = self.list.iter_mut().find(|own| own.id() == entry.status.id);
            own.into_iter().for_each(|own| own.publish(entry, process, self.device, &self.device_name, now));
        }
        true
    }

    /// Also notes which of them are lost.
    pub fn has_its_slots(&mut self, table: &Table) -> bool {
        for own in &mut self.list {
            own.is_lost =
                own.is_published && table.slots().get(own.slot).is_none_or(|slot| slot.owner() != own.id());
        }
        !self.list.iter().any(|own| own.is_lost)
    }

    fn gather(&mut self, process: &Process) -> Events {
        // The queues come second, so that work which is said to have been submitted is found there.
        let mut units: Vec<_> = self.list.iter_mut().map(|own| own.events(process)).collect();
        let (has_work, hardware) = (self.look_at_queues(), &self.device.hardware);
        for (events, own) in units.iter_mut().zip(&self.list) {
            events.has_work = has_work[usize::from(own.unit.link.number)];
        }
        let with_target = self.list.iter().map(|own| &own.unit.link).filter(|link| link.cycles.is_on());
        Events {
            device: self.device.id(),
            is_repeat: process.is_repeat,
            level: hardware.level(),
            contexts: hardware.contexts(),
            controls: self.contexts.in_force(),
            counts: self.counts.take(),
            is_exempt: hardware.exemptions.load(SeqCst) > 0,
            is_watched: process.table.is_watched(clock::now()),
            is_timed: process.table.is_timed(clock::now()),
            has_siblings: process.has_siblings,
            runs_at_once: hardware.runs_at_once.load(Relaxed),
            cycles: with_target.map(|link| (link.id, lock(&link.cycles.history).take())).collect(),
            agent_slot: process.agent_slot,
            units,
        }
    }

    /// Counts their commands and follows their contexts. Returns whether each unit has work, by its number.
    fn look_at_queues(&mut self) -> [bool; 256] {
        let (mut queues, mut has_work) = (lock(&self.device.queues), [false; 256]);
        queues.count_commands();
        for queue in queues.active().filter(|queue| queue.has_work()) {
            has_work[usize::from(queue.link().number)] = true;
        }
        drop(queues);
        self.contexts.update(self.device, has_work.contains(&true));
        has_work
    }

    /// Ends every hold for good.
    pub fn switch_off(&mut self) {
        // The report is to have the level at which the last commands ran.
        self.look_at_queues();
        lock(&self.device.queues).set_gates(self.list.iter().map(|own| (&own.unit.link, true)));
        self.contexts.apply(&self.device.hardware, Controls::default());
        for own in &self.list {
            own.unit.link.cycles.follow(None);
            own.set_mode(own.unit.link.mode.get().switched_off(self.device.level()));
        }
        self.contexts.release(self.device);
    }
}
