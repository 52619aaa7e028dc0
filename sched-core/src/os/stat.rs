//! What the kernel says of this process. Reading it takes only calls that no seccomp filter forbids.

use std::fs::File;
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::fs::FileExt;
use std::sync::Mutex;

use super::fork::PerProcess;
use super::process::{pid_namespace, stat_field};
use super::sync::lock;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stat {
    /// Minus the main thread's nice value, or 100 plus its real-time priority.
    pub cpu_priority: i32,
    /// Without a main thread that has ended.
    pub threads: u32,
}

type Open = (File, (u64, u64));

impl Stat {
    fn parse(text: &[u8]) -> Option<Self> {
        let field = |number| stat_field(text, number);
        let [nice, threads, real_time] = [19, 20, 40].map(|number| field(number)?.parse::<i32>().ok());
        Some(Self {
            cpu_priority: real_time.filter(|it| *it > 0).map_or(-nice?, |it| 100 + it),
            threads: threads?.cast_unsigned().checked_sub((field(3)? == "Z").into())?,
        })
    }

    pub fn read() -> Option<Self> {
        /// It stays open, since the path goes with a `chroot`.
        static FILE: PerProcess<Mutex<Option<Open>>> = PerProcess::new();
        let identity = |file: &File| rustix::fs::fstat(file).ok().map(|found| (found.st_dev, found.st_ino));
        let mut open = lock(FILE.get_or_init(Mutex::default));
        std::mem::forget(open.take_if(|(file, known)| identity(file) != Some(*known)));
        if open.is_none() {
            let file = File::open("/proc/self/stat").ok()?;
            // SAFETY: this duplicates a descriptor that `file` keeps open, and nothing else owns the new one.
            let file = unsafe {
                let above = libc::fcntl(file.as_raw_fd(), libc::F_DUPFD_CLOEXEC, libc::STDERR_FILENO + 1);
                (above >= 0).then(|| File::from_raw_fd(above))?
            };
            *open = identity(&file).map(|identity| (file, identity));
        }
        let mut text = [0; 1024];
        let length = open.as_ref()?.0.read_at(&mut text, 0).ok()?;
        Self::parse(&text[..length])
    }
}

/// The launcher in the high half, told apart by its PID namespace, and the process in the low half.
pub fn lineage() -> u64 {
    let namespace = pid_namespace();
    // An odd factor keeps namespaces apart.
    let launcher = std::os::unix::process::parent_id().wrapping_add(namespace.wrapping_mul(0x9e37_79b1));
    u64::from(launcher) << 32 | u64::from(std::process::id())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_fields_are_counted_from_the_end_of_the_name() {
        let parse = |state, nice, real_time| {
            let (before, between) = ("0 ".repeat(15), "0 ".repeat(19));
            Stat::parse(format!("7 (a) b 1) {state} {before}{nice} 4 {between}{real_time} 0 0\n").as_bytes())
        };
        assert_eq!(parse("S", 10, 0), Some(Stat { cpu_priority: -10, threads: 4 }));
        assert_eq!(parse("Z", 0, 5), Some(Stat { cpu_priority: 105, threads: 3 }));
        assert_eq!(Stat::parse(b"7 (a) S"), None);
    }
}
