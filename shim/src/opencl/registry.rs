//! From a command queue's handle to its XQueue, and from an event to what it waits for. Queues are learned
//! at their first command, so it does not matter which call made them.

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
use opencl3::event::{CL_COMMAND_USER, CL_EVENT_COMMAND_QUEUE, CL_EVENT_COMMAND_TYPE};
use opencl3::platform::platform::CL_PLATFORM_NAME;
use sched_core::backend::{DeviceId, DeviceKind, Marker};
use sched_core::process::PerProcess;
use sched_core::{Dependency, XQueue};

use super::api::PLATFORM;
use super::driver::{Driver, Handle};
use super::events::{Event, Need};
use super::failures::{Failures, Spread};
use super::profile::Asked;
use super::queue::{Queue, Shape};
use crate::interpose::Site;

const SHARDS: usize = 16;
const NVIDIA: u32 = 0x10de;

type Name = [u8; 1024];

static REGISTRY: PerProcess<Option<Registry>> = PerProcess::new();

pub struct Registry {
    pub driver: &'static Driver,
    queues: DashMap<Handle, Known>,
    /// For the event of each command that waits for the program, its latch.
    pub parked: DashMap<Handle, Arc<dyn Marker>>,
    /// The queue that each command buffer was made for.
    pub command_buffers: DashMap<Handle, Handle>,
    /// The queues to which we added profiling. A stale entry goes when its handle is used again.
    pub profiled: DashMap<Handle, Asked>,
    /// With `XSCHED_AUTO_XQUEUE`, how many references the program has to each queue.
    references: DashMap<Handle, u64>,
    pub failures: Failures,
}

#[derive(Clone)]
pub struct Known {
    pub queue: Arc<XQueue>,
    pub native: Arc<Queue>,
    /// The program has released it since its last command. Drivers count their own references too, so
    /// there is no telling whether that was the end.
    may_be_gone: bool,
}

impl Registry {
    /// `None` if xsched is switched off.
    pub fn at(site: Site) -> Option<&'static Self> {
        let new = |driver| Self {
            driver,
            queues: DashMap::with_shard_amount(SHARDS),
            parked: DashMap::with_shard_amount(SHARDS),
            command_buffers: DashMap::with_shard_amount(2),
            profiled: DashMap::with_shard_amount(2),
            references: DashMap::with_shard_amount(2),
            failures: Failures::default(),
        };
        crate::registry(&REGISTRY, || Driver::at(site), new)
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
        let shape = unsafe { self.shape(handle) }?;
        let fresh = match known.filter(|known| known.native.shape == shape) {
            Some(same) => Known { may_be_gone: false, ..same },
            // SAFETY: the queue keeps its device alive.
            None => unsafe { self.learn(handle, shape) }?,
        };
        let mut entry = self.queues.entry(handle).or_insert_with(|| fresh.clone());
        if entry.may_be_gone {
            *entry = fresh;
        }
        Some(entry.clone())
    }

    unsafe fn shape(&self, queue: Handle) -> Option<Shape> {
        // SAFETY: the caller vouches for the queue, and each property has the type that it is read as.
        unsafe {
            let properties: u64 =
                self.driver.info(Driver::clGetCommandQueueInfo, queue, CL_QUEUE_PROPERTIES)?;
            let handle = |name| self.driver.info(Driver::clGetCommandQueueInfo, queue, name);
            let in_order = properties & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE == 0;
            Some(Shape { context: handle(CL_QUEUE_CONTEXT)?, device: handle(CL_QUEUE_DEVICE)?, in_order })
        }
    }

    unsafe fn learn(&'static self, handle: Handle, shape: Shape) -> Option<Known> {
        crate::scheduler()?;
        self.queues.retain(|_, known| !(known.may_be_gone && known.queue.is_empty()));
        // SAFETY: the caller vouches for the device, and both properties are 32-bit numbers.
        let number = |name| unsafe { self.driver.info::<u32>(Driver::clGetDeviceInfo, shape.device, name) };
        let is_nvidia = number(CL_DEVICE_VENDOR_ID) == Some(NVIDIA);
        // SAFETY: as above.
        let (identity, name, uuid) = unsafe { self.identity(shape.device) };
        let unit = crate::unit_for(identity, &name, uuid.filter(|_| is_nvidia))?;
        let compute_units = number(CL_DEVICE_MAX_COMPUTE_UNITS).unwrap_or(1).min(1024);
        // SAFETY: as above, and the property is a string.
        let name =
            unsafe { self.driver.info::<[u8; 1024]>(Driver::clGetDeviceInfo, shape.device, CL_DEVICE_NAME) };
        let runs_in_caller =
            name.is_some_and(|name| name.starts_with(b"basic-") || name.starts_with(b"cpu-minimal-"));
        // SAFETY: as above.
        let (address, platform) = unsafe { (self.address(shape.device), self.platform_name(shape.device)) };
        let is_pocl = platform.is_some_and(|name| name.starts_with(b"Portable Computing Language"));
        let native = Arc::new(Queue {
            registry: self,
            handle,
            shape,
            address,
            compute_units,
            is_nvidia,
            runs_in_caller,
            end: (is_pocl && shape.in_order && !runs_in_caller).then(Mutex::default),
        });
        Some(Known { queue: unit.add_queue(native.clone()), native, may_be_gone: false })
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

    unsafe fn identity(&self, device: Handle) -> (DeviceId, Name, Option<[u8; 16]>) {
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

    /// # Safety
    /// The driver must just have made the queue.
    pub unsafe fn note_created(&'static self, handle: Handle) {
        self.references.insert(handle, 1);
        // SAFETY: the caller's promise.
        crate::api::note_created(&PLATFORM, handle, || Some(unsafe { self.queue(handle) }?.queue));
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
        } else if !crate::api::holds(handle) {
            self.doubt(handle);
        }
    }

    /// Notes that the queue may be about to go.
    pub fn doubt(&self, handle: Handle) {
        if let Some(mut known) = self.queues.get_mut(&handle) {
            known.may_be_gone = true;
        }
    }

    /// What a command that waits for `event` may need of the program first. The event's state is left
    /// to the watcher: this may be its own callback, in which asking for that deadlocks on rusticl.
    ///
    /// # Safety
    /// `event` must be in the wait list of a call that this thread is making.
    pub unsafe fn need(&'static self, event: Handle) -> Option<Need> {
        let latch = self.parked.get(&event).map(|latch| latch.clone());
        // SAFETY: the caller's promise, and the type of a command is a 32-bit number.
        let user_event = || unsafe {
            let command = self.driver.info::<u32>(Driver::clGetEventInfo, event, CL_EVENT_COMMAND_TYPE)?;
            (command == CL_COMMAND_USER).then(|| Event::retain(self, event))?.map(Need::UserEvent)
        };
        latch.filter(|latch| !latch.is_done()).map(Need::Latch).or_else(user_event)
    }

    /// The command of `event`, if it is in another unit than `waiter`, or may come to be when that is suspended.
    ///
    /// # Safety
    /// As for [`Self::need`].
    pub unsafe fn dependency(&'static self, waiter: &XQueue, event: Handle) -> Option<Dependency> {
        // SAFETY: the caller's promise, and the property is a handle.
        let queue: Handle =
            unsafe { self.driver.info(Driver::clGetEventInfo, event, CL_EVENT_COMMAND_QUEUE) }?;
        let owner = self.known(queue).filter(|owner| !std::ptr::eq(&**owner, waiter))?;
        let unit =
            Some(owner.unit()).filter(|unit| waiter.is_managed() || !std::ptr::eq(*unit, waiter.unit()))?;
        // SAFETY: the caller's promise.
        let marker = Arc::new(unsafe { Event::retain(self, event) }?);
        Some(Dependency { unit, marker })
    }

    /// To be called before the driver is given a negative status.
    pub fn spread_failure(&'static self) -> Spread {
        self.failures.spread(self.queues.iter().filter_map(|known| known.queue.backlog()).collect())
    }

    /// Lets go of the events of failed commands, as far as it can be done now.
    pub fn tidy(&self) {
        self.failures.tidy();
    }
}
