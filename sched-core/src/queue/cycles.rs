//! Gathering the steps of a unit that has a latency target into [cycles](Cycle).

use std::cell::Cell;
use std::sync::Mutex;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};

use crate::model::{Cycle, Lending};
use crate::os::clock::{self, Nanos, SECOND};
use crate::os::sync::lock;

/// So many cycles wait for a decision at most.
const MOST_KEPT: usize = 256;
/// After so many waits in a row that leave work, on the one thread that launches, the program is taken to keep a pipeline
/// full. Where several launch, their waits say nothing of how long a request takes. A thread that only fetches results,
/// as vLLM has one, may wait in the middle of another's launches.
const PIPELINED: u8 = 8;

/// How a wait of the program's has ended.
#[derive(Clone, Copy)]
pub struct Wait {
    pub has_left_work: bool,
    /// A query may not be drawn out.
    pub is_query: bool,
    /// Its thread, if that has given the last command.
    pub launcher: Option<usize>,
    /// Whether its thread has given commands, but not the last. It then waits for a step of its own, which may have begun
    /// earlier, as on another device.
    pub is_of_other_step: bool,
}

/// All that is known of a unit's cycles, by the moments that it is told.
#[derive(Default)]
pub struct History {
    /// What the last decision has said.
    pub lending: Lending,
    /// The steps so far of the present cycle.
    open: Cycle,
    ended: Vec<Cycle>,
    /// The last step of the cycle before, and when that cycle was over.
    earlier: Nanos,
    resumed_at: Nanos,
    /// The last wait that was no query.
    waited_at: Nanos,
    launcher: usize,
    waits_with_work: u8,
}

impl History {
    /// Whether such a wait ends the step, which in a pipeline each does. Libraries make queries in the middle of a
    /// step, so those count only for a program that does not wait.
    pub fn ends_step(&mut self, wait: Wait, now: Nanos) -> bool {
        if wait.is_query {
            return !wait.has_left_work && now > self.waited_at + SECOND;
        }
        self.waited_at = now;
        let Some(launcher) = wait.launcher else { return !wait.has_left_work };
        self.waits_with_work = match (std::mem::replace(&mut self.launcher, launcher), self.waits_with_work) {
            (earlier, _) if earlier != launcher => 0,
            (_, count) if wait.has_left_work => (count + 1).min(2 * PIPELINED),
            (_, count @ PIPELINED..) => count - PIPELINED / 2,
            _ => 0,
        };
        !wait.has_left_work || self.waits_with_work >= PIPELINED
    }

    /// Takes in a step that had its first command at `began_at`, and its last launch at `launched_at`. Says whether a
    /// decision is wanted before the wait returns.
    pub fn note_step(&mut self, [began_at, launched_at]: [Nanos; 2], wait: Wait, now: Nanos) -> bool {
        let (open, last) = (&mut self.open, now.saturating_sub(began_at));
        if open.began_at == 0 {
            open.began_at = began_at;
        }
        open.work += last;
        open.tails += now.saturating_sub(launched_at.max(began_at));
        let minor = self.lending.minor;
        let is_small = last < minor.min(self.earlier / 2) && open.work < (4 * minor).min(2 * self.earlier);
        // Copies that wait behind a job's kernel take as long as a token, and llama.cpp waits for several before each.
        if is_small || launched_at < began_at {
            return false;
        }
        let cycle = Cycle {
            ended_at: now,
            span: now.saturating_sub(std::mem::replace(&mut self.resumed_at, now)).max(open.work),
            last,
            launching: launched_at.saturating_sub(began_at),
            is_pipelined: wait.has_left_work,
            may_lend: !wait.is_query && !wait.is_of_other_step,
            ..std::mem::take(open)
        };
        self.earlier = last;
        if self.ended.len() < MOST_KEPT {
            self.ended.push(cycle);
        }
        last >= self.lending.asks_from
    }

    /// To be called when a loan that was to last `until` has ended.
    pub fn note_loan(&mut self, until: Nanos, now: Nanos) {
        (self.resumed_at, self.open.late) = (now, now.saturating_sub(until));
    }

    pub fn take(&mut self) -> Vec<Cycle> {
        std::mem::take(&mut self.ended)
    }
}

/// A race between threads costs at most the measure of one step.
#[derive(Default)]
pub(crate) struct Cycles {
    is_on: AtomicBool,
    /// When the present step began, or zero; and when it last launched a kernel.
    began_at: AtomicU64,
    launched_at: AtomicU64,
    launcher: AtomicUsize,
    pub history: Mutex<History>,
}

thread_local! {
    static HAS_LAUNCHED: Cell<bool> = const { Cell::new(false) };
}

fn this_thread() -> usize {
    // SAFETY: `pthread_self` has no preconditions.
    unsafe { libc::pthread_self() as usize }
}

impl Cycles {
    #[inline]
    pub fn is_on(&self) -> bool {
        self.is_on.load(Relaxed)
    }

    pub fn began_at(&self) -> Nanos {
        self.began_at.load(Relaxed)
    }

    /// `None` is for a unit with no target.
    pub fn follow(&self, lending: Option<Lending>) {
        if let Some(lending) = lending {
            lock(&self.history).lending = lending;
        } else if self.is_on() {
            *lock(&self.history) = History::default();
            self.forget_step();
        }
        self.is_on.store(lending.is_some(), Relaxed);
    }

    /// For a step whose length says nothing.
    pub fn forget_step(&self) {
        self.began_at.store(0, SeqCst);
    }

    pub fn note_work(&self, is_kernel: bool) {
        let now = clock::now();
        if self.began_at() == 0 {
            self.began_at.store(now, Relaxed);
        }
        self.launcher.store(this_thread(), Relaxed);
        HAS_LAUNCHED.set(true);
        if is_kernel {
            self.launched_at.store(now, Relaxed);
        }
    }

    /// `None` if the step goes on. Otherwise as [`History::note_step`].
    pub fn note_wait(&self, has_left_work: bool, is_query: bool) -> Option<bool> {
        let launcher = Some(this_thread()).filter(|thread| *thread == self.launcher.load(Relaxed));
        let wait = Wait {
            has_left_work,
            is_query,
            launcher,
            is_of_other_step: launcher.is_none() && HAS_LAUNCHED.get(),
        };
        let (mut history, now) = (lock(&self.history), clock::now());
        let began_at =
            history.ends_step(wait, now).then(|| self.began_at.swap(0, SeqCst)).filter(|at| *at != 0)?;
        Some(history.note_step([began_at, self.launched_at.load(Relaxed)], wait, now))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::os::clock::{DAY, MICROSECOND, MILLISECOND};

    const DRY: Wait =
        Wait { has_left_work: false, is_query: false, launcher: Some(1), is_of_other_step: false };
    const AHEAD: Wait = Wait { has_left_work: true, ..DRY };

    /// The work of each cycle that `steps` make, all in microseconds.
    fn cycles(steps: &[u64]) -> Vec<u64> {
        let lending = Lending { minor: MILLISECOND, ..Lending::default() };
        let (mut history, mut now) = (History { lending, ..History::default() }, DAY);
        for step in steps {
            let began_at = now + 50 * MICROSECOND;
            now = began_at + step * MICROSECOND;
            history.note_step([began_at; 2], DRY, now);
        }
        history.take().iter().map(|cycle| cycle.work / MICROSECOND).collect()
    }

    #[test]
    fn small_steps_belong_to_the_next_large_one() {
        assert_eq!(cycles(&[9000, 30, 300, 9000, 30, 300, 9000]), [9000, 9330, 9330]);
        assert_eq!(cycles(&[400; 4]), [400; 4], "a small model's tokens");
        assert_eq!(cycles(&[2000, 20_000, 2000]), [2000, 20_000, 2000], "a prefill among tokens");
        let after_a_prefill = cycles(&[[20_000].as_slice(), &[800; 7]].concat());
        assert_eq!(after_a_prefill, [20_000, 4000, 800, 800]);
    }

    #[test]
    fn copies_belong_to_the_next_step_with_a_kernel_however_long_they_take() {
        let (mut history, mut now) = (History::default(), DAY);
        let asks = [false, false, true, false, true].map(|has_kernel| {
            let began_at = now;
            now += 2 * MILLISECOND;
            history.note_step([began_at, if has_kernel { began_at } else { began_at - 1 }], DRY, now)
        });
        assert_eq!(asks, [false, false, true, false, true]);
        assert!(history.take().iter().map(|cycle| cycle.work / MILLISECOND).eq([6, 4]));
    }

    #[test]
    fn only_one_thread_that_always_waits_ahead_keeps_a_pipeline() {
        let ends = |waits: &[Wait]| {
            let mut history = History::default();
            let ends = waits.iter().cycle().take(64).filter(|wait| history.ends_step(**wait, DAY));
            ends.filter(|wait| wait.has_left_work).count()
        };
        assert_eq!(ends(&[AHEAD]), 56);
        assert_eq!(
            ends(&[AHEAD, Wait { launcher: None, ..AHEAD }]),
            24,
            "another thread fetches the results"
        );
        assert_eq!(ends(&[AHEAD, AHEAD, AHEAD, DRY]), 0, "several streams, one after another");
        assert_eq!(ends(&[AHEAD, Wait { launcher: Some(2), ..AHEAD }]), 0, "two requests at a time");
    }

    #[test]
    fn a_thread_is_not_kept_waiting_for_another_threads_step() {
        let (own, others) = (Cycles::default(), Cycles::default());
        let may_lend_after_a_wait = || {
            std::thread::scope(|scope| _ = scope.spawn(|| others.note_work(true)));
            others.note_wait(false, false);
            lock(&others.history).take().iter().map(|cycle| cycle.may_lend).collect::<Vec<_>>()
        };
        assert_eq!(may_lend_after_a_wait(), [true], "it only fetches results");
        own.note_work(true);
        lock(&others.history).earlier = 0;
        assert_eq!(may_lend_after_a_wait(), [false]);
    }

    #[test]
    fn a_query_ends_a_step_only_in_a_program_that_does_not_wait() {
        let (mut history, query) = (History::default(), Wait { is_query: true, ..DRY });
        let seen = [(query, DAY), (DRY, DAY), (query, DAY + MILLISECOND), (query, DAY + 2 * SECOND)];
        assert_eq!(seen.map(|(wait, now)| history.ends_step(wait, now)), [true, true, false, true]);
    }
}
