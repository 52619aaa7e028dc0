//! Where the checks of one device take place: probes start only while the card has room to spare.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use sched_core::table::{Admin, Domain, Observed};
use tempfile::TempDir;

use super::finding::Verdict::Unknown;
use super::finding::{OrStop, Stop, require};
use crate::doctor::child::Probe;
use crate::doctor::measure::{self, Setup};
use crate::doctor::protocol::{Address, Api, Capacity, Request};

pub const MIB: u64 = 1 << 20;
/// So much stays free for the card's other users.
const SPARE: u64 = 1024 * MIB;
/// What the matrices of a probe take on Ascend.
const MATRICES: u64 = 1280 * MIB;
const BETWEEN_LOOKS: Duration = Duration::from_millis(2);
const NO_PROBE: &str = "a probe could not open the device";

/// Whether so many more probes, with `bytes` besides, leave [`SPARE`] free. A context grows with the card: 518 MiB on an H200.
pub fn require_room(Capacity { total, free }: Capacity, probes: u64, bytes: u64) -> Result<(), Stop> {
    let context = (total.unwrap_or(0) / 48).clamp(256 * MIB, 768 * MIB);
    let has_room = free.is_none_or(|free| free >= probes * context + bytes + SPARE);
    require(
        has_room,
        Unknown,
        "the card has too little free memory to measure this and leave 1 GiB to others",
    )
}

/// Looks until `is_done`, for `patience` at most, and gives the last look.
pub fn watch<T>(patience: Duration, mut look: impl FnMut() -> T, is_done: impl Fn(&T) -> bool) -> T {
    let began = Instant::now();
    loop {
        match look() {
            seen if is_done(&seen) || began.elapsed() >= patience => return seen,
            _ => thread::sleep(BETWEEN_LOOKS),
        }
    }
}

pub struct Stage<'a> {
    pub setup: Setup<'a>,
    pub address: Address,
    /// As it was before any probe had a context, for an API that does not tell what is free.
    memory: Capacity,
    /// An unscheduled probe, which sees the card as it is.
    witness: Option<Probe>,
}

impl<'a> Stage<'a> {
    pub fn new(setup: Setup<'a>, address: Address, memory: Capacity) -> Self {
        Self { setup, address, memory, witness: None }
    }

    /// Asks the witness. One that fails is replaced for the next question.
    pub fn ask<T: serde::de::DeserializeOwned>(&mut self, request: &Request) -> Result<T, Stop> {
        let mut witness = match self.witness.take() {
            Some(witness) => witness,
            None => {
                require_room(self.memory, 1, 0)?;
                self.open([Probe::unscheduled(self.setup.timeout)]).map(|[witness]| witness)?
            }
        };
        let answer = witness.ask(request).or_stop(Unknown, "a probe without the library failed")?;
        self.witness = Some(witness);
        Ok(answer)
    }

    /// For a check that comes last, and needs it as a player.
    pub fn take_witness(&mut self) -> Result<Probe, Stop> {
        self.witness.take().ok_or(Stop::new(Unknown, NO_PROBE))
    }

    pub fn require_room(&mut self, probes: u64, bytes: u64) -> Result<(), Stop> {
        let bytes = bytes + if self.address.api == Api::Ascend { probes * MATRICES } else { 0 };
        match self.ask(&Request::Capacity)? {
            now @ Capacity { free: Some(_), .. } => require_room(now, probes, bytes),
            _ => require_room(self.memory, probes + 1, bytes),
        }
    }

    /// Has them all open the device at once.
    pub fn open<const N: usize>(&self, started: [Result<Probe>; N]) -> Result<[Probe; N], Stop> {
        let mut probes = started.into_iter().collect::<Result<Vec<_>>>().or_stop(Unknown, NO_PROBE)?;
        probes.iter_mut().for_each(|probe| probe.send(&Request::Open(self.address)));
        for probe in &mut probes {
            probe.answer::<()>().or_stop(Unknown, NO_PROBE).map_err(|stop| stop.quoting(probe.messages()))?;
        }
        probes.try_into().map_err(|_| Stop::new(Unknown, NO_PROBE))
    }
}

/// A domain that one check has to itself.
pub struct OwnDomain {
    pub admin: Admin,
    pub folder: TempDir,
}

impl OwnDomain {
    pub fn new() -> Result<Self, Stop> {
        const WHY: &str = "there is no place for the probes' domain";
        let folder = measure::temporary_domain().or_stop(Unknown, WHY)?;
        let admin = Admin::create(&Domain::new(Some(folder.path()))).or_stop(Unknown, WHY)?;
        Ok(Self { admin, folder })
    }

    /// The probe's main unit.
    pub fn unit(&self, probe: &Probe) -> Result<Observed, Stop> {
        let unit = self.admin.units().into_iter().find(|unit| unit.pid == probe.pid() && unit.group == 0);
        unit.ok_or(Stop::new(Unknown, "the library does not schedule the probe, or that has ended"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn probes_leave_a_gibibyte_free() {
        for (total, free, probes, has_room) in [
            (143_000, 5_000, 5, true),
            (143_000, 4_000, 5, false),
            (4_096, 2_400, 5, true),
            (4_096, 1_200, 1, false),
        ] {
            let memory = Capacity { total: Some(total * MIB), free: Some(free * MIB) };
            assert_eq!(require_room(memory, probes, 0).is_ok(), has_room, "{free} of {total}");
        }
    }
}
