//! From the handle of a command queue or an immediate list to its XQueue, and what we know of the program's
//! regular lists, events and fences. Nothing calls the driver while it holds a part of these maps.

use std::sync::{Arc, Mutex, OnceLock, Weak};

use dashmap::{DashMap, DashSet};
use sched_core::backend::{Gating, HwQueue};
use sched_core::model::{DeviceId, DeviceKind, Level};
use sched_core::os::PerProcess;
use sched_core::{Scheduler, XQueue, warn_once};

use super::driver::*;
use super::events::{Capture, Event, Uses};
use super::expiry::Expiry;
use super::marks::Mark;
use super::queue::Queue;
use super::shape::Shape;
use crate::interpose::Site;
use crate::start;

const SHARDS: usize = 16;

static REGISTRY: PerProcess<Option<Registry>> = PerProcess::new();

pub struct Registry {
    pub loader: Loader,
    queues: DashMap<Handle, Arc<Known>>,
    /// Regular lists, but for those whose commands can be changed afterwards.
    pub recorded: DashMap<Handle, Uses>,
    /// The pools whose events this process's host may signal, and no other process.
    pub local_pools: DashSet<Handle>,
    pub events: DashMap<Handle, Arc<Event>>,
    /// The program's fences that serve as our markers.
    pub fences: DashMap<Handle, Weak<Mark>>,
    pub expiry: Expiry,
}

pub struct Known {
    pub shape: Shape,
    pub capture: Mutex<Option<Capture>>,
    /// Made at the first command; `None` if it cannot be scheduled.
    scheduled: OnceLock<Option<Scheduled>>,
}

pub struct Scheduled {
    pub queue: Arc<XQueue>,
    pub native: Arc<Queue>,
    /// Whether its driver cancels work that waits for long.
    pub expires: bool,
}

impl Registry {
    /// `None` if xsched is switched off.
    pub fn at(site: Site) -> Option<&'static Self> {
        let new = |driver| Self {
            loader: Loader(driver),
            queues: DashMap::with_shard_amount(SHARDS),
            recorded: DashMap::with_shard_amount(SHARDS),
            local_pools: DashSet::new(),
            events: DashMap::with_shard_amount(SHARDS),
            fences: DashMap::with_shard_amount(SHARDS),
            expiry: Expiry::default(),
        };
        start::registry(&REGISTRY, || Driver::at(site), new)
    }

    pub fn add(&self, shape: Shape) -> Arc<Known> {
        let known = Arc::new(Known { shape, capture: Mutex::default(), scheduled: OnceLock::new() });
        self.recorded.remove(&shape.handle);
        self.queues.insert(shape.handle, known.clone());
        known
    }

    pub fn known(&self, handle: Handle) -> Option<Arc<Known>> {
        self.queues.get(&handle).map(|known| known.clone())
    }

    pub fn all(&self, is_wanted: impl Fn(&Shape) -> bool) -> Vec<Arc<Known>> {
        self.queues.iter().filter(|known| is_wanted(&known.shape)).map(|known| known.clone()).collect()
    }

    /// Whether a queue with other hints may be on the same engine. Queues there run in the order of submission, so
    /// a gate that is closed for that queue's sake would keep it back too.
    pub fn has_rival_on_engine(&self, Scheduled { queue, native, .. }: &Scheduled) -> bool {
        let (own, shape) = (queue.link(), native.supplies.shape);
        let is_rival = |known: &Known| {
            let link = known.if_scheduled().map(|other| other.queue.link());
            (known.shape.device, known.shape.ordinal) == (shape.device, shape.ordinal)
                && link.is_some_and(|link| !std::ptr::eq(link, own) && !link.never_runs())
        };
        queue.has_rival() && self.queues.iter().any(|known| is_rival(&known))
    }

    /// An event whose creation we did not see, such as a counter-based one, is only signalled by commands.
    pub fn event(&self, handle: Handle) -> Arc<Event> {
        self.known_event(handle).unwrap_or_else(|| self.events.entry(handle).or_default().clone())
    }

    pub fn known_event(&self, handle: Handle) -> Option<Arc<Event>> {
        self.events.get(&handle).map(|event| event.clone())
    }

    /// To be called before the program resets the fence, destroys it or submits it again.
    pub fn take_fence(&self, fence: Handle) {
        self.fences.remove(&fence).and_then(|(_, mark)| mark.upgrade()).inspect(|mark| mark.give_back());
    }

    /// To be called before a queue or a list of either kind is destroyed.
    pub fn remove(&self, handle: Handle) {
        self.recorded.remove(&handle);
        let Some(known) = self.known(handle) else { return };
        if let Some(Scheduled { queue, native, .. }) = known.if_scheduled() {
            queue.close();
            Scheduler::get().map(Scheduler::before_wait);
            native.close();
            Scheduler::get().map(Scheduler::wake_watchers);
        }
        self.queues.remove(&handle);
    }
}

impl Known {
    pub fn if_scheduled(&self) -> Option<&Scheduled> {
        self.scheduled.get()?.as_ref()
    }

    /// # Safety
    /// The queue must be an argument of a call that this thread is making.
    pub unsafe fn schedule(&self, loader: Loader) -> Option<&Scheduled> {
        let learn = || {
            start::scheduler()?;
            // SAFETY: the queue, for which the caller vouches, keeps its device alive.
            let device = unsafe { Device::ask(loader, self.shape.device) }
                .inspect_err(|why| warn_once!("a Level Zero queue runs unscheduled: {why}"))
                .ok()?;
            let joined = start::join_device(device.id(), &device.properties.name, None)?;
            start::refuse_swap("Level Zero");
            let expires = device.cancels_long_waits();
            if expires && joined.level() > Level::Block {
                log::info!("the i915 driver cancels work that waits 20 s at a gate; falling to level 1");
                joined.demote(Level::Block);
            }
            // A queue with lanes lets later commands past those that do not end. A caller that waits at level 1
            // needs that even in order, since the earlier command may be a list that waits for this caller's signal.
            let lanes = if self.shape.in_order {
                (joined.level() == Level::Block).then_some(1)
            } else {
                Some(device.lanes())
            };
            let native = Arc::new(Queue::new(loader, self.shape, lanes, device.address()));
            if native.traits().gating == Gating::None {
                joined.demote(Level::Block);
            }
            Some(Scheduled { queue: joined.add_queue(native.clone()), native, expires })
        };
        self.scheduled.get_or_init(learn).as_ref()
    }
}

pub struct Device {
    pub properties: DeviceProperties,
    /// Domain, bus, device and function.
    pci: Option<[u32; 4]>,
}

impl Device {
    /// # Safety
    /// `device` must be alive.
    pub unsafe fn ask(loader: Loader, device: Handle) -> Result<Self, sched_core::backend::Error> {
        let driver = loader.call();
        // SAFETY: the caller vouches for the device, and both structures hold only integers.
        unsafe {
            let mut properties =
                DeviceProperties { stype: ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES, ..std::mem::zeroed() };
            let mut pci = PciProperties { stype: ZE_STRUCTURE_TYPE_PCI_EXT_PROPERTIES, ..std::mem::zeroed() };
            driver.zeDeviceGetProperties(device, &mut properties).check("zeDeviceGetProperties")?;
            let has_pci = driver.zeDevicePciGetPropertiesExt(device, &mut pci) == Status::SUCCESS;
            Ok(Self { properties, pci: has_pci.then_some(pci.address) })
        }
    }

    pub fn id(&self) -> DeviceId {
        DeviceId::of_level_zero(self.properties.uuid, self.pci, &self.properties.name)
    }

    fn address(&self) -> u64 {
        let kind = match self.properties.r#type {
            ZE_DEVICE_TYPE_GPU => DeviceKind::Gpu,
            ZE_DEVICE_TYPE_CPU => DeviceKind::Cpu,
            ZE_DEVICE_TYPE_FPGA => DeviceKind::Fpga,
            ZE_DEVICE_TYPE_MCA => DeviceKind::Mca,
            ZE_DEVICE_TYPE_VPU => DeviceKind::Npu,
            _ => DeviceKind::Unknown,
        };
        kind.at(self.pci.unwrap_or_default())
    }

    /// Linux's `i915` ends what has been submitted for 20 s, and a hold may last longer.
    fn cancels_long_waits(&self) -> bool {
        self.pci.is_some_and(|[domain, bus, device, function]| {
            let link =
                format!("/sys/bus/pci/devices/{domain:04x}:{bus:02x}:{device:02x}.{function:x}/driver");
            std::fs::read_link(link).is_ok_and(|driver| driver.ends_with("i915"))
        })
    }

    fn lanes(&self) -> u32 {
        self.properties.numSlices.saturating_mul(self.properties.numSubslicesPerSlice).clamp(1, 64)
    }
}
