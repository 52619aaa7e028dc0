//! A context's events with timing, which the profile uses in pairs. They go with the context.

use std::sync::Mutex;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use sched_core::profile::Profile;

use crate::streams::Handle;

#[derive(Default)]
pub struct Pool {
    pub spare: Mutex<Vec<[Handle; 2]>>,
    pub in_use: AtomicUsize,
}

impl Pool {
    /// To be called before a call that may destroy the context, and with it the events of launches that still run.
    pub fn await_launches(&self) {
        let in_use = || self.in_use.load(SeqCst);
        if let Some(profile) = Profile::get().filter(|_| in_use() > 0) {
            profile.await_fewer(in_use, 1);
        }
    }
}
