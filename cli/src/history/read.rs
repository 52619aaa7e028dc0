//! Reads the files of a history, and keeps the latest record of each unit.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::{self, BufRead, BufReader, ErrorKind, Read};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;
use std::rc::Rc;

use anyhow::Context;
use jiff::Timestamp;
use sched_core::history::{FILES, generation};
use sched_core::model::JobId;

use super::line::{self, End, Line, Unread};

/// No line of ours comes near it. A longer one is read in pieces, which count as damaged.
const LONGEST_LINE: u64 = 1 << 20;

#[derive(Clone)]
pub struct Job {
    pub id: JobId,
    pub uid: u32,
    pub name: Rc<str>,
}

pub struct Wait {
    pub reason: Rc<str>,
    pub job: Option<Job>,
    pub micros: u64,
}

/// What one process has had of one device.
pub struct Unit {
    pub job: Job,
    pub job_began: Timestamp,
    pub seen: Timestamp,
    pub end: End,
    pub device: u64,
    pub device_micros: u64,
    pub held_micros: u64,
    /// That of its whole job on the device, so far.
    pub memory_peak: u64,
    pub waits: Vec<Wait>,
}

#[derive(Default)]
pub struct Reader {
    units: Vec<Unit>,
    /// How many lines were left out.
    pub damaged: usize,
    pub of_later_version: usize,
    /// Where each unit is in `units`. Among millions a number alone may come twice.
    places: HashMap<(u64, Timestamp), usize>,
    /// Most names come many times, and are kept once.
    words: HashSet<Rc<str>>,
}

impl Reader {
    pub fn read_history(&mut self, newest: &Path) -> anyhow::Result<()> {
        // A rotation moves files to higher numbers. So in this order none is missed, but one may come twice.
        let (mut files, mut seen) = (Vec::new(), HashSet::new());
        let cannot_read = |age| format!("cannot read the history {}", generation(newest, age).display());
        for age in 0..FILES {
            if let Some((file, inode)) = open(&generation(newest, age)).with_context(|| cannot_read(age))? {
                files.extend(seen.insert(inode).then_some((age, file)));
            }
        }
        files.into_iter().rev().try_for_each(|(age, file)| {
            self.read(BufReader::with_capacity(1 << 16, file)).with_context(|| cannot_read(age))
        })
    }

    pub fn read(&mut self, mut lines: impl BufRead) -> io::Result<()> {
        let mut bytes = Vec::new();
        while lines.by_ref().take(LONGEST_LINE).read_until(b'\n', &mut bytes)? > 0 {
            if !bytes.trim_ascii().is_empty() {
                self.take(&bytes);
            }
            bytes.clear();
        }
        Ok(())
    }

    pub fn into_units(self) -> Vec<Unit> {
        self.units
    }

    fn take(&mut self, bytes: &[u8]) {
        match line::parse(bytes) {
            Ok(line) => self.add(line),
            Err(Unread::LaterVersion) => self.of_later_version += 1,
            Err(Unread::Damaged) => {
                self.damaged += 1;
                line::after_tear(bytes).inspect(|rest| self.take(rest));
            }
        }
    }

    fn add(&mut self, line: Line) {
        let wait = |wait: &line::Wait| Wait {
            reason: self.word(&wait.reason),
            job: (wait.id != JobId(0)).then(|| Job {
                id: wait.id,
                uid: wait.uid,
                name: self.word(&wait.name),
            }),
            micros: wait.us,
        };
        let unit = Unit {
            waits: line.waits.iter().map(wait).collect(),
            job: Job { id: line.id, uid: line.uid, name: self.word(&line.name) },
            job_began: line.job_began,
            seen: line.seen,
            end: line.end,
            device: line.device,
            device_micros: line.device_us,
            held_micros: line.held_us,
            memory_peak: line.memory_peak,
        };
        match self.places.entry((line.unit, line.began)) {
            Entry::Vacant(place) => {
                place.insert(self.units.len());
                self.units.push(unit);
            }
            // A checkpoint that was slow to be written may come after the end.
            Entry::Occupied(place)
                if unit.end == End::NotYet && self.units[*place.get()].end != End::NotYet => {}
            Entry::Occupied(place) => self.units[*place.get()] = unit,
        }
    }

    fn word(&mut self, word: &str) -> Rc<str> {
        self.words.get(word).cloned().unwrap_or_else(|| {
            let new = Rc::<str>::from(word);
            self.words.insert(new.clone());
            new
        })
    }
}

/// The file and its inode; `None` if it is missing.
fn open(path: &Path) -> io::Result<Option<(File, u64)>> {
    let file = match File::options().read(true).custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY).open(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        opened => opened?,
    };
    let found = file.metadata()?;
    if found.is_file() {
        Ok(Some((file, found.ino())))
    } else {
        Err(io::Error::other("it is not a regular file"))
    }
}
