//! Telling a process with a priority, once, that it shares a device with programs over which that has no power.

use super::decisions::Decisions;
use super::device::Device;
use super::scheduler::Scheduler;
use crate::model::time::{Nanos, SECOND};
use crate::model::{DeviceId, Level, NEVER_RUNS, Outsiders};
use crate::os::clock;
use crate::os::sync::lock;
use crate::table::Presence;

const PERIOD: Nanos = SECOND;
/// A context is switched to only after another has had the device. Programs that are starting cause a few switches.
const MANY_SWITCHES: i32 = 8;
/// So many looks in a row must find someone. When a table is replaced, its members are apart for a moment.
const LOOKS: u32 = 3;

/// Kept by the agent.
#[derive(Default)]
pub(super) struct Strangers {
    presence: Option<Option<Presence>>,
    /// In the order of the process's devices.
    devices: Vec<Lookout>,
    look_at: Nanos,
    is_told: bool,
}

#[derive(Default)]
struct Lookout {
    /// The count of switches, and [`Seen::ran`] at that time.
    last: Option<(u32, [Nanos; 2])>,
    signs: u32,
}

/// What the last decision has seen of a device.
struct Seen {
    device: DeviceId,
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
            device: units.device.id(),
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
        let now = clock::now();
        if now < self.look_at {
            return;
        }
        self.look_at = now + PERIOD;
        let decisions = lock(&scheduler.decisions);
        let Some((domain, table)) =
            decisions.membership.domain.clone().zip(decisions.membership.table.as_deref())
        else {
            return;
        };
        let presence = self.presence.get_or_insert_with(|| Presence::new(&domain));
        presence
            .iter_mut()
            .for_each(|presence| presence.show(table, scheduler.devices().map(Device::id).collect()));

        let (steering, priority) = (&decisions.steering, decisions.steering.process_hints().priority);
        let matters = steering.own.priority.is_some() && steering.policy().ranks_by_priority();
        if self.is_told || !matters || [0, NEVER_RUNS].contains(&priority) {
            return;
        }
        let seen: Vec<_> = seen(&decisions, now).collect();
        drop(decisions);

        self.devices.resize_with(seen.len(), Lookout::default);
        for (lookout, seen) in self.devices.iter_mut().zip(seen) {
            let Some(device) = scheduler.find(seen.device) else { continue };
            let stranger = presence.as_ref().and_then(|presence| presence.stranger(device.id()));
            lookout.signs = if stranger.is_some() || lookout.finds_outsiders(device, &seen) {
                lookout.signs + 1
            } else {
                0
            };
            let who = match stranger {
                _ if lookout.signs < LOOKS => continue,
                Some(0) => "a process of another domain".into(),
                Some(pid) => format!("process {pid}, of another domain,"),
                None => "a program outside the domain".into(),
            };
            log::warn!(
                "{who} uses {} too, and priority {priority} counts only within the domain {:?}. Unless that is a desktop, \
                 start both under xsched with the same XSCHED_DOMAIN; `xsched ps` lists the outsiders.",
                seen.name,
                domain.directory
            );
            self.is_told = true;
            return;
        }
    }
}

impl Lookout {
    /// Decisions count switches only where orders depend on them. So with no other member at work this does.
    fn finds_outsiders(&mut self, device: &Device, seen: &Seen) -> bool {
        let can_count =
            seen.is_quiet && device.level() == Level::Interrupt && device.hardware.contexts() == 1;
        let last = self.last.take().filter(|_| can_count);
        let has_run = last.is_none_or(|(_, ran)| ran[0] != seen.ran[0]);
        let interrupter = device.hardware.interrupter.as_deref().filter(|_| can_count && has_run);
        let switches = interrupter.and_then(|interrupter| interrupter.switches().ok());
        self.last = switches.map(|count| (count, seen.ran)).or(last);
        seen.has_heavy_outsiders
            || last.zip(switches).is_some_and(|((before, ran), count)| {
                ran[1] == seen.ran[1] && count.wrapping_sub(before).cast_signed() >= MANY_SWITCHES
            })
    }
}
