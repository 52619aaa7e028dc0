//! Finds queues, and gets requests to processes: also to those that are stopped, or have not used a device yet.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};

use sched_core::model::{Listed, QueueRequest, Request};
use sched_core::table::Admin;

use crate::text;

/// The most displays whose active window is kept.
const DISPLAYS: usize = 1024;

#[derive(Default)]
pub struct Steering {
    last_listed: Vec<Listed>,
    /// The requests that a process has not answered, by the queue's handle. A slot has room for only one such
    /// request, so each is sent again later.
    unanswered: BTreeMap<u64, (Listed, QueueRequest)>,
    /// The shares of processes that are not in the domain yet, by pid.
    early_shares: BTreeMap<u32, u8>,
    /// The active process of each display, and whether it has been seen in the domain.
    windows: BTreeMap<u64, (u32, bool)>,
}

impl Steering {
    /// A stopped process cannot list its queues, so it has those that it last had.
    pub fn queues(&mut self, admin: Option<&Admin>) -> io::Result<&[Listed]> {
        let mut all = admin.map_or(Ok(Vec::new()), Admin::xqueues)?;
        let is_silent = |pid| !all.iter().any(|queue| queue.pid == pid) && is_stopped(pid);
        self.last_listed.retain(|queue| is_silent(queue.pid));
        self.last_listed.append(&mut all);
        Ok(&self.last_listed)
    }

    /// Asks twice, since a process that is short of CPU may miss one listing.
    pub fn find(&mut self, admin: Option<&Admin>, handle: u64) -> io::Result<Option<Listed>> {
        let mut find = || Ok(self.queues(admin)?.iter().find(|queue| queue.handle == handle).copied());
        find().transpose().or_else(|| find().transpose()).transpose()
    }

    /// Says whether the queue is still there.
    pub fn steer_queue(&mut self, admin: &Admin, queue: Listed, new: QueueRequest) -> io::Result<bool> {
        let (_, old) = self.unanswered.remove(&queue.handle).unwrap_or_default();
        let request = QueueRequest {
            priority: new.priority.or(old.priority),
            share: new.share.or(old.share),
            level: new.level.or(old.level),
            threshold: new.threshold.or(old.threshold),
            batch_size: new.batch_size.or(old.batch_size),
        };
        let steered = admin.steer_queue(&queue, &request);
        if steered.as_ref().is_err_and(|error| error.kind() == ErrorKind::TimedOut) {
            self.unanswered.insert(queue.handle, (queue, request));
        }
        is_there(steered)
    }

    /// Says whether the process is in the domain.
    pub fn set_share(&mut self, admin: Option<&Admin>, pid: u32, share: u8) -> io::Result<bool> {
        self.early_shares.remove(&pid);
        let request = Request { share: Some(share), ..Request::default() };
        admin.map_or(Ok(false), |admin| is_there(admin.steer(pid, &request)))
    }

    /// Keeps a share until its process joins the domain. Says whether there is such a process.
    pub fn keep_share(&mut self, pid: u32, share: u8) -> bool {
        exists(pid) && {
            self.early_shares.insert(pid, share);
            true
        }
    }

    pub fn set_window(&mut self, admin: Option<&Admin>, pid: u32, display: u64) -> io::Result<()> {
        if self.windows.len() >= DISPLAYS && !self.windows.contains_key(&display) {
            return Err(io::Error::other(format!("there may be {DISPLAYS} displays")));
        }
        self.windows.insert(display, (pid, false));
        admin.map_or(Ok(()), |admin| self.show_windows(admin))
    }

    pub fn drop_windows(&mut self, admin: &Admin) -> io::Result<()> {
        if std::mem::take(&mut self.windows).is_empty() { Ok(()) } else { admin.focus_on(&[]) }
    }

    fn show_windows(&mut self, admin: &Admin) -> io::Result<()> {
        let members = members(admin);
        self.windows.values_mut().for_each(|(pid, seen)| *seen = members.contains(pid));
        admin.focus_on(&self.windows.values().map(|(pid, _)| *pid).collect::<Vec<_>>())
    }

    /// Passes on what has waited for a process, if that can take it now.
    pub fn catch_up(&mut self, admin: &Admin) -> io::Result<()> {
        self.early_shares.retain(|pid, _| exists(*pid));
        self.windows.values_mut().for_each(|(pid, seen)| *seen = *seen || !exists(*pid));
        if !self.early_shares.is_empty() || self.windows.values().any(|(_, seen)| !seen) {
            let members = members(admin);
            for (pid, share) in self.early_shares.clone().into_iter().filter(|(pid, _)| members.contains(pid))
            {
                self.set_share(Some(admin), pid, share)?;
            }
            if self.windows.values().any(|(pid, seen)| !seen && members.contains(pid)) {
                self.show_windows(admin)?;
            }
        }
        let awake = self.unanswered.values().map(|(queue, _)| *queue).find(|queue| !is_stopped(queue.pid));
        if let Some((queue, request)) = awake.and_then(|queue| self.unanswered.remove(&queue.handle)) {
            is_there(admin.steer_queue(&queue, &request))?;
        }
        Ok(())
    }
}

/// Whether the target of a request exists. A timeout counts as yes: the process takes the change when it can.
fn is_there(steered: io::Result<()>) -> io::Result<bool> {
    match steered {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(false),
        Err(error) if error.kind() != ErrorKind::TimedOut => Err(error),
        _ => Ok(true),
    }
}

fn members(admin: &Admin) -> Vec<u32> {
    admin.units().iter().map(|unit| unit.pid).collect()
}

/// The letter that `ps` shows. It follows the program's name, which may hold anything.
fn state(pid: u32) -> Option<u8> {
    text::read(pid, "stat").rsplit(|byte| *byte == b')').next()?.get(1).copied()
}

fn exists(pid: u32) -> bool {
    state(pid).is_some()
}

fn is_stopped(pid: u32) -> bool {
    matches!(state(pid), Some(b'T' | b't'))
}
