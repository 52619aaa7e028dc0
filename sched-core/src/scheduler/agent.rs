//! The agent: the thread that beats the heartbeat, and acts on what other processes do.
//!
//! It never enters a user-space driver, so nothing that the program does there can stall it.

use std::sync::Arc;

use super::Scheduler;
use super::decision::Decision;
use super::seat::Seat;
use crate::XQueue;
use crate::clock::{self, MILLISECOND, Nanos};
use crate::process::grace::Pending;
use crate::process::{self, Stat};
use crate::sync::lock;

const CHORE_PERIOD: Nanos = 500 * MILLISECOND;
/// How many idle peers are checked for life at a time.
const SWEEP: usize = 4;

impl Scheduler {
    /// The thread's body. It outlasts scheduling for as long as others of ours could keep the process alive.
    pub(super) fn be_agent(&self) {
        self.contain(|| self.serve());
        while process::has_other_threads() && !self.is_exiting() {
            clock::sleep(CHORE_PERIOD);
            self.end_if_deserted();
        }
    }

    pub(crate) fn end_if_deserted(&self) -> Option<Stat> {
        let is_launching = |queue: &Arc<XQueue>| queue.has_deferred() && !queue.unit().never_runs();
        process::end_if_deserted(|| self.units().any(|unit| unit.live_queues().iter().any(is_launching)))
    }

    fn serve(&self) {
        let (mut chores_at, mut cursor, mut pending) = (0, 0, Pending::default());
        loop {
            // Outside the lock, for which a launch may be waiting.
            let has_chores = clock::now() >= chores_at;
            let stat = has_chores.then(|| self.end_if_deserted()).flatten();
            let mut decision = lock(&self.decision);
            if self.is_off() {
                return decision.leave();
            }
            decision.agent_wakes_at = 0;

            let is_lost = decision.is_lost();
            if is_lost || has_chores {
                chores_at = clock::now() + CHORE_PERIOD;
                if let Some(stat) = stat {
                    decision.steering.hints.cpu_priority = stat.cpu_priority;
                }
                if !is_lost && decision.confirm_seats() {
                    decision.sweep(&mut cursor);
                } else if let Err(why) = decision.reattach() {
                    drop(decision);
                    return self.stand_down(format_args!("{why}"));
                }
            }
            if decision.seats().any(|seat| seat.status.busy_until != 0) {
                pending.look(clock::now());
            }
            decision.reconcile();

            let now = clock::now();
            if let Some(index) = decision.devices.iter().position(|device| device.strangers.wants_sample(now))
            {
                // The control takes a third of a millisecond, for which no launch should wait.
                let interrupter = decision.devices[index].home().hardware.interrupter.as_deref();
                drop(decision);
                let total = interrupter.map_or(Err(crate::backend::Error::Unsupported), |it| it.switches());
                lock(&self.decision).devices[index].strangers.take_sample(total, now);
                continue;
            }

            decision.agent_wakes_at = decision.due;
            let (table, slot, deadline) =
                (decision.table.clone(), decision.devices[0].seats[0].slot, decision.due);
            let is_lost = decision.is_lost();
            drop(decision);
            match table.as_ref().and_then(|table| table.slot(slot)) {
                // Something keeps writing over the table: do not spin against it.
                _ if is_lost => clock::sleep(10 * MILLISECOND),
                Some(slot) => slot.bell.wait(deadline),
                None => return,
            }
        }
    }
}

impl Decision {
    fn confirm_seats(&self) -> bool {
        let owner = |seat: &Seat| if seat.is_published { seat.unit.id } else { 0 };
        self.table
            .as_ref()
            .is_some_and(|table| self.seats().all(|seat| table.confirm(seat.slot, owner(seat))))
    }

    /// Clears the slots of the dead: those that have stopped beating, and a few others in turn.
    fn sweep(&self, cursor: &mut usize) {
        let (Some(table), now) = (&self.table, clock::now()) else { return };
        let is_others = |index: &usize| self.seats().all(|seat| seat.slot != *index);
        let lapsed =
            table.entries(now).filter(|(_, entry)| entry.status.has_lapsed(now)).map(|(index, _)| index);
        lapsed.filter(is_others).for_each(|index| _ = table.reap(index));

        let (slots, mut alive) = (table.slots(), 0);
        for _ in 0..slots.len() {
            *cursor = (*cursor + 1) % slots.len();
            alive += usize::from(is_others(cursor) && slots[*cursor].owner() != 0 && !table.reap(*cursor));
            if alive == SWEEP {
                break;
            }
        }
    }
}
