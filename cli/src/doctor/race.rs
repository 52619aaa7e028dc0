//! Whether a level has its effect.
//!
//! The background submits some work, and then the urgent probe submits three times as much. However a device
//! shares itself out, the background ends first, unless its work is stopped. So the order of the two ends
//! decides, and no threshold has to suit every device.

use anyhow::Result;
use sched_core::clock::{MILLISECOND, Nanos};

use super::protocol::Span;

/// A number of kernels of one length.
#[derive(Clone, Copy)]
pub struct Work {
    pub kernels: u32,
    pub length: Nanos,
}

pub const URGENT: Work = Work { kernels: 6, length: 20 * MILLISECOND };

/// The work that `level` must stop, and how many of its kernels the driver has when the urgent probe starts.
pub fn background(level: u8) -> (Work, u32) {
    let queue = Work { kernels: 40, length: MILLISECOND };
    match level {
        3 => (Work { kernels: 1, length: 40 * MILLISECOND }, 1),
        2 => (queue, queue.kernels),
        _ => (queue, 1),
    }
}

/// Runs trials, each of which gives the spans of the background and of the urgent probe, until the urgent one has
/// won two or lost four. A busy processor makes it lose a trial now and then, and hardly ever win one.
pub fn is_won(mut trial: impl FnMut() -> Result<(Span, Span)>) -> Result<bool> {
    let (mut won, mut lost) = (0, 0);
    while won < 2 && lost < 4 {
        let (background, urgent) = trial()?;
        if urgent.end < background.end { won += 1 } else { lost += 1 }
    }
    Ok(won == 2)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_odd_trial_decides_nothing() {
        for (trials, is_level) in [("ww", true), ("lllww", true), ("llll", false), ("wllll", false)] {
            let mut trials = trials.chars();
            let span = |end| Span { start: 0, end };
            let trial = || Ok((span(2), span(if trials.next().unwrap() == 'w' { 1 } else { 3 })));
            assert_eq!((is_won(trial).unwrap(), trials.next()), (is_level, None));
        }
    }
}
