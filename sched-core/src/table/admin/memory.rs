//! Reserving memory for jobs, and seeing who holds it.

use std::io;

use super::Admin;
use crate::model::{Allowance, Census, DeviceId, Job, JobId, Request, Size, Terms};

/// A job's reserve, as it holds on devices where the job has no process.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reserved {
    pub job: Job,
    pub allowance: Allowance,
    /// Those that it has used, or else those that it can see; `None` for all.
    pub devices: Option<Vec<DeviceId>>,
}

impl Admin {
    /// For a device with `total` bytes, of which the driver has `free`.
    pub fn census(&self, device: DeviceId, total: u64, free: Option<u64>) -> Census {
        self.table.census((device, total), None, free)
    }

    pub fn reserves(&self) -> Vec<Reserved> {
        let all = self
            .table
            .reservations(false)
            .filter(|(_, allowance)| allowance.reserve.is_some_and(|it| it != Size::NOTHING));
        let all =
            all.filter(|(reservation, _)| reservation.devices().is_none_or(|devices| !devices.is_empty()));
        all.map(|(reservation, allowance)| {
            let id = reservation.job();
            let job = Job { id, ..self.table.jobs().find(id).map(|card| card.job()).unwrap_or_default() };
            Reserved { job, allowance, devices: reservation.devices() }
        })
        .collect()
    }

    /// To be called after [`Self::launch`], by a launcher with a reserve. It holds on the `visible` devices, or on all
    /// if none is given. One descriptor stays open for the programs of the job to inherit.
    pub fn reserve(&self, job: JobId, allowance: Allowance, visible: &[DeviceId]) -> io::Result<()> {
        self.writable()?.reserve(job, allowance, visible, true).map(drop)
    }

    /// Whether `job` lives, and its launcher or one of its processes has begun with this reserve.
    pub fn has_named_reserve(&self, job: JobId, reserve: Size) -> bool {
        let of_launcher = self.table.reservations(false).filter(|(it, _)| it.job() == job);
        let members = self.units().into_iter().filter(|unit| unit.job == job);
        let of_members = members.filter_map(|unit| self.table.details(unit.slot)?.named().reserve);
        of_launcher
            .filter_map(|(it, _)| it.first_allowance().reserve)
            .chain(of_members)
            .any(|it| it == reserve)
    }

    /// Puts the reserve of a job with a launcher under `terms`. Its processes read the rules for themselves.
    pub fn bound_reserve(&self, job: JobId, terms: &Terms) {
        if let Some(reservation) = self.table.reservation(job).filter(|_| self.is_writable) {
            reservation.set_rules(terms.allowance());
            self.table.note_memory_change();
        }
    }

    /// Says which devices the job can see, which may be none; `None` for all. Its reserve holds there until it uses one.
    pub fn set_visible(&self, job: JobId, visible: Option<&[DeviceId]>) {
        if let Some(reservation) = self.table.reservation(job).filter(|_| self.is_writable) {
            reservation.set_visible(visible);
            self.table.note_memory_change();
        }
    }

    /// Notes that the job has been told whether its reserve can be met, so that its processes do not tell it again.
    pub fn note_told(&self, job: JobId) {
        self.table
            .reservation(job)
            .filter(|_| self.is_writable)
            .inspect(|reservation| reservation.note_told());
    }

    /// To be called when `request` is on the card of a job. A job with a launcher may have no process to follow it.
    pub(super) fn follow_reserve(
        &self,
        job: JobId,
        request: &Request,
        launcher: Option<Request>,
    ) -> io::Result<()> {
        if let Some(named) = launcher.filter(|_| request.reserve.is_some_and(|size| size != Size::NOTHING)) {
            let reservation = self.table.reserve(
                job,
                Allowance::default().with(&named, &Request::default()),
                &[],
                false,
            )?;
            reservation.renew();
            let used = self
                .table
                .holdings()
                .iter()
                .filter_map(|it| it.device().filter(|device| it.job_on(*device) == Some(job)));
            used.for_each(|device| reservation.note_use(device));
        }
        if request.reserve.or(request.memory).is_some() {
            self.table.note_memory_change();
        }
        Ok(())
    }
}
