//! The watcher: a device's thread that sees work end, since a program may never wait for it.
//!
//! It is apart from the agent because a driver call can block, and the renewal of a lease must not.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use super::device::{Device, Unit};
use super::scheduler::Scheduler;
use crate::decide::lingers_until;
use crate::model::{Level, Mode, Standing, Turn};
use crate::os::clock::{self, MICROSECOND, MILLISECOND, NEVER, Nanos, SECOND};
use crate::os::sync::lock;
use crate::queue::{Workload, XQueue};

const QUICKEST_POLL: Nanos = 100 * MICROSECOND;
const SLOWEST_POLL: Nanos = MILLISECOND;
/// The period when the driver calls back, and when nothing has finished for a second.
const BACKSTOP: Nanos = 10 * MILLISECOND;
/// With no rival, only the accounts depend on the answer. They are sampled at this period for as long as
/// commands keep coming, so that those need not wake the watcher.
const SAMPLE: Nanos = 7 * MILLISECOND;
/// The period when nothing is expected.
const RARE_POLL: Nanos = 250 * MILLISECOND;
/// Work that starts while the process tears its driver down can crash it, so gates stay closed at
/// exit. But an exit that takes this long may be waiting for that work.
const EXIT_PATIENCE: Nanos = 100 * MILLISECOND;

/// With more queues than this, a look no longer goes through those that are idle or have only parked commands.
const FEW_QUEUES: usize = 64;
/// The search for destroyed queues then waits this long times the number of queues, so its cost stays the same.
const PURGE_PAUSE: Nanos = 50 * MICROSECOND;

/// When the queues that are not looked at each time are due.
struct Chores {
    purge_at: Nanos,
    recall_at: Nanos,
}

/// What the watcher has seen of one unit.
struct Findings {
    unit: &'static Unit,
    workload: Workload,
    /// Some work will end without a call from the driver.
    is_polled: bool,
    /// Work that began before the hold has not ended.
    overruns: bool,
    /// Whether its orders may depend on what was found.
    is_news: bool,
}

/// The thread's body.
pub(super) fn watch(scheduler: &Scheduler, device: &Device) {
    // When each unit is to be looked at next, by its number.
    let (mut due, mut chores) = ([0; 256], Chores { purge_at: 0, recall_at: NEVER });
    loop {
        let polling = lock(&device.polling);
        if device.main.link.mode.get().off {
            break;
        }
        let now = clock::now();
        let chores_at = chores.run(device, now);
        let is_due = |unit: &&Unit| unit.link.watcher.take() | (due[usize::from(unit.link.number)] <= now);
        let units: Vec<_> = device.units().filter(is_due).collect();
        let findings = poll(device, &units);
        drop(polling);

        for (unit, period) in act_on(scheduler, &findings) {
            // Whoever adds work once we count as asleep wakes us, so look once more for work added before.
            let is_long = period > if unit.link.mode.is_alone() { SAMPLE } else { SLOWEST_POLL };
            let may_sleep = unit.link.is_watcher_asleep.swap(is_long, SeqCst) || !is_long;
            due[usize::from(unit.link.number)] =
                if may_sleep { clock::now().saturating_add(period) } else { 0 };
        }
        device
            .watcher
            .wait(device.units().map(|unit| due[usize::from(unit.link.number)]).fold(chores_at, Nanos::min));
    }
    clock::sleep(EXIT_PATIENCE);
    device.open_leftover_gates();
}

impl Chores {
    /// Does what is due, and returns when more is.
    fn run(&mut self, device: &Device, now: Nanos) -> Nanos {
        let mut queues = lock(&device.queues);
        let has_many = queues.len() > FEW_QUEUES;
        if queues.forget_quiet(has_many) {
            self.recall_at = self.recall_at.min(now + RARE_POLL);
        }
        // An event may have been set by a call that no hook sees.
        if now >= self.recall_at {
            self.recall_at = NEVER;
            queues.recall_parked();
            device.wake_watcher();
        }
        if has_many && now < self.purge_at {
            return self.recall_at.min(self.purge_at);
        }
        self.purge_at = now + PURGE_PAUSE * queues.len() as Nanos;
        let gone = queues.purge();
        drop((queues, gone));
        self.recall_at
    }
}

/// Looks at the queues of `units`, which are in the order of their numbers.
fn poll(device: &Device, units: &[&'static Unit]) -> Vec<Findings> {
    // The modes come first: a queue that moves in later brings a new epoch.
    let modes: Vec<_> = units.iter().map(|unit| unit.link.mode.get()).collect();
    let position = |queue: &XQueue| units.binary_search_by_key(&queue.link().number, |unit| unit.link.number);
    let mut queues = vec![Vec::new(); units.len()];
    for queue in device.active_queues(|queue| position(queue).is_ok()) {
        position(&queue).into_iter().for_each(|position| queues[position].push(queue.clone()));
    }
    (0..units.len()).map(|index| poll_unit(device, units[index], modes[index], &queues[index])).collect()
}

fn poll_unit(device: &Device, unit: &'static Unit, before: Mode, queues: &[Arc<XQueue>]) -> Findings {
    let (mut workload, mut is_polled) = (Workload::default(), false);
    for queue in queues {
        let seen = queue.advance();
        let is_urgent = seen.has_waiting || before.held || !is_unhurried(before);
        is_polled |= seen.has_work && !(is_urgent && queue.ask_for_notice());
        workload = workload.and(seen);
    }
    let may_overrun =
        before.held && (before.level < Level::Interrupt || before.lenient) && !unit.has_run_out(before);
    // Work that has passed its gate may be running, or may be waiting for another queue's held work. With one queue it
    // must be running. It is also taken to be if the contexts are stopped or can be: a wrong guess then delays nobody.
    let errs_safely =
        queues.len() == 1 || before.stopped || (before.never_runs && device.level() == Level::Interrupt);
    let is_left = |queue: &XQueue| match before.level {
        Level::Interrupt => !queue.is_off_device(),
        _ => queue.is_running(errs_safely),
    };
    let overruns = may_overrun && queues.iter().any(|queue| is_left(queue));
    if may_overrun && !overruns {
        unit.set_run_out(Some(before));
    }
    let has_left_device = may_overrun && !overruns && (before.stopped || unit.is_running.load(SeqCst));
    let waits_anew = unit.waits_for.swap(workload.waits_for, SeqCst) != workload.waits_for;
    // Work that nobody was told of may have come and gone. Its switches must not be taken for an outsider's.
    let was_missed = before.standing == Standing::Preempting
        && !before.busy
        && unit.link.progress_at.load(Relaxed) > unit.told_progress_at.load(Relaxed);
    Findings { unit, workload, is_polled, overruns, is_news: waits_anew || has_left_device || was_missed }
}

/// Makes units busy or idle by what was found. Returns how long each can be left alone.
fn act_on(scheduler: &Scheduler, findings: &[Findings]) -> Vec<(&'static Unit, Nanos)> {
    let is_idle = |found: &Findings| !found.unit.link.mode.get().busy;
    // An idle unit needs the lock too. A decision under way may have seen work that has since ended, and make it busy.
    if findings.iter().any(|found| found.is_news || is_idle(found)) {
        let mut decisions = lock(&scheduler.decisions);
        let has_news = |found: &Findings| found.is_news || (found.workload.has_work && is_idle(found));
        if !scheduler.is_off() && findings.iter().any(has_news) {
            decisions.decide();
        }
    }

    let (now, mut periods, mut resting) = (clock::now(), Vec::new(), Vec::new());
    for found @ Findings { unit, workload, .. } in findings {
        let (link, mode) = (&unit.link, unit.link.mode.get());
        let progress_at = link.progress_at.load(Relaxed);
        if !mode.busy || workload.has_work {
            periods.push((*unit, period(mode, found, now.saturating_sub(progress_at))));
        } else if let left @ 1.. =
            lingers_until(mode.turn, progress_at, link.bursts.waited_at(), link.bursts.gap())
                .saturating_sub(now)
        {
            link.steps.note_dry(left.min(SLOWEST_POLL));
            periods.push((*unit, left.min(SLOWEST_POLL)));
        } else {
            resting.push(*unit);
        }
    }
    if !resting.is_empty() {
        let clear_busy = |unit: &&Unit| unit.link.mode.set(Mode { busy: false, ..unit.link.mode.get() });
        scheduler.decide_after(|_| resting.iter().for_each(clear_busy));
        periods
            .extend(resting.iter().map(|unit| (*unit, QUICKEST_POLL * u64::from(unit.link.mode.get().busy))));
    }
    periods
}

/// Whether a slow poll will do, which disturbs the program less than prompt news.
fn is_unhurried(mode: Mode) -> bool {
    mode.turn != Turn::None || mode.standing == Standing::Preempting
}

/// How long a unit can be left alone, in which nothing has finished for the time `quiet`.
fn period(mode: Mode, &Findings { workload, is_polled, overruns, .. }: &Findings, quiet: Nanos) -> Nanos {
    let is_alone = mode.standing == Standing::Alone;
    if !workload.has_work && workload.waits_for == 0 {
        if is_alone && quiet < SECOND / 4 {
            SAMPLE
        } else if workload.has_parked {
            RARE_POLL
        } else {
            NEVER
        }
    } else if mode.held && (mode.stopped || !overruns) {
        // Its work may have ended just as the hold began. A release wakes us.
        (2 * quiet).max(2 * SLOWEST_POLL)
    } else if is_alone && !workload.has_waiting {
        SAMPLE
    } else if (!is_polled && workload.waits_for == 0) || quiet > SECOND {
        BACKSTOP
    } else if is_unhurried(mode) && !workload.has_waiting {
        SLOWEST_POLL
    } else {
        (quiet / 4).clamp(QUICKEST_POLL, SLOWEST_POLL)
    }
}
