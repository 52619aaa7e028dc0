//! What a back end supplies: the driver's primitives, and no scheduling logic.
//!
//! Unless a method says otherwise, the scheduler calls it with no lock held that a decision needs, so it may
//! block in the driver, and the driver may run the program's callbacks from it. A driver call that may
//! block goes in [`crate::os::interruptibly`], and nothing else does: a signal handler may call `exit` there.

use std::fmt;
use std::sync::Arc;
use std::task::Waker;

use crate::model::Slice;
use crate::os::sync::WakeFlag;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Error {
    Unsupported,
    /// The named driver call returned this status.
    Driver(&'static str, i64),
    /// The named driver call reported success and changed nothing.
    Ignored(&'static str),
    /// A context that was restored from a checkpoint has come back so.
    NotPreemptible,
    /// The driver is older than this release.
    TooOld {
        needed: u32,
    },
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Unsupported => write!(f, "the driver does not offer it"),
            Self::Driver(call, status) => write!(f, "{call} returned {status}"),
            Self::Ignored(call) => write!(f, "{call} had no effect"),
            Self::NotPreemptible => write!(f, "the driver has restored a context without that ability"),
            Self::TooOld { needed } => write!(f, "that needs release {needed} of the driver, or a later one"),
        }
    }
}

/// Level 3: control over the hardware's own scheduling of this process's contexts on one device.
/// No method may wait for device work or enter the user-space driver, whose locks a held caller owns.
pub trait Interrupter: Send + Sync {
    /// Takes on the contexts that have been made since the last call. The other methods know only those.
    /// An interrupter whose contexts never change has nothing to do.
    fn adopt(&self) -> Result<(), Error> {
        Ok(())
    }
    /// How many contexts take turns on the device. Never blocks.
    fn contexts(&self) -> usize;
    /// Does nothing to contexts that are known to have this slice. After a failure, none is.
    fn set_slice(&self, slice: Slice) -> Result<(), Error>;
    /// Stops the running kernels, or lets them go on where they were. Not counted: a repeat does nothing,
    /// but after a failure or for channels that are new.
    fn set_stopped(&self, stopped: bool) -> Result<(), Error>;
    /// How often the hardware has put these contexts on the device in place of another. Wraps.
    fn switches(&self) -> Result<u32, Error>;
    /// How often it had taken them off in the middle of a kernel, at the last call of [`Self::switches`]; `None` if
    /// it does not tell. Wraps, and never blocks.
    fn preemptions(&self) -> Option<u32> {
        None
    }
    /// Whether they were on the device then. Never blocks.
    fn was_resident(&self) -> bool {
        true
    }
}

/// How a queue keeps back commands that the driver already has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Gating {
    /// It cannot: the caller waits instead.
    None,
    /// The device looks at a switch that can close again: [`HwQueue::insert_gate`] and [`HwQueue::set_gates`].
    Switched,
    /// Each gate opens once: [`HwQueue::create_gate`]. Such a queue is paced even with no rival,
    /// and never makes an inline caller wait for a gate.
    OneShot,
}

#[derive(Clone, Copy, Debug)]
pub struct Traits {
    pub gating: Gating,
    /// `None` if commands finish in order, else how many the device can run at once.
    pub lanes: Option<u32>,
    /// Whether [`HwQueue::drained`] can answer. If not, every command gets a marker. Unlike the others, this may
    /// change.
    pub watchable: bool,
}

/// One native stream or command queue.
pub trait HwQueue: Send + Sync {
    fn traits(&self) -> Traits;

    /// The program's handle for it, to show to people.
    fn handle(&self) -> usize;

    /// XSched's `XDevice` for its device: the type, shifted by 32 bits, and the PCI address.
    fn address(&self) -> u64 {
        0
    }

    /// Returns once all that the queue holds has finished. Called on any thread, until the XQueue is closed.
    fn synchronize(&self) -> Result<(), Error> {
        self.mark().map(|marker| marker.wait())
    }

    /// Runs `launch` once, with whatever must be current on a thread that gives the queue a deferred command.
    fn with_context(&self, launch: &mut dyn FnMut()) {
        launch();
    }

    /// Marks all that the queue holds. Called on a submitting thread, right after a command that
    /// brought no marker of its own. The worker for deferred commands is one, until the XQueue is closed.
    fn mark(&self) -> Result<Arc<dyn Marker>, Error>;

    /// Whether all that the queue holds has finished; `None` if that cannot be asked now. Called
    /// from the scheduler's thread at any time, so it must add nothing to the queue.
    fn drained(&self) -> Option<bool> {
        None
    }

    /// Makes later commands wait while the switch is closed. Called on the submitting thread.
    /// On `Err`, nothing was enqueued; `Unsupported` means that it will never work.
    fn insert_gate(&self) -> Result<(), Error> {
        Err(Error::Unsupported)
    }

    /// Moves the switch, which is this queue's alone. Called under a lock: it must not enter the driver.
    fn set_gates(&self, _open: bool) -> Result<(), Error> {
        Err(Error::Unsupported)
    }

    /// A closed gate for the caller to put before its command. Called under a lock: it must not block.
    fn create_gate(&self) -> Result<Arc<dyn Gate>, Error> {
        Err(Error::Unsupported)
    }
}

pub trait Gate: Send + Sync {
    /// The native object that the command must wait for. Valid as long as the gate is.
    fn handle(&self) -> usize;
    /// Called once.
    fn open(&self);
}

pub trait Marker: Send + Sync {
    /// Whether the marked work has ended, well or not. Never waits for it. Called on any thread.
    fn is_done(&self) -> bool;

    /// Returns once the marked work has ended, where the back end needs that for itself.
    fn wait(&self) {}

    /// Whether the marked command is known to be on the device now.
    fn is_running(&self) -> bool {
        false
    }

    /// For a marker that a parked command waits for: asks that `waker` be woken when the marker may have become done,
    /// which it must then stay. The back end wakes the watcher after that. Must not enter the driver.
    /// After `false`, the marker is polled. After `true` it is too, but the more rarely the more commands are parked.
    fn wake_when_done(&self, _waker: &Waker) -> bool {
        false
    }

    /// Asks for a prompt call of `watcher.wake()` when the work ends. After `false`, the marker is polled.
    fn notify(&self, _watcher: &'static WakeFlag) -> bool {
        false
    }
}

/// The marker of work that has been waited for.
pub struct Finished;

impl Marker for Finished {
    fn is_done(&self) -> bool {
        true
    }
}
