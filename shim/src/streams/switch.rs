//! The words of memory that gates wait on. Each queue has its own, since queues of one context may be held apart.
//! A [`Switch`] opens and closes all of a queue's gates by writing that word.
//!
//! A word may be the driver's memory and go with its context. So while a context may be going, its words are
//! *frozen*: none is written.

use std::collections::VecDeque;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};

use sched_core::sync::lock;

/// The value of a word at which gates let the device pass.
pub const OPEN: u32 = 0;

pub struct Word {
    on_host: usize,
    on_device: u64,
}

impl Word {
    /// # Safety
    /// `on_host` must be the aligned address of a word that is ours to write for as long as its context lives.
    pub unsafe fn new(on_host: usize, on_device: u64) -> Self {
        Self { on_host, on_device }
    }
}

#[derive(Default)]
struct Place {
    is_closed: bool,
    /// Given at the first gate, and kept for the place's later users.
    word: Option<Word>,
}

#[derive(Default)]
struct Words {
    places: Vec<Place>,
    /// The longest unused first.
    unused: VecDeque<usize>,
    spare_words: Vec<Word>,
    freezes: u32,
}

impl Words {
    fn write(&self, place: &Place, is_closed: bool) {
        if let Some(word) = place.word.as_ref().filter(|_| self.freezes == 0) {
            // SAFETY: the words are frozen before their context may go, and live until then.
            let word = unsafe { AtomicU32::from_ptr(word.on_host as *mut u32) };
            word.store(if is_closed { !OPEN } else { OPEN }, SeqCst);
        }
    }

    fn set(&mut self, index: usize, is_closed: bool) {
        self.places[index].is_closed = is_closed;
        self.write(&self.places[index], is_closed);
    }

    /// Gives the place a word, if it has none and one is spare.
    fn address(&mut self, index: usize) -> Option<u64> {
        if self.places[index].word.is_none() && self.freezes == 0 {
            self.places[index].word = self.spare_words.pop();
            self.set(index, self.places[index].is_closed);
        }
        self.places[index].word.as_ref().map(|word| word.on_device)
    }
}

/// The switches of one context. The lock is never held in the driver.
#[derive(Clone, Default)]
pub struct Switches(Arc<Mutex<Words>>);

impl Switches {
    /// A switch for a new queue. It is open.
    pub fn take(&self) -> Switch {
        let mut all = lock(&self.0);
        let index = all.unused.pop_front().unwrap_or_else(|| {
            all.places.push(Place::default());
            all.places.len() - 1
        });
        Switch { all: self.0.clone(), index }
    }

    /// Opens every gate, and leaves the words alone until [`Self::thaw`].
    pub fn freeze(&self) {
        let mut all = lock(&self.0);
        all.places.iter().for_each(|place| all.write(place, false));
        all.freezes += 1;
    }

    /// Undoes [`Self::freeze`]. The context must still be there.
    pub fn thaw(&self) {
        let mut all = lock(&self.0);
        all.freezes -= 1;
        all.places.iter().for_each(|place| all.write(place, place.is_closed));
    }
}

pub struct Switch {
    all: Arc<Mutex<Words>>,
    index: usize,
}

impl Switch {
    pub fn set(&self, open: bool) {
        lock(&self.all).set(self.index, !open);
    }

    /// Where the device finds the word. `create` is called if the context has none to spare.
    pub fn on_device(&self, create: impl FnOnce() -> Vec<Word>) -> Option<u64> {
        let known = lock(&self.all).address(self.index);
        known.or_else(|| {
            let words = create();
            let mut all = lock(&self.all);
            all.spare_words.extend(words);
            all.address(self.index)
        })
    }
}

impl Drop for Switch {
    fn drop(&mut self) {
        let mut all = lock(&self.all);
        all.set(self.index, false);
        all.unused.push_back(self.index);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A switch with a word, and a way to see whether its gates are open.
    fn switch(switches: &Switches) -> (Switch, impl Fn() -> bool + use<>) {
        let (switch, word) = (switches.take(), &*Box::leak(Box::new(AtomicU32::new(1))));
        // SAFETY: the word is never freed.
        switch.on_device(|| vec![unsafe { Word::new(word.as_ptr() as usize, word.as_ptr() as u64) }]);
        (switch, || word.load(SeqCst) == OPEN)
    }

    #[test]
    fn queues_close_apart_and_a_dropped_switch_leaves_its_word_open_for_the_next() {
        let switches = Switches::default();
        let ((first, first_is_open), (_second, second_is_open)) = (switch(&switches), switch(&switches));
        let address = first.on_device(Vec::new);
        first.set(false);
        assert_eq!((first_is_open(), second_is_open()), (false, true));
        drop(first);
        assert!(first_is_open());
        assert_eq!(switches.take().on_device(Vec::new), address);
    }

    #[test]
    fn gates_stay_open_while_their_context_may_be_going() {
        let switches = Switches::default();
        let (switch, is_open) = switch(&switches);
        switch.set(false);
        switches.freeze();
        switch.set(false);
        assert!(is_open());
        switches.thaw();
        assert!(!is_open());
    }
}
