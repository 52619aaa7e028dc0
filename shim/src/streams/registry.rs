//! From a stream's handle to its XQueue. Streams and contexts are learned at their first command, so it
//! does not matter who made them, and forgotten when they are destroyed.

use std::collections::HashSet;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::sync::{Arc, Mutex, PoisonError, RwLock, Weak};

use dashmap::DashMap;
use sched_core::process::Inside;
use sched_core::sync::lock;
use sched_core::{Exemption, XQueue, contain};

use super::recent::{self, Era};
use super::{Context, Handle, PER_THREAD, Primitives, Queue, Stream};
use crate::interpose::Site;

const SHARDS: usize = 16;
const MOST_THREADS: usize = 512;

pub type Known<A> = (Arc<XQueue>, Arc<Queue<A>>);
type Doubted<A> = Vec<(Arc<Context<A>>, Vec<Exemption>)>;

pub struct Registry<A: Primitives> {
    pub api: A,
    /// Keeps our questions to the driver apart from the moments at which they become wrong: when a capture
    /// begins, or a stream or context goes.
    questions: RwLock<()>,
    streams: DashMap<Key, Known<A>>,
    contexts: DashMap<Handle, Arc<Context<A>>>,
    /// The queue in which each event was last recorded. A stale entry is replaced when its handle is used again.
    pub(super) recorders: DashMap<Handle, Weak<XQueue>>,
    /// The streams on which captures began, and their number.
    origins: Mutex<HashSet<Key>>,
    captures: AtomicUsize,
    /// Set for good once a query of the default stream could make the program's streams wait for each other.
    avoids_default: AtomicBool,
    /// Changes whenever a key may come to mean something else.
    epoch: AtomicU64,
}

/// A default stream is one for each context, or for each thread in it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Key {
    pub stream: Stream,
    context: Handle,
    thread: libc::pthread_t,
}

impl<A: Primitives> Registry<A> {
    /// `None` if xsched is switched off.
    #[inline]
    pub fn at(site: Site) -> Option<&'static Self> {
        crate::registry(A::registry(), || A::at(site), Self::new)
    }

    fn new(api: A) -> Self {
        let (questions, origins, captures, avoids_default, epoch) = Default::default();
        let (streams, contexts) = (DashMap::with_shard_amount(SHARDS), DashMap::with_shard_amount(2));
        let recorders = DashMap::with_shard_amount(2);
        Self { api, questions, streams, contexts, recorders, origins, captures, avoids_default, epoch }
    }

    /// What the driver does on our behalf, such as HIP over CUDA, is not the program's doing.
    pub fn ask<T>(&self, question: impl FnOnce() -> T) -> T {
        let _asking = (Inside::enter(), self.questions.read().unwrap_or_else(PoisonError::into_inner));
        question()
    }

    /// Waits for the questions under way. Later ones see what was stored before this call.
    fn fence(&self) {
        drop(self.questions.write());
    }

    /// Whether another thread may ask if `stream` has drained. None can name a thread's own default stream.
    pub(super) fn may_query(&self, stream: Stream) -> bool {
        stream > PER_THREAD || (stream < PER_THREAD && !self.avoids_default.load(SeqCst))
    }

    /// To be called before a stream gets its first command.
    ///
    /// # Safety
    /// The stream must stay alive for the whole call.
    pub(super) unsafe fn note_stream(&self, stream: Stream) {
        // SAFETY: the caller's promise.
        let precedes_default = || self.api.quietly(|| unsafe { self.api.precedes_default(stream) });
        if A::DEFAULT_QUERY_IS_BARRIER
            && !self.avoids_default.load(SeqCst)
            && (stream == PER_THREAD || (stream > PER_THREAD && precedes_default()))
        {
            // Under the lock, so that nobody who sees it goes on before the last question has ended.
            let _alone = self.questions.write();
            self.avoids_default.store(true, SeqCst);
        }
    }

    /// `None` for a default stream when no context is current.
    #[inline]
    pub fn key(&self, site: Site, stream: Stream) -> Option<Key> {
        let stream = A::named(site, stream);
        let context = if stream > PER_THREAD { 0 } else { self.api.current_context()? };
        // SAFETY: `pthread_self` has no preconditions.
        let thread = if stream == PER_THREAD { unsafe { libc::pthread_self() } } else { 0 };
        Some(Key { stream, context, thread })
    }

    #[inline]
    pub fn is_capturing(&self) -> bool {
        self.captures.load(SeqCst) > 0
    }

    #[inline]
    pub(super) fn era(&self) -> Era {
        (std::ptr::from_ref(self) as usize, self.epoch.load(Relaxed))
    }

    /// The queue for a command; `None` if the command is only captured, or cannot be scheduled.
    ///
    /// # Safety
    /// The key's stream must be the argument of a call that this thread is making.
    pub(super) unsafe fn queue(&'static self, key: Key) -> Option<Known<A>> {
        // SAFETY: the caller's promise.
        unsafe {
            let is_captured = self.is_capturing() && self.api.quietly(|| self.api.is_capturing(key.stream));
            (!is_captured).then(|| self.learn(key))?
        }
    }

    pub fn known(&self, key: Key) -> Option<Known<A>> {
        self.streams
            .get(&key)
            .filter(|known| known.1.context.has_ended().is_none())
            .map(|known| known.clone())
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
        crate::scheduler()?;
        // SAFETY: the caller's promise.
        let context = self.api.quietly(|| unsafe { self.context(key) })?;
        // SAFETY: the caller's promise.
        unsafe { self.note_stream(key.stream) };
        if key.thread != 0 && A::EVENTS_TOUCH_STREAMS {
            // The driver has met this thread already, so it ends the stream after this.
            recent::at_thread_end(move || self.end_thread(key));
        }
        // Otherwise a thread's stream goes unseen. A thread that still uses its own keeps it as a recent one.
        if key.thread != 0
            && !A::EVENTS_TOUCH_STREAMS
            && self.streams.iter().filter(|known| known.key().thread != 0).count() >= MOST_THREADS
        {
            self.streams.retain(|key, _| key.thread == 0);
        }
        let native = Arc::new(Queue::new(context, key.stream));
        let queue = native.context.unit.add_queue(native.clone());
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
            let learned = Arc::new(unsafe { Context::learn(self, handle) }?);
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
            native.state.is_destroyed.store(true, SeqCst);
            self.fence();
        }
        self.after_capture(key);
        known
    }

    /// The child of a `fork` inherits this errand, but not the registry.
    fn end_thread(&self, key: Key) {
        if A::registry().get().and_then(Option::as_ref).is_some_and(|own| std::ptr::eq(own, self)) {
            contain(|| self.remove_stream(key).map(|(_, native)| native.abandon()));
        }
    }

    fn change_origins<T>(&self, change: impl FnOnce(&mut HashSet<Key>) -> T) -> T {
        let mut origins = lock(&self.origins);
        let result = change(&mut origins);
        self.captures.store(origins.len(), SeqCst);
        result
    }

    /// Returns whether no capture had begun on this stream yet.
    pub(super) fn before_capture(&self, key: Key) -> bool {
        if let Some((queue, _)) = self.known(key) {
            queue.mark_tail();
        }
        let is_new = self.change_origins(|origins| origins.insert(key));
        self.fence();
        is_new
    }

    pub(super) fn after_capture(&self, key: Key) {
        self.change_origins(|origins| origins.remove(&key));
    }

    /// To be called before a call that may destroy the chosen contexts, and that then waits for their work.
    pub(super) fn doubt(&self, is_chosen: impl Fn(&Context<A>) -> bool) -> Doubted<A> {
        let chosen: Vec<_> = self
            .contexts
            .iter()
            .filter(|context| is_chosen(context))
            .map(|context| context.clone())
            .collect();
        let doubt = |context: Arc<Context<A>>| {
            let mut units = vec![context.unit];
            for (queue, _) in self.all(|native| Arc::ptr_eq(&native.context, &context)) {
                if queue.has_deferred() {
                    queue.release();
                    queue.await_deferred();
                }
                if !units.iter().any(|unit| std::ptr::eq(*unit, queue.unit())) {
                    units.push(queue.unit());
                }
            }
            let exemptions = units.into_iter().map(|unit| unit.exempt()).collect();
            context.doubt();
            self.epoch.fetch_add(1, SeqCst);
            self.fence();
            (context, exemptions)
        };
        chosen.into_iter().map(doubt).collect()
    }

    pub(super) fn resolve_doubt(&self, doubted: Doubted<A>, are_gone: bool) {
        for (context, _exemptions) in doubted {
            let is_its = |native: &Queue<A>| Arc::ptr_eq(&native.context, &context);
            let queues = self.all(is_its);
            context.resolve_doubt(are_gone);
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
            queues.iter().for_each(|(queue, _)| queue.unit().nudge());
            context.unit.nudge();
        }
    }
}
