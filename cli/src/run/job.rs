//! Beginning the job of which this process becomes the launcher.

use std::ffi::OsString;
use std::hash::{BuildHasher, RandomState};
use std::process::Command;

use sched_core::model::{DeviceId, Job, JobId, Named, Request, Size};
use sched_core::settings::{self, Settings};
use sched_core::table::{Admin, NewCard};
use sched_core::{clock, os};

use super::reserve;
use crate::settings::{RESERVE, check_sizes};
use crate::{domain, output, rules};

const VARIABLE: &str = "XSCHED_JOB";

/// Makes `command`, which runs `words`, a new job, unless it belongs to the one that this process is in.
pub fn begin(command: &mut Command, words: &[OsString], flags: &[(&str, &str)]) -> anyhow::Result<()> {
    let flag = |name: &str| flags.iter().find(|(known, _)| *known == name).map(|(_, value)| value.into());
    let (given, _) = Settings::parse(|name| flag(name).or_else(|| std::env::var_os(name)));
    let (mut named, inherited) = (given.named(), Settings::from_env().0.named());
    let (domain, user) = (domain::current()?, os::user());
    let id = |key: &str| JobId::of(user, key.as_bytes());
    let opened = (given.is_shared && !given.disable).then(|| Admin::create(&domain));
    // If the domain cannot be used, the library says so when the program uses a device.
    let admin = opened.as_ref().and_then(|opened| opened.as_ref().ok());
    let launch = |key: &str, named: Named| {
        check_sizes(named)?;
        let is_name_given = !given.name.is_empty();
        let name =
            if is_name_given { given.name.clone() } else { settings::job::name_of(words.iter().cloned()) };
        let job = Job { id: id(key), name, user };
        let card =
            NewCard { job, is_name_given, is_lasting: settings::job::is_unique(key), began: clock::date() };
        anyhow::Ok(admin.is_none_or(|admin| admin.launch(&card, named).unwrap_or(true)))
    };

    let (around, enclosing) = (settings::job_key(), settings::enclosing_job());
    // That of the job around this process, if it has come down in the environment. It must not be made twice.
    let outer_reserve = reserve_of(named).filter(|size| {
        let has_it = |(admin, key): (&Admin, &String)| admin.has_named_reserve(id(key), *size);
        flag(RESERVE).is_none() && admin.zip(around.as_ref()).is_some_and(has_it)
    });
    let may_stay = match enclosing {
        // With sizes of its own, its neighbours would fall under its limit, or could take its reserve.
        Some(_) => (named.memory, named.reserve) == (inherited.memory, inherited.reserve),
        // The reserve is for all that the job starts, and a new job could not have any of it.
        None => outer_reserve.is_some() && named == inherited,
    };
    let key = match around.as_ref().filter(|_| may_stay) {
        Some(key) if named == Named::default() || launch(key, named)? => key.clone(),
        _ => {
            if let Some(size) = outer_reserve {
                named.reserve = None;
                command.env_remove(RESERVE);
                output::say(format_args!(
                    "this is a job of its own, and the reserve of {size} stays with the job around it; \
                     --reserve gives it one"
                ));
            }
            let key_of = |number| settings::job::fresh_key(number, enclosing.as_deref());
            // The tasks of one `srun` are alike in all this, and are one job.
            let alike = format!("{around:?} {named:?} {}", settings::job::name_of(words.iter().cloned()));
            let mut key = key_of(DeviceId::of(alike.as_bytes()).0);
            if enclosing.is_none() || may_stay || !launch(&key, named)? {
                key = key_of(RandomState::new().hash_one(clock::date()));
                launch(&key, named)?;
            }
            command.env(VARIABLE, &key);
            key
        }
    };

    if reserve_of(named).is_some() {
        let allowance = rules::terms_for(user)?.allowance().with(&named.into(), &Request::default());
        let failure = match opened {
            Some(Ok(admin)) => reserve::make(&admin, id(&key), allowance)
                .err()
                .map(|why| format!("nothing is reserved until the job uses a device: {why:#}")),
            Some(Err(why)) => Some(format!(
                "nothing is reserved: cannot open the domain {}: {why}",
                domain.directory.display()
            )),
            None => Some(
                "a reserve has no effect with XSCHED_DISABLE, or an XSCHED_SCHEDULER other than GLB".into(),
            ),
        };
        failure.inspect(|failure| output::say(format_args!("warning: {failure}")));
    }
    Ok(())
}

fn reserve_of(named: Named) -> Option<Size> {
    named.reserve.filter(|size| *size != Size::NOTHING)
}
