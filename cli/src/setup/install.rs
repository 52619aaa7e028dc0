//! The changes that make a machine a shared server. Each comes after those that it relies on.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, bail, ensure};
use sched_core::history::Destination;
use sched_core::rules::{Kind, Names, Rules, USUAL_FILE};
use sched_core::settings::Settings;
use sched_core::table::Domain;

use super::places::{COMMAND, DOMAIN, HISTORY, LIBRARY, LINK, LOGIN_SCRIPT, RECORD};
use super::plan::Plan;
use super::record::{Record, exists};
use super::{loading, texts};
use crate::share_domain::{Members, Shared, make_with_parents};
use crate::{domain, library, replace, rules, users};

struct Setup {
    plan: Plan,
    record: Record,
}

pub fn plan(group: Option<u32>, wants_logins: bool) -> anyhow::Result<Plan> {
    let before = Record::read()?;
    let found = Rules::read(None).map_err(|why| anyhow!(why))?;
    // Setup's own text is replaced only to name another domain.
    let is_keepers = exists(USUAL_FILE)
        && fs::read_to_string(USUAL_FILE).ok().is_none_or(|text| Some(text) != before.rules);
    let shared = choose_domain(found.as_ref(), is_keepers, group, &before)?;
    let boot_file = shared.boot_file().map_err(|what| anyhow!("the domain needs {what}"))?;
    let new_text = texts::rules(&shared.directory);
    let keeps_rules = is_keepers || found.as_ref().is_some_and(|rules| names(rules, &shared));
    let rules = match keeps_rules {
        true => found.unwrap_or_default(),
        false => Rules::parse(new_text.as_bytes(), Path::new(USUAL_FILE)).map_err(|why| anyhow!(why))?,
    };

    let mut setup = Setup { plan: Plan::default(), record: before.clone() };
    setup.record.group = shared.members.group();
    setup.record.add_missing(Path::new(RECORD));
    // The domain comes first. While programs use a table of another version this fails, and the old library stays.
    setup.domain(&shared, boot_file);
    setup.programs()?;
    setup.history(&rules, shared.members);
    if !keeps_rules {
        setup.record.rules = Some(new_text.clone());
        setup.file(USUAL_FILE.into(), new_text.into(), 0o644, "the machine's rules");
    }
    setup.check_rules(&rules, &shared);
    if wants_logins || (before.has(LOGIN_SCRIPT) && exists(LOGIN_SCRIPT)) {
        setup.logins()?;
    } else {
        setup
            .plan
            .note("Users start their programs with `xsched run`. With --logins they would not need to.");
    }

    let (Setup { plan, record }, mut first) = (setup, Plan::default());
    first.quietly(move || {
        record.sweep();
        make_folder_of(Path::new(RECORD))?;
        if record == before { Ok(()) } else { record.write() }
    });
    Ok(first.then(plan))
}

/// Whether `rules` lead programs to `shared`.
fn names(rules: &Rules, shared: &Shared) -> bool {
    rules.domain.as_deref().is_some_and(|path| Domain::new(Some(path)).meant == shared.directory)
}

/// A domain that is shared already keeps its members, unless a `group` is given.
fn choose_domain(
    rules: Option<&Rules>,
    is_keepers: bool,
    group: Option<u32>,
    record: &Record,
) -> anyhow::Result<Shared> {
    let (given, ruled) = (domain::chosen()?, rules.and_then(|rules| rules.domain.as_deref()));
    let path: PathBuf = given.as_deref().or(ruled).unwrap_or(Path::new(DOMAIN)).components().collect();
    let shared = match Shared::found_at(&path) {
        Some(found) if group.is_none() || found.members.group() == group => found,
        Some(Shared { members: Members::Group(other) | Members::GroupAndContainers(other), .. }) => {
            bail!(
                "{} is shared by the group {other} already. Run `xsched setup --undo` first",
                path.display()
            )
        }
        _ => Shared {
            directory: path,
            members: group.or(record.group).map_or(Members::Everybody, Members::Group),
        },
    };
    if let Some((rules, ruled)) = rules.zip(ruled).filter(|_| is_keepers) {
        let (ruled, given) = (ruled.display(), shared.directory.display());
        ensure!(names(rules, &shared), "{USUAL_FILE} names the domain {ruled}, not {given}. Change it there");
    }
    Ok(shared)
}

/// Everybody can pass the new directories, whatever the umask.
fn make_folder_of(path: &Path) -> anyhow::Result<()> {
    let folder = path.parent().unwrap_or(path);
    let make = || match make_with_parents(folder, 0o755)? {
        true => fs::set_permissions(folder, Permissions::from_mode(0o755)),
        false => Ok(()),
    };
    make().with_context(|| format!("cannot make {}", folder.display()))
}

fn has(path: &Path, bytes: &[u8], mode: u32) -> bool {
    let fits = |found: fs::Metadata| found.is_file() && found.mode() & mode == mode;
    fs::metadata(path).is_ok_and(fits) && fs::read(path).is_ok_and(|found| found == bytes)
}

impl Setup {
    fn file(&mut self, path: PathBuf, bytes: Vec<u8>, mode: u32, purpose: &str) {
        self.checked_file(path, bytes, mode, purpose, |_| Ok(()));
    }

    /// The new file takes its name only once it is whole, and has passed `check`.
    fn checked_file(
        &mut self,
        path: PathBuf,
        bytes: Vec<u8>,
        mode: u32,
        purpose: &str,
        check: fn(&Path) -> anyhow::Result<()>,
    ) {
        if has(&path, &bytes, mode) {
            return;
        }
        self.record.add_missing(&path);
        let verb = if exists(&path) { "replace" } else { "write" };
        self.plan.step(format!("{verb} {}: {purpose}", path.display()), move || {
            make_folder_of(&path)?;
            let draft = replace::draft(&path, &bytes, mode)?;
            check(&draft)?;
            Ok(draft.persist(&path).map_err(|failure| failure.error)?)
        });
    }

    fn domain(&mut self, shared: &Shared, (boot_file, lines): (PathBuf, String)) {
        if !shared.is_made() {
            self.record.add_missing(&shared.directory);
            let (path, whom, shared) = (shared.directory.display(), whom(shared.members), shared.clone());
            self.plan.step(format!("make {path}: the domain, for {whom}"), move || shared.make());
        }
        self.record.domains.insert(shared.directory.clone());
        self.file(boot_file, lines.into(), 0o644, "makes the domain again at each boot");
        if !["/usr/bin/systemd-tmpfiles", "/bin/systemd-tmpfiles"].into_iter().any(exists) {
            self.plan.note("This machine has no systemd-tmpfiles. Have it run `xsched setup` at each boot.");
        }
    }

    fn programs(&mut self) -> anyhow::Result<()> {
        self.checked_file(LIBRARY.into(), library::bytes()?.into(), 0o755, "the library", loading::prove);
        let command =
            std::env::current_exe().and_then(fs::read).context("cannot read this command's own file")?;
        if ![LINK, "/usr/bin/xsched"].into_iter().any(exists) {
            self.file(COMMAND.into(), command, 0o755, "the command");
            self.record.add_missing(Path::new(LINK));
            self.plan.step(format!("link {LINK} to it"), || {
                make_folder_of(Path::new(LINK))?;
                Ok(symlink(COMMAND, LINK)?)
            });
            return Ok(());
        }
        if exists(LINK)
            && !fs::read_link(LINK).is_ok_and(|to| to == Path::new(COMMAND))
            && !has(Path::new(LINK), &command, 0o555)
        {
            self.plan.note(format!("{LINK} is another xsched than this one, or not all users can run it."));
        }
        self.file(COMMAND.into(), command, 0o755, "the command");
        Ok(())
    }

    /// Members make the files, and move them aside when they are full, so the directory must be theirs to write to.
    fn history(&mut self, rules: &Rules, members: Members) {
        let path = &match rules.history.clone().map(|named| Destination::choose(Some(named))) {
            Some(Some(destination)) => destination.file(),
            Some(None) => return,
            None => {
                let line = format!("history = \"{HISTORY}\"");
                return self.plan.note(format!(
                    "For a shared history, put {line} at the top of {USUAL_FILE} and run this again."
                ));
            }
        };
        let folder = path.parent().unwrap_or(path).to_owned();
        self.record.history = Some(folder.clone());
        if members.folder(&folder).is_made() {
            return;
        }
        self.record.add_missing(&folder);
        if self.record.has(&folder) || path == Path::new(HISTORY) {
            let (what, path) =
                (format!("make {}: the history, for {}", folder.display(), whom(members)), path.clone());
            self.plan.step(what, move || members.folder(&folder).make_for(&path));
        } else {
            self.plan.note(format!(
                "{} is left as it is. For the history, all members must be able to write to it.",
                folder.display()
            ));
        }
    }

    /// Says what the keeper has to do, and looks up the rules' names for the library.
    fn check_rules(&mut self, rules: &Rules, shared: &Shared) {
        if rules.domain.is_none() {
            let line = format!("domain = \"{}\"", shared.directory.display());
            self.plan.note(format!(
                "No program joins the domain by itself until you put {line} at the top of {USUAL_FILE}."
            ));
        }
        if fs::metadata(USUAL_FILE).is_ok_and(|found| found.mode() & 0o004 == 0) {
            self.plan.note(format!("Users cannot read the rules until you run `chmod a+r {USUAL_FILE}`."));
        }
        if let Some(other) =
            Settings::from_env().0.config.filter(|path| path.is_file() && path != Path::new(USUAL_FILE))
        {
            self.plan
                .note(format!("Setup goes by {USUAL_FILE}, though XSCHED_CONFIG names {}.", other.display()));
        }
        let (found, missing) = rules::look_up_names(rules, Names::default(), users::LONG_PATIENCE);
        missing.into_iter().for_each(|sentence| self.plan.note(sentence));
        let directory = shared.directory.clone();
        self.plan.quietly(move || {
            rules::leave_in(&directory, found);
            Ok(())
        });
    }

    fn logins(&mut self) -> anyhow::Result<()> {
        ensure!(
            self.record.has(LOGIN_SCRIPT) || !exists(LOGIN_SCRIPT),
            "{LOGIN_SCRIPT} is not setup's own. Move it away"
        );
        let (script, purpose) = (texts::login_script().into(), "schedules the programs of each new login");
        self.checked_file(LOGIN_SCRIPT.into(), script, 0o644, purpose, |_| {
            loading::prove(Path::new(LIBRARY))
        });
        if !fs::read_to_string("/etc/profile")
            .or_else(|_| fs::read_to_string("/usr/etc/profile"))
            .is_ok_and(|text| text.contains("profile.d"))
        {
            self.plan.note(format!(
                "/etc/profile does not seem to read /etc/profile.d. Have it read {LOGIN_SCRIPT}."
            ));
        }
        Ok(())
    }
}

fn whom(members: Members) -> String {
    let Some(group) = members.group() else { return "all users".into() };
    let names = users::look_up(Vec::new(), vec![(Kind::Group, group)], users::PATIENCE);
    format!("the group {}", names.name(Kind::Group, group).map_or_else(|| group.to_string(), String::from))
}
