//! One process's objects, behind one lock, which is never held during a wait.

use std::collections::BTreeMap;
use std::mem::MaybeUninit;
use std::sync::atomic::AtomicU32;
use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use standin_device::command::Command;
use standin_device::driver::{driver, wait_for, wait_within};
use standin_device::engine::Point;
pub use standin_device::handles::Handle;
use standin_device::handles::Handles;
use standin_device::machine::violation;
use standin_device::status;

pub type Result<T = ()> = std::result::Result<T, Error>;

#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u32)]
pub enum Error {
    NotReady = 1,
    OutOfDeviceMemory = 0x7000_0003,
    ModuleBuildFailure = 0x7000_0004,
    Uninitialized = 0x7800_0001,
    InvalidArgument = 0x7800_0004,
    InvalidNullHandle = 0x7800_0005,
    InvalidNullPointer = 0x7800_0007,
    InvalidSize = 0x7800_0008,
    UnsupportedSize = 0x7800_0009,
    UnsupportedAlignment = 0x7800_000a,
    InvalidSynchronizationObject = 0x7800_000b,
    UnsupportedImageFormat = 0x7800_000e,
    InvalidKernelName = 0x7800_0011,
    InvalidCommandListType = 0x7800_0019,
}

impl From<status::Error> for Error {
    fn from(error: status::Error) -> Self {
        match error {
            status::Error::NotReady => Self::NotReady,
            status::Error::NotInitialized => Self::Uninitialized,
            status::Error::InvalidHandle => Self::InvalidNullHandle,
            status::Error::OutOfMemory => Self::OutOfDeviceMemory,
            _ => Self::InvalidArgument,
        }
    }
}

pub fn require(condition: bool, otherwise: Error) -> Result {
    if condition { Ok(()) } else { Err(otherwise) }
}

/// An out-parameter, which may be null.
pub type Out<'a, T> = Option<&'a mut MaybeUninit<T>>;

pub fn put<T>(out: Out<T>, value: T) -> Result {
    out.ok_or(Error::InvalidNullPointer)?.write(value);
    Ok(())
}

/// A structure of the API, with the fields that follow its type and its extension.
#[repr(C)]
pub struct Desc<T> {
    kind: u32,
    next: *mut Desc<()>,
    pub fields: T,
}

impl<T> Desc<T> {
    /// Its extension of this `kind`, whose fields are an `E`.
    pub fn extension<E>(&self, kind: u32) -> Option<*mut Desc<E>> {
        // SAFETY: the API demands that each extension is null, or a structure of its own.
        let read = |next: *mut Desc<()>| unsafe { next.as_ref() }.map(|it| (next, it.kind, it.next));
        let mut all = std::iter::successors(read(self.next), |(.., next)| read(*next));
        all.find(|(_, its, _)| *its == kind).map(|(at, ..)| at.cast())
    }
}

/// The fields of a structure, which must say that it is of `kind`.
pub fn fields<T>(desc: Option<&Desc<T>>, kind: u32) -> Result<&T> {
    let desc = desc.ok_or(Error::InvalidNullPointer)?;
    require(desc.kind == kind, Error::InvalidArgument).map(|()| &desc.fields)
}

/// An array of handles that the caller keeps valid during the call.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Array(pub *const Handle);

impl Array {
    pub fn read(self, length: u32) -> Result<Vec<Handle>> {
        require(length == 0 || !self.0.is_null(), Error::InvalidSize)?;
        // SAFETY: the API demands `length` handles there.
        Ok((0..length as usize).map(|index| unsafe { *self.0.add(index) }).collect())
    }
}

#[derive(Clone)]
pub enum Step {
    Run(Command),
    Wait(Handle),
    /// Signals an event, or resets it.
    Set(Handle, bool),
}

/// A command queue, or what an immediate list has of one.
#[derive(Clone, Copy)]
pub struct Queue {
    pub context: Handle,
    pub stream: Handle,
    pub is_synchronous: bool,
}

#[derive(Default)]
pub struct List {
    pub context: Handle,
    pub immediate: Option<Queue>,
    pub steps: Vec<Step>,
    pub is_closed: bool,
    pub is_cooperative: bool,
    /// The end of its last execution.
    pub used_until: Option<Point>,
    /// The graph that it records into.
    pub graph: Option<Handle>,
}

pub struct Pool {
    pub context: Handle,
    pub is_host_visible: bool,
    pub room: u32,
}

pub struct Event {
    pub pool: Handle,
    pub index: u32,
    /// One if it is signalled.
    pub word: &'static AtomicU32,
    pub waits: Vec<Point>,
    pub changes: Vec<Point>,
    /// The graph in which it was last signalled.
    pub graph: Option<Handle>,
}

pub struct Fence {
    pub queue: Handle,
    /// `None` until it is submitted.
    pub point: Option<Point>,
}

pub struct Kernel {
    pub name: &'static str,
    pub group: u32,
    pub arguments: [u64; 4],
}

pub struct Objects {
    pub contexts: Handles<()>,
    pub queues: Handles<Queue>,
    pub lists: Handles<List>,
    pub pools: Handles<Pool>,
    pub events: Handles<Event>,
    pub fences: Handles<Fence>,
    pub modules: Handles<Vec<u8>>,
    pub kernels: Handles<Kernel>,
    pub graphs: Handles<Vec<Step>>,
    /// For each GPU in use, the simulated device's own context.
    pub claims: BTreeMap<usize, Handle>,
}

pub fn objects() -> MutexGuard<'static, Objects> {
    static OBJECTS: Mutex<Objects> = Mutex::new(Objects {
        contexts: Handles::new("context", 0x1100_0000),
        queues: Handles::new("command queue", 0x2100_0000),
        lists: Handles::new("command list", 0x3100_0000),
        pools: Handles::new("event pool", 0x4100_0000),
        events: Handles::new("event", 0x5100_0000),
        fences: Handles::new("fence", 0x6100_0000),
        modules: Handles::new("module", 0x7100_0000),
        kernels: Handles::new("kernel", 0x8100_0000),
        graphs: Handles::new("graph", 0x9100_0000),
        claims: BTreeMap::new(),
    });
    OBJECTS.lock().unwrap()
}

impl Objects {
    /// Gives all of `steps` to the device, or none. Returns when they will be over.
    pub fn run(&mut self, stream: Handle, steps: &[Step]) -> Result<Point> {
        for step in steps {
            if let Step::Wait(event) | Step::Set(event, _) = step {
                self.events.get(*event)?;
            }
        }
        let mut device = driver()?;
        let queue = device.queue_of(stream)?;
        for step in steps {
            let (command, uses) = match *step {
                Step::Run(ref command) => (command.clone(), &mut Vec::new()),
                Step::Wait(event) => {
                    let Event { word, waits, .. } = self.events.get(event)?;
                    (Command::WaitValue { at: word.as_ptr() as usize, value: 1, relation: 1 }, waits)
                }
                Step::Set(event, value) => {
                    let Event { word, changes, .. } = self.events.get(event)?;
                    (Command::WriteValue { at: word.as_ptr() as usize, value: value.into() }, changes)
                }
            };
            uses.retain(|point| !device.queues.is_past(*point));
            uses.push(device.enqueue(queue, command, None));
        }
        Ok(device.queues.tail(queue))
    }
}

/// Records a violation if the device has not got past all of `points`.
pub fn forbid_before(points: &[Point], what: &str) -> Result {
    forbid(!driver()?.queues.are_past(points), what);
    Ok(())
}

pub fn forbid(has_happened: bool, what: &str) {
    if has_happened {
        violation(what);
    }
}

pub fn wait(points: &[Point], timeout: u64) -> Result {
    match timeout {
        0 => require(driver()?.queues.are_past(points), Error::NotReady),
        u64::MAX => Ok(wait_for(points)?),
        _ => Ok(wait_within(points, Duration::from_nanos(timeout))?),
    }
}
