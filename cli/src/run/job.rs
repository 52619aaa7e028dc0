//! Beginning the job of which this process becomes the launcher.

use std::ffi::OsString;
use std::hash::{BuildHasher, RandomState};

use sched_core::model::{Job, JobId, Named, Request, Size};
use sched_core::settings::{self, Settings};
use sched_core::table::{Admin, NewCard};
use sched_core::{clock, os};

use crate::{domain, output, rules};

pub const VARIABLE: &str = "XSCHED_JOB";

/// Returns the new job's key; `None` if `command` belongs to the Slurm job or the pod that this process is in.
pub fn begin(command: &[OsString], flags: &[(&str, &str)]) -> anyhow::Result<Option<String>> {
    let flag = |name: &str| flags.iter().find(|(known, _)| *known == name).map(|(_, value)| value.into());
    let (given, _) = Settings::parse(|name| flag(name).or_else(|| std::env::var_os(name)));
    crate::settings::check_sizes(given.named())?;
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
    let joined = key.filter(|key| given.named() == Named::default() || launch(key));
    let key = joined.clone().unwrap_or_else(|| {
        let key = settings::job::fresh_key(RandomState::new().hash_one(clock::date()), enclosing.as_deref());
        launch(&key);
        key
    });
    if given.reserve.is_some_and(|size| size != Size::NOTHING) && given.is_shared && !given.disable {
        let terms = rules::terms_for(os::user())?;
        let allowance = terms.allowance().with(&given.named().into(), &Request::default());
        let job = JobId::of(os::user(), key.as_bytes());
        if let Err(error) = Admin::create(&domain).and_then(|admin| admin.reserve(job, allowance, &[])) {
            output::say(format_args!("warning: nothing is reserved until the job uses a device: {error}"));
        }
    }
    Ok(joined.is_none().then_some(key))
}
