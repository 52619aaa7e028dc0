//! The hooked functions of the Level Zero loader.
#![allow(non_snake_case, clippy::too_many_arguments, reason = "the names and signatures are the driver's")]

use std::ffi::c_char;

use super::driver::*;
use super::{calls, tables};

hooks! {
    // Kernels, and whole lists and graphs.
    work(list) changing (signal, count, waits)
        fn zeCommandListAppendLaunchKernel | zeCommandListAppendLaunchCooperativeKernel(
            list: Handle, kernel: Handle, groups: Handle, signal: Handle, count: u32, waits: *const Handle
        );
    work(list) changing (signal, count, waits)
        fn zeCommandListAppendLaunchKernelIndirect(
            list: Handle, kernel: Handle, groups: Handle, signal: Handle, count: u32, waits: *const Handle
        );
    work(list) changing (signal, count, waits)
        fn zeCommandListAppendLaunchMultipleKernelsIndirect(
            list: Handle, most: u32, kernels: Handle, wanted: Handle, groups: Handle, signal: Handle,
            count: u32, waits: *const Handle
        );
    work(list) changing (signal, count, waits)
        fn zeCommandListAppendLaunchKernelWithParameters(
            list: Handle, kernel: Handle, groups: Handle, next: Handle, signal: Handle, count: u32,
            waits: *const Handle
        );
    work(list) changing (signal, count, waits)
        fn zeCommandListAppendLaunchKernelWithArguments(
            list: Handle, kernel: Handle, groups: Extent, size: Extent, arguments: Handle, next: Handle,
            signal: Handle, count: u32, waits: *const Handle
        );
    work(list) changing (signal, count, waits)
        fn zeCommandListAppendGraphExt | zeCommandListAppendGraphExp(
            list: Handle, graph: Handle, next: Handle, signal: Handle, count: u32, waits: *const Handle
        );
    append_lists(list, length, lists) changing (signal, count, waits)
        fn zeCommandListImmediateAppendCommandListsExp(
            list: Handle, length: u32, lists: *const Handle, signal: Handle, count: u32, waits: *const Handle
        );
    append_lists(list, length, lists) changing (signal, count, waits)
        fn zeCommandListImmediateAppendCommandListsWithParameters(
            list: Handle, length: u32, lists: *const Handle, next: Handle, signal: Handle, count: u32,
            waits: *const Handle
        );
    execute(queue, length, lists) changing (fence)
        fn zeCommandQueueExecuteCommandLists(queue: Handle, length: u32, lists: *const Handle, fence: Handle);

    // Copies and fills.
    work(list) changing (signal, count, waits)
        fn zeCommandListAppendMemoryCopy | zeRTASBuilderCommandListAppendCopyExt(
            list: Handle, to: Handle, from: Handle, bytes: usize, signal: Handle, count: u32,
            waits: *const Handle
        );
    work(list) changing (signal, count, waits)
        fn zeCommandListAppendMemoryCopyWithParameters(
            list: Handle, to: Handle, from: Handle, bytes: usize, next: Handle, signal: Handle, count: u32,
            waits: *const Handle
        );
    work(list) changing (signal, count, waits)
        fn zeCommandListAppendMemoryCopyRegion(
            list: Handle, to: Handle, to_region: Handle, to_row: u32, to_slice: u32, from: Handle,
            from_region: Handle, from_row: u32, from_slice: u32, signal: Handle, count: u32,
            waits: *const Handle
        );
    work(list) changing (signal, count, waits)
        fn zeCommandListAppendMemoryCopyFromContext(
            list: Handle, to: Handle, context: Handle, from: Handle, bytes: usize, signal: Handle, count: u32,
            waits: *const Handle
        );
    work(list) changing (signal, count, waits)
        fn zeCommandListAppendMemoryFill(
            list: Handle, to: Handle, pattern: Handle, pattern_bytes: usize, bytes: usize, signal: Handle,
            count: u32, waits: *const Handle
        );
    work(list) changing (signal, count, waits)
        fn zeCommandListAppendMemoryFillWithParameters(
            list: Handle, to: Handle, pattern: Handle, pattern_bytes: usize, bytes: usize, next: Handle,
            signal: Handle, count: u32, waits: *const Handle
        );
    work(list) changing (signal, count, waits)
        fn zeCommandListAppendImageCopy(
            list: Handle, to: Handle, from: Handle, signal: Handle, count: u32, waits: *const Handle
        );
    work(list) changing (signal, count, waits)
        fn zeCommandListAppendImageCopyRegion(
            list: Handle, to: Handle, from: Handle, to_region: Handle, from_region: Handle, signal: Handle,
            count: u32, waits: *const Handle
        );
    work(list) changing (signal, count, waits)
        fn zeCommandListAppendImageCopyToMemory | zeCommandListAppendImageCopyFromMemory(
            list: Handle, to: Handle, from: Handle, region: Handle, signal: Handle, count: u32,
            waits: *const Handle
        );
    work(list) changing (signal, count, waits)
        fn zeCommandListAppendImageCopyToMemoryExt | zeCommandListAppendImageCopyFromMemoryExt(
            list: Handle, to: Handle, from: Handle, region: Handle, row: u32, slice: u32, signal: Handle,
            count: u32, waits: *const Handle
        );

    // Commands that take none of the device's time.
    order(list) changing (signal, count, waits)
        fn zeCommandListAppendBarrier(list: Handle, signal: Handle, count: u32, waits: *const Handle);
    order(list) changing (signal, count, waits)
        fn zeCommandListAppendMemoryRangesBarrier(
            list: Handle, length: u32, sizes: Handle, ranges: Handle, signal: Handle, count: u32,
            waits: *const Handle
        );
    order(list) changing (signal, count, waits)
        fn zeCommandListAppendWriteGlobalTimestamp(
            list: Handle, to: Handle, signal: Handle, count: u32, waits: *const Handle
        );
    order(list) changing (signal, count, waits)
        fn zeCommandListAppendQueryKernelTimestamps(
            list: Handle, length: u32, events: Handle, to: Handle, offsets: Handle, signal: Handle,
            count: u32, waits: *const Handle
        );
    order(list) changing (signal, count, waits)
        fn zeCommandListAppendSignalExternalSemaphoreExt | zeCommandListAppendWaitExternalSemaphoreExt(
            list: Handle, length: u32, semaphores: Handle, values: Handle, signal: Handle, count: u32,
            waits: *const Handle
        );
    order(list) changing (signal, count, waits)
        fn zeCommandListAppendHostFunction(
            list: Handle, function: Handle, data: Handle, next: Handle, signal: Handle, count: u32,
            waits: *const Handle
        );
    wait_on(list) changing (count, waits)
        fn zeCommandListAppendWaitOnEvents(list: Handle, count: u32, waits: *const Handle);
    wait_on(list) changing (count, waits)
        fn zeCommandListAppendWaitOnEventsWithParameters(
            list: Handle, next: Handle, count: u32, waits: *const Handle
        );
    signal(list, event) fn zeCommandListAppendSignalEvent(list: Handle, event: Handle);
    signal(list, event)
        fn zeCommandListAppendSignalEventWithParameters(list: Handle, next: Handle, event: Handle);
    reset(list, event) fn zeCommandListAppendEventReset(list: Handle, event: Handle);

    // Capture into graphs.
    begin_capture(list)
        fn zeCommandListBeginGraphCaptureExt | zeCommandListBeginGraphCaptureExp(list: Handle, next: Handle);
    begin_capture(list)
        fn zeCommandListBeginCaptureIntoGraphExt | zeCommandListBeginCaptureIntoGraphExp(
            list: Handle, graph: Handle, next: Handle
        );
    end_capture(list) fn zeCommandListEndGraphCaptureExt(list: Handle, next: Handle, graph: Handle);
    end_capture(list) fn zeCommandListEndGraphCaptureExp(list: Handle, graph: Handle, next: Handle);

    // The program's waits.
    drain(queue) changing (timeout)
        fn zeCommandQueueSynchronize | zeCommandListHostSynchronize(queue: Handle, timeout: u64);
    drain_device(device) fn zeDeviceSynchronize(device: Handle);
    wait_for_fence() changing (timeout) fn zeFenceHostSynchronize(fence: Handle, timeout: u64);
    wait(timeout) fn zeEventHostSynchronize(event: Handle, timeout: u64);
    wait(0) fn zeFenceQueryStatus | zeEventQueryStatus(object: Handle);

    // Objects.
    create_queue(context, device, desc, made, false)
        fn zeCommandQueueCreate(context: Handle, device: Handle, desc: *const QueueDesc, made: *mut Handle);
    create_queue(context, device, desc, made, true)
        fn zeCommandListCreateImmediate(
            context: Handle, device: Handle, desc: *const QueueDesc, made: *mut Handle
        );
    create_list(desc, made)
        fn zeCommandListCreate(context: Handle, device: Handle, desc: *const ListDesc, made: *mut Handle);
    reset_list(list) fn zeCommandListReset(list: Handle);
    destroy(object) fn zeCommandQueueDestroy | zeCommandListDestroy(object: Handle);
    destroy_context(context) fn zeContextDestroy(context: Handle);
    create_pool(desc, made)
        fn zeEventPoolCreate(
            context: Handle, desc: *const PoolDesc, count: u32, devices: Handle, made: *mut Handle
        );
    destroy_pool(pool) fn zeEventPoolDestroy(pool: Handle);
    create_event(pool, made) fn zeEventCreate(pool: Handle, desc: Handle, made: *mut Handle);
    host_signal(event) fn zeEventHostSignal(event: Handle);
    host_reset(event) fn zeEventHostReset(event: Handle);
    destroy_event(event) fn zeEventDestroy(event: Handle);
    take_fence(fence) fn zeFenceReset | zeFenceDestroy(fence: Handle);

    // Memory.
    allocate_memory((context, device), desc, false) changing (bytes, made)
        fn zeMemAllocDevice(
            context: Handle, desc: Handle, bytes: usize, alignment: usize, device: Handle, made: *mut Handle
        );
    allocate_memory((context, device), desc, true) changing (bytes, made)
        fn zeMemAllocShared(
            context: Handle, desc: Handle, host_desc: Handle, bytes: usize, alignment: usize, device: Handle,
            made: *mut Handle
        );
    free_memory(address) fn zeMemFree(context: Handle, address: Handle);
    free_memory(address) fn zeMemFreeExt(context: Handle, desc: Handle, address: Handle);
    create_image((context, device)) changing (desc, made)
        fn zeImageCreate(context: Handle, device: Handle, desc: *const ImageDesc, made: *mut Handle);
    destroy_image(image) fn zeImageDestroy(image: Handle);
    create_physical((context, device)) changing (desc, made)
        fn zePhysicalMemCreate(context: Handle, device: Handle, desc: *mut PhysicalDesc, made: *mut Handle);
    destroy_physical(context, physical) fn zePhysicalMemDestroy(context: Handle, physical: Handle);
    map(context, physical, address, bytes)
        fn zeVirtualMemMap(
            context: Handle, address: Handle, bytes: usize, physical: Handle, offset: usize, access: u32
        );
    unmap(context, address, bytes) fn zeVirtualMemUnmap(context: Handle, address: Handle, bytes: usize);
    describe_device(device, properties)
        fn zeDeviceGetProperties(device: Handle, properties: *mut DeviceProperties);
    describe_memories(device, count, all)
        fn zeDeviceGetMemoryProperties(device: Handle, count: *mut u32, all: *mut MemoryProperties);
    list_modules(device) fn zesDeviceEnumMemoryModules(device: Handle, count: *mut u32, modules: *mut Handle);
    describe_module(module, properties)
        fn zesMemoryGetProperties(module: Handle, properties: *mut ModuleProperties);
    tell_state(module, state) fn zesMemoryGetState(module: Handle, state: *mut ModuleState);

    // Ways to find the functions above.
    look_up(SYMBOLS, name, found)
        fn zeDriverGetExtensionFunctionAddress(driver: Handle, name: *const c_char, found: *mut Handle);
    fill_table(SYMBOLS, tables::DRIVER, version, table)
        fn zeGetDriverProcAddrTable(version: u32, table: *mut Handle);
    fill_table(SYMBOLS, tables::DEVICE, version, table)
        fn zeGetDeviceProcAddrTable(version: u32, table: *mut Handle);
    fill_table(SYMBOLS, tables::CONTEXT, version, table)
        fn zeGetContextProcAddrTable(version: u32, table: *mut Handle);
    fill_table(SYMBOLS, tables::COMMAND_QUEUE, version, table)
        fn zeGetCommandQueueProcAddrTable(version: u32, table: *mut Handle);
    fill_table(SYMBOLS, tables::COMMAND_LIST, version, table)
        fn zeGetCommandListProcAddrTable(version: u32, table: *mut Handle);
    fill_table(SYMBOLS, tables::COMMAND_LIST_EXP, version, table)
        fn zeGetCommandListExpProcAddrTable(version: u32, table: *mut Handle);
    fill_table(SYMBOLS, tables::EVENT_POOL, version, table)
        fn zeGetEventPoolProcAddrTable(version: u32, table: *mut Handle);
    fill_table(SYMBOLS, tables::EVENT, version, table)
        fn zeGetEventProcAddrTable(version: u32, table: *mut Handle);
    fill_table(SYMBOLS, tables::FENCE, version, table)
        fn zeGetFenceProcAddrTable(version: u32, table: *mut Handle);
    fill_table(SYMBOLS, tables::RTAS_BUILDER, version, table)
        fn zeGetRTASBuilderProcAddrTable(version: u32, table: *mut Handle);
    fill_table(SYMBOLS, tables::MEM, version, table)
        fn zeGetMemProcAddrTable(version: u32, table: *mut Handle);
    fill_table(SYMBOLS, tables::IMAGE, version, table)
        fn zeGetImageProcAddrTable(version: u32, table: *mut Handle);
    fill_table(SYMBOLS, tables::PHYSICAL_MEM, version, table)
        fn zeGetPhysicalMemProcAddrTable(version: u32, table: *mut Handle);
    fill_table(SYMBOLS, tables::VIRTUAL_MEM, version, table)
        fn zeGetVirtualMemProcAddrTable(version: u32, table: *mut Handle);
    fill_table(SYMBOLS, tables::SYSMAN_DEVICE, version, table)
        fn zesGetDeviceProcAddrTable(version: u32, table: *mut Handle);
    fill_table(SYMBOLS, tables::SYSMAN_MEMORY, version, table)
        fn zesGetMemoryProcAddrTable(version: u32, table: *mut Handle);
}
