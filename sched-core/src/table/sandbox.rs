//! A domain that a sandbox has mounted from outside, and the substitute that its programs use.
//!
//! gVisor has locks, futexes, pids and a clock of its own, but its mappings of the host's files are real. A process
//! there would find every member outside dead, and write over their slots. So it never opens such a table.

use std::ffi::CStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, CWD, Mode, OFlags, fchmod, fstatfs, mkdirat, openat, renameat, stat, unlinkat};

use super::paths::{Ancestor, Identity};
use crate::model::DeviceId;
use crate::os::clock;

/// As gVisor shows each of the host's file systems. Where it is really 9p, it is another kernel's too.
const V9FS_MAGIC: u32 = 0x0102_1997;
/// The same in every release of gVisor.
const GVISOR_VERSION: &CStr = c"#1 SMP Sun Jan 10 15:06:54 PST 2016";
/// Where a substitute may lie. The first is the host's under `--ipc=host`.
const PLACES: [&str; 3] = ["/dev/shm", "/tmp", "/dev"];
/// No directory can be made here, so a process with no place runs unscheduled.
const NOWHERE: &str = "/proc";

/// Whether `directory` is, or would be made, on a file system from outside.
pub(super) fn is_outside(directory: &Path) -> bool {
    let Some(Ancestor { path, identity }) = Ancestor::of(directory) else { return false };
    let opened = openat(CWD, path, OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty());
    match opened.and_then(fstatfs).map(|found| found.f_type as u32) {
        Ok(V9FS_MAGIC) => true,
        // gVisor can lay an overlay over volumes too. That over the root holds the sandbox's own files.
        Ok(kind) if kind == libc::OVERLAYFS_SUPER_MAGIC as u32 => !is_beside(identity, "/") && is_gvisor(),
        _ => false,
    }
}

/// Whether `directory` is on a mount that has been added to the sandbox, and so was probably meant to be shared.
pub(super) fn is_on_a_volume(directory: &Path) -> bool {
    Ancestor::of(directory).is_some_and(|found| !["/", "/tmp"].iter().any(|it| is_beside(found.identity, it)))
}

fn is_beside(identity: Identity, path: &str) -> bool {
    Identity::at(path).is_some_and(|other| other.is_on_the_file_system_of(identity))
}

/// Not from `/proc/version`: closing that would drop the locks of [`super::Presence`].
pub fn is_gvisor() -> bool {
    rustix::system::uname().version() == GVISOR_VERSION
}

/// Whether every user may join the domain in `directory`, as in one for containers.
pub(super) fn is_open_to_all(directory: &Path) -> bool {
    stat(directory).is_ok_and(|found| found.st_mode & 0o1002 == 0o002)
}

/// The sandbox's own directory for `meant`: that of one `user`, or else of all.
pub(super) fn substitute(meant: &Path, user: Option<u32>) -> PathBuf {
    let is_own = |place: &&str| Identity::at(*place).is_some() && !is_outside(Path::new(place));
    let place = PLACES.into_iter().find(is_own).unwrap_or(NOWHERE);
    let name = DeviceId::of(meant.components().collect::<PathBuf>().as_os_str().as_bytes()).0;
    let whose = user.map_or("all".into(), |user| user.to_string());
    format!("{place}/xsched-sandbox-{name:016x}-{whose}").into()
}

/// The directory gets its name only once it has its permissions, which the table's follow.
pub(super) fn make_open_to_all(directory: &Path) -> io::Result<()> {
    let new = directory.with_extension(format!("{}-{}", std::process::id(), clock::now()));
    mkdirat(CWD, &new, Mode::RWXU)?;
    let made = openat(CWD, &new, OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())
        .and_then(|opened| fchmod(opened, Mode::from_raw_mode(0o777)))
        .and_then(|()| renameat(CWD, &new, CWD, directory));
    _ = unlinkat(CWD, &new, AtFlags::REMOVEDIR);
    // Another process may have been quicker.
    Ok(made.or_else(|why| stat(directory).map(drop).map_err(|_| why))?)
}
