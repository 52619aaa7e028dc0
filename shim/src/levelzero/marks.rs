//! Gates and markers. A gate may only be closed again once the device has passed it, so the next marker keeps it.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};

use sched_core::backend::{self, Error, Marker};
use sched_core::clock::{self, Nanos};
use sched_core::os::interruptibly;
use sched_core::sync::{Wakeup, lock};

use super::driver::{Handle, Status};
use super::supplies::{GateParts, Supplies};

pub type Gates = Vec<Arc<Gate>>;

/// Whoever drops the last reference must know that the device has passed it.
pub struct Gate {
    supplies: Arc<Supplies>,
    parts: GateParts,
    is_open: AtomicBool,
    opened: Wakeup,
}

impl Gate {
    /// A closed one.
    pub fn new(supplies: &Arc<Supplies>) -> Result<Arc<Self>, Error> {
        let (is_open, opened) = Default::default();
        Ok(Arc::new(Self { parts: supplies.gate()?, supplies: supplies.clone(), is_open, opened }))
    }

    pub fn is_open(&self) -> bool {
        self.is_open.load(SeqCst)
    }

    /// For the one caller whose command the gate is for.
    pub fn opens_within(&self, time: Nanos) -> bool {
        let deadline = clock::now() + time;
        while !self.is_open() && clock::now() < deadline {
            interruptibly(|| self.opened.wait(deadline));
        }
        self.is_open()
    }
}

impl backend::Gate for Gate {
    /// The event for a wait list, or the list for a command queue to execute.
    fn handle(&self) -> usize {
        if self.supplies.shape.is_list { self.parts.event } else { self.parts.list }
    }

    fn open(&self) {
        // SAFETY: the event is ours, and lives as long as the queue.
        let _ = self.supplies.with(|driver| Ok(unsafe { driver.zeEventHostSignal(self.parts.event) }));
        self.is_open.store(true, SeqCst);
        self.opened.wake();
    }
}

impl Drop for Gate {
    fn drop(&mut self) {
        lock(&self.supplies.spares).gates.push(self.parts);
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Progress {
    Pending,
    Reached,
    /// There is no telling any more.
    Lost,
}

pub struct Mark {
    supplies: Arc<Supplies>,
    unmarked: Arc<Mutex<Gates>>,
    pub handle: Handle,
    is_ours: bool,
    /// Those that the device has passed when it gets here.
    gates: Gates,
    state: Mutex<Progress>,
}

impl Mark {
    /// If it is dropped before it is reached, its `gates` go to `unmarked`.
    pub fn new(
        supplies: &Arc<Supplies>,
        handle: Handle,
        is_ours: bool,
        gates: Gates,
        unmarked: &Arc<Mutex<Gates>>,
    ) -> Arc<Self> {
        let (supplies, unmarked, state) = (supplies.clone(), unmarked.clone(), Mutex::new(Progress::Pending));
        Arc::new(Self { supplies, unmarked, handle, is_ours, gates, state })
    }

    /// Asks the driver, and takes `otherwise` for an answer of "not yet".
    fn update(&self, otherwise: Progress) -> Progress {
        let mut state = lock(&self.state);
        if *state == Progress::Pending {
            // SAFETY: ours lives as long as the queue, and the program's until `give_back`, which needs the lock.
            let status = self.supplies.with(|driver| unsafe {
                Ok(match self.supplies.shape.is_list {
                    true => driver.zeEventQueryStatus(self.handle),
                    false => driver.zeFenceQueryStatus(self.handle),
                })
            });
            *state = match status {
                Ok(Status::SUCCESS) => Progress::Reached,
                Ok(Status::NOT_READY) => otherwise,
                _ => Progress::Lost,
            };
        }
        *state
    }

    /// To be called before the program resets its fence, destroys it or submits it again.
    pub fn give_back(&self) {
        self.update(Progress::Lost);
    }

    /// The driver refused the command that was to signal it.
    pub fn withdraw(self: Arc<Self>) {
        *lock(&self.state) = Progress::Lost;
        lock(&self.supplies.spares).markers.extend(self.is_ours.then_some(self.handle));
    }

    pub fn is_reached(&self) -> bool {
        self.update(Progress::Pending) == Progress::Reached
    }
}

impl Marker for Mark {
    fn is_done(&self) -> bool {
        self.update(Progress::Pending) != Progress::Pending
    }
}

impl Drop for Mark {
    fn drop(&mut self) {
        if *lock(&self.state) != Progress::Reached {
            lock(&self.unmarked).append(&mut self.gates);
        } else if self.is_ours {
            lock(&self.supplies.spares).markers.push(self.handle);
        }
    }
}

/// The marker of a command that needs none in the queue: it has ended once these have.
pub struct After(pub Vec<Arc<dyn Marker>>);

impl Marker for After {
    fn is_done(&self) -> bool {
        self.0.iter().all(|marker| marker.is_done())
    }
}
