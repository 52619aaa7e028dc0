//! The program's waits and queries, and other calls that must not overtake commands from `XQueueSubmit`.
//!
//! The functions are unsafe as those of `calls` are.

use std::sync::Arc;

use sched_core::clock::{NEVER, Nanos};
use sched_core::os::Inside;
use sched_core::{Device, Scheduler, XQueue, contain};

use super::driver::{Handle, PER_THREAD, Primitives, Stream};
use super::enter::{Real, enter};
use super::registry::{Backend, Hooked, Registry};
use crate::interpose::Site;

/// Whose work a call comes after.
#[derive(Clone, Copy)]
pub enum Scope {
    Stream(Stream),
    /// Zero is the current one.
    Context(Handle),
}

impl<A: Backend> Registry<A> {
    /// The queues in `scope` that have commands which the driver has yet to get.
    #[cold]
    fn deferring(&self, site: Site, scope: Scope) -> Vec<Arc<XQueue>> {
        let (stream, context) = match scope {
            Scope::Stream(stream) => (Some(A::named(site, stream)), 0),
            Scope::Context(context) => (None, context),
        };
        let mut queues = match stream {
            Some(stream) if stream >= PER_THREAD => {
                self.key(site, stream).and_then(|key| self.known(key)).into_iter().collect()
            }
            _ if context != 0 => self.all(|native| native.context.handle == context),
            _ => {
                let current = self.api.current_context();
                self.all(|native| Some(native.context.handle) == current)
            }
        };
        let is_default = stream.is_some_and(|stream| stream < PER_THREAD);
        queues.retain(|(queue, native)| queue.has_deferred() && (!is_default || native.precedes_default()));
        queues.into_iter().map(|(queue, _)| queue).collect()
    }

    /// Returns once the driver has what was submitted in `scope`, or with `false` at `deadline`.
    #[inline]
    pub(super) fn catch_up(&self, site: Site, scope: Scope, deadline: Nanos) -> bool {
        let await_all =
            || self.deferring(site, scope).iter().all(|queue| queue.await_deferred_until(deadline));
        !XQueue::any_deferred() || contain(await_all).unwrap_or(true)
    }

    /// To be called before the program makes `stream` wait.
    pub(super) fn before_stall(&self, site: Site, stream: Stream) {
        self.catch_up(site, Scope::Stream(stream), NEVER);
        if XQueue::any_managed() && stream > PER_THREAD {
            contain(|| self.known(self.key(site, stream)?).map(|(queue, _)| queue.before_wait_in_queue()));
        }
    }
}

/// [`Registry::catch_up`] for a hook. A nested call does not wait, since it may be one of those commands.
#[inline]
pub fn catch_up<A: Backend>(site: Site, scope: Scope, deadline: Nanos) -> bool {
    let entered = XQueue::any_deferred().then(|| enter::<A>(site)).flatten();
    entered.is_none_or(|(_inside, registry)| registry.catch_up(site, scope, deadline))
}

/// A wait. Success means that some work has ended, which the watchers need not find out by polling.
pub unsafe fn wait<S: Hooked>(_: Site, real: Real<S>) -> S {
    wait_and(real, Scheduler::after_wait)
}

fn wait_and<S: Hooked>(real: Real<S>, then: fn(&Scheduler)) -> S {
    let status = real();
    if status == S::SUCCESS
        && let Some(_inside) = Inside::enter()
    {
        contain(|| Scheduler::get().map(then));
        S::Api::registry().get().into_iter().flatten().for_each(|registry| registry.api.after_wait());
    }
    status
}

pub unsafe fn query<S: Hooked>(_: Site, real: Real<S>) -> S {
    let status = real();
    if status == S::SUCCESS {
        note_found_ended();
    }
    status
}

/// To be called when a query has found some work finished.
pub fn note_found_ended() {
    if let Some(_inside) = Inside::enter() {
        contain(|| Scheduler::get().map(|scheduler| scheduler.devices().for_each(Device::after_query)));
    }
}

/// A call that has its place in a stream, or changes how the stream takes later ones, and is not worth holding.
pub unsafe fn follow<S: Hooked>(site: Site, stream: Stream, real: Real<S>) -> S {
    catch_up::<S::Api>(site, Scope::Stream(stream), NEVER);
    real()
}

/// The same for one that names two streams.
pub unsafe fn follow_both<S: Hooked>(site: Site, first: Stream, second: Stream, real: Real<S>) -> S {
    catch_up::<S::Api>(site, Scope::Stream(first), NEVER);
    // SAFETY: the caller's promise.
    unsafe { follow(site, second, real) }
}

/// The same for one that may make the stream wait, for as long as the program likes.
pub unsafe fn stall<S: Hooked>(site: Site, stream: Stream, real: Real<S>) -> S {
    if let Some((_inside, registry)) = XQueue::any_managed().then(|| enter::<S::Api>(site)).flatten() {
        registry.before_stall(site, stream);
    }
    real()
}

/// A call that comes after all of a context's work. Zero is the current one.
pub unsafe fn follow_all<S: Hooked>(site: Site, context: Handle, real: Real<S>) -> S {
    catch_up::<S::Api>(site, Scope::Context(context), NEVER);
    real()
}

/// A call in which the driver may wait for all the work that it has, as it does before it frees memory.
pub unsafe fn follow_context<S: Hooked>(site: Site, real: Real<S>) -> S {
    // SAFETY: the caller's promise.
    unsafe { follow_all(site, 0, real) }
}

pub unsafe fn wait_for_stream<S: Hooked>(site: Site, stream: Stream, real: Real<S>) -> S {
    catch_up::<S::Api>(site, Scope::Stream(stream), NEVER);
    wait_and(real, Scheduler::after_whole_wait)
}

pub unsafe fn wait_for_context<S: Hooked>(site: Site, context: Handle, real: Real<S>) -> S {
    catch_up::<S::Api>(site, Scope::Context(context), NEVER);
    wait_and(real, Scheduler::after_whole_wait)
}

/// The driver is asked in any case, so that its errors reach the program.
pub unsafe fn query_stream<S: Hooked>(site: Site, stream: Stream, not_ready: S, real: Real<S>) -> S {
    let has_all = catch_up::<S::Api>(site, Scope::Stream(stream), 0);
    // SAFETY: the caller's promise.
    unsafe {
        query(site, &|| Some(real()).filter(|status| has_all || *status != S::SUCCESS).unwrap_or(not_ready))
    }
}
