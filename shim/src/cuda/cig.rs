//! Captures into a graphics API's command list, which NVIDIA calls CIG. The driver does not promise to tell of
//! them as it does of captures into a graph, so the streams that are in one are kept here.

use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use sched_core::os::PerProcess;
use sched_core::sync::lock;

use crate::streams::{Handle, PER_THREAD, Stream};

static IS_OPEN: AtomicBool = AtomicBool::new(false);
static CAPTURED: PerProcess<Mutex<Vec<(Captured, Captured)>>> = PerProcess::new();

/// A stream that is in a capture, or an event that was recorded in one. Each is kept with the capture's first stream.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Captured {
    Stream(Stream),
    StreamOf(libc::pthread_t),
    Event(Handle),
}

impl Captured {
    pub fn stream(stream: Stream) -> Self {
        if stream == PER_THREAD {
            // SAFETY: it has no preconditions.
            Self::StreamOf(unsafe { libc::pthread_self() })
        } else {
            Self::Stream(stream)
        }
    }
}

#[inline]
pub fn is_open() -> bool {
    IS_OPEN.load(SeqCst)
}

fn with_all<T>(work: impl FnOnce(&mut Vec<(Captured, Captured)>) -> T) -> T {
    let mut all = lock(CAPTURED.get_or_init(Mutex::default));
    let result = work(&mut all);
    IS_OPEN.store(!all.is_empty(), SeqCst);
    result
}

pub fn has(captured: Captured) -> bool {
    is_open() && with_all(|all| all.iter().any(|known| known.0 == captured))
}

pub fn begin(origin: Captured) {
    with_all(|all| all.push((origin, origin)));
}

pub fn end(origin: Captured) {
    with_all(|all| all.retain(|known| known.1 != origin));
}

/// `later` comes after `earlier`, and so is in its capture. An event that is recorded elsewhere leaves its own.
pub fn link(earlier: Captured, later: Captured) {
    with_all(|all| {
        let origin = all.iter().find(|known| known.0 == earlier).map(|known| known.1);
        all.retain(|known| known.0 != later || !matches!(later, Captured::Event(_)));
        all.extend(origin.map(|origin| (later, origin)).filter(|new| !all.contains(new)));
    });
}
