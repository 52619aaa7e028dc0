//! What a unit says of itself in the table.

use super::meter::Usage;
use crate::backend::{DeviceId, Level};
use crate::clock::{NEVER, Nanos};
use crate::policy::{Hints, UnitView};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Status {
    /// A number that only this unit has; never zero.
    pub id: u64,
    pub device: DeviceId,
    pub hints: Hints,
    /// Whether it has been made the active process, from outside.
    pub focused: bool,
    pub level: Level,
    /// At level 3, whether its slice may be changed. Not with several contexts, which on one slice would starve
    /// each other; nor with no count of their switches, without which a stranger would starve them.
    pub sliceable: bool,
    /// The moment up to which it counts as busy; zero when idle. A past one means that it stopped beating.
    pub busy_until: Nanos,
    /// The id of a unit for which one of its queues waits; zero if there is none.
    pub waits_for: u64,
    /// When it last finished something, became busy or became idle.
    pub progress_at: Nanos,
    /// When it claimed the turn among its equals; zero if it has not.
    pub turn_since: Nanos,
    /// Whether the device may be running its work.
    pub exposed: bool,
    /// Whether those below it must be held while it is busy: its work comes in steps, or its slice has no effect.
    pub bursts: bool,
    /// Whether it is on a short slice, and so runs only when no other unit does.
    pub yields: bool,
    /// See [`crate::backend::Interrupter::switches`].
    pub switches: u32,
    pub usage: Usage,
}

impl Status {
    pub fn idle(id: u64, device: DeviceId, hints: Hints, level: Level) -> Self {
        let (busy_until, waits_for, progress_at, turn_since, switches, usage) = Default::default();
        let (focused, exposed, yields, sliceable) = (false, false, false, level == Level::Interrupt);
        Self {
            id,
            device,
            hints,
            focused,
            level,
            sliceable,
            busy_until,
            waits_for,
            progress_at,
            turn_since,
            exposed,
            bursts: false,
            yields,
            switches,
            usage,
        }
    }

    pub fn is_busy(&self, now: Nanos) -> bool {
        self.busy_until > now
    }

    /// Busy, and within its cap.
    pub fn is_ready(&self, now: Nanos) -> bool {
        self.is_busy(now) && !self.usage.throttled
    }

    /// Killed or stopped while it was busy.
    pub fn has_lapsed(&self, now: Nanos) -> bool {
        self.busy_until != 0 && !self.is_busy(now)
    }

    pub(super) fn is_sliced(&self) -> bool {
        self.level == Level::Interrupt && self.sliceable
    }

    /// How long it has run since it measured its usage.
    pub(super) fn unmeasured(&self, now: Nanos) -> Nanos {
        if self.exposed { now.min(self.busy_until).saturating_sub(self.usage.as_of) } else { 0 }
    }

    pub(super) fn virtual_time(&self, weight: f64, now: Nanos) -> f64 {
        self.usage.virtual_time + self.unmeasured(now) as f64 / weight
    }

    pub(super) fn view(&self, now: Nanos) -> UnitView {
        let Self { device, hints, focused, usage, .. } = *self;
        let after_ready =
            |span| if span == 0 || usage.ready_at == 0 { NEVER } else { usage.ready_at.saturating_add(span) };
        UnitView {
            device,
            hints,
            busy: self.is_ready(now),
            due: after_ready(hints.deadline),
            critical_at: after_ready(hints.laxity),
            heat: usage.heat_at(now, self.busy_until == 0),
            heating_since: if self.exposed { usage.as_of } else { NEVER },
            cooling: self.busy_until == 0,
            focused,
        }
    }
}
