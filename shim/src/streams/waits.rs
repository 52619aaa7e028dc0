//! The program's waits and queries, and other calls that must not overtake commands from `XQueueSubmit`.
//!
//! The functions are unsafe as those of [`calls`](super::calls) are.

use std::sync::Arc;

use sched_core::clock::{NEVER, Nanos};
use sched_core::process::Inside;
use sched_core::{Scheduler, XQueue, contain};

use super::calls::{Real, enter};
use super::{Answer, Handle, PER_THREAD, Primitives, Registry, Stream};
use crate::interpose::Site;

/// Whose work a call comes after.
#[derive(Clone, Copy)]
pub enum Scope {
    Stream(Stream),
    /// Zero is the current one.
    Context(Handle),
}

impl<A: Primitives> Registry<A> {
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
}

/// The same for a hook. A nested call does not wait, since it may be one of those commands.
#[inline]
pub fn catch_up<A: Primitives>(site: Site, scope: Scope, deadline: Nanos) -> bool {
    let entered = XQueue::any_deferred().then(|| enter::<A>(site)).flatten();
    entered.is_none_or(|(_inside, registry)| registry.catch_up(site, scope, deadline))
}

/// A wait or a query. Success means that some work has ended, which the watchers need not find out by polling.
pub unsafe fn wait<S: Answer>(_: Site, real: Real<S>) -> S {
    let status = real();
    if status == S::SUCCESS {
        note_end();
    }
    status
}

pub fn note_end() {
    if Inside::enter().is_some() {
        contain(|| Scheduler::get().map(Scheduler::after_wait));
    }
}

pub unsafe fn follow<S: Answer>(site: Site, stream: Stream, real: Real<S>) -> S {
    catch_up::<S::Api>(site, Scope::Stream(stream), NEVER);
    real()
}

/// A call in which the driver may wait for all the work that it has, as it does before it frees memory.
pub unsafe fn follow_context<S: Answer>(site: Site, real: Real<S>) -> S {
    catch_up::<S::Api>(site, Scope::Context(0), NEVER);
    real()
}

pub unsafe fn wait_for_stream<S: Answer>(site: Site, stream: Stream, real: Real<S>) -> S {
    catch_up::<S::Api>(site, Scope::Stream(stream), NEVER);
    // SAFETY: the caller's promise.
    unsafe { wait(site, real) }
}

pub unsafe fn wait_for_context<S: Answer>(site: Site, context: Handle, real: Real<S>) -> S {
    catch_up::<S::Api>(site, Scope::Context(context), NEVER);
    // SAFETY: the caller's promise.
    unsafe { wait(site, real) }
}

/// The driver is asked in any case, so that its errors reach the program.
pub unsafe fn query_stream<S: Answer>(site: Site, stream: Stream, not_ready: S, real: Real<S>) -> S {
    let has_all = catch_up::<S::Api>(site, Scope::Stream(stream), 0);
    // SAFETY: the caller's promise.
    unsafe {
        wait(site, &|| Some(real()).filter(|status| has_all || *status != S::SUCCESS).unwrap_or(not_ready))
    }
}
