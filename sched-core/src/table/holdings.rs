//! A process's account of one device's memory, as it lies beside the slot of its main unit there.
//!
//! Writer:  the slot's owner. Its mates may raise the peak, and whoever reaps or claims the slot closes the holding.
//! Amounts: `held` is never more than the process has, and `most` never less. Each is one word, so that no reader counts
//!          memory twice while it passes from a claim to being held.
//! Race:    a process adds to `most`, and then reads the others'. Of two that do so at once, at least one sees the other's
//!          claim. A newcomer counts `memory_changes` up before its first claim, so the same goes for it.
//! Death:   a holding counts only while its slot is locked. A closed one keeps its peak, for the job and its history.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Relaxed, Release, SeqCst};

use super::steered::Sizes;
use crate::model::time::Nanos;
use crate::model::{Allowance, DeviceId, JobId, Memory, Size};

/// All zeros is a closed holding, and every bit pattern is safe to read.
#[repr(C, align(64))]
pub struct Holding {
    held: AtomicU64,
    most: AtomicU64,
    peak: AtomicU64,
    /// Zero once it is closed.
    is_open: AtomicU64,
    job: AtomicU64,
    job_began: AtomicU64,
    device: AtomicU64,
    total: AtomicU64,
    reserved_at: AtomicU64,
    allowance: Sizes<4>,
    /// The sum of all that has been taken from `held`. It grows after that, before the driver frees, and wraps.
    released: AtomicU64,
    /// The part of `held` that need not be on the device.
    managed: AtomicU64,
    /// What has moved to the host. It is no part of `held`, and counts against the limit.
    away: AtomicU64,
}

assert_layout!(Holding, 128: held 0, most 8, peak 16, is_open 24, job 32, job_began 40, device 48, total 56,
    reserved_at 64, allowance 72, released 104, managed 112, away 120);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Amounts {
    pub held: u64,
    /// With what the driver is allocating or freeing at this moment.
    pub most: u64,
}

/// No sum of such amounts overflows.
fn amount(word: &AtomicU64) -> u64 {
    word.load(SeqCst).min(Size::MOST_BYTES)
}

impl Sizes<4> {
    pub(super) fn write_allowance(&self, Allowance { memory, reserve, max_memory, max_reserve }: Allowance) {
        self.write([memory, reserve, max_memory, max_reserve]);
    }

    pub(super) fn allowance(&self) -> Allowance {
        let [memory, reserve, max_memory, max_reserve] = self.read();
        Allowance { memory, reserve, max_memory, max_reserve }
    }
}

impl Holding {
    pub fn amounts(&self) -> Amounts {
        Amounts { held: amount(&self.held), most: amount(&self.most) }
    }

    /// For the owner.
    pub fn set_amounts(&self, new: Amounts, managed: u64, away: u64) {
        let held = self.held.load(Relaxed);
        for (word, value) in
            [(&self.most, new.most), (&self.held, new.held), (&self.managed, managed), (&self.away, away)]
        {
            if word.load(Relaxed) != value {
                word.store(value, SeqCst);
            }
        }
        if new.held < held {
            self.released.store(self.released.load(Relaxed).wrapping_add(held - new.held), Release);
        }
    }

    pub fn managed(&self) -> u64 {
        amount(&self.managed)
    }

    pub fn away(&self) -> u64 {
        amount(&self.away)
    }

    /// Only the difference of two readings means anything.
    pub fn released(&self) -> u64 {
        self.released.load(SeqCst)
    }

    pub fn peak(&self) -> u64 {
        amount(&self.peak)
    }

    pub fn raise_peak(&self, peak: u64) {
        self.peak.fetch_max(peak, SeqCst);
    }

    /// Its job, if it is open and for `device`.
    pub fn job_on(&self, device: DeviceId) -> Option<JobId> {
        Some(JobId(self.job.load(SeqCst))).filter(|_| self.device() == Some(device))
    }

    /// Whether it is open or closed.
    pub(super) fn was_for(&self, (job, began): (JobId, Nanos), device: DeviceId) -> bool {
        [&self.job, &self.job_began, &self.device].map(|word| word.load(SeqCst)) == [job.0, began, device.0]
    }

    /// `None` if it is closed.
    pub(super) fn device(&self) -> Option<DeviceId> {
        (self.is_open.load(SeqCst) != 0).then(|| DeviceId(self.device.load(SeqCst)))
    }

    /// For the owner. Its amounts are written apart.
    pub(super) fn open(&self, (job, began): (JobId, Nanos), device: DeviceId, memory: &Memory) {
        self.allowance.write_allowance(memory.allowance);
        for (word, value) in [
            (&self.peak, memory.peak),
            (&self.job, job.0),
            (&self.job_began, began),
            (&self.device, device.0),
            (&self.total, memory.total),
            (&self.reserved_at, memory.reserved_at),
            (&self.is_open, 1),
        ] {
            word.store(value, SeqCst);
        }
    }

    /// Says whether it was open.
    pub(super) fn close(&self) -> bool {
        self.is_open.swap(0, SeqCst) != 0
    }

    pub fn read(&self) -> Memory {
        Memory {
            held: amount(&self.held),
            peak: self.peak(),
            total: amount(&self.total),
            allowance: self.allowance.allowance(),
            reserved_at: self.reserved_at.load(SeqCst),
        }
    }
}
