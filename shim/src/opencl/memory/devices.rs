//! The devices of each context, and their accounts.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};

use opencl3::context::context::{CL_CONTEXT_DEVICES, CL_CONTEXT_PLATFORM};
use opencl3::device::{
    CL_DEVICE_GLOBAL_FREE_MEMORY_AMD, CL_DEVICE_GLOBAL_MEM_SIZE, CL_DEVICE_HOST_UNIFIED_MEMORY,
    CL_DEVICE_MAX_MEM_ALLOC_SIZE, CL_DEVICE_PLATFORM, CL_DEVICE_VENDOR_ID,
};
use opencl3::platform::platform::{CL_PLATFORM_VENDOR, CL_PLATFORM_VERSION};
use sched_core::os::PerProcess;
use sched_core::sync::lock;
use sched_core::{Capacity, MemoryAccount};

use crate::opencl::driver::{Driver, Handle, Status};
use crate::opencl::registry::{NVIDIA, Registry};
use crate::{memory, start};

const AMD: u32 = 0x1002;
/// The unit of `CL_DEVICE_GLOBAL_FREE_MEMORY_AMD`.
pub const KIB: u64 = 1 << 10;

/// A device that a context keeps alive, or that is an argument of a call which this thread is making.
#[derive(Clone, Copy)]
pub struct Device {
    driver: &'static Driver,
    pub handle: Handle,
    pub account: &'static MemoryAccount,
    /// The most that the driver says that one allocation may have. Some drivers allow more.
    pub largest: u64,
    /// Whether its memory is the host's.
    pub is_unified: bool,
    /// Whether a destructor callback leaves the program as it is. With one, Intel's driver waits in an object's last release
    /// for its commands, which may be waiting for the program.
    pub may_watch: bool,
}

fn contexts() -> MutexGuard<'static, BTreeMap<Handle, Arc<[Device]>>> {
    static CONTEXTS: PerProcess<Mutex<BTreeMap<Handle, Arc<[Device]>>>> = PerProcess::new();
    lock(CONTEXTS.get_or_init(Mutex::default))
}

/// To be called when the driver has made a context, which may have the handle of one that has ended.
pub fn forget_context(context: Handle) {
    contexts().remove(&context);
}

/// The process joins them.
///
/// # Safety
/// `context` must be an argument of a call that this thread is making.
pub unsafe fn of_context(registry: &Registry, context: Handle) -> Option<Arc<[Device]>> {
    if let Some(known) = contexts().get(&context) {
        return Some(known.clone());
    }
    let ask = |bytes, list: *mut Handle, needed| {
        // SAFETY: the caller's promise, and each call below gives as much room as it says.
        let status = unsafe {
            registry.driver.clGetContextInfo(context, CL_CONTEXT_DEVICES, bytes, list.cast(), needed)
        };
        (status == Status::SUCCESS).then_some(())
    };
    let mut bytes = 0;
    ask(0, std::ptr::null_mut(), &raw mut bytes)?;
    let mut handles = vec![0; bytes / size_of::<Handle>()];
    ask(size_of_val(&handles[..]), handles.as_mut_ptr(), std::ptr::null_mut())?;
    // SAFETY: the context keeps its devices alive.
    let all: Arc<[_]> =
        handles.iter().filter_map(|device| unsafe { Device::join(registry, *device) }).collect();
    contexts().insert(context, all.clone());
    Some(all)
}

impl Device {
    /// # Safety
    /// `handle` must be alive for as long as the result is used, or be something that the driver refuses.
    pub unsafe fn join(registry: &Registry, handle: Handle) -> Option<Self> {
        let driver = registry.driver;
        // SAFETY: the caller's promise, and each property fits the type that it is read as.
        unsafe {
            let number = |name| driver.info::<u64>(Driver::clGetDeviceInfo, handle, name);
            let total = number(CL_DEVICE_GLOBAL_MEM_SIZE).filter(|total| *total > 0)?;
            let (identity, name, _) = registry.identity(handle);
            // Not the device's vendor: PoCL gives that of the processor.
            let platform = driver.info(Driver::clGetDeviceInfo, handle, CL_DEVICE_PLATFORM)?;
            let maker = driver.info::<[u8; 1024]>(Driver::clGetPlatformInfo, platform, CL_PLATFORM_VENDOR);
            Some(Self {
                may_watch: !maker.is_some_and(|text| text.starts_with(b"Intel")),
                driver,
                handle,
                account: start::account(identity, &name, total),
                largest: number(CL_DEVICE_MAX_MEM_ALLOC_SIZE).unwrap_or(total),
                is_unified: number(CL_DEVICE_HOST_UNIFIED_MEMORY).is_some_and(|flag| flag != 0),
            })
        }
    }

    /// Only AMD's driver tells it.
    pub fn free_memory(&self) -> Option<u64> {
        // SAFETY: the device is alive, and each property fits the type that it is read as.
        unsafe {
            (vendor(self.driver, self.handle)? == AMD).then_some(())?;
            let [all, _]: [u64; 2] =
                self.driver.info(Driver::clGetDeviceInfo, self.handle, CL_DEVICE_GLOBAL_FREE_MEMORY_AMD)?;
            Some(self.account.lower_to_unheld(all.saturating_mul(KIB)))
        }
    }

    pub fn platform(&self) -> Option<Handle> {
        // SAFETY: the device is alive, and the property is a handle.
        unsafe { self.driver.info(Driver::clGetDeviceInfo, self.handle, CL_DEVICE_PLATFORM) }
    }

    /// A loader does not check whether the driver has a function that is newer than the driver.
    pub fn has_context_callbacks(&self) -> bool {
        // SAFETY: the platform is the device's, and the property is a string.
        let version = self.platform().and_then(|platform| unsafe {
            self.driver.info::<[u8; 1024]>(Driver::clGetPlatformInfo, platform, CL_PLATFORM_VERSION)
        });
        version.is_some_and(|text| matches!(text.strip_prefix(b"OpenCL "), Some([b'3'..=b'9', ..])))
    }
}

unsafe fn vendor(driver: &Driver, device: Handle) -> Option<u32> {
    // SAFETY: the caller vouches for the device, and the property is a 32-bit number.
    unsafe { driver.info(Driver::clGetDeviceInfo, device, CL_DEVICE_VENDOR_ID) }
}

/// The account of a device whose driver's own allocations can be heard.
///
/// # Safety
/// As for [`Device::join`].
pub unsafe fn account_if_nvidia(registry: &Registry, device: Handle) -> Option<&'static MemoryAccount> {
    // SAFETY: the caller's promise.
    unsafe {
        (vendor(registry.driver, device)? == NVIDIA).then(|| Some(Device::join(registry, device)?.account))?
    }
}

/// The pairs of a name and a value in a list of properties.
///
/// # Safety
/// `list` must be null, or such pairs up to a name that is zero, as far as they are read.
pub unsafe fn properties(list: *const u64) -> impl Iterator<Item = (u64, u64)> {
    // SAFETY: the caller's promise.
    let word = move |index: usize| unsafe { list.add(index).read_unaligned() };
    let places = (0..).step_by(2).take_while(move |at| !list.is_null() && word(*at) != 0);
    places.map(move |at| (word(at), word(at + 1)))
}

/// The device that a context for this `kind` of devices gets, if that is just one.
///
/// # Safety
/// `list` must be the properties of a context that this thread is making.
pub unsafe fn only_one_of_kind(driver: &Driver, list: *const u64, kind: u64) -> Option<Handle> {
    let (mut device, mut count) = (0, 0);
    // SAFETY: the caller's promise, and there is room for one device. With no platform, the loader chooses the same one.
    let status = unsafe {
        let platform = properties(list).find(|(name, _)| *name == CL_CONTEXT_PLATFORM as u64);
        driver.clGetDeviceIDs(platform.map_or(0, |it| it.1 as Handle), kind, 1, &mut device, &mut count)
    };
    (status == Status::SUCCESS && count == 1).then_some(device)
}

/// What the program is to be told of a device of which the driver says that so much is `free`; `None` if the driver's
/// figures are right. The process does not join the device.
///
/// # Safety
/// `device` must be an argument of a call that this thread is making.
pub unsafe fn capacity(registry: &Registry, device: Handle, free: Option<u64>) -> Option<Capacity> {
    // SAFETY: the caller's promise, and the size is a 64-bit number.
    unsafe {
        let total = registry.driver.info(Driver::clGetDeviceInfo, device, CL_DEVICE_GLOBAL_MEM_SIZE)?;
        memory::lazy_capacity(registry.identity(device).0, total, free)
    }
}
