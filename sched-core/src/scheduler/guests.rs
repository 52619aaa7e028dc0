//! Putting each queue in the unit that its hints, its suspension and the policy call for.
//!
//! Queues with the same priority share a unit, and so do suspended ones. A guest unit that has no queue
//! left vanishes from the table, and is used again.

use std::sync::Arc;

use super::decision::Decision;
use super::seat::Seat;
use crate::XQueue;
use crate::policy::QueueHint;
use crate::queue::Role;
use crate::settings::NEVER_RUNS;

/// The most guest units of one process on one device.
const MOST_GUESTS: u8 = u8::MAX;

impl Decision {
    pub(super) fn place(&mut self, queue: &Arc<XQueue>) -> Result<(), String> {
        let hints = self.steering.hints;
        let role = match queue.role(self.steering.policy()) {
            // Only what the program has suspended itself stays so in a grace.
            Role::Suspended { .. } if hints.has_grace() && !queue.is_suspended() => {
                Role::Hinted(QueueHint::Priority(NEVER_RUNS))
            }
            Role::Hinted(hint @ QueueHint::Priority(_)) if hints.with(hint) == hints => Role::Home,
            role => role,
        };
        let is_current = |seat: &Seat| std::ptr::eq(seat.unit, queue.unit());
        let Some(device) = self.devices.iter().position(|device| device.seats.iter().any(is_current)) else {
            return Ok(());
        };
        let is_shared = !matches!(role, Role::Hinted(hint) if !matches!(hint, QueueHint::Priority(_)));
        let seats = &self.devices[device].seats;
        let guest_with = |count| move |seat: &Seat| seat.group != 0 && seat.unit.queue_count() == count;
        let found = seats
            .iter()
            .position(|seat| is_shared && seat.role == role)
            .or_else(|| seats.iter().position(|seat| is_current(seat) && guest_with(1)(seat)))
            .or_else(|| seats.iter().position(guest_with(0)));
        let index = found.map_or_else(|| self.add_guest(device), Ok)?;

        let seat = &mut self.devices[device].seats[index];
        seat.set_role(role);
        if !std::ptr::eq(seat.unit, queue.unit()) {
            seat.unit.take_in(queue);
        }
        Ok(())
    }

    /// To be called when the policy or the process's hints have changed.
    pub(super) fn place_all(&mut self) {
        for queue in self.queues() {
            if let Err(why) = self.place(&queue) {
                crate::warn_once!("a queue goes by the hints of its process: {why}");
            }
        }
    }

    fn add_guest(&mut self, device: usize) -> Result<usize, String> {
        let (home, index) = (self.devices[device].home(), self.devices[device].seats.len());
        let group = u8::try_from(index).map_err(|_| {
            format!("a process may have {MOST_GUESTS} queues with different hints on one device")
        })?;
        let slot = self.claim(self.seats().count())?;
        let unit = &*Box::leak(Box::new(home.new_guest()));
        home.scheduler().enlist(unit)?;
        self.devices[device].seats.push(Seat::new(unit, slot, group));
        Ok(index)
    }
}
