//! A process with one unit. Its decisions are the real ones. This stands in for its queues, driver and threads.

use sched_core::clock::{NEVER, Nanos, SECOND};
use sched_core::decide::{
    Controls, Counts, Decision, DeviceState, Events, Snapshot, UnitEvents, decide, lingers_until,
};
use sched_core::model::time::HEARTBEAT;
use sched_core::model::{DeviceId, Entry, Hints, Level, Mode, Order, Status, Steps};

use crate::load::Program;

/// What a process has been told.
#[derive(Clone, Copy)]
pub struct Told {
    pub hints: Hints,
    pub focused: bool,
}

/// Stands in for the clock that a unit's queues keep of its steps.
#[derive(Default)]
pub struct StepLog {
    pub steps: Steps,
    ended_at: Nanos,
    taken_at: Nanos,
}

impl StepLog {
    pub fn note_work(&mut self, now: Nanos) {
        if self.steps.began_at == 0 {
            (self.steps.began_at, self.steps.paused) = (now, self.steps.paused + now - self.ended_at);
        }
    }

    pub fn note_end(&mut self, now: Nanos) {
        self.ended_at = now;
        let length = now - std::mem::take(&mut self.steps.began_at).max(self.taken_at);
        (self.steps.longest, self.steps.ended) = (self.steps.longest.max(length), self.steps.ended + 1);
    }

    pub fn take(&mut self, now: Nanos) -> Steps {
        let next = Steps { began_at: self.steps.began_at, ..Steps::default() };
        self.taken_at = now;
        std::mem::replace(&mut self.steps, next)
    }
}

pub struct Process {
    pub program: Program,
    pub told: Told,
    /// The process whose work must end before this one's can start.
    pub awaits: Option<usize>,
    pub is_blocked: bool,
    /// Whether it has had a `SIGSTOP`.
    pub is_frozen: bool,
    /// What the table says of it, and the two parts of that which most tests look at.
    pub entry: Entry,
    pub status: Status,
    pub order: Order,
    /// What the hardware has been told.
    pub controls: Controls,
    pub wakes_at: Nanos,
    /// Whether another process has woken it since its last decision.
    pub is_woken: bool,
    pub progress_at: Nanos,
    pub steps: StepLog,
    mode: Mode,
    pub state: DeviceState,
}

impl std::fmt::Debug for Process {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{:?}, {:?}, {:?}", self.program.load, self.order, self.status)
    }
}

impl Process {
    /// Its id is one more than its index among the processes.
    pub fn new(id: u64, device: DeviceId, hints: Hints, level: Level) -> Self {
        let (status, order) = (Status::idle(id, device, hints, level), Order::default());
        Self {
            program: Program::new(),
            told: Told { hints, focused: false },
            awaits: None,
            is_blocked: false,
            is_frozen: false,
            entry: Entry {
                status,
                order,
                wakes_at: NEVER,
                agent_slot: id as u16 - 1,
                account: Default::default(),
            },
            status,
            order,
            controls: Controls::default(),
            wakes_at: NEVER,
            is_woken: false,
            progress_at: 0,
            steps: StepLog::default(),
            mode: Mode::alone(level),
            state: DeviceState::default(),
        }
    }

    pub fn has_work(&self) -> bool {
        self.program.has_work() && !self.is_blocked
    }

    /// Whether the device has work of its own that may run. Only stopping its contexts ends a kernel early.
    pub fn is_runnable(&self) -> bool {
        self.has_work() && !self.controls.stopped && (!self.mode.held || self.program.is_in_kernel())
    }

    /// What the watcher finds, once the kernel that began before a hold has ended.
    fn has_run_out(&self) -> bool {
        self.mode.held
            && (self.mode.level < Level::Interrupt || self.mode.lenient)
            && !self.program.is_in_kernel()
    }

    fn rests_at(&self) -> Nanos {
        lingers_until(self.mode.turn, self.progress_at, None, None)
    }

    fn awaited_id(&self) -> u64 {
        self.awaits.filter(|_| self.is_blocked).map_or(0, |index| index as u64 + 1)
    }

    fn watcher_has_news(&self) -> bool {
        (self.has_run_out() && self.status.running) || self.status.waits_for != self.awaited_id()
    }

    /// When a hook, the watcher or the agent next makes a decision.
    pub fn decides_at(&self, now: Nanos) -> Nanos {
        match (self.mode.busy, self.has_work()) {
            _ if self.is_frozen => NEVER,
            _ if self.watcher_has_news() => now,
            (false, true) => now,
            (true, false) => self.wakes_at.min(self.rests_at()),
            _ => self.wakes_at,
        }
    }

    /// Renews the lease without a decision, as the agent tries to when only its timer has woken it. Says whether it has.
    pub fn renew(&mut self, now: Nanos) -> bool {
        let has_news = self.is_woken
            || self.state.may_want_counts(now)
            || self.watcher_has_news()
            || !(self.mode.busy && self.has_work());
        let Some(entries) = (!has_news).then(|| self.state.renew(now)).flatten() else { return false };
        (self.entry, self.status, self.wakes_at) = (entries[0], entries[0].status, now + HEARTBEAT);
        true
    }

    /// Makes one decision and carries it out, but for waking the others.
    pub fn decide(&mut self, snapshot: &Snapshot, is_repeat: bool, now: Nanos) -> Decision {
        let Status { id, device, level, .. } = self.status;
        let unit = UnitEvents {
            focused: self.told.focused,
            has_work: self.has_work(),
            has_run_out: self.has_run_out(),
            steps: self.steps.take(now),
            progress_at: self.progress_at,
            waits_for: self.awaited_id(),
            ..UnitEvents::none(
                id,
                self.told.hints,
                Mode { busy: self.mode.busy && now < self.rests_at(), ..self.mode },
            )
        };
        let events = Events {
            is_repeat,
            controls: self.controls,
            counts: self.state.wants_counts(now).then_some(Counts {
                switches: Some(0),
                preemptions: None,
                is_resident: true,
            }),
            agent_slot: self.entry.agent_slot,
            ..Events::of(device, level, vec![unit])
        };
        let mut decision = decide(&mut self.state, snapshot, &events, now);

        let unit = decision.units[0].expect("a main unit is never skipped");
        (self.entry, self.mode) = (unit.entry, unit.mode);
        (self.status, self.order, self.progress_at) =
            (self.entry.status, self.entry.order, self.entry.status.progress_at);
        (self.wakes_at, self.is_woken) = (decision.next.min(now + SECOND), false);
        if level == Level::Interrupt {
            decision.again |= std::mem::replace(&mut self.controls, decision.controls) != decision.controls;
        }
        decision
    }
}
