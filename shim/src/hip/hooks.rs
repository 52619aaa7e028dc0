//! The hooked functions of `libamdhip64`. The second name in a row is the form for per-thread default streams.
//! Our exports have no version, so they stand in for whichever one a program was linked to.
#![allow(non_snake_case, clippy::too_many_arguments, reason = "the names and signatures are the driver's")]

use std::ffi::c_char;

use super::calls;
use super::driver::{Dim3, Extent, LIBRARY, Location, Pitched, Status};
use crate::streams::{Handle, Stream};

hooks! {
    // Launches.
    compute(stream) fn hipLaunchKernel | hipLaunchKernel_spt(
        function: Handle, grid: Dim3, block: Dim3, args: Handle, shared: usize, stream: Stream
    );
    compute(stream) fn hipExtLaunchKernel(
        function: Handle, grid: Dim3, block: Dim3, args: Handle, shared: usize, stream: Stream,
        start_event: Handle, stop_event: Handle, flags: i32
    );
    compute(stream) fn hipLaunchCooperativeKernel | hipLaunchCooperativeKernel_spt(
        function: Handle, grid: Dim3, block: Dim3, params: Handle, shared: u32, stream: Stream
    );
    compute(stream) fn hipModuleLaunchKernel(
        function: Handle, grid_x: u32, grid_y: u32, grid_z: u32, block_x: u32, block_y: u32, block_z: u32,
        shared: u32, stream: Stream, params: Handle, extra: Handle
    );
    compute(stream) fn hipModuleLaunchCooperativeKernel(
        function: Handle, grid_x: u32, grid_y: u32, grid_z: u32, block_x: u32, block_y: u32, block_z: u32,
        shared: u32, stream: Stream, params: Handle
    );
    compute(stream) fn hipExtModuleLaunchKernel(
        function: Handle, global_x: u32, global_y: u32, global_z: u32, local_x: u32, local_y: u32,
        local_z: u32, shared: usize, stream: Stream, params: Handle, extra: Handle, start_event: Handle,
        stop_event: Handle, flags: u32
    );
    compute(stream)
    fn _Z24hipExtModuleLaunchKernelP18ihipModuleSymbol_tjjjjjjmP12ihipStream_tPPvS4_P11ihipEvent_tS6_j(
        function: Handle, global_x: u32, global_y: u32, global_z: u32, local_x: u32, local_y: u32,
        local_z: u32, shared: usize, stream: Stream, params: Handle, extra: Handle, start_event: Handle,
        stop_event: Handle, flags: u32
    );
    compute(stream) fn hipHccModuleLaunchKernel(
        function: Handle, global_x: u32, global_y: u32, global_z: u32, local_x: u32, local_y: u32,
        local_z: u32, shared: usize, stream: Stream, params: Handle, extra: Handle, start_event: Handle,
        stop_event: Handle
    );
    compute(stream)
    fn _Z24hipHccModuleLaunchKernelP18ihipModuleSymbol_tjjjjjjmP12ihipStream_tPPvS4_P11ihipEvent_tS6_(
        function: Handle, global_x: u32, global_y: u32, global_z: u32, local_x: u32, local_y: u32,
        local_z: u32, shared: usize, stream: Stream, params: Handle, extra: Handle, start_event: Handle,
        stop_event: Handle
    );
    configured(config) fn hipLaunchKernelExC(config: *const u8, function: Handle, args: Handle);
    configured(config) fn hipDrvLaunchKernelEx(
        config: *const u8, function: Handle, params: Handle, extra: Handle
    );
    on_devices(calls::LAUNCH, launches, count as u32) fn hipLaunchCooperativeKernelMultiDevice(
        launches: *const u8, count: i32, flags: u32
    );
    on_devices(calls::LAUNCH, launches, count as u32) fn hipExtLaunchMultiKernelMultiDevice(
        launches: *const u8, count: i32, flags: u32
    );
    on_devices(calls::MODULE_LAUNCH, launches, count) fn hipModuleLaunchCooperativeKernelMultiDevice(
        launches: *const u8, count: u32, flags: u32
    );
    configure(stream) fn hipConfigureCall(grid: Dim3, block: Dim3, shared: usize, stream: Stream);
    launch_as_configured() fn hipLaunchByPtr(function: Handle);
    compute(stream) fn hipGraphLaunch | hipGraphLaunch_spt(graph: Handle, stream: Stream);
    compute(stream) fn hipLaunchHostFunc | hipLaunchHostFunc_spt(
        stream: Stream, function: Handle, data: Handle
    );
    compute(stream) fn hipStreamAddCallback | hipStreamAddCallback_spt(
        stream: Stream, callback: Handle, data: Handle, flags: u32
    );

    // Copies.
    transfer(stream) fn hipMemPrefetchAsync(address: Handle, count: usize, device: i32, stream: Stream);
    transfer(stream) fn hipMemPrefetchAsync_v2(
        address: Handle, count: usize, location: Location, flags: u32, stream: Stream
    );
    copy(kind, 0) fn hipMemcpy | hipMemcpy_spt(to: Handle, from: Handle, bytes: usize, kind: u32);
    copy(kind, stream) fn hipMemcpyWithStream(
        to: Handle, from: Handle, bytes: usize, kind: u32, stream: Stream
    );
    transfer(0) fn hipMemcpyHtoD(to: Handle, from: Handle, bytes: usize);
    transfer(0) fn hipMemcpyDtoH(to: Handle, from: Handle, bytes: usize);
    compute(0) fn hipMemcpyDtoD(to: Handle, from: Handle, bytes: usize);
    compute(0) fn hipMemcpyAtoD(to_device: Handle, from_array: Handle, from_offset: usize, bytes: usize);
    compute(0) fn hipMemcpyDtoA(to_array: Handle, to_offset: usize, from_device: Handle, bytes: usize);
    compute(0) fn hipMemcpyAtoA(
        to_array: Handle, to_offset: usize, from_array: Handle, from_offset: usize, bytes: usize
    );
    transfer(stream) fn hipMemcpyHtoDAsync(to: Handle, from: Handle, bytes: usize, stream: Stream);
    transfer(stream) fn hipMemcpyDtoHAsync(to: Handle, from: Handle, bytes: usize, stream: Stream);
    compute(stream) fn hipMemcpyDtoDAsync(to: Handle, from: Handle, bytes: usize, stream: Stream);
    transfer(stream) fn hipMemcpyAtoHAsync(
        to_host: Handle, from_array: Handle, from_offset: usize, bytes: usize, stream: Stream
    );
    transfer(stream) fn hipMemcpyHtoAAsync(
        to_array: Handle, to_offset: usize, from_host: Handle, bytes: usize, stream: Stream
    );
    copy(kind, 0) fn hipMemcpyToSymbol | hipMemcpyToSymbol_spt(
        symbol: Handle, from: Handle, bytes: usize, offset: usize, kind: u32
    );
    copy(kind, stream) fn hipMemcpyToSymbolAsync | hipMemcpyToSymbolAsync_spt(
        symbol: Handle, from: Handle, bytes: usize, offset: usize, kind: u32, stream: Stream
    );
    copy(kind, 0) fn hipMemcpyFromSymbol | hipMemcpyFromSymbol_spt(
        to: Handle, symbol: Handle, bytes: usize, offset: usize, kind: u32
    );
    copy(kind, stream) fn hipMemcpyFromSymbolAsync | hipMemcpyFromSymbolAsync_spt(
        to: Handle, symbol: Handle, bytes: usize, offset: usize, kind: u32, stream: Stream
    );
    copy(kind, stream) fn hipMemcpyAsync | hipMemcpyAsync_spt(
        to: Handle, from: Handle, bytes: usize, kind: u32, stream: Stream
    );
    copy(kind, 0) fn hipMemcpy2D | hipMemcpy2D_spt(
        to: Handle, to_pitch: usize, from: Handle, from_pitch: usize, width: usize, height: usize, kind: u32
    );
    compute(0) fn hipMemcpyParam2D(copy: Handle);
    compute(stream) fn hipMemcpyParam2DAsync(copy: Handle, stream: Stream);
    copy(kind, stream) fn hipMemcpy2DAsync | hipMemcpy2DAsync_spt(
        to: Handle, to_pitch: usize, from: Handle, from_pitch: usize, width: usize, height: usize, kind: u32,
        stream: Stream
    );
    copy(kind, 0) fn hipMemcpy2DToArray | hipMemcpy2DToArray_spt(
        to: Handle, w_offset: usize, h_offset: usize, from: Handle, from_pitch: usize, width: usize,
        height: usize, kind: u32
    );
    copy(kind, stream) fn hipMemcpy2DToArrayAsync | hipMemcpy2DToArrayAsync_spt(
        to: Handle, w_offset: usize, h_offset: usize, from: Handle, from_pitch: usize, width: usize,
        height: usize, kind: u32, stream: Stream
    );
    copy(kind, 0) fn hipMemcpy2DArrayToArray(
        to: Handle, w_offset_dst: usize, h_offset_dst: usize, from: Handle, w_offset_src: usize,
        h_offset_src: usize, width: usize, height: usize, kind: u32
    );
    copy(kind, 0) fn hipMemcpyToArray(
        to: Handle, w_offset: usize, h_offset: usize, from: Handle, count: usize, kind: u32
    );
    copy(kind, 0) fn hipMemcpyFromArray | hipMemcpyFromArray_spt(
        to: Handle, from_array: Handle, w_offset: usize, h_offset: usize, count: usize, kind: u32
    );
    copy(kind, 0) fn hipMemcpy2DFromArray | hipMemcpy2DFromArray_spt(
        to: Handle, to_pitch: usize, from: Handle, w_offset: usize, h_offset: usize, width: usize,
        height: usize, kind: u32
    );
    copy(kind, stream) fn hipMemcpy2DFromArrayAsync | hipMemcpy2DFromArrayAsync_spt(
        to: Handle, to_pitch: usize, from: Handle, w_offset: usize, h_offset: usize, width: usize,
        height: usize, kind: u32, stream: Stream
    );
    transfer(0) fn hipMemcpyAtoH(to: Handle, from_array: Handle, from_offset: usize, count: usize);
    transfer(0) fn hipMemcpyHtoA(to_array: Handle, to_offset: usize, from_host: Handle, count: usize);
    compute(0) fn hipMemcpy3D | hipMemcpy3D_spt(copy: Handle);
    compute(stream) fn hipMemcpy3DAsync | hipMemcpy3DAsync_spt(copy: Handle, stream: Stream);
    compute(0) fn hipDrvMemcpy3D(copy: Handle);
    compute(stream) fn hipDrvMemcpy3DAsync(copy: Handle, stream: Stream);
    compute(stream) fn hipMemcpyBatchAsync(
        to: Handle, from: Handle, sizes: Handle, count: usize, attrs: Handle, attrs_idxs: Handle,
        num_attrs: usize, fail_idx: Handle, stream: Stream
    );
    compute(stream) fn hipMemcpy3DBatchAsync(
        num_ops: usize, op_list: Handle, fail_idx: Handle, flags: u64, stream: Stream
    );
    compute(0) fn hipMemcpy3DPeer(copy: Handle);
    compute(stream) fn hipMemcpy3DPeerAsync(copy: Handle, stream: Stream);
    compute(0) fn hipMemcpyPeer(
        to: Handle, to_device_id: i32, from: Handle, from_device_id: i32, bytes: usize
    );
    compute(stream) fn hipMemcpyPeerAsync(
        to: Handle, to_device_id: i32, from: Handle, from_device: i32, bytes: usize, stream: Stream
    );
    compute(0) fn hipDrvMemcpy2DUnaligned(copy: Handle);

    // Fills.
    compute(0) fn hipMemset | hipMemset_spt(to: Handle, value: i32, bytes: usize);
    compute(0) fn hipMemsetD8(to: Handle, value: u8, count: usize);
    compute(stream) fn hipMemsetD8Async(to: Handle, value: u8, count: usize, stream: Stream);
    compute(0) fn hipMemsetD16(to: Handle, value: u16, count: usize);
    compute(stream) fn hipMemsetD16Async(to: Handle, value: u16, count: usize, stream: Stream);
    compute(0) fn hipMemsetD32(to: Handle, value: i32, count: usize);
    compute(stream) fn hipMemsetAsync | hipMemsetAsync_spt(
        to: Handle, value: i32, bytes: usize, stream: Stream
    );
    compute(stream) fn hipMemsetD32Async(to: Handle, value: i32, count: usize, stream: Stream);
    compute(0) fn hipMemset2D | hipMemset2D_spt(
        to: Handle, pitch: usize, value: i32, width: usize, height: usize
    );
    compute(stream) fn hipMemset2DAsync | hipMemset2DAsync_spt(
        to: Handle, pitch: usize, value: i32, width: usize, height: usize, stream: Stream
    );
    compute(0) fn hipMemset3D | hipMemset3D_spt(to: Pitched, value: i32, extent: Extent);
    compute(stream) fn hipMemset3DAsync | hipMemset3DAsync_spt(
        to: Pitched, value: i32, extent: Extent, stream: Stream
    );
    compute(0) fn hipMemsetD2D8(to: Handle, to_pitch: usize, value: u8, width: usize, height: usize);
    compute(stream) fn hipMemsetD2D8Async(
        to: Handle, to_pitch: usize, value: u8, width: usize, height: usize, stream: Stream
    );
    compute(0) fn hipMemsetD2D16(to: Handle, to_pitch: usize, value: u16, width: usize, height: usize);
    compute(stream) fn hipMemsetD2D16Async(
        to: Handle, to_pitch: usize, value: u16, width: usize, height: usize, stream: Stream
    );
    compute(0) fn hipMemsetD2D32(to: Handle, to_pitch: usize, value: u32, width: usize, height: usize);
    compute(stream) fn hipMemsetD2D32Async(
        to: Handle, to_pitch: usize, value: u32, width: usize, height: usize, stream: Stream
    );

    // Waits and queries.
    wait_for_stream(stream) fn hipStreamSynchronize | hipStreamSynchronize_spt(stream: Stream);
    query_stream(stream, Status::NOT_READY) fn hipStreamQuery | hipStreamQuery_spt(stream: Stream);
    wait() fn hipEventSynchronize(event: Handle);
    query() fn hipEventQuery(event: Handle);
    wait_for_context(0) fn hipDeviceSynchronize();
    wait_for_context(0) fn hipCtxSynchronize();

    // What must not overtake submitted commands.
    follow_context() fn hipFree(address: Handle);
    follow_context() fn hipHostFree(address: Handle);
    follow(stream) fn hipFreeAsync(address: Handle, stream: Stream);
    follow_context() fn hipFreeHost(address: Handle);
    follow_context() fn hipHostUnregister(address: Handle);
    follow_context() fn hipFreeArray(array: Handle);
    follow_context() fn hipArrayDestroy(array: Handle);
    follow_context() fn hipFreeMipmappedArray(array: Handle);
    follow_context() fn hipMipmappedArrayDestroy(array: Handle);
    follow(stream) fn hipMallocAsync(address: Handle, size: usize, stream: Stream);
    follow(stream) fn hipMallocFromPoolAsync(address: Handle, size: usize, mem_pool: Handle, stream: Stream);
    follow(stream) fn hipMemMapArrayAsync(maps: Handle, count: u32, stream: Stream);
    follow(stream) fn hipStreamAttachMemAsync(stream: Stream, address: Handle, length: usize, flags: u32);
    follow(stream) fn hipGraphUpload(graph: Handle, stream: Stream);
    instantiate(calls::INSTANTIATION, params) fn hipGraphInstantiateWithParams(
        executable: Handle, graph: Handle, params: *const u8
    );
    follow(stream) fn hipStreamSetAttribute(stream: Stream, attr: u32, value: Handle);

    // Values, semaphores, and resources that are shared with graphics.
    follow(stream) fn hipStreamWriteValue32(stream: Stream, address: Handle, value: u32, flags: u32);
    follow(stream) fn hipStreamWriteValue64(stream: Stream, address: Handle, value: u64, flags: u32);
    stall(stream) fn hipStreamWaitValue32(stream: Stream, address: Handle, value: u32, flags: u32, mask: u32);
    stall(stream) fn hipStreamWaitValue64(stream: Stream, address: Handle, value: u64, flags: u32, mask: u64);
    stall(stream) fn hipStreamBatchMemOp(stream: Stream, count: u32, operations: Handle, flags: u32);
    follow(stream) fn hipSignalExternalSemaphoresAsync(
        semaphores: Handle, params: Handle, count: u32, stream: Stream
    );
    stall(stream) fn hipWaitExternalSemaphoresAsync(
        semaphores: Handle, params: Handle, count: u32, stream: Stream
    );
    stall(stream) fn hipGraphicsMapResources(count: i32, resources: Handle, stream: Stream);
    follow(stream) fn hipGraphicsUnmapResources(count: i32, resources: Handle, stream: Stream);

    // Dependencies between streams.
    record(event, stream) fn hipEventRecord | hipEventRecord_spt(event: Handle, stream: Stream);
    record(event, stream) fn hipEventRecordWithFlags(event: Handle, stream: Stream, flags: u32);
    depend(stream, event) fn hipStreamWaitEvent | hipStreamWaitEvent_spt(
        stream: Stream, event: Handle, flags: u32
    );

    // Capture.
    begin_capture(stream) fn hipStreamBeginCapture | hipStreamBeginCapture_spt(stream: Stream, mode: u32);
    begin_capture(stream) fn hipStreamBeginCaptureToGraph(
        stream: Stream, graph: Handle, dependencies: Handle, dependency_data: Handle, num_dependencies: usize,
        mode: u32
    );
    end_capture(stream) fn hipStreamEndCapture | hipStreamEndCapture_spt(stream: Stream, graph: Handle);
    follow(stream) fn hipStreamGetCaptureInfo_v2 | hipStreamGetCaptureInfo_v2_spt(
        stream: Stream, status: Handle, id: Handle, graph: Handle, dependencies: Handle,
        num_dependencies: Handle
    );
    follow(stream) fn hipStreamUpdateCaptureDependencies(
        stream: Stream, dependencies: Handle, num_dependencies: usize, flags: u32
    );

    // The lives of streams and contexts.
    create_stream(stream) fn hipStreamCreate(stream: *mut Stream);
    create_stream(stream) fn hipStreamCreateWithFlags(stream: *mut Stream, flags: u32);
    create_stream(stream) fn hipStreamCreateWithPriority(stream: *mut Stream, flags: u32, priority: i32);
    create_stream(stream) fn hipExtStreamCreateWithCUMask(
        stream: *mut Stream, cu_mask_size: u32, cu_mask: Handle
    );
    destroy_stream(stream) fn hipStreamDestroy(stream: Stream);
    reset_device() fn hipDeviceReset();

    // Lookups.
    look_up(SYMBOLS, name, function) fn hipGetProcAddress | hipGetProcAddress_spt(
        name: *const c_char, function: *mut usize, hip_version: i32, flags: u64, symbol_status: Handle
    );
    look_up(SYMBOLS, name, function) fn hipGetDriverEntryPoint | hipGetDriverEntryPoint_spt(
        name: *const c_char, function: *mut usize, flags: u64, driver_status: Handle
    );
}
