//! What the command asks of a running process, and what the process answers.

use super::device::Level;
use super::time::Nanos;

/// The low bits of a unit's or queue's id, which tell it from the others of its process.
pub const SERIAL_BITS: u32 = 28;

/// What is asked of a running process. What is `None` stays as it is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Request {
    pub priority: Option<i32>,
    pub share: Option<u8>,
    pub cap: Option<u8>,
    /// Zero is no deadline.
    pub deadline: Option<Nanos>,
    pub paused: Option<bool>,
    /// Asks each unit to list its busiest queues.
    pub list_queues: bool,
    /// Asks for the page of the process's queues whose handles are above this one.
    pub page_after: Option<u64>,
}

/// What the next command of a queue waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wait {
    /// It has no command.
    Nothing,
    /// The device has it.
    Device,
    /// The end of a hold.
    Scheduler,
    /// A user event.
    Program,
    /// Work on another device.
    OtherUnit,
}

/// A queue, as `xsched ps --queues` lists it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct QueueState {
    /// The program's handle for it.
    pub handle: u64,
    /// Commands not known to have ended. With no rival and nobody looking, all since the queue was last seen empty.
    pub pending: u32,
    pub waits_for: Wait,
}

/// A queue, as `xserver` lists it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Listed {
    /// Its `XQueueHandle`; never zero.
    pub handle: u64,
    /// In the observer's PID namespace; 0 for a process that has no pid there.
    pub pid: u32,
    pub(crate) slot: usize,
    /// XSched's `XDevice` for its device.
    pub device: u64,
    pub level: u8,
    pub threshold: u32,
    pub batch_size: u32,
    pub ready: bool,
    /// By its program, or by the scheduler.
    pub suspended: bool,
}

/// What is asked of one queue. What is `None` stays as it is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct QueueRequest {
    pub priority: Option<i32>,
    pub share: Option<u8>,
    pub level: Option<Level>,
    pub threshold: Option<u32>,
    pub batch_size: Option<u32>,
}
