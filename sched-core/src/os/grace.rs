//! The grace: a time in which a process that has been told to end can save its work.
//!
//! Signal handlers begin it, so it is kept in atomics. The scheduler looks at them with each decision.

use std::ffi::c_int;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU32, AtomicU64};

use super::clock;
use super::masks::signal_set;
use crate::model::time::{GRACE, MILLISECOND, Nanos, SECOND};

/// The signals after which programs save their work.
pub const SIGNALS: [c_int; 5] = [libc::SIGTERM, libc::SIGINT, libc::SIGHUP, libc::SIGUSR1, libc::SIGUSR2];
/// A program may live on after the others than `SIGTERM`, so together they begin one grace in this time.
const RATION: Nanos = 600 * SECOND;
/// A signal that has been pending for this long is not about to be taken by a thread that waits for it.
const STUCK: Nanos = 50 * MILLISECOND;

static OWN: OwnGrace = OwnGrace::new();
static HANDLER_CHECK: OnceLock<fn()> = OnceLock::new();

/// A process's or a job's. All zeros is none, and every bit pattern is safe to read.
#[derive(Default)]
#[repr(C)]
pub(crate) struct Grace {
    ends_at: AtomicU64,
    next_ration_at: AtomicU64,
}

impl Grace {
    pub fn clear(&self) {
        [&self.ends_at, &self.next_ration_at].iter().for_each(|moment| moment.store(0, SeqCst));
    }

    pub fn begin(&self, signal: c_int, now: Nanos) {
        let take_ration = |at| (at <= now).then_some(now + RATION);
        if signal == libc::SIGTERM || self.next_ration_at.fetch_update(SeqCst, SeqCst, take_ration).is_ok() {
            self.extend_to(now + GRACE);
        }
    }

    pub fn extend_to(&self, end: Nanos) {
        self.ends_at.fetch_max(end, SeqCst);
    }

    /// `None` if there is none now.
    pub fn end(&self, now: impl FnOnce() -> Nanos) -> Option<Nanos> {
        let end = Some(self.ends_at.load(SeqCst)).filter(|end| *end != 0)?;
        (1..=GRACE + SECOND).contains(&end.saturating_sub(now())).then_some(end)
    }
}

/// Times are on [`clock::unshifted`].
struct OwnGrace {
    /// The child of a `fork` has no part in its parent's.
    pid: AtomicU32,
    grace: Grace,
}

impl OwnGrace {
    const fn new() -> Self {
        let grace = Grace { ends_at: AtomicU64::new(0), next_ration_at: AtomicU64::new(0) };
        Self { pid: AtomicU32::new(0), grace }
    }

    fn begin(&self, signal: c_int, pid: u32, now: Nanos) {
        if ![0, pid].contains(&self.pid.swap(pid, SeqCst)) {
            self.grace.clear();
        }
        self.grace.begin(signal, now);
    }

    fn end(&self, pid: u32, now: impl FnOnce() -> Nanos) -> Option<Nanos> {
        self.grace.end(now).filter(|_| self.pid.load(SeqCst) == pid)
    }
}

/// Says that the process has taken `signal`, and returns whether that tells it to end. Safe in a signal handler.
///
/// Runtimes send the two user's signals to themselves, or have a timer do so, to stop threads or to sample them.
pub fn note_signal(signal: c_int, is_from_outside: bool) -> bool {
    let is_users = [libc::SIGUSR1, libc::SIGUSR2].contains(&signal);
    let counts = SIGNALS.contains(&signal) && (is_from_outside || !is_users);
    if counts {
        OWN.begin(signal, std::process::id(), clock::unshifted());
    }
    counts
}

/// When the grace of this process, which has `pid`, ends, on [`clock::now`]; `None` if it has none now.
pub(crate) fn end(pid: u32) -> Option<Nanos> {
    OWN.end(pid, clock::unshifted).map(clock::shifted)
}

/// Has `look` called now and then while the process is busy, to find handlers that have been set unseen.
pub fn look_out_with(look: fn()) {
    let _ = HANDLER_CHECK.set(look);
}

/// Finds the signals that a program has blocked, to ask for them between two steps of its work. It never gets
/// that far while the step is held.
#[derive(Default)]
pub(crate) struct Pending {
    looked_at: Nanos,
    /// For each of [`SIGNALS`], at how many looks in a row it has been pending.
    looks: [u8; SIGNALS.len()],
}

impl Pending {
    /// To be called on one of our threads, which have all signals blocked.
    pub fn look(&mut self, now: Nanos) {
        if now < self.looked_at + STUCK {
            return;
        }
        self.looked_at = now;
        HANDLER_CHECK.get().inspect(|look| look());
        let pending = signal_set(libc::sigpending);
        for (signal, looks) in SIGNALS.into_iter().zip(&mut self.looks) {
            // SAFETY: the set is initialised.
            let is_pending = unsafe { libc::sigismember(&pending, signal) } == 1;
            *looks = if is_pending { looks.saturating_add(1) } else { 0 };
            if *looks == 2 {
                _ = note_signal(signal, true);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use libc::{SIGHUP, SIGINT, SIGTERM, SIGUSR1};

    use super::*;

    #[test]
    fn sigterm_always_begins_a_grace_and_the_others_one_in_ten_minutes() {
        let grace = OwnGrace::new();
        for (second, signal, end) in [
            (1, SIGINT, Some(31)),
            (20, SIGINT, Some(31)),
            (31, SIGHUP, None),
            (40, SIGTERM, Some(70)),
            (60, SIGTERM, Some(90)),
            (600, SIGUSR1, None),
            (601, SIGUSR1, Some(631)),
        ] {
            grace.begin(signal, 7, second * SECOND);
            assert_eq!(grace.end(7, || second * SECOND), end.map(|end| end * SECOND), "at {second} s");
        }
    }

    #[test]
    fn a_child_has_neither_its_parents_grace_nor_its_used_ration() {
        let grace = OwnGrace::new();
        grace.begin(SIGINT, 7, SECOND);
        assert_eq!(grace.end(8, || SECOND), None);
        grace.begin(SIGINT, 8, 100 * SECOND);
        assert_eq!(grace.end(8, || 100 * SECOND), Some(130 * SECOND));
    }
}
