//! The kernel times that `XSCHED_PROFILE` asks for. A back end supplies a [`Stopwatch`] for each launch.
//!
//! One thread reads those that have stopped, and appends what is new to the file now and then, so that a
//! process that is killed leaves most of its totals. Exit only asks that thread for a last round, and so
//! is safe in a signal handler.

use std::collections::{HashMap, HashSet};
use std::fmt::Write as _;
use std::fs::OpenOptions;
use std::io::Write as _;
use std::mem;
use std::path::PathBuf;
use std::sync::Mutex;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::task::Poll;

use super::agent;
use super::scheduler::Scheduler;
use super::start::contain;
use crate::os::clock::{self, MILLISECOND, Nanos, SECOND};
use crate::os::sync::{Wakeup, lock, lock_within};
use crate::os::{self, PerProcess};
use crate::settings::Settings;
use crate::warn_once;

/// How many launches may have a stopwatch at once. Each thread that is launching may add one.
pub const POOL: usize = 4096;
const PERIOD: Nanos = 100 * MILLISECOND;
/// The pause between appends is at least this part of the profile's age, so the file grows ever more slowly.
const PAUSE_DIVISOR: Nanos = 20;
/// How long a caller waits while nothing finishes. The work may be waiting for that very caller.
const PATIENCE: Nanos = SECOND;

static PROFILE: PerProcess<Option<Profile>> = PerProcess::new();

/// The driver's events for one launch. Dropping it gives them back.
pub trait Stopwatch: Send {
    /// The device time, or `None` if it will never be known. Never waits for the device. Called on any thread.
    fn read(&self) -> Poll<Option<Nanos>>;
    /// Tells the launch's queue from others. While one launch runs, later ones there are read less often.
    fn queue(&self) -> usize;
}

struct Launch {
    name: Box<[u8]>,
    stopwatch: Option<Box<dyn Stopwatch>>,
}

#[derive(Default)]
struct Totals {
    count: u64,
    untimed: u64,
    total: Nanos,
    longest: Nanos,
}

#[derive(Default)]
struct Books {
    running: Vec<Launch>,
    /// What has not been written yet.
    totals: HashMap<Box<[u8]>, Totals>,
}

#[derive(Default)]
pub struct Profile {
    path: PathBuf,
    pid: u32,
    /// Apart from the books, whose lock is held in calls to the driver.
    fresh: Mutex<Vec<Launch>>,
    books: Mutex<Books>,
    stopwatches: AtomicUsize,
    /// A caller has waited for the pool in vain, and it has been full ever since.
    is_stuck: AtomicBool,
    is_over: AtomicBool,
    is_written: AtomicBool,
    wakeup: Wakeup,
}

impl Profile {
    /// Whether `XSCHED_PROFILE` is set. This is all that a launch pays if it is not.
    #[inline]
    pub fn is_wanted() -> bool {
        Settings::is_profiled()
    }

    /// This process's profile, from its first kernel until it exits.
    #[inline]
    pub fn get() -> Option<&'static Self> {
        PROFILE.get()?.as_ref().filter(|profile| !profile.is_over.load(SeqCst))
    }

    pub fn get_or_start() -> Option<&'static Self> {
        PROFILE.get_or_init(Self::start);
        Self::get()
    }

    fn start() -> Option<Self> {
        extern "C" fn at_exit() {
            contain(Profile::finish);
        }
        let path = Scheduler::get_or_start().settings().profile.clone()?;
        // The thread's first call waits until this one has returned.
        os::spawn(c"xsched-profile", || {
            _ = contain(|| PROFILE.get_or_init(|| None).as_ref().map(Self::serve))
        })
        .map_err(|why| log::warn!("this process is not profiled: cannot start a thread: {why}"))
        .ok()?;
        // Handlers run in reverse order, so the driver is still there for this one.
        // SAFETY: the library is never unloaded.
        unsafe { libc::atexit(at_exit) };
        Some(Self { path, pid: std::process::id(), ..Self::default() })
    }

    /// Whether the next launch may have a stopwatch. Waits for one, so call it before the launch is admitted.
    pub fn make_room(&self) -> bool {
        let in_use = || self.stopwatches.load(SeqCst);
        let has_room = in_use() < POOL || (!self.is_stuck.load(SeqCst) && self.await_fewer(in_use, POOL));
        self.is_stuck.store(!has_room, SeqCst);
        has_room
    }

    /// Reads stopwatches until `count` of them is below `limit`, or has stopped falling.
    pub fn await_fewer(&self, count: impl Fn() -> usize, limit: usize) -> bool {
        let (mut least, mut since) = (count(), clock::now());
        loop {
            self.catch_up();
            match count() {
                left if left < limit => return true,
                left if left < least => (least, since) = (left, clock::now()),
                _ if clock::now() > since + PATIENCE => return false,
                _ => {}
            }
            os::interruptibly(|| clock::sleep(MILLISECOND));
        }
    }

    /// The driver has taken a launch. Without a stopwatch it is only counted.
    pub fn add(&self, name: &[u8], stopwatch: Option<Box<dyn Stopwatch>>) {
        self.stopwatches.fetch_add(stopwatch.is_some().into(), SeqCst);
        lock(&self.fresh).push(Launch { name: name.into(), stopwatch });
    }

    /// Gives back the events of launches that have ended. The driver may call this from within itself.
    pub fn catch_up(&self) {
        if let Some(mut books) = lock_within(&self.books, PERIOD) {
            self.read(&mut books, false);
        }
    }

    fn read(&self, Books { running, totals }: &mut Books, reads_all: bool) {
        running.append(&mut lock(&self.fresh));
        let mut busy_queues = HashSet::new();
        running.retain_mut(|launch| {
            let time = match &launch.stopwatch {
                None => None,
                Some(stopwatch) if !reads_all && busy_queues.contains(&stopwatch.queue()) => return true,
                Some(stopwatch) => {
                    let Poll::Ready(time) = stopwatch.read() else {
                        busy_queues.insert(stopwatch.queue());
                        return true;
                    };
                    self.stopwatches.fetch_sub(1, SeqCst);
                    time
                }
            };
            totals.entry(mem::take(&mut launch.name)).or_default().add(time);
            false
        });
    }

    /// The thread's body.
    fn serve(&self) {
        let (began, mut append_at) = (clock::now(), 0);
        while !self.is_written.load(SeqCst) {
            self.wakeup.wait(clock::now() + PERIOD);
            // A process that runs unscheduled may have no agent to see to that.
            Scheduler::get().filter(|scheduler| scheduler.is_off()).map(agent::end_if_deserted);
            let (is_last, now, mut books) = (self.is_over.load(SeqCst), clock::now(), lock(&self.books));
            self.read(&mut books, true);
            if is_last {
                let Books { running, totals } = &mut *books;
                running.iter().for_each(|launch| totals.entry(launch.name.clone()).or_default().add(None));
            }
            if !books.totals.is_empty() && (is_last || now >= append_at) {
                let totals = mem::take(&mut books.totals);
                drop(books);
                self.append(&totals);
                append_at = now + (now - began) / PAUSE_DIVISOR;
            }
            self.is_written.store(is_last, SeqCst);
        }
    }

    /// Appends in one write, so that the lines of processes do not mix. This thread takes no signal if it fails.
    fn append(&self, totals: &HashMap<Box<[u8]>, Totals>) {
        let (path, lines): (_, String) =
            (&self.path, totals.iter().map(|(name, totals)| totals.line(self.pid, name)).collect());
        let file = OpenOptions::new().append(true).create(true).open(path);
        if let Err(why) = file.and_then(|mut file| file.write_all(lines.as_bytes())) {
            warn_once!("cannot append to XSCHED_PROFILE={path:?}: {why}");
        }
    }

    /// To be called at exit. The child of a `vfork` shares our memory, but has nothing to write.
    pub fn finish() {
        let Some(profile) = Self::get().filter(|profile| profile.pid == std::process::id()) else { return };
        profile.is_over.store(true, SeqCst);
        profile.wakeup.wake();
        let deadline = clock::now() + 2 * PATIENCE;
        while !profile.is_written.load(SeqCst) && clock::now() < deadline {
            clock::sleep(MILLISECOND);
        }
    }
}

impl Totals {
    fn add(&mut self, time: Option<Nanos>) {
        self.count += 1;
        self.untimed += u64::from(time.is_none());
        self.total = self.total.saturating_add(time.unwrap_or(0));
        self.longest = self.longest.max(time.unwrap_or(0));
    }

    fn line(&self, pid: u32, name: &[u8]) -> String {
        let mut quoted = String::new();
        for letter in String::from_utf8_lossy(name).chars() {
            if letter.is_control() || matches!(letter, '"' | '\\') {
                let _ = write!(quoted, "\\u{:04x}", u32::from(letter));
            } else {
                quoted.push(letter);
            }
        }
        let Self { count, untimed, .. } = self;
        let [total, longest] =
            [self.total, self.longest].map(|time| format!("{}.{:09}", time / SECOND, time % SECOND));
        format!(
            r#"{{"pid":{pid},"name":"{quoted}","count":{count},"untimed":{untimed},"total_seconds":{total},"longest_seconds":{longest}}}"#
        ) + "\n"
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_name_makes_one_line_of_json() {
        let mut totals = Totals::default();
        [Some(1_500_000_000), None, Some(7)].into_iter().for_each(|time| totals.add(time));
        assert_eq!(
            totals.line(9, b"a\"\\\n\x1b\xff"),
            "{\"pid\":9,\"name\":\"a\\u0022\\u005c\\u000a\\u001b\u{fffd}\",\"count\":3,\"untimed\":1,\
             \"total_seconds\":1.500000007,\"longest_seconds\":1.500000000}\n"
        );
    }
}
