//! The line that `XSCHED_REPORT` asks for. It may be written from a signal handler, so nothing here allocates.

use std::fs::OpenOptions;
use std::io::{self, Cursor, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crate::model::time::{MICROSECOND, Nanos, SECOND};
use crate::os;

/// A unit's holds. Written under the scheduler's lock.
#[derive(Default)]
pub struct Holds {
    count: AtomicU64,
    ended: AtomicU64,
    /// When the current one began; zero if there is none.
    since: AtomicU64,
}

impl Holds {
    pub fn begin(&self, now: Nanos) {
        self.count.fetch_add(1, Relaxed);
        self.since.store(now, Relaxed);
    }

    pub fn end(&self, now: Nanos) {
        self.ended.store(self.time(now), Relaxed);
        self.since.store(0, Relaxed);
    }

    pub fn count(&self) -> u64 {
        self.count.load(Relaxed)
    }

    pub fn time(&self, now: Nanos) -> Nanos {
        let since = self.since.load(Relaxed);
        self.ended.load(Relaxed) + if since == 0 { 0 } else { now.saturating_sub(since) }
    }
}

pub struct Report {
    pub pid: u32,
    pub commands: u64,
    /// The lowest of the process's devices; zero if it ran unscheduled.
    pub level: u8,
    pub holds: u64,
    pub held: Nanos,
}

impl Report {
    /// Appends in one write, so that the lines of processes that end together do not mix.
    pub fn append_to(&self, path: &Path) -> io::Result<()> {
        let Self { pid, commands, level, holds, held } = self;
        let (seconds, micros) = (held / SECOND, held % SECOND / MICROSECOND);
        let mut line = Cursor::new([0; 192]);
        writeln!(
            line,
            r#"{{"pid":{pid},"commands":{commands},"level":{level},"holds":{holds},"held_seconds":{seconds}.{micros:06}}}"#
        )?;
        // A pipe that nobody reads must not keep the process from ending.
        let mut file = OpenOptions::new()
            .append(true)
            .create(true)
            .custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY)
            .open(path)?;
        os::without_fatal_signal(|| file.write_all(&line.get_ref()[..line.position() as usize]))
    }
}
