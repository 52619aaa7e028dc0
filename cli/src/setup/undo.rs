//! The changes that take back what setup has made, in the opposite order.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use sched_core::rules::{NAMES_FILE, Rules, USUAL_FILE};
use sched_core::table::{Domain, TABLE_FILE};

use super::loading;
use super::places::{COMMAND, LIBRARY, LINK, LOGIN_SCRIPT, LOGINS_MARK, RECORD};
use super::plan::Plan;
use super::record::{Record, exists};
use crate::replace;

struct Undo {
    plan: Plan,
    record: Record,
    /// What the steps so far will have removed.
    gone: BTreeSet<PathBuf>,
    /// What is in use now, and is left to a later `--undo`.
    in_use: BTreeSet<PathBuf>,
}

pub fn plan() -> anyhow::Result<Plan> {
    let record = Record::read()?;
    let mut undo = Undo { plan: Plan::default(), record: record.clone(), gone: [].into(), in_use: [].into() };
    undo.plan.quietly(move || {
        record.sweep();
        Ok(())
    });
    undo.logins_and_library();
    undo.rules();
    undo.record.domains.clone().iter().for_each(|directory| undo.domain(directory));
    undo.the_rest();
    Ok(undo.plan)
}

impl Undo {
    /// Removes a file or an empty directory.
    fn remove(&mut self, path: impl Into<PathBuf>) {
        let path = path.into();
        if exists(&path) && self.gone.insert(path.clone()) {
            self.plan.step(format!("remove {}", path.display()), move || {
                match path.is_dir() && !path.is_symlink() {
                    true => Ok(fs::remove_dir(&path)?),
                    false => Ok(fs::remove_file(&path)?),
                }
            });
        }
    }

    /// Without the library, the loader would complain at the start of each program that has it in `LD_PRELOAD`.
    /// A login shell has set that variable after its own start, so nothing shows whether there still is one.
    fn logins_and_library(&mut self) {
        let had_logins = self.record.has(LOGIN_SCRIPT);
        if had_logins && exists(LIBRARY) {
            self.plan.quietly(|| Ok(fs::write(LOGINS_MARK, "")?));
        }
        if had_logins {
            self.remove(LOGIN_SCRIPT);
        }
        let is_listed = fs::read_to_string("/etc/ld.so.preload").is_ok_and(|list| list.contains(LIBRARY));
        let why = match () {
            _ if !self.record.has(LIBRARY) || !exists(LIBRARY) => return,
            _ if is_listed => "/etc/ld.so.preload names it. Take it out there, and run this again",
            _ if exists("/var/lib/xsched/ld.so.preload") => "set-up-node has since offered it to containers",
            _ if had_logins || exists(LOGINS_MARK) => {
                "open shells may still preload it. Run this again after the next boot"
            }
            _ if loading::is_preloaded(LIBRARY) => {
                "programs still preload it. Run this again when they have ended"
            }
            _ => return,
        };
        self.plan.note(format!("{LIBRARY} stays, with {COMMAND}: {why}."));
        self.in_use.extend([LIBRARY, COMMAND].map(PathBuf::from));
    }

    /// Edited rules move aside, since they would lead programs to a domain that is gone.
    fn rules(&mut self) {
        if !self.record.has(USUAL_FILE) {
            let domain = Rules::read(None).ok().flatten().and_then(|rules| rules.domain);
            if let Some(domain) = domain.filter(|domain| self.record.has(domain)) {
                let domain = domain.display();
                self.plan.note(format!(
                    "{USUAL_FILE} is your own, and stays. Take out its domain {domain}, which goes."
                ));
            }
        } else if fs::read_to_string(USUAL_FILE).is_ok_and(|text| Some(text) == self.record.rules) {
            self.remove(USUAL_FILE);
        } else if exists(USUAL_FILE) {
            let numbered = (2..).map(|number| format!("{USUAL_FILE}.saved-{number}"));
            let aside =
                [format!("{USUAL_FILE}.saved")].into_iter().chain(numbered).find(|path| !exists(path));
            let aside = aside.unwrap_or_default();
            self.gone.insert(USUAL_FILE.into());
            let what = format!("rename {USUAL_FILE}, which you have edited, to {aside}");
            self.plan.step(what, move || Ok(fs::rename(USUAL_FILE, aside)?));
        }
    }

    /// Its members need the history's directory too, when they end.
    fn domain(&mut self, directory: &Path) {
        // A sandbox cannot see the members outside.
        let is_outside = Domain::new(Some(directory)).is_substitute();
        if is_outside || sched_core::observe(directory).is_ok_and(|units| !units.is_empty()) {
            let needed = [Some(directory.to_owned()), self.record.history.clone()].into_iter().flatten();
            for path in needed.filter(|path| self.record.has(path)) {
                let shown = path.display();
                self.plan.note(format!(
                    "{shown} stays for the programs that use it. Run this again when they have ended."
                ));
                self.in_use.insert(path);
            }
        } else if self.record.has(directory) {
            [TABLE_FILE, NAMES_FILE].into_iter().for_each(|name| self.remove(directory.join(name)));
        }
    }

    /// Files, and then the directories that are left empty. The history is none of setup's files.
    fn the_rest(&mut self) {
        let made = self.record.made.clone();
        let is_free = |undo: &Self, path: &Path| !undo.in_use.iter().any(|used| used.starts_with(path));
        let is_others_link = fs::read_link(LINK).ok().is_none_or(|to| to != Path::new(COMMAND));
        for path in made.iter().filter(|path| !path.is_dir() && *path != Path::new(RECORD)) {
            if is_free(self, path) && !(path == Path::new(LINK) && is_others_link) {
                self.remove(path);
            }
        }
        let (holds_record, others): (Vec<_>, Vec<_>) = made
            .iter()
            .rev()
            .filter(|path| path.is_dir())
            .partition(|path| Path::new(RECORD).starts_with(path));
        for folder in others {
            if is_free(self, folder)
                && !self.remove_if_empty(folder)
                && self.record.history.as_ref() == Some(folder)
            {
                self.plan.note(format!("The history stays in {}.", folder.display()));
            }
        }
        if self.in_use.is_empty() {
            self.remove(RECORD);
            holds_record.into_iter().for_each(|folder| _ = self.remove_if_empty(folder));
        } else {
            let mut record = self.record.clone();
            record.made.retain(|path| Path::new(RECORD).starts_with(path) || !is_free(self, path));
            (record.group, record.rules) = (None, None);
            self.plan.quietly(move || record.write());
        }
    }

    fn remove_if_empty(&mut self, folder: &Path) -> bool {
        let mut entries = fs::read_dir(folder).into_iter().flatten().flatten();
        let is_empty = entries.all(|entry| self.gone.contains(&entry.path()) || replace::is_draft(&entry));
        if is_empty {
            let swept = folder.to_owned();
            self.plan.quietly(move || {
                replace::sweep(&swept);
                Ok(())
            });
            self.remove(folder);
        }
        is_empty
    }
}
