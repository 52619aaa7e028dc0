//! From a command queue's handle to its XQueue. Queues are learned at their first command, so it does not matter
//! which call made them.

use std::collections::HashSet;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};

use dashmap::DashMap;
use opencl3::command_queue::{
    CL_QUEUE_CONTEXT, CL_QUEUE_DEVICE, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE, CL_QUEUE_PROPERTIES,
};
use opencl3::device::{
    CL_DEVICE_MAX_COMPUTE_UNITS, CL_DEVICE_NAME, CL_DEVICE_PCI_BUS_INFO_KHR, CL_DEVICE_PLATFORM,
    CL_DEVICE_TOPOLOGY_AMD, CL_DEVICE_TYPE, CL_DEVICE_TYPE_CPU, CL_DEVICE_TYPE_GPU, CL_DEVICE_UUID_KHR,
    CL_DEVICE_VENDOR_ID,
};
use opencl3::event::CL_EVENT_COMMAND_QUEUE;
use opencl3::platform::platform::CL_PLATFORM_NAME;
use sched_core::backend::Marker;
use sched_core::model::{DeviceId, DeviceKind};
use sched_core::os::PerProcess;
use sched_core::sync::lock;
use sched_core::{Dependency, XQueue};

use super::driver::{Driver, Handle};
use super::event::Event;
use super::events::EventRegistry;
use super::failures::Cancellation;
use super::queue::{Properties, Queue};
use crate::interpose::Site;
use crate::start;

const SHARDS: usize = 16;
pub const NVIDIA: u32 = 0x10de;

type Name = [u8; 1024];

static REGISTRY: PerProcess<Option<Registry>> = PerProcess::new();

pub struct Registry {
    pub driver: &'static Driver,
    queues: DashMap<Handle, Known>,
    /// The queues that [may be gone](Known::may_be_gone), and those that [may have work](Known::note_command). With
    /// these lists no call goes through all queues. Their locks are taken before those of `queues`.
    released: Mutex<HashSet<Handle>>,
    used: Mutex<HashSet<Handle>>,
    /// The queue that each command buffer was made for.
    pub command_buffers: DashMap<Handle, Handle>,
    /// The queues to which we added profiling. A stale entry goes when its handle is used again.
    pub profiled: DashMap<Handle, Asked>,
    /// With `XSCHED_AUTO_XQUEUE`, how many references the program has to each queue.
    references: DashMap<Handle, u64>,
    pub events: EventRegistry,
}

/// How the program described a queue to which we added profiling.
#[derive(Clone)]
pub enum Asked {
    Flags,
    /// With its closing zero; empty if there was no list.
    List(Vec<u64>),
}

/// A queue that we schedule.
#[derive(Clone)]
pub struct Known {
    pub queue: Arc<XQueue>,
    pub native: Arc<Queue>,
    /// The program has released it since its last command. Drivers count their own references too, so
    /// there is no telling whether that was the end.
    may_be_gone: bool,
    pub registry: &'static Registry,
}

impl Known {
    /// To be called once a command has been admitted, and before the driver is given it.
    pub fn note_command(&self) {
        if !self.native.is_listed_as_used.load(SeqCst) {
            let mut used = lock(&self.registry.used);
            used.insert(self.native.handle);
            self.native.is_listed_as_used.store(true, SeqCst);
        }
    }
}

impl Registry {
    /// `None` if xsched is switched off.
    pub fn at(site: Site) -> Option<&'static Self> {
        let new = |driver| Self {
            driver,
            queues: DashMap::with_shard_amount(SHARDS),
            released: Mutex::default(),
            used: Mutex::default(),
            command_buffers: DashMap::with_shard_amount(2),
            profiled: DashMap::with_shard_amount(2),
            references: DashMap::with_shard_amount(2),
            events: EventRegistry::new(driver),
        };
        start::registry(&REGISTRY, || Driver::at(site), new)
    }

    pub fn if_started() -> Option<&'static Self> {
        REGISTRY.get()?.as_ref()
    }

    /// `None` if commands on this queue cannot be scheduled.
    ///
    /// # Safety
    /// `handle` must be the argument of a call that this thread is making.
    pub unsafe fn queue(&'static self, handle: Handle) -> Option<Known> {
        let known = self.queues.get(&handle).map(|known| known.clone());
        if known.as_ref().is_some_and(|known| !known.may_be_gone) {
            return known;
        }
        // SAFETY: the caller's promise.
        let properties = unsafe { self.properties(handle) }?;
        let fresh = match known.filter(|known| known.native.properties == properties) {
            Some(same) => Known { may_be_gone: false, ..same },
            // SAFETY: the queue keeps its device alive.
            None => unsafe { self.learn(handle, properties) }?,
        };
        let mut entry = self.queues.entry(handle).or_insert_with(|| fresh.clone());
        if entry.may_be_gone {
            *entry = fresh;
        }
        Some(entry.clone())
    }

    unsafe fn properties(&self, queue: Handle) -> Option<Properties> {
        // SAFETY: the caller vouches for the queue, and each property has the type that it is read as.
        unsafe {
            let flags: u64 = self.driver.info(Driver::clGetCommandQueueInfo, queue, CL_QUEUE_PROPERTIES)?;
            let handle = |name| self.driver.info(Driver::clGetCommandQueueInfo, queue, name);
            let in_order = flags & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE == 0;
            Some(Properties {
                context: handle(CL_QUEUE_CONTEXT)?,
                device: handle(CL_QUEUE_DEVICE)?,
                in_order,
            })
        }
    }

    unsafe fn learn(&'static self, handle: Handle, properties: Properties) -> Option<Known> {
        start::scheduler()?;
        self.forget_released();
        // SAFETY: the caller vouches for the device, and both properties are 32-bit numbers.
        let number =
            |name| unsafe { self.driver.info::<u32>(Driver::clGetDeviceInfo, properties.device, name) };
        let is_nvidia = number(CL_DEVICE_VENDOR_ID) == Some(NVIDIA);
        // SAFETY: as above.
        let (identity, name, uuid) = unsafe { self.identity(properties.device) };
        let joined = start::join_device(identity, &name, uuid.filter(|_| is_nvidia))?;
        start::refuse_swap("OpenCL");
        let compute_units = number(CL_DEVICE_MAX_COMPUTE_UNITS).unwrap_or(1).min(1024);
        // SAFETY: as above, and the property is a string.
        let name = unsafe {
            self.driver.info::<[u8; 1024]>(Driver::clGetDeviceInfo, properties.device, CL_DEVICE_NAME)
        };
        let runs_in_caller =
            name.is_some_and(|name| name.starts_with(b"basic-") || name.starts_with(b"cpu-minimal-"));
        // SAFETY: as above.
        let (address, platform) =
            unsafe { (self.address(properties.device), self.platform_name(properties.device)) };
        let is_pocl = platform.is_some_and(|name| name.starts_with(b"Portable Computing Language"));
        let native = Arc::new(Queue {
            events: &self.events,
            handle,
            properties,
            address,
            compute_units,
            is_nvidia,
            runs_in_caller,
            is_listed_as_used: AtomicBool::new(false),
            last_command: (is_pocl && properties.in_order && !runs_in_caller).then(Mutex::default),
        });
        Some(Known { queue: joined.add_queue(native.clone()), native, may_be_gone: false, registry: self })
    }

    /// Forgets the queues that may be gone and are empty. One that is not gone is learned again at its next command.
    fn forget_released(&self) {
        let mut forgotten = Vec::new();
        lock(&self.released).retain(|handle| {
            forgotten.extend(
                self.queues.remove_if(handle, |_, known| known.may_be_gone && known.queue.is_empty()),
            );
            self.queues.get(handle).is_some_and(|known| known.may_be_gone)
        });
        forgotten.iter().for_each(|(handle, _)| self.unlist(*handle));
    }

    /// Takes a forgotten queue out of `used`, unless a new one has its handle by now.
    fn unlist(&self, handle: Handle) {
        let mut used = lock(&self.used);
        if !self.queues.contains_key(&handle) {
            used.remove(&handle);
        }
    }

    /// The domain, bus, device and function.
    unsafe fn pci(&self, device: Handle) -> Option<[u32; 4]> {
        // SAFETY: the caller vouches for the device, and each property fits the type that it is read as.
        unsafe {
            self.driver.info(Driver::clGetDeviceInfo, device, CL_DEVICE_PCI_BUS_INFO_KHR).or_else(|| {
                let topology: [u8; 24] =
                    self.driver.info(Driver::clGetDeviceInfo, device, CL_DEVICE_TOPOLOGY_AMD)?;
                let is_pci = topology[..4] == 1_u32.to_ne_bytes();
                is_pci.then(|| [0, topology[21], topology[22], topology[23]].map(u32::from))
            })
        }
    }

    unsafe fn address(&self, device: Handle) -> u64 {
        // SAFETY: the caller vouches for the device, and its type is a 64-bit number.
        let (kind, pci) = unsafe {
            (self.driver.info::<u64>(Driver::clGetDeviceInfo, device, CL_DEVICE_TYPE), self.pci(device))
        };
        let kind = match kind.unwrap_or(0) {
            bits if bits & CL_DEVICE_TYPE_GPU != 0 => DeviceKind::Gpu,
            bits if bits & CL_DEVICE_TYPE_CPU != 0 => DeviceKind::Cpu,
            _ => DeviceKind::Unknown,
        };
        kind.at(pci.unwrap_or_default())
    }

    unsafe fn platform_name(&self, device: Handle) -> Option<Name> {
        // SAFETY: the caller vouches for the device, and each property fits the type that it is read as.
        unsafe {
            let platform = self.driver.info(Driver::clGetDeviceInfo, device, CL_DEVICE_PLATFORM)?;
            self.driver.info(Driver::clGetPlatformInfo, platform, CL_PLATFORM_NAME)
        }
    }

    /// What the device is known by, its name, and its UUID if it has one.
    ///
    /// # Safety
    /// `device` must be alive, or something that the driver refuses.
    pub unsafe fn identity(&self, device: Handle) -> (DeviceId, Name, Option<[u8; 16]>) {
        // SAFETY: the caller vouches for the device, and each property fits the type that it is read as.
        unsafe {
            let bytes = |name| self.driver.info::<[u8; 16]>(Driver::clGetDeviceInfo, device, name);
            let uuid = bytes(CL_DEVICE_UUID_KHR).filter(|uuid| *uuid != [0; 16]);
            let name = self.driver.info::<Name>(Driver::clGetDeviceInfo, device, CL_DEVICE_NAME);
            let names = || {
                [self.platform_name(device), name]
                    .iter()
                    .flatten()
                    .flat_map(|name| name.split_inclusive(|byte| *byte == 0).next())
                    .collect::<Vec<_>>()
                    .concat()
            };
            let identity =
                uuid.map(|uuid| DeviceId::of(&uuid)).or_else(|| self.pci(device).map(DeviceId::at_pci));
            (identity.unwrap_or_else(|| DeviceId::of(&names())), name.unwrap_or([0; 1024]), uuid)
        }
    }

    pub fn known(&self, handle: Handle) -> Option<Arc<XQueue>> {
        self.queues.get(&handle).map(|known| known.queue.clone())
    }

    /// Starts to count the program's references to a new queue.
    pub fn note_created(&self, handle: Handle) {
        self.references.insert(handle, 1);
    }

    pub fn note_retain(&self, handle: Handle) {
        self.references.alter(&handle, |_, count| count + 1);
    }

    /// To be called before the driver.
    pub fn note_release(&self, handle: Handle) {
        self.references.alter(&handle, |_, count| count.saturating_sub(1));
        if self.references.remove_if(&handle, |_, count| *count == 0).is_some() {
            self.known(handle).inspect(XQueue::close);
            self.queues.remove(&handle);
            self.unlist(handle);
        } else if !crate::api::holds(handle) {
            self.note_may_be_gone(handle);
        }
    }

    /// Notes that the queue may be about to go.
    pub fn note_may_be_gone(&self, handle: Handle) {
        if self.queues.get_mut(&handle).map(|mut known| known.may_be_gone = true).is_some() {
            lock(&self.released).insert(handle);
        }
    }

    /// The command of `event`, if it is in another unit than `waiter`, or may come to be when that is suspended.
    ///
    /// # Safety
    /// `event` must be in the wait list of a call that this thread is making.
    pub unsafe fn dependency(&'static self, waiter: &XQueue, event: Handle) -> Option<Dependency> {
        // SAFETY: the caller's promise, and the property is a handle.
        let queue: Handle =
            unsafe { self.driver.info(Driver::clGetEventInfo, event, CL_EVENT_COMMAND_QUEUE) }?;
        let owner = self.known(queue).filter(|owner| !std::ptr::eq(&**owner, waiter))?;
        let link =
            Some(owner.link()).filter(|link| waiter.is_managed() || !std::ptr::eq(*link, waiter.link()))?;
        // A managed queue parks the command until the marker is done, so that marker must wake it.
        // SAFETY: the caller's promise.
        let marker: Arc<dyn Marker> = unsafe {
            if waiter.is_managed() {
                Arc::new(self.events.awaited(event)?)
            } else {
                Arc::new(Event::retain(self.driver, event)?)
            }
        };
        Some(Dependency { link, marker })
    }

    /// To be called before the driver is given a negative status.
    pub fn begin_cancellation(&'static self) -> Cancellation {
        let mut backlogs = Vec::new();
        lock(&self.used).retain(|handle| {
            let Some(known) = self.queues.get(handle) else { return false };
            // The flag is cleared before the queue is asked, so a command that the answer misses lists it again.
            known.native.is_listed_as_used.store(false, SeqCst);
            let has_commands = !known.queue.is_empty();
            known.native.is_listed_as_used.store(has_commands, SeqCst);
            backlogs.extend(known.queue.backlog());
            has_commands
        });
        self.events.failures.begin_cancellation(backlogs)
    }

    /// Releases the events of failed commands, as far as it can be done now.
    pub fn release_failed_events(&self) {
        self.events.failures.release_kept();
    }
}
