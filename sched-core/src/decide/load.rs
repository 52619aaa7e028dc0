//! What the units of a device have been doing, in sums. A process adds them up once for all of its units.

use crate::model::time::{DAY, Nanos};
use crate::model::{DeviceId, Status};

/// A sum of times over some units. The sum of their ids tells whether two totals are over the same units.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Total {
    ids: u64,
    time: Nanos,
}

impl Total {
    pub fn of<'a>(units: impl Iterator<Item = &'a Status>, time: impl Fn(&Status) -> Nanos) -> Self {
        units.fold(Self::default(), |Self { ids, time: sum }, unit| Self {
            ids: ids.wrapping_add(unit.id),
            time: sum.wrapping_add(time(unit)),
        })
    }

    pub fn add(&mut self, unit: &Status, time: Nanos) {
        (self.ids, self.time) = (self.ids.wrapping_add(unit.id), self.time.wrapping_add(time));
    }

    /// How long `units` have run.
    pub fn ran<'a>(units: impl Iterator<Item = &'a Status>, now: Nanos) -> Self {
        Self::of(units, |unit| unit.usage.ran.wrapping_add(unit.unmeasured(now)))
    }

    fn minus(self, other: Self) -> Self {
        Self { ids: self.ids.wrapping_sub(other.ids), time: self.time.wrapping_sub(other.time) }
    }

    /// Becomes `new`, and returns by how much it has grown; `None` if the units are not the same ones.
    pub fn try_grow_to(&mut self, new: Self) -> Option<Nanos> {
        let Self { ids, time } = new.minus(std::mem::replace(self, new));
        (ids == 0).then(|| time.cast_signed().clamp(0, 1000 * DAY as i64).cast_unsigned())
    }

    pub fn grow_to(&mut self, new: Self) -> Nanos {
        self.try_grow_to(new).unwrap_or(0)
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Load {
    /// How many units are busy.
    pub busy: u64,
    /// How many are running, and not on a short slice.
    pub running: u64,
    /// How long those have run that are not on a short slice.
    pub unyielding: Total,
    /// How long those have run that are not on a short slice, or have a grace.
    pub above: Total,
    /// Whether another device has turns on short slices.
    pub has_turns_elsewhere: bool,
}

impl Load {
    pub fn of(units: &[Status], device: DeviceId, now: Nanos) -> Self {
        let here = || units.iter().filter(|unit| unit.device == device);
        let elsewhere = || units.iter().filter(|unit| unit.yields && unit.device != device);
        Self {
            busy: here().filter(|unit| unit.is_busy(now)).count() as u64,
            running: here().filter(|unit| !unit.yields && unit.running).count() as u64,
            unyielding: Total::ran(here().filter(|unit| !unit.yields), now),
            above: Total::ran(here().filter(|unit| !unit.yields || unit.hints.has_grace()), now),
            has_turns_elsewhere: elsewhere()
                .any(|a| elsewhere().any(|b| a.device == b.device && a.id != b.id)),
        }
    }

    /// The load of the rivals of `unit`, which has been counted in this one.
    pub fn without(self, unit: &Status, now: Nanos) -> Self {
        let own = Self::of(std::slice::from_ref(unit), unit.device, now);
        Self {
            busy: self.busy - own.busy,
            running: self.running - own.running,
            unyielding: self.unyielding.minus(own.unyielding),
            above: self.above.minus(own.above),
            ..self
        }
    }
}
