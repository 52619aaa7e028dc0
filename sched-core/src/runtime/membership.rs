//! A process's place in a table: attaching to it, claiming slots, and clearing those of the dead.

use std::io::ErrorKind;
use std::sync::Arc;

use crate::model::Entry;
use crate::os::clock;
use crate::table::{Domain, SLOTS, Table};
use crate::warn_once;

/// How many live members are checked at each sweep, and by a process that joins.
const SWEEP: usize = 4;
const SWEEP_AT_JOIN: usize = 16;
/// With more members than this, each checks only one. A check takes the kernel longer with every member.
const MANY_MEMBERS: usize = 64;

#[derive(Default)]
pub(super) struct Membership {
    /// `None` if the process schedules only its own queues.
    pub domain: Option<Domain>,
    pub table: Option<Arc<Table>>,
    /// The slots that the process has claimed. Its agent sleeps in the first.
    slots: Vec<usize>,
    /// Where the last sweep ended.
    cursor: usize,
}

impl Membership {
    /// The table and the slot that the agent sleeps on, once this process has joined.
    pub fn agent_slot(&self) -> Option<(Arc<Table>, u16)> {
        Some((self.table.clone()?, *self.slots.first()? as u16))
    }

    /// What to call it in a message.
    pub fn name(&self) -> String {
        self.domain
            .as_ref()
            .map_or("the local scheduler".into(), |domain| format!("the domain {:?}", domain.directory))
    }

    /// Lets go of the table. The next claim attaches to the one that newcomers find then.
    pub fn detach(&mut self) {
        self.table = None;
        self.slots.clear();
    }

    pub fn claim(&mut self) -> Result<usize, String> {
        if self.table.is_none() {
            if let Some(apart) = self.domain.as_ref().and_then(Domain::sharing_warning) {
                warn_once!("{apart}");
            }
            let table = self.domain.as_ref().map_or_else(Table::local, Table::attach).map_err(|why| {
                let advice = match why.kind() {
                    ErrorKind::PermissionDenied => "Ask to join its group and log in again, or set",
                    ErrorKind::InvalidData => "Restart the domain's programs together, or set",
                    ErrorKind::StorageFull => "Make room there, or set",
                    _ => "Set",
                };
                format!(
                    "cannot use {}: {why}. {advice} XSCHED_DOMAIN to a directory that you can write to.",
                    self.name()
                )
            })?;
            (self.table, self.cursor) = (Some(Arc::new(table)), 0);
            self.sweep_until(SWEEP_AT_JOIN);
        }
        let slot = self.table.as_ref().and_then(|table| table.claim(&self.slots)).ok_or_else(|| {
            format!(
                "{} is full: it has room for {SLOTS} processes, counted once for each device and for each queue with \
                 hints of its own. End some, and start this one again.",
                self.name()
            )
        })?;
        if self.slots.is_empty() {
            // So that the members sweep in different places.
            self.cursor = slot;
        }
        self.slots.push(slot);
        Ok(slot)
    }

    /// Gives up the slot of the unit `owner`.
    pub fn release(&mut self, slot: usize, owner: u64) {
        self.slots.retain(|own| *own != slot);
        if let Some(table) = &self.table {
            table.vacate(slot, owner);
            table.unlock(slot);
        }
    }

    /// Clears the slots of the dead: a few in turn and, unless the members are many, all whose lease has run out.
    pub fn sweep(&mut self) {
        let (Some(table), now) = (&self.table, clock::now()) else { return };
        let is_agents = |(index, entry): &(usize, Entry)| usize::from(entry.agent_slot) == *index;
        if table.entries(now).filter(is_agents).nth(MANY_MEMBERS).is_some() {
            return self.sweep_until(1);
        }
        let lapsed = table
            .entries(now)
            .filter(|(index, entry)| entry.status.has_lapsed(now) && !self.slots.contains(index));
        lapsed.for_each(|(index, _)| _ = table.reap(index));
        self.sweep_until(SWEEP);
    }

    /// Goes on through the slots until it has found so many of others alive.
    fn sweep_until(&mut self, most_alive: usize) {
        let Some(table) = &self.table else { return };
        let (slots, mut alive) = (table.slots(), 0);
        for _ in 0..slots.len() {
            self.cursor = (self.cursor + 1) % slots.len();
            let is_others = slots[self.cursor].owner() != 0 && !self.slots.contains(&self.cursor);
            alive += usize::from(is_others && !table.reap(self.cursor));
            if alive == most_alive {
                break;
            }
        }
    }
}
