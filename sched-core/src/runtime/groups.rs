//! Putting each queue in the unit that its hints, its suspension and the policy call for.
//!
//! Queues with the same priority share a unit, and so do suspended ones. A queue with any other hint has one to itself.
//! A unit that has no queue left gives up its slot, unless it is the main one.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use super::advice;
use super::membership::Membership;
use super::own_units::{OwnUnit, OwnUnits};
use super::steering::Steering;
use crate::model::{Group, Mode, NEVER_RUNS, QueueHint};
use crate::os::clock;
use crate::os::sync::lock;
use crate::queue::XQueue;

fn group_of(queue: &XQueue, steering: &Steering) -> Group {
    let hints = steering.process_hints();
    let heeded = |hint| {
        advice::check_queue_hint(hint, steering);
        steering.allow(hint).filter(|_| steering.policy().heeds(hint))
    };
    match queue.group(heeded) {
        // Only what the program has suspended itself stays so in a grace.
        Group::Suspended { by_priority: true, .. } if hints.has_grace() => {
            Group::Hinted(QueueHint::Priority(NEVER_RUNS))
        }
        Group::Hinted(hint @ QueueHint::Priority(_)) if hints.with(hint) == hints => Group::Main,
        group => group,
    }
}

impl OwnUnit {
    /// How many queues it has, with those that are about to move here.
    fn queue_count(&self) -> usize {
        self.unit.link.queues.load(SeqCst) as usize + self.arrivals.len()
    }
}

impl OwnUnits {
    /// To be called before a decision. Fails if the queue needs a new unit, and there is no room for one.
    pub(super) fn regroup(
        &mut self,
        queue: &Arc<XQueue>,
        steering: &Steering,
        membership: &mut Membership,
    ) -> Result<(), String> {
        self.list.iter_mut().for_each(|own| own.arrivals.retain(|other| !Arc::ptr_eq(other, queue)));
        let group = group_of(queue, steering);
        let is_shared = !matches!(group, Group::Hinted(hint) if !matches!(hint, QueueHint::Priority(_)));
        let is_current = |own: &OwnUnit| std::ptr::eq(&own.unit.link, queue.link());
        let is_its_alone =
            |own: &OwnUnit| is_current(own) && own.group != Group::Main && own.queue_count() == 1;
        let found = self.list.iter().position(|own| is_shared && own.group == group);
        let index = match found.or_else(|| self.list.iter().position(is_its_alone)) {
            Some(index) => index,
            None => self.add_unit(group, membership)?,
        };

        let own = &mut self.list[index];
        own.is_decided &= std::mem::replace(&mut own.group, group) == group;
        if !is_current(own) {
            own.arrivals.push(queue.clone());
        }
        Ok(())
    }

    fn add_unit(&mut self, group: Group, membership: &mut Membership) -> Result<usize, String> {
        let is_free = |index: &usize| {
            self.list.get(*index).is_none_or(|own| usize::from(own.unit.link.number) != *index)
        };
        let number = (1..=u8::MAX).find(|number| is_free(&usize::from(*number))).ok_or_else(|| {
            format!("a process may have {} queues with different hints on one device", u8::MAX)
        })?;
        let slot = membership.claim()?;
        self.list.insert(number.into(), OwnUnit::new(self.device.unit(number), group, slot));
        Ok(number.into())
    }

    /// Moves queues into the units whose mode is ready for them, and drops the units that are left empty. So a
    /// suspension is in force before its queue arrives. Says whether anything has changed.
    pub(super) fn move_queues(&mut self, membership: &mut Membership) -> bool {
        let mut has_changed = false;
        for index in 0..self.list.len() {
            let own = &mut self.list[index];
            let (link, arrivals) =
                (&own.unit.link, if own.is_decided { std::mem::take(&mut own.arrivals) } else { continue });
            for queue in arrivals {
                let former = queue.link();
                lock(&self.device.queues).relink(&queue, link);
                let is_either = |own: &&mut OwnUnit| [former.id, link.id].contains(&own.id());
                self.list.iter_mut().filter(is_either).for_each(|own| own.has_other_queues = true);
                has_changed = true;
            }
        }
        let emptied: Vec<_> = self.list.extract_if(1.., |own| own.queue_count() == 0).collect();
        for own in emptied {
            let held_time = own.totals(clock::now())[2];
            self.list[0].books.take_over(&own.books, held_time);
            membership.table.iter().filter(|_| !own.is_lost).for_each(|table| table.drop_record(own.slot));
            // A new epoch wakes those who still sleep on its mode.
            let epoch = own.unit.link.mode.get().epoch.wrapping_add(1);
            own.set_mode(Mode { epoch, ..Mode::alone(self.device.level()) });
            own.unit.waits_for.store(0, SeqCst);
            membership.release(own.slot, own.id());
            has_changed = true;
        }
        has_changed
    }
}
