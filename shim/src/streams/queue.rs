//! A stream as the scheduler sees it. A marker is an event, and a gate is a wait on a word of memory.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU32};

use sched_core::backend::{Error, HwQueue, Marker, Traits};
use sched_core::os::interruptibly;

use super::context::Context;
use super::driver::{Handle, Primitives, Stream};
use super::switch::{OPEN, Switch};

pub struct Queue<A: Primitives> {
    pub context: Arc<Context<A>>,
    pub stream: Stream,
    pub own: A::PerQueue,
    switch: Switch,
    pub(super) state: Arc<State>,
}

/// What a stream's events need to know of it, even when it has gone.
#[derive(Default)]
pub(super) struct State {
    /// Set before the driver begins to destroy it.
    pub is_destroyed: AtomicBool,
    /// Set once the driver has destroyed it, or its thread has ended.
    is_abandoned: AtomicBool,
    is_closed: AtomicBool,
    /// How often the driver has thrown its work away, and with it the events that were to follow.
    discards: AtomicU32,
}

impl<A: Primitives> Queue<A> {
    pub(super) fn new(context: Arc<Context<A>>, stream: Stream) -> Self {
        let (own, state) = Default::default();
        Self { switch: context.switches.take(), context, stream, own, state }
    }

    pub fn api(&self) -> &'static A {
        self.context.api
    }

    /// Runs `calls` with the stream's context current, unless they would become part of a capture.
    ///
    /// # Safety
    /// The stream and its context must stay alive for the whole call.
    pub unsafe fn outside_capture<T>(&self, calls: impl FnOnce() -> Result<T, Error>) -> Result<T, Error> {
        let api = self.api();
        if !self.is_alive() {
            return Err(Error::Driver("a call on a destroyed stream", 0));
        }
        // SAFETY: the caller's promise.
        let result = api.quietly(|| unsafe {
            api.within(self.context.handle, || (!api.is_capturing(self.stream)).then(calls))
        });
        result.flatten().unwrap_or(Err(Error::Driver("the query of the stream's capture", 0)))
    }

    fn is_alive(&self) -> bool {
        self.context.has_ended().is_none() && !self.state.is_destroyed.load(SeqCst)
    }

    pub(super) fn precedes_default(&self) -> bool {
        let api = self.api();
        // SAFETY: neither the stream nor its context goes during a query.
        let query = || self.is_alive() && api.quietly(|| unsafe { api.precedes_default(self.stream) });
        self.context.queries.ask(query)
    }

    /// Says that what was marked so far will never run.
    pub fn note_discard(&self) {
        self.state.discards.fetch_add(1, SeqCst);
    }

    /// For a destroyed stream whose events cannot be queried: its work counts as ended once its gates are open.
    pub(super) fn abandon(&self) {
        self.state.is_abandoned.store(true, SeqCst);
    }
}

impl<A: Primitives> HwQueue for Queue<A> {
    fn handle(&self) -> usize {
        self.stream
    }

    fn address(&self) -> u64 {
        self.context.address
    }

    fn synchronize(&self) -> Result<(), Error> {
        let api = self.api();
        if !self.is_alive() {
            return Ok(());
        }
        // SAFETY: the program must not destroy a stream while it waits for it.
        unsafe { self.outside_capture(|| api.relaxed(|| interruptibly(|| api.synchronize(self.stream)))) }
    }

    fn with_context(&self, launch: &mut dyn FnMut()) {
        if self.is_alive() {
            // SAFETY: the deferred commands are awaited before the context is destroyed.
            unsafe { self.api().within(self.context.handle, launch) };
        }
    }

    fn traits(&self) -> Traits {
        Traits { gating: A::GATING, lanes: None, watchable: self.context.queries.may_query(self.stream) }
    }

    fn mark(&self) -> Result<Arc<dyn Marker>, Error> {
        let (context, state) = (self.context.clone(), self.state.clone());
        // SAFETY: this thread is in a call of the program's on the stream, or in a deferred one, which is awaited
        // before the stream is destroyed.
        unsafe {
            self.outside_capture(|| {
                let handle = context.take_event().ok_or(Error::Unsupported)?;
                let event = Event { context, handle, discards_before: state.discards.load(SeqCst), state };
                interruptibly(|| self.api().record(handle, self.stream)).map(|()| Arc::new(event) as _)
            })
        }
    }

    fn drained(&self) -> Option<bool> {
        let (queries, api) = (self.context.queries, self.api());
        queries.ask(|| {
            let ended = self.context.has_ended().or(self.state.is_destroyed.load(SeqCst).then_some(true));
            // Any stream may join a capture at any moment, and a query would then ruin it.
            if ended.is_some() || !queries.may_query(self.stream) || queries.is_capturing() {
                return ended;
            }
            // SAFETY: neither the stream nor its context goes during a query.
            unsafe { self.outside_capture(|| Ok(api.relaxed(|| api.is_drained(self.stream)))) }.ok().flatten()
        })
    }

    fn insert_gate(&self) -> Result<(), Error> {
        let api = self.api();
        // SAFETY: as in `mark`.
        unsafe {
            self.outside_capture(|| {
                let word = self.switch.on_device(|| api.relaxed(|| api.create_words(self.context.device)));
                let word = word.ok_or(Error::Unsupported)?;
                interruptibly(|| api.wait_for_word(self.stream, word, OPEN))
            })
        }
    }

    fn set_gates(&self, open: bool) -> Result<(), Error> {
        self.state.is_closed.store(!open, SeqCst);
        self.switch.set(open);
        Ok(())
    }
}

struct Event<A: Primitives> {
    context: Arc<Context<A>>,
    handle: Handle,
    state: Arc<State>,
    discards_before: u32,
}

impl<A: Primitives> Event<A> {
    /// `Some` if the driver must not be asked. It says whether we take the event's work to have ended.
    fn presumed(&self) -> Option<bool> {
        let State { is_destroyed, is_abandoned, is_closed, .. } = &*self.state;
        let is_unsafe = || {
            (A::EVENTS_TOUCH_STREAMS && is_destroyed.load(SeqCst))
                || (A::EVENTS_RUIN_CAPTURES && self.context.queries.is_capturing())
        };
        let has_run = || is_abandoned.load(SeqCst) && !is_closed.load(SeqCst);
        self.context.has_ended().or_else(|| is_unsafe().then(has_run))
    }
}

impl<A: Primitives> Marker for Event<A> {
    fn is_done(&self) -> bool {
        let (context, api) = (&self.context, self.context.api);
        // SAFETY: the event lives as long as its context, which does not go during a query.
        let query =
            || api.quietly(|| api.relaxed(|| unsafe { api.has_happened(self.handle, context.handle) }));
        self.state.discards.load(SeqCst) != self.discards_before
            || context.queries.ask(|| self.presumed().unwrap_or_else(query))
    }
}

impl<A: Primitives> Drop for Event<A> {
    fn drop(&mut self) {
        self.context.return_event(self.handle);
    }
}
