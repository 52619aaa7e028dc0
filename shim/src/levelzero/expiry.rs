//! Keeping a hold from costing a program its work under Linux's `i915`, which cancels what was submitted 20 s ago.
//!
//! There, callers wait in place of the device. But some commands must be given to it with a gate, and others wait there
//! for something that a held caller has yet to do. So a thread opens old gates, and no caller waits while an old command
//! has not ended.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Mutex, Weak};

use sched_core::backend::{Gate as _, Marker};
use sched_core::clock::{self, Nanos, SECOND};
use sched_core::sync::lock;
use sched_core::{Scheduler, contain, os, warn_once};

use super::marks::Gate;

/// Half of the driver's limit, which leaves the work time to run.
const OLD: Nanos = 10 * SECOND;
const PERIOD: Nanos = 250 * clock::MILLISECOND;

/// Something that the device has been given.
pub enum Given {
    Gate(Weak<Gate>),
    Command(Weak<dyn Marker>),
}

#[derive(Default)]
pub struct Expiry {
    watched: Mutex<Watched>,
    is_near: AtomicBool,
}

#[derive(Default)]
struct Watched {
    /// What the thread has not taken over yet, and when each was given.
    added: Vec<(Nanos, Given)>,
    has_thread: bool,
}

impl Expiry {
    /// Whether some command will be cancelled unless the program goes on.
    pub fn is_near(&self) -> bool {
        self.is_near.load(SeqCst)
    }

    pub fn note(&'static self, given: Given) {
        let mut watched = lock(&self.watched);
        watched.added.push((clock::now(), given));
        if !watched.has_thread {
            watched.has_thread = true;
            drop(watched);
            if let Err(why) = os::spawn(c"xsched-expiry", || _ = contain(|| self.watch())) {
                Scheduler::get_or_start().stand_down(format_args!("cannot start a thread: {why}"));
            }
        }
    }

    /// The thread's body. It ends when nothing is left, or scheduling has.
    fn watch(&self) {
        let mut pending = Vec::new();
        loop {
            clock::sleep(PERIOD);
            let is_off = Scheduler::get().is_none_or(Scheduler::is_off);
            let mut watched = lock(&self.watched);
            pending.append(&mut watched.added);
            if pending.is_empty() || is_off {
                return watched.has_thread = false;
            }
            drop(watched);
            let now = clock::now();
            pending.retain(|(given_at, given)| given.is_pending(now >= given_at + OLD));
            self.is_near.store(pending.iter().any(|(given_at, _)| now >= given_at + OLD), SeqCst);
        }
    }
}

impl Given {
    /// Whether it still needs watching. An old gate is opened.
    fn is_pending(&self, is_old: bool) -> bool {
        match self {
            Self::Command(marker) => marker.upgrade().is_some_and(|marker| !is_old || !marker.is_done()),
            Self::Gate(gate) => {
                let closed = gate.upgrade().filter(|gate| !gate.is_open());
                if let Some(gate) = closed.as_ref().filter(|_| is_old) {
                    warn_once!(
                        "letting work run that has been held for 10 s, since i915 would cancel it after 20"
                    );
                    gate.open();
                }
                closed.is_some() && !is_old
            }
        }
    }
}
