//! CUDA's part of the C API.
#![allow(non_snake_case, reason = "the names are XSched's")]

use super::driver::LIBRARY;
use super::registry::Cuda;
use crate::api::{Place, Platform, XResult, call};
use crate::streams::{Stream, api};

pub static PLATFORM: Platform = api::platform::<Cuda>("CUDA", LIBRARY, XResult::NOT_SUPPORTED);

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn CudaQueueCreate(out: Place<u64>, stream: Stream) -> XResult {
    // SAFETY: the program vouches for the stream.
    call("CudaQueueCreate", || unsafe { api::create::<Cuda>(out, stream, true) })
}

#[unsafe(no_mangle)]
extern "C-unwind" fn CudaQueueGet(out: Place<u64>, stream: Stream) -> XResult {
    call("CudaQueueGet", || crate::api::get(&PLATFORM, out, stream))
}
