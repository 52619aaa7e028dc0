//! The table's file: finding, making and replacing it, and the record locks that own its slots.

use std::fs::{self, DirBuilder, File, Metadata, OpenOptions, Permissions};
use std::io::{self, ErrorKind};
use std::mem::ManuallyDrop;
use std::ops::Range;
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt, OpenOptionsExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::{MAGIC, POLICY_AT, SIZE, VERSION, VERSION_AT};
use crate::{clock, process};

pub const TABLE_FILE: &str = "xsched.table";

/// The directory that holds a table.
#[derive(Clone, Debug)]
pub struct Domain {
    pub directory: PathBuf,
    /// The default domain lies where anyone could have made it first, so it must be the user's own.
    private: bool,
}

impl Domain {
    pub fn new(chosen: Option<&Path>) -> Self {
        let default = || PathBuf::from(format!("/dev/shm/xsched-{}", user()));
        Self { directory: chosen.map_or_else(default, Self::meant_by), private: chosen.is_none() }
    }

    /// A domain for containers is open to all, and lies in a directory that lets in one group. Either path names it.
    fn meant_by(path: &Path) -> PathBuf {
        let inner = path.join("domain");
        let is_open = |found: &Metadata| found.is_dir() && found.mode() & 0o777 == 0o777;
        let is_gate = fs::symlink_metadata(&inner).ok().filter(is_open).is_some_and(|inner| {
            fs::metadata(path).is_ok_and(|outer| outer.mode() & 0o011 == 0o010 && outer.uid() == inner.uid())
        });
        if is_gate && !path.join(TABLE_FILE).exists() { inner } else { path.to_owned() }
    }

    fn table(&self) -> PathBuf {
        self.directory.join(TABLE_FILE)
    }

    fn check_owner(&self) -> io::Result<()> {
        if self.private {
            let found = fs::symlink_metadata(&self.directory)?;
            if !found.is_dir() || found.uid() != user() || found.mode() & 0o022 != 0 {
                return Err(io::Error::other("it is not a directory that only this user can write to"));
            }
        }
        Ok(())
    }

    /// Makes the directory if it is missing.
    fn prepare(&self) -> io::Result<Metadata> {
        match DirBuilder::new().recursive(true).mode(0o700).create(&self.directory) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                Err(io::Error::other("it is not a directory"))
            }
            made => made,
        }?;
        self.check_owner()?;
        fs::metadata(&self.directory)
    }
}

fn user() -> u32 {
    // SAFETY: geteuid has no preconditions.
    unsafe { libc::geteuid() }
}

/// An open table file. The program may close the descriptor and reuse its number, so it is checked
/// before it is locked or closed.
pub struct TableFile {
    file: ManuallyDrop<File>,
    identity: (u64, u64),
    /// `None` for a table that only this process has.
    path: Option<PathBuf>,
}

fn identity(metadata: &Metadata) -> (u64, u64) {
    (metadata.dev(), metadata.ino())
}

impl TableFile {
    /// Opens the domain's table. Makes it if it is missing, and replaces one that is unusable and unused.
    pub fn open_or_create(domain: &Domain) -> io::Result<Self> {
        let mut why = io::Error::other("its table keeps being replaced");
        for _ in 0..25 {
            let directory = domain.prepare()?;
            match Self::open(domain, true) {
                Ok(table) => match table.check() {
                    Ok(()) => return Ok(table),
                    // Locking all of it proves that nobody uses it, and keeps other menders away.
                    Err(_) if table.try_lock(0..0) && table.is_current() => {
                        let policy = table.word(POLICY_AT).unwrap_or(0);
                        install(domain, &directory, policy, |new, path| fs::rename(new, path))?;
                    }
                    Err(fault) => {
                        why = fault;
                        std::thread::sleep(Duration::from_millis(4));
                    }
                },
                Err(error) if error.kind() == ErrorKind::NotFound => {
                    install(domain, &directory, 0, |new, path| match fs::hard_link(new, path) {
                        Err(error) if error.kind() != ErrorKind::AlreadyExists => fs::rename(new, path),
                        _ => Ok(()),
                    })?;
                }
                Err(error) if error.raw_os_error() == Some(libc::ELOOP) => {
                    install(domain, &directory, 0, |new, path| fs::rename(new, path))?;
                }
                Err(error) => {
                    return Err(io::Error::new(error.kind(), format!("{:?}: {error}", domain.table())));
                }
            }
        }
        Err(why)
    }

    /// A table with no name.
    pub fn create_local() -> io::Result<Self> {
        // SAFETY: the name is a C string. Old C libraries have no wrapper for this call.
        let descriptor =
            unsafe { libc::syscall(libc::SYS_memfd_create, c"xsched".as_ptr(), libc::MFD_CLOEXEC) };
        let file = above_stdio(own(descriptor as i32)?)?;
        process::without_fatal_signal(|| file.set_len(SIZE as u64).and_then(|()| write_header(&file, 0)))?;
        let identity = identity(&file.metadata()?);
        Ok(Self { file: ManuallyDrop::new(file), identity, path: None })
    }

    /// A word of the header, if this is a table of any version.
    fn word(&self, at: u64) -> Option<u32> {
        let (mut magic, mut word) = ([0; 8], [0; 4]);
        self.file.read_exact_at(&mut magic, 0).and_then(|()| self.file.read_exact_at(&mut word, at)).ok()?;
        (magic == MAGIC).then_some(u32::from_ne_bytes(word))
    }

    /// Makes nothing, but replaces a table that an earlier release has left, if it may write.
    pub fn open_existing(domain: &Domain, write: bool) -> io::Result<Self> {
        domain.check_owner()?;
        let table = Self::open(domain, write)?;
        if table.word(VERSION_AT).is_some_and(|version| (1..VERSION).contains(&version)) {
            if write {
                drop(table);
                return Self::open_or_create(domain);
            } else if table.holder(0..0).is_none() {
                return Err(ErrorKind::NotFound.into());
            }
        }
        table.check().map(|()| table)
    }

    fn open(domain: &Domain, write: bool) -> io::Result<Self> {
        let path = domain.table();
        let flags = libc::O_NOFOLLOW | libc::O_NONBLOCK | libc::O_NOCTTY;
        let file = above_stdio(OpenOptions::new().read(true).write(write).custom_flags(flags).open(&path)?)?;
        let identity = identity(&file.metadata()?);
        Ok(Self { file: ManuallyDrop::new(file), identity, path: Some(path) })
    }

    /// Whether this is a whole table of our version.
    pub fn check(&self) -> io::Result<()> {
        let found = self.file.metadata()?;
        let version = found.is_file().then(|| self.word(VERSION_AT)).flatten();
        match version.ok_or_else(|| io::Error::other("its table is damaged"))? {
            VERSION if found.len() == SIZE as u64 => Ok(()),
            VERSION => Err(io::Error::other("its table has the wrong size")),
            other => Err(io::Error::other(format!(
                "its table is of version {other}, from another release of xsched, and this one needs version {VERSION}"
            ))),
        }
    }

    /// Whether the descriptor is still ours.
    pub fn is_open(&self) -> bool {
        self.length().is_some()
    }

    /// `None` if the descriptor is no longer ours.
    pub fn length(&self) -> Option<u64> {
        self.file.metadata().ok().filter(|found| identity(found) == self.identity).map(|found| found.len())
    }

    /// Whether a process that starts now would find this file.
    pub fn is_current(&self) -> bool {
        let is_there = |path| fs::symlink_metadata(path).is_ok_and(|found| identity(&found) == self.identity);
        self.is_open() && self.path.as_ref().is_none_or(is_there)
    }

    pub fn descriptor(&self) -> i32 {
        self.file.as_raw_fd()
    }

    /// Also succeeds on what this process has locked already. An empty range is the whole file.
    pub fn try_lock(&self, bytes: Range<usize>) -> bool {
        self.record_lock(libc::F_SETLK, libc::F_WRLCK, bytes).is_some()
    }

    pub fn unlock(&self, bytes: Range<usize>) {
        self.record_lock(libc::F_SETLK, libc::F_UNLCK, bytes);
    }

    /// The other process that has locked these bytes: its pid in our namespace, or 0 if it has none there.
    pub fn holder(&self, bytes: Range<usize>) -> Option<u32> {
        let found = self.record_lock(libc::F_GETLK, libc::F_WRLCK, bytes)?;
        (i32::from(found.l_type) != libc::F_UNLCK).then_some(found.l_pid.max(0) as u32)
    }

    fn record_lock(&self, command: i32, kind: i32, bytes: Range<usize>) -> Option<libc::flock> {
        let (l_start, l_len) = (bytes.start as _, bytes.len() as _);
        let mut lock =
            libc::flock { l_type: kind as _, l_whence: libc::SEEK_SET as _, l_start, l_len, l_pid: 0 };
        // SAFETY: both commands take a pointer to a `flock`, and neither waits.
        (unsafe { libc::fcntl(self.descriptor(), command, &mut lock) } == 0).then_some(lock)
    }
}

impl Drop for TableFile {
    fn drop(&mut self) {
        if self.is_open() {
            // SAFETY: `file` is not used again.
            unsafe { ManuallyDrop::drop(&mut self.file) };
        }
    }
}

/// A program started with stdout closed must not print into the table.
fn above_stdio(file: File) -> io::Result<File> {
    if file.as_raw_fd() > libc::STDERR_FILENO {
        return Ok(file);
    }
    // SAFETY: duplicates a descriptor that `file` keeps open.
    own(unsafe { libc::fcntl(file.as_raw_fd(), libc::F_DUPFD_CLOEXEC, libc::STDERR_FILENO + 1) })
}

/// The result of a system call that has just made a descriptor.
fn own(descriptor: i32) -> io::Result<File> {
    if descriptor < 0 {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: it is new, and nothing else owns it.
    Ok(unsafe { File::from_raw_fd(descriptor) })
}

fn write_header(file: &File, policy: u32) -> io::Result<()> {
    file.write_all_at(&policy.to_ne_bytes(), POLICY_AT)?;
    file.write_all_at(&[&MAGIC[..], &VERSION.to_ne_bytes()].concat(), 0)
}

/// Whoever may replace a table in `directory` may also write to it, and nobody else may read it: a reader
/// could lock the slots.
fn share(table: &File, directory: &Metadata) -> io::Result<()> {
    let is_sticky = directory.mode() & libc::S_ISVTX != 0;
    let writers = if is_sticky { 0 } else { directory.mode() & 0o022 };
    table.set_permissions(Permissions::from_mode(0o600 | writers | writers << 1))?;
    let made = table.metadata()?;
    if writers == 0o020
        && made.gid() != directory.gid()
        && fchown(table, None, Some(directory.gid())).is_err()
    {
        // The table's group is not the one that may write.
        table.set_permissions(Permissions::from_mode(0o600))?;
    }
    if !is_sticky && writers & 0o002 == 0 && made.uid() == 0 && directory.uid() != 0 {
        // Root, as in a container, would shut the owner out. Without the right to give files away, it has to.
        let _ = fchown(table, Some(directory.uid()), None);
    }
    Ok(())
}

/// Builds an empty table under another name, so that nobody ever sees half of one.
fn install(
    domain: &Domain,
    directory: &Metadata,
    policy: u32,
    put: impl Fn(&Path, &Path) -> io::Result<()>,
) -> io::Result<()> {
    let new = domain.directory.join(format!(".table-{}-{}", std::process::id(), clock::now()));
    let file = OpenOptions::new().write(true).create_new(true).mode(0o600).open(&new)?;
    let installed = process::without_fatal_signal(|| {
        // With every page reserved, a full file system is an error here and not a SIGBUS later.
        // SAFETY: the descriptor is open for writing.
        match unsafe { libc::posix_fallocate(file.as_raw_fd(), 0, SIZE as _) } {
            0 => {}
            code => return Err(io::Error::from_raw_os_error(code)),
        }
        write_header(&file, policy)?;
        share(&file, directory)?;
        put(&new, &domain.table())
    });
    let _ = fs::remove_file(&new);
    installed
}
