//! The hooked functions of ACL, which are spread over several libraries.
#![allow(non_snake_case, clippy::too_many_arguments, reason = "the names and signatures are the driver's")]

use super::calls;
use super::driver::{ATTACH_GLOBAL, Device, LIBRARY, PHYSICAL_AT, POOL_AT, Status};
use super::memory::place_at;
use crate::streams::{Handle, Stream};

/// `aclrtMemManagedLocation`, which is passed by value.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Location(u32, i32);

/// `aclmdlRICondTaskParams`, likewise.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Branches([usize; 3]);

hooks! {
    // Kernels and host functions.
    compute(stream) fn aclrtLaunchKernel(
        function: Handle, blocks: u32, args_data: Handle, args_size: usize, stream: Stream
    );
    compute(stream) fn aclrtLaunchKernelV2(
        function: Handle, blocks: u32, args_data: Handle, args_size: usize, cfg: Handle, stream: Stream
    );
    compute(stream) fn aclrtLaunchKernelWithConfig(
        function: Handle, blocks: u32, stream: Stream, cfg: Handle, args_handle: Handle, reserved: Handle
    );
    compute(stream) fn aclrtLaunchKernelWithHostArgs(
        function: Handle, blocks: u32, stream: Stream, cfg: Handle, host_args: Handle, args_size: usize,
        place_holder_array: Handle, place_holder_num: usize
    );
    compute(stream) fn aclrtLaunchKernelWithArgsArray(
        function: Handle, blocks: u32, stream: Stream, cfg: Handle, args: Handle
    );
    compute(stream) fn aclrtReduceAsync(
        to: Handle, from: Handle, count: u64, kind: u32, data_type: u32, stream: Stream, reserved: Handle
    );
    compute(stream) fn aclrtRandomNumAsync(task_info: Handle, stream: Stream, reserved: Handle);
    compute(stream) fn aclrtLaunchCallback(function: Handle, data: Handle, block_type: u32, stream: Stream);
    compute(stream) fn aclrtLaunchHostFunc(stream: Stream, function: Handle, args: Handle);

    // Models. One that runs in its own streams counts as a command on the default stream.
    compute(0) fn aclmdlExecute(model_id: u32, input: Handle, output: Handle);
    compute(stream) fn aclmdlExecuteV2(
        model_id: u32, input: Handle, output: Handle, stream: Stream, handle: Handle
    );
    compute(stream) fn aclmdlExecuteAsync(model_id: u32, input: Handle, output: Handle, stream: Stream);
    compute(stream) fn aclmdlExecuteAsyncV2(
        model_id: u32, input: Handle, output: Handle, stream: Stream, handle: Handle
    );
    compute(0) fn aclmdlRIExecute(model_ri: Handle, timeout: i32);
    compute(stream) fn aclmdlRIExecuteAsync(model_ri: Handle, stream: Stream);

    // Single operators. The `aclnn` ones are in `operators`.
    compute(stream) fn aclopExecute(
        op_type: Handle, num_inputs: i32, input_desc: Handle, inputs: Handle, num_outputs: i32,
        output_desc: Handle, outputs: Handle, attr: Handle, stream: Stream
    );
    compute(stream) fn aclopExecuteV2(
        op_type: Handle, num_inputs: i32, input_desc: Handle, inputs: Handle, num_outputs: i32,
        output_desc: Handle, outputs: Handle, attr: Handle, stream: Stream
    );
    compute(stream) fn aclopExecWithHandle(
        handle: Handle, num_inputs: i32, inputs: Handle, num_outputs: i32, outputs: Handle, stream: Stream
    );
    compute(stream) fn aclopCast(
        from_desc: Handle, from_buffer: Handle, to_desc: Handle, to_buffer: Handle, truncate: u8,
        stream: Stream
    );
    compute(stream) fn aclopCompileAndExecute(
        op_type: Handle, num_inputs: i32, input_desc: Handle, inputs: Handle, num_outputs: i32,
        output_desc: Handle, outputs: Handle, attr: Handle, engine_type: u32, compile_flag: u32,
        op_path: Handle, stream: Stream
    );
    compute(stream) fn aclopCompileAndExecuteV2(
        op_type: Handle, num_inputs: i32, input_desc: Handle, inputs: Handle, num_outputs: i32,
        output_desc: Handle, outputs: Handle, attr: Handle, engine_type: u32, compile_flag: u32,
        op_path: Handle, stream: Stream
    );
    compute(stream) fn aclblasGemvEx(
        trans_a: u32, m: i32, n: i32, alpha: Handle, a: Handle, lda: i32, data_type_a: u32, x: Handle,
        incx: i32, data_type_x: u32, beta: Handle, y: Handle, incy: i32, data_type_y: u32, data_type: u32,
        stream: Stream
    );
    compute(stream) fn aclblasHgemv(
        trans_a: u32, m: i32, n: i32, alpha: Handle, a: Handle, lda: i32, x: Handle, incx: i32, beta: Handle,
        y: Handle, incy: i32, data_type: u32, stream: Stream
    );
    compute(stream) fn aclblasS8gemv(
        trans_a: u32, m: i32, n: i32, alpha: Handle, a: Handle, lda: i32, x: Handle, incx: i32, beta: Handle,
        y: Handle, incy: i32, data_type: u32, stream: Stream
    );
    compute(stream) fn aclblasGemmEx(
        trans_a: u32, trans_b: u32, trans_c: u32, m: i32, n: i32, k: i32, alpha: Handle, matrix_a: Handle,
        lda: i32, data_type_a: u32, matrix_b: Handle, ldb: i32, data_type_b: u32, beta: Handle,
        matrix_c: Handle, ldc: i32, data_type_c: u32, data_type: u32, stream: Stream
    );
    compute(stream) fn aclblasHgemm(
        trans_a: u32, trans_b: u32, trans_c: u32, m: i32, n: i32, k: i32, alpha: Handle, matrix_a: Handle,
        lda: i32, matrix_b: Handle, ldb: i32, beta: Handle, matrix_c: Handle, ldc: i32, data_type: u32,
        stream: Stream
    );
    compute(stream) fn aclblasS8gemm(
        trans_a: u32, trans_b: u32, trans_c: u32, m: i32, n: i32, k: i32, alpha: Handle, matrix_a: Handle,
        lda: i32, matrix_b: Handle, ldb: i32, beta: Handle, matrix_c: Handle, ldc: i32, data_type: u32,
        stream: Stream
    );

    // Copies and fills. The synchronous ones belong to no stream.
    copy(kind, stream) fn aclrtMemcpyAsync(
        to: Handle, dest_max: usize, from: Handle, count: usize, kind: u32, stream: Stream
    );
    copy(kind, stream) fn aclrtMemcpyAsyncWithCondition(
        to: Handle, dest_max: usize, from: Handle, count: usize, kind: u32, stream: Stream
    );
    copy(kind, stream) fn aclrtMemcpyAsyncWithOffset(
        to: Handle, dest_max: usize, to_data_offset: usize, from: Handle, count: usize,
        from_data_offset: usize, kind: u32, stream: Stream
    );
    copy(kind, stream) fn aclrtMemcpyAsyncWithDesc(desc: Handle, kind: u32, stream: Stream);
    copy(kind, stream) fn aclrtMemcpy2dAsync(
        to: Handle, to_pitch: usize, from: Handle, from_pitch: usize, width: usize, height: usize, kind: u32,
        stream: Stream
    );
    copy(kind, stream) fn aclrtMemcpyToSymbolAsync(
        symbol: Handle, from: Handle, count: usize, offset: usize, kind: u32, stream: Stream
    );
    copy(kind, stream) fn aclrtMemcpyFromSymbolAsync(
        to: Handle, to_max: usize, symbol: Handle, count: usize, offset: usize, kind: u32, stream: Stream
    );
    transfer(stream) fn aclrtMemcpyBatchAsync(
        to: Handle, dest_maxs: Handle, from: Handle, sizes: Handle, num_batches: usize, attrs: Handle,
        attrs_indexes: Handle, num_attrs: usize, fail_index: Handle, stream: Stream
    );
    transfer(stream) fn aclrtMemcpyBatchAsyncV2(
        to: Handle, dest_maxs: Handle, from: Handle, sizes: Handle, num_batches: usize, attrs: Handle,
        attrs_indexes: Handle, num_attrs: usize, stream: Stream
    );
    compute(stream) fn aclrtMemsetAsync(
        address: Handle, max_count: usize, value: i32, count: usize, stream: Stream
    );
    compute(stream) fn aclrtMemsetD32Async(
        address: Handle, mem_size: usize, value: u32, n: usize, stream: Stream
    );
    transfer(stream) fn aclrtMemManagedPrefetchAsync(
        address: Handle, size: usize, location: Location, flags: u32, stream: Stream
    );
    transfer(stream) fn aclrtMemManagedPrefetchBatchAsync(
        addresses: Handle, sizes: Handle, count: usize, prefetch_locs: Handle, prefetch_loc_idxs: Handle,
        num_prefetch_locs: usize, flags: u64, stream: Stream
    );
    compute(stream) fn aclrtCmoAsync(from: Handle, size: usize, cmo_type: u32, stream: Stream);
    compute(stream) fn aclrtCmoAsyncWithBarrier(
        from: Handle, size: usize, cmo_type: u32, barrier_id: u32, stream: Stream
    );
    compute(stream) fn aclrtCmoAsyncWithDesc(
        cmo_desc: Handle, cmo_type: u32, stream: Stream, reserved: Handle
    );

    // Waits and queries.
    wait_for_stream(stream) fn aclrtSynchronizeStream(stream: Stream);
    timed_wait(Some(stream)) changing (timeout) fn aclrtSynchronizeStreamWithTimeout(
        stream: Stream, timeout: i32
    );
    wait_for_context(0) fn aclrtSynchronizeDevice();
    timed_wait(None) changing (timeout) fn aclrtSynchronizeDeviceWithTimeout(timeout: i32);
    query_stream(stream, status) fn aclrtStreamQuery(stream: Stream, status: *mut u32);
    wait() fn aclrtSynchronizeEvent(event: Handle);
    wait() fn aclrtSynchronizeEventWithTimeout(event: Handle, timeout: i32);
    query_event(status) fn aclrtQueryEventStatus(event: Handle, status: *mut u32);

    // Memory.
    allocate(address, Some(bytes)) fn aclrtMalloc(address: *mut u64, bytes: usize, policy: u32);
    allocate(address, Some(bytes)) fn aclrtMallocAlign32(address: *mut u64, bytes: usize, policy: u32);
    allocate(address, Some(bytes)) fn aclrtMallocCached(address: *mut u64, bytes: usize, policy: u32);
    allocate(address, Some(bytes)) fn aclrtMallocWithCfg(
        address: *mut u64, bytes: usize, policy: u32, cfg: Handle
    );
    allocate(address, Some(bytes)) fn aclrtMallocForTaskScheduler(
        address: *mut u64, bytes: usize, policy: u32, cfg: Handle
    );
    allocate_managed(address, (flags == ATTACH_GLOBAL).then_some(bytes)) fn aclrtMemAllocManaged(
        address: *mut u64, bytes: usize, flags: u32
    );
    free_at_once(address as u64) fn aclrtFree(address: Handle);
    free(address as u64) fn aclrtFreeWithDevSync(address: Handle);
    create_mappable(handle, bytes, (props, place_at(props, PHYSICAL_AT).flatten().filter(|_| flags == 0)))
    fn aclrtMallocPhysical(handle: *mut u64, bytes: usize, props: *const u8, flags: u64);
    retain_mappable(handle, address as u64) fn aclrtMemRetainAllocationHandle(
        address: Handle, handle: *mut u64
    );
    release_mappable(handle as u64) fn aclrtFreePhysical(handle: Handle);
    map(address as u64, bytes, handle as u64) fn aclrtMapMem(
        address: Handle, bytes: usize, offset: usize, handle: Handle, flags: u64
    );
    unmap(address as u64, 1) fn aclrtUnmapMem(address: Handle);
    allocate_in_stream(address, bytes, Some(pool), stream) fn aclrtMemPoolMallocAsync(
        address: *mut u64, bytes: usize, pool: Handle, stream: Stream
    );
    free_in_stream(address as u64, stream) fn aclrtMemPoolFreeAsync(address: Handle, stream: Stream);
    create_pool(pool, place_at(props, POOL_AT)) fn aclrtMemPoolCreate(pool: *mut Handle, props: *const u8);
    destroy_pool(pool) fn aclrtMemPoolDestroy(pool: Handle);
    change_pools() fn aclrtMemPoolTrimTo(pool: Handle, bytes: usize);
    tell_kind(kind, free, total) fn aclrtGetMemInfo(kind: u32, free: *mut usize, total: *mut usize);
    tell_attribute(device, attribute, value) fn aclrtGetDeviceInfo(
        device: i32, attribute: u32, value: *mut usize
    );

    // What must not overtake submitted commands.
    follow_context() fn aclrtFreeHostWithDevSync(address: Handle);
    follow(stream) fn aclrtGetOverflowStatus(output_addr: Handle, output_size: usize, stream: Stream);
    follow(stream) fn aclrtResetOverflowStatus(stream: Stream);
    follow(stream) fn aclrtGetFloatOverflowStatus(output_addr: Handle, output_size: u64, stream: Stream);
    follow(stream) fn aclrtResetFloatOverflowStatus(stream: Stream);
    follow(stream) fn aclrtNpuGetFloatOverFlowStatus(
        output_addr: Handle, output_size: u64, check_mode: u32, stream: Stream
    );
    follow(stream) fn aclrtNpuClearFloatOverFlowStatus(check_mode: u32, stream: Stream);
    follow(stream) fn aclrtTaskUpdateAsync(task_stream: Stream, task_id: u32, info: Handle, stream: Stream);
    follow(stream) fn aclrtProfTrace(userdata: Handle, length: i32, stream: Stream);
    follow(stream) fn aclprofGetStepTimestamp(step_info: Handle, tag: u32, stream: Stream);
    follow(stream) fn aclprofMarkEx(msg: Handle, msg_len: usize, stream: Stream);
    follow(stream) fn aclskScopeBegin(scope_name: Handle, stream: Stream);
    follow(stream) fn aclskScopeEnd(scope_name: Handle, stream: Stream);

    // What changes how a stream takes later commands.
    follow(stream) fn aclrtSetStreamAttribute(stream: Stream, stm_attr_type: u32, value: Handle);
    follow(stream) fn aclrtSetStreamFailureMode(stream: Stream, mode: u64);
    follow(stream) fn aclrtSetStreamOverflowSwitch(stream: Stream, flag: u32);
    follow(stream) fn aclrtSetStreamResLimit(stream: Stream, kind: u32, value: u32);
    follow(stream) fn aclrtResetStreamResLimit(stream: Stream);
    follow(stream) fn aclrtSubscribeReport(thread_id: u64, stream: Stream);
    follow(stream) fn aclrtUnSubscribeReport(thread_id: u64, stream: Stream);
    follow(stream) fn aclrtSubscribeHostFunc(host_func_thread_id: u64, stream: Stream);
    follow(stream) fn aclrtUnSubscribeHostFunc(host_func_thread_id: u64, stream: Stream);
    follow(stream) fn aclrtAllocatorRegister(stream: Stream, allocator_desc: Handle);
    follow(stream) fn aclrtAllocatorUnregister(stream: Stream);

    // Values and notifies.
    follow(stream) fn aclrtValueWrite(address: Handle, value: u64, flag: u32, stream: Stream);
    follow(stream) fn aclrtRecordNotify(notify: Handle, stream: Stream);
    follow(stream) fn aclrtCntNotifyRecord(notify: Handle, stream: Stream, info: Handle);
    follow(stream) fn aclrtCntNotifyReset(notify: Handle, stream: Stream);
    stall(stream) fn aclrtValueWait(address: Handle, value: u64, flag: u32, stream: Stream);
    stall(stream) fn aclrtWaitAndResetNotify(notify: Handle, stream: Stream, timeout: u32);
    stall(stream) fn aclrtCntNotifyWaitWithTimeout(notify: Handle, stream: Stream, info: Handle);
    stall(stream) fn aclrtCmoWaitBarrier(task_info: Handle, stream: Stream, flag: u32);

    // The building of models.
    follow(stream) fn aclmdlRIBindStream(model_ri: Handle, stream: Stream, flag: u32);
    follow(stream) fn aclmdlRIUnbindStream(model_ri: Handle, stream: Stream);
    follow(stream) fn aclmdlRIEndTask(model_ri: Handle, stream: Stream);
    follow(stream) fn aclmdlRIAddCondTask(params: Branches, stream: Stream, flags: u32);
    follow(stream) fn aclmdlRICaptureTaskGrpBegin(stream: Stream);
    follow(stream) fn aclmdlRICaptureTaskGrpEnd(stream: Stream, handle: Handle);
    follow(stream) fn aclmdlRIGetTasksByStream(stream: Stream, tasks: Handle, num_tasks: Handle);
    follow(stream) fn aclrtSetLabel(label: Handle, stream: Stream);
    follow(stream) fn aclrtSwitchLabelByIndex(
        address: Handle, max_value: u32, label_list: Handle, stream: Stream
    );
    follow(stream) fn aclrtActiveStream(active_stream: Stream, stream: Stream);
    follow(stream) fn aclrtSwitchStream(
        left_value: Handle, cond: u32, right_value: Handle, data_type: u32, true_stream: Stream,
        false_stream: Stream, stream: Stream
    );
    follow(stream) fn aclrtPersistentTaskClean(stream: Stream);

    // Dependencies between streams.
    record(event, stream) fn aclrtRecordEvent(event: Handle, stream: Stream);
    follow(stream) fn aclrtResetEvent(event: Handle, stream: Stream);
    depend(stream, event) fn aclrtStreamWaitEvent(stream: Stream, event: Handle);
    depend(stream, event) fn aclrtStreamWaitEventWithTimeout(stream: Stream, event: Handle, timeout: i32);

    // Capture.
    begin_capture(stream) fn aclmdlRICaptureBegin(stream: Stream, mode: u32);
    begin_capture(stream) fn aclmdlRICaptureToModelRIBegin(stream: Stream, model_ri: Handle, mode: u32);
    end_capture(stream) fn aclmdlRICaptureEnd(stream: Stream, model_ri: Handle);
    begin_update(stream) fn aclmdlRICaptureTaskUpdateBegin(stream: Stream, handle: Handle);
    end_update(stream) fn aclmdlRICaptureTaskUpdateEnd(stream: Stream);

    // The lives of streams and contexts.
    create_stream(stream, 0) fn aclrtCreateStream(stream: *mut Stream);
    create_stream(stream, 0) fn aclrtCreateStreamV2(stream: *mut Stream, handle: Handle);
    create_stream(stream, flag) fn aclrtCreateStreamWithConfig(stream: *mut Stream, priority: u32, flag: u32);
    abort_stream(stream) fn aclrtStreamAbort(stream: Stream);
    destroy_stream(stream) fn aclrtDestroyStream(stream: Stream);
    destroy_stream(stream) fn aclrtDestroyStreamForce(stream: Stream);
    create_context(context, device) fn aclrtCreateContext(context: *mut Handle, device: Device);
    destroy_context(context) fn aclrtDestroyContext(context: Handle);
    reset_device(device) fn aclrtResetDevice(device: Device);
    reset_device(device) fn aclrtResetDeviceForce(device: Device);
    finalize(std::ptr::null_mut()) fn aclFinalize();
    finalize(left) fn aclFinalizeReference(left: *mut u64);
}
