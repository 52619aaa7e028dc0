//! Which history is meant, and making the folder of a user's own.

use std::io;
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, FileType, Mode, mkdirat, stat};
use rustix::io::Errno;

use super::files::{self, FILE_SIZE};
use super::line::lines;
use crate::model::{DeviceId, Record};
use crate::settings::{History, is_privileged};

/// Of a history that is named by its folder.
const FILE_NAME: &str = "history.jsonl";

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Destination {
    /// By the user or the rules: a file, or a folder that exists.
    Named(PathBuf),
    /// The user's own. Its `folder` is made when needed, but never a `home` that is missing.
    Own { folder: PathBuf, home: Option<PathBuf>, user: u32 },
}

impl Destination {
    /// The history that is `named`, or else the user's own. `None` for no history. It looks at no file.
    pub fn choose(named: Option<History>) -> Option<Self> {
        match named {
            Some(History::File(path)) if path != Path::new("/dev/null") => Some(Self::Named(path)),
            Some(_) => None,
            None => Self::own(),
        }
    }

    /// The caller of a set-user-ID program must not choose what files it writes.
    fn own() -> Option<Self> {
        // SAFETY: geteuid has no preconditions.
        let user = unsafe { libc::geteuid() };
        let absolute = |name| {
            std::env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute() && !is_privileged())
        };
        let home = absolute("HOME");
        let state = absolute("XDG_STATE_HOME").or_else(|| Some(home.as_ref()?.join(".local/state")))?;
        Some(Self::Own { folder: state.join("xsched"), home, user })
    }

    /// Stands for this history in the table. It is never zero, and it is the same for a folder and the file in it.
    pub fn key(&self) -> u64 {
        let (path, user) = match self {
            Self::Named(path) if path.ends_with(FILE_NAME) => (path.parent().unwrap_or(path), None),
            Self::Named(path) => (&**path, None),
            Self::Own { folder, user, .. } => (&**folder, Some(user.to_le_bytes())),
        };
        let path: PathBuf = path.components().collect();
        DeviceId::of(&[path.as_os_str().as_encoded_bytes(), user.as_ref().map_or(&[], |it| it)].concat())
            .0
            .max(1)
    }

    /// The newest file. This and [`Self::append`] wait for the file system.
    pub fn file(&self) -> PathBuf {
        match self {
            Self::Named(path) => {
                let is_folder = stat(path).is_ok_and(|found| FileType::from_raw_mode(found.st_mode).is_dir());
                if is_folder { path.join(FILE_NAME) } else { path.clone() }
            }
            Self::Own { folder, .. } => folder.join(FILE_NAME),
        }
    }

    pub fn append(&self, records: &[Record]) -> io::Result<()> {
        if let Self::Own { folder, home, user } = self {
            make_own(folder, home.as_deref(), *user)?;
        }
        files::append(&self.file(), lines(records).as_bytes(), matches!(self, Self::Named(_)), FILE_SIZE)
    }
}

/// Under `sudo`, root may have another user's `HOME`. What it made there would shut that user out.
fn make_own(folder: &Path, home: Option<&Path>, user: u32) -> io::Result<()> {
    match (stat(folder), folder.parent()) {
        (Ok(found), _) if found.st_uid == user || found.st_mode & libc::S_ISVTX != 0 => Ok(()),
        (Ok(_), _) => Err(io::Error::other(format!("{folder:?} is another user's"))),
        (Err(Errno::NOENT), Some(above)) if Some(folder) != home => {
            make_own(above, home, user)?;
            match mkdirat(CWD, folder, Mode::RWXU) {
                Err(Errno::EXIST) => Ok(()),
                made => Ok(made?),
            }
        }
        (Err(why), _) => Err(why.into()),
    }
}
