//! The bodies of the C API's constructors for streams.

use sched_core::backend::Error;
use sched_core::os::Inside;
use sched_core::settings::Settings;
use sched_core::{XQueue, contain};
use std::sync::Arc;

use super::driver::{PER_THREAD, Primitives, Stream};
use super::enter::Real;
use super::registry::{Backend, Hooked, Registry};
use crate::api::{self, Failure, Place, Platform};
use crate::interpose::Site;

pub fn platform<A: Backend>() -> &'static Platform {
    unsafe fn synchronize<A: Backend>(stream: Stream) -> Result<(), Error> {
        // SAFETY: the caller vouches for the stream.
        unsafe { A::at(Platform::SITE).ok_or(Error::Unsupported)?.synchronize(stream) }
    }
    const {
        &Platform {
            name: A::NAME,
            library: A::LIBRARY,
            null: A::NULL_STREAM,
            synchronize: synchronize::<A>,
            reference: None,
        }
    }
}

/// # Safety
/// `stream` must stay alive for the whole call.
unsafe fn find<A: Backend>(site: Site, stream: Stream) -> Option<Arc<XQueue>> {
    let registry = Registry::<A>::at(site)?;
    // SAFETY: the caller's promise.
    Some(unsafe { registry.learn(registry.key(site, stream)?) }?.0)
}

/// # Safety
/// `stream` must be a stream or name a default one.
pub unsafe fn create<A: Backend>(out: Place<u64>, stream: Stream, waits: bool) -> Result<(), Failure> {
    if (1..=PER_THREAD).contains(&stream) {
        return A::NULL_STREAM.because("a default stream has no HwQueue");
    }
    // SAFETY: the caller's promise.
    api::create(platform::<A>(), out, stream, waits, || unsafe { find::<A>(Platform::SITE, stream) })
}

/// A hooked call that makes a stream, and writes it to `stream`.
pub unsafe fn create_stream<S: Hooked>(site: Site, stream: *mut Stream, real: Real<S>) -> S {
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
                api::note_created(platform::<S::Api>(), stream, || find::<S::Api>(site, stream));
            }
        });
    }
    status
}
