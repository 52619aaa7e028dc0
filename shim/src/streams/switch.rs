//! The words of host memory that gates wait on. Each queue has its own, since siblings may be held apart.

use std::collections::VecDeque;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex, OnceLock};

use sched_core::sync::lock;

/// The value of a word at which gates let the device pass.
pub const OPEN: u32 = 0;
const WORDS: usize = 1024;

/// Registration covers whole pages.
#[repr(align(4096))]
struct Words([AtomicU32; WORDS]);

/// Never freed: the device may look at it until its context has gone, and we may not see that.
struct Page {
    words: Box<Words>,
    on_device: OnceLock<Option<u64>>,
}

type Place = (&'static Page, usize);

/// A context's unused words, the longest unused first.
#[derive(Clone, Default)]
pub struct Switches(Arc<Mutex<VecDeque<Place>>>);

impl Switches {
    /// An open one. Never enters the driver.
    pub fn take(&self) -> Switch {
        let mut unused = lock(&self.0);
        let place = unused.pop_front().unwrap_or_else(|| {
            let words = Box::new(Words([const { AtomicU32::new(OPEN) }; WORDS]));
            let page: &Page = Box::leak(Box::new(Page { words, on_device: OnceLock::new() }));
            unused.extend((1..WORDS).map(|index| (page, index)));
            (page, 0)
        });
        Switch { place, home: self.clone() }
    }
}

pub struct Switch {
    place: Place,
    home: Switches,
}

impl Switch {
    pub fn set(&self, open: bool) {
        let (page, index) = self.place;
        page.words.0[index].store(if open { OPEN } else { !OPEN }, SeqCst);
    }

    /// Where the device finds the word. `register` is called once for each page, with its address and
    /// size, and returns where the device finds that.
    pub fn on_device(&self, register: impl FnOnce(usize, usize) -> Option<u64>) -> Option<u64> {
        let (page, index) = self.place;
        let start =
            page.on_device.get_or_init(|| register(page.words.0.as_ptr() as usize, size_of::<Words>()));
        start.map(|start| start + (index * size_of::<AtomicU32>()) as u64)
    }
}

impl Drop for Switch {
    fn drop(&mut self) {
        self.set(true);
        lock(&self.home.0).push_back(self.place);
    }
}
