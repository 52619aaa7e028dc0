//! How a process stays in its domain when the path no longer leads there, or no longer lets it in.
//!
//! The *foothold* is a descriptor of the table, which is opened before a change of root, mounts or user if the
//! process has none yet, and which children inherit. It is never one of a directory: that would lead out of a jail.

use std::io;
use std::os::fd::RawFd;
use std::path::Path;
use std::sync::{Mutex, MutexGuard, OnceLock};

use super::domain::{Domain, user};
use super::file::TableFile;
use super::sharing;
use super::view::{Identity, Landmark, View};
use crate::clock::{self, SECOND};
use crate::process::PerProcess;
use crate::settings::Settings;
use crate::sync::lock_within;
use crate::{Scheduler, warn_once};

static FOOTHOLD: Mutex<Option<Foothold>> = Mutex::new(None);
/// The root and the user with which the program started.
static START: OnceLock<(Option<Identity>, u32)> = OnceLock::new();

struct Foothold {
    domain: Domain,
    /// In which the domain was last reached by its path.
    view: View,
    landmark: Option<Landmark>,
    /// `None` if the domain had no table.
    table: Option<Kept>,
}

enum Kept {
    /// Owned by a `Table`, of this process or of one that it was forked from.
    Lent(RawFd, Identity),
    Spare(TableFile),
}

/// What a process is about to change.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Confinement {
    Root,
    Namespaces,
    User,
}

/// `None` in a child that was forked while another thread had it.
fn foothold() -> Option<MutexGuard<'static, Option<Foothold>>> {
    lock_within(&FOOTHOLD, SECOND)
}

/// To be called when the library is loaded.
pub fn note_start() {
    START.get_or_init(|| (Identity::at(c"/"), user()));
}

/// Opens the domain's table while it can still be reached.
///
/// Tools such as `unshare` and `setpriv` come here too, and a domain that they made might shut out the program
/// that they start. So it is made only before a new root, after which nobody could make it.
pub fn before_confinement(change: Confinement) {
    static COUNTS_FORKS: PerProcess<()> = PerProcess::new();
    let (from_env, _) = Settings::from_env();
    let &Settings { disable, is_shared, domain: ref chosen, .. } =
        Scheduler::get().map_or(&from_env, Scheduler::settings);
    // SAFETY: getauxval has no preconditions.
    if disable || unsafe { libc::getauxval(libc::AT_SECURE) } != 0 {
        return;
    }
    // The clock reads its offset while there is a /proc, and again in each child.
    COUNTS_FORKS.get_or_init(|| _ = clock::now());
    if change == Confinement::Root {
        crate::process::Stat::read();
    }
    // Another user has another default domain.
    if !is_shared || (change == Confinement::User && chosen.is_none()) {
        return;
    }
    let domain = Domain::new(chosen.as_deref());
    let Some(mut foothold) = foothold() else { return };
    let known = foothold.as_ref().filter(|known| known.domain.chosen == domain.chosen);
    if known.is_some_and(Foothold::has_table) || is_out_of_sight(&domain, known) {
        return;
    }
    let table = (change == Confinement::Root || Identity::at(domain.table()).is_some())
        .then(|| TableFile::open_or_create(&domain, sharing::by_access_list).ok());
    *foothold = Some(Foothold::new(&domain, table.flatten().map(Kept::Spare)));
}

/// The domain that `chosen` meant when its table was opened.
pub(super) fn domain_for(chosen: Option<&Path>) -> Option<Domain> {
    let foothold = foothold()?;
    let known = foothold.as_ref().filter(|known| known.domain.chosen.as_deref() == chosen)?;
    known.table.is_some().then(|| known.domain.clone())
}

/// The table for a member of `domain`: the one that this process has open, or else the one at its path.
pub(super) fn open(domain: &Domain) -> io::Result<TableFile> {
    let (mut guard, mut unshared) = (foothold(), None);
    let foothold = guard.as_deref_mut().unwrap_or(&mut unshared);
    let mut known = foothold.as_mut().filter(|known| known.domain.chosen == domain.chosen);
    if let Some(table) = known.as_deref_mut().and_then(Foothold::lend) {
        return Ok(table);
    }
    if is_out_of_sight(domain, known.as_deref()) {
        return Err(io::Error::other("this process has changed its root or its mounts, and cannot reach it"));
    }
    let is_made_in_jail = Identity::at(&domain.directory).is_none() && was_started_in_jail(domain);
    let table = TableFile::open_or_create(domain, sharing::by_access_list)?;
    *foothold = Some(Foothold::new(domain, Some(Kept::lent(&table))));

    let directory = &domain.directory;
    let starter = START.get().map(|(_, starter)| *starter).filter(|starter| *starter != user());
    if is_made_in_jail {
        warn_once!(
            "made a new domain {directory:?} under another root directory, so this process is not scheduled with \
             those outside. Mount their domain there, or make the directory yourself if that is meant."
        );
    } else if let Some(starter) = starter.filter(|_| domain.chosen.is_none() && table.holder(0..0).is_none())
    {
        warn_once!(
            "this process was started by user {starter}, but is alone in {directory:?}, the domain of the user \
             that it has become. Set XSCHED_DOMAIN to choose with whom it is scheduled."
        );
    }
    Ok(table)
}

/// Gives up the locks of a table that a member is done with. The path may never lead to it again, so it stays open.
pub(super) fn keep(table: TableFile) {
    let Some(mut foothold) = foothold() else { return };
    if let Some(kept) = foothold.as_mut().and_then(|known| known.table.as_mut())
        && matches!(*kept, Kept::Lent(descriptor, identity) if (descriptor, identity) == table.handle())
        && table.is_current()
    {
        table.unlock(0..0);
        *kept = Kept::Spare(table);
    }
}

impl Kept {
    fn lent(table: &TableFile) -> Self {
        let (descriptor, identity) = table.handle();
        Self::Lent(descriptor, identity)
    }
}

impl Foothold {
    fn new(domain: &Domain, table: Option<Kept>) -> Self {
        Self { domain: domain.clone(), view: View::now(), landmark: Landmark::of(&domain.directory), table }
    }

    fn has_table(&self) -> bool {
        match &self.table {
            Some(Kept::Lent(descriptor, identity)) => TableFile::is_behind(*descriptor, *identity),
            Some(Kept::Spare(table)) => table.is_current(),
            None => false,
        }
    }

    fn lend(&mut self) -> Option<TableFile> {
        let table = match self.table.take()? {
            Kept::Lent(descriptor, identity) => {
                TableFile::duplicate(descriptor, identity, self.domain.table(), self.view)?
            }
            Kept::Spare(table) => table,
        };
        let table = Some(table).filter(|it| it.is_current() && it.check().is_ok() && it.has_room())?;
        self.table = Some(Kept::lent(&table));
        Some(table)
    }
}

/// Whether the domain's path leads to another place than it did, where the process would be alone.
fn is_out_of_sight(domain: &Domain, known: Option<&Foothold>) -> bool {
    let (view, is_missing) = (View::now(), Identity::at(&domain.directory).is_none());
    let Some(Foothold { view: before, landmark: Some(landmark), .. }) = known else {
        // The program has made the system call itself. A directory that is there has been put there for it.
        return is_missing && START.get().is_some_and(|(root, _)| *root != view.root);
    };
    // With the same root and on the same file system, the directory has only been deleted.
    let is_covered = || {
        Landmark::of(&landmark.path)
            .is_none_or(|now| !now.identity.is_on_the_file_system_of(landmark.identity))
    };
    view != *before
        && Identity::at(&landmark.path) != Some(landmark.identity)
        && (view.root != before.root || is_covered())
        && (is_missing || landmark.path == domain.directory)
}

/// Whether there is no `/proc`, or the parent has another root, in which the domain's path leads elsewhere.
fn was_started_in_jail(domain: &Domain) -> bool {
    let parent = format!("/proc/{}/root", std::os::unix::process::parent_id());
    let leads_elsewhere = |landmark: Landmark| {
        let mut theirs = std::ffi::OsString::from(&parent);
        theirs.push(&landmark.path);
        Identity::at(theirs) != Some(landmark.identity)
    };
    Identity::at(c"/proc/version").or(Identity::at(c"/proc/self")).is_none()
        || (Identity::at(&parent).is_some_and(|root| Some(root) != Identity::at(c"/"))
            && Landmark::of(&domain.directory).is_some_and(leads_elsewhere))
}
