//! Ascend's part of the C API.
#![allow(non_snake_case, reason = "the names are XSched's")]

use super::registry::Acl;
use crate::api::{Place, XResult, call};
use crate::streams::{Stream, api};

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn AclQueueCreate(out: Place<u64>, stream: Stream) -> XResult {
    // SAFETY: the program vouches for the stream.
    call("AclQueueCreate", || unsafe { api::create::<Acl>(out, stream, false) })
}
