//! Beginning the job of which this process becomes the launcher.

use std::ffi::OsString;
use std::hash::{BuildHasher, RandomState};

use sched_core::model::{Job, JobId, Named};
use sched_core::settings::{self, Settings};
use sched_core::table::{Admin, NewCard};
use sched_core::{clock, os};

use crate::domain;

pub const VARIABLE: &str = "XSCHED_JOB";

/// Returns the new job's key; `None` if `command` belongs to the Slurm job or the pod that this process is in.
pub fn begin(command: &[OsString], flags: &[(&str, &str)]) -> anyhow::Result<Option<String>> {
    let flag = |name: &str| flags.iter().find(|(known, _)| *known == name).map(|(_, value)| value.into());
    let (given, _) = Settings::parse(|name| flag(name).or_else(|| std::env::var_os(name)));
    // If the domain cannot be used, the library says so when the program uses a device.
    let domain = domain::current()?;
    let admin = || (given.is_shared && !given.disable).then(|| Admin::create(&domain).ok()).flatten();
    let launch = |key: &str| {
        let (user, is_name_given) = (os::user(), !given.name.is_empty());
        let name =
            if is_name_given { given.name.clone() } else { settings::job::name_of(command.iter().cloned()) };
        let job = Job { id: JobId::of(user, key.as_bytes()), name, user };
        let card =
            NewCard { job, is_name_given, is_lasting: settings::job::is_unique(key), began: clock::date() };
        admin().is_none_or(|admin| admin.launch(&card, given.named()).unwrap_or(true))
    };
    let enclosing = settings::enclosing_job();
    let key = settings::job_key().filter(|_| enclosing.is_some());
    if key.is_some_and(|key| given.named() == Named::default() || launch(&key)) {
        return Ok(None);
    }
    let key = settings::job::fresh_key(RandomState::new().hash_one(clock::date()), enclosing.as_deref());
    launch(&key);
    Ok(Some(key))
}
