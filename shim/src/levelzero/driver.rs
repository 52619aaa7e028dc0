//! The types at the boundary with the Level Zero loader, and the functions that we call for ourselves.

use std::cell::Cell;
use std::ops::Deref;

use sched_core::backend::Error;

use crate::interpose::Missing;

pub const LIBRARY: &str = "libze_loader";

/// Any of the driver's opaque pointers, and any other pointer that we only pass on.
pub type Handle = usize;

pub const ZE_RESULT_SUCCESS: u32 = 0;
pub const ZE_RESULT_NOT_READY: u32 = 1;
pub const ZE_RESULT_ERROR_OUT_OF_DEVICE_MEMORY: u32 = 0x7000_0003;
pub const ZE_RESULT_ERROR_UNSUPPORTED_FEATURE: u32 = 0x7800_0003;
pub const ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES: u32 = 0x3;
pub const ZE_STRUCTURE_TYPE_DEVICE_MEMORY_PROPERTIES: u32 = 0x7;
pub const ZE_STRUCTURE_TYPE_COMMAND_LIST_DESC: u32 = 0xf;
pub const ZE_STRUCTURE_TYPE_EVENT_POOL_DESC: u32 = 0x10;
pub const ZE_STRUCTURE_TYPE_EVENT_DESC: u32 = 0x11;
pub const ZE_STRUCTURE_TYPE_FENCE_DESC: u32 = 0x12;
pub const ZE_STRUCTURE_TYPE_EXTERNAL_MEMORY_IMPORT_FD: u32 = 0x19;
pub const ZE_STRUCTURE_TYPE_EXTERNAL_MEMORY_IMPORT_WIN32: u32 = 0x22;
pub const ZE_STRUCTURE_TYPE_PCI_EXT_PROPERTIES: u32 = 0x1_0008;
pub const ZE_STRUCTURE_TYPE_RELAXED_ALLOCATION_LIMITS_EXT_DESC: u32 = 0x1_0016;
pub const ZE_STRUCTURE_TYPE_RELAXED_ALLOCATION_LIMITS_EXP_DESC: u32 = 0x2_0001;
pub const ZE_STRUCTURE_TYPE_PITCHED_IMAGE_EXP_DESC: u32 = 0x2_001f;
pub const ZE_STRUCTURE_TYPE_EXTERNAL_MEMMAP_SYSMEM_EXT_DESC: u32 = 0x2_0037;
pub const ZE_STRUCTURE_TYPE_DEVICE_USABLEMEM_SIZE_EXT_PROPERTIES: u32 = 0x2_0041;
pub const ZES_STRUCTURE_TYPE_DEVICE_PROPERTIES: u32 = 0x1;
pub const ZES_STRUCTURE_TYPE_MEM_PROPERTIES: u32 = 0xb;
pub const ZE_COMMAND_QUEUE_FLAG_IN_ORDER: u32 = 2;
pub const ZE_COMMAND_QUEUE_MODE_SYNCHRONOUS: u32 = 1;
pub const ZE_EVENT_POOL_FLAG_HOST_VISIBLE: u32 = 1;
pub const ZE_EVENT_POOL_FLAG_IPC: u32 = 2;
pub const ZE_EVENT_SCOPE_FLAG_HOST: u32 = 4;
pub const ZE_DEVICE_TYPE_GPU: u32 = 1;
pub const ZE_DEVICE_TYPE_CPU: u32 = 2;
pub const ZE_DEVICE_TYPE_FPGA: u32 = 3;
pub const ZE_DEVICE_TYPE_MCA: u32 = 4;
pub const ZE_DEVICE_TYPE_VPU: u32 = 5;
pub const ZE_IMAGE_TYPE_1D: u32 = 0;
pub const ZE_IMAGE_TYPE_1DARRAY: u32 = 1;
pub const ZE_IMAGE_TYPE_2D: u32 = 2;
pub const ZE_IMAGE_TYPE_2DARRAY: u32 = 3;
pub const ZE_IMAGE_TYPE_3D: u32 = 4;
pub const ZE_IMAGE_TYPE_BUFFER: u32 = 5;
pub const ZE_PHYSICAL_MEM_FLAG_ALLOCATE_ON_HOST: u32 = 2;

/// The timeout of a wait that has none.
pub const FOREVER: u64 = u64::MAX;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub struct Status(pub u32);

impl Status {
    pub const SUCCESS: Self = Self(ZE_RESULT_SUCCESS);
    pub const NOT_READY: Self = Self(ZE_RESULT_NOT_READY);
    pub const OUT_OF_MEMORY: Self = Self(ZE_RESULT_ERROR_OUT_OF_DEVICE_MEMORY);

    pub fn check(self, call: &'static str) -> Result<(), Error> {
        if self == Self::SUCCESS { Ok(()) } else { Err(Error::Driver(call, self.0.into())) }
    }
}

impl Missing for Status {
    const MISSING: Self = Self(ZE_RESULT_ERROR_UNSUPPORTED_FEATURE);
}

/// A `ze_group_count_t` or a `ze_group_size_t`, where it is passed by value.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Extent([u32; 3]);

/// Writes structures that begin with their type and an extension. Each is laid out as the C type named.
macro_rules! structures {
    ($($name:ident = $_c:ident { $($field:ident: $type:ty),* })*) => {
        $(#[derive(Clone, Copy)]
        #[repr(C)]
        #[allow(non_snake_case, reason = "the names are the driver's")]
        pub struct $name {
            pub stype: u32,
            pub pNext: usize,
            $(pub $field: $type,)*
        })*
    };
}

structures! {
    Base = ze_base_desc_t {}
    QueueDesc = ze_command_queue_desc_t { ordinal: u32, index: u32, flags: u32, mode: u32, priority: u32 }
    ListDesc = ze_command_list_desc_t { commandQueueGroupOrdinal: u32, flags: u32 }
    PoolDesc = ze_event_pool_desc_t { flags: u32, count: u32 }
    EventDesc = ze_event_desc_t { index: u32, signal: u32, wait: u32 }
    FenceDesc = ze_fence_desc_t { flags: u32 }
    PciProperties = ze_pci_ext_properties_t { address: [u32; 4], maxSpeed: [u64; 2] }
    DeviceProperties = ze_device_properties_t {
        r#type: u32, vendorId: u32, deviceId: u32, flags: u32, subdeviceId: u32, coreClockRate: u32,
        maxMemAllocSize: u64, maxHardwareContexts: u32, maxCommandQueuePriority: u32, numThreadsPerEU: u32,
        physicalEUSimdWidth: u32, numEUsPerSubslice: u32, numSubslicesPerSlice: u32, numSlices: u32,
        timerResolution: u64, timestampValidBits: u32, kernelTimestampValidBits: u32, uuid: [u8; 16],
        name: [u8; 256]
    }
    MemoryProperties = ze_device_memory_properties_t {
        flags: u32, maxClockRate: u32, maxBusWidth: u32, totalSize: u64, name: [u8; 256]
    }
    ImageDesc = ze_image_desc_t {
        flags: u32, r#type: u32, format: [u32; 6], width: u64, height: u32, depth: u32, arraylevels: u32,
        miplevels: u32
    }
    PhysicalDesc = ze_physical_mem_desc_t { flags: u32, size: u64 }
    ModuleProperties = zes_mem_properties_t {
        r#type: u32, onSubdevice: u8, subdeviceId: u32, location: u32, physicalSize: u64, busWidth: i32,
        numChannels: i32
    }
    ModuleState = zes_mem_state_t { health: u32, free: u64, size: u64 }
    SysmanDevice = zes_device_properties_t {
        core: DeviceProperties, numSubdevices: u32, serialNumber: [u8; 64], boardNumber: [u8; 64],
        brandName: [u8; 64], modelName: [u8; 64], vendorName: [u8; 64], driverVersion: [u8; 64]
    }
}

driver! {
    fn zeDeviceGetProperties(device: Handle, properties: *mut DeviceProperties) -> Status;
    fn zeDevicePciGetPropertiesExt(device: Handle, properties: *mut PciProperties) -> Status;
    fn zeCommandQueueExecuteCommandLists(
        queue: Handle, count: u32, lists: *const Handle, fence: Handle
    ) -> Status;
    fn zeCommandQueueSynchronize(queue: Handle, timeout: u64) -> Status;
    fn zeCommandListCreate(
        context: Handle, device: Handle, desc: *const ListDesc, list: *mut Handle
    ) -> Status;
    fn zeCommandListClose(list: Handle) -> Status;
    fn zeCommandListDestroy(list: Handle) -> Status;
    fn zeCommandListAppendBarrier(list: Handle, signal: Handle, count: u32, waits: *const Handle) -> Status;
    fn zeCommandListAppendWaitOnEvents(list: Handle, count: u32, waits: *const Handle) -> Status;
    fn zeCommandListHostSynchronize(list: Handle, timeout: u64) -> Status;
    fn zeEventPoolCreate(
        context: Handle, desc: *const PoolDesc, count: u32, devices: *const Handle, pool: *mut Handle
    ) -> Status;
    fn zeEventPoolDestroy(pool: Handle) -> Status;
    fn zeEventCreate(pool: Handle, desc: *const EventDesc, event: *mut Handle) -> Status;
    fn zeEventDestroy(event: Handle) -> Status;
    fn zeEventHostSignal(event: Handle) -> Status;
    fn zeEventHostReset(event: Handle) -> Status;
    fn zeEventQueryStatus(event: Handle) -> Status;
    fn zeFenceCreate(queue: Handle, desc: *const FenceDesc, fence: *mut Handle) -> Status;
    fn zeFenceDestroy(fence: Handle) -> Status;
    fn zeFenceReset(fence: Handle) -> Status;
    fn zeFenceQueryStatus(fence: Handle) -> Status;
    fn zeDeviceGetMemoryProperties(device: Handle, count: *mut u32, all: *mut MemoryProperties) -> Status;
    fn zeMemFree(context: Handle, address: Handle) -> Status;
    fn zeImageDestroy(image: Handle) -> Status;
    fn zePhysicalMemDestroy(context: Handle, physical: Handle) -> Status;
    fn zeVirtualMemQueryPageSize(context: Handle, device: Handle, bytes: usize, page: *mut usize) -> Status;
    fn zesDeviceGetProperties(device: Handle, properties: *mut SysmanDevice) -> Status;
    fn zesDeviceEnumMemoryModules(device: Handle, count: *mut u32, modules: *mut Handle) -> Status;
    fn zesMemoryGetProperties(module: Handle, properties: *mut ModuleProperties) -> Status;
}

impl Driver {
    /// Waits for a command queue or an immediate list. Also gives the name of the call.
    ///
    /// # Safety
    /// `queue` must be a live one of that kind.
    pub unsafe fn synchronize(&self, queue: Handle, is_list: bool, timeout: u64) -> (&'static str, Status) {
        // SAFETY: the caller's promise.
        unsafe {
            match is_list {
                true => ("zeCommandListHostSynchronize", self.zeCommandListHostSynchronize(queue, timeout)),
                false => ("zeCommandQueueSynchronize", self.zeCommandQueueSynchronize(queue, timeout)),
            }
        }
    }
}

thread_local!(static IN_LOADER: Cell<bool> = const { Cell::new(false) });

/// Marks this thread as having called the loader. The loader goes on through a table that we have hooked
/// too, and there the call must pass untouched, be it the program's or our own.
pub struct InLoader(());

impl InLoader {
    /// `None` in a nested call.
    pub fn enter() -> Option<Self> {
        (!IN_LOADER.replace(true)).then(|| Self(()))
    }
}

impl Drop for InLoader {
    fn drop(&mut self) {
        IN_LOADER.set(false);
    }
}

/// The loader, for calls that no hook may see.
#[derive(Clone, Copy)]
pub struct Loader(pub &'static Driver);

pub struct Unhooked {
    driver: &'static Driver,
    _mark: Option<InLoader>,
}

impl Loader {
    pub fn call(self) -> Unhooked {
        Unhooked { driver: self.0, _mark: InLoader::enter() }
    }
}

impl Deref for Unhooked {
    type Target = Driver;

    fn deref(&self) -> &Driver {
        self.driver
    }
}

/// The handle that `create`, the driver's function named `call`, writes.
pub fn created(call: &'static str, create: impl FnOnce(*mut Handle) -> Status) -> Result<Handle, Error> {
    let mut handle = 0;
    create(&mut handle).check(call).map(|()| handle)
}
