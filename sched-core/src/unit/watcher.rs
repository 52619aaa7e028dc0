//! The watcher: a unit's thread that sees its work end, since a program may never wait for it.
//!
//! It is apart from the agent because a driver call can block, and the heartbeat must not.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use super::{Mode, Turn, Unit};
use crate::backend::Level;
use crate::clock::{self, MICROSECOND, MILLISECOND, NEVER, Nanos, SECOND};
use crate::plan::Standing;
use crate::queue::Outlook;
use crate::sync::lock;

/// How long a unit stays busy after its work has ended, to bridge the gaps within a request.
const LINGER: Nanos = 200 * MICROSECOND;
/// The same for the holder of a turn, which costs a millisecond to hand over.
const TURN_LINGER: Nanos = 2 * MILLISECOND;
const QUICKEST_POLL: Nanos = 100 * MICROSECOND;
const SLOWEST_POLL: Nanos = MILLISECOND;
/// The period when the driver calls back, and when nothing has finished for a second.
const BACKSTOP: Nanos = 10 * MILLISECOND;
/// With no rival, only the accounts depend on the answer. They are sampled at this period for as long as
/// commands keep coming, so that those need not wake the watcher.
const SAMPLE: Nanos = 7 * MILLISECOND;
/// The period when nothing is expected.
const DOZE: Nanos = 250 * MILLISECOND;
/// Work that starts while the process tears its driver down can crash it, so gates stay closed at
/// exit. But an exit that takes this long may be waiting for that work.
const EXIT_PATIENCE: Nanos = 100 * MILLISECOND;

impl Unit {
    /// The thread's body.
    pub(crate) fn watch(&'static self) {
        while let Some(period) = self.survey() {
            // Whoever adds work after `dozing` is set wakes us, so look once more for work added before.
            let is_long = period > if self.mode.is_alone() { SAMPLE } else { SLOWEST_POLL };
            if self.dozing.swap(is_long, SeqCst) || !is_long {
                self.bell.wait(clock::now().saturating_add(period));
            }
        }
        clock::sleep(EXIT_PATIENCE);
        self.open_leftover_gates();
    }

    /// Looks at every queue, and returns how long to sleep; `None` once scheduling has ended.
    fn survey(&'static self) -> Option<Nanos> {
        let surveying = lock(&self.surveying);
        let before = self.mode.get();
        if before.off {
            return None;
        }
        let gone = lock(&self.queues).purge();
        drop(gone);
        let (mut outlook, mut is_polled) = (Outlook::default(), false);
        let is_unhurried = is_unhurried(before);
        let queues = self.active_queues();
        for queue in &queues {
            let seen = queue.advance();
            let is_urgent = seen.has_waiting || before.held || !is_unhurried;
            is_polled |= seen.has_work && !(is_urgent && queue.ask_for_notice());
            outlook = outlook.and(seen);
        }
        let may_overrun = before.held && before.level < Level::Interrupt && !self.has_run_out(before);
        // Work that is wrongly taken to run only stops contexts that nobody needs. The reverse would let a kernel go on.
        let errs_safely =
            queues.len() == 1 || before.stopped || (self.never_runs() && self.level() == Level::Interrupt);
        let overruns = may_overrun && queues.iter().any(|queue| queue.is_running(errs_safely));
        drop((queues, surveying));

        if may_overrun && !overruns {
            self.run_out_in.store(before.epoch.into(), SeqCst);
        }
        if self.waits_for.swap(outlook.waits_for, SeqCst) != outlook.waits_for || (may_overrun && !overruns) {
            self.scheduler.reconcile();
        }

        let mode = match self.mode.get() {
            mode if mode.busy => mode,
            _ if outlook.has_work => self.activate(),
            _ => self.scheduler.decided_mode(self),
        };
        let quiet = clock::now().saturating_sub(self.progress_at.load(Relaxed));
        if mode.busy && !outlook.has_work {
            if let left @ 1.. = self.lingers_until(mode).saturating_sub(clock::now()) {
                return Some(left.min(SLOWEST_POLL));
            }
            self.scheduler.rest(self);
            return Some(QUICKEST_POLL * u64::from(self.mode.get().busy));
        }
        Some(period(mode, outlook, Findings { is_polled, overruns, quiet }))
    }

    /// Until when a unit that has no work stays busy.
    fn lingers_until(&self, mode: Mode) -> Nanos {
        let (seen_at, waited_at) = (self.progress_at.load(Relaxed), self.bursts.waited_at());
        match (mode.turn, waited_at.zip(self.bursts.gap())) {
            (Turn::AmongEquals, _) => seen_at + TURN_LINGER,
            (_, Some((waited_at, gap))) => waited_at + gap.max(LINGER),
            // A program that has not waited for its work is not at the end of a request.
            (Turn::Sole, None) if waited_at.is_none() => seen_at + TURN_LINGER,
            _ => seen_at + LINGER,
        }
    }
}

/// Whether a slow poll will do, which disturbs the program less than prompt news.
fn is_unhurried(mode: Mode) -> bool {
    mode.turn != Turn::None || mode.standing == Standing::Preempting
}

struct Findings {
    /// Some work will end without a call from the driver.
    is_polled: bool,
    /// Work that began before the hold has not ended.
    overruns: bool,
    /// How long nothing has finished.
    quiet: Nanos,
}

fn period(mode: Mode, outlook: Outlook, Findings { is_polled, overruns, quiet }: Findings) -> Nanos {
    let is_alone = mode.standing == Standing::Alone;
    if !outlook.has_work && outlook.waits_for == 0 {
        if is_alone && quiet < SECOND / 4 {
            SAMPLE
        } else if outlook.has_parked {
            DOZE
        } else {
            NEVER
        }
    } else if mode.held && (mode.stopped || !overruns) {
        // Its work may have ended just as the hold began. A release wakes us.
        (2 * quiet).max(2 * SLOWEST_POLL)
    } else if is_alone && !outlook.has_waiting {
        SAMPLE
    } else if (!is_polled && outlook.waits_for == 0) || quiet > SECOND {
        BACKSTOP
    } else if is_unhurried(mode) && !outlook.has_waiting {
        SLOWEST_POLL
    } else {
        (quiet / 4).clamp(QUICKEST_POLL, SLOWEST_POLL)
    }
}
