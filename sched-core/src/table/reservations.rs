//! The reserves that jobs of `xsched run` have on devices where they have no process yet, or none any more.
//!
//! Anyone may write. A reservation is taken by swapping in the job's id. It counts while the job's launcher lives, or a
//! process has the descriptor by which that has locked it. Only the lock can be seen from another PID namespace.

use std::io;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU32, AtomicU64};

use super::layout::byte_of_reservation;
use super::shared::Table;
use super::steered::{Asked, Sizes};
use crate::model::time::{Nanos, SECOND};
use crate::model::{Allowance, DeviceId, JobId};
use crate::os::clock;

const RESERVATIONS: usize = 256;
const MOST_DEVICES: usize = 20;
/// The one visible device of a job that can see none.
const NO_DEVICE: DeviceId = DeviceId(u64::MAX);

#[repr(C)]
pub struct Reservations {
    /// None from this index on has ever been used.
    extent: AtomicU32,
    all: [Reservation; RESERVATIONS],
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

impl Table {
    fn all_reservations(&self) -> impl Iterator<Item = (usize, &Reservation)> {
        let Reservations { extent, all } = &self.layout().reservations;
        all.iter().enumerate().take(extent.load(SeqCst) as usize).filter(|(_, it)| it.job().0 != 0)
    }

    fn is_wanted(&self, index: usize, reservation: &Reservation) -> bool {
        let launcher = || self.jobs().find(reservation.job())?.launcher();
        self.file.as_ref().is_some_and(|file| file.is_locked(byte_of_reservation(index)))
            || launcher().is_some_and(|(launcher, _)| launcher.is_alive() == Some(true))
    }

    /// Those that count, each with what its job is allowed now. It costs a system call for each.
    pub(super) fn reservations(&self, may_write: bool) -> impl Iterator<Item = (&Reservation, Allowance)> {
        self.all_reservations().filter_map(move |(index, reservation)| {
            let (job, since) = (reservation.job(), reservation.reserved_at());
            if since == 0 || !self.is_wanted(index, reservation) {
                // A young one may have a launcher that cannot be seen from here, and no lock yet.
                if may_write && since != 0 && clock::now().abs_diff(since) > SECOND && self.has_ended(job) {
                    _ = reservation.job.compare_exchange(job.0, 0, SeqCst, SeqCst);
                }
                return None;
            }
            let card = self.jobs().find(job);
            let Asked { by_user, by_root } = card.map(|card| card.steered.read()).unwrap_or_default();
            Some((reservation, reservation.first_allowance().with(&by_user, &by_root)))
        })
    }

    /// Whether it is certain that the job has no launcher.
    fn has_ended(&self, job: JobId) -> bool {
        let launcher = self.jobs().find(job).and_then(|card| card.launcher());
        launcher.is_none_or(|(launcher, _)| launcher.is_alive() == Some(false))
    }

    pub fn reservation(&self, job: JobId) -> Option<&Reservation> {
        self.all_reservations().map(|(_, it)| it).find(|it| it.job() == job)
    }

    /// The job's reservation, which is made if it has none. With `is_launcher`, this process and all that it starts keep it.
    pub(super) fn reserve(
        &self,
        job: JobId,
        allowance: Allowance,
        visible: &[DeviceId],
        is_launcher: bool,
    ) -> io::Result<&Reservation> {
        let Reservations { extent, all } = &self.layout().reservations;
        let keep = |index| match &self.file {
            Some(file) if is_launcher => file.lock_for_descendants(byte_of_reservation(index)),
            _ => Ok(()),
        };
        let is_locked =
            |index| self.file.as_ref().is_some_and(|file| file.is_locked(byte_of_reservation(index)));
        let known = self.all_reservations().find(|(_, it)| it.job() == job);
        if let Some((index, known)) = known.filter(|(index, _)| !is_launcher || is_locked(*index)) {
            return keep(index).map(|()| known);
        }
        let take = |(index, it): &(usize, &Reservation)| {
            let old = it.job();
            (old.0 == 0 || old == job || !self.is_wanted(*index, it))
                && it.job.compare_exchange(old.0, job.0, SeqCst, SeqCst).is_ok()
        };
        let (index, new) = known.into_iter().chain(all.iter().enumerate()).find(take).ok_or_else(|| {
            io::Error::other(format!(
                "{RESERVATIONS} jobs of this domain have a reserve already, which is the most"
            ))
        })?;
        [&new.reserved_at, &new.is_told].into_iter().chain(&new.used).for_each(|word| word.store(0, SeqCst));
        new.allowance.write_allowance(allowance);
        new.set_visible(Some(visible).filter(|visible| !visible.is_empty()));
        keep(index)?;
        extent.fetch_max(index as u32 + 1, SeqCst);
        new.renew();
        self.note_memory_change();
        Ok(new)
    }

    /// For a process of `job` that uses `device`: from now on the job's reservation is only for those that it has used.
    pub fn note_use(&self, job: JobId, device: DeviceId) {
        self.reservation(job).inspect(|reservation| reservation.note_use(device));
    }
}
