//! From a stream's handle to its XQueue. Streams and contexts are learned at their first command, so it
//! does not matter who made them, and forgotten when they are destroyed.

use std::collections::HashSet;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::{Arc, Mutex, Weak};

use dashmap::DashMap;
use sched_core::os::PerProcess;
use sched_core::sync::lock;
use sched_core::{Exemption, XQueue, contain};

use super::context::Context;
use super::driver::{Answer, Handle, Key, PER_THREAD, Primitives, Stream};
use super::queries::Queries;
use super::queue::Queue;
use super::recent::{self, Version};
use crate::interpose::Site;
use crate::start;

const SHARDS: usize = 16;
const MOST_THREADS: usize = 512;

/// An API with streams.
pub trait Backend: Primitives {
    /// Where it keeps its registry.
    fn registry() -> &'static PerProcess<Option<Registry<Self>>>;
}

/// The status code of a hooked call, by which the shared handlers know their back end.
pub trait Hooked: Answer {
    type Api: Backend;
}

pub type Known<A> = (Arc<XQueue>, Arc<Queue<A>>);
/// The contexts that a call may destroy, and what keeps their units from being held meanwhile.
type Destroying<A> = Vec<(Arc<Context<A>>, Exemption)>;

pub struct Registry<A: Primitives> {
    pub api: A,
    pub(super) queries: Queries,
    streams: DashMap<Key, Known<A>>,
    contexts: DashMap<Handle, Arc<Context<A>>>,
    /// The queue in which each event was last recorded. A stale entry is replaced when its handle is used again.
    pub(super) recorders: DashMap<Handle, Weak<XQueue>>,
    /// The streams on which captures began.
    origins: Mutex<HashSet<Key>>,
    /// Changes whenever a key may come to mean something else.
    epoch: AtomicU64,
}

impl<A: Backend> Registry<A> {
    /// `None` if xsched is switched off.
    #[inline(always)]
    pub fn at(site: Site) -> Option<&'static Self> {
        start::registry(A::registry(), move || A::at(site), Self::new)
    }

    fn new(api: A) -> Self {
        let (queries, origins, epoch) = Default::default();
        let (streams, contexts) = (DashMap::with_shard_amount(SHARDS), DashMap::with_shard_amount(2));
        let recorders = DashMap::with_shard_amount(2);
        Self { api, queries, streams, contexts, recorders, origins, epoch }
    }

    /// To be called before a stream gets its first command.
    ///
    /// # Safety
    /// The stream must stay alive for the whole call.
    pub(super) unsafe fn note_stream(&self, stream: Stream) {
        // SAFETY: the caller's promise.
        let precedes_default = || self.api.quietly(|| unsafe { self.api.precedes_default(stream) });
        if A::DEFAULT_QUERY_IS_BARRIER
            && !self.queries.avoids_default()
            && (stream == PER_THREAD || (stream > PER_THREAD && precedes_default()))
        {
            self.queries.avoid_default();
        }
    }

    /// `None` for a default stream when no context is current.
    #[inline(always)]
    pub fn key(&self, site: Site, stream: Stream) -> Option<Key> {
        let stream = A::named(site, stream);
        let context = if stream > PER_THREAD { 0 } else { self.api.current_context()? };
        // SAFETY: `pthread_self` has no preconditions.
        let thread = if stream == PER_THREAD { unsafe { libc::pthread_self() } } else { 0 };
        Some(Key { stream, context, thread })
    }

    #[inline]
    pub(super) fn version(&self) -> Version {
        (std::ptr::from_ref(self) as usize, self.epoch.load(Relaxed))
    }

    /// The queue for a command; `None` if the command is only captured, or cannot be scheduled.
    ///
    /// # Safety
    /// The key's stream must be the argument of a call that this thread is making.
    pub(super) unsafe fn queue(&'static self, key: Key) -> Option<Known<A>> {
        // SAFETY: the caller's promise.
        unsafe {
            let is_captured =
                self.queries.is_capturing() && self.api.quietly(|| self.api.is_capturing(key.stream));
            (!is_captured).then(|| self.learn(key))?
        }
    }

    pub fn known(&self, key: Key) -> Option<Known<A>> {
        self.streams
            .get(&key)
            .filter(|known| known.1.context.has_ended().is_none())
            .map(|known| known.clone())
    }

    /// Whether a capture is open on any stream.
    pub fn has_capture(&self) -> bool {
        self.queries.is_capturing()
    }

    /// Runs `calls` while no capture can begin; `None` if one is open.
    pub fn between_captures<T>(&self, calls: impl FnOnce() -> T) -> Option<T> {
        self.queries.ask(|| (!self.queries.is_capturing()).then(calls))
    }

    /// The queues of the chosen streams.
    pub(super) fn all(&self, is_chosen: impl Fn(&Queue<A>) -> bool) -> Vec<Known<A>> {
        self.streams.iter().filter(|known| is_chosen(&known.1)).map(|known| known.clone()).collect()
    }

    /// # Safety
    /// As for [`Self::queue`].
    #[inline(never)]
    pub(super) unsafe fn learn(&'static self, key: Key) -> Option<Known<A>> {
        if let Some(known) = self.known(key) {
            return Some(known);
        }
        start::scheduler()?;
        // SAFETY: the caller's promise.
        let context = self.api.quietly(|| unsafe { self.context(key) })?;
        // SAFETY: the caller's promise.
        unsafe { self.note_stream(key.stream) };
        if key.thread != 0 && A::EVENTS_TOUCH_STREAMS {
            // The driver has met this thread already, so it ends the stream after this.
            recent::at_thread_end(move || self.end_thread(key));
        }
        // Otherwise we do not see a thread end, so per-thread streams are forgotten when there are many. A thread
        // that still uses its own has it among its recent queues.
        if key.thread != 0
            && !A::EVENTS_TOUCH_STREAMS
            && self.streams.iter().filter(|known| known.key().thread != 0).count() >= MOST_THREADS
        {
            self.streams.retain(|key, _| key.thread == 0);
        }
        let native = Arc::new(Queue::new(context, key.stream));
        let queue = native.context.joined.add_queue(native.clone());
        Some(self.streams.entry(key).or_insert((queue, native)).clone())
    }

    /// # Safety
    /// As for [`Self::queue`].
    unsafe fn context(&'static self, key: Key) -> Option<Arc<Context<A>>> {
        // SAFETY: the caller's promise.
        let handle = if key.context == 0 { unsafe { self.api.context_of(key.stream) }? } else { key.context };
        let known = self.contexts.get(&handle).map(|known| known.clone());
        let context = known.or_else(|| {
            // SAFETY: a stream keeps its context alive, and so does being current.
            let learned = Arc::new(unsafe { Context::learn(&self.api, &self.queries, handle) }?);
            Some(self.contexts.entry(handle).or_insert(learned).clone())
        });
        context.filter(|context| context.has_ended().is_none())
    }

    /// To be called before the stream is destroyed. Its work goes on after that.
    pub(super) fn forget_stream(&self, key: Key) -> Option<Known<A>> {
        if let Some((queue, _)) = self.known(key) {
            queue.close();
            queue.mark_tail();
        }
        self.remove_stream(key)
    }

    fn remove_stream(&self, key: Key) -> Option<Known<A>> {
        let known = self.streams.remove(&key).map(|(_, known)| known);
        if let Some((_, native)) = &known {
            self.epoch.fetch_add(1, SeqCst);
            recent::forget_all();
            native.state.is_destroyed.store(true, SeqCst);
            self.queries.fence();
        }
        self.after_capture(key);
        known
    }

    /// The child of a `fork` runs this too as its thread ends, but has another registry.
    fn end_thread(&self, key: Key) {
        if A::registry().get().and_then(Option::as_ref).is_some_and(|own| std::ptr::eq(own, self)) {
            contain(|| self.remove_stream(key).map(|(_, native)| native.abandon()));
        }
    }

    fn change_origins<T>(&self, change: impl FnOnce(&mut HashSet<Key>) -> T) -> T {
        let mut origins = lock(&self.origins);
        let result = change(&mut origins);
        self.queries.set_captures(origins.len());
        origins.is_empty().then(|| self.api.after_captures());
        result
    }

    /// Returns whether no capture had begun on this stream yet.
    pub(super) fn before_capture(&self, key: Key) -> bool {
        if let Some((queue, _)) = self.known(key) {
            queue.mark_tail();
        }
        let is_new = self.change_origins(|origins| origins.insert(key));
        self.queries.fence();
        is_new
    }

    pub(super) fn after_capture(&self, key: Key) {
        self.change_origins(|origins| origins.remove(&key));
    }

    /// To be called before a call that may destroy the chosen contexts, and that then waits for their work.
    pub(super) fn before_destroy(&self, is_chosen: impl Fn(&Context<A>) -> bool) -> Destroying<A> {
        let chosen: Vec<_> = self
            .contexts
            .iter()
            .filter(|context| is_chosen(context))
            .map(|context| context.clone())
            .collect();
        let begin = |context: Arc<Context<A>>| {
            for (queue, _) in self.all(|native| Arc::ptr_eq(&native.context, &context)) {
                if queue.has_deferred() {
                    queue.release();
                    queue.await_deferred();
                }
            }
            let exemption = context.joined.exempt();
            context.before_destroy();
            self.epoch.fetch_add(1, SeqCst);
            recent::forget_all();
            self.queries.fence();
            (context, exemption)
        };
        chosen.into_iter().map(begin).collect()
    }

    pub(super) fn after_destroy(&self, destroying: Destroying<A>, are_gone: bool) {
        for (context, _exemption) in destroying {
            let is_its = |native: &Queue<A>| Arc::ptr_eq(&native.context, &context);
            let queues = self.all(is_its);
            context.after_destroy(are_gone);
            if are_gone {
                let began_there = |key: &Key| {
                    key.context == context.handle
                        || self.streams.get(key).is_some_and(|known| is_its(&known.1))
                };
                self.change_origins(|origins| origins.retain(|key| !began_there(key)));
                self.streams.retain(|_, (_, native)| !is_its(native));
                self.contexts.remove(&context.handle);
                queues.iter().for_each(|(queue, _)| queue.close());
            }
            context.joined.wake_watcher();
        }
    }
}
