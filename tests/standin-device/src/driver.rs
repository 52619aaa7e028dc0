//! One process's objects, behind one lock, and the ordering rules of streams.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, Once};
use std::time::Duration;

use crate::capture::{Capture, CaptureId, Member};
use crate::command::{Address, Command};
use crate::engine::{self, Point, QueueId, Queues};
use crate::handles::{Handle, Handles};
use crate::heap::{Block, Heap, PAGE};
use crate::machine::{MACHINE, Slot, violation};
use crate::mappings::Mappings;
use crate::memory::{Origin, Region};
use crate::pools::Pools;
use crate::reach::{HAS_FAULTED, Obstacle};
use crate::status::{Error, Result, require};

pub const LEGACY: Handle = 1;
pub const PER_THREAD: Handle = 2;

/// False before [`initialize`], and in a child forked after it.
pub static INITIALIZED: AtomicBool = AtomicBool::new(false);
pub static SUBMITTED: Condvar = Condvar::new();
pub static RETIRED: Condvar = Condvar::new();
pub static DRIVER: Mutex<Driver> = Mutex::new(Driver {
    contexts: Handles::new("context", 0x1000_0000),
    streams: Handles::new("stream", 0x2000_0000),
    events: Handles::new("event", 0x3000_0000),
    modules: Handles::new("module", 0x4000_0000),
    functions: Handles::new("function", 0x5000_0000),
    graphs: Handles::new("graph", 0x6000_0000),
    queues: Queues::new(),
    captures: BTreeMap::new(),
    memory: BTreeMap::new(),
    arrays: BTreeMap::new(),
    pools: Pools::new(),
    mappings: Mappings::new(),
});

// None of these has a destructor, so the driver can be called from other destructors.
thread_local! {
    pub static CURRENT: Cell<Handle> = const { Cell::new(0) };
    static THREAD: Cell<u64> = const { Cell::new(0) };
}

pub fn thread_id() -> u64 {
    static THREADS: AtomicU64 = AtomicU64::new(1);
    if THREAD.get() == 0 {
        THREAD.set(THREADS.fetch_add(1, SeqCst));
    }
    THREAD.get()
}

pub struct Context {
    /// The number by which the program knows its device.
    pub device: usize,
    pub slot: &'static Slot,
    pub legacy: QueueId,
    pub per_thread: BTreeMap<u64, QueueId>,
    /// The memory that the context itself takes.
    pub blocks: Vec<Block>,
    /// The pages that its small allocations share.
    pub pages: Heap,
    /// The contexts whose plain memory its kernels may use.
    pub peers: BTreeSet<Handle>,
    /// These two are kept, and have no effect: its flags, and the allocations on which copies are to be synchronous.
    pub flags: u32,
    pub synchronous: BTreeSet<Address>,
}

#[derive(Clone)]
pub enum Recorded {
    Never,
    At(Point),
    InCapture(Member),
}

pub struct Event {
    pub context: Handle,
    pub recorded: Recorded,
    /// `None` if it has no timing.
    pub stamp: Option<Arc<AtomicU64>>,
}

pub struct Driver {
    pub contexts: Handles<Context>,
    pub streams: Handles<QueueId>,
    pub events: Handles<Event>,
    /// Each with its context and PTX.
    pub modules: Handles<(Handle, String)>,
    /// Each with its context and name.
    pub functions: Handles<(Handle, &'static str)>,
    /// Executable or not; nodes are in an order in which they can run.
    pub graphs: Handles<Vec<Command>>,
    pub queues: Queues,
    pub captures: BTreeMap<CaptureId, Capture>,
    pub memory: BTreeMap<Address, Region>,
    pub arrays: BTreeMap<Handle, Region>,
    pub pools: Pools,
    pub mappings: Mappings,
}

/// Starts the driver, once. It fails in a forked child.
pub fn initialize() -> Result {
    extern "C" fn forked() {
        INITIALIZED.store(false, SeqCst);
    }
    static STARTED: Once = Once::new();
    STARTED.call_once(|| {
        engine::start();
        // SAFETY: the handler only stores to an atomic.
        unsafe { libc::pthread_atfork(None, None, Some(forked)) };
        INITIALIZED.store(true, SeqCst);
    });
    require(INITIALIZED.load(SeqCst), Error::NotInitialized)
}

/// A context on `gpu`, which the program calls `device`. It has the `handle` given, or else a new one.
pub fn open_context(device: usize, gpu: usize, handle: Option<Handle>) -> Result<Handle> {
    let mut driver = driver()?;
    let slot = MACHINE.claim(gpu);
    let context = Context {
        device,
        slot,
        legacy: 0,
        per_thread: BTreeMap::new(),
        blocks: Vec::new(),
        pages: Heap::new(gpu, PAGE),
        peers: BTreeSet::new(),
        flags: 0,
        synchronous: BTreeSet::new(),
    };
    let handle = match handle {
        Some(handle) => {
            driver.contexts.live.insert(handle, context);
            handle
        }
        None => driver.contexts.insert(context),
    };
    driver.contexts.get(handle)?.legacy = driver.queues.create(handle, slot, true);
    Ok(handle)
}

/// Waits for a context's work, and destroys it with all that was made in it.
pub fn close_context(handle: Handle) -> Result<Context> {
    let work = driver()?.work_of(handle);
    wait_for(&work)?;
    let context = driver()?.forget(handle).or(Err(Error::InvalidContext))?;
    MACHINE.release(context.slot);
    Ok(context)
}

pub fn driver() -> Result<MutexGuard<'static, Driver>> {
    require(INITIALIZED.load(SeqCst), Error::NotInitialized)?;
    let driver = DRIVER.lock().unwrap();
    is_sound().map(|()| driver)
}

fn is_sound() -> Result {
    require(!HAS_FAULTED.load(SeqCst), Error::IllegalAddress)
}

pub fn wait_for(points: &[Point]) -> Result {
    drop(RETIRED.wait_while(driver()?, |driver| is_sound().is_ok() && !driver.queues.are_past(points)));
    is_sound()
}

/// As [`wait_for`], but after `limit` it fails with [`Error::NotReady`].
pub fn wait_within(points: &[Point], limit: Duration) -> Result {
    let waited = RETIRED.wait_timeout_while(driver()?, limit, |driver| !driver.queues.are_past(points));
    require(!waited.unwrap().1.timed_out(), Error::NotReady)
}

/// Locks the driver once `stream` has room for a command.
pub fn with_room(stream: Handle) -> Result<(MutexGuard<'static, Driver>, QueueId)> {
    let mut driver = driver()?;
    loop {
        let id = driver.queue_of(stream)?;
        let queue = driver.queues.get(id);
        queue.overflowing = queue.is_full();
        if !queue.overflowing {
            return Ok((driver, id));
        }
        driver = RETIRED.wait(driver).unwrap();
    }
}

/// Adds `command` to `stream`, and says when it will be over unless it was captured.
pub fn submit(stream: Handle, command: Command) -> Result<Option<Point>> {
    let (mut driver, queue) = with_room(stream)?;
    driver.submit(queue, command)
}

impl Driver {
    pub fn current(&mut self) -> Result<(Handle, &mut Context)> {
        let handle = CURRENT.get();
        require(handle != 0, Error::InvalidContext)?;
        Ok((handle, self.contexts.live.get_mut(&handle).ok_or(Error::ContextIsDestroyed)?))
    }

    pub fn queue_of(&mut self, stream: Handle) -> Result<QueueId> {
        match stream {
            LEGACY => Ok(self.current()?.1.legacy),
            PER_THREAD => {
                let handle = self.current()?.0;
                let context = self.contexts.get(handle)?;
                let create = || self.queues.create(handle, context.slot, true);
                Ok(*context.per_thread.entry(thread_id()).or_insert_with(create))
            }
            _ => self.streams.get(stream).copied(),
        }
    }

    pub fn is_legacy(&self, id: QueueId) -> bool {
        self.contexts.live[&self.queues.all[&id].context].legacy == id
    }

    pub fn submit(&mut self, queue: QueueId, command: Command) -> Result<Option<Point>> {
        if self.membership(queue)?.is_some() {
            self.add_node(queue, command);
            return Ok(None);
        }
        Ok(Some(self.enqueue(queue, command, None)))
    }

    pub fn enqueue(&mut self, queue: QueueId, command: Command, after: Option<Point>) -> Point {
        if self.obstacle(self.queues.all[&queue].context, &command) == Some(Obstacle::Unmapped) {
            violation("work was submitted for memory that is not mapped");
        }
        let mut earlier = self.earlier_work(queue);
        earlier.extend(after);
        self.queues.push(queue, command, earlier)
    }

    /// What a new command in `id` would come after. The legacy stream and the blocking ones wait for each other.
    pub fn earlier_work(&self, id: QueueId) -> Vec<Point> {
        let queue = &self.queues.all[&id];
        let legacy = self.contexts.live[&queue.context].legacy;
        match (id == legacy, queue.blocking) {
            (true, _) => self.queues.tails(|other| other.context == queue.context && other.blocking),
            (false, true) => vec![self.queues.tail(id), self.queues.tail(legacy)],
            (false, false) => vec![self.queues.tail(id)],
        }
    }

    pub fn work_of(&self, context: Handle) -> Vec<Point> {
        self.queues.tails(|queue| queue.context == context)
    }

    /// Whether the bytes lie in one allocation, or in mappings that follow each other.
    pub fn is_mapped(&self, at: Address, bytes: usize) -> bool {
        let (Some(end), Some((start, first))) = (at.checked_add(bytes), self.memory.range(..=at).next_back())
        else {
            return false;
        };
        let mut reached = start + first.bytes;
        while reached < end && first.origin == Origin::Mapping {
            match self.memory.get(&reached) {
                Some(next) if next.origin == Origin::Mapping => reached += next.bytes,
                _ => break,
            }
        }
        end <= reached
    }

    /// Frees all that the process has of `gpu`, for a driver in which nothing outlives the device's reset.
    pub fn forget_memory(&mut self, gpu: usize) {
        self.memory.retain(|_, region| region.gpu != Some(gpu));
        self.pools.forget(gpu);
        self.mappings.forget(gpu);
    }

    /// Forgets a context, and all that was made in it.
    fn forget(&mut self, context: Handle) -> Result<Context> {
        self.contexts.get(context)?;
        let queues = &mut self.queues.all;
        queues.retain(|_, queue| queue.context != context);
        self.streams.live.retain(|_, queue| queues.contains_key(queue));
        self.captures.retain(|_, capture| queues.contains_key(&capture.origin));
        self.events.live.retain(|_, event| event.context != context);
        self.modules.live.retain(|_, module| module.0 != context);
        self.functions.live.retain(|_, function| function.0 != context);
        self.memory.retain(|_, region| region.context != context);
        self.arrays.retain(|_, array| array.context != context);
        self.contexts.live.values_mut().for_each(|other| _ = other.peers.remove(&context));
        self.contexts.remove(context)
    }
}
