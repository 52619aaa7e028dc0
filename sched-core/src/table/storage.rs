//! Room for a table on its file system. To touch a mapped page for which there is none is SIGBUS.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::atomic::AtomicU32;

use rustix::fs::{IFlags, fstat, fstatfs, ioctl_getflags, ioctl_setflags};
use rustix::io::Errno;
use rustix::thread::futex::{self, Flags, WakeOp, WakeOpCmp};

use super::layout::SIZE;
use super::mapping::Mapping;

/// The smallest that Linux has.
const PAGE: usize = 4096;
/// How much must be free on a file system that may copy on write. A member looks at least once a second.
const MARGIN: u64 = 64 << 20;
const RAMFS_MAGIC: u32 = 0x8584_58f6;

/// Gives a new file all its pages. They are written, since not every file system can reserve them.
pub fn fill(file: &File) -> io::Result<()> {
    const STEP: usize = 32 * PAGE;
    if fstatfs(file).is_ok_and(|found| found.f_type as u32 == libc::BTRFS_SUPER_MAGIC as u32) {
        // Only an empty file can be told to be written in place.
        _ = ioctl_getflags(file).and_then(|flags| ioctl_setflags(file, flags | IFlags::NOCOW));
    }
    let zeros = vec![0; STEP];
    (0..SIZE).step_by(STEP).try_for_each(|at| file.write_all_at(&zeros[..STEP.min(SIZE - at)], at as u64))
}

/// Gives a table with holes, such as a copy, all its pages, even while others use it. The kernel touches them
/// for us, with a futex operation that changes nothing, and fails where we would get the signal.
pub fn fill_holes(file: &File, is_writable: bool) -> io::Result<()> {
    if fstat(file)?.st_blocks as u64 * 512 >= SIZE as u64 {
        return Ok(());
    }
    let (mapping, unused) = (Mapping::of(file, is_writable)?, AtomicU32::new(0));
    let touch = |word| {
        if is_writable {
            futex::wake_op(&unused, Flags::PRIVATE, 0, 0, word, WakeOp::Or, WakeOpCmp::Eq, 0, 0).map(drop)
        } else {
            futex::wait(word, Flags::PRIVATE, u32::MAX, Some(&Default::default()))
        }
    };
    let is_short_of_room =
        mapping.words().iter().step_by(PAGE / 4).any(|word| touch(word) == Err(Errno::FAULT));
    if is_short_of_room { Err(Errno::NOSPC.into()) } else { Ok(()) }
}

/// Whether the table can be written to. Some file systems need a new block for a page that has one, after a
/// snapshot or a copy that shares blocks, or always.
pub fn has_room(file: &File) -> bool {
    const IN_PLACE: [u32; 3] = [libc::TMPFS_MAGIC as u32, RAMFS_MAGIC, libc::EXT4_SUPER_MAGIC as u32];
    let Ok(found) = fstatfs(file) else { return true };
    let bytes = |blocks: u64| blocks.saturating_mul(found.f_frsize as u64);
    IN_PLACE.contains(&(found.f_type as u32))
        || bytes(found.f_bavail) >= MARGIN.min(bytes(found.f_blocks) / 8)
}
