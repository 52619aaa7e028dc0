//! Timing a unit's steps: its work between two waits that leave none.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};

use crate::model::Steps;
use crate::os::clock::{self, Nanos};

/// A race between threads costs at most the measure of one step.
#[derive(Default)]
pub(crate) struct StepClock {
    began_at: AtomicU64,
    ended_at: AtomicU64,
    /// What has happened since `taken_at`. See [`Steps`].
    ended: AtomicU32,
    longest: AtomicU64,
    paused: AtomicU64,
    dry: AtomicU64,
    taken_at: AtomicU64,
}

impl StepClock {
    pub fn is_in_step(&self) -> bool {
        self.began_at.load(Relaxed) != 0
    }

    pub fn note_work(&self) {
        if !self.is_in_step() {
            let now = clock::now();
            self.began_at.store(now, Relaxed);
            self.paused.fetch_add(now.saturating_sub(self.ended_at.load(Relaxed)), Relaxed);
        }
    }

    pub fn note_end(&self) {
        let began_at = self.began_at.swap(0, Relaxed);
        if began_at != 0 {
            let now = clock::now();
            self.ended_at.store(now, Relaxed);
            self.longest.fetch_max(now.saturating_sub(began_at.max(self.taken_at.load(Relaxed))), Relaxed);
            self.ended.fetch_add(1, Relaxed);
        }
    }

    pub fn note_dry(&self, time: Nanos) {
        self.dry.fetch_add(time, Relaxed);
    }

    pub fn take(&self, now: Nanos) -> Steps {
        self.taken_at.store(now, Relaxed);
        let [longest, paused, dry] =
            [&self.longest, &self.paused, &self.dry].map(|time| time.swap(0, Relaxed));
        Steps {
            ended: self.ended.swap(0, Relaxed),
            longest,
            began_at: self.began_at.load(Relaxed),
            paused,
            dry,
        }
    }
}
