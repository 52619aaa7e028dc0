//! Starting, listing and steering jobs.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};

use super::Admin;
use super::mail::Mail;
use super::memory::Reserved;
use crate::model::{Job, JobId, Named, Request};
use crate::os::clock::Nanos;
use crate::os::{self, Process};
use crate::table::jobs::{Card, NewCard};
use crate::table::observed::Observed;

/// A job that has a process in the domain, or a launcher that lives, or a reserve.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LiveJob {
    pub job: Job,
    /// As in its [records](crate::model::Record::job_began).
    pub began: Nanos,
    /// Its processes in the domain.
    pub pids: Vec<u32>,
    /// The process that `xsched run` has become, while that lives. It may be one of `pids`.
    pub launcher: Option<u32>,
}

impl Admin {
    pub fn job(&self, unit: &Observed) -> Job {
        // The card has a new name first.
        let job = self.table.jobs().find(unit.job).map_or_else(|| self.record(unit).job, Card::job);
        Job { id: unit.job, user: unit.user, ..job }
    }

    /// The oldest comes first.
    pub fn jobs(&self) -> Vec<LiveJob> {
        let mut jobs = BTreeMap::new();
        for unit in self.units() {
            let began = || self.record(&unit).job_began;
            let new = || LiveJob { job: self.job(&unit), began: began(), pids: Vec::new(), launcher: None };
            jobs.entry(unit.job).or_insert_with(new).pids.push(unit.pid);
        }
        let user = os::user();
        for (card, (launcher, _)) in self.table.jobs().all().filter_map(|card| Some((card, card.launcher()?)))
        {
            let job = card.job();
            match launcher.is_alive() {
                Some(true) => {
                    let new = LiveJob { job, began: card.began(), pids: Vec::new(), launcher: None };
                    jobs.entry(new.job.id).or_insert(new).launcher = Some(launcher.pid);
                }
                Some(false) if self.is_writable && [0, job.user].contains(&user) => {
                    card.forget_launcher(launcher)
                }
                _ => {}
            }
        }
        for Reserved { job, .. } in self.reserves() {
            let began = self.table.jobs().find(job.id).map_or(0, Card::began);
            jobs.entry(job.id).or_insert(LiveJob { job, began, pids: Vec::new(), launcher: None });
        }
        let mut jobs: Vec<_> = jobs.into_values().collect();
        for job in &mut jobs {
            job.pids.sort_unstable();
            job.pids.dedup();
        }
        jobs.sort_by_key(|job| job.began);
        jobs
    }

    /// Notes that this process is about to start programs of a job, with the settings that it has `named`.
    /// Says whether those agree with what the job's older processes have named.
    pub fn launch(&self, new: &NewCard, named: Named) -> io::Result<bool> {
        let (table, id) = (self.writable()?, new.job.id);
        let members = table.slots_of(id).filter(|index| !table.reap(*index));
        if members.filter_map(|index| table.details(index)).any(|details| details.named().contradicts(named))
        {
            return Ok(false);
        }
        let card = table.jobs().open(new).and_then(|index| table.jobs().at(index, id));
        card.filter(|_| new.is_name_given).inspect(|card| card.offer_name(&new.job.name));
        Ok(card.zip(Process::this()).is_none_or(|(card, this)| !card.launch(this, named).contradicts(named)))
    }

    fn card(&self, job: JobId) -> io::Result<&Card> {
        let gone = || io::Error::new(ErrorKind::NotFound, format!("job {job} has ended"));
        self.writable()?.jobs().find(job).ok_or_else(gone)
    }

    pub fn rename_job(&self, job: JobId, name: &str) -> io::Result<()> {
        self.card(job)?.rename(name);
        self.await_everyone()
    }

    /// As [`Self::steer`], for all the processes of a job, its later ones too.
    pub fn steer_job(&self, job: JobId, request: &Request) -> io::Result<()> {
        let card = self.card(job)?;
        let whom = format!("job {}", card.job().name);
        let fixed =
            if card.job().user == 0 { Request::default() } else { card.steered.read().by_root.binding() };
        self.check_free(request, fixed, &whom)?;
        self.check_not_fixed(request, |(_, entry, _)| entry.status.hints.job == job)?;
        card.touch();
        card.steer(request, self.is_root());
        self.follow_reserve(job, request, card.launcher().map(|(_, named)| named.into()))?;
        self.await_answer(&whom, |(_, entry, _)| (entry.status.hints.job == job).then(Mail::default))
    }
}
