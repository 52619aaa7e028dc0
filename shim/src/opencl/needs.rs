//! What a command needs of the program before it can run. Until it has all of that, it is parked.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, OnceLock, Weak};
use std::task::Waker;

use opencl3::event::{CL_COMMAND_USER, CL_COMPLETE, CL_EVENT_COMMAND_TYPE};
use sched_core::backend::Marker;
use sched_core::clock::{self, MILLISECOND, Nanos};

use super::driver::{Driver, Handle};
use super::enqueued::Enqueued;
use super::events::{Awaited, EventRegistry};

/// How long the driver is given to pass a failure on, if no hook saw the call that began it.
const UNSEEN_FAILURE_TIME: Nanos = 100 * MILLISECOND;

/// One thing that only the program can bring about.
pub enum Need {
    UserEvent(Awaited),
    /// The latch of a parked command.
    Latch(Arc<dyn Marker>),
}

impl Need {
    /// What a command that waits for `event` may need of the program first. The event's status is not asked for here:
    /// this may be the event's own callback, in which that deadlocks on rusticl.
    ///
    /// # Safety
    /// `event` must be in the wait list of a call that this thread is making.
    pub unsafe fn of(events: &'static EventRegistry, event: Handle) -> Option<Self> {
        let latch = events.latches.get(&event).map(|latch| latch.clone());
        // SAFETY: the caller's promise, and the type of a command is a 32-bit number.
        let user_event = || unsafe {
            let command = events.driver.info::<u32>(Driver::clGetEventInfo, event, CL_EVENT_COMMAND_TYPE)?;
            (command == CL_COMMAND_USER).then(|| events.awaited(event))?.map(Self::UserEvent)
        };
        latch.filter(|latch| !latch.is_done()).map(Self::Latch).or_else(user_event)
    }
}

/// Done once a command no longer waits for the program: it has all that it needs, or has failed for lack of some.
pub struct Needs {
    events: &'static EventRegistry,
    needs: Vec<Need>,
    /// How many of the first needs are known to have ended, and whether a user event among those has failed.
    ended: AtomicUsize,
    has_failed_event: AtomicBool,
    /// The count of cancellations before the command was enqueued.
    cancellations: u64,
    pub command: OnceLock<Weak<Enqueued>>,
    unseen_failure_at: OnceLock<Nanos>,
}

impl Needs {
    pub fn new(events: &'static EventRegistry, needs: Vec<Need>) -> Self {
        let cancellations = events.failures.cancellations();
        let (ended, has_failed_event, command, unseen_failure_at) = Default::default();
        Self { events, needs, ended, has_failed_event, cancellations, command, unseen_failure_at }
    }

    fn have_all_ended(&self) -> bool {
        for (index, need) in self.needs.iter().enumerate().skip(self.ended.load(SeqCst)) {
            let state = match need {
                Need::Latch(latch) => latch.is_done().then_some(CL_COMPLETE),
                Need::UserEvent(awaited) => Some(awaited.event.state()),
            };
            match state {
                Some(CL_COMPLETE) => {}
                Some(..CL_COMPLETE) => self.has_failed_event.store(true, SeqCst),
                _ => return false,
            }
            self.ended.fetch_max(index + 1, SeqCst);
        }
        true
    }
}

impl Marker for Needs {
    fn is_done(&self) -> bool {
        let has_all = self.have_all_ended();
        let has_failed = || self.command.get().and_then(Weak::upgrade).is_some_and(|own| own.has_failed());
        if self.events.failures.cancellations() != self.cancellations {
            has_all || has_failed()
        } else if self.has_failed_event.load(SeqCst) {
            clock::now() >= self.unseen_failure_at.get_or_init(clock::now) + UNSEEN_FAILURE_TIME
                && (has_all || has_failed())
        } else {
            has_all
        }
    }

    /// The end of any need wakes the command, since one that fails makes the others needless. A failure that no hook
    /// saw, or that the driver passes on only later, is found by the queue's sweep.
    fn wake_when_done(&self, waker: &Waker) -> bool {
        self.needs.iter().all(|need| match need {
            Need::UserEvent(event) => event.wake_when_done(waker),
            Need::Latch(latch) => latch.wake_when_done(waker),
        })
    }
}
