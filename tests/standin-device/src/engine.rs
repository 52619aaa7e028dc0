//! Streams' queues, and the thread that retires their commands as the GPU gives time to their contexts.
//!
//! The streams of one context run side by side without slowing each other, as small kernels do.

use std::collections::{BTreeMap, VecDeque};
use std::sync::OnceLock;
use std::sync::atomic::Ordering::SeqCst;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};
use std::{mem, ptr};

use crate::capture::Member;
use crate::command::{Address, Command};
use crate::driver::{DRIVER, Driver, RETIRED, SUBMITTED};
use crate::handles::Handle;
use crate::machine::{MACHINE, Slot};
use crate::reach::HAS_FAULTED;

/// How often memory that a command waits for is read.
const POLL: Duration = Duration::from_millis(1);
/// How often a process looks whose channels are disabled. Hundreds may be, which costs a real GPU's host nothing.
const STOPPED_POLL: Duration = Duration::from_millis(100);
/// How far ahead a spinning kernel asks for time.
const SPIN_NS: u64 = 100_000_000;

/// The bytes that a copy moves in a second of real time. Without it a copy takes none.
pub static COPY_SPEED: OnceLock<usize> = OnceLock::new();

pub type QueueId = u64;

/// The moment at which a queue has retired so many commands.
#[derive(Clone, Copy)]
pub struct Point {
    queue: QueueId,
    count: u64,
}

struct Pending {
    command: Command,
    /// What it waits for in other queues.
    after: Vec<Point>,
    /// The context's clock when it was submitted.
    submitted_ns: u64,
}

pub struct Queue {
    pub context: Handle,
    slot: &'static Slot,
    /// Whether it is ordered with its context's legacy stream.
    pub blocking: bool,
    pub capture: Option<Member>,
    /// Whether a caller is waiting for room in it.
    pub overflowing: bool,
    pub destroyed: bool,
    pending: VecDeque<Pending>,
    retired: u64,
    /// The context's clock when the first pending command could start.
    free_since_ns: u64,
    spinning_since: Option<Instant>,
    /// The real time for which it has waited for values.
    waited_ns: u64,
    host_function: Option<JoinHandle<()>>,
}

impl Queue {
    pub fn is_full(&self) -> bool {
        self.pending.len() >= 1020
    }

    /// Throws away what has not run. Events among it are not reached.
    pub fn discard(&mut self) {
        self.pending.clear();
    }

    /// Whether the first command, which nothing else holds back, is over when the context's clock is at `now_ns`.
    fn run_first(&mut self, now_ns: u64) -> bool {
        let first = &self.pending[0];
        let over = match first.command {
            Command::Host(function, data) => {
                let running = self.host_function.get_or_insert_with(|| thread::spawn(move || function(data)));
                running.is_finished()
            }
            Command::AwaitFlag { limit_ms, .. } => {
                let spun = self.spinning_since.get_or_insert_with(Instant::now).elapsed();
                !first.command.is_polling() || spun.as_millis() > limit_ms.into()
            }
            Command::WaitValue { .. } => {
                let since = self.spinning_since.replace(Instant::now());
                self.waited_ns += since.map_or(0, |since| since.elapsed().as_nanos() as u64);
                !first.command.is_polling()
            }
            Command::Copy { .. } | Command::Upload { .. } if COPY_SPEED.get().is_some() => {
                let bytes = first.command.touches().next().map_or(0, |touch| touch.bytes);
                let spent = self.spinning_since.get_or_insert_with(Instant::now).elapsed();
                spent.as_secs_f64() * *COPY_SPEED.wait() as f64 >= bytes as f64
            }
            _ => {
                let end_ns = self.free_since_ns.max(first.submitted_ns) + first.command.duration_ns();
                if end_ns <= now_ns {
                    self.free_since_ns = end_ns;
                }
                return end_ns <= now_ns;
            }
        };
        if !over {
            self.free_since_ns = now_ns;
        }
        over
    }
}

#[derive(Default)]
pub struct Queues {
    next: QueueId,
    pub all: BTreeMap<QueueId, Queue>,
}

impl Queues {
    pub const fn new() -> Self {
        Self { next: 0, all: BTreeMap::new() }
    }

    pub fn create(&mut self, context: Handle, slot: &'static Slot, blocking: bool) -> QueueId {
        self.next += 1;
        let queue = Queue {
            context,
            slot,
            blocking,
            capture: None,
            overflowing: false,
            destroyed: false,
            pending: VecDeque::new(),
            retired: 0,
            free_since_ns: 0,
            spinning_since: None,
            waited_ns: 0,
            host_function: None,
        };
        self.all.insert(self.next, queue);
        self.next
    }

    pub fn get(&mut self, id: QueueId) -> &mut Queue {
        self.all.get_mut(&id).expect("a queue outlives its stream")
    }

    pub fn push(&mut self, id: QueueId, command: Command, mut after: Vec<Point>) -> Point {
        after.retain(|&point| point.queue != id && !self.is_past(point));
        let queue = self.get(id);
        queue.pending.push_back(Pending { command, after, submitted_ns: queue.slot.served_ns.load(SeqCst) });
        SUBMITTED.notify_one();
        self.tail(id)
    }

    pub fn tail(&self, id: QueueId) -> Point {
        Point { queue: id, count: self.all[&id].retired + self.all[&id].pending.len() as u64 }
    }

    pub fn tails(&self, wanted: impl Fn(&Queue) -> bool) -> Vec<Point> {
        self.all.iter().filter(|(_, queue)| wanted(queue)).map(|(&id, _)| self.tail(id)).collect()
    }

    pub fn is_past(&self, point: Point) -> bool {
        self.all.get(&point.queue).is_none_or(|queue| queue.retired >= point.count)
    }

    pub fn are_past(&self, points: &[Point]) -> bool {
        points.iter().all(|&point| self.is_past(point))
    }

    /// Whether a command that has not finished touches any of these bytes.
    pub(crate) fn will_touch(&self, at: Address, bytes: usize) -> bool {
        let pending = self.all.values().flat_map(|queue| &queue.pending);
        pending.flat_map(|it| it.command.touches()).any(|it| it.at < at + bytes && at < it.at + it.bytes)
    }

    /// Whether nothing can be retired until channels are enabled.
    fn are_stopped(&self) -> bool {
        let is_stopped = |queue: &Queue| {
            queue
                .pending
                .front()
                .is_none_or(|first| queue.slot.disabled.load(SeqCst) && !first.command.is_copy())
        };
        self.all.values().all(is_stopped)
    }

    fn retire_first(&mut self, id: QueueId) -> bool {
        let Some(first) = self.all[&id].pending.front() else { return false };
        let (ordered, is_copy) = (self.are_past(&first.after), first.command.is_copy());
        let queue = self.get(id);
        let now_ns = queue.slot.served_ns.load(SeqCst);
        if !ordered {
            queue.free_since_ns = now_ns;
            return false;
        }
        if (queue.slot.disabled.load(SeqCst) && !is_copy) || !queue.run_first(now_ns) {
            return false;
        }
        match queue.pending.pop_front().unwrap().command {
            Command::Stamp(stamp) => stamp.store(queue.free_since_ns + queue.waited_ns, SeqCst),
            command => command.finish(),
        }
        queue.retired += 1;
        (queue.spinning_since, queue.host_function) = (None, None);
        true
    }
}

impl Driver {
    /// The context's clock when `queue` will have run all that it can without help.
    fn runs_until_ns(&self, queue: &Queue) -> u64 {
        let mut at_ns = queue.free_since_ns;
        let is_polling =
            |command: &Command| self.obstacle(queue.context, command).is_none() && command.is_polling();
        for Pending { command, after, submitted_ns } in &queue.pending {
            match command {
                _ if !self.queues.are_past(after) => break,
                Command::AwaitFlag { .. } if is_polling(command) => return at_ns + SPIN_NS,
                Command::WaitValue { .. } if is_polling(command) => break,
                Command::Host(..) => break,
                _ => at_ns = at_ns.max(*submitted_ns) + command.duration_ns(),
            }
        }
        at_ns
    }

    /// Retires the first command of `id` if it is over, or ends all work if it cannot reach its memory.
    fn advance(&mut self, id: QueueId) -> bool {
        let queue = &self.queues.all[&id];
        let Some(first) = queue.pending.front() else { return false };
        if self.queues.are_past(&first.after) && self.obstacle(queue.context, &first.command).is_some() {
            HAS_FAULTED.store(true, SeqCst);
            self.queues.all.values_mut().for_each(Queue::discard);
            return true;
        }
        self.queues.retire_first(id)
    }

    /// Retires what is over and tells the GPUs what is left. Returns whether anything is.
    fn step(&mut self) -> bool {
        self.contexts.live.values().for_each(|context| MACHINE.advance(context.slot.gpu()));
        let ids: Vec<QueueId> = self.queues.all.keys().copied().collect();
        while ids.iter().filter(|&&id| self.advance(id)).count() > 0 {
            RETIRED.notify_all();
        }
        self.queues.all.retain(|_, queue| !(queue.destroyed && queue.pending.is_empty()));
        for (&handle, context) in &self.contexts.live {
            let own = self.queues.all.values().filter(|queue| queue.context == handle);
            let wanted_ns = own.map(|queue| self.runs_until_ns(queue)).max();
            context.slot.wanted_ns.store(wanted_ns.unwrap_or(0), SeqCst);
        }
        self.queues.all.values().any(|queue| !queue.pending.is_empty())
    }
}

/// Starts the thread, with all signals blocked so that it takes none of the program's.
pub(crate) fn start() {
    // SAFETY: the sets are plain data, and filled before they are read.
    unsafe {
        let (mut all, mut before) = (mem::zeroed(), mem::zeroed());
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut before);
        thread::Builder::new().name("stand-in".into()).spawn(run).expect("cannot start a thread");
        libc::pthread_sigmask(libc::SIG_SETMASK, &before, ptr::null_mut());
    }
}

/// To be called after channels have been enabled. It takes no lock, so now and then the thread sleeps on until its next look.
pub fn resume() {
    SUBMITTED.notify_one();
}

fn run() {
    let mut driver = DRIVER.lock().unwrap();
    loop {
        driver = match driver.step() {
            true if driver.queues.are_stopped() => SUBMITTED.wait_timeout(driver, STOPPED_POLL).unwrap().0,
            true => SUBMITTED.wait_timeout(driver, POLL).unwrap().0,
            false => SUBMITTED.wait(driver).unwrap(),
        };
    }
}
