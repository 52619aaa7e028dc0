//! How a function of the API ends: with a code, and a message for the thread.

use std::cell::RefCell;
use std::ffi::{CString, c_char};
use std::fmt::{self, Display};

use sched_core::backend::Error;
use sched_core::contain;

/// The program's name for an HwQueue, an XQueue or an HwCommand.
pub type Handle = u64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub struct XResult(pub u32);

impl XResult {
    pub const SUCCESS: Self = Self(0);
    pub const HARDWARE: Self = Self(1);
    pub const INVALID_VALUE: Self = Self(2);
    pub const NOT_FOUND: Self = Self(3);
    pub const NOT_ALLOWED: Self = Self(4);
    pub const NOT_SUPPORTED: Self = Self(5);
    pub const UNKNOWN: Self = Self(999);

    pub fn because<T>(self, why: impl Display) -> Result<T, Failure> {
        Err(Failure(self, why.to_string()))
    }
}

#[derive(Clone)]
pub struct Failure(XResult, String);

impl Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.1)
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self(XResult::HARDWARE, error.to_string())
    }
}

/// An out-parameter. The program vouches for one that is not null.
#[repr(transparent)]
pub struct Place<T>(*mut T);

impl<T> Place<T> {
    /// Checks the pointer first, so that nothing is made in vain.
    pub fn fill(self, value: impl FnOnce() -> Result<T, Failure>) -> Result<(), Failure> {
        if self.0.is_null() {
            return XResult::INVALID_VALUE.because("the pointer for the result is null");
        }
        // SAFETY: a `Place` is only ever an argument from C, where the headers demand room for a `T`.
        value().map(|value| unsafe { self.0.write_unaligned(value) })
    }
}

thread_local!(static LAST_ERROR: RefCell<Option<CString>> = const { RefCell::new(None) });

/// The body of the function `name`.
pub fn call(name: &str, body: impl FnOnce() -> Result<(), Failure>) -> XResult {
    contain(|| conclude(name, attempt(body))).unwrap_or(XResult::UNKNOWN)
}

/// A part of a function. What the program's own thread is to run, and may be cancelled in, lies between two parts.
pub(super) fn attempt<T>(part: impl FnOnce() -> Result<T, Failure>) -> Result<T, Failure> {
    contain(part).unwrap_or_else(|| XResult::UNKNOWN.because("xsched has a bug"))
}

fn conclude(name: &str, outcome: Result<(), Failure>) -> XResult {
    let message =
        outcome.as_ref().err().and_then(|Failure(_, why)| CString::new(format!("{name}: {why}")).ok());
    let _ = LAST_ERROR.try_with(|last| last.replace(message));
    outcome.map_or_else(|Failure(code, _)| code, |()| XResult::SUCCESS)
}

#[unsafe(no_mangle)]
extern "C-unwind" fn XGetLastError() -> *const c_char {
    let last = LAST_ERROR.try_with(|last| last.borrow().as_ref().map(|message| message.as_ptr()));
    last.ok().flatten().unwrap_or(c"".as_ptr())
}
