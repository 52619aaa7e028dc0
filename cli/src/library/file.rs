//! Checks on a file that is to be preloaded.

use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::{io, ptr};

use anyhow::{Context, ensure};

pub const NAME: &str = "libxsched.so";

/// `LD_PRELOAD` has no quoting: the loader splits it at spaces and colons, and expands `$LIB` and the like.
pub fn check_name(path: &Path) -> anyhow::Result<()> {
    let is_plain = !path.as_os_str().as_bytes().iter().any(|byte| b" :$".contains(byte));
    ensure!(is_plain, "LD_PRELOAD cannot name a path with a space, a colon or a dollar sign");
    Ok(())
}

/// Maps the file as the loader will, which a `noexec` mount or a security module may forbid.
pub fn check_mapping(path: &Path) -> anyhow::Result<()> {
    let file = File::open(path)?;
    let access = libc::PROT_READ | libc::PROT_EXEC;
    // SAFETY: a new mapping at an address of the kernel's choice disturbs no other.
    let page = unsafe { libc::mmap(ptr::null_mut(), 1, access, libc::MAP_PRIVATE, file.as_raw_fd(), 0) };
    if page == libc::MAP_FAILED {
        return Err(io::Error::last_os_error()).context("code cannot run from there (mounted noexec?)");
    }
    // SAFETY: nothing refers to the page that was just mapped.
    unsafe { libc::munmap(page, 1) };
    Ok(())
}

/// Whether the file at `path` has exactly these bytes.
pub fn contains(path: &Path, bytes: &[u8]) -> bool {
    path.is_file() && fs::read(path).is_ok_and(|found| found == bytes)
}
