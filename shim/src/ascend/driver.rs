//! The types at the boundary with `libascendcl`, and the functions that we call for ourselves.

use std::ffi::c_char;

use crate::interpose::Missing;
use crate::streams::{Answer, Handle, Stream};

pub const LIBRARY: &str = "libascendcl.so";

pub type Device = i32;
/// The value of an attribute that is an amount of memory.
pub type Bytes = u64;

/// `ACL_EVENT_CAPTURE_STREAM_PROGRESS`. Such an event takes none of the device's limited event numbers.
pub const TRACKS_PROGRESS: u32 = 2;
/// `ACL_EVENT_RECORDED_STATUS_NOT_READY`.
pub const EVENT_NOT_READY: u32 = 0;
/// `ACL_STREAM_STATUS_NOT_READY`.
pub const STREAM_NOT_READY: u32 = 1;
/// `ACL_STREAM_PERSISTENT`: its tasks are kept for a model, and do not run when they are given.
pub const PERSISTENT: u32 = 4;
/// `ACL_STREAM_DEVICE_USE_ONLY`.
pub const DEVICE_USE_ONLY: u32 = 0x20;
/// `ACL_MODEL_RI_CAPTURE_MODE_RELAXED`.
pub const RELAXED: u32 = 2;
/// `ACL_RT_THREAD_LEVEL`.
pub const THREAD_LEVEL: u32 = 0;
/// `ACL_HBM_MEM`: all of a device's memory. One that has no HBM answers for its DDR.
pub const ALL_MEMORY: u32 = 1;
/// `ACL_DEV_ATTR_TOTAL_GLOBAL_MEM_SIZE`.
pub const TOTAL_MEMORY: u32 = 301;
/// `ACL_MEM_LOCATION_TYPE_DEVICE`.
pub const ON_DEVICE: u32 = 1;
/// `ACL_RT_MEM_ATTACH_GLOBAL`.
pub const ATTACH_GLOBAL: u32 = 1;
/// `ACL_RT_MEM_POOL_ATTR_RESERVED_MEM_CURRENT`.
pub const POOL_RESERVED: u32 = 5;
/// `ACL_RT_MEM_POOL_ATTR_USED_MEM_CURRENT`.
pub const POOL_USED: u32 = 7;

/// `offsetof(aclrtPhysicalMemProp, location)`.
pub const PHYSICAL_AT: usize = 12;
/// `offsetof(aclrtMemPoolProps, location)`.
pub const POOL_AT: usize = 8;

/// `aclError` and `aclnnStatus`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub struct Status(pub i32);

impl Status {
    pub const SUCCESS: Self = Self(0);
    /// `ACL_ERROR_RT_MEMORY_ALLOCATION`.
    pub const OUT_OF_MEMORY: Self = Self(207_001);
    /// `ACL_ERROR_RT_STREAM_SYNC_TIMEOUT`.
    pub const TIMED_OUT: Self = Self(507_046);
}

impl Missing for Status {
    /// `ACL_ERROR_API_NOT_SUPPORT`.
    const MISSING: Self = Self(200_001);
}

impl Answer for Status {
    const SUCCESS: Self = Self::SUCCESS;

    fn code(self) -> i64 {
        self.0.into()
    }
}

/// A C string of the driver's, or null.
#[repr(transparent)]
pub struct Text(pub *const c_char);

impl Missing for Text {
    const MISSING: Self = Self(std::ptr::null());
}

driver! {
    fn aclrtPeekAtLastError(level: u32) -> Status;
    fn aclrtGetLastError(level: u32) -> Status;
    fn aclrtGetSocName() -> Text;
    fn aclrtGetDevice(device: *mut Device) -> Status;
    fn aclrtDeviceGetUuid(device: Device, uuid: *mut [u8; 16]) -> Status;
    fn aclrtGetLogicDevIdByUserDevId(device: Device, logical: *mut Device) -> Status;
    fn aclrtGetPhyDevIdByLogicDevId(logical: Device, physical: *mut Device) -> Status;
    fn aclrtGetPrimaryCtxState(device: Device, flags: *mut u32, active: *mut i32) -> Status;
    fn aclrtGetCurrentContext(context: *mut Handle) -> Status;
    fn aclrtSetCurrentContext(context: Handle) -> Status;
    fn aclmdlRICaptureGetInfo(stream: Stream, status: *mut u32, model: *mut Handle) -> Status;
    fn aclmdlRICaptureThreadExchangeMode(mode: *mut u32) -> Status;
    fn aclrtSynchronizeStream(stream: Stream) -> Status;
    fn aclrtStreamQuery(stream: Stream, status: *mut u32) -> Status;
    fn aclrtCreateEventExWithFlag(event: *mut Handle, flags: u32) -> Status;
    fn aclrtCreateEventWithFlag(event: *mut Handle, flags: u32) -> Status;
    fn aclrtRecordEvent(event: Handle, stream: Stream) -> Status;
    fn aclrtQueryEventStatus(event: Handle, status: *mut u32) -> Status;
    fn aclrtGetMemInfo(kind: u32, free: *mut usize, total: *mut usize) -> Status;
    fn aclrtGetDeviceInfo(device: i32, attribute: u32, value: *mut u64) -> Status;
    fn aclrtMemPoolGetAttr(pool: Handle, attribute: u32, value: *mut Bytes) -> Status;
    fn aclrtMemPoolFreeAsync(address: Handle, stream: Stream) -> Status;
    fn aclrtMemPoolTrimTo(pool: Handle, bytes: usize) -> Status;
}
