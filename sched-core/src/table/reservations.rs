//! The reserves that jobs of `xsched run` have on devices where they have no process yet, or none any more.
//!
//! Anyone may write. A reservation is taken by swapping in the job's id. It counts while the job's launcher lives, or a
//! process has the descriptor by which that has locked it. Only the lock can be seen from another PID namespace.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU32, AtomicU64};

use super::steered::Sizes;
use crate::model::time::Nanos;
use crate::model::{Allowance, DeviceId, JobId};
use crate::os::clock;

pub(super) const RESERVATIONS: usize = 256;
const MOST_DEVICES: usize = 20;
/// The one visible device of a job that can see none.
const NO_DEVICE: DeviceId = DeviceId(u64::MAX);

#[repr(C)]
pub struct Reservations {
    /// None from this index on has ever been used.
    pub(super) extent: AtomicU32,
    pub(super) all: [Reservation; RESERVATIONS],
}

/// All zeros is a free reservation, and every bit pattern is safe to read.
#[repr(C, align(64))]
pub struct Reservation {
    job: AtomicU64,
    /// See [`Memory::reserved_at`](crate::model::Memory::reserved_at). Zero while it is being filled in.
    reserved_at: AtomicU64,
    /// Not zero once the job has been told whether its reserve can be met.
    is_told: AtomicU64,
    /// As the job began. What has been set since is on its card.
    allowance: Sizes<4>,
    /// No visible ones means all.
    visible: [AtomicU64; MOST_DEVICES],
    used: [AtomicU64; MOST_DEVICES],
}

assert_layout!(Reservation, 384: job 0, reserved_at 8, is_told 16, allowance 24, visible 56, used 216);

fn listed(words: &[AtomicU64]) -> Vec<DeviceId> {
    words.iter().map(|word| DeviceId(word.load(SeqCst))).filter(|device| device.0 != 0).collect()
}

impl Reservation {
    pub fn job(&self) -> JobId {
        JobId(self.job.load(SeqCst))
    }

    pub fn reserved_at(&self) -> Nanos {
        self.reserved_at.load(SeqCst)
    }

    /// Says whether it was still `old`'s. No job's is free.
    pub(super) fn pass(&self, old: JobId, new: JobId) -> bool {
        self.job.compare_exchange(old.0, new.0, SeqCst, SeqCst).is_ok()
    }

    /// It counts once it is renewed. No `visible` devices means all.
    pub(super) fn fill(&self, allowance: Allowance, visible: &[DeviceId]) {
        [&self.reserved_at, &self.is_told]
            .into_iter()
            .chain(&self.used)
            .for_each(|word| word.store(0, SeqCst));
        self.allowance.write_allowance(allowance);
        self.set_visible(Some(visible).filter(|visible| !visible.is_empty()));
    }

    pub(super) fn renew(&self) {
        self.reserved_at.store(clock::now(), SeqCst);
    }

    /// Those on which it holds; `None` for all.
    pub(super) fn devices(&self) -> Option<Vec<DeviceId>> {
        let mut lists = [&self.used, &self.visible].into_iter().map(|words| listed(words));
        let mut devices = lists.find(|devices| !devices.is_empty())?;
        devices.retain(|device| *device != NO_DEVICE);
        Some(devices)
    }

    /// Without what has been set for the job since it began.
    pub(super) fn first_allowance(&self) -> Allowance {
        self.allowance.allowance()
    }

    /// Puts it under the default and the ceilings of `ruled`.
    pub(super) fn set_rules(&self, ruled: Allowance) {
        let Allowance { memory, reserve, .. } = self.first_allowance();
        self.allowance.write_allowance(Allowance { memory: memory.or(ruled.memory), reserve, ..ruled });
    }

    /// `None` is all, and so are too many.
    pub(super) fn set_visible(&self, devices: Option<&[DeviceId]>) {
        let devices = if devices == Some(&[]) { &[NO_DEVICE] } else { devices.unwrap_or_default() };
        let devices = devices.iter().filter(|_| devices.len() <= MOST_DEVICES).map(|device| device.0);
        self.visible
            .iter()
            .zip(devices.chain(std::iter::repeat(0)))
            .for_each(|(word, id)| word.store(id, SeqCst));
    }

    pub(super) fn note_use(&self, device: DeviceId) {
        self.used.iter().any(|word| {
            word.compare_exchange(0, device.0, SeqCst, SeqCst).err().is_none_or(|id| id == device.0)
        });
    }

    pub(super) fn note_told(&self) {
        self.is_told.store(1, SeqCst);
    }

    pub fn is_told(&self) -> bool {
        self.is_told.load(SeqCst) != 0
    }
}
