//! The types at the boundary with `libamdhip64`, and the functions that we call for ourselves.

use crate::interpose::Missing;
use crate::streams::{Answer, Handle, Stream};

pub const LIBRARY: &str = "libamdhip64";

pub type Device = i32;
/// The value of an attribute that is an amount of memory.
pub type Bytes = u64;

/// `hipStreamLegacy`, which older runtimes do not know.
pub const LEGACY: Stream = 1;
/// `hipStreamNonBlocking`.
pub const NON_BLOCKING: u32 = 1;
/// `hipEventDisableTiming`.
pub const DISABLE_TIMING: u32 = 2;
/// `hipStreamCaptureModeRelaxed`.
pub const RELAXED: u32 = 2;
/// `hipDeviceAttributeCanUseStreamWaitValue`.
pub const CAN_WAIT_FOR_VALUES: u32 = 10013;
/// `hipMallocSignalMemory`.
pub const SIGNAL_MEMORY: u32 = 2;
/// `hipStreamWaitValueEq`.
pub const EQUALS: u32 = 1;
/// `hipDeviceMallocContiguous`, the last of the flags for `hipExtMallocWithFlags`.
pub const CONTIGUOUS: u32 = 4;
/// `hipDeviceAttributeTotalGlobalMem`.
pub const TOTAL_MEMORY: u32 = 84;
/// `hipMemAllocationGranularityMinimum`.
pub const LEAST_GRANULARITY: u32 = 0;
/// `hipMemPoolAttrReservedMemCurrent`.
pub const POOL_RESERVED: u32 = 5;
/// `hipMemPoolAttrUsedMemCurrent`.
pub const POOL_USED: u32 = 7;
/// `hipGraphMemAttrReservedMemCurrent`.
pub const GRAPHS_RESERVED: u32 = 2;
/// `hipGraphMemAttrUsedMemCurrent`.
pub const GRAPHS_USED: u32 = 0;
/// `hipGraphNodeTypeMemAlloc`.
pub const ALLOCATION_NODE: u32 = 10;

/// `offsetof(hipDeviceProp_tR0000, totalGlobalMem)`, the structure of ROCm 5.
pub const OLD_TOTAL_AT: usize = 256;
/// `offsetof(hipDeviceProp_tR0600, totalGlobalMem)`.
pub const TOTAL_AT: usize = 288;
/// `offsetof(hipMemAllocNodeParams, bytesize)`.
pub const NODE_BYTES_AT: usize = 104;
/// `offsetof(hipGraphNodeParams, alloc)`.
pub const NODE_AT: usize = 16;

/// `dim3`. It and the next three are passed by value.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Dim3([u32; 3]);

/// `hipPitchedPtr`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Pitched([usize; 4]);

/// `hipExtent`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Extent(pub [usize; 3]);

/// `hipMemLocation`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Location(u32, i32);

/// `hipError_t`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub struct Status(pub u32);

impl Status {
    pub const SUCCESS: Self = Self(0);
    pub const INVALID_VALUE: Self = Self(1);
    pub const OUT_OF_MEMORY: Self = Self(2);
    pub const NOT_READY: Self = Self(600);
    pub const CAPTURE_UNMATCHED: Self = Self(903);
    pub const CAPTURE_WRONG_THREAD: Self = Self(908);
}

impl Missing for Status {
    /// `hipErrorNotSupported`.
    const MISSING: Self = Self(801);
}

impl Answer for Status {
    const SUCCESS: Self = Self::SUCCESS;

    fn code(self) -> i64 {
        self.0.into()
    }
}

/// A device's number, or -1 for a stream that is none.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(transparent)]
pub struct Ordinal(pub Device);

impl Missing for Ordinal {
    const MISSING: Self = Self(Device::MIN);
}

driver! {
    fn hipPeekAtLastError() -> Status;
    fn hipGetLastError() -> Status;
    fn hipGetDevice(device: *mut Device) -> Status;
    fn hipSetDevice(device: Device) -> Status;
    fn hipDeviceGetUuid(uuid: *mut [u8; 16], device: Device) -> Status;
    fn hipDeviceGetName(name: *mut [u8; 96], length: i32, device: Device) -> Status;
    fn hipDeviceGetPCIBusId(address: *mut [u8; 32], length: i32, device: Device) -> Status;
    fn hipDeviceGetAttribute(value: *mut i32, attribute: u32, device: Device) -> Status;
    fn hipThreadExchangeStreamCaptureMode(mode: *mut u32) -> Status;
    fn hipGetStreamDeviceId(stream: Stream) -> Ordinal;
    fn hipStreamIsCapturing(stream: Stream, status: *mut u32) -> Status;
    fn hipStreamGetFlags(stream: Stream, flags: *mut u32) -> Status;
    fn hipStreamSynchronize(stream: Stream) -> Status;
    fn hipStreamQuery(stream: Stream) -> Status;
    fn hipStreamWaitValue32(stream: Stream, address: Handle, value: u32, flags: u32, mask: u32) -> Status;
    fn hipEventCreateWithFlags(event: *mut Handle, flags: u32) -> Status;
    fn hipEventRecord(event: Handle, stream: Stream) -> Status;
    fn hipEventQuery(event: Handle) -> Status;
    fn hipExtMallocWithFlags(address: *mut Handle, bytes: usize, flags: u32) -> Status;
    fn hipFreeAsync(address: Handle, stream: Stream) -> Status;
    fn hipDeviceTotalMem(bytes: *mut usize, device: Device) -> Status;
    fn hipMemGetInfo(free: *mut usize, total: *mut usize) -> Status;
    fn hipMemGetAllocationGranularity(bytes: *mut usize, properties: *const u8, option: u32) -> Status;
    fn hipDeviceGetMemPool(pool: *mut Handle, device: Device) -> Status;
    fn hipMemPoolGetAttribute(pool: Handle, attribute: u32, value: *mut Bytes) -> Status;
    fn hipMemPoolTrimTo(pool: Handle, bytes: usize) -> Status;
    fn hipDeviceGetGraphMemAttribute(device: Device, attribute: u32, value: *mut Bytes) -> Status;
}
