//! Making [reservations](super::reservations), and finding those that count.

use std::io;
use std::sync::atomic::Ordering::SeqCst;

use super::layout::byte_of_reservation;
use super::reservations::{RESERVATIONS, Reservation, Reservations};
use super::shared::Table;
use super::steered::Asked;
use crate::model::time::SECOND;
use crate::model::{Allowance, DeviceId, JobId};
use crate::os::clock;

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
                    reservation.pass(job, JobId(0));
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
            (old.0 == 0 || old == job || !self.is_wanted(*index, it)) && it.pass(old, job)
        };
        let (index, new) = known.into_iter().chain(all.iter().enumerate()).find(take).ok_or_else(|| {
            io::Error::other(format!(
                "{RESERVATIONS} jobs of this domain have a reserve already, which is the most"
            ))
        })?;
        new.fill(allowance, visible);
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
