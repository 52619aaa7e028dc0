//! A memory limit: a probe gets what is under it and no more, while a program without the library still gets memory.

use sched_core::model::{self, Size};
use serde::Serialize;

use super::finding::Verdict::{Fails, Unknown};
use super::finding::{OrStop, Stop, require};
use super::stage::{MIB, OwnDomain, Stage};
use crate::doctor::child::Probe;
use crate::doctor::protocol::{Capacity, Request};

const BLOCK: u64 = 32 * MIB;
/// So many fit under the limit, with half a block to spare for the driver's own needs.
const BLOCKS: u64 = 3;

#[derive(Default, Serialize)]
pub struct Figures {
    /// What the probe held when it had opened the device.
    pub held_bytes: Option<u64>,
    pub limit_bytes: Option<u64>,
    /// What it then got.
    pub granted_bytes: Option<u64>,
    /// The size of its card, if the probe can ask for that.
    pub shown_bytes: Option<u64>,
}

pub fn check(stage: &mut Stage, figures: &mut Figures) -> Result<(), Stop> {
    stage.require_room(1, (BLOCKS + 2) * BLOCK)?;
    let domain = OwnDomain::new()?;
    let [mut probe] = stage.open([stage.setup.member(domain.folder.path(), 0, &[])])?;
    exceed(stage, &domain, &mut probe, figures).map_err(|stop| stop.quoting(probe.messages()))
}

fn exceed(
    stage: &mut Stage,
    domain: &OwnDomain,
    probe: &mut Probe,
    figures: &mut Figures,
) -> Result<(), Stop> {
    let unit = domain.unit(probe)?;
    let limit = unit.memory.held.next_multiple_of(2 * MIB) + BLOCKS * BLOCK + BLOCK / 2;
    (figures.held_bytes, figures.limit_bytes) = (Some(unit.memory.held), Some(limit));
    let request = model::Request { memory: Some(Size::Bytes(limit)), ..model::Request::default() };
    domain.admin.steer_job(unit.job, &request).or_stop(Unknown, "the probe could not be given a limit")?;

    let (block, mut granted) = (Request::Allocate(BLOCK as usize), 0);
    let refusal = loop {
        figures.granted_bytes = Some(granted * BLOCK);
        require(granted <= BLOCKS, Fails, "the probe got more than its limit")?;
        probe.send(&block);
        match probe.reply::<()>().or_stop(Fails, "the probe did not survive an allocation")? {
            Ok(()) => granted += 1,
            Err(refusal) => break refusal,
        }
    };
    // Otherwise the card is full, and the refusal says nothing of the limit.
    stage.ask::<()>(&block)?;
    if granted < BLOCKS {
        return Err(refusal).or_stop(Fails, "the probe was refused memory that is under its limit");
    }
    let shown: Capacity =
        probe.ask(&Request::Capacity).or_stop(Fails, "the probe could not ask for its card's size")?;
    figures.shown_bytes = shown.total;
    require(
        shown.total.is_none_or(|total| total <= limit),
        Fails,
        "the probe is shown a card that is larger than its limit",
    )
}
