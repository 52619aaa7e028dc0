//! The machine's rules in a member: reading them at the start, and following edits.

use std::path::{Path, PathBuf};
use std::sync::Mutex;

use crate::model::time::{MILLISECOND, Nanos, SECOND};
use crate::model::{Policy, Terms};
use crate::os::PerProcess;
use crate::os::sync::{lock, lock_within};
use crate::rules::{Account, Kind, NAMES_FILE, Names, Rules, Source, TERM_KEYS, Version};
use crate::settings::{Settings, is_privileged};
use crate::table::Domain;

/// How long an edited file must stay as it is before it counts: an editor may be halfway through writing it.
const SETTLING: Nanos = 300 * MILLISECOND;
/// The same for one that is missing, empty or broken, as it is for a moment while some editors save it.
const SETTLING_IF_LOST: Nanos = 2 * SECOND;

/// What the rules mean for this process.
pub(super) type Verdict = (Terms, Option<Policy>);

static FOLLOWER: PerProcess<Mutex<Follower>> = PerProcess::new();
/// The last reading before a change of root, mounts or user. Children inherit it.
static KEPT: Mutex<Option<Reading>> = Mutex::new(None);

/// The file at one moment.
#[derive(Clone)]
struct Reading {
    source: Source,
    version: Version,
    /// The directory that held it.
    folder: Option<(u64, u64)>,
    rules: Result<Option<Rules>, String>,
    /// From the `/etc` of that moment.
    names: Names,
}

impl Reading {
    /// The file as it is now, or as it was before the process lost sight of it.
    fn of(source: &Source) -> Self {
        let (version, folder) = (Version::of(source.path()), folder_of(source));
        let kept = lock_within(&KEPT, SECOND).and_then(|kept| kept.clone());
        let still_holds =
            |kept: &Self| kept.source == *source && (kept.version == version || kept.folder != folder);
        kept.filter(still_holds).unwrap_or_else(|| {
            let rules = source.rules();
            let names = rules.iter().flatten().next().map(|rules| rules.local_names(&Account::own()));
            Self { source: source.clone(), version, folder, rules, names: names.unwrap_or_default() }
        })
    }

    fn rules(&self) -> Option<&Rules> {
        self.rules.as_ref().ok()?.as_ref()
    }

    fn warn_if_broken(&self) {
        if let Err(why) = &self.rules {
            log::warn!("ignoring the machine's rules: {why}");
        }
    }
}

fn folder_of(source: &Source) -> Option<(u64, u64)> {
    rustix::fs::stat(source.path().parent()?).ok().map(|found| (found.st_dev, found.st_ino))
}

/// `None` if the process heeds no rules. A set-user-ID program does not: they would lead it to a table that its
/// caller can write to.
fn source(settings: &Settings) -> Option<Source> {
    Some(Source::new(settings.config.as_deref()))
        .filter(|it| !it.is_nothing() && !is_privileged() && !settings.disable)
}

/// The domain that the rules name.
pub(super) fn domain(settings: &Settings) -> Option<PathBuf> {
    source(settings)?.rules().ok()??.domain
}

/// Reads the rules while they can still be reached, and returns the domain that they name.
pub(super) fn keep(settings: &Settings) -> Option<PathBuf> {
    let reading = Reading::of(&source(settings)?);
    let domain = reading.rules().and_then(|rules| rules.domain.clone());
    lock_within(&KEPT, SECOND).into_iter().for_each(|mut kept| *kept = Some(reading.clone()));
    domain
}

/// Reads the rules for a process that starts scheduling, and fills in the `settings` that its user has left to them.
pub(super) fn start(settings: &mut Settings) -> Option<Verdict> {
    let follower = follower(settings)?;
    follower.reading.warn_if_broken();
    Some(lock(FOLLOWER.get_or_init(|| follower.into())).verdict)
}

/// The same for one moment, and in silence.
pub(super) fn peek(settings: &mut Settings) -> Option<Verdict> {
    follower(settings).map(|follower| follower.verdict)
}

fn follower(settings: &mut Settings) -> Option<Follower> {
    let reading = Reading::of(&source(settings)?);
    if let Some(rules) = reading.rules() {
        settings.domain = settings.domain.take().or_else(|| rules.domain.clone());
        settings.history = settings.history.take().or_else(|| rules.history.clone());
    }
    let (account, told) = (Account::own(), Names::parse(&settings.account));
    let login = ["USER", "LOGNAME"].into_iter().find_map(|variable| std::env::var(variable).ok());
    let mut follower = Follower {
        reading,
        account,
        told,
        login,
        names_file: None,
        changing: None,
        verdict: Verdict::default(),
    };
    follower.judge();
    Some(follower)
}

/// A new verdict, if the rules have been edited. It reads files, so the scheduler's lock must be free.
pub(super) fn news(now: Nanos) -> Option<Verdict> {
    lock(FOLLOWER.get()?).look(now)
}

struct Follower {
    /// The one in force.
    reading: Reading,
    account: Account,
    /// What `xsched run` has looked up.
    told: Names,
    /// What the environment calls the user.
    login: Option<String>,
    /// The file in which the command leaves what it has looked up, as it was when it was last read.
    names_file: Option<(PathBuf, Version)>,
    /// An edit that is not in force yet, and when it was first seen.
    changing: Option<(Version, Nanos)>,
    verdict: Verdict,
}

impl Follower {
    fn look(&mut self, now: Nanos) -> Option<Verdict> {
        let before = self.verdict;
        let has_new_names = self.names_file.as_ref().is_some_and(|(path, seen)| Version::of(path) != *seen);
        if self.take_up_edit(now) || has_new_names {
            self.judge();
        }
        Some(self.verdict).filter(|verdict| *verdict != before)
    }

    fn take_up_edit(&mut self, now: Nanos) -> bool {
        let version = Version::of(self.reading.source.path());
        let since = self.changing.take().filter(|(seen, _)| *seen == version).map_or(now, |(_, since)| since);
        if version == self.reading.version {
            return false;
        }
        self.changing = Some((version, since));
        if now < since + SETTLING {
            return false;
        }
        let new = Reading::of(&self.reading.source);
        let is_lost = new.rules().is_none_or(|rules| *rules == Rules::default());
        if new.version != version || (is_lost && now < since + SETTLING_IF_LOST) {
            return false;
        }
        if self.reading.rules.is_ok() {
            new.warn_if_broken();
        }
        self.reading = new;
        true
    }

    fn judge(&mut self) {
        (self.names_file, self.verdict) = (None, Verdict::default());
        let Some(rules) = self.reading.rules() else { return };
        let mut names = self.reading.names.clone().or(self.told.clone());
        let unknown = |names: &Names| rules.names().find(|(kind, name)| names.id(*kind, name).is_none());
        if let Some(domain) = rules.domain.as_deref().filter(|_| unknown(&names).is_some()) {
            let directory: &Path = &Domain::new(Some(domain)).directory;
            self.names_file = Some((directory.join(NAMES_FILE), Version::of(&directory.join(NAMES_FILE))));
            names = names.or(Names::kept_in(directory));
        }
        let user = self.account.user;
        if let Some(login) = self.login.as_ref().filter(|_| names.name(Kind::User, user).is_none()) {
            names.add(Kind::User, login, user);
        }
        self.verdict = (rules.terms(&self.account, &names), rules.policy);
        log::info!("the rules in {:?} give this user {}", self.reading.source.path(), shown(self.verdict.0));
    }
}

/// With the keys of the file.
fn shown(terms: Terms) -> String {
    let Terms { priority, share, cap, memory, max_priority, max_share, max_cap, max_memory, max_reserve } =
        terms;
    let [share, cap, max_share, max_cap] = [share, cap, max_share, max_cap].map(|value| value.map(i32::from));
    let [priority, share, cap, max_priority, max_share, max_cap] =
        [priority, share, cap, max_priority, max_share, max_cap].map(|value| value.map(|it| it.to_string()));
    let [memory, max_memory, max_reserve] =
        [memory, max_memory, max_reserve].map(|size| size.map(|it| it.to_string()));
    let values = [priority, share, cap, memory, max_priority, max_share, max_cap, max_memory, max_reserve];
    let keys = TERM_KEYS.iter().zip(values);
    let given: Vec<_> = keys.filter_map(|(key, value)| Some(format!("{key} = {}", value?))).collect();
    if given.is_empty() { "nothing".into() } else { given.join(", ") }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn an_edit_counts_once_it_has_settled_and_a_brief_loss_never() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("rules.toml");
        let write = |text: &str| fs::write(&path, text).unwrap();
        write("defaults.cap = 5");
        let mut follower = Follower {
            reading: Reading::of(&Source::new(Some(&path))),
            account: Account::own(),
            told: Names::default(),
            login: None,
            names_file: None,
            changing: None,
            verdict: Verdict::default(),
        };
        follower.judge();
        // The caps that are news at so many looks, which are half a second apart.
        let mut clock = (0..).map(|count| count * SECOND / 2);
        let mut caps = |looks| -> Vec<_> {
            clock
                .by_ref()
                .take(looks)
                .filter_map(|now| follower.look(now))
                .map(|(terms, _)| terms.cap)
                .collect()
        };
        fs::remove_file(&path).unwrap();
        assert_eq!(caps(3), []);
        for half_written in ["", "defaults.ca"] {
            write(half_written);
            assert_eq!(caps(3), []);
        }
        write("defaults.cap = 6");
        assert_eq!(caps(1), []);
        write("defaults.cap = 60");
        assert_eq!(caps(2), [Some(60)]);
        write("# The same.\ndefaults.cap = 60");
        assert_eq!(caps(10), []);
        write("defaults.cap = 0");
        assert_eq!(caps(5), [None]);
    }
}
