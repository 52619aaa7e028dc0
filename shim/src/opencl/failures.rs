//! Keeping out of the way of a failure.
//!
//! A program cancels commands by giving a user event a negative status. Inside that call the driver *spreads* the
//! failure to all that waits for the event. PoCL does so on two assumptions, which a gate would break:
//!
//! - Nothing else that a failing command waits for ends at that moment. Otherwise the command both fails and runs.
//!   So no gate opens while a failure spreads.
//! - A failed command's event outlives all else that the command waited for, since each of those still points to it.
//!   So we keep that event, as *remains*, until its gate has opened and the work that we may have delayed has ended.

use std::cell::Cell;
use std::collections::VecDeque;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use std::sync::{Arc, Mutex, OnceLock, Weak};

use sched_core::backend::{Gate, Marker};
use sched_core::clock::{self, Nanos, SECOND};
use sched_core::sync::lock;

use super::events::Event;

/// How long either side waits for the other, which may be in a callback of the program's that waits in turn.
/// It is counted in naps, so that it does not run out while the process is stopped.
const PATIENCE: u32 = 20_000;
const NAP: Nanos = 50 * clock::MICROSECOND;
/// PoCL says that a command has ended before it tells those that waited for it, and nothing shows when it has.
const AFTERMATH: Nanos = SECOND;

thread_local! {
    /// This thread's parts of the two counts. They are not zero in a callback that such a call runs.
    static SPREADING: Cell<u32> = const { Cell::new(0) };
    static OPENING: Cell<u32> = const { Cell::new(0) };
}

#[derive(Default)]
pub struct Failures {
    /// The calls under way that fail an event, and those that open a gate. Each side first counts itself, and then
    /// looks at the other. An opener that finds a failure steps back.
    spreading: AtomicU32,
    opening: AtomicU32,
    /// The openers that have stepped back. The next failure lets them go first.
    waiting: AtomicU32,
    /// An opener has waited in vain, and no failure has ended since.
    is_stuck: AtomicBool,
    cancellations: AtomicU64,
    /// Whether there is anything in `graves`.
    is_untidy: AtomicBool,
    graves: Mutex<Graves>,
}

#[derive(Default)]
struct Graves {
    /// Oldest first.
    remains: VecDeque<Remains>,
    /// That of the last failure that found any.
    earlier: Option<Arc<EarlierWork>>,
}

/// The event of a failed command, and what may still point to it.
struct Remains {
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

/// While it lives, no gate opens on another thread.
pub struct Spread {
    failures: &'static Failures,
    /// The openings that this thread is in. They stand still meanwhile, so nobody waits for them.
    openings: u32,
}

/// Naps until `is_over`, and says whether that came.
fn patiently(mut is_over: impl FnMut() -> bool) -> bool {
    (0..PATIENCE).any(|_| {
        is_over() || {
            clock::sleep(NAP);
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
    pub fn spread(&'static self, backlogs: Vec<Box<dyn Marker>>) -> Spread {
        if !backlogs.is_empty() {
            let earlier = Arc::new(EarlierWork { backlogs, seen_ended_at: OnceLock::new() });
            lock(&self.graves).earlier = Some(earlier);
            self.is_untidy.store(true, SeqCst);
        }
        let openings = OPENING.replace(0);
        self.opening.fetch_sub(openings, SeqCst);
        patiently(|| SPREADING.get() > 0 || self.waiting.load(SeqCst) == 0);
        SPREADING.set(SPREADING.get() + 1);
        self.spreading.fetch_add(1, SeqCst);
        self.cancellations.fetch_add(1, SeqCst);
        patiently(|| self.opening.load(SeqCst) == 0);
        Spread { failures: self, openings }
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
        // A failure that waits for this thread's outer opening has not begun.
        if OPENING.get() > 0 {
            return open();
        } else if !enter() {
            self.waiting.fetch_add(1, SeqCst);
            if !patiently(enter) {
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
    pub fn bury(&self, event: Event, gate: Option<Weak<dyn Gate>>) {
        let mut graves = lock(&self.graves);
        let earlier = graves.earlier.clone();
        graves.remains.push_back(Remains { _event: event, gate, earlier });
        self.is_untidy.store(true, SeqCst);
    }

    /// Releases the remains that nothing points to any more.
    pub fn tidy(&self) {
        if !self.is_untidy.load(SeqCst) {
            return;
        }
        let is_free = |remains: &&Remains| {
            remains.gate.as_ref().is_none_or(|gate| gate.strong_count() == 0)
                && remains.earlier.as_ref().is_none_or(|earlier| earlier.is_over())
                && self.spreading.load(SeqCst) == 0
        };
        let mut graves = lock(&self.graves);
        graves.earlier.take_if(|earlier| earlier.is_over());
        let count = graves.remains.iter().take_while(is_free).count();
        let free: Vec<_> = graves.remains.drain(..count).collect();
        self.is_untidy.store(graves.earlier.is_some() || !graves.remains.is_empty(), SeqCst);
        // A release may run the program's callbacks, so the lock goes first.
        drop((graves, free));
    }
}

impl EarlierWork {
    fn is_over(&self) -> bool {
        let has_ended = self.seen_ended_at.get().is_some() || self.backlogs.iter().all(|work| work.is_done());
        has_ended && clock::now() >= self.seen_ended_at.get_or_init(clock::now) + AFTERMATH
    }
}

impl Drop for Spread {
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
