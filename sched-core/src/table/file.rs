//! The table's file: opening, making and replacing it, and the record locks that own its slots.
//!
//! A file that others may have mapped is never cut or written over. A new one takes its name.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::mem::ManuallyDrop;
use std::ops::Range;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, RawFd};
use std::path::{Path, PathBuf};

use rustix::fs::{
    AtFlags, CWD, FileType, Mode, OFlags, Stat, fstat, linkat, lstat, openat, renameat, unlinkat,
};
use rustix::io::{Errno, FdFlags, fcntl_dupfd_cloexec, fcntl_setfd};

use super::domain::Domain;
use super::layout::{self, Pinned, SIZE, VERSION};
use super::mapping::Mapping;
use super::paths::{Identity, Root};
use super::sharing::{self, Grant};
use super::storage;
use crate::os;
use crate::os::clock::{self, MILLISECOND};

/// A program started with stdout closed must not print into the table.
pub(super) const LOWEST_DESCRIPTOR: RawFd = libc::STDERR_FILENO + 1;

/// An open table file. The program may close the descriptor and reuse its number, so it is checked
/// before it is locked or closed.
pub struct TableFile {
    file: ManuallyDrop<File>,
    identity: Identity,
    path: PathBuf,
    /// In which `path` led to it.
    root: Root,
}

impl TableFile {
    /// Opens the domain's table. Makes it if it is missing, and replaces one that is unusable and unused.
    pub fn open_or_create(domain: &Domain, grant: Grant) -> io::Result<Self> {
        let mut why = io::Error::other("its table keeps being replaced");
        for _ in 0..25 {
            let directory = domain.prepare()?;
            let install = |pinned, put| install(domain, &directory, grant, pinned, put);
            let installed = match Self::open(domain, true) {
                Ok(table) => match table.check() {
                    Ok(()) => return Ok(table),
                    // Locking all of it proves that nobody uses it, and keeps others who would replace it away.
                    Err(_) if table.try_lock(0..0) && table.is_current() => {
                        install(table.header().unwrap_or_default().1, replace as Put)
                    }
                    Err(fault) => {
                        why = fault;
                        clock::sleep(4 * MILLISECOND);
                        continue;
                    }
                },
                Err(error) if error.kind() == ErrorKind::NotFound => install(Pinned::default(), add),
                Err(error) if error.raw_os_error() == Some(libc::ELOOP) => {
                    install(Pinned::default(), replace)
                }
                Err(error) => Err(io::Error::new(error.kind(), format!("{:?}: {error}", domain.table()))),
            };
            match installed {
                // Others that start now may have taken the room, for tables of which only one will stay.
                Err(error) if error.kind() == ErrorKind::StorageFull => {
                    why = error;
                    clock::sleep(clock::now() % (8 * MILLISECOND));
                }
                installed => installed?,
            }
        }
        Err(why)
    }

    /// Whatever is in the table's place, but for a symbolic link.
    pub fn open(domain: &Domain, write: bool) -> io::Result<Self> {
        let (path, access) = (domain.table(), if write { OFlags::RDWR } else { OFlags::RDONLY });
        let flags = access | OFlags::CLOEXEC | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY;
        let mut file = openat(CWD, &path, flags, Mode::empty())?;
        if file.as_raw_fd() < LOWEST_DESCRIPTOR {
            file = fcntl_dupfd_cloexec(&file, LOWEST_DESCRIPTOR)?;
        }
        let identity = Identity::of(&fstat(&file)?);
        Ok(Self { file: ManuallyDrop::new(file.into()), identity, path, root: Root::now() })
    }

    /// What [`Self::duplicate`] needs.
    pub fn handle(&self) -> (RawFd, Identity) {
        (self.file.as_raw_fd(), self.identity)
    }

    /// Whether that file is still behind the descriptor.
    pub fn is_behind(descriptor: RawFd, identity: Identity) -> bool {
        // SAFETY: if the program has closed the descriptor, the call fails or tells of another file.
        fstat(unsafe { BorrowedFd::borrow_raw(descriptor) })
            .is_ok_and(|found| Identity::of(&found) == identity)
    }

    pub fn duplicate(descriptor: RawFd, identity: Identity, path: PathBuf, root: Root) -> Option<Self> {
        // SAFETY: the descriptor has just been found to be the table's, and nothing else owns the new one.
        let file = Self::is_behind(descriptor, identity).then(|| unsafe {
            let new = libc::fcntl(descriptor, libc::F_DUPFD_CLOEXEC, LOWEST_DESCRIPTOR);
            (new >= 0).then(|| File::from_raw_fd(new))
        })??;
        Some(Self { file: ManuallyDrop::new(file), identity, path, root })
    }

    /// The version and what is pinned, if this is a table of any version.
    pub fn header(&self) -> Option<(u32, Pinned)> {
        layout::read_header(&self.file)
    }

    /// Whether this is a whole table of our version.
    pub fn check(&self) -> io::Result<()> {
        let found = fstat(&*self.file)?;
        let header = FileType::from_raw_mode(found.st_mode).is_file().then(|| self.header()).flatten();
        let why = match header {
            None => "its table is damaged".into(),
            Some((VERSION, _)) if found.st_size == SIZE as i64 => return Ok(()),
            Some((VERSION, _)) => "its table has the wrong size".into(),
            Some((other, _)) => format!(
                "its table is of version {other}, from another release of xsched, and this one needs version {VERSION}"
            ),
        };
        Err(io::Error::new(ErrorKind::InvalidData, why))
    }

    /// To be called after [`Self::check`]. Fails unless every page can be touched.
    pub fn map(&self, is_writable: bool) -> io::Result<Mapping> {
        if is_writable && !self.has_room() {
            let why = "its file system is nearly full, and may need room to write to the table";
            return Err(io::Error::new(ErrorKind::StorageFull, why));
        }
        storage::fill_holes(&self.file, is_writable)?;
        Mapping::of(&self.file, is_writable)
    }

    pub fn has_room(&self) -> bool {
        storage::has_room(&self.file)
    }

    /// `None` if the descriptor is no longer ours.
    fn stat(&self) -> Option<Stat> {
        fstat(&*self.file).ok().filter(|found| Identity::of(found) == self.identity)
    }

    /// Whether the descriptor is still ours.
    pub fn is_open(&self) -> bool {
        self.stat().is_some()
    }

    /// Whether a mapping of it can be written to, as far as can be told.
    pub fn is_whole(&self) -> bool {
        self.stat().is_none_or(|found| found.st_size >= SIZE as i64 && self.has_room())
    }

    /// Whether a process that starts now would find this file. Where this thread can no longer look, it is enough
    /// that the file has a name: a table loses that when it is deleted or replaced.
    pub fn is_current(&self) -> bool {
        self.stat().is_some_and(|own| match lstat(&self.path) {
            Ok(found) if Identity::of(&found) == self.identity => true,
            found => own.st_nlink > 0 && (matches!(found, Err(Errno::ACCESS)) || Root::now() != self.root),
        })
    }

    /// Also succeeds on what this process has locked already. An empty range is the whole file.
    pub fn try_lock(&self, bytes: Range<usize>) -> bool {
        record_lock(&self.file, libc::F_SETLK, libc::F_WRLCK, bytes).is_some()
    }

    /// Succeeds only if no process owns these bytes, and keeps it so. Unlike [`Self::try_lock`], it does not make this
    /// process their [holder](Self::holder).
    pub fn try_keep_free(&self, bytes: Range<usize>) -> bool {
        record_lock(&self.file, libc::F_SETLK, libc::F_RDLCK, bytes).is_some()
    }

    pub fn unlock(&self, bytes: Range<usize>) {
        record_lock(&self.file, libc::F_SETLK, libc::F_UNLCK, bytes);
    }

    /// Takes a shared lock that lasts for as long as this process, or any that it starts, keeps a new descriptor open.
    pub fn lock_for_descendants(&self, bytes: Range<usize>) -> io::Result<()> {
        /// Above those that shell scripts name.
        const LOWEST: RawFd = 10;
        let opened =
            openat(CWD, &self.path, OFlags::RDONLY | OFlags::CLOEXEC | OFlags::NOFOLLOW, Mode::empty())?;
        let file = File::from(fcntl_dupfd_cloexec(opened, LOWEST)?);
        record_lock(&file, libc::F_OFD_SETLK, libc::F_RDLCK, bytes).ok_or_else(io::Error::last_os_error)?;
        fcntl_setfd(&file, FdFlags::empty())?;
        std::mem::forget(file);
        Ok(())
    }

    /// Whether anyone else has a lock of either kind on these bytes.
    pub fn is_locked(&self, bytes: Range<usize>) -> bool {
        record_lock(&self.file, libc::F_GETLK, libc::F_WRLCK, bytes)
            .is_some_and(|found| i32::from(found.l_type) != libc::F_UNLCK)
    }

    /// The other process that has locked these bytes: its pid in our namespace, or 0 if it has none there.
    pub fn holder(&self, bytes: Range<usize>) -> Option<u32> {
        let found = record_lock(&self.file, libc::F_GETLK, libc::F_RDLCK, bytes)?;
        (i32::from(found.l_type) != libc::F_UNLCK).then_some(found.l_pid.max(0) as u32)
    }
}

pub(super) fn record_lock(file: &File, command: i32, kind: i32, bytes: Range<usize>) -> Option<libc::flock> {
    let (l_start, l_len) = (bytes.start as _, bytes.len() as _);
    let mut lock = libc::flock { l_type: kind as _, l_whence: libc::SEEK_SET as _, l_start, l_len, l_pid: 0 };
    // SAFETY: both commands take a pointer to a `flock`, and neither waits.
    (unsafe { libc::fcntl(file.as_raw_fd(), command, &mut lock) } == 0).then_some(lock)
}

impl Drop for TableFile {
    fn drop(&mut self) {
        if self.is_open() {
            // SAFETY: `file` is not used again.
            unsafe { ManuallyDrop::drop(&mut self.file) };
        }
    }
}

/// Gives a new table its name.
type Put = fn(&Path, &Path) -> rustix::io::Result<()>;

fn replace(new: &Path, path: &Path) -> rustix::io::Result<()> {
    renameat(CWD, new, CWD, path)
}

/// Of those who make a table at the same moment, the first one wins.
fn add(new: &Path, path: &Path) -> rustix::io::Result<()> {
    match linkat(CWD, new, CWD, path, AtFlags::empty()) {
        Ok(()) | Err(Errno::EXIST) => Ok(()),
        Err(_) => replace(new, path),
    }
}

/// Builds an empty table under another name, so that nobody ever sees half of one.
fn install(domain: &Domain, directory: &Stat, grant: Grant, pinned: Pinned, put: Put) -> io::Result<()> {
    let new = domain.directory.join(format!(".table-{}-{}", std::process::id(), clock::now()));
    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
    let file = File::from(openat(CWD, &new, flags, Mode::RUSR | Mode::WUSR)?);
    let installed = os::without_fatal_signal(|| {
        storage::fill(&file)?;
        layout::write_header(&file, pinned)?;
        sharing::share(&file, directory, grant)?;
        Ok(put(&new, &domain.table())?)
    });
    _ = unlinkat(CWD, &new, AtFlags::empty());
    installed
}
