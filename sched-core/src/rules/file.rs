//! Reading a file that could be anything, without hanging or filling the memory.

use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, FileType, Mode, OFlags, Stat, fstat, openat, stat};

/// Where the rules are, unless `XSCHED_CONFIG` names another file.
pub const USUAL_FILE: &str = "/etc/xsched.toml";

/// Room for some ten thousand users.
const MOST_BYTES: u64 = 1 << 20;
/// Stands for no rules, even in a jail that lacks it.
const NOTHING: &str = "/dev/null";

/// The file of the rules.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Source {
    path: PathBuf,
    /// A file that somebody has named must exist.
    is_named: bool,
}

/// Differs after any edit of a file, and after a change of its mode or owner.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Version(Option<[u64; 5]>);

impl Version {
    pub fn of(path: &Path) -> Self {
        let marks =
            |it: Stat| [it.st_dev, it.st_ino, it.st_size as _, it.st_ctime as _, it.st_ctime_nsec as _];
        Self(stat(path).ok().map(marks))
    }
}

impl Source {
    pub fn new(named: Option<&Path>) -> Self {
        Self { path: named.unwrap_or(Path::new(USUAL_FILE)).into(), is_named: named.is_some() }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn is_nothing(&self) -> bool {
        self.path == Path::new(NOTHING)
    }

    /// `None` if there are no rules.
    pub(super) fn read(&self) -> Result<Option<Vec<u8>>, String> {
        match (!self.is_nothing()).then(|| read(&self.path)).transpose() {
            Err(why) if why.kind() == ErrorKind::NotFound && !self.is_named => Ok(None),
            read => read.map_err(|why| {
                let origin = if self.is_named { ", which XSCHED_CONFIG names" } else { "" };
                format!("cannot read {}{origin}: {why}", self.path.display())
            }),
        }
    }
}

pub(super) fn read(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    open(path)?.take(MOST_BYTES + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MOST_BYTES { Err(io::Error::other("it is larger than 1 MiB")) } else { Ok(bytes) }
}

/// Opens nothing but a regular file: a pipe could block for ever, and opening a device can have effects.
pub(super) fn open(path: &Path) -> io::Result<File> {
    let check = |found: Stat| match FileType::from_raw_mode(found.st_mode) {
        FileType::RegularFile => Ok(()),
        FileType::Directory => Err(io::Error::other("it is a directory")),
        _ => Err(io::Error::other("it is not a regular file")),
    };
    check(stat(path)?)?;
    let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    let file = openat(CWD, path, flags, Mode::empty())?;
    check(fstat(&file)?).map(|()| file.into())
}
