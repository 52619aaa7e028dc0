//! A command queue as the scheduler sees it. A marker is the command's own event, and a gate is a user event.

use std::mem;
use std::sync::{Arc, Mutex, Weak};

use sched_core::backend::{Error, Gate, Gating, HwQueue, Marker, Traits};
use sched_core::process::interruptibly;
use sched_core::sync::lock;

use super::driver::{Handle, Status};
use super::events::{Enqueued, Event};
use super::registry::Registry;

/// What tells a queue from an earlier one at the same address.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Shape {
    pub context: Handle,
    pub device: Handle,
    pub in_order: bool,
}

pub struct Queue {
    pub registry: &'static Registry,
    pub handle: Handle,
    pub shape: Shape,
    pub address: u64,
    pub compute_units: u32,
    pub is_nvidia: bool,
    /// PoCL's `basic` device runs commands in the calling thread. Its waits pass over any that is behind
    /// a user event, so it gets no gates, and a held caller waits instead.
    pub runs_in_caller: bool,
    /// Only for PoCL's in-order queues with gates: see [`Self::stranded`].
    pub end: Option<Mutex<End>>,
}

/// The end of a queue.
#[derive(Default)]
pub struct End {
    last: Weak<Enqueued>,
    /// As it was when we last looked for a stranded command.
    cancellations: u64,
}

impl Queue {
    /// Makes a marker of a command that has just been enqueued here.
    pub fn marker(&self, mut command: Enqueued) -> Arc<Enqueued> {
        // Without this the driver need not start the command, and the unit would stay busy. Some run it meanwhile.
        // SAFETY: this thread is in one of the program's calls on the queue.
        interruptibly(|| unsafe { self.registry.driver.clFlush(self.handle) });
        // NVIDIA's callbacks come 200 us late, so its events are polled.
        command.calls_back = !self.is_nvidia;
        let Some(mut end) = self.end.as_ref().map(lock) else { return Arc::new(command) };
        Arc::new_cyclic(|new| {
            command.previous = mem::replace(&mut end.last, new.clone());
            command
        })
    }

    pub fn enqueue_marker(&self) -> Result<Enqueued, Error> {
        let mut event = 0;
        // SAFETY: this thread is in one of the program's calls on the queue.
        unsafe { self.registry.driver.clEnqueueMarker(self.handle, &mut event) }.check("clEnqueueMarker")?;
        Ok(Enqueued::new(Event::new(self.registry, event)))
    }

    /// PoCL makes a command wait only for the one before it, and for none if that has failed. So what is before the
    /// failed ones at the end of a queue would be overtaken, if a hold has kept it from ending. This is the last of that.
    pub fn stranded(&self) -> Option<Arc<Enqueued>> {
        let (mut end, now) = (lock(self.end.as_ref()?), self.registry.failures.cancellations());
        let last = (mem::replace(&mut end.cancellations, now) != now).then(|| end.last.clone())?;
        drop(end);
        let last = last.upgrade().filter(|last| last.has_failed());
        let mut commands = std::iter::successors(last, |command| command.previous.upgrade());
        commands.find(|command| !command.has_failed()).filter(|command| !command.is_done())
    }
}

impl HwQueue for Queue {
    fn handle(&self) -> usize {
        self.handle
    }

    fn traits(&self) -> Traits {
        Traits {
            gating: if self.runs_in_caller { Gating::None } else { Gating::OneShot },
            lanes: (!self.shape.in_order).then_some(self.compute_units),
            watchable: false,
        }
    }

    fn address(&self) -> u64 {
        self.address
    }

    fn synchronize(&self) -> Result<(), Error> {
        // SAFETY: the C API, which alone asks for this, keeps the queue alive.
        interruptibly(|| unsafe { self.registry.driver.clFinish(self.handle) }).check("clFinish")
    }

    fn mark(&self) -> Result<Arc<dyn Marker>, Error> {
        Ok(self.marker(self.enqueue_marker()?))
    }

    fn create_gate(&self) -> Result<Arc<dyn Gate>, Error> {
        let mut status = <Status as crate::interpose::Missing>::MISSING;
        // SAFETY: the queue, which the program is using, keeps its context alive.
        let event = unsafe { self.registry.driver.clCreateUserEvent(self.shape.context, &mut status) };
        status.check("clCreateUserEvent").map(|()| Arc::new(Event::new(self.registry, event.0)) as _)
    }
}
