//! A domain's directory: which one is meant, and making it.

use std::io;
use std::path::{Path, PathBuf};

use rustix::fs::{FileType, Mode, Stat, lstat, mkdirat, stat};
use rustix::io::Errno;

pub const TABLE_FILE: &str = "xsched.table";
/// With a user's number after it.
const DEFAULT: &str = "/dev/shm/xsched-";

/// The directory that holds a table.
#[derive(Clone, Debug)]
pub struct Domain {
    pub directory: PathBuf,
    /// As it was named; `None` for a default domain.
    pub(super) chosen: Option<PathBuf>,
    /// A default domain lies where anyone could have made it first, so it must be this user's own.
    user: u32,
}

impl Domain {
    pub fn new(chosen: Option<&Path>) -> Self {
        let user = user();
        let directory = chosen.map_or_else(|| format!("{DEFAULT}{user}").into(), Self::meant_by);
        Self { directory, chosen: chosen.map(Path::to_owned), user }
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
        self.directory
            .to_str()
            .and_then(|path| path.strip_prefix(DEFAULT))
            .is_some_and(|user| user.parse::<u32>().is_ok())
    }

    pub(super) fn table(&self) -> PathBuf {
        self.directory.join(TABLE_FILE)
    }

    pub(super) fn check_owner(&self) -> io::Result<()> {
        if self.chosen.is_none() {
            let found = lstat(&self.directory)?;
            if !is_directory(&found) || found.st_uid != self.user || found.st_mode & 0o022 != 0 {
                return Err(io::Error::other("it is not a directory that only this user can write to"));
            }
        }
        Ok(())
    }

    /// Makes the directory if it is missing.
    pub(super) fn prepare(&self) -> io::Result<Stat> {
        if stat(&self.directory).is_err() {
            if self.chosen.is_none() && self.user != user() {
                return Err(io::Error::other("it is gone, and this process has become another user"));
            }
            make_with_parents(&self.directory)?;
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
