//! The bodies of the C API's constructors for streams.

use sched_core::backend::Error;
use sched_core::process::Inside;
use sched_core::settings::Settings;
use sched_core::{XQueue, contain};
use std::sync::Arc;

use super::calls::Real;
use super::{Answer, Handles, PER_THREAD, Primitives, Registry, Stream};
use crate::api::{self, Failure, Place, Platform, XResult};
use crate::interpose::Site;

/// `null` is the answer to the null stream, and so to the other names of default streams.
pub const fn platform<A: Primitives>(name: &'static str, library: &'static str, null: XResult) -> Platform {
    unsafe fn synchronize<A: Primitives>(stream: Stream) -> Result<(), Error> {
        // SAFETY: the caller vouches for the stream.
        unsafe { A::at(Platform::SITE).ok_or(Error::Unsupported)?.synchronize(stream) }
    }
    Platform { name, library, null, synchronize: synchronize::<A>, reference: None }
}

/// # Safety
/// `stream` must stay alive for the whole call.
unsafe fn find<A: Primitives>(site: Site, stream: Stream) -> Option<Arc<XQueue>> {
    let registry = Registry::<A>::at(site)?;
    // SAFETY: the caller's promise.
    Some(unsafe { registry.learn(registry.key(site, stream)?) }?.0)
}

/// # Safety
/// `stream` must be a stream or name a default one.
pub unsafe fn create<A: Primitives>(out: Place<u64>, stream: Stream, waits: bool) -> Result<(), Failure> {
    if (1..=PER_THREAD).contains(&stream) {
        return A::platform().null.because("a default stream has no HwQueue");
    }
    // SAFETY: the caller's promise.
    api::create(A::platform(), out, stream, waits, || unsafe { find::<A>(Platform::SITE, stream) })
}

/// A hooked call that makes a stream, and writes it to `stream`.
pub unsafe fn create_stream<S: Answer>(site: Site, stream: *mut Stream, real: Real<S>) -> S {
    let is_of_interest = Settings::is_auto() || S::Api::DEFAULT_QUERY_IS_BARRIER;
    let Some(registry) = is_of_interest.then(|| Registry::<S::Api>::at(site)).flatten() else {
        return real();
    };
    let inside = Inside::enter();
    let status = real();
    if status == S::SUCCESS {
        // SAFETY: the driver has just made the stream, and written it there.
        contain(|| unsafe {
            let stream = stream.read_unaligned();
            registry.note_stream(stream);
            if Settings::is_auto() && inside.is_some() {
                api::note_created(S::Api::platform(), stream, || find::<S::Api>(site, stream));
            }
        });
    }
    status
}
