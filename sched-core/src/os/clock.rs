//! The one clock that all processes of a domain share: the host's monotonic time.
//!
//! A preload such as libfaketime changes what the C library says of time, and so also `Instant`, `thread::sleep`
//! and the timeouts of a `Condvar`. Nothing here goes through the C library.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicI64, AtomicU32};

use rustix::fs::{CWD, Mode, OFlags, openat};
use rustix::thread::{NanosleepRelativeResult, clock_nanosleep_relative};
use rustix::time::{ClockId, Timespec, clock_gettime};

use super::fork;
pub use crate::model::time::{DAY, MICROSECOND, MILLISECOND, NEVER, Nanos, SECOND};

/// Of this process's time namespace.
static OFFSET: AtomicI64 = AtomicI64::new(0);
/// The [`fork::generation`] in which the offset was read.
static READ_IN: AtomicU32 = AtomicU32::new(u32::MAX);

/// `CLOCK_MONOTONIC`, less the offset of this process's time namespace. It neither locks, allocates nor changes
/// `errno`, and only a process's first call makes system calls.
pub fn now() -> Nanos {
    shifted(unshifted())
}

/// A moment of [`unshifted`] as one of [`now`].
pub fn shifted(moment: Nanos) -> Nanos {
    if READ_IN.load(Acquire) != fork::generation() {
        read_offset();
    }
    (moment as i64 - OFFSET.load(Relaxed)) as Nanos
}

/// `CLOCK_MONOTONIC` as this process has it. Unlike [`now`], it never opens a file.
pub fn unshifted() -> Nanos {
    let time = clock_gettime(ClockId::Monotonic);
    (time.tv_sec * SECOND as i64 + time.tv_nsec) as Nanos
}

/// Nanoseconds since 1970, for people. Nothing is scheduled by it.
pub fn date() -> Nanos {
    let time = clock_gettime(ClockId::Realtime);
    (time.tv_sec.max(0) * SECOND as i64 + time.tv_nsec) as Nanos
}

/// Sleeps for all of `span`, whatever signals come.
pub fn sleep(span: Nanos) {
    let mut left = timespec(span);
    while let NanosleepRelativeResult::Interrupted(rest) = clock_nanosleep_relative(ClockId::Monotonic, &left)
    {
        left = rest;
    }
}

pub(crate) fn timespec(span: Nanos) -> Timespec {
    Timespec { tv_sec: (span / SECOND) as _, tv_nsec: (span % SECOND) as _ }
}

/// Where there is no `/proc`, as after a `chroot`, a child keeps its parent's.
#[cold]
fn read_offset() {
    let mut text = [0; 128];
    let file = openat(CWD, c"/proc/self/timens_offsets", OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty());
    let length = file.and_then(|file| rustix::io::read(file, &mut text)).unwrap_or(0);
    if let Some(offset) = str::from_utf8(&text[..length]).ok().and_then(offset_in) {
        OFFSET.store(offset, Relaxed);
    }
    READ_IN.store(fork::generation(), Release);
}

fn offset_in(text: &str) -> Option<i64> {
    let mut lines = text.lines().map(str::split_whitespace);
    let mut words =
        lines.find_map(|mut words| matches!(words.next()?, "monotonic" | "1").then_some(words))?;
    let mut number = || words.next()?.parse::<i64>().ok();
    number()?.checked_mul(SECOND as i64)?.checked_add(number()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_namespace_offset_is_the_monotonic_line() {
        assert_eq!(offset_in("monotonic   -2   500000000\nboottime 7 0\n"), Some(-1_500_000_000));
        assert_eq!(offset_in("boottime 7 0\n"), None);
    }
}
