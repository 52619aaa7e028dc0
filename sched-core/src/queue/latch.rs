//! The marker by which one command waits until another is no longer parked.

use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::task::Waker;

use crate::backend::Marker;
use crate::os::sync::lock;

/// Done once its command is no longer parked.
#[derive(Default)]
pub(super) struct Latch {
    is_open: AtomicBool,
    wakers: Mutex<Vec<Waker>>,
}

impl Latch {
    pub fn open(&self) {
        self.is_open.store(true, SeqCst);
        let wakers = std::mem::take(&mut *lock(&self.wakers));
        wakers.into_iter().for_each(Waker::wake);
    }
}

impl Marker for Latch {
    fn is_done(&self) -> bool {
        self.is_open.load(SeqCst)
    }

    fn wake_when_done(&self, waker: &Waker) -> bool {
        let mut wakers = lock(&self.wakers);
        if !self.is_done() {
            wakers.push(waker.clone());
        }
        true
    }
}
