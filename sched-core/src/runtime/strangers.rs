//! Telling a process with a priority, once, that it shares a device with programs over which that has no power.

use super::decisions::Decisions;
use super::scheduler::Scheduler;
use crate::model::time::{Nanos, SECOND};
use crate::model::{Level, NEVER_RUNS, Outsiders};
use crate::os::clock;
use crate::os::sync::lock;
use crate::table::Presence;

const PERIOD: Nanos = SECOND;
/// A context is switched to only after another has had the device. Programs that are starting cause a few switches.
const MANY_SWITCHES: u32 = 8;
/// So many looks in a row must find outsiders.
const LOOKS: u32 = 3;

/// Kept by the agent.
#[derive(Default)]
pub(super) struct Strangers {
    presence: Option<Option<Presence>>,
    /// In the order of the process's devices.
    devices: Vec<Sighting>,
    look_at: Nanos,
    is_told: bool,
}

#[derive(Default)]
struct Sighting {
    /// The count of switches, and how long the process and the other members had run then.
    last: Option<(u32, [Nanos; 2])>,
    signs: u32,
}

/// What the last decision has seen of a device.
struct Seen {
    name: String,
    /// How long this process has run, and the other members.
    ran: [Nanos; 2],
    is_quiet: bool,
    has_heavy_outsiders: bool,
}

fn seen(decisions: &Decisions, now: Nanos) -> impl Iterator<Item = Seen> {
    decisions.devices.iter().map(move |units| {
        let own = || units.list.iter().map(|own| &own.books.status);
        let others = || {
            units
                .snapshot
                .entries()
                .iter()
                .map(|entry| &entry.status)
                .filter(|it| it.device == units.device.id())
        };
        let ran = [
            own().map(|it| it.usage.ran).sum(),
            others().map(|it| it.usage.ran).fold(0, Nanos::wrapping_add),
        ];
        // The work that a stopped member has left counts as an outsider's too.
        let is_heavy = own().chain(others()).any(|it| it.switches.outsiders == Outsiders::Heavy);
        let has_heavy_outsiders = is_heavy && !others().any(|it| it.has_lapsed(now));
        Seen {
            name: units.device_name.clone(),
            ran,
            is_quiet: !others().any(|it| it.is_active()),
            has_heavy_outsiders,
        }
    })
}

impl Strangers {
    /// It may apply a control, so the scheduler's lock must be free.
    pub fn look(&mut self, scheduler: &Scheduler) {
        let (now, count) = (clock::now(), scheduler.devices().count());
        if count == self.devices.len() && (self.is_told || now < self.look_at) {
            return;
        }
        let decisions = lock(&scheduler.decisions);
        let Some(domain) = decisions.membership.domain.clone() else { return };
        let steering = &decisions.steering;
        let matters =
            steering.own.priority.is_some() && steering.policy().ranks_by_priority() && !self.is_told;
        let priority =
            Some(steering.process_hints().priority).filter(|it| matters && ![0, NEVER_RUNS].contains(it));
        let seen: Vec<_> = priority.map(|_| seen(&decisions, now).collect()).unwrap_or_default();
        drop(decisions);

        let presence = self.presence.get_or_insert_with(|| Presence::new(&domain));
        for device in scheduler.devices().take(count).skip(self.devices.len()) {
            presence.iter().for_each(|presence| presence.show(device.id()));
        }
        self.devices.resize_with(count, Sighting::default);
        self.look_at = now + PERIOD;
        let Some(priority) = priority else { return };
        for ((device, sighting), seen) in scheduler.devices().zip(&mut self.devices).zip(seen) {
            let Seen { name, ran, is_quiet, has_heavy_outsiders } = seen;
            let can_count = is_quiet && device.level() == Level::Interrupt && device.hardware.contexts() == 1;
            let has_run = sighting.last.is_none_or(|(_, before)| before[0] != ran[0]);
            let interrupter = device.hardware.interrupter.as_deref().filter(|_| can_count && has_run);
            let switches = interrupter.and_then(|interrupter| interrupter.switches().ok());
            let is_unexplained = |((count, before), now): ((u32, [Nanos; 2]), u32)| {
                before[1] == ran[1] && now.wrapping_sub(count).cast_signed() >= MANY_SWITCHES.cast_signed()
            };
            let is_sign = has_heavy_outsiders || sighting.last.zip(switches).is_some_and(is_unexplained);
            sighting.signs = if is_sign { sighting.signs + 1 } else { 0 };
            sighting.last = switches.map(|count| (count, ran)).or(sighting.last.filter(|_| can_count));

            let who = match presence.as_ref().and_then(|presence| presence.stranger(device.id())) {
                Some(0) => "a process of another domain".into(),
                Some(pid) => format!("process {pid}, of another domain,"),
                None if sighting.signs >= LOOKS => "a program outside the domain".into(),
                None => continue,
            };
            log::warn!(
                "{who} uses {name} too, and priority {priority} counts only within the domain {:?}. Start both under \
                 xsched with the same XSCHED_DOMAIN; `xsched ps` lists the outsiders.",
                domain.directory
            );
            self.is_told = true;
            return;
        }
    }
}
