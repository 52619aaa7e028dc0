//! CUDA's part of the C API.
#![allow(non_snake_case, reason = "the names are XSched's")]

use super::registry::Cuda;
use crate::api::{Place, XResult, call};
use crate::streams::{Stream, api};

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn CudaQueueCreate(out: Place<u64>, stream: Stream) -> XResult {
    // SAFETY: the program vouches for the stream.
    call("CudaQueueCreate", || unsafe { api::create::<Cuda>(out, stream, true) })
}

#[unsafe(no_mangle)]
extern "C-unwind" fn CudaQueueGet(out: Place<u64>, stream: Stream) -> XResult {
    call("CudaQueueGet", || crate::api::get(api::platform::<Cuda>(), out, stream))
}
