//! The tables that `zeGet*ProcAddrTable` fill, and the lookup of extensions by name. Programs that link the
//! loader statically call through these, and so does the loader itself. A driver's own tables, which the
//! loader asks that driver for, are left alone.

use std::ffi::{CStr, c_char};

use sched_core::contain;

use super::driver::{Handle, Status};
use crate::interpose::{Site, Symbol};

/// For each hooked function: its index, the minor version of the API that added it, and its name.
pub type Table = &'static [(usize, u32, &'static CStr)];

pub const DRIVER: Table = &[(5, 1, c"zeDriverGetExtensionFunctionAddress")];
pub const DEVICE: Table = &[
    (2, 0, c"zeDeviceGetProperties"),
    (6, 0, c"zeDeviceGetMemoryProperties"),
    (22, 14, c"zeDeviceSynchronize"),
];
pub const CONTEXT: Table = &[(1, 0, c"zeContextDestroy")];
pub const COMMAND_QUEUE: Table = &[
    (0, 0, c"zeCommandQueueCreate"),
    (1, 0, c"zeCommandQueueDestroy"),
    (2, 0, c"zeCommandQueueExecuteCommandLists"),
    (3, 0, c"zeCommandQueueSynchronize"),
];
pub const COMMAND_LIST: Table = &[
    (0, 0, c"zeCommandListCreate"),
    (1, 0, c"zeCommandListCreateImmediate"),
    (2, 0, c"zeCommandListDestroy"),
    (4, 0, c"zeCommandListReset"),
    (5, 0, c"zeCommandListAppendWriteGlobalTimestamp"),
    (6, 0, c"zeCommandListAppendBarrier"),
    (7, 0, c"zeCommandListAppendMemoryRangesBarrier"),
    (8, 0, c"zeCommandListAppendMemoryCopy"),
    (9, 0, c"zeCommandListAppendMemoryFill"),
    (10, 0, c"zeCommandListAppendMemoryCopyRegion"),
    (11, 0, c"zeCommandListAppendMemoryCopyFromContext"),
    (12, 0, c"zeCommandListAppendImageCopy"),
    (13, 0, c"zeCommandListAppendImageCopyRegion"),
    (14, 0, c"zeCommandListAppendImageCopyToMemory"),
    (15, 0, c"zeCommandListAppendImageCopyFromMemory"),
    (18, 0, c"zeCommandListAppendSignalEvent"),
    (19, 0, c"zeCommandListAppendWaitOnEvents"),
    (20, 0, c"zeCommandListAppendEventReset"),
    (21, 0, c"zeCommandListAppendQueryKernelTimestamps"),
    (22, 0, c"zeCommandListAppendLaunchKernel"),
    (23, 0, c"zeCommandListAppendLaunchCooperativeKernel"),
    (24, 0, c"zeCommandListAppendLaunchKernelIndirect"),
    (25, 0, c"zeCommandListAppendLaunchMultipleKernelsIndirect"),
    (26, 3, c"zeCommandListAppendImageCopyToMemoryExt"),
    (27, 3, c"zeCommandListAppendImageCopyFromMemoryExt"),
    (28, 6, c"zeCommandListHostSynchronize"),
    (34, 12, c"zeCommandListAppendSignalExternalSemaphoreExt"),
    (35, 12, c"zeCommandListAppendWaitExternalSemaphoreExt"),
    (36, 14, c"zeCommandListAppendLaunchKernelWithParameters"),
    (37, 14, c"zeCommandListAppendLaunchKernelWithArguments"),
    (38, 16, c"zeCommandListAppendMemoryCopyWithParameters"),
    (39, 16, c"zeCommandListAppendMemoryFillWithParameters"),
    (40, 16, c"zeCommandListImmediateAppendCommandListsWithParameters"),
    (45, 17, c"zeCommandListBeginGraphCaptureExt"),
    (46, 17, c"zeCommandListBeginCaptureIntoGraphExt"),
    (48, 17, c"zeCommandListEndGraphCaptureExt"),
    (50, 17, c"zeCommandListAppendGraphExt"),
    (51, 17, c"zeCommandListAppendHostFunction"),
    (52, 18, c"zeCommandListAppendSignalEventWithParameters"),
    (53, 18, c"zeCommandListAppendWaitOnEventsWithParameters"),
];
pub const COMMAND_LIST_EXP: Table = &[(1, 9, c"zeCommandListImmediateAppendCommandListsExp")];
pub const EVENT_POOL: Table = &[(0, 0, c"zeEventPoolCreate"), (1, 0, c"zeEventPoolDestroy")];
pub const EVENT: Table = &[
    (0, 0, c"zeEventCreate"),
    (1, 0, c"zeEventDestroy"),
    (2, 0, c"zeEventHostSignal"),
    (3, 0, c"zeEventHostSynchronize"),
    (4, 0, c"zeEventQueryStatus"),
    (5, 0, c"zeEventHostReset"),
];
pub const FENCE: Table = &[
    (1, 0, c"zeFenceDestroy"),
    (2, 0, c"zeFenceHostSynchronize"),
    (3, 0, c"zeFenceQueryStatus"),
    (4, 0, c"zeFenceReset"),
];
pub const RTAS_BUILDER: Table = &[(3, 13, c"zeRTASBuilderCommandListAppendCopyExt")];
pub const MEM: Table = &[
    (0, 0, c"zeMemAllocShared"),
    (1, 0, c"zeMemAllocDevice"),
    (3, 0, c"zeMemFree"),
    (9, 3, c"zeMemFreeExt"),
];
pub const IMAGE: Table = &[(1, 0, c"zeImageCreate"), (2, 0, c"zeImageDestroy")];
pub const PHYSICAL_MEM: Table = &[(0, 0, c"zePhysicalMemCreate"), (1, 0, c"zePhysicalMemDestroy")];
pub const VIRTUAL_MEM: Table = &[(3, 0, c"zeVirtualMemMap"), (4, 0, c"zeVirtualMemUnmap")];
pub const SYSMAN_DEVICE: Table = &[(16, 0, c"zesDeviceEnumMemoryModules")];
pub const SYSMAN_MEMORY: Table = &[(0, 0, c"zesMemoryGetProperties"), (1, 0, c"zesMemoryGetState")];

/// # Safety
/// `place` must hold the address of the function called `name`, or zero.
unsafe fn hook(symbols: &[&Symbol], name: &CStr, place: *mut Handle) {
    if let Some(symbol) = symbols.iter().find(|symbol| symbol.name == name) {
        // SAFETY: the caller's promise.
        contain(|| unsafe { *place = symbol.substitute(*place) });
    }
}

/// The table ends where the version that its owner asks for does.
///
/// # Safety
/// `real` must fill `table` for `version`.
pub unsafe fn fill_table(
    _: Site,
    symbols: &[&Symbol],
    hooked: Table,
    version: u32,
    table: *mut Handle,
    real: &dyn Fn() -> Status,
) -> Status {
    let status = real();
    let (major, minor) = (version >> 16, version & 0xffff);
    if status == Status::SUCCESS && major == 1 {
        for (index, _, name) in hooked.iter().filter(|(_, since, _)| *since <= minor) {
            // SAFETY: the table of this version has that function at that index.
            unsafe { hook(symbols, name, table.add(*index)) };
        }
    }
    status
}

/// # Safety
/// `real` must look `name` up, and write the answer to `found`.
pub unsafe fn look_up(
    _: Site,
    symbols: &[&Symbol],
    name: *const c_char,
    found: *mut Handle,
    real: &dyn Fn() -> Status,
) -> Status {
    let status = real();
    if status == Status::SUCCESS && !name.is_null() && !found.is_null() {
        // SAFETY: the driver has just read the name, and written the answer.
        unsafe { hook(symbols, CStr::from_ptr(name), found) };
    }
    status
}
