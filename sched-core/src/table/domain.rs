//! A domain's directory: which one is meant, and making it.

use std::io;
use std::path::{Path, PathBuf};

use rustix::fs::{FileType, Mode, Stat, lstat, mkdirat, stat};
use rustix::io::Errno;

use super::sandbox;

pub const TABLE_FILE: &str = "xsched.table";
/// With a user's number after it.
const DEFAULT: &str = "/dev/shm/xsched-";

/// The directory that holds a table.
#[derive(Clone, Debug)]
pub struct Domain {
    pub directory: PathBuf,
    /// The same, unless that is outside this sandbox and `directory` is its [substitute](sandbox).
    pub meant: PathBuf,
    /// As it was named; `None` for a default domain.
    pub(super) chosen: Option<PathBuf>,
    /// A default domain or a substitute lies where anyone could have made it first, so it must be this user's own.
    user: u32,
    /// Whether it is a substitute for all users instead.
    is_for_all: bool,
}

impl Domain {
    pub fn new(chosen: Option<&Path>) -> Self {
        let user = user();
        let meant = chosen.map_or_else(|| format!("{DEFAULT}{user}").into(), Self::meant_by);
        let is_outside = sandbox::is_outside(&meant);
        let is_for_all = is_outside && chosen.is_some() && sandbox::is_open_to_all(&meant);
        let directory = if is_outside {
            sandbox::substitute(&meant, (!is_for_all).then_some(user))
        } else {
            meant.clone()
        };
        Self { directory, meant, chosen: chosen.map(Path::to_owned), user, is_for_all }
    }

    pub fn is_substitute(&self) -> bool {
        self.directory != self.meant
    }

    /// The warning for a user who has mounted a domain into a sandbox in order to share it.
    pub fn sharing_warning(&self) -> Option<String> {
        let is_meant_for_sharing = || {
            stat(self.meant.join(TABLE_FILE)).is_ok()
                || (self.chosen.is_some() && sandbox::is_on_a_volume(&self.meant))
        };
        (self.is_substitute() && is_meant_for_sharing()).then(|| {
            format!(
                "the domain {:?} is mounted from outside this sandbox, and cannot be shared across it. Programs here \
                 are scheduled only among themselves. Run those that must share a device in one sandbox, or in none.",
                self.meant
            )
        })
    }

    /// Who must own the directory and its table.
    pub(super) fn owner(&self) -> Option<u32> {
        (self.chosen.is_none() || (self.is_substitute() && !self.is_for_all)).then_some(self.user)
    }

    /// A domain for containers is open to all, and lies in a directory that lets in one group. Either path names it.
    fn meant_by(path: &Path) -> PathBuf {
        let inner = path.join("domain");
        let is_open = |found: &Stat| is_directory(found) && found.st_mode & 0o777 == 0o777;
        let is_wrapper = lstat(&inner).ok().filter(is_open).is_some_and(|inner| {
            stat(path).is_ok_and(|outer| outer.st_mode & 0o011 == 0o010 && outer.st_uid == inner.st_uid)
        });
        if is_wrapper && stat(path.join(TABLE_FILE)).is_err() { inner } else { path.to_owned() }
    }

    /// Whether it is some user's default domain, even if it has been named.
    pub(super) fn is_a_default(&self) -> bool {
        self.meant
            .to_str()
            .and_then(|path| path.strip_prefix(DEFAULT))
            .is_some_and(|user| user.parse::<u32>().is_ok())
    }

    pub(super) fn table(&self) -> PathBuf {
        self.directory.join(TABLE_FILE)
    }

    pub(super) fn check_owner(&self) -> io::Result<()> {
        if let Some(owner) = self.owner() {
            let found = lstat(&self.directory)?;
            if !is_directory(&found) || found.st_uid != owner || found.st_mode & 0o022 != 0 {
                return Err(io::Error::other("it is not a directory that only this user can write to"));
            }
        } else if self.is_for_all && !is_directory(&lstat(&self.directory)?) {
            return Err(io::Error::other("it is not a directory"));
        }
        Ok(())
    }

    /// Makes the directory if it is missing.
    pub(super) fn prepare(&self) -> io::Result<Stat> {
        if stat(&self.directory).is_err() {
            if self.owner().is_some_and(|owner| owner != user()) {
                return Err(io::Error::other("it is gone, and this process has become another user"));
            }
            if self.is_for_all {
                sandbox::make_open_to_all(&self.directory)?;
            } else {
                make_with_parents(&self.directory)?;
            }
        }
        let found = stat(&self.directory).ok().filter(is_directory);
        let found = found.ok_or_else(|| io::Error::other("it is not a directory"))?;
        self.check_owner().map(|()| found)
    }
}

fn make_with_parents(path: &Path) -> rustix::io::Result<()> {
    let make = || mkdirat(rustix::fs::CWD, path, Mode::RWXU);
    let made = match (make(), path.parent()) {
        (Err(Errno::NOENT), Some(above)) => make_with_parents(above).and_then(|()| make()),
        (made, _) => made,
    };
    if made == Err(Errno::EXIST) { Ok(()) } else { made }
}

fn is_directory(found: &Stat) -> bool {
    FileType::from_raw_mode(found.st_mode).is_dir()
}

pub(super) fn user() -> u32 {
    // SAFETY: geteuid has no preconditions.
    unsafe { libc::geteuid() }
}
