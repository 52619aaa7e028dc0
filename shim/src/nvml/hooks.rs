//! The hooked functions of `libnvidia-ml`.
#![allow(non_snake_case, reason = "the names are the driver's")]

use super::calls;
use super::driver::{Device, LIBRARY, Memory, MemoryV2, Status};

hooks! {
    tell_memory(device, memory) fn nvmlDeviceGetMemoryInfo(device: Device, memory: *mut Memory);
    tell_memory_v2(device, memory) fn nvmlDeviceGetMemoryInfo_v2(device: Device, memory: *mut MemoryV2);
}
