//! The flaw `no-far-copies`: a copy between two GPUs, to or from a mapping, must name the right contexts, unless the current
//! context can use both ends.

use standin_device::command::Address;
use standin_device::driver::driver;
use standin_device::handles::Handle;
use standin_device::memory::{Origin, Region};
use standin_device::status::{Error, Result, require};

use crate::settings::SETTINGS;

pub fn check_plain(ends: [Address; 2]) -> Result {
    if !SETTINGS.no_far_copies {
        return Ok(());
    }
    let mut driver = driver()?;
    let (here, peers) = driver.current().map(|(_, context)| (context.slot.gpu(), context.peers.clone()))?;
    let ends = ends.map(|at| driver.region_and_start(at).filter(|(_, region)| region.gpu.is_some()));
    let [Some(to), Some(from)] = ends else { return Ok(()) };
    let is_in_reach = |(start, region): (Address, &Region)| match region.origin {
        Origin::Mapping => driver.mappings.rights(start, here).is_ok_and(|rights| rights != 0),
        _ => region.gpu == Some(here) || peers.contains(&region.context),
    };
    let has_mapping = [to, from].iter().any(|(_, region)| region.origin == Origin::Mapping);
    require(
        to.1.gpu == from.1.gpu || !has_mapping || (is_in_reach(to) && is_in_reach(from)),
        Error::InvalidValue,
    )
}

pub fn check_named(ends: [(Address, Handle); 2]) -> Result {
    let driver = driver()?;
    let is_right = |(at, context): (Address, Handle)| {
        driver.contexts.live.get(&context).map(|it| it.slot.gpu())
            == driver.region_and_start(at).and_then(|it| it.1.gpu)
    };
    require(!SETTINGS.no_far_copies || ends.into_iter().all(is_right), Error::InvalidContext)
}
