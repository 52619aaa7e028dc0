//! Looking at a domain, and steering it, from a process that is not scheduled there.

mod jobs;
mod mail;
mod memory;
mod pins;

use std::collections::HashMap;
use std::io::{self, ErrorKind};
use std::path::Path;
use std::sync::atomic::Ordering::SeqCst;

pub use jobs::LiveJob;
pub use memory::Reserved;

use super::domain::Domain;
use super::file::TableFile;
use super::holdings::Holding;
use super::layout::{OLDEST_VERSION, VERSION, bytes_of};
use super::observed::{Live, Observed};
use super::shared::{MOST_TIMING, Table, WATCH};
use super::sharing::by_giving_away;
use crate::model::{Policy, Record, Request, State, StepTimes};
use crate::os;
use crate::os::clock::{self, Nanos};
use crate::policy::DomainHints;

/// The table as the command has it open.
///
/// A process must not have two of these at once, nor use a device in the domain: closing any
/// descriptor of the table drops its locks.
pub struct Admin {
    table: Table,
    is_writable: bool,
    /// For whom it steers.
    user: u32,
    /// How many changes of each unit have been returned.
    seen: HashMap<u64, u64>,
}

/// From a unit's journal. There `Yielding` means that it is busy on a short slice, whether or not another runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Change {
    pub unit: u64,
    /// On [`clock::now`].
    pub at: Nanos,
    pub state: State,
}

fn agreed_policy(live: &[Live]) -> Policy {
    let awake = live.iter().filter(|(_, entry, _)| !entry.account.is_dormant);
    DomainHints::agreed(awake.map(|(_, entry, _)| &entry.status.hints)).policy
}

impl Admin {
    /// Fails with `NotFound` if no process has ever been in the domain. Without the right to write, it can only look.
    pub fn open(domain: &Domain) -> io::Result<Self> {
        domain.check_owner()?;
        Self::open_as(domain, true).or_else(|_| Self::open_as(domain, false))
    }

    /// Makes nothing, but replaces a table that an earlier release has left, if it may write.
    fn open_as(domain: &Domain, is_writable: bool) -> io::Result<Self> {
        let file = TableFile::open(domain, is_writable)?;
        match file.header().filter(|(version, _)| (OLDEST_VERSION..VERSION).contains(version)) {
            Some(_) if is_writable => {
                drop(file);
                Self::create(domain)
            }
            // It shows what its replacement will: no units, and what has been set from outside.
            Some((_, pinned)) if file.holder(0..0).is_none() => {
                let table = Table::local()?;
                table.layout().policy.store(pinned.policy, SeqCst);
                table.layout().by_root.store(pinned.by_root, SeqCst);
                table.layout().timeslice.store(pinned.timeslice, SeqCst);
                Ok(Self { table, is_writable, user: os::user(), seen: HashMap::new() })
            }
            _ => file.check().and_then(|()| Self::of(file, is_writable)),
        }
    }

    /// Makes the domain if it is missing.
    pub fn create(domain: &Domain) -> io::Result<Self> {
        Self::of(TableFile::open_or_create(domain, by_giving_away)?, true)
    }

    fn of(file: TableFile, is_writable: bool) -> io::Result<Self> {
        let table = Table { map: file.map(is_writable)?, file: Some(file), is_members: false };
        Ok(Self { table, is_writable, user: os::user(), seen: HashMap::new() })
    }

    /// Whether this is still the domain's table. If not, drop this and open the domain again.
    pub fn is_current(&self) -> bool {
        self.table.file.as_ref().is_some_and(|file| file.is_current() && file.is_whole())
    }

    fn live(&self, now: Nanos) -> Vec<Live> {
        let file = self.table.file.as_ref();
        let with_pid = |(index, entry)| Some((index, entry, file?.holder(bytes_of(index))?));
        self.table.entries(now).filter_map(with_pid).collect()
    }

    /// It costs a system call for each unit, and costs them nothing.
    pub fn units(&self) -> Vec<Observed> {
        let now = clock::now();
        let live = self.live(now);
        let policy = agreed_policy(&live);
        let observe = |unit: &Live| {
            let holding = Some(self.table.holding(unit.0)).filter(|holding| holding.device().is_some());
            Observed {
                memory: holding.map(Holding::read).unwrap_or_default(),
                swap: holding.map(|_| self.table.swap(unit.0).read()).unwrap_or_default(),
                ..Observed::of(unit, &live, policy, now)
            }
        };
        live.iter().map(observe).collect()
    }

    /// Untrusted text.
    pub fn device_name(&self, unit: &Observed) -> String {
        self.table.details(unit.slot).map(|details| details.device_name.get()).unwrap_or_default()
    }

    /// The `XSCHED_NAME` of the unit's process: untrusted text, and empty if it has none.
    pub fn name(&self, unit: &Observed) -> String {
        self.table.details(unit.slot).map(|details| details.name.get()).unwrap_or_default()
    }

    /// Its totals so far.
    pub fn record(&self, unit: &Observed) -> Record {
        self.table.record(unit.slot, false)
    }

    pub fn steps(&self, unit: &Observed) -> StepTimes {
        self.table.layout().details[unit.slot].steps.read()
    }

    /// What root has set for the unit's process, and its user cannot change.
    pub fn fixed(&self, unit: &Observed) -> Request {
        self.table.layout().details[unit.slot].fixed.read().by_root
    }

    /// The records that are to go to `history`, of units whose process has ended or has left them.
    pub fn ended(&self, history: u64) -> Vec<Record> {
        let is_held =
            |index| self.table.file.as_ref().is_some_and(|file| file.holder(bytes_of(index)).is_some());
        self.table.records(history, |index| self.table.layout().slots[index].owner() == 0 || !is_held(index))
    }

    /// To be called once the record of this ended unit is in its history.
    pub fn forget(&self, unit: u64) {
        self.writable().into_iter().for_each(|table| table.forget(unit));
    }

    /// The changes of `units` since the last call, each unit's in order. The first call gives the recent past.
    /// A journal holds the last 56, so call this every few milliseconds to miss none.
    pub fn changes(&mut self, units: &[Observed]) -> Vec<Change> {
        self.seen.retain(|id, _| units.iter().any(|unit| unit.id == *id));
        let mut all = Vec::new();
        for unit in units {
            // What a unit wrote stays after it has left, until another takes its slot.
            let is_its = self.table.slot(unit.slot).is_some_and(|slot| [0, unit.id].contains(&slot.owner()));
            if let Some(details) = self.table.details(unit.slot).filter(|_| is_its) {
                let seen = self.seen.entry(unit.id).or_default();
                let changes;
                (changes, *seen) = details.journal.changes_after(*seen);
                all.extend(changes.into_iter().map(|(at, state)| Change { unit: unit.id, at, state }));
            }
        }
        all
    }

    /// Has it steer for another user than its own, as a server does for its callers.
    pub fn act_for(&mut self, user: u32) {
        self.user = user;
    }

    fn is_root(&self) -> bool {
        self.user == 0
    }

    pub fn is_writable(&self) -> bool {
        self.is_writable
    }

    fn writable(&self) -> io::Result<&Table> {
        self.is_writable
            .then_some(&self.table)
            .ok_or_else(|| refusal("this user may not write to the domain".into()))
    }

    /// For the next three seconds, has units with no rival track their work, which is otherwise only sampled.
    pub fn watch(&self) {
        let (Ok(table), now) = (self.writable(), clock::now()) else { return };
        let was_watched = table.is_watched(now);
        table.layout().watched_until.store(now + WATCH, SeqCst);
        self.time_steps(WATCH);
        if !was_watched {
            table.wake_all();
        }
    }

    /// For the next `span`, and at most ten minutes, has units with no rival time their steps.
    pub fn time_steps(&self, span: Nanos) {
        let (Ok(table), now) = (self.writable(), clock::now()) else { return };
        let (timed_until, end) = (&table.layout().timed_until, now + span.min(MOST_TIMING));
        if table.is_timed(now) {
            timed_until.fetch_max(end, SeqCst);
        } else {
            timed_until.store(end, SeqCst);
            table.wake_all();
        }
    }
}

fn refusal(why: String) -> io::Error {
    io::Error::new(ErrorKind::PermissionDenied, why)
}

/// The live units of the domain in `directory`.
pub fn observe(directory: &Path) -> io::Result<Vec<Observed>> {
    Ok(Admin::open(&Domain::new(Some(directory)))?.units())
}
