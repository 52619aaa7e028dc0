//! How a process stays in its domain when the path no longer leads there, or no longer lets it in.
//!
//! It keeps a descriptor of the table, which is opened before a change of root, mounts or user if the
//! process has none yet, and which children inherit. It is never one of a directory: that would lead out of a jail.

use std::io;
use std::os::fd::RawFd;
use std::path::Path;
use std::sync::{Mutex, MutexGuard, OnceLock};

use super::domain::{Domain, user};
use super::file::TableFile;
use super::paths::{Ancestor, Identity, Root};
use super::sharing;
use crate::model::time::SECOND;
use crate::os::sync::lock_within;
use crate::warn_once;

static KEPT: Mutex<Option<Kept>> = Mutex::new(None);
/// The root and the user with which the program started.
static START: OnceLock<(Option<Identity>, u32)> = OnceLock::new();

struct Kept {
    domain: Domain,
    /// In which the domain was last reached by its path.
    root: Root,
    ancestor: Option<Ancestor>,
    /// `None` if the domain had no table.
    table: Option<Descriptor>,
}

enum Descriptor {
    /// Owned by a `Table`, of this process or of one that it was forked from.
    Lent(RawFd, Identity),
    Spare(TableFile),
}

/// `None` in a child that was forked while another thread had it.
fn lock_kept() -> Option<MutexGuard<'static, Option<Kept>>> {
    lock_within(&KEPT, SECOND)
}

/// To be called when the library is loaded.
pub fn note_start() {
    START.get_or_init(|| (Identity::at(c"/"), user()));
}

/// Opens the domain's table while it can still be reached. A missing domain is made only if that `may_create`.
pub(crate) fn keep_open(chosen: Option<&Path>, may_create: bool) {
    let domain = member_domain(chosen);
    let Some(mut kept) = lock_kept() else { return };
    let known = kept.as_ref().filter(|known| known.domain.chosen == domain.chosen);
    if known.is_some_and(Kept::has_table) || is_out_of_sight(&domain, known) {
        return;
    }
    let table = (may_create || Identity::at(domain.table()).is_some())
        .then(|| TableFile::open_or_create(&domain, sharing::by_access_list).ok());
    *kept = Some(Kept::new(&domain, table.flatten().map(Descriptor::Spare)));
}

/// The domain that `chosen` means. A process that has its table open stays with that, whatever its root and its user
/// are by now.
pub(crate) fn member_domain(chosen: Option<&Path>) -> Domain {
    let is_open = |known: &&Kept| known.domain.chosen.as_deref() == chosen && known.table.is_some();
    let known = lock_kept().and_then(|kept| Some(kept.as_ref().filter(is_open)?.domain.clone()));
    known.unwrap_or_else(|| Domain::new(chosen))
}

/// The table for a member of `domain`: the one that this process has open, or else the one at its path.
pub(super) fn open(domain: &Domain) -> io::Result<TableFile> {
    let (mut guard, mut unshared) = (lock_kept(), None);
    let kept = guard.as_deref_mut().unwrap_or(&mut unshared);
    let mut known = kept.as_mut().filter(|known| known.domain.chosen == domain.chosen);
    if let Some(table) = known.as_deref_mut().and_then(Kept::lend) {
        return Ok(table);
    }
    if is_out_of_sight(domain, known.as_deref()) {
        return Err(io::Error::other("this process has changed its root or its mounts, and cannot reach it"));
    }
    let is_made_in_jail = Identity::at(&domain.directory).is_none() && was_started_in_jail(domain);
    let table = TableFile::open_or_create(domain, sharing::by_access_list)?;
    *kept = Some(Kept::new(domain, Some(Descriptor::lent(&table))));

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
    let Some(mut kept) = lock_kept() else { return };
    if let Some(open) = kept.as_mut().and_then(|known| known.table.as_mut())
        && matches!(*open, Descriptor::Lent(descriptor, identity) if (descriptor, identity) == table.handle())
        && table.is_current()
    {
        table.unlock(0..0);
        *open = Descriptor::Spare(table);
    }
}

impl Descriptor {
    fn lent(table: &TableFile) -> Self {
        let (descriptor, identity) = table.handle();
        Self::Lent(descriptor, identity)
    }
}

impl Kept {
    fn new(domain: &Domain, table: Option<Descriptor>) -> Self {
        Self { domain: domain.clone(), root: Root::now(), ancestor: Ancestor::of(&domain.directory), table }
    }

    fn has_table(&self) -> bool {
        match &self.table {
            Some(Descriptor::Lent(descriptor, identity)) => TableFile::is_behind(*descriptor, *identity),
            Some(Descriptor::Spare(table)) => table.is_current(),
            None => false,
        }
    }

    fn lend(&mut self) -> Option<TableFile> {
        let table = match self.table.take()? {
            Descriptor::Lent(descriptor, identity) => {
                TableFile::duplicate(descriptor, identity, self.domain.table(), self.root)?
            }
            Descriptor::Spare(table) => table,
        };
        let table = Some(table).filter(|it| it.is_current() && it.check().is_ok() && it.has_room())?;
        self.table = Some(Descriptor::lent(&table));
        Some(table)
    }
}

/// Whether the domain's path leads to another place than it did, where the process would be alone.
fn is_out_of_sight(domain: &Domain, known: Option<&Kept>) -> bool {
    let (root, is_missing) = (Root::now(), Identity::at(&domain.directory).is_none());
    let Some(Kept { root: before, ancestor: Some(ancestor), .. }) = known else {
        // The program has made the system call itself. A directory that is there has been put there for it.
        return is_missing && START.get().is_some_and(|(first, _)| *first != root.directory);
    };
    // With the same root and on the same file system, the directory has only been deleted.
    let is_covered = || {
        Ancestor::of(&ancestor.path)
            .is_none_or(|now| !now.identity.is_on_the_file_system_of(ancestor.identity))
    };
    root != *before
        && Identity::at(&ancestor.path) != Some(ancestor.identity)
        && (root.directory != before.directory || is_covered())
        && (is_missing || ancestor.path == domain.directory)
}

/// Whether there is no `/proc`, or the parent has another root, in which the domain's path leads elsewhere.
fn was_started_in_jail(domain: &Domain) -> bool {
    let parent = format!("/proc/{}/root", std::os::unix::process::parent_id());
    let leads_elsewhere = |ancestor: Ancestor| {
        let mut theirs = std::ffi::OsString::from(&parent);
        theirs.push(&ancestor.path);
        Identity::at(theirs) != Some(ancestor.identity)
    };
    Identity::at(c"/proc/version").or(Identity::at(c"/proc/self")).is_none()
        || (Identity::at(&parent).is_some_and(|root| Some(root) != Identity::at(c"/"))
            && Ancestor::of(&domain.directory).is_some_and(leads_elsewhere))
}
