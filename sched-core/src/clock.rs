//! The one clock that all processes of a domain share: the host's monotonic time.

use crate::process::PerProcess;

/// A moment or a duration, in nanoseconds.
pub type Nanos = u64;

pub const MICROSECOND: Nanos = 1_000;
pub const MILLISECOND: Nanos = 1_000_000;
pub const SECOND: Nanos = 1_000_000_000;
pub const DAY: Nanos = 86_400 * SECOND;
pub const NEVER: Nanos = Nanos::MAX;

/// `CLOCK_MONOTONIC`, less the offset of this process's time namespace.
pub fn now() -> Nanos {
    shifted(unshifted())
}

/// A moment of [`unshifted`] as one of [`now`].
pub fn shifted(moment: Nanos) -> Nanos {
    static OFFSET: PerProcess<i64> = PerProcess::new();
    let offset = *OFFSET.get_or_init(|| {
        std::fs::read_to_string("/proc/self/timens_offsets")
            .ok()
            .and_then(|text| offset_in(&text))
            .unwrap_or(0)
    });
    (moment as i64 - offset) as Nanos
}

/// `CLOCK_MONOTONIC` as this process has it. Safe in a signal handler.
pub fn unshifted() -> Nanos {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is a valid place for the result.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut time) };
    (time.tv_sec * SECOND as i64 + time.tv_nsec) as Nanos
}

fn offset_in(text: &str) -> Option<i64> {
    text.lines().find_map(|line| match line.split_whitespace().collect::<Vec<_>>()[..] {
        ["monotonic" | "1", seconds, nanos] => {
            seconds.parse::<i64>().ok()?.checked_mul(SECOND as i64)?.checked_add(nanos.parse().ok()?)
        }
        _ => None,
    })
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
