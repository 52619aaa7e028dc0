//! ACL's error codes.

use std::cell::Cell;

use standin_device::status::Error;

pub struct Code(i32);

pub const WRONG_CONTEXT: Code = Code(107_003);
pub const STREAM_TIMEOUT: Code = Code(507_046);
pub const EVENT_TIMEOUT: Code = Code(507_047);

pub type Result<T = ()> = std::result::Result<T, Code>;

impl From<Error> for Code {
    fn from(error: Error) -> Self {
        Self(match error {
            Error::NoDevice | Error::InvalidDevice => 107_001,
            Error::NotInitialized | Error::InvalidContext | Error::ContextIsDestroyed => 107_002,
            Error::CaptureIsolation => 107_024,
            Error::CapturedEvent => 107_028,
            Error::IllegalState => 107_029,
            Error::CaptureUnsupported => 107_030,
            Error::CaptureImplicit => 107_031,
            Error::CaptureUnmatched => 107_036,
            Error::CaptureWrongThread => 107_038,
            Error::NotSupported => 207_000,
            Error::OutOfMemory => 207_001,
            Error::NotReady => 507_006,
            Error::CaptureInvalidated => 507_903,
            _ => 107_000,
        })
    }
}

thread_local! {
    static LAST_ERROR: Cell<i32> = const { Cell::new(0) };
}

/// Runs a function's body. A failure stays the thread's last error until it is fetched.
pub fn call(body: impl FnOnce() -> Result) -> i32 {
    body().map_or_else(
        |Code(code)| {
            LAST_ERROR.set(code);
            code
        },
        |()| 0,
    )
}

#[unsafe(no_mangle)]
extern "C" fn aclrtGetLastError(_level: u32) -> i32 {
    LAST_ERROR.take()
}

#[unsafe(no_mangle)]
extern "C" fn aclrtPeekAtLastError(_level: u32) -> i32 {
    LAST_ERROR.get()
}
