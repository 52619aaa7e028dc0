//! A queue's way to say, without a lock, that it needs looking at.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;

/// Where a queue is in its device's set, which has a bit for it that says whether it needs looking at.
#[derive(Clone, Copy)]
pub(super) struct ActiveBit {
    pub index: usize,
    pub active: &'static AtomicU64,
}

impl ActiveBit {
    #[inline]
    fn bit(&self) -> u64 {
        1 << (self.index % 64)
    }

    #[inline]
    pub fn is_active(&self) -> bool {
        self.active.load(SeqCst) & self.bit() != 0
    }

    pub fn set_quiet(&self) {
        self.active.fetch_and(!self.bit(), SeqCst);
    }

    /// To be called after the queue has changed.
    #[inline]
    pub fn set_active(&self) {
        if !self.is_active() {
            self.active.fetch_or(self.bit(), SeqCst);
        }
    }
}
