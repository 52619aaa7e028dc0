//! Cancellations, which gates must not disturb.
//!
//! A program cancels commands by giving a user event a negative status. Inside that call the driver spreads the
//! failure to all that waits for the event. PoCL does so on two assumptions, which a gate would break:
//!
//! - Nothing else that a failing command waits for ends at that moment. Otherwise the command both fails and runs.
//!   So no gate opens while a failure spreads.
//! - A failed command's event outlives all else that the command waited for, since each of those still points to it.
//!   So we keep that event until its gate has opened and the work that we may have delayed has ended.

use std::cell::Cell;
use std::collections::VecDeque;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use std::sync::{Arc, Mutex, OnceLock, Weak};

use sched_core::backend::{Gate, Marker};
use sched_core::clock::{self, Nanos, SECOND};
use sched_core::sync::lock;

use super::event::Event;

/// How many sleeps a cancellation waits for the opening of a gate, or the reverse. The wait has a limit because the
/// other thread may be in a callback of the program's that waits for this one. Sleeps are counted, and not time, so
/// that the limit is not reached while the process is stopped.
const MOST_SLEEPS: u32 = 20_000;
const SLEEP: Nanos = 50 * clock::MICROSECOND;
/// How long a failed command's event is kept after the earlier work has ended. PoCL says that a command has ended
/// before it tells those that waited for it, and nothing shows when it has.
const SAFETY_MARGIN: Nanos = SECOND;

thread_local! {
    /// This thread's parts of [`Failures::spreading`] and [`Failures::opening`]. They are not zero when the driver
    /// runs a callback of the program's from such a call.
    static SPREADING: Cell<u32> = const { Cell::new(0) };
    static OPENING: Cell<u32> = const { Cell::new(0) };
}

#[derive(Default)]
pub struct Failures {
    /// The calls under way that fail an event, and those that open a gate. A thread first counts itself, and then
    /// reads the other count. One that is to open a gate and finds a failure takes its count back, and waits.
    spreading: AtomicU32,
    opening: AtomicU32,
    /// The threads that wait so. The next cancellation lets them go first.
    waiting: AtomicU32,
    /// Whether such a wait has reached its limit, and no cancellation has ended since.
    is_stuck: AtomicBool,
    cancellations: AtomicU64,
    /// Whether there is anything in `kept`.
    has_kept: AtomicBool,
    kept: Mutex<Kept>,
}

#[derive(Default)]
struct Kept {
    /// Oldest first.
    events: VecDeque<FailedEvent>,
    /// The work that the last cancellation found, of those that found any.
    earlier: Option<Arc<EarlierWork>>,
}

/// The event of a failed command, and what may still point to it.
struct FailedEvent {
    _event: Event,
    /// It lives until it has been opened.
    gate: Option<Weak<dyn Gate>>,
    earlier: Option<Arc<EarlierWork>>,
}

/// The commands that could run, and had not ended, when a failure began.
struct EarlierWork {
    backlogs: Vec<Box<dyn Marker>>,
    seen_ended_at: OnceLock<Nanos>,
}

/// A call that fails an event. While this lives, no gate opens on another thread.
pub struct Cancellation {
    failures: &'static Failures,
    /// The gates that this thread is opening further up its stack. Those calls cannot go on before this one ends,
    /// so they are left out of [`Failures::opening`] meanwhile.
    openings: u32,
}

/// Sleeps until `is_over` or the limit, and says whether it is over.
fn wait_until(mut is_over: impl FnMut() -> bool) -> bool {
    (0..MOST_SLEEPS).any(|_| {
        is_over() || {
            clock::sleep(SLEEP);
            false
        }
    })
}

impl Failures {
    /// A count that grows at the start and at the end of each call that fails an event.
    pub fn cancellations(&self) -> u64 {
        self.cancellations.load(SeqCst)
    }

    /// To be called before the driver is given a negative status, with the backlog of every queue that has one.
    pub fn begin_cancellation(&'static self, backlogs: Vec<Box<dyn Marker>>) -> Cancellation {
        if !backlogs.is_empty() {
            let earlier = Arc::new(EarlierWork { backlogs, seen_ended_at: OnceLock::new() });
            lock(&self.kept).earlier = Some(earlier);
            self.has_kept.store(true, SeqCst);
        }
        let openings = OPENING.replace(0);
        self.opening.fetch_sub(openings, SeqCst);
        wait_until(|| SPREADING.get() > 0 || self.waiting.load(SeqCst) == 0);
        SPREADING.set(SPREADING.get() + 1);
        self.spreading.fetch_add(1, SeqCst);
        self.cancellations.fetch_add(1, SeqCst);
        wait_until(|| self.opening.load(SeqCst) == 0);
        Cancellation { failures: self, openings }
    }

    /// Runs `open` while no other thread spreads a failure.
    pub fn between_failures(&self, open: impl FnOnce()) {
        let enter = || {
            self.opening.fetch_add(1, SeqCst);
            let is_clear = self.spreading.load(SeqCst) == 0 || SPREADING.get() > 0;
            is_clear || self.is_stuck.load(SeqCst) || {
                self.opening.fetch_sub(1, SeqCst);
                false
            }
        };
        // This thread is already opening another gate, for which any cancellation is still waiting.
        if OPENING.get() > 0 {
            return open();
        } else if !enter() {
            self.waiting.fetch_add(1, SeqCst);
            if !wait_until(enter) {
                self.is_stuck.store(true, SeqCst);
                self.opening.fetch_add(1, SeqCst);
            }
            self.waiting.fetch_sub(1, SeqCst);
        }
        OPENING.set(1);
        open();
        self.opening.fetch_sub(OPENING.replace(0), SeqCst);
    }

    /// Keeps the event of a failed command for as long as is needed.
    pub fn keep(&self, event: Event, gate: Option<Weak<dyn Gate>>) {
        let mut kept = lock(&self.kept);
        let earlier = kept.earlier.clone();
        kept.events.push_back(FailedEvent { _event: event, gate, earlier });
        self.has_kept.store(true, SeqCst);
    }

    /// Releases the kept events that nothing points to any more.
    pub fn release_kept(&self) {
        if !self.has_kept.load(SeqCst) {
            return;
        }
        let is_free = |failed: &&FailedEvent| {
            failed.gate.as_ref().is_none_or(|gate| gate.strong_count() == 0)
                && failed.earlier.as_ref().is_none_or(|earlier| earlier.is_over())
                && self.spreading.load(SeqCst) == 0
        };
        let mut kept = lock(&self.kept);
        kept.earlier.take_if(|earlier| earlier.is_over());
        let count = kept.events.iter().take_while(is_free).count();
        let free: Vec<_> = kept.events.drain(..count).collect();
        self.has_kept.store(kept.earlier.is_some() || !kept.events.is_empty(), SeqCst);
        // A release may run the program's callbacks, so the lock goes first.
        drop((kept, free));
    }
}

impl EarlierWork {
    fn is_over(&self) -> bool {
        let has_ended = self.seen_ended_at.get().is_some() || self.backlogs.iter().all(|work| work.is_done());
        has_ended && clock::now() >= self.seen_ended_at.get_or_init(clock::now) + SAFETY_MARGIN
    }
}

impl Drop for Cancellation {
    fn drop(&mut self) {
        let failures = self.failures;
        failures.cancellations.fetch_add(1, SeqCst);
        failures.opening.fetch_add(self.openings, SeqCst);
        OPENING.set(self.openings);
        SPREADING.set(SPREADING.get() - 1);
        failures.spreading.fetch_sub(1, SeqCst);
        failures.is_stuck.store(false, SeqCst);
    }
}
