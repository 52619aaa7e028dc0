//! How a process that is no member, such as a launcher, passes a signal to end on to its job as a grace.

use std::ffi::{CString, c_int};
use std::fs::File;
use std::os::unix::ffi::OsStringExt;
use std::sync::OnceLock;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::SeqCst;

use rustix::fs::{CWD, Mode, OFlags, fstat, openat};

use super::domain::Domain;
use super::layout::{self, SIZE, VERSION};
use super::mapping::Mapping;
use super::storage;
use crate::model::JobId;
use crate::os::clock;

static BEACON: OnceLock<Beacon> = OnceLock::new();
/// The pid of this process, while it may hold locks on the table. Closing a second descriptor would drop them.
pub(super) static MEMBER: AtomicU32 = AtomicU32::new(0);

struct Beacon {
    table: CString,
    /// Who must own the table.
    owner: Option<u32>,
    job: JobId,
}

/// To be called when the library is loaded, since a signal handler could not find these out.
pub(crate) fn prepare(domain: &Domain, job: JobId) {
    if let Ok(table) = CString::new(domain.table().into_os_string().into_vec()) {
        _ = BEACON.set(Beacon { table, owner: domain.owner(), job });
    }
}

/// Begins the grace of this process's job, unless the process is a member, which does that with its next decision.
/// Safe in a signal handler, but it may change `errno`.
///
/// Programs end their own helpers with signals all the time. So one from the parent counts only for the launcher.
pub fn tell_job(signal: c_int, is_from_parent: bool) -> Option<()> {
    let pid = std::process::id();
    let beacon = BEACON.get().filter(|_| MEMBER.load(SeqCst) != pid)?;
    let flags = OFlags::RDWR | OFlags::CLOEXEC | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY;
    let file = File::from(openat(CWD, beacon.table.as_c_str(), flags, Mode::empty()).ok()?);
    let found = fstat(&file).ok().filter(|found| beacon.owner.is_none_or(|owner| owner == found.st_uid))?;
    let is_whole = found.st_size == SIZE as i64 && found.st_blocks as u64 * 512 >= SIZE as u64;
    (is_whole && layout::read_header(&file)?.0 == VERSION && storage::has_room(&file)).then_some(())?;
    let mapping = Mapping::of(&file, true).ok()?;
    let card = mapping.layout().jobs.find(beacon.job)?;
    let is_a_helper = is_from_parent && card.launcher().is_some_and(|(launcher, _)| launcher.pid != pid);
    (!is_a_helper).then(|| card.grace.begin(signal, clock::now()))
}
