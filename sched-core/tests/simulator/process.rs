//! A process with one unit. It does what the scheduler's seat, agent and watcher do, without threads.

use sched_core::clock::{MICROSECOND, MILLISECOND, NEVER, Nanos, SECOND};
use sched_core::plan::{Meter, Order, Status};
use sched_core::table::{Entry, LEASE};
use sched_core::{Level, Slice};

use crate::load::Program;

const HEARTBEAT: Nanos = LEASE / 3;
const LINGER: Nanos = 200 * MICROSECOND;
const TURN_LINGER: Nanos = 2 * MILLISECOND;

pub struct Process {
    pub program: Program,
    /// The process whose work must end before this one's can start.
    pub awaits: Option<usize>,
    pub is_blocked: bool,
    /// Whether it has had a `SIGSTOP`.
    pub is_frozen: bool,
    pub status: Status,
    pub order: Order,
    /// What the table says of it.
    pub entry: Entry,
    pub wakes_at: Nanos,
    pub progress_at: Nanos,
    meter: Meter,
    meter_until: Nanos,
    order_until: Nanos,
    busy_at: Nanos,
}

impl std::fmt::Debug for Process {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{:?}, {:?}, {:?}", self.program.load, self.order, self.status)
    }
}

impl Process {
    pub fn new(status: Status) -> Self {
        let order = Order::default();
        Self {
            program: Program::new(),
            awaits: None,
            is_blocked: false,
            is_frozen: false,
            status,
            order,
            entry: Entry { status, order, wakes_at: NEVER, bell_slot: 0, account: Default::default() },
            wakes_at: NEVER,
            progress_at: 0,
            meter: Meter::default(),
            meter_until: NEVER,
            order_until: NEVER,
            busy_at: 0,
        }
    }

    pub fn has_work(&self) -> bool {
        self.program.has_work() && !self.is_blocked
    }

    fn overruns(&self) -> bool {
        self.status.level < Level::Interrupt && self.program.is_in_kernel()
    }

    /// Whether the device has work of its own that may run.
    pub fn is_runnable(&self) -> bool {
        self.has_work() && (!self.order.held || self.overruns())
    }

    fn rests_at(&self) -> Nanos {
        self.progress_at
            + if self.order.turn || self.status.usage.starvation.cuts_in { TURN_LINGER } else { LINGER }
    }

    /// When a hook, the watcher or the agent next makes a decision.
    pub fn decides_at(&self, now: Nanos) -> Nanos {
        let has_run_out = self.order.held && self.status.exposed && !self.overruns();
        match (self.status.busy_until != 0, self.has_work()) {
            _ if self.is_frozen => NEVER,
            _ if has_run_out || self.status.waits_for != self.awaited_id() => now,
            (false, true) => now,
            (true, false) => self.wakes_at.min(self.rests_at()),
            _ => self.wakes_at,
        }
    }

    fn awaited_id(&self) -> u64 {
        self.awaits.filter(|_| self.is_blocked).map_or(0, |index| index as u64 + 1)
    }

    fn due(&self) -> Nanos {
        self.order_until.min(self.meter_until)
    }

    pub fn refresh_and_publish(&mut self, others: &[Status], now: Nanos) {
        let busy = self.has_work() || (self.status.busy_until != 0 && now < self.rests_at());
        if busy != self.status.is_busy(now) {
            (self.progress_at, self.status.turn_since) = (now, 0);
        }
        if busy {
            self.busy_at = now;
        }
        self.status.waits_for = self.awaited_id();
        let busy_until = if busy { now + LEASE } else { 0 };
        self.meter_until = self.meter.advance(&mut self.status, self.order.held, busy_until, others, now);
        self.status.progress_at = self.progress_at;
        self.status.exposed &= busy;
        let wakes_at = self.due().min(now + HEARTBEAT);
        self.entry = Entry { status: self.status, order: self.order, wakes_at, ..self.entry };
    }

    /// Says whether there is news to publish.
    pub fn follow(&mut self, order: Order, until: Nanos, now: Nanos) -> bool {
        let (status, old) = (self.status, self.order);
        (self.order, self.order_until) = (order, until);
        if !order.turn || status.turn_since == 0 {
            self.status.turn_since = if order.turn { now } else { 0 };
        }
        self.status.exposed = status.busy_until != 0 && (!order.held || (status.exposed && self.overruns()));
        self.status.yields = order.slice == Slice::Short;
        if (old.held, old.standing) != (order.held, order.standing) {
            (self.progress_at, self.status.progress_at) = (now, now);
        }
        self.wakes_at = self.due().min(now + if now < self.busy_at + SECOND { HEARTBEAT } else { SECOND });
        (self.status, order) != (status, old)
            || self.due().min(now + HEARTBEAT).abs_diff(self.entry.wakes_at) > MILLISECOND
    }
}
