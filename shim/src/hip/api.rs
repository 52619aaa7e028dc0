//! HIP's part of the C API.
#![allow(non_snake_case, reason = "the names are XSched's")]

use super::registry::Hip;
use crate::api::{Place, XResult, call};
use crate::streams::{Stream, api};

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn HipQueueCreate(out: Place<u64>, stream: Stream) -> XResult {
    // SAFETY: the program vouches for the stream.
    call("HipQueueCreate", || unsafe { api::create::<Hip>(out, stream, true) })
}
