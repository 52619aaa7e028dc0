//! When we may ask the driver about a stream or an event.
//!
//! A query becomes wrong once a capture has begun, or a stream or context has gone. So the thread that brings
//! that about first stores the fact, and then waits for the queries that are under way.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{PoisonError, RwLock};

use sched_core::os::Inside;

use super::driver::{PER_THREAD, Stream};

#[derive(Default)]
pub struct Queries {
    /// Held for reading during each query.
    under_way: RwLock<()>,
    /// How many captures are open.
    captures: AtomicUsize,
    /// Set for good once a query of the default stream could make the program's streams wait for each other.
    avoids_default: AtomicBool,
}

impl Queries {
    /// Runs `query`. What the driver calls meanwhile, as HIP calls CUDA, is not taken for the program's call.
    pub fn ask<T>(&self, query: impl FnOnce() -> T) -> T {
        let _asking = (Inside::enter(), self.under_way.read().unwrap_or_else(PoisonError::into_inner));
        query()
    }

    /// Waits for the queries under way. Later ones see what was stored before this call.
    pub(super) fn fence(&self) {
        drop(self.under_way.write());
    }

    /// Whether another thread may ask if `stream` has drained. None can name a thread's own default stream.
    pub(super) fn may_query(&self, stream: Stream) -> bool {
        stream > PER_THREAD || (stream < PER_THREAD && !self.avoids_default())
    }

    pub(super) fn avoids_default(&self) -> bool {
        self.avoids_default.load(SeqCst)
    }

    pub(super) fn avoid_default(&self) {
        // Under the lock, so that nobody who sees the flag goes on before the last query has ended.
        let _alone = self.under_way.write();
        self.avoids_default.store(true, SeqCst);
    }

    #[inline]
    pub(super) fn is_capturing(&self) -> bool {
        self.captures.load(SeqCst) > 0
    }

    pub(super) fn set_captures(&self, count: usize) {
        self.captures.store(count, SeqCst);
    }
}
