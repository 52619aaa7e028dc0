//! From a stream's handle to its XQueue. Streams and contexts are learned at their first command, so it
//! does not matter who made them, and forgotten when they are destroyed.

use std::cell::Cell;
use std::collections::HashSet;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::sync::{Arc, Mutex};

use dashmap::DashMap;
use sched_core::process::{self, PerProcess};
use sched_core::settings::Settings;
use sched_core::sync::lock;
use sched_core::{Exemption, Unit, XQueue};

use super::context::{Context, Questions};
use super::driver::{Device, Driver, Handle, LEGACY, PER_THREAD, Stream, output};
use super::profile;
use super::queue::Queue;
use crate::interpose::Site;

const SHARDS: usize = 16;
const MOST_THREADS: usize = 512;

static REGISTRY: PerProcess<Option<Registry>> = PerProcess::new();

pub struct Registry {
    pub driver: &'static Driver,
    pub questions: Questions,
    streams: DashMap<Key, (Arc<XQueue>, Arc<Queue>)>,
    contexts: DashMap<Handle, Arc<Context>>,
    /// Each device's primary context, and how often we have seen it retained.
    pub primaries: DashMap<Device, (Handle, u64)>,
    /// The unit in which each event was last recorded. A stale entry is replaced when its handle is used again.
    pub recorders: DashMap<Handle, &'static Unit>,
    /// The streams on which captures began, and their number.
    origins: Mutex<HashSet<Key>>,
    captures: AtomicUsize,
    /// Changes whenever a key may come to mean something else.
    epoch: AtomicU64,
}

/// A default stream is one for each context, or for each thread in it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Key {
    stream: Stream,
    context: Handle,
    thread: libc::pthread_t,
}

/// The queue that this thread used last.
pub struct Recent {
    name: (Key, u64, u32),
    pub queue: Arc<XQueue>,
}

thread_local!(static RECENT: Cell<Option<Recent>> = const { Cell::new(None) });

impl Recent {
    /// Keeps it for the thread's next command, unless the thread is ending.
    #[inline]
    pub fn keep(self) {
        let _ = RECENT.try_with(|recent| recent.set(Some(self)));
    }
}

impl Registry {
    /// `None` if xsched is switched off.
    #[inline]
    pub fn at(site: Site) -> Option<&'static Self> {
        if let Some(registry) = REGISTRY.get() {
            return registry.as_ref();
        }
        let driver = (!Settings::is_disabled()).then(|| Driver::at(site)).flatten();
        let new = |driver| {
            let (questions, origins, captures, epoch) = Default::default();
            let (streams, contexts) =
                (DashMap::with_shard_amount(SHARDS), DashMap::with_shard_amount(SHARDS));
            Self {
                driver,
                questions,
                streams,
                contexts,
                primaries: DashMap::with_shard_amount(2),
                recorders: DashMap::with_shard_amount(2),
                origins,
                captures,
                epoch,
            }
        };
        REGISTRY.get_or_init(|| driver.map(new)).as_ref()
    }

    /// `None` for a default stream when no context is current.
    #[inline]
    pub fn key(&self, site: Site, stream: Stream) -> Option<Key> {
        let stream = match stream {
            0 if site.is_twin => PER_THREAD,
            0 => LEGACY,
            other => other,
        };
        let context = if stream > PER_THREAD { 0 } else { self.driver.current_context()? };
        // SAFETY: `pthread_self` has no preconditions.
        let thread = if stream == PER_THREAD { unsafe { libc::pthread_self() } } else { 0 };
        Some(Key { stream, context, thread })
    }

    #[inline]
    pub fn is_capturing(&self) -> bool {
        self.captures.load(SeqCst) > 0
    }

    /// The queue for a command; `None` if the command is only captured, or cannot be scheduled.
    ///
    /// # Safety
    /// The key's stream must be the argument of a call that this thread is making.
    #[inline]
    pub unsafe fn queue(&'static self, key: Key) -> Option<Recent> {
        // SAFETY: the caller's promise.
        if self.is_capturing() && unsafe { self.driver.is_capturing(key.stream) } {
            return None;
        }
        let name = (key, self.epoch.load(Relaxed), process::generation());
        let recent = RECENT.try_with(Cell::take).ok().flatten().filter(|recent| recent.name == name);
        // SAFETY: the caller's promise.
        recent.or_else(|| Some(Recent { name, queue: unsafe { self.look_up(key) }? }))
    }

    /// The stream behind [`Self::queue`].
    ///
    /// # Safety
    /// As for that.
    pub unsafe fn native(&'static self, key: Key) -> Option<Arc<Queue>> {
        // SAFETY: the caller's promise.
        unsafe { self.queue(key) }?.keep();
        self.streams.get(&key).map(|known| known.1.clone())
    }

    pub fn known(&self, key: Key) -> Option<Arc<XQueue>> {
        self.streams
            .get(&key)
            .filter(|known| known.1.context.has_ended().is_none())
            .map(|known| known.0.clone())
    }

    /// # Safety
    /// As for [`Self::queue`].
    #[inline(never)]
    unsafe fn look_up(&'static self, key: Key) -> Option<Arc<XQueue>> {
        if let Some(known) = self.known(key) {
            return Some(known);
        }
        crate::scheduler()?;
        // SAFETY: the caller's promise. A stream keeps its context alive, and so does being current.
        let context = unsafe {
            let handle = match key.context {
                0 => output(|context| self.driver.cuStreamGetCtx(key.stream, context))?,
                current => current,
            };
            match self.contexts.get(&handle).map(|known| known.clone()) {
                Some(known) => known,
                None => {
                    let learned = Arc::new(Context::learn(self.driver, handle)?);
                    self.contexts.entry(handle).or_insert(learned).clone()
                }
            }
        };
        if context.has_ended().is_some() {
            return None;
        }
        let native = Arc::new(Queue {
            registry: self,
            switch: context.switches.take(),
            context,
            stream: key.stream,
            is_destroyed: AtomicBool::new(false),
            timed_launch: Mutex::new(()),
        });
        // Nothing tells us when a thread's stream goes. A thread that still uses its own keeps it as its recent one.
        if key.thread != 0
            && self.streams.iter().filter(|known| known.key().thread != 0).count() >= MOST_THREADS
        {
            self.streams.retain(|key, _| key.thread == 0);
        }
        let queue = native.context.unit.add_queue(native.clone());
        Some(self.streams.entry(key).or_insert((queue, native)).0.clone())
    }

    /// To be called before the stream is destroyed. Its work goes on after that.
    pub fn forget_stream(&self, key: Key) {
        if let Some(queue) = self.known(key) {
            queue.mark_tail();
        }
        if let Some((_, (_, native))) = self.streams.remove(&key) {
            self.epoch.fetch_add(1, SeqCst);
            native.is_destroyed.store(true, SeqCst);
            self.questions.fence();
        }
        self.change_origins(|origins| _ = origins.remove(&key));
    }

    fn change_origins(&self, change: impl FnOnce(&mut HashSet<Key>)) {
        let mut origins = lock(&self.origins);
        change(&mut origins);
        self.captures.store(origins.len(), SeqCst);
    }

    pub fn before_capture(&self, key: Key) {
        if let Some(queue) = self.known(key) {
            queue.mark_tail();
        }
        self.change_origins(|origins| _ = origins.insert(key));
        self.questions.fence();
    }

    /// A call that fails may end a capture, or leave it open, so the driver is asked.
    ///
    /// # Safety
    /// As for [`Self::queue`].
    pub unsafe fn review_capture(&self, key: Key) {
        // SAFETY: the caller's promise, and the out-parameter is valid.
        if output(|state| unsafe { self.driver.cuStreamIsCapturing(key.stream, state) })
            .is_none_or(|state| state == 0)
        {
            self.change_origins(|origins| _ = origins.remove(&key));
        }
    }

    /// To be called before a call that may destroy the chosen contexts, and that then waits for their work.
    pub fn doubt(&self, is_chosen: impl Fn(&Context) -> bool) -> Vec<(Arc<Context>, Exemption)> {
        let chosen: Vec<_> = self
            .contexts
            .iter()
            .filter(|context| is_chosen(context))
            .map(|context| context.clone())
            .collect();
        let doubt = |context: Arc<Context>| {
            let exemption = context.unit.exempt();
            profile::await_launches(&context);
            context.doubts.fetch_add(1, SeqCst);
            self.epoch.fetch_add(1, SeqCst);
            self.questions.fence();
            (context, exemption)
        };
        chosen.into_iter().map(doubt).collect()
    }

    pub fn resolve_doubt(&self, doubted: Vec<(Arc<Context>, Exemption)>, are_gone: bool) {
        for (context, _exemption) in doubted {
            if are_gone {
                context.forget();
                let is_its = |key: &Key| {
                    key.context == context.handle
                        || self.streams.get(key).is_some_and(|known| Arc::ptr_eq(&known.1.context, &context))
                };
                self.change_origins(|origins| origins.retain(|key| !is_its(key)));
                self.streams.retain(|_, (_, native)| !Arc::ptr_eq(&native.context, &context));
                self.contexts.remove(&context.handle);
            }
            context.doubts.fetch_sub(1, SeqCst);
            context.unit.nudge();
        }
    }
}
