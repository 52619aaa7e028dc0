//! A command queue as the scheduler sees it. A marker is the command's own event, and a gate is a user event.

use std::mem;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, Weak};

use opencl3::event::CL_COMPLETE;
use sched_core::backend::{Error, Gate, Gating, HwQueue, Marker, Traits};
use sched_core::os::interruptibly;
use sched_core::sync::lock;

use super::driver::{Handle, Status};
use super::enqueued::Enqueued;
use super::event::Event;
use super::events::EventRegistry;
use super::failures::Failures;

/// What tells a queue from an earlier one at the same address.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Properties {
    pub context: Handle,
    pub device: Handle,
    pub in_order: bool,
}

pub struct Queue {
    pub events: &'static EventRegistry,
    pub handle: Handle,
    pub properties: Properties,
    pub address: u64,
    pub compute_units: u32,
    pub is_nvidia: bool,
    /// PoCL's `basic` device runs commands in the calling thread. Its waits pass over any that is behind
    /// a user event, so it gets no gates, and a held caller waits instead.
    pub runs_in_caller: bool,
    /// Whether the registry lists it among the queues that may have work.
    pub is_listed_as_used: AtomicBool,
    /// Only for PoCL's in-order queues with gates: see [`Self::unfinished_before_failure`].
    pub last_command: Option<Mutex<LastCommand>>,
}

/// The last command of a queue.
#[derive(Default)]
pub struct LastCommand {
    last: Weak<Enqueued>,
    /// The count of cancellations when we last asked whether that command has failed.
    cancellations: u64,
}

impl Queue {
    /// Makes a marker of a command that has just been enqueued here.
    pub fn marker(&self, mut command: Enqueued) -> Arc<Enqueued> {
        // Without this the driver need not start the command, and the unit would stay busy. Some run it meanwhile.
        // SAFETY: this thread is in one of the program's calls on the queue.
        interruptibly(|| unsafe { self.events.driver.clFlush(self.handle) });
        // NVIDIA's callbacks come 200 us late, so its events are polled.
        command.calls_back = !self.is_nvidia;
        let Some(mut state) = self.last_command.as_ref().map(lock) else { return Arc::new(command) };
        Arc::new_cyclic(|new| {
            command.previous = mem::replace(&mut state.last, new.clone());
            command
        })
    }

    pub fn enqueue_marker(&self) -> Result<Enqueued, Error> {
        let mut event = 0;
        // SAFETY: this thread is in one of the program's calls on the queue.
        unsafe { self.events.driver.clEnqueueMarker(self.handle, &mut event) }.check("clEnqueueMarker")?;
        Ok(Enqueued::new(self.events, Event::new(self.events.driver, event)))
    }

    /// The last command that has not failed, if it has not ended either and only failed ones follow it.
    ///
    /// PoCL makes a command wait only for the one before it, and for none if that has failed. So a new command would
    /// overtake this one, which a hold may have kept from ending.
    pub fn unfinished_before_failure(&self) -> Option<Arc<Enqueued>> {
        let (mut state, now) = (lock(self.last_command.as_ref()?), self.events.failures.cancellations());
        let last = (mem::replace(&mut state.cancellations, now) != now).then(|| state.last.clone())?;
        drop(state);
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
            lanes: (!self.properties.in_order).then_some(self.compute_units),
            watchable: false,
        }
    }

    fn address(&self) -> u64 {
        self.address
    }

    fn synchronize(&self) -> Result<(), Error> {
        // SAFETY: the C API, which alone asks for this, keeps the queue alive.
        interruptibly(|| unsafe { self.events.driver.clFinish(self.handle) }).check("clFinish")
    }

    fn mark(&self) -> Result<Arc<dyn Marker>, Error> {
        Ok(self.marker(self.enqueue_marker()?))
    }

    fn create_gate(&self) -> Result<Arc<dyn Gate>, Error> {
        let mut status = <Status as crate::interpose::Missing>::MISSING;
        // SAFETY: the queue, which the program is using, keeps its context alive.
        let event = unsafe { self.events.driver.clCreateUserEvent(self.properties.context, &mut status) };
        status.check("clCreateUserEvent")?;
        Ok(Arc::new(UserGate {
            event: Event::new(self.events.driver, event.0),
            failures: &self.events.failures,
        }))
    }
}

/// A user event of our own.
struct UserGate {
    event: Event,
    failures: &'static Failures,
}

impl Gate for UserGate {
    fn handle(&self) -> usize {
        self.event.handle
    }

    fn open(&self) {
        // SAFETY: we hold a reference to the event, and made it as a user event.
        let open = || _ = unsafe { self.event.driver.clSetUserEventStatus(self.event.handle, CL_COMPLETE) };
        // The driver may run the program's callbacks.
        self.failures.between_failures(|| interruptibly(open));
    }
}
