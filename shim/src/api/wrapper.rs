//! What the C API keeps for an XQueue.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard};

use sched_core::sync::lock;
use sched_core::{Ticket, XQueue};

use super::history::History;
use super::native::Native;
use super::outcome::{Failure, Handle, XResult};

/// How many commands keep their tickets after they have ended.
const RECENT: usize = 1024;

/// An XQueue while the program has a handle for it.
pub(super) struct Wrapper {
    pub native: Arc<Native>,
    /// What the queue had taken before.
    pub earlier_commands: u64,
    pub state: Mutex<State>,
    /// The first launch that has failed since the last wait.
    pub failure: Arc<Mutex<Option<Failure>>>,
}

#[derive(Default)]
pub(super) struct State {
    pub is_destroyed: bool,
    /// With no ticket, a command was launched by its caller.
    pub submitted: VecDeque<(Handle, Option<Ticket>)>,
    /// Those that have left that list.
    pub history: History,
    pub unscheduled: u64,
}

impl Wrapper {
    pub fn queue(&self) -> &Arc<XQueue> {
        &self.native.queue
    }

    pub fn state(&self) -> Result<MutexGuard<'_, State>, Failure> {
        let state = lock(&self.state);
        match () {
            _ if state.is_destroyed => XResult::NOT_FOUND.because("the XQueue has been destroyed"),
            _ if self.queue().is_closed() => {
                XResult::NOT_FOUND.because("its native queue has been destroyed")
            }
            _ => Ok(state),
        }
    }

    /// For a change that must not outlive the XQueue.
    pub fn change(&self, change: impl FnOnce(&Arc<XQueue>) -> Result<(), String>) -> Result<(), Failure> {
        let _state = self.state()?;
        change(self.queue()).or_else(|why| XResult::NOT_ALLOWED.because(why))
    }

    /// The queue, for a call that waits for it.
    pub fn to_wait_for(&self) -> Result<&XQueue, Failure> {
        if self.queue().is_launching_here() {
            return XResult::NOT_ALLOWED.because("a command's callback cannot wait for its own queue");
        }
        Ok(self.queue())
    }

    /// In XSched a change of a queue's settings waits for its commands, and programs count on that. We do not need the
    /// wait, so it is left out where it might not end.
    pub fn drain_if_possible(&self) -> Result<(), Failure> {
        let queue = self.to_wait_for().ok().filter(|queue| !queue.link().never_runs());
        Ok(queue.map_or(Ok(()), XQueue::await_all)?)
    }

    /// Whether a submitted command has yet to end.
    pub fn has_unfinished(&self) -> bool {
        let last = lock(&self.state).submitted.back().and_then(|(_, ticket)| ticket.clone());
        last.is_some_and(|last| !self.queue().has_ended(&last) && !self.queue().is_idle())
    }
}

impl State {
    pub fn remember(&mut self, command: Handle, ticket: Option<Ticket>, queue: &XQueue) {
        self.unscheduled += u64::from(ticket.is_none());
        self.submitted.push_back((command, ticket));
        while self.submitted.len() > RECENT
            && let Some(&(oldest, ref ticket)) = self.submitted.front()
            && ticket.as_ref().is_none_or(|ticket| queue.has_ended(ticket))
        {
            self.history.insert(oldest);
            self.submitted.pop_front();
        }
    }

    pub fn recent(&self, command: Handle) -> Option<&Option<Ticket>> {
        self.submitted.iter().rfind(|(handle, _)| *handle == command).map(|(_, ticket)| ticket)
    }
}
