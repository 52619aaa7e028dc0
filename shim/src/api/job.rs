//! The functions for the process and for its job, which do what the command does. A value out of range is an error.

use std::ffi::{CStr, OsStr, c_char};
use std::ops::RangeInclusive;
use std::os::unix::ffi::OsStrExt;

use sched_core::clock::{DAY, MICROSECOND};
use sched_core::model::{Allowance, Hints, LONGEST_NAME, NEVER_RUNS, Request, Size};
use sched_core::{Device, MemoryState, Scheduler, settings};

use super::outcome::{Failure, Place, XResult, call};

const NO_DEADLINE: i64 = -1;

fn within(what: &str, value: impl Into<i64>, range: RangeInclusive<i64>) -> Result<i64, Failure> {
    let (value, least, most) = (value.into(), range.start(), range.end());
    if !range.contains(&value) {
        return XResult::INVALID_VALUE
            .because(format_args!("the {what} is {value}; give one from {least} to {most}"));
    }
    Ok(value)
}

fn ask(request: impl FnOnce(&Scheduler) -> Result<(), String>) -> Result<(), Failure> {
    request(Scheduler::get_or_start()).or_else(|why| XResult::NOT_ALLOWED.because(why))
}

fn tell<T>(out: Place<T>, value: impl FnOnce(Hints) -> T) -> Result<(), Failure> {
    out.fill(|| Ok(value(Scheduler::get_or_start().hints())))
}

/// The program's room for a text. It vouches for so many bytes at a pointer that is not null.
struct Buffer(*mut c_char, usize);

impl Buffer {
    fn fill(self, text: &str) -> Result<(), Failure> {
        let (Self(start, size), bytes) = (self, [text.as_bytes(), b"\0"].concat());
        if start.is_null() {
            return XResult::INVALID_VALUE.because("the pointer for the result is null");
        } else if size < bytes.len() {
            return XResult::INVALID_VALUE
                .because(format_args!("it needs {} bytes, and has {size}", bytes.len()));
        }
        // SAFETY: the header demands `size` bytes at `start`, and these are no more.
        unsafe { start.copy_from_nonoverlapping(bytes.as_ptr().cast(), bytes.len()) };
        Ok(())
    }
}

#[unsafe(no_mangle)]
extern "C-unwind" fn XSetProcessPriority(priority: i32) -> XResult {
    call("XSetProcessPriority", || {
        let priority = Some(within("priority", priority, NEVER_RUNS.into()..=255)? as i32);
        ask(|scheduler| scheduler.steer_process(&Request { priority, ..Request::default() }))
    })
}

#[unsafe(no_mangle)]
extern "C-unwind" fn XGetProcessPriority(out: Place<i32>) -> XResult {
    call("XGetProcessPriority", || tell(out, |hints| hints.priority))
}

/// For the Python package, which keeps a priority until the work that was queued under it has ended. Never waits.
#[unsafe(no_mangle)]
extern "C-unwind" fn xsched_has_work(out: Place<i32>) -> XResult {
    let has_work = || Scheduler::get().is_some_and(|scheduler| scheduler.devices().any(Device::has_work));
    call("xsched_has_work", || out.fill(|| Ok(has_work().into())))
}

#[unsafe(no_mangle)]
extern "C-unwind" fn XSetProcessDeadline(micros: i64) -> XResult {
    call("XSetProcessDeadline", || {
        let deadline = Some(match micros {
            NO_DEADLINE => 0,
            _ => {
                within("deadline", micros, 1..=(DAY / MICROSECOND).cast_signed())?.cast_unsigned()
                    * MICROSECOND
            }
        });
        ask(|scheduler| scheduler.steer_process(&Request { deadline, ..Request::default() }))
    })
}

#[unsafe(no_mangle)]
extern "C-unwind" fn XGetProcessDeadline(out: Place<i64>) -> XResult {
    let micros = |hints: Hints| match hints.deadline {
        0 => NO_DEADLINE,
        nanos => nanos.div_ceil(MICROSECOND).cast_signed(),
    };
    call("XGetProcessDeadline", || tell(out, micros))
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn XSetProcessLatency(target: *const c_char) -> XResult {
    call("XSetProcessLatency", || {
        // SAFETY: the header demands a C string.
        let latency = Some(unsafe { read_setting(target, settings::latency) }?);
        ask(|scheduler| scheduler.steer_process(&Request { latency, ..Request::default() }))
    })
}

#[unsafe(no_mangle)]
extern "C-unwind" fn XGetProcessLatency(out: *mut c_char, size: usize) -> XResult {
    call("XGetProcessLatency", || {
        Buffer(out, size).fill(&Scheduler::get_or_start().hints().latency.to_string())
    })
}

#[unsafe(no_mangle)]
extern "C-unwind" fn XSetJobShare(share: i32) -> XResult {
    call("XSetJobShare", || {
        let share = Some(within("share", share, 0..=100)? as u8);
        ask(|scheduler| scheduler.steer_job(&Request { share, ..Request::default() }))
    })
}

#[unsafe(no_mangle)]
extern "C-unwind" fn XGetJobShare(out: Place<i32>) -> XResult {
    call("XGetJobShare", || tell(out, |hints| hints.share.into()))
}

#[unsafe(no_mangle)]
extern "C-unwind" fn XSetJobCap(percent: i32) -> XResult {
    call("XSetJobCap", || {
        let cap = Some(within("cap", percent, 1..=100)? as u8);
        ask(|scheduler| scheduler.steer_job(&Request { cap, ..Request::default() }))
    })
}

#[unsafe(no_mangle)]
extern "C-unwind" fn XGetJobCap(out: Place<i32>) -> XResult {
    call("XGetJobCap", || tell(out, |hints| hints.cap.into()))
}

/// # Safety
/// `text` must be null or a C string.
unsafe fn read_setting<T>(text: *const c_char, parse: fn(&OsStr) -> Result<T, String>) -> Result<T, Failure> {
    // SAFETY: the caller's promise.
    let text = if text.is_null() { c"" } else { unsafe { CStr::from_ptr(text) } };
    parse(OsStr::from_bytes(text.to_bytes().trim_ascii()))
        .or_else(|valid| XResult::INVALID_VALUE.because(format_args!("give {valid}")))
}

/// Gives the least of `sizes`, exactly and as the setters take it. Of bytes and a percentage, it gives the first.
fn tell_size(
    out: Buffer,
    none: Size,
    sizes: impl FnOnce(Allowance) -> [Option<Size>; 4],
) -> Result<(), Failure> {
    let least = Size::least(sizes(Scheduler::get_or_start().allowance()));
    out.fill(&match least.filter(|size| *size != none) {
        None => "none".into(),
        Some(Size::Bytes(bytes)) => format!("{bytes}B"),
        Some(part) => part.to_string(),
    })
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn XSetJobMemoryLimit(size: *const c_char) -> XResult {
    call("XSetJobMemoryLimit", || {
        // SAFETY: the header demands a C string.
        let memory = Some(unsafe { read_setting(size, settings::limit) }?);
        ask(|scheduler| scheduler.steer_job(&Request { memory, ..Request::default() }))
    })
}

#[unsafe(no_mangle)]
extern "C-unwind" fn XGetJobMemoryLimit(out: *mut c_char, size: usize) -> XResult {
    let sizes = |it: Allowance| [it.memory, it.max_memory, None, None];
    call("XGetJobMemoryLimit", || tell_size(Buffer(out, size), Size::WHOLE, sizes))
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn XSetJobMemoryReserve(size: *const c_char) -> XResult {
    call("XSetJobMemoryReserve", || {
        // SAFETY: the header demands a C string.
        let reserve = Some(unsafe { read_setting(size, settings::reserve) }?);
        ask(|scheduler| scheduler.steer_job(&Request { reserve, ..Request::default() }))
    })
}

#[unsafe(no_mangle)]
extern "C-unwind" fn XGetJobMemoryReserve(out: *mut c_char, size: usize) -> XResult {
    let sizes =
        |it: Allowance| [it.reserve.or(Some(Size::NOTHING)), it.max_reserve, it.memory, it.max_memory];
    call("XGetJobMemoryReserve", || tell_size(Buffer(out, size), Size::NOTHING, sizes))
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn XGetMemoryUsage(out: *mut [u64; 7], room: usize, count: Place<usize>) -> XResult {
    let fill = || {
        if out.is_null() && room > 0 {
            return XResult::INVALID_VALUE.because("the pointer for the result is null");
        }
        let states = Scheduler::get_or_start().memory();
        for (index, state) in states.iter().enumerate().take(room) {
            let MemoryState { device, total, held, held_by_job, peak, limit, reserve } = *state;
            let usage = [device.0, total, held, held_by_job, peak, limit.unwrap_or(u64::MAX), reserve];
            // SAFETY: the header demands `room` structures at `out`, and these are the fields of one, in their order.
            unsafe { out.add(index).write_unaligned(usage) };
        }
        Ok(states.len())
    };
    call("XGetMemoryUsage", || count.fill(fill))
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn XSetJobName(name: *const c_char) -> XResult {
    call("XSetJobName", || {
        // SAFETY: the header demands a C string.
        let name = (!name.is_null()).then(|| unsafe { CStr::from_ptr(name) }.to_str().map(str::trim_ascii));
        let Some(name) = name.and_then(Result::ok).filter(|name| (1..=LONGEST_NAME).contains(&name.len()))
        else {
            return XResult::INVALID_VALUE
                .because(format_args!("give a name of 1 to {LONGEST_NAME} bytes of UTF-8"));
        };
        Scheduler::get_or_start().rename_job(name);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C-unwind" fn XGetJobName(out: *mut c_char, size: usize) -> XResult {
    call("XGetJobName", || {
        // `XSCHED_NAME` may be longer.
        let name = Scheduler::get_or_start().job().name;
        let end = (0..=LONGEST_NAME).rfind(|end| name.is_char_boundary(*end)).unwrap_or(0);
        Buffer(out, size).fill(&name[..end])
    })
}

#[unsafe(no_mangle)]
extern "C-unwind" fn XGetJobId(out: *mut c_char, size: usize) -> XResult {
    call("XGetJobId", || Buffer(out, size).fill(&Scheduler::get_or_start().job().id.to_string()))
}

fn pause(paused: bool) -> Result<(), Failure> {
    let request = Request { paused: Some(paused), swapped: (!paused).then_some(false), ..Request::default() };
    ask(|scheduler| scheduler.steer_job(&request))
}

#[unsafe(no_mangle)]
extern "C-unwind" fn XPauseJob() -> XResult {
    call("XPauseJob", || pause(true))
}

#[unsafe(no_mangle)]
extern "C-unwind" fn XResumeJob() -> XResult {
    call("XResumeJob", || pause(false))
}

#[unsafe(no_mangle)]
extern "C-unwind" fn XIsPaused(out: Place<i32>) -> XResult {
    call("XIsPaused", || tell(out, |hints| hints.paused.into()))
}

#[unsafe(no_mangle)]
extern "C-unwind" fn XFocusJob() -> XResult {
    call("XFocusJob", || ask(Scheduler::focus_job))
}
