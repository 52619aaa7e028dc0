//! The hooked functions of the OpenCL loader.
#![allow(non_snake_case, clippy::too_many_arguments, reason = "the names and signatures are the driver's")]

use std::ffi::c_char;
use std::ptr::null;

use super::calls;
use super::driver::{Address, Handle, LIBRARY, Nothing, Status};
use super::memory::{ImageDesc, ImageFormat};

hooks! {
    // Kernels.
    launch(queue, kernel) changing (count, list, event)
        fn clEnqueueNDRangeKernel(
            queue: Handle, kernel: Handle, dimensions: u32, offset: Handle, global: Handle, local: Handle,
            count: u32, list: *const Handle, event: *mut Handle
        );
    launch(queue, kernel) changing (count, list, event)
        fn clEnqueueTask(queue: Handle, kernel: Handle, count: u32, list: *const Handle, event: *mut Handle);
    enqueue(queue, 0) changing (count, list, event)
        fn clEnqueueNativeKernel(
            queue: Handle, function: Handle, args: Handle, bytes: usize, object_count: u32, objects: Handle,
            places: Handle, count: u32, list: *const Handle, event: *mut Handle
        );

    // Buffers and images.
    enqueue(queue, blocking) changing (count, list, event)
        fn clEnqueueReadBuffer(
            queue: Handle, buffer: Handle, blocking: u32, offset: usize, bytes: usize, host: Handle,
            count: u32, list: *const Handle, event: *mut Handle
        );
    enqueue(queue, blocking) changing (count, list, event)
        fn clEnqueueReadBufferRect(
            queue: Handle, buffer: Handle, blocking: u32, origin: Handle, host_origin: Handle, region: Handle,
            row: usize, slice: usize, host_row: usize, host_slice: usize, host: Handle, count: u32,
            list: *const Handle, event: *mut Handle
        );
    enqueue(queue, blocking) changing (count, list, event)
        fn clEnqueueReadImage(
            queue: Handle, image: Handle, blocking: u32, origin: Handle, region: Handle, row: usize,
            slice: usize, host: Handle, count: u32, list: *const Handle, event: *mut Handle
        );
    enqueue(queue, blocking) changing (count, list, event)
        fn clEnqueueWriteBuffer(
            queue: Handle, buffer: Handle, blocking: u32, offset: usize, bytes: usize, host: Handle,
            count: u32, list: *const Handle, event: *mut Handle
        );
    enqueue(queue, blocking) changing (count, list, event)
        fn clEnqueueWriteBufferRect(
            queue: Handle, buffer: Handle, blocking: u32, origin: Handle, host_origin: Handle, region: Handle,
            row: usize, slice: usize, host_row: usize, host_slice: usize, host: Handle, count: u32,
            list: *const Handle, event: *mut Handle
        );
    enqueue(queue, blocking) changing (count, list, event)
        fn clEnqueueWriteImage(
            queue: Handle, image: Handle, blocking: u32, origin: Handle, region: Handle, row: usize,
            slice: usize, host: Handle, count: u32, list: *const Handle, event: *mut Handle
        );
    enqueue(queue, 0) changing (count, list, event)
        fn clEnqueueFillBuffer(
            queue: Handle, buffer: Handle, pattern: Handle, pattern_bytes: usize, offset: usize, bytes: usize,
            count: u32, list: *const Handle, event: *mut Handle
        );
    enqueue(queue, 0) changing (count, list, event)
        fn clEnqueueFillImage(
            queue: Handle, image: Handle, colour: Handle, origin: Handle, region: Handle, count: u32,
            list: *const Handle, event: *mut Handle
        );
    enqueue(queue, 0) changing (count, list, event)
        fn clEnqueueCopyBuffer(
            queue: Handle, from: Handle, to: Handle, from_offset: usize, to_offset: usize, bytes: usize,
            count: u32, list: *const Handle, event: *mut Handle
        );
    enqueue(queue, 0) changing (count, list, event)
        fn clEnqueueCopyBufferRect(
            queue: Handle, from: Handle, to: Handle, from_origin: Handle, to_origin: Handle, region: Handle,
            from_row: usize, from_slice: usize, to_row: usize, to_slice: usize, count: u32,
            list: *const Handle, event: *mut Handle
        );
    enqueue(queue, 0) changing (count, list, event)
        fn clEnqueueCopyImage(
            queue: Handle, from: Handle, to: Handle, from_origin: Handle, to_origin: Handle, region: Handle,
            count: u32, list: *const Handle, event: *mut Handle
        );
    enqueue(queue, 0) changing (count, list, event)
        fn clEnqueueCopyImageToBuffer(
            queue: Handle, from: Handle, to: Handle, origin: Handle, region: Handle, offset: usize,
            count: u32, list: *const Handle, event: *mut Handle
        );
    enqueue(queue, 0) changing (count, list, event)
        fn clEnqueueCopyBufferToImage(
            queue: Handle, from: Handle, to: Handle, offset: usize, origin: Handle, region: Handle,
            count: u32, list: *const Handle, event: *mut Handle
        );
    map(queue, blocking) changing (count, list, event, status)
        fn clEnqueueMapBuffer(
            queue: Handle, buffer: Handle, blocking: u32, flags: u64, offset: usize, bytes: usize, count: u32,
            list: *const Handle, event: *mut Handle, status: *mut Status
        ) -> Address;
    map(queue, blocking) changing (count, list, event, status)
        fn clEnqueueMapImage(
            queue: Handle, image: Handle, blocking: u32, flags: u64, origin: Handle, region: Handle,
            row: Handle, slice: Handle, count: u32, list: *const Handle, event: *mut Handle,
            status: *mut Status
        ) -> Address;
    enqueue(queue, 0) changing (count, list, event)
        fn clEnqueueUnmapMemObject(
            queue: Handle, object: Handle, host: Handle, count: u32, list: *const Handle, event: *mut Handle
        );
    with_array(queue, object_count) changing (count, list, event, objects)
        fn clEnqueueMigrateMemObjects(
            queue: Handle, object_count: u32, objects: Handle, flags: u64, count: u32, list: *const Handle,
            event: *mut Handle
        );
    with_array(queue, object_count) changing (count, list, event, objects)
        fn clEnqueueAcquireGLObjects(
            queue: Handle, object_count: u32, objects: Handle, count: u32, list: *const Handle,
            event: *mut Handle
        );
    with_array(queue, object_count) changing (count, list, event, objects)
        fn clEnqueueReleaseGLObjects(
            queue: Handle, object_count: u32, objects: Handle, count: u32, list: *const Handle,
            event: *mut Handle
        );
    with_array(queue, object_count) changing (count, list, event, objects)
        fn clEnqueueAcquireEGLObjectsKHR(
            queue: Handle, object_count: u32, objects: Handle, count: u32, list: *const Handle,
            event: *mut Handle
        );
    with_array(queue, object_count) changing (count, list, event, objects)
        fn clEnqueueReleaseEGLObjectsKHR(
            queue: Handle, object_count: u32, objects: Handle, count: u32, list: *const Handle,
            event: *mut Handle
        );

    // Shared virtual memory.
    enqueue_free(queue, address_count, function) changing (count, list, event, addresses)
        fn clEnqueueSVMFree | clEnqueueSVMFreeARM(
            queue: Handle, address_count: u32, addresses: Handle, function: Handle, data: Handle, count: u32,
            list: *const Handle, event: *mut Handle
        );
    enqueue(queue, blocking) changing (count, list, event)
        fn clEnqueueSVMMemcpy | clEnqueueSVMMemcpyARM(
            queue: Handle, blocking: u32, to: Handle, from: Handle, bytes: usize, count: u32,
            list: *const Handle, event: *mut Handle
        );
    enqueue(queue, 0) changing (count, list, event)
        fn clEnqueueSVMMemFill | clEnqueueSVMMemFillARM(
            queue: Handle, to: Handle, pattern: Handle, pattern_bytes: usize, bytes: usize, count: u32,
            list: *const Handle, event: *mut Handle
        );
    enqueue(queue, blocking) changing (count, list, event)
        fn clEnqueueSVMMap | clEnqueueSVMMapARM(
            queue: Handle, blocking: u32, flags: u64, address: Handle, bytes: usize, count: u32,
            list: *const Handle, event: *mut Handle
        );
    enqueue(queue, 0) changing (count, list, event)
        fn clEnqueueSVMUnmap | clEnqueueSVMUnmapARM(
            queue: Handle, address: Handle, count: u32, list: *const Handle, event: *mut Handle
        );
    with_arrays(queue, address_count) changing (count, list, event, addresses, sizes)
        fn clEnqueueSVMMigrateMem(
            queue: Handle, address_count: u32, addresses: Handle, sizes: Handle, flags: u64, count: u32,
            list: *const Handle, event: *mut Handle
        );

    // Extensions, which programs find through the two lookups.
    enqueue(queue, blocking) changing (count, list, event)
        fn clEnqueueMemcpyINTEL(
            queue: Handle, blocking: u32, to: Handle, from: Handle, bytes: usize, count: u32,
            list: *const Handle, event: *mut Handle
        );
    enqueue(queue, 0) changing (count, list, event)
        fn clEnqueueMemFillINTEL(
            queue: Handle, to: Handle, pattern: Handle, pattern_bytes: usize, bytes: usize, count: u32,
            list: *const Handle, event: *mut Handle
        );
    enqueue(queue, 0) changing (count, list, event)
        fn clEnqueueMigrateMemINTEL(
            queue: Handle, address: Handle, bytes: usize, flags: u64, count: u32, list: *const Handle,
            event: *mut Handle
        );
    enqueue(queue, 0) changing (count, list, event)
        fn clEnqueueMemsetINTEL(
            queue: Handle, to: Handle, value: i32, bytes: usize, count: u32, list: *const Handle,
            event: *mut Handle
        );
    enqueue(queue, 0) changing (count, list, event)
        fn clEnqueueMemAdviseINTEL(
            queue: Handle, address: Handle, bytes: usize, advice: u32, count: u32, list: *const Handle,
            event: *mut Handle
        );
    enqueue(queue, blocking) changing (count, list, event)
        fn clEnqueueReadHostPipeINTEL | clEnqueueWriteHostPipeINTEL(
            queue: Handle, program: Handle, pipe: Handle, blocking: u32, host: Handle, bytes: usize,
            count: u32, list: *const Handle, event: *mut Handle
        );
    enqueue(queue, 0) changing (count, list, event)
        fn clEnqueueGenerateMipmapIMG(
            queue: Handle, from: Handle, to: Handle, filter: u32, layers: Handle, levels: Handle, count: u32,
            list: *const Handle, event: *mut Handle
        );
    with_array(queue, object_count) changing (count, list, event, objects)
        fn clEnqueueMigrateMemObjectEXT(
            queue: Handle, object_count: u32, objects: Handle, flags: u64, count: u32, list: *const Handle,
            event: *mut Handle
        );
    with_array(queue, object_count) changing (count, list, event, objects)
        fn clEnqueueAcquireExternalMemObjectsKHR | clEnqueueReleaseExternalMemObjectsKHR(
            queue: Handle, object_count: u32, objects: Handle, count: u32, list: *const Handle,
            event: *mut Handle
        );
    with_array(queue, object_count) changing (count, list, event, objects)
        fn clEnqueueAcquireGrallocObjectsIMG | clEnqueueReleaseGrallocObjectsIMG(
            queue: Handle, object_count: u32, objects: Handle, count: u32, list: *const Handle,
            event: *mut Handle
        );
    with_array(queue, object_count) changing (count, list, event, objects)
        fn clEnqueueAcquireVA_APIMediaSurfacesINTEL | clEnqueueReleaseVA_APIMediaSurfacesINTEL(
            queue: Handle, object_count: u32, objects: Handle, count: u32, list: *const Handle,
            event: *mut Handle
        );
    with_arrays(queue, semaphore_count) changing (count, list, event, semaphores, values)
        fn clEnqueueSignalSemaphoresKHR(
            queue: Handle, semaphore_count: u32, semaphores: Handle, values: Handle, count: u32,
            list: *const Handle, event: *mut Handle
        );
    wait_for_semaphores(queue, semaphore_count) changing (count, list, event, semaphores, values)
        fn clEnqueueWaitSemaphoresKHR(
            queue: Handle, semaphore_count: u32, semaphores: Handle, values: Handle, count: u32,
            list: *const Handle, event: *mut Handle
        );
    create_command_buffer(queue_count, queues)
        fn clCreateCommandBufferKHR(
            queue_count: u32, queues: *const Handle, properties: Handle, status: Handle
        ) -> Address;
    create_command_buffer(queue_count, queues)
        fn clRemapCommandBufferKHR(
            buffer: Handle, is_automatic: u32, queue_count: u32, queues: *const Handle, command_count: u32,
            commands: Handle, new_commands: Handle, status: Handle
        ) -> Address;
    enqueue_command_buffer(queue_count, queues, buffer) changing (count, list, event)
        fn clEnqueueCommandBufferKHR(
            queue_count: u32, queues: *const Handle, buffer: Handle, count: u32, list: *const Handle,
            event: *mut Handle
        );
    look_up(SYMBOLS, name) fn clGetExtensionFunctionAddress(name: *const c_char) -> Address;
    look_up(SYMBOLS, name)
        fn clGetExtensionFunctionAddressForPlatform(platform: Handle, name: *const c_char) -> Address;

    // Commands that only order others. The flag tells a barrier from a marker.
    order(queue, false) changing (count, list, event)
        fn clEnqueueMarkerWithWaitList(queue: Handle, count: u32, list: *const Handle, event: *mut Handle);
    order(queue, true) changing (count, list, event)
        fn clEnqueueBarrierWithWaitList(queue: Handle, count: u32, list: *const Handle, event: *mut Handle);
    legacy_marker(queue, event) fn clEnqueueMarker(queue: Handle, event: *mut Handle);
    legacy_barrier(queue, 0, null()) fn clEnqueueBarrier(queue: Handle);
    legacy_barrier(queue, count, list)
        fn clEnqueueWaitForEvents(queue: Handle, count: u32, list: *const Handle);

    // What makes a queue, and what would show that we have switched its profiling on.
    create_queue(status) changing (flags)
        fn clCreateCommandQueue(context: Handle, device: Handle, flags: u64, status: Handle) -> Address;
    create_queue_from_list(status) changing (list)
        fn clCreateCommandQueueWithProperties(
            context: Handle, device: Handle, list: *const u64, status: Handle
        ) -> Address;
    create_queue_from_list(status) changing (list)
        fn clCreateCommandQueueWithPropertiesKHR(
            context: Handle, device: Handle, list: *const u64, status: Handle
        ) -> Address;
    describe_queue(queue, name) changing (room, value, size)
        fn clGetCommandQueueInfo(queue: Handle, name: u32, room: usize, value: *mut u8, size: *mut usize);
    read_event_time(event)
        fn clGetEventProfilingInfo(event: Handle, name: u32, room: usize, value: Handle, size: Handle);

    // Memory.
    create_buffer(context, null(), flags, host) changing (bytes, status)
        fn clCreateBuffer(context: Handle, flags: u64, bytes: usize, host: Handle, status: *mut Status) -> Address;
    create_buffer(context, list, flags, host) changing (bytes, status)
        fn clCreateBufferWithProperties | clCreateBufferWithPropertiesINTEL(
            context: Handle, list: *const u64, flags: u64, bytes: usize, host: Handle, status: *mut Status
        ) -> Address;
    create_image((context, flags, format, host), null()) changing (desc, status)
        fn clCreateImage(
            context: Handle, flags: u64, format: *const ImageFormat, desc: *const ImageDesc, host: Handle,
            status: *mut Status
        ) -> Address;
    create_image((context, flags, format, host), list) changing (desc, status)
        fn clCreateImageWithProperties(
            context: Handle, list: *const u64, flags: u64, format: *const ImageFormat, desc: *const ImageDesc,
            host: Handle, status: *mut Status
        ) -> Address;
    create_flat_image((context, flags, format, host)) changing (width, height, row, status)
        fn clCreateImage2D(
            context: Handle, flags: u64, format: *const ImageFormat, width: usize, height: usize, row: usize,
            host: Handle, status: *mut Status
        ) -> Address;
    create_deep_image((context, flags, format, host)) changing (width, height, depth, row, slice, status)
        fn clCreateImage3D(
            context: Handle, flags: u64, format: *const ImageFormat, width: usize, height: usize, depth: usize,
            row: usize, slice: usize, host: Handle, status: *mut Status
        ) -> Address;
    create_pipe(context, packet_bytes) changing (packets, status)
        fn clCreatePipe(
            context: Handle, flags: u64, packet_bytes: u32, packets: u32, list: Handle, status: *mut Status
        ) -> Address;
    retain_object(object) fn clRetainMemObject(object: Handle);
    release_object(object) fn clReleaseMemObject(object: Handle);
    allocate_svm(context) changing (bytes)
        fn clSVMAlloc(context: Handle, flags: u64, bytes: usize, alignment: u32) -> Address;
    free_svm(context, address) fn clSVMFree(context: Handle, address: Handle) -> Nothing;
    allocate_usm(context, device) changing (bytes, status)
        fn clDeviceMemAllocINTEL | clSharedMemAllocINTEL(
            context: Handle, device: Handle, list: Handle, bytes: usize, alignment: u32, status: *mut Status
        ) -> Address;
    free_usm(context, address) fn clMemFreeINTEL | clMemBlockingFreeINTEL(context: Handle, address: Handle);
    create_context(count, devices) changing (status)
        fn clCreateContext(
            list: Handle, count: u32, devices: *const Handle, function: Handle, data: Handle, status: *mut Status
        ) -> Address;
    create_context_of_kind(list, kind) changing (status)
        fn clCreateContextFromType(
            list: *const u64, kind: u64, function: Handle, data: Handle, status: *mut Status
        ) -> Address;
    describe_device(device, name, (room, value.cast()))
        fn clGetDeviceInfo(device: Handle, name: u32, room: usize, value: *mut u8, size: *mut usize);

    // Waits, user events and the ends of queues.
    finish(queue) fn clFinish(queue: Handle);
    wait() fn clWaitForEvents(count: u32, list: Handle);
    set_user_event(event, state) fn clSetUserEventStatus(event: Handle, state: i32);
    retain_queue(queue) fn clRetainCommandQueue(queue: Handle);
    release_queue(queue) fn clReleaseCommandQueue(queue: Handle);
}
