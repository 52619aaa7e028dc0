//! Gives a directory to a group, without harm to one that serves another purpose.

use std::fs::{self, DirBuilder, File, Metadata, OpenOptions, Permissions};
use std::io::{self, ErrorKind};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt, fchown};
use std::path::Path;

use anyhow::{Context, bail, ensure};
use sched_core::rules::NAMES_FILE;
use sched_core::table::TABLE_FILE;

use crate::domain::USUAL_PARENT;
use crate::owner;

/// A directory as it shall be.
pub struct Folder<'a> {
    pub path: &'a Path,
    pub group: u32,
    pub mode: u32,
}

impl Folder<'_> {
    /// Makes the directory that keeps other users out of `domain`, which is itself open to all. A directory that
    /// somebody has set up is only checked, never changed.
    pub fn make_outer(&self, domain: &Path) -> anyhow::Result<()> {
        let (folder, is_new) = self.open()?;
        let found = folder.metadata()?;
        if is_new || self.was_made_as_parent(&found, domain)? {
            return self.hand_over(&folder);
        }
        let (path, lets_in) = (self.path.display(), |bit| found.mode() & bit != 0);
        ensure!(
            !self.path.join(TABLE_FILE).exists(),
            "{path} is a domain, made without --containers. Delete it when its programs have ended"
        );
        ensure!(
            found.gid() == self.group && lets_in(libc::S_IXGRP) && !lets_in(libc::S_IXOTH),
            "{path} would have to let in this group and nobody else. Give a path with one more directory in it"
        );
        Ok(())
    }

    /// Whether this directory exists only because Docker, or a program of root's, was given `domain` before
    /// that existed.
    fn was_made_as_parent(&self, found: &Metadata, domain: &Path) -> io::Result<bool> {
        Ok(self.path.parent() == Some(Path::new(USUAL_PARENT))
            && matches!(found.mode() & 0o7777, 0o755 | 0o700)
            && fs::read_dir(self.path)?.flatten().all(|entry| entry.path() == domain))
    }

    pub fn make_domain(&self) -> anyhow::Result<()> {
        let (folder, _) = self.open()?;
        let found = folder.metadata()?;
        if (found.gid(), found.mode() & 0o7777) != (self.group, self.mode) {
            let is_shared = found.mode() & 0o022 == 0o020 && found.gid() != self.group;
            ensure!(!is_shared, "it is shared by the group {} already", found.gid());
            ensure!(found.mode() & libc::S_ISVTX == 0, "it is for everybody's files. Give a directory in it");
            let mut names = fs::read_dir(self.path)?.flatten().map(|entry| entry.file_name());
            if let Some(other) = names.find(|name| name != TABLE_FILE && name != NAMES_FILE) {
                bail!("it holds {other:?}. Give a new or empty directory");
            }
            self.hand_over(&folder)?;
        }
        self.share(&self.path.join(TABLE_FILE)).context("cannot share its table")
    }

    /// Makes the directory for a `file` that all members write to, whatever else is in it.
    pub fn make_for(&self, file: &Path) -> anyhow::Result<()> {
        self.hand_over(&self.open()?.0)?;
        Ok(self.share(file)?)
    }

    pub fn is_made(&self) -> bool {
        let is_right =
            |it: Metadata| it.is_dir() && (it.gid(), it.mode() & 0o7777) == (self.group, self.mode);
        fs::symlink_metadata(self.path).is_ok_and(is_right)
    }

    /// The nearest directory above that the group's members cannot pass.
    pub fn closed_above(&self) -> Option<&Path> {
        let bit = |group| if group == self.group { libc::S_IXGRP } else { libc::S_IXOTH };
        let is_closed = |path: &&Path| fs::metadata(path).is_ok_and(|it| it.mode() & bit(it.gid()) == 0);
        self.path.ancestors().skip(1).find(is_closed)
    }

    /// Opens the directory, which must be this user's. Makes it if it is missing, and says whether it did.
    fn open(&self) -> anyhow::Result<(File, bool)> {
        let path = self.path.display();
        let is_new = make_with_parents(self.path, 0o700).map_err(with_advice)?;
        let flags = libc::O_DIRECTORY | libc::O_NOFOLLOW;
        let folder = match OpenOptions::new().read(true).custom_flags(flags).open(self.path) {
            Err(error) if error.kind() == ErrorKind::NotADirectory => {
                bail!("{path} is a file or a symbolic link")
            }
            opened => opened.map_err(with_advice)?,
        };
        // Its owner could let others in, or shut the group out.
        let uid = folder.metadata()?.uid();
        ensure!(uid == owner::user(), "{path} belongs to another user (uid {uid})");
        Ok((folder, is_new))
    }

    fn hand_over(&self, folder: &File) -> anyhow::Result<()> {
        fchown(folder, None, Some(self.group)).map_err(with_advice)?;
        // An inherited access control list would let others in.
        for list in [c"system.posix_acl_access", c"system.posix_acl_default"] {
            // SAFETY: the descriptor is open, and the name is a C string. It fails if there is no list.
            unsafe { libc::fremovexattr(folder.as_raw_fd(), list.as_ptr()) };
        }
        Ok(folder.set_permissions(Permissions::from_mode(self.mode))?)
    }

    /// Gives the group a file that is already there. The group's users may have put any file in its place.
    fn share(&self, path: &Path) -> io::Result<()> {
        let flags = libc::O_NOFOLLOW | libc::O_NONBLOCK | libc::O_NOCTTY;
        let Ok(file) = OpenOptions::new().read(true).custom_flags(flags).open(path) else {
            return Ok(());
        };
        let (found, mode) = (file.metadata()?, self.mode & 0o666);
        let is_shared = found.mode() & mode == mode && (mode == 0o666 || found.gid() == self.group);
        if is_shared || !found.is_file() || found.nlink() != 1 {
            return Ok(());
        }
        fchown(&file, None, Some(self.group))?;
        file.set_permissions(Permissions::from_mode(mode))
    }
}

/// Says whether `path` is new. Everybody can pass its new parents, whatever the umask.
pub fn make_with_parents(path: &Path, mode: u32) -> io::Result<bool> {
    if let Some(above) = path.parent().filter(|above| !above.exists())
        && make_with_parents(above, 0o755)?
    {
        fs::set_permissions(above, Permissions::from_mode(0o755))?;
    }
    match DirBuilder::new().mode(mode).create(path) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(false),
        made => made.map(|()| true),
    }
}

fn with_advice(error: io::Error) -> anyhow::Error {
    match error.kind() {
        ErrorKind::PermissionDenied => anyhow::anyhow!("{error}. Run this as root"),
        _ => error.into(),
    }
}
