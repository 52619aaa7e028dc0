//! The scheduler of one process: its units, its place in the table, and its end.

mod agent;
mod controls;
mod decision;
mod device;
mod gang;
mod guests;
mod requests;
mod seat;
mod slice_check;
mod steering;
mod strangers;

use std::ffi::CStr;
use std::fmt;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Mutex, OnceLock};
use std::time::Duration;

use decision::Decision;

use crate::backend::{DeviceId, Interrupter};
use crate::policy::Hints;
use crate::process::{self, PerProcess, Stat};
use crate::report::Report;
use crate::settings::Settings;
use crate::sync::{lock, lock_within};
use crate::table::Domain;
use crate::unit::{Mode, PATIENCE};
use crate::{Unit, clock, diag};

/// The low bits of an id, which tell it from the others of its process.
pub(crate) const SERIAL_BITS: u32 = 28;

static SCHEDULER: PerProcess<&'static Scheduler> = PerProcess::new();

/// Runs `work`, which is ours, in a thread that may be the program's. After a panic in it, the
/// process goes on unscheduled.
///
/// `work` leaves `errno` as it was, and is no cancellation point. The program's signal handlers wait for its end,
/// so a long wait in it belongs in [`process::interruptibly`].
#[inline]
pub fn contain<T>(work: impl FnOnce() -> T) -> Option<T> {
    process::uninterrupted(|| {
        let result = panic::catch_unwind(AssertUnwindSafe(work));
        result.map_err(|fault| Scheduler::get_or_start().fail(&*fault)).ok()
    })?
}

/// Exit handlers run in reverse order, so ours runs before those of the drivers that are in use by now.
fn run_exit_first() {
    extern "C" fn at_exit() {
        let Some(scheduler) = Scheduler::get() else { return };
        if process::abandon() {
            process::unnoticed(|| panic::catch_unwind(AssertUnwindSafe(|| scheduler.exit(false))).ok());
        } else {
            contain(|| scheduler.exit(true));
        }
    }
    // SAFETY: the library is never unloaded.
    unsafe { libc::atexit(at_exit) };
}

pub struct Scheduler {
    settings: Settings,
    pid: u32,
    salt: u64,
    /// Taken before any lock of a unit or queue.
    decision: Mutex<Decision>,
    /// The first of a list that only grows, so that hooks and signal handlers can walk it without a lock.
    first_unit: OnceLock<&'static Unit>,
    unscheduled: OnceLock<&'static Unit>,
    off: AtomicBool,
    stood_down: AtomicBool,
    reported: AtomicBool,
}

impl Scheduler {
    /// This process's scheduler, if it has used a device.
    #[inline]
    pub fn get() -> Option<&'static Self> {
        SCHEDULER.get().copied()
    }

    /// The first call reads the settings, and says what is wrong with them.
    pub fn get_or_start() -> &'static Self {
        SCHEDULER.get_or_init(|| {
            let (settings, warnings) = Settings::from_env();
            diag::init(settings.log_filter());
            warnings.iter().for_each(|warning| log::warn!("{warning}"));
            run_exit_first();
            Self::new(settings)
        })
    }

    pub(crate) fn new(settings: Settings) -> &'static Self {
        let (pid, job) = (std::process::id(), process::job());
        let cpu_priority = Stat::read().map_or(0, |stat| stat.cpu_priority);
        let hints = Hints { joined_at: clock::now(), job, cpu_priority, ..settings.hints() };
        let domain = settings.is_shared.then(|| Domain::new(settings.domain.as_deref()));
        let decision = Mutex::new(Decision::new(domain, hints));
        let salt =
            DeviceId::of(&[job, hints.joined_at].map(u64::to_ne_bytes).concat()).0 >> (SERIAL_BITS + 1) | 1;
        let (first_unit, unscheduled, off, stood_down, reported) = Default::default();
        Box::leak(Box::new(Self {
            settings,
            pid,
            salt,
            decision,
            first_unit,
            unscheduled,
            off,
            stood_down,
            reported,
        }))
    }

    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// A name for a unit or queue, which is never zero and that no other process gives out.
    pub(crate) fn new_id(&self) -> u64 {
        static COUNT: AtomicU64 = AtomicU64::new(0);
        self.salt << SERIAL_BITS | (COUNT.fetch_add(1, SeqCst) % (1 << SERIAL_BITS))
    }

    /// The home unit for `device`, made at the first call; `None` if the process runs unscheduled.
    pub fn unit(
        &'static self,
        device: DeviceId,
        name: &str,
        interrupter: impl FnOnce() -> Option<Box<dyn Interrupter>>,
    ) -> Option<&'static Unit> {
        let mut decision = lock(&self.decision);
        if self.is_off() {
            return None;
        }
        if let Some(known) = self.units().find(|unit| unit.device == device) {
            return Some(known);
        }
        let unit = &*Box::leak(Box::new(Unit::new(self, device, interrupter())));
        let is_first = self.first_unit.get().is_none();
        run_exit_first();
        let joined = decision.seat(unit, name).and_then(|()| {
            self.enlist(unit)?;
            decision.reconcile();
            if is_first { self.spawn(c"xsched-agent", || self.be_agent()) } else { Ok(()) }
        });
        drop(decision);
        let (hints, level) = (self.settings.hints(), unit.level() as u8);
        let (priority, share, cap) = (hints.priority, hints.share, hints.cap);
        let deadline = match hints.deadline {
            0 => String::new(),
            deadline => format!(", deadline {:?}", Duration::from_nanos(deadline)),
        };
        log::info!("{name}: level {level}, priority {priority}, share {share}, cap {cap}{deadline}");
        joined.map(|()| unit).map_err(|why| self.stand_down(format_args!("{why}"))).ok()
    }

    /// A unit that no table has, for queues that the program asks for though it runs unscheduled.
    pub fn unscheduled_unit(&'static self) -> &'static Unit {
        self.unscheduled.get_or_init(|| {
            let unit = Box::leak(Box::new(Unit::new(self, DeviceId(0), None)));
            unit.mode.set(Mode { off: true, ..unit.mode.get() });
            unit
        })
    }

    /// To be called under the lock.
    fn enlist(&'static self, unit: &'static Unit) -> Result<(), String> {
        self.spawn(c"xsched-watcher", || unit.watch())?;
        let _ = self.units().last().map_or(&self.first_unit, |last| &last.next).set(unit);
        Ok(())
    }

    fn spawn(&'static self, name: &'static CStr, body: impl FnOnce() + Send + 'static) -> Result<(), String> {
        process::spawn(name, || _ = self.contain(body))
            .map(drop)
            .map_err(|why| format!("cannot start a thread: {why}"))
    }

    #[inline]
    pub fn units(&self) -> impl Iterator<Item = &'static Unit> + use<> {
        std::iter::successors(self.first_unit.get().copied(), |unit| unit.next.get().copied())
    }

    /// To be called after the program has waited for work, or found it finished.
    #[inline]
    pub fn after_wait(&self) {
        self.units().for_each(Unit::after_wait);
    }

    #[inline]
    pub fn is_off(&self) -> bool {
        self.off.load(SeqCst)
    }

    pub(crate) fn is_exiting(&self) -> bool {
        self.is_off() && !self.stood_down.load(SeqCst)
    }

    /// To be called before the program waits for a queue that may have one-shot gates.
    pub fn before_wait(&self) {
        if self.is_off() {
            self.units().for_each(Unit::open_leftover_gates);
        }
    }

    /// Publishes the state of every unit, and follows the orders that result.
    pub(crate) fn reconcile(&self) {
        let mut decision = lock(&self.decision);
        if !self.is_off() {
            decision.reconcile();
        }
    }

    /// The mode of `unit` once a decision that is under way has ended.
    pub(crate) fn decided_mode(&self, unit: &Unit) -> Mode {
        let _decision = lock(&self.decision);
        unit.mode.get()
    }

    /// Makes `unit` idle, unless it has work again.
    pub(crate) fn rest(&self, unit: &Unit) {
        let mut decision = lock(&self.decision);
        if !self.is_off() {
            unit.mode.set(Mode { busy: false, ..unit.mode.get() });
            decision.reconcile();
        }
    }

    pub(crate) fn contain<T>(&self, work: impl FnOnce() -> T) -> Option<T> {
        panic::catch_unwind(AssertUnwindSafe(work)).map_err(|fault| self.fail(&*fault)).ok()
    }

    #[cold]
    fn fail(&self, fault: &(dyn std::any::Any + Send)) {
        let text =
            fault.downcast_ref::<String>().map(String::as_str).or(fault.downcast_ref::<&str>().copied());
        let why = text.unwrap_or("a panic");
        let _ = panic::catch_unwind(AssertUnwindSafe(|| {
            self.stand_down(format_args!("xsched has a bug ({why}); please report it"))
        }));
    }

    /// Ends every hold and leaves the table for good, with one warning.
    pub fn stand_down(&self, why: fmt::Arguments) {
        if !self.is_off() && !self.stood_down.swap(true, SeqCst) {
            log::warn!("this process runs unscheduled: {why}");
            self.off.store(true, SeqCst);
            lock(&self.decision).leave();
            self.units().for_each(Unit::open_leftover_gates);
        }
    }

    /// Unless this thread `may_lock`, or if the lock is slow to come, the agent leaves the table for us.
    fn exit(&self, may_lock: bool) {
        if self.pid == std::process::id() && !self.off.swap(true, SeqCst) {
            if let Some(mut decision) = may_lock.then(|| lock_within(&self.decision, PATIENCE)).flatten() {
                decision.leave();
            }
            self.units().for_each(Unit::await_watcher);
        }
        self.report();
    }

    /// Writes the report, once. The child of a `vfork` shares our memory, but has nothing to report.
    pub fn report(&self) {
        let Some(path) = self.settings.report.as_ref().filter(|_| !self.settings.disable) else { return };
        if self.pid != std::process::id() || self.reported.swap(true, SeqCst) {
            return;
        }
        let level = self.units().map(|unit| unit.level() as u8).min();
        let report = Report {
            pid: self.pid,
            commands: self.units().map(Unit::commands_at_exit).sum(),
            level: level.filter(|_| !self.stood_down.load(SeqCst)).unwrap_or(0),
            holds: self.units().map(|unit| unit.holds.count()).sum(),
            held: self.units().map(|unit| unit.holds.time(clock::now())).sum(),
        };
        if let Err(why) = report.append_to(path) {
            log::warn!("cannot append to XSCHED_REPORT={path:?}: {why}");
        }
    }
}
