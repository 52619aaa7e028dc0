//! Looking at a domain, and steering it, from a process that is not scheduled there.

use std::collections::HashMap;
use std::io::{self, ErrorKind};
use std::path::Path;
use std::sync::atomic::Ordering::SeqCst;

use super::domain::Domain;
use super::file::TableFile;
use super::layout::{OLDEST_VERSION, VERSION, bytes_of};
use super::observed::{Live, Observed};
use super::shared::{Table, WATCH};
use super::sharing::by_giving_away;
use crate::model::{Listed, Policy, QueueRequest, QueueState, Request, State, TIMESLICES};
use crate::os::clock::{self, MILLISECOND, Nanos, SECOND};
use crate::policy::DomainHints;

/// How long a process may take to answer. One that is stopped does so when it is continued.
const ANSWER: Nanos = 2 * SECOND;

/// The table as the command has it open.
///
/// A process must not have two of these at once, nor use a device in the domain: closing any
/// descriptor of the table drops its locks.
pub struct Admin {
    table: Table,
    is_writable: bool,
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

/// A request to a process, and one to the queue with a handle.
type Mail = (Request, (u64, QueueRequest));

fn to_process(request: Request) -> Mail {
    (request, Default::default())
}

fn agreed_policy(live: &[Live]) -> Policy {
    DomainHints::agreed(live.iter().map(|(_, entry, _)| &entry.status.hints)).policy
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
                table.layout().timeslice.store(pinned.timeslice, SeqCst);
                Ok(Self { table, is_writable, seen: HashMap::new() })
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
        Ok(Self { table, is_writable, seen: HashMap::new() })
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
        live.iter().map(|unit| Observed::of(unit, &live, policy, now)).collect()
    }

    /// Untrusted text.
    pub fn device_name(&self, unit: &Observed) -> String {
        self.table.details(unit.slot).map(|details| details.device_name.get()).unwrap_or_default()
    }

    /// The `XSCHED_NAME` of the unit's process: untrusted text, and empty if it has none.
    pub fn name(&self, unit: &Observed) -> String {
        self.table.details(unit.slot).map(|details| details.name.get()).unwrap_or_default()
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

    /// The policy in force, and whether it has been set from outside.
    pub fn policy(&self) -> (Policy, bool) {
        let set = self.table.policy();
        (set.unwrap_or_else(|| agreed_policy(&self.live(clock::now()))), set.is_some())
    }

    pub fn is_writable(&self) -> bool {
        self.is_writable
    }

    fn writable(&self) -> io::Result<&Table> {
        let refusal = || io::Error::new(ErrorKind::PermissionDenied, "this user may not write to the domain");
        self.is_writable.then_some(&self.table).ok_or_else(refusal)
    }

    /// For the next three seconds, has units with no rival track their work, which is otherwise only sampled.
    pub fn watch(&self) {
        let (Ok(table), now) = (self.writable(), clock::now()) else { return };
        let was_watched = table.is_watched(now);
        table.layout().watched_until.store(now + WATCH, SeqCst);
        if !was_watched {
            table.entries(now).for_each(|(_, entry)| table.wake(entry.agent_slot));
        }
    }

    /// Returns once the process has done what is asked. `NotFound` if it is not in the domain;
    /// `TimedOut` if it does not answer, in which case it acts when it can.
    pub fn steer(&self, pid: u32, request: &Request) -> io::Result<()> {
        self.require(pid)?;
        self.await_answer(pid, |(_, _, owner)| (*owner == pid).then(|| to_process(*request)))
    }

    fn await_answer(&self, pid: u32, mail_for: impl Fn(&Live) -> Option<Mail>) -> io::Result<()> {
        if !self.ask(mail_for, ANSWER)?.is_empty() {
            let why = format!(
                "process {pid} does not answer; if it is stopped, the change takes effect when it continues"
            );
            return Err(io::Error::new(ErrorKind::TimedOut, why));
        }
        // So that whoever gains by it has taken the device, too.
        self.await_everyone()
    }

    /// Makes `pid` the one active process, which goes first under `AWF`.
    pub fn focus(&self, pid: u32) -> io::Result<()> {
        self.require(pid)?;
        self.focus_on(&[pid])
    }

    /// Makes just these processes active. They need not be in the domain.
    pub fn focus_on(&self, pids: &[u32]) -> io::Result<()> {
        let table = self.writable()?;
        for (index, _, owner) in self.live(clock::now()) {
            table.slot(index).inspect(|slot| slot.set_focus(pids.contains(&owner)));
        }
        self.await_everyone()
    }

    /// `None` leaves the policy to the processes again.
    pub fn set_policy(&self, policy: Option<Policy>) -> io::Result<()> {
        self.writable()?.layout().policy.store(policy.map_or(0, Policy::number).into(), SeqCst);
        self.await_everyone()
    }

    /// Zero leaves the timeslice to the processes again.
    pub fn set_timeslice(&self, timeslice: Nanos) -> io::Result<()> {
        let (least, most) = TIMESLICES.into_inner();
        let timeslice = if timeslice == 0 { 0 } else { timeslice.clamp(least, most) };
        self.writable()?.layout().timeslice.store(timeslice, SeqCst);
        self.await_everyone()
    }

    /// Every queue of every process that answers within a quarter of a second, in the order of their handles.
    pub fn xqueues(&self) -> io::Result<Vec<Listed>> {
        /// Room for all queues of a process, and for some pages that another admin spoils.
        const MOST_PAGES: usize = 512;
        let (table, mut all) = (self.writable()?, Vec::new());
        let mut unread: Vec<_> = self.mailboxes().map(|(slot, _, pid)| (slot, pid, 0)).collect();
        for _ in 0..MOST_PAGES {
            let next_page = |(slot, ..): &Live| {
                let (.., cursor) = unread.iter().find(|(unread, ..)| unread == slot)?;
                Some(to_process(Request { page_after: Some(*cursor), ..Request::default() }))
            };
            let silent = self.ask(next_page, SECOND / 4)?;
            let live: Vec<_> = self.mailboxes().map(|(slot, _, pid)| (slot, pid)).collect();
            unread.retain(|(slot, pid, _)| !silent.contains(slot) && live.contains(&(*slot, *pid)));
            unread.retain_mut(|(slot, pid, cursor)| {
                let Some((page, has_more)) = table.details(*slot).and_then(|it| it.lists.page(*cursor))
                else {
                    return true;
                };
                *cursor = page.last().map_or(u64::MAX, |last| last.handle);
                all.extend(page.into_iter().map(|queue| Listed { pid: *pid, slot: *slot, ..queue }));
                has_more
            });
            if unread.is_empty() {
                break;
            }
        }
        all.sort_by_key(|queue| queue.handle);
        Ok(all)
    }

    /// As [`Self::steer`], for one queue from [`Self::xqueues`]. One that has gone meanwhile is passed over.
    pub fn steer_queue(&self, queue: &Listed, request: &QueueRequest) -> io::Result<()> {
        let is_its = |(slot, _, pid): &Live| (*slot, *pid) == (queue.slot, queue.pid);
        self.writable()?;
        if !self.mailboxes().any(|it| is_its(&it)) {
            return Err(io::Error::new(ErrorKind::NotFound, format!("process {} has ended", queue.pid)));
        }
        self.await_answer(queue.pid, |it| is_its(it).then(|| (Request::default(), (queue.handle, *request))))
    }

    /// Has every process list its queues, for [`Self::queues`].
    pub fn ask_for_queues(&self) -> io::Result<()> {
        self.ask(|_| Some(to_process(Request { list_queues: true, ..Request::default() })), SECOND / 4)
            .map(drop)
    }

    /// The unit's busiest queues when it was last asked.
    pub fn queues(&self, unit: &Observed) -> Vec<QueueState> {
        self.table.details(unit.slot).map(|details| details.lists.busiest()).unwrap_or_default()
    }

    fn require(&self, pid: u32) -> io::Result<()> {
        let why = || {
            format!("process {pid} is not in the domain: it has not used a device under xsched, or has ended")
        };
        let is_there = pid != 0 && self.live(clock::now()).iter().any(|(_, _, owner)| *owner == pid);
        is_there.then_some(()).ok_or_else(|| io::Error::new(ErrorKind::NotFound, why()))
    }

    /// Those that are stopped are not waited for long.
    fn await_everyone(&self) -> io::Result<()> {
        self.ask(|_| Some(Mail::default()), SECOND / 4).map(drop)
    }

    /// One unit of each process: the one in whose slot its agent sleeps and has its mailbox.
    fn mailboxes(&self) -> impl Iterator<Item = Live> {
        self.live(clock::now()).into_iter().filter(|(slot, entry, _)| *slot == usize::from(entry.agent_slot))
    }

    /// Sends each process what `mail_for` has for it. Returns the slots of those that neither answered nor ended in time.
    fn ask(&self, mail_for: impl Fn(&Live) -> Option<Mail>, patience: Nanos) -> io::Result<Vec<usize>> {
        let (table, began) = (self.writable()?, clock::now());
        let send = |live @ (slot, entry, _): Live| {
            let (request, to_queue) = mail_for(&live)?;
            Some((entry.status.id, table.details(slot)?.mailbox.send(entry.status.id, &request, to_queue)))
        };
        let awaited: HashMap<_, _> = self.mailboxes().filter_map(send).collect();
        loop {
            let mut silent = self.live(clock::now());
            silent.retain(|(_, entry, _)| {
                awaited
                    .get(&entry.status.id)
                    .is_some_and(|count| (entry.account.answered.wrapping_sub(*count) as i32) < 0)
            });
            if silent.is_empty() || clock::now() > began + patience {
                return Ok(silent.iter().map(|(slot, ..)| *slot).collect());
            }
            silent.iter().for_each(|(_, entry, _)| table.wake(entry.agent_slot));
            clock::sleep(MILLISECOND);
        }
    }
}

/// The live units of the domain in `directory`.
pub fn observe(directory: &Path) -> io::Result<Vec<Observed>> {
    Ok(Admin::open(&Domain::new(Some(directory)))?.units())
}
