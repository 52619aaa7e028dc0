//! A stream as the scheduler sees it. A marker is an event, and a gate is a wait on a word of memory.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU32};

use sched_core::backend::{Error, HwQueue, Marker, Traits};

use super::switch::{OPEN, Switch};
use super::{Context, Handle, PER_THREAD, Primitives, Stream};

pub struct Queue<A: Primitives> {
    pub context: Arc<Context<A>>,
    pub stream: Stream,
    pub own: A::PerQueue,
    switch: Switch,
    pub(super) is_destroyed: AtomicBool,
    /// How often the driver has thrown its work away, and with it the events that were to follow.
    discards: Arc<AtomicU32>,
}

impl<A: Primitives> Queue<A> {
    pub(super) fn new(context: Arc<Context<A>>, stream: Stream) -> Self {
        let (own, is_destroyed, discards) = Default::default();
        Self { switch: context.switches.take(), context, stream, own, is_destroyed, discards }
    }

    pub fn api(&self) -> &'static A {
        &self.context.registry.api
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
        self.context.has_ended().is_none() && !self.is_destroyed.load(SeqCst)
    }

    pub(super) fn precedes_default(&self) -> bool {
        let api = self.api();
        // SAFETY: neither the stream nor its context goes during a question.
        let question = || self.is_alive() && api.quietly(|| unsafe { api.precedes_default(self.stream) });
        self.context.registry.ask(question)
    }

    /// Says that what was marked so far will never run.
    pub fn note_discard(&self) {
        self.discards.fetch_add(1, SeqCst);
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
        unsafe { self.outside_capture(|| api.relaxed(|| api.synchronize(self.stream))) }
    }

    fn with_context(&self, launch: &mut dyn FnMut()) {
        if self.is_alive() {
            // SAFETY: the deferred commands are awaited before the context is destroyed.
            unsafe { self.api().within(self.context.handle, launch) };
        }
    }

    fn traits(&self) -> Traits {
        // No other thread can name a thread's own default stream.
        Traits { gating: A::GATING, lanes: None, watchable: self.stream != PER_THREAD }
    }

    fn mark(&self) -> Result<Arc<dyn Marker>, Error> {
        let (context, discards) = (self.context.clone(), self.discards.clone());
        // SAFETY: this thread is in a call of the program's on the stream, or in a deferred one, which is awaited
        // before the stream is destroyed.
        unsafe {
            self.outside_capture(|| {
                let handle = context.take_event().ok_or(Error::Unsupported)?;
                let event = Event { context, handle, discards_before: discards.load(SeqCst), discards };
                self.api().record(handle, self.stream).map(|()| Arc::new(event) as _)
            })
        }
    }

    fn drained(&self) -> Option<bool> {
        let (registry, api) = (self.context.registry, self.api());
        registry.ask(|| {
            let ended = self.context.has_ended().or(self.is_destroyed.load(SeqCst).then_some(true));
            // Any stream may join a capture at any moment, and a query would then ruin it.
            if ended.is_some() || self.stream == PER_THREAD || registry.is_capturing() {
                return ended;
            }
            // SAFETY: neither the stream nor its context goes during a question.
            unsafe { self.outside_capture(|| Ok(api.relaxed(|| api.is_drained(self.stream)))) }.ok().flatten()
        })
    }

    fn insert_gate(&self) -> Result<(), Error> {
        let api = self.api();
        // SAFETY: as in `mark`.
        unsafe {
            self.outside_capture(|| {
                let word = self.switch.on_device(|| api.relaxed(|| api.create_words(self.context.device)));
                api.wait_for_word(self.stream, word.ok_or(Error::Unsupported)?, OPEN)
            })
        }
    }

    fn set_gates(&self, open: bool) -> Result<(), Error> {
        self.switch.set(open);
        Ok(())
    }
}

struct Event<A: Primitives> {
    context: Arc<Context<A>>,
    handle: Handle,
    discards: Arc<AtomicU32>,
    discards_before: u32,
}

impl<A: Primitives> Marker for Event<A> {
    fn is_done(&self) -> bool {
        let (context, api) = (&self.context, &self.context.registry.api);
        // SAFETY: the event lives as long as its context, which does not go during a question.
        let query =
            || api.quietly(|| api.relaxed(|| unsafe { api.has_happened(self.handle, context.handle) }));
        self.discards.load(SeqCst) != self.discards_before
            || context.registry.ask(|| context.has_ended().unwrap_or_else(query))
    }
}

impl<A: Primitives> Drop for Event<A> {
    fn drop(&mut self) {
        self.context.return_event(self.handle);
    }
}
