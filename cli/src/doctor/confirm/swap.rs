//! Swap: a probe's memory goes to the host, the card has that much more free, and every byte comes back.

use std::time::Duration;

use sched_core::clock::SECOND;
use sched_core::model::{self, Hindrance, Phase, Swap};
use serde::Serialize;

use super::finding::Verdict::{Fails, Unavailable, Unknown};
use super::finding::{OrStop, Stop, require};
use super::stage::{MIB, OwnDomain, Stage, watch};
use crate::doctor::advice;
use crate::doctor::child::Probe;
use crate::doctor::protocol::{Api, Capacity, Request};

const BYTES: u64 = 384 * MIB;
/// Mapping the host's memory takes a little of the card's.
const ENOUGH: u64 = BYTES / 10 * 9;
/// The first move out also pins the host's memory, so only later ones show the speed. The last is for a card
/// whose other users have hidden what was freed.
const TRIPS: usize = 3;
/// For what should be so already, but is told by another thread or by the driver.
const MOMENT: Duration = Duration::from_secs(1);

#[derive(Default, Serialize)]
pub struct Figures {
    pub filled_bytes: Option<u64>,
    /// As a program without the library sees it.
    pub freed_bytes: Option<u64>,
    pub changed_bytes: Option<u64>,
    pub first_out_bytes_per_second: Option<u64>,
    pub out_bytes_per_second: Option<u64>,
    pub in_bytes_per_second: Option<u64>,
}

/// The card's free memory around one trip.
#[derive(Clone, Copy)]
struct Free {
    before: u64,
    while_out: u64,
    after: u64,
}

impl Free {
    /// It must both rise and fall, which another program's free or allocation does not feign.
    fn freed(self) -> u64 {
        self.while_out.saturating_sub(self.before.max(self.after))
    }
}

pub fn check(stage: &mut Stage, figures: &mut Figures) -> Result<(), Stop> {
    require(stage.address.api == Api::Cuda, Unavailable, "only CUDA's memory can be swapped")?;
    stage.require_room(1, BYTES)?;
    let domain = OwnDomain::new()?;
    let [probe] = stage.open([stage.setup.member(domain.folder.path(), 0, &[("XSCHED_SWAP", "1")])])?;
    let mut traveller = Traveller { probe, domain };
    traveller.travel(stage, figures).map_err(|stop| stop.quoting(traveller.probe.messages()))
}

struct Traveller {
    probe: Probe,
    domain: OwnDomain,
}

impl Traveller {
    fn travel(&mut self, stage: &mut Stage, figures: &mut Figures) -> Result<(), Stop> {
        let is_ignored = self.probe.messages().iter().any(|said| said.starts_with("ignoring XSCHED_SWAP"));
        require(!is_ignored, Unavailable, "the library cannot swap with this driver")?;
        let filled = self.probe.ask::<()>(&Request::Fill(BYTES as usize));
        filled.or_stop(Fails, "the probe could not fill its memory")?;
        figures.filled_bytes = Some(BYTES);
        let is_movable = |swap: &Swap| swap.stock.movable >= BYTES;
        require(is_movable(&self.watch(MOMENT, is_movable)?), Fails, "the probe's memory is not movable")?;
        let mut trips = Vec::new();
        while trips.len() < 2 || (trips.len() < TRIPS && judge(&trips, false).is_err()) {
            trips.push(self.trip(stage, figures)?);
            figures.freed_bytes = trips.iter().map(|free| free.freed()).max();
        }
        judge(&trips, advice::is_wsl())
    }

    fn trip(&mut self, stage: &mut Stage, figures: &mut Figures) -> Result<Free, Stop> {
        let patience = stage.setup.timeout;
        let mut free = || stage.ask(&Request::Capacity).map(|it: Capacity| it.free.unwrap_or(0));
        let (before, earlier_moves) = (free()?, self.domain.unit(&self.probe)?.swap.move_count);
        self.send_out(true)?;
        let is_out = |swap: &Swap| swap.phase == Phase::Out && swap.stock.away >= BYTES;
        let swap = self.watch(patience, |swap| is_out(swap) || swap.hindrance.is_some())?;
        match swap.hindrance {
            _ if is_out(&swap) => {}
            Some((hindrance @ Hindrance::Host, _)) => return Err(Stop::new(Unknown, hindrance.reason())),
            Some((hindrance, _)) => return Err(Stop::new(Fails, hindrance.reason())),
            None => return Err(Stop::new(Fails, "the memory did not reach the host in time")),
        }
        let while_out =
            watch(MOMENT, &mut free, |now| !now.as_ref().is_ok_and(|now| *now < before + ENOUGH))?;

        self.send_out(false)?;
        let changed = self.probe.ask(&Request::Compare).or_stop(Fails, "the memory did not come back")?;
        figures.changed_bytes = Some(changed);
        require(changed == 0, Fails, "bytes had changed when the memory came back")?;
        let swap = self.watch(MOMENT, |swap| swap.phase == Phase::In && swap.present_move().is_none())?;
        let out = speed(&swap, earlier_moves, true);
        match earlier_moves {
            0 => figures.first_out_bytes_per_second = out,
            _ => figures.out_bytes_per_second = out,
        }
        figures.in_bytes_per_second = speed(&swap, earlier_moves, false);
        Ok(Free { before, while_out, after: free()? })
    }

    /// As `xsched swap` does, or `xsched resume`.
    fn send_out(&self, swapped: bool) -> Result<(), Stop> {
        let request = model::Request { swapped: Some(swapped), ..model::Request::default() };
        self.domain
            .admin
            .steer(self.probe.pid(), &request)
            .or_stop(Unknown, "the probe could not be told to move")
    }

    fn watch(&self, patience: Duration, is_done: impl Fn(&Swap) -> bool) -> Result<Swap, Stop> {
        let look = || self.domain.unit(&self.probe).map(|unit| unit.swap);
        watch(patience, look, |swap| swap.as_ref().map_or(true, &is_done))
    }
}

/// In bytes a second, of the moves in one direction but for the `earlier` ones.
fn speed(swap: &Swap, earlier: u64, is_out: bool) -> Option<u64> {
    let moves = swap.recent_moves().rev().take(swap.move_count.saturating_sub(earlier) as usize);
    let (bytes, time) = moves
        .filter(|it| it.is_out == is_out && it.ended > it.began)
        .fold((0, 0), |(bytes, time), it| (bytes + it.bytes, time + it.ended - it.began));
    bytes.saturating_mul(SECOND).checked_div(time)
}

fn judge(trips: &[Free], is_wsl: bool) -> Result<(), Stop> {
    if trips.iter().any(|free| free.freed() >= ENOUGH) {
        return Ok(());
    }
    let is_steady = trips.iter().all(|free| free.before.abs_diff(free.after) < BYTES - ENOUGH);
    require(
        !is_wsl,
        Unknown,
        "every byte came back, but under WSL one program may not see what another frees",
    )?;
    require(
        is_steady,
        Unknown,
        "every byte came back, but other programs' allocations hid what the card freed",
    )?;
    Err(Stop::new(Fails, "every byte came back, but the card did not free the memory meanwhile"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_memory_that_comes_free_and_is_taken_again_counts() {
        for (case, trips, is_wsl, verdict) in [
            ("freed", [[900, 1282, 898], [898, 1282, 898]], false, None),
            ("hidden once", [[900, 700, 316], [316, 700, 316]], false, None),
            ("kept", [[900, 900, 900]; 2], false, Some(Fails)),
            ("half freed", [[900, 1092, 900]; 2], false, Some(Fails)),
            ("kept while another frees", [[900, 1400, 1400], [1400; 3]], false, Some(Unknown)),
            ("WSL", [[900, 900, 900]; 2], true, Some(Unknown)),
        ] {
            let trips = trips.map(|free| free.map(|it| it * MIB));
            let trips = trips.map(|[before, while_out, after]| Free { before, while_out, after });
            assert_eq!(judge(&trips, is_wsl).err().map(|stop| stop.verdict), verdict, "{case}");
        }
    }
}
