//! The hooked functions of ACL, which are spread over several libraries.
#![allow(non_snake_case, clippy::too_many_arguments, reason = "the names and signatures are the driver's")]

use super::calls;
use super::driver::{Device, LIBRARY, Status};
use crate::streams::{Handle, Stream};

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
    empty_stream(stream) fn aclrtStreamAbort(stream: Stream);
    destroy_stream(stream) fn aclrtDestroyStream(stream: Stream);
    destroy_stream(stream) fn aclrtDestroyStreamForce(stream: Stream);
    destroy_context(context) fn aclrtDestroyContext(context: Handle);
    reset_device(device) fn aclrtResetDevice(device: Device);
    reset_device(device) fn aclrtResetDeviceForce(device: Device);
    finalize(std::ptr::null_mut()) fn aclFinalize();
    finalize(left) fn aclFinalizeReference(left: *mut u64);
}
