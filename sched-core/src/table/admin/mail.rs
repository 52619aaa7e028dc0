//! Asking processes to do something, through their mailboxes, and waiting for their answers.

use std::collections::HashMap;
use std::io::{self, ErrorKind};

use super::{Admin, refusal};
use crate::model::{Listed, QueueRequest, QueueState, Request};
use crate::os::clock::{self, MILLISECOND, Nanos, SECOND};
use crate::table::observed::{Live, Observed};

/// How long a process may take to answer. One that is stopped does so when it is continued.
const ANSWER: Nanos = 2 * SECOND;

/// A request to a process, and one to the queue with a handle.
pub(super) type Mail = (Request, (u64, QueueRequest));

fn to_process(request: Request) -> Mail {
    (request, Default::default())
}

impl Admin {
    /// Returns once the process has done what is asked. `NotFound` if it is not in the domain;
    /// `TimedOut` if it does not answer, in which case it acts when it can.
    pub fn steer(&self, pid: u32, request: &Request) -> io::Result<()> {
        self.require(pid)?;
        self.check_not_fixed(request, |(_, _, owner)| *owner == pid)?;
        self.await_answer(&format!("process {pid}"), |(_, _, owner)| {
            (*owner == pid).then(|| to_process(*request))
        })
    }

    /// `whom` is what to call those that get mail.
    pub(super) fn await_answer(
        &self,
        whom: &str,
        mail_for: impl Fn(&Live) -> Option<Mail>,
    ) -> io::Result<()> {
        if !self.ask(mail_for, ANSWER)?.is_empty() {
            let why = format!(
                "{whom} does not answer; if it is stopped, the change takes effect when it continues"
            );
            return Err(io::Error::new(ErrorKind::TimedOut, why));
        }
        // So that whoever gains by it has taken the device, too.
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
        self.check_not_fixed(
            &Request { priority: request.priority, share: request.share, ..Request::default() },
            is_its,
        )?;
        self.await_answer(&format!("process {}", queue.pid), |it| {
            is_its(it).then(|| (Request::default(), (queue.handle, *request)))
        })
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

    /// Refuses to change what root has set for any of the processes that `is_meant` accepts, unless root asks.
    pub(super) fn check_not_fixed(
        &self,
        request: &Request,
        is_meant: impl Fn(&Live) -> bool,
    ) -> io::Result<()> {
        self.mailboxes().filter(is_meant).try_for_each(|(slot, _, pid)| {
            self.check_free(
                request,
                self.table.layout().details[slot].fixed.read().by_root,
                &format!("process {pid}"),
            )
        })
    }

    pub(super) fn check_free(&self, request: &Request, fixed: Request, whose: &str) -> io::Result<()> {
        if request.releases && !self.is_root() {
            return Err(refusal("only root may release what root has set".into()));
        }
        let [paused, swapped] = [request.paused, request.swapped].map(|it| it.filter(|holds| !holds));
        let changed = Request { paused, swapped, ..*request };
        match changed.shared_with(&fixed).next().filter(|_| !self.is_root()) {
            Some("pause") => Err(refusal(format!("root has paused {whose}, so only root may resume it"))),
            Some("swap") => Err(refusal(format!("root has swapped {whose}, so only root may resume it"))),
            Some(what) => Err(refusal(format!(
                "root has set the {what} of {whose}, so only root may change or release it"
            ))),
            None => Ok(()),
        }
    }

    /// Has every process bring its step times and its waits up to date.
    pub fn refresh(&self) {
        // Whoever may only read sees them as they were up to half a second ago.
        _ = self.await_everyone();
    }

    pub(super) fn require(&self, pid: u32) -> io::Result<()> {
        let why = || {
            format!("process {pid} is not in the domain: it has not used a device under xsched, or has ended")
        };
        let is_there = pid != 0 && self.live(clock::now()).iter().any(|(_, _, owner)| *owner == pid);
        is_there.then_some(()).ok_or_else(|| io::Error::new(ErrorKind::NotFound, why()))
    }

    /// Those that are stopped are not waited for long.
    pub(super) fn await_everyone(&self) -> io::Result<()> {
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
            Some((
                entry.status.id,
                table.details(slot)?.mailbox.send(entry.status.id, &request, to_queue, self.is_root()),
            ))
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
