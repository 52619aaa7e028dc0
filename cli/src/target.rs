//! What a word on the command line means: a process, or a job.

use std::fmt;

use anyhow::{Context, bail};
use sched_core::model::{Job, JobId};
use sched_core::table::{Admin, LiveJob, Observed};

use crate::{domain, text, users};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Target {
    Process(u32),
    Job(Job),
}

impl Target {
    pub fn has(&self, unit: &Observed) -> bool {
        match self {
            Self::Process(pid) => unit.pid == *pid,
            Self::Job(job) => unit.job == job.id,
        }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Process(pid) => write!(f, "process {pid}"),
            Self::Job(job) => write!(f, "job {}", text::safe(&job.name)),
        }
    }
}

/// The value parser for a pid, or a job's name or id.
pub fn word(text: &str) -> Result<String, String> {
    match text.trim() {
        "" | "0" => Err("give a pid, or a job's name or id, as `xsched ps` lists them".into()),
        word => Ok(word.into()),
    }
}

/// Opens the domain in which `word` is to be found.
pub fn open(word: &str) -> anyhow::Result<Admin> {
    let directory = domain::current()?.directory;
    let what = if word.parse::<u32>().is_ok() { format!("process {word}") } else { format!("job {word:?}") };
    domain::open()?
        .with_context(|| format!("{what} is not in the domain: nothing has run in {}", directory.display()))
}

pub fn find(admin: &Admin, word: &str) -> anyhow::Result<Target> {
    let (jobs, word) = (admin.jobs(), word.trim());
    if let Some(live) = JobId::parse(word).and_then(|id| jobs.iter().find(|live| live.job.id == id)) {
        return Ok(Target::Job(live.job.clone()));
    }
    let (mut named, user) = (called(admin, &jobs, word), sched_core::os::user());
    // A user means their own, and could steer no other.
    if user != 0 && named.iter().any(|live| live.job.user == user) {
        named.retain(|live| live.job.user == user);
    }
    let pid = word.parse().ok().filter(|pid| *pid != 0);
    if let Some(pid) = pid.filter(|pid| jobs.iter().any(|live| live.pids.contains(pid))) {
        return Ok(Target::Process(pid));
    }
    match (&named[..], pid) {
        ([live], _) => Ok(Target::Job(live.job.clone())),
        ([], Some(pid)) => {
            let advice = match jobs.iter().find(|live| live.launcher == Some(pid)) {
                Some(LiveJob { job, .. }) => {
                    format!("To reach all that it starts, name its job: {} or {}", job.name, job.id)
                }
                None => "If it is a wrapper script, find its child in `xsched ps`".into(),
            };
            bail!(
                "process {pid} is not in the domain: it has not used a device under xsched, or has ended. {advice}"
            )
        }
        ([], None) => {
            let mut names = jobs.iter().map(|live| text::safe(&live.job.name));
            let near =
                names.find(|name| !word.is_empty() && is_near(&name.to_lowercase(), &word.to_lowercase()));
            let advice = near.map_or("See `xsched ps`".into(), |name| format!("Did you mean {name}?"));
            bail!("no job in the domain is called {word:?}, nor has that id. {advice}")
        }
        (several, _) => {
            let candidates: Vec<_> = several.iter().map(|live| candidate(live)).collect();
            bail!("{} jobs are called {word:?}; give one's id: {}", several.len(), candidates.join(", "))
        }
    }
}

/// The jobs with this name: as it is shown, else in any letter case, else as the `XSCHED_NAME` of one of their processes.
fn called<'a>(admin: &Admin, jobs: &'a [LiveJob], name: &str) -> Vec<&'a LiveJob> {
    let is_shown = |live: &&LiveJob| live.job.name == name || text::safe(&live.job.name) == name;
    let mut found: Vec<_> = jobs.iter().filter(is_shown).collect();
    if found.is_empty() {
        found.extend(jobs.iter().filter(|live| live.job.name.to_lowercase() == name.to_lowercase()));
    }
    if found.is_empty() {
        let ids: Vec<_> =
            admin.units().iter().filter(|unit| admin.name(unit) == name).map(|unit| unit.job).collect();
        found.extend(jobs.iter().filter(|live| ids.contains(&live.job.id)));
    }
    found
}

/// As "serve" and "examples/serve.py" are to "serve.py", and "sevre.py" too.
fn is_near(name: &str, word: &str) -> bool {
    name.starts_with(word) || word.ends_with(&format!("/{name}")) || strsim::jaro(name, word) > 0.9
}

fn candidate(live: &LiveJob) -> String {
    let pid = live.launcher.or(live.pids.first().copied()).unwrap_or(0);
    format!("{} (user {}, pid {pid})", live.job.id, users::name(live.job.user))
}
