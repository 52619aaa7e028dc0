//! What /proc tells of a process that NVML has listed.

use std::fs;
use std::path::Path;

/// The kernel gives its first PID namespace this number.
const HOST_NAMESPACE: &str = "pid:[4026531836]";

/// Whether our pids are the host's.
pub fn is_host() -> bool {
    fs::read_link("/proc/self/ns/pid").is_ok_and(|link| link == Path::new(HOST_NAMESPACE))
}

/// False also if we may not look.
pub fn uses_driver(pid: u32) -> bool {
    has_mapped(pid, &["/dev/nvidia", "/libcuda.so", "/libnvidia-opencl.so"]) == Some(true)
}

/// `None` if we may not look.
pub fn is_preloaded(pid: u32) -> Option<bool> {
    has_mapped(pid, &["/libxsched"])
}

fn has_mapped(pid: u32, files: &[&str]) -> Option<bool> {
    let maps = fs::read(format!("/proc/{pid}/maps")).ok()?;
    let maps = String::from_utf8_lossy(&maps);
    Some(files.iter().any(|file| maps.contains(file)))
}

/// Whether it is known to be gone, or on its way out. One that /proc hides from this user is not.
pub fn has_ended(pid: u32) -> bool {
    if let Ok(arguments) = fs::read(format!("/proc/{pid}/cmdline")) {
        // They go with its memory, before the driver has let go of its contexts.
        return arguments.is_empty() && !has_threads(pid);
    }
    // SAFETY: signal 0 is only checked, and never sent.
    let is_there = |pid| unsafe { libc::kill(pid, 0) } == 0;
    let is_refused = || std::io::Error::last_os_error().raw_os_error() == Some(libc::EPERM);
    !i32::try_from(pid).is_ok_and(|pid| is_there(pid) || is_refused())
}

/// A process whose first thread has ended shows no arguments either.
fn has_threads(pid: u32) -> bool {
    fs::read_dir(format!("/proc/{pid}/task")).is_ok_and(|threads| threads.count() > 1)
}
