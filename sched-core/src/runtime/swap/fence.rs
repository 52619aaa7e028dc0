//! What keeps the program's calls from memory that is away. A call that may touch memory holds a [`Pass`].
//!
//! The fence is *open*, *closing* or *closed*. It closes only while nobody has a pass. While it is closing, only those calls
//! get one without which the others, or a capture, could not end.

use std::cell::Cell;
use std::marker::PhantomData;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use crate::model::time::MILLISECOND;
use crate::os::clock;
use crate::os::sync::{self, AtomicU32, Wakeup};

const CLOSING: u32 = 1;
const CLOSED: u32 = 2;
/// The program has had work since the mover last looked.
const TOUCHED: u32 = 4;
/// The mover wants to be woken for that.
const DOZING: u32 = 8;
/// The bits above count the passes.
const PASS: u32 = 16;

#[derive(Default)]
pub(super) struct Fence {
    word: AtomicU32,
    openings: AtomicU32,
    /// How many threads wait for a pass, and how many of them are in `exit`.
    waiting: AtomicU32,
    waiting_in_exit: AtomicU32,
    pub mover: Wakeup,
}

/// Where a thread is.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Place {
    Outside,
    Waiting,
    Within,
}

thread_local! {
    static PLACE: Cell<Place> = const { Cell::new(Place::Outside) };
    static IS_EXITING: Cell<bool> = const { Cell::new(false) };
}

/// While a thread has one, all of the process's memory is on its devices.
#[must_use]
pub struct Pass {
    fence: &'static Fence,
    /// Where the thread was. A signal's handler may call in the middle of a wait.
    before: Place,
    _of_thread: PhantomData<*const ()>,
}

impl Drop for Pass {
    #[inline]
    fn drop(&mut self) {
        if PLACE.replace(self.before) == Place::Within {
            self.fence.word.fetch_sub(PASS, SeqCst);
        }
    }
}

impl Fence {
    /// `None` if the thread has a pass already. `is_urgent` says whether the call must go on while the fence is closing.
    /// It neither panics nor allocates.
    #[inline]
    pub fn pass(&'static self, is_urgent: &dyn Fn() -> bool) -> Option<Pass> {
        let before = PLACE.get();
        (before != Place::Within).then(|| {
            self.enter(is_urgent);
            Pass { fence: self, before, _of_thread: PhantomData }
        })
    }

    #[inline]
    fn enter(&self, is_urgent: &dyn Fn() -> bool) {
        let word = self.word.fetch_add(PASS, SeqCst);
        if word & (CLOSING | CLOSED | TOUCHED) != TOUCHED {
            self.enter_slowly(word, is_urgent);
        }
        PLACE.set(Place::Within);
    }

    /// `word` is as it was before this thread has counted itself in.
    #[cold]
    fn enter_slowly(&self, mut word: u32, is_urgent: &dyn Fn() -> bool) {
        /// A capture may begin while a thread waits, and then need it.
        const LOOK_PERIOD: u64 = 50 * MILLISECOND;
        let is_barred = |word| word & CLOSED != 0 || (word & CLOSING != 0 && !is_urgent());
        if is_barred(word) {
            let count = if IS_EXITING.get() { &self.waiting_in_exit } else { &self.waiting };
            count.fetch_add(1, SeqCst);
            PLACE.set(Place::Waiting);
            self.mover.wake();
            while is_barred(word) {
                let openings = self.openings.load(SeqCst);
                if is_barred(self.word.fetch_sub(PASS, SeqCst)) {
                    let deadline = clock::now() + LOOK_PERIOD;
                    crate::os::unnoticed(|| sync::sleep_while(&self.openings, openings, deadline));
                }
                word = self.word.fetch_add(PASS, SeqCst);
            }
            count.fetch_sub(1, SeqCst);
        }
        self.touch();
    }

    /// Says that the program has work.
    #[inline]
    pub fn touch(&self) {
        if self.word.load(Relaxed) & TOUCHED == 0 && self.word.fetch_or(TOUCHED, SeqCst) & DOZING != 0 {
            self.mover.wake();
        }
    }

    /// Runs `wait` without the thread's pass, so that the memory can move meanwhile.
    pub fn aside<T>(&self, wait: impl FnOnce() -> T, is_urgent: &dyn Fn() -> bool) -> T {
        if PLACE.get() != Place::Within {
            return wait();
        }
        PLACE.set(Place::Outside);
        self.word.fetch_sub(PASS, SeqCst);
        let result = wait();
        self.enter(is_urgent);
        result
    }

    /// For the thread that calls `exit`, perhaps from a handler that has cut its wait short.
    pub fn note_exit(&self) {
        if !IS_EXITING.replace(true) && PLACE.get() == Place::Waiting {
            self.waiting.fetch_sub(1, SeqCst);
        }
    }

    /// Whether any thread waits, and whether one in `exit` does.
    pub fn waiters(&self) -> (bool, bool) {
        let in_exit = self.waiting_in_exit.load(SeqCst) > 0;
        (in_exit || self.waiting.load(SeqCst) > 0, in_exit)
    }

    /// Whether the program has had work since the last call of this.
    pub fn take_touch(&self) -> bool {
        self.word.fetch_and(!(TOUCHED | DOZING), SeqCst) & TOUCHED != 0
    }

    /// Has the mover woken at the program's next work. Says whether there has been none yet.
    pub fn doze(&self) -> bool {
        self.word.fetch_or(DOZING, SeqCst) & TOUCHED == 0
    }

    pub fn begin_closing(&self) {
        self.word.fetch_or(CLOSING, SeqCst);
    }

    /// Says whether it has closed, which it does not while a thread has a pass or `is_capturing`.
    pub fn try_close(&self, is_capturing: impl Fn() -> bool) -> bool {
        let close = |word| (word < PASS).then_some(word | CLOSED);
        if is_capturing() || self.word.fetch_update(SeqCst, SeqCst, close).is_err() {
            return false;
        }
        // A whole call that has begun a capture may have come between the two.
        let has_capture = is_capturing();
        if has_capture {
            self.lift(CLOSED);
        }
        !has_capture
    }

    pub fn open(&self) {
        self.lift(CLOSING | CLOSED);
    }

    fn lift(&self, flags: u32) {
        if self.word.fetch_and(!flags, SeqCst) & flags != 0 {
            self.openings.fetch_add(1, SeqCst);
            sync::wake_all(&self.openings);
        }
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use std::sync::atomic::AtomicBool;

    use super::*;

    #[test]
    fn nobody_has_a_pass_while_the_fence_is_closed() {
        let fence = &*Box::leak(Box::<Fence>::default());
        let (is_away, is_over, calls) = (AtomicBool::new(false), AtomicBool::new(false), AtomicU32::new(0));
        std::thread::scope(|scope| {
            for thread in 0..3 {
                let (is_away, is_over, calls) = (&is_away, &is_over, &calls);
                scope.spawn(move || {
                    while !is_over.load(SeqCst) {
                        let is_urgent = || thread == 0;
                        let pass = fence.pass(&is_urgent);
                        assert!(pass.is_some() && fence.pass(&is_urgent).is_none());
                        assert!(!is_away.load(SeqCst));
                        fence.aside(std::thread::yield_now, &is_urgent);
                        assert!(!is_away.load(SeqCst));
                        calls.fetch_add(1, SeqCst);
                    }
                });
            }
            for _ in 0..200 {
                let before = calls.load(SeqCst);
                while calls.load(SeqCst) == before {
                    std::thread::yield_now();
                }
                fence.begin_closing();
                while !fence.try_close(|| false) {
                    std::thread::yield_now();
                }
                is_away.store(true, SeqCst);
                std::thread::yield_now();
                is_away.store(false, SeqCst);
                fence.open();
            }
            is_over.store(true, SeqCst);
        });
        assert!(fence.take_touch() && !fence.take_touch() && fence.waiters() == (false, false));
    }
}
