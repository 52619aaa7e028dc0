//! The `XHint*` functions. A value out of range is no error, as in XSched.

use std::ops::RangeInclusive;
use std::sync::atomic::AtomicI32;
use std::sync::atomic::Ordering::SeqCst;

use sched_core::clock::{DAY, MICROSECOND, Nanos};
use sched_core::model::{Hints, NEVER_RUNS, Policy, QueueHint, TIMESLICES};
use sched_core::table::SLOTS;
use sched_core::{Scheduler, warn_once};

use super::outcome::{Failure, Handle, Place, XResult, call};
use super::wrapper::Wrapper;

const APP_MANAGED: i32 = 1;
const LOCAL: i32 = 2;
const GLOBAL: i32 = 3;
const NO_DEADLINE: i64 = -1;
const UNLIMITED: i64 = -1;

/// Says, once for each use of this, when the value has to be brought into its range.
macro_rules! within {
    ($what:literal, $value:expr, $range:expr) => {{
        let (given, range): (_, RangeInclusive<_>) = ($value, $range);
        let taken = given.clamp(*range.start(), *range.end());
        if taken != given {
            Scheduler::get_or_start();
            warn_once!("{} of {given} is outside {} to {}; using {taken}", $what, range.start(), range.end());
        }
        taken
    }};
}

fn hint(handle: Handle, hint: impl FnOnce() -> QueueHint) -> Result<(), Failure> {
    Wrapper::find(handle)?.change(|queue| queue.hint(hint()))
}

fn hint_process(change: impl FnOnce(&mut Hints)) -> Result<(), Failure> {
    Scheduler::get_or_start().change_hints(change);
    Ok(())
}

fn rank(priority: i32) -> i32 {
    within!("a priority", priority, -255..=255)
}

/// Zero would mean that there is none.
fn span(micros: i64) -> Nanos {
    (micros.max(0).cast_unsigned().saturating_mul(MICROSECOND)).clamp(1, DAY)
}

#[unsafe(no_mangle)]
extern "C-unwind" fn XHintSetScheduler(kind: i32, policy: i32) -> XResult {
    static CHOSEN: AtomicI32 = AtomicI32::new(0);
    call("XHintSetScheduler", || {
        let (scheduler, named) =
            (Scheduler::get_or_start(), u8::try_from(policy).ok().and_then(Policy::from_number));
        let is_local = match CHOSEN.load(SeqCst) {
            0 => !scheduler.settings().is_shared && scheduler.settings().policy.is_some(),
            chosen => chosen == LOCAL,
        };
        if !(APP_MANAGED..=GLOBAL).contains(&kind) {
            return XResult::INVALID_VALUE.because(format_args!("{kind} is not a type of scheduler"));
        } else if kind == LOCAL && is_local && named.is_none() {
            return XResult::INVALID_VALUE.because(format_args!("{policy} is not a policy"));
        }
        CHOSEN.store(kind, SeqCst);
        scheduler.choose(kind == GLOBAL, named);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C-unwind" fn XHintPriority(handle: Handle, priority: i32) -> XResult {
    let priority = || QueueHint::Priority(if priority == NEVER_RUNS { priority } else { rank(priority) });
    call("XHintPriority", || hint(handle, priority))
}

#[unsafe(no_mangle)]
extern "C-unwind" fn XHintUtilization(handle: Handle, share: i32) -> XResult {
    call("XHintUtilization", || {
        Wrapper::find(handle)?;
        let Some(share) = u8::try_from(share).ok().filter(|share| *share <= 100) else {
            warn_once!("ignoring a utilization of {share}, which is outside 0 to 100");
            return Ok(());
        };
        hint(handle, || QueueHint::Share(share)).map(|()| Scheduler::get_or_start().note_queue_share(share))
    })
}

#[unsafe(no_mangle)]
extern "C-unwind" fn XHintTimeslice(micros: i64) -> XResult {
    call("XHintTimeslice", || {
        let [least, most] =
            [TIMESLICES.start(), TIMESLICES.end()].map(|nanos| (nanos / MICROSECOND).cast_signed());
        let micros = within!("a timeslice", if micros == UNLIMITED { most } else { micros }, least..=most);
        hint_process(|hints| hints.timeslice = span(micros))
    })
}

#[unsafe(no_mangle)]
extern "C-unwind" fn XHintLaxity(handle: Handle, micros: i64, lax: i32, critical: i32) -> XResult {
    let laxity = || QueueHint::Laxity(span(micros), [lax, critical].map(|priority| rank(priority) as i16));
    call("XHintLaxity", || hint(handle, laxity))
}

#[unsafe(no_mangle)]
extern "C-unwind" fn XHintDeadline(handle: Handle, micros: i64) -> XResult {
    let deadline = || match micros {
        NO_DEADLINE => 0,
        _ => span(within!("a deadline", micros, 0..=(DAY / MICROSECOND).cast_signed())),
    };
    call("XHintDeadline", || hint(handle, || QueueHint::Deadline(deadline())))
}

#[unsafe(no_mangle)]
extern "C-unwind" fn XHintKDeadline(k: usize) -> XResult {
    call("XHintKDeadline", || {
        hint_process(|hints| match k {
            0 => warn_once!("ignoring a k of 0: XHintKDeadline takes 1 or more"),
            _ => hints.k = k.min(SLOTS) as u16,
        })
    })
}

#[unsafe(no_mangle)]
extern "C-unwind" fn XIsPreloaded(out: Place<i32>) -> XResult {
    call("XIsPreloaded", || out.fill(|| Ok(crate::interpose::thin::is_in_front().into())))
}
