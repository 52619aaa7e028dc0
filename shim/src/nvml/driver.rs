//! The types at the boundary with `libnvidia-ml`, and the functions that we call for ourselves.

use crate::interpose::Missing;

pub const LIBRARY: &str = "libnvidia-ml.so";

pub type Device = usize;

#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(transparent)]
pub struct Status(u32);

impl Status {
    pub const SUCCESS: Self = Self(0);
}

impl Missing for Status {
    /// `NVML_ERROR_FUNCTION_NOT_FOUND`.
    const MISSING: Self = Self(13);
}

/// `nvmlMemory_t`. What the driver keeps for itself counts as used.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Memory {
    pub total: u64,
    pub free: u64,
    pub used: u64,
}

/// `nvmlMemory_v2_t`. CUDA's total is this one's less `reserved`.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct MemoryV2 {
    pub version: u32,
    pub total: u64,
    pub reserved: u64,
    pub free: u64,
    pub used: u64,
}

impl MemoryV2 {
    pub const VERSION: u32 = 2 << 24 | size_of::<Self>() as u32;
}

driver! {
    fn nvmlDeviceGetUUID(device: Device, text: *mut [u8; 96], length: u32) -> Status;
    fn nvmlDeviceGetMemoryInfo_v2(device: Device, memory: *mut MemoryV2) -> Status;
}
