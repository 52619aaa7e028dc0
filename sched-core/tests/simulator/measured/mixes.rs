//! Random mixes of programs, each against the same mix with no scheduler. `XSCHED_TEST_MIXES` sets how many.

use fastrand::Rng;
use sched_core::clock::SECOND;
use sched_core::model::{Hints, Level, Policy};

use super::program::{DESKTOP, EAGER, IDLE, JOB, Load, RARE, SERVER, requests};
use super::stage::{Cast, Outcome, Part, play, unscheduled};
use crate::{LEVELS, priority};

/// A request of less than this many microseconds is short.
const SHORT: u64 = 10_000;

fn any_load(rng: &mut Rng) -> Load {
    match rng.u8(..8) {
        0 => requests(rng.u64(20..300), 1, rng.u64(5000..40_000)),
        1 => requests(rng.u64(20..300), 1, rng.u64(50..1000)),
        2 | 3 => requests(250, rng.u64(3..32), rng.u64(2000..30_000)),
        4 => requests(100, rng.u64(10..80), rng.u64(20..400)),
        5 => Load { kernel: rng.u64(30..120), ..EAGER },
        _ => Load { kernels: rng.u64(15..100), ..JOB },
    }
}

/// One or two domains, some with a leader, and perhaps an outsider.
fn any_cast(rng: &mut Rng) -> Cast {
    let mut cast = Cast::new();
    for domain in 0..if rng.u8(..4) == 0 { 2 } else { 1 } {
        let name = ["priority", "priority", "priority", "share", "fair"][rng.usize(..5)];
        let member =
            |rank| Part::Member { domain, hints: Hints { policy: Policy::named(name), ..priority(rank) } };
        if name == "priority" {
            cast.push(([IDLE, IDLE, IDLE, RARE, SERVER, JOB][rng.usize(..6)], member(10)));
        }
        cast.extend((0..rng.usize(1..=4 - usize::from(domain) * 2)).map(|_| (any_load(rng), member(0))));
    }
    match rng.u8(..6) {
        0 => cast.push((DESKTOP, Part::Outsider)),
        1 => cast.push((any_load(rng), Part::Outsider)),
        _ => {}
    }
    cast
}

fn takes_turns_beside_outsiders(cast: &Cast) -> bool {
    let shares =
        |part: &Part| matches!(part, Part::Member { hints, .. } if hints.policy != Policy::named("priority"));
    cast.iter().any(|(_, part)| shares(part))
        && cast.iter().any(|(_, part)| !matches!(part, Part::Member { domain: 0, .. }))
}

fn has_somebody_busy_above(part: Part, cast: &Cast) -> bool {
    let Part::Member { domain, hints } = part else { return false };
    cast.iter().any(|(load, other)| {
        matches!(other, Part::Member { domain: same, hints: above } if *same == domain && above.priority > hints.priority)
            && ![IDLE, RARE].contains(load)
    })
}

/// What the rule leaves a program at least, and whether it has got that.
fn keeps_the_rule((load, part): (Load, Part), got: Outcome, none: Outcome, busy: usize) -> bool {
    let is_short = load.kernel * load.kernels < SHORT && load.spacing == 0;
    if is_short {
        return got.p99 <= (1.5 * none.p99).max(10.0);
    }
    let kept = if matches!(part, Part::Outsider) { 0.8 } else { 0.9 };
    // The hardware's switches take 12% of a device that is shared.
    got.part >= kept * none.part.min(0.88 / busy as f64)
}

#[test]
fn nobody_with_nobody_busy_above_is_worse_off_than_with_no_scheduler() {
    let mut failures = Vec::new();
    let mixes = std::env::var("XSCHED_TEST_MIXES").map_or(100, |mixes| mixes.parse().expect("not a number"));
    for seed in 0..mixes {
        let (cast, level) = (any_cast(&mut Rng::with_seed(seed)), LEVELS[usize::from(seed % 4 == 3)]);
        // Below level 3 nothing shows outsiders, and equals that take turns give them time.
        let level = if takes_turns_beside_outsiders(&cast) { Level::Interrupt } else { level };
        let [got, none] =
            [&cast, &unscheduled(&cast)].map(|cast| play(cast, level, SECOND, 5 * SECOND, seed));
        let busy = cast.iter().filter(|(load, _)| *load != IDLE).count();
        for (index, program) in cast.iter().enumerate() {
            if !has_somebody_busy_above(program.1, &cast)
                && !keeps_the_rule(*program, got[index], none[index], busy)
            {
                let rows: Vec<_> =
                    (0..cast.len()).map(|row| describe(cast[row], got[row], none[row])).collect();
                failures.push(format!("seed {seed}, {level:?}, program {index}:\n{}", rows.join("\n")));
                break;
            }
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

fn describe((load, part): (Load, Part), got: Outcome, none: Outcome) -> String {
    let who = match part {
        Part::Member { domain, hints } => {
            format!("{} at {} in domain {domain}", hints.policy.unwrap_or_default().name(), hints.priority)
        }
        _ => "outsider".into(),
    };
    let Load { kernel, kernels, pause, spacing, .. } = load;
    format!("  {who}, {kernels} x {kernel} us, {spacing} apart, pause {pause}: {got:?}, not {none:?}")
}
