//! Who this process is, in terms that other processes can check.

use rustix::fs::{CWD, Mode, OFlags, openat};

/// The start of a file in `/proc`; empty if it cannot be read.
fn read<'a>(path: &str, room: &'a mut [u8]) -> &'a [u8] {
    let file = openat(CWD, path, OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty());
    let length = file.and_then(|file| rustix::io::read(file, &mut *room)).unwrap_or(0);
    &room[..length]
}

/// The effective user, as the machine knows it: root in a rootless container is the user who has started that.
pub fn user() -> u32 {
    // SAFETY: geteuid has no preconditions.
    let inside = unsafe { libc::geteuid() };
    let mut room = [0; 512];
    outside(str::from_utf8(read("/proc/self/uid_map", &mut room)).unwrap_or_default(), inside)
        .unwrap_or(inside)
}

fn outside(map: &str, user: u32) -> Option<u32> {
    map.lines().find_map(|line| {
        let mut numbers = line.split_whitespace().map(|number| number.parse::<u32>().ok());
        let (first, first_outside, count) = (numbers.next()??, numbers.next()??, numbers.next()??);
        user.checked_sub(first).filter(|offset| *offset < count)?.checked_add(first_outside)
    })
}

/// Zero for the machine's first.
pub(super) fn pid_namespace() -> u32 {
    const FIRST: u32 = 0xefff_fffc;
    rustix::fs::stat(c"/proc/self/ns/pid").map_or(0, |found| found.st_ino as u32 ^ FIRST)
}

/// A process, told from later ones with its pid. It stays the same through `exec`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Process {
    pub namespace: u32,
    pub pid: u32,
    /// The low bits of the tick at which it started.
    pub start: u16,
}

impl Process {
    pub fn this() -> Option<Self> {
        let pid = std::process::id();
        Some(Self { namespace: pid_namespace(), pid, start: start_of(pid)? })
    }

    /// `None` if it is in another PID namespace. Where `/proc` hides other users' processes, those seem to have ended.
    pub fn is_alive(self) -> Option<bool> {
        (self.namespace == pid_namespace()).then(|| start_of(self.pid) == Some(self.start))
    }
}

/// A field of `/proc/PID/stat` from the third on. The second is the program's name, which may have any character.
pub(super) fn stat_field(text: &[u8], number: usize) -> Option<&str> {
    str::from_utf8(text.rsplit(|byte| *byte == b')').next()?).ok()?.split_whitespace().nth(number - 3)
}

/// `None` if it has ended, even if nobody has waited for it yet.
fn start_of(pid: u32) -> Option<u16> {
    let mut room = [0; 1024];
    let text = read(&format!("/proc/{pid}/stat"), &mut room);
    let field = |number| stat_field(text, number);
    let has_ended = field(3)? == "Z" && field(20)? == "1";
    field(22)?.parse::<u64>().ok().filter(|_| !has_ended).map(|tick| tick as u16)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_user_is_looked_up_in_its_range_of_the_map() {
        let map = "         0       1000          1\n         1     100000      65536\n";
        assert_eq!([0, 5, 70_000].map(|user| outside(map, user)), [Some(1000), Some(100_004), None]);
    }

    #[test]
    fn a_process_is_told_from_another_with_its_pid() {
        let this = Process::this().unwrap();
        assert_eq!(this.is_alive(), Some(true));
        assert_eq!(Process { start: this.start ^ 1, ..this }.is_alive(), Some(false));
        assert_eq!(Process { namespace: this.namespace ^ 1, ..this }.is_alive(), None);
    }
}
