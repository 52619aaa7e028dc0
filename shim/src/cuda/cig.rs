//! Captures into a graphics API's command list, which NVIDIA calls CIG. The driver does not promise to tell of
//! them as it does of captures into a graph, so the streams that are in one are kept here.

use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use sched_core::process::PerProcess;
use sched_core::sync::lock;

use crate::streams::{Handle, PER_THREAD, Stream};

static IS_OPEN: AtomicBool = AtomicBool::new(false);
static MEMBERS: PerProcess<Mutex<Vec<(Member, Member)>>> = PerProcess::new();

/// A stream that is in a capture, or an event that was recorded in one. Each is kept with the capture's first stream.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Member {
    Stream(Stream),
    StreamOf(libc::pthread_t),
    Event(Handle),
}

impl Member {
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

fn with_members<T>(work: impl FnOnce(&mut Vec<(Member, Member)>) -> T) -> T {
    let mut members = lock(MEMBERS.get_or_init(Mutex::default));
    let result = work(&mut members);
    IS_OPEN.store(!members.is_empty(), SeqCst);
    result
}

pub fn has(member: Member) -> bool {
    is_open() && with_members(|members| members.iter().any(|known| known.0 == member))
}

pub fn begin(origin: Member) {
    with_members(|members| members.push((origin, origin)));
}

pub fn end(origin: Member) {
    with_members(|members| members.retain(|known| known.1 != origin));
}

/// `later` comes after `earlier`, and so is in its capture. An event that is recorded elsewhere leaves its own.
pub fn link(earlier: Member, later: Member) {
    with_members(|members| {
        let origin = members.iter().find(|known| known.0 == earlier).map(|known| known.1);
        members.retain(|known| known.0 != later || !matches!(later, Member::Event(_)));
        members.extend(origin.map(|origin| (later, origin)).filter(|new| !members.contains(new)));
    });
}
