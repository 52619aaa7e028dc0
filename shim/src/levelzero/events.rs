//! What a wait for one of the program's events depends on: the program itself, or some command.
//!
//! Any event may be signalled by the host or by a command, even one submitted after the wait. So a waiting
//! command is parked for as long as no command that could run will signal its event. To count a parked command as
//! work by mistake is harmless, but to park one by mistake keeps its gate closed. So the driver is asked too.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex, Weak};

use sched_core::backend::Marker;
use sched_core::sync::lock;
use sched_core::{Command, Dependency, Scheduler, XQueue};

use super::driver::{Handle, Loader, Status};

/// The command that will signal an event.
#[derive(Clone)]
pub struct Source {
    pub queue: Weak<XQueue>,
    pub marker: Weak<dyn Marker>,
    /// Done once that command no longer waits for the program.
    pub latch: Option<Arc<dyn Marker>>,
}

impl Source {
    fn can_run(&self) -> bool {
        self.latch.as_ref().is_none_or(|latch| latch.is_done())
    }
}

/// A recording into a graph, shared by the lists that take part in it.
#[derive(Clone, Default)]
pub struct Capture(Arc<AtomicBool>);

impl Capture {
    pub fn is_on(&self) -> bool {
        !self.0.load(SeqCst)
    }

    pub fn end(&self) {
        self.0.store(true, SeqCst);
    }
}

#[derive(Default)]
pub struct Event(Mutex<State>);

#[derive(Default)]
struct State {
    /// Set while it lives, if this process's host may signal it and no other process can.
    local: Option<(Loader, Handle)>,
    source: Option<Source>,
    capture: Option<Capture>,
    /// How often it was signalled, promised by a command that can run, or destroyed.
    promises: u64,
    is_awaited: bool,
}

impl State {
    fn is_signalled(&self) -> bool {
        // SAFETY: the event is visible to the host, and its destruction waits for the lock that we hold.
        let ask = |(loader, event): (Loader, _)| unsafe { loader.call().zeEventQueryStatus(event) };
        self.local.is_some_and(|local| ask(local) != Status::NOT_READY)
    }
}

impl Event {
    pub fn local(loader: Loader, handle: Handle) -> Self {
        Self(Mutex::new(State { local: Some((loader, handle)), ..State::default() }))
    }

    /// Notes that `source` will signal the event. `None` means that the host has signalled it.
    pub fn promise(&self, source: Option<Source>) {
        let mut state = lock(&self.0);
        let is_sure = source.as_ref().is_none_or(Source::can_run);
        state.promises += u64::from(is_sure);
        (state.source, state.capture) = (source, None);
        if is_sure && std::mem::take(&mut state.is_awaited) {
            Scheduler::get().map(Scheduler::wake_watchers);
        }
    }

    pub fn reset(&self) {
        lock(&self.0).source = None;
    }

    /// To be called before the driver destroys it.
    pub fn destroy(&self) {
        lock(&self.0).local = None;
        self.promise(None);
    }

    /// Says that its signal was recorded into a graph. A list that waits for it joins that capture.
    pub fn note_capture(&self, capture: &Capture) {
        lock(&self.0).capture = Some(capture.clone());
    }

    pub fn capture(&self) -> Option<Capture> {
        lock(&self.0).capture.clone().filter(Capture::is_on)
    }

    /// Adds to a command for `waiter` what its wait for this event depends on. `is_gone` ends the wait.
    pub fn explain(self: &Arc<Self>, waiter: &XQueue, is_gone: &Arc<AtomicBool>, command: &mut Command) {
        let mut state = lock(&self.0);
        let source = state.source.clone();
        let needs_program = match &source {
            Some(source) => !source.can_run(),
            None => state.local.is_some(),
        };
        if needs_program && !state.is_signalled() {
            state.is_awaited = true;
            let (event, is_gone, source) = (self.clone(), is_gone.clone(), source.clone());
            command.after.push(Arc::new(Need { event, is_gone, source, promises: state.promises }));
        }
        drop(state);
        let dependency = |source: Source| {
            let link =
                Some(source.queue.upgrade()?.link()).filter(|link| !std::ptr::eq(*link, waiter.link()))?;
            Some(Dependency { link, marker: source.marker.upgrade()? })
        };
        command.dependencies.extend(source.filter(|_| waiter.has_rival()).and_then(dependency));
    }
}

/// Done once an event no longer waits for the program.
struct Need {
    event: Arc<Event>,
    /// Whether the waiting queue has been destroyed, and the event perhaps with its pool.
    is_gone: Arc<AtomicBool>,
    /// The event's `source` and `promises` when the wait was submitted.
    source: Option<Source>,
    promises: u64,
}

impl Marker for Need {
    fn is_done(&self) -> bool {
        let state = lock(&self.event.0);
        self.is_gone.load(SeqCst)
            || state.promises != self.promises
            || self.source.iter().chain(&state.source).any(Source::can_run)
            || state.is_signalled()
    }
}

/// What one or more commands do with events.
#[derive(Clone, Default)]
pub struct Uses {
    /// Those that must be signalled before anything happens. A wait further on does not count: the
    /// program may signal its event only when it has seen the commands before it end.
    pub waits: Vec<Arc<Event>>,
    /// In order: an event, and whether it is signalled or else reset.
    pub changes: Vec<(Arc<Event>, bool)>,
    /// Whether any of the commands does more than wait.
    pub acts: bool,
}

impl Uses {
    pub fn then(&mut self, next: &Self) {
        if !self.acts {
            self.waits.extend_from_slice(&next.waits);
        }
        self.changes.extend_from_slice(&next.changes);
        self.acts |= next.acts;
    }

    /// To be called once the commands are submitted.
    pub fn apply(&self, source: &Source) {
        for (event, is_signalled) in &self.changes {
            if *is_signalled { event.promise(Some(source.clone())) } else { event.reset() }
        }
    }
}
