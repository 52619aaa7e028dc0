//! The controls of level 3, as the scheduler asks for them.

use std::sync::atomic::Ordering::SeqCst;

use sched_core::backend::{Error, Interrupter};
use sched_core::model::{DeviceId, Slice};

use super::client::{Uuid, try_all};
use super::gpu::Gpu;
use super::group::Group;
use super::objects::objects;

/// The interrupter of a device. `card` is given if the device is that NVIDIA card, or a MIG instance of it.
pub fn gpu(id: DeviceId, card: Option<Uuid>) -> &'static Gpu {
    let gpu = objects().gpu(id);
    card.inspect(|card| _ = gpu.card.set(*card));
    gpu
}

fn each_group(gpu: &Gpu, control: impl FnMut(&mut Group) -> Result<(), Error>) -> Result<(), Error> {
    try_all(objects().groups_of(gpu).map(control))
}

impl Interrupter for &'static Gpu {
    fn adopt(&self) -> Result<(), Error> {
        self.card.get().map_or(Ok(()), |card| objects().adopt(self, *card))
    }

    fn contexts(&self) -> usize {
        self.contexts.load(SeqCst)
    }

    fn set_slice(&self, slice: Slice) -> Result<(), Error> {
        each_group(self, |group| group.set_slice(slice))
    }

    fn set_stopped(&self, stopped: bool) -> Result<(), Error> {
        each_group(self, |group| group.set_stopped(stopped))
    }

    fn switches(&self) -> Result<u32, Error> {
        let (mut switches, mut preemptions, mut is_resident) = (0_u32, 0_u32, false);
        each_group(self, |group| {
            let counts = group.counts()?;
            switches = switches.wrapping_add(counts.switches);
            preemptions = preemptions.wrapping_add(counts.preemptions);
            is_resident |= counts.is_resident;
            Ok(())
        })?;
        self.was_resident.store(is_resident, SeqCst);
        self.preemptions.store(preemptions, SeqCst);
        Ok(switches)
    }

    fn preemptions(&self) -> Option<u32> {
        Some(self.preemptions.load(SeqCst))
    }

    fn was_resident(&self) -> bool {
        self.was_resident.load(SeqCst)
    }
}
