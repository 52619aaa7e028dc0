//! The types at the boundary with the OpenCL loader, and the functions that we call for ourselves.
#![allow(clippy::too_many_arguments, reason = "the signatures are the driver's")]

use std::ffi::{c_char, c_void};
use std::ptr::null_mut;

use opencl3::error_codes::{CL_INVALID_OPERATION, CL_SUCCESS};
use sched_core::backend::Error;

use crate::interpose::Missing;

/// A wheel's private copy has a name such as `libOpenCL-1ef0e16e.so.1`.
pub const LIBRARY: &str = "libOpenCL";

/// Any of the driver's opaque pointers, and any other pointer that we only pass on.
pub type Handle = usize;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub struct Status(pub i32);

impl Status {
    pub const SUCCESS: Self = Self(CL_SUCCESS);

    pub fn check(self, call: &'static str) -> Result<(), Error> {
        if self == Self::SUCCESS { Ok(()) } else { Err(Error::Driver(call, self.0.into())) }
    }
}

impl Missing for Status {
    const MISSING: Self = Self(CL_INVALID_OPERATION);
}

/// A pointer that a function returns.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Address(pub usize);

impl Missing for Address {
    const MISSING: Self = Self(0);
}

/// What a function returns that has no result.
pub type Nothing = ();

impl Missing for Nothing {
    const MISSING: Self = ();
}

pub type Destructor = extern "C" fn(object: Handle, data: Handle);
pub type Callback = extern "C" fn(event: Handle, state: i32, data: *const c_void);

driver! {
    fn clGetPlatformInfo(platform: Handle, name: u32, bytes: usize, value: *mut c_void, written: *mut usize) -> Status;
    fn clGetDeviceInfo(device: Handle, name: u32, bytes: usize, value: *mut c_void, written: *mut usize) -> Status;
    fn clGetCommandQueueInfo(queue: Handle, name: u32, bytes: usize, value: *mut c_void, written: *mut usize) -> Status;
    fn clGetEventInfo(event: Handle, name: u32, bytes: usize, value: *mut c_void, written: *mut usize) -> Status;
    fn clGetEventProfilingInfo(event: Handle, name: u32, bytes: usize, value: *mut c_void, written: *mut usize) -> Status;
    fn clGetKernelInfo(kernel: Handle, name: u32, bytes: usize, value: *mut c_void, written: *mut usize) -> Status;
    fn clGetContextInfo(context: Handle, name: u32, bytes: usize, value: *mut c_void, written: *mut usize) -> Status;
    fn clGetDeviceIDs(platform: Handle, kind: u64, room: u32, devices: *mut Handle, count: *mut u32) -> Status;
    fn clGetExtensionFunctionAddressForPlatform(platform: Handle, name: *const c_char) -> Address;
    fn clSetContextDestructorCallback(context: Handle, callback: Destructor, data: Handle) -> Status;
    fn clSetMemObjectDestructorCallback(object: Handle, callback: Destructor, data: Handle) -> Status;
    fn clSVMFree(context: Handle, address: Handle) -> Nothing;
    fn clCreateUserEvent(context: Handle, status: *mut Status) -> Address;
    fn clSetUserEventStatus(event: Handle, state: i32) -> Status;
    fn clSetEventCallback(event: Handle, state: i32, callback: Callback, data: *const c_void) -> Status;
    fn clRetainEvent(event: Handle) -> Status;
    fn clReleaseEvent(event: Handle) -> Status;
    fn clEnqueueMarker(queue: Handle, event: *mut Handle) -> Status;
    fn clEnqueueMarkerWithWaitList(queue: Handle, count: u32, list: *const Handle, event: *mut Handle) -> Status;
    fn clRetainKernel(kernel: Handle) -> Status;
    fn clReleaseKernel(kernel: Handle) -> Status;
    fn clRetainMemObject(buffer: Handle) -> Status;
    fn clReleaseMemObject(buffer: Handle) -> Status;
    fn clSetKernelArg(kernel: Handle, index: u32, size: usize, value: *const u8) -> Status;
    fn clEnqueueNDRangeKernel(
        queue: Handle, kernel: Handle, dimensions: u32, offset: *const usize, global: *const usize, local: *const usize,
        count: u32, list: *const Handle, event: *mut Handle
    ) -> Status;
    fn clEnqueueReadBuffer(
        queue: Handle, buffer: Handle, blocking: u32, offset: usize, bytes: usize, host: Handle, count: u32,
        list: *const Handle, event: *mut Handle
    ) -> Status;
    fn clEnqueueWriteBuffer(
        queue: Handle, buffer: Handle, blocking: u32, offset: usize, bytes: usize, host: Handle, count: u32,
        list: *const Handle, event: *mut Handle
    ) -> Status;
    fn clRetainCommandQueue(queue: Handle) -> Status;
    fn clReleaseCommandQueue(queue: Handle) -> Status;
    fn clFlush(queue: Handle) -> Status;
    fn clFinish(queue: Handle) -> Status;
    fn clWaitForEvents(count: u32, list: *const Handle) -> Status;
}

pub type GetInfo = unsafe fn(&Driver, Handle, u32, usize, *mut c_void, *mut usize) -> Status;

impl Driver {
    /// A property of `object`, of which what the driver leaves unwritten is zero.
    ///
    /// # Safety
    /// `object` must be one that `get` may be given, and `T` must hold only integers.
    pub unsafe fn info<T>(&self, get: GetInfo, object: Handle, name: u32) -> Option<T> {
        // SAFETY: the caller's promise, and the driver writes no more than the size that it is given.
        unsafe {
            let mut value: T = std::mem::zeroed();
            (get(self, object, name, size_of::<T>(), (&raw mut value).cast(), null_mut()) == Status::SUCCESS)
                .then_some(value)
        }
    }
}
