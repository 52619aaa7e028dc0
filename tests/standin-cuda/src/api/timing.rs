//! What a profiler asks for: the time between events, and the names of kernels.
//!
//! A library is a module here, and a `CUkernel` is a function's handle with [`KERNEL`] added.

use std::ffi::{CString, c_char};
use std::sync::LazyLock;

use standin_device::command::KERNELS;
use standin_device::driver::driver;
use standin_device::events;
use standin_device::handles::Handle;
use standin_device::status::{Error, Result, require};

use super::launch::{function_of, load};
use super::{Out, put};

pub const KERNEL: Handle = 1;

/// The name of `handle`, which must be of the `kind` that the call is for.
fn name_of(handle: Handle, kind: Handle) -> Result<*const c_char> {
    static NAMES: LazyLock<Vec<CString>> =
        LazyLock::new(|| KERNELS.into_iter().flat_map(CString::new).collect());
    require(handle != 0, Error::InvalidValue)?;
    require(handle & KERNEL == kind, Error::InvalidHandle)?;
    let name = driver()?.functions.get(handle - kind)?.1;
    Ok(NAMES.iter().find(|known| known.as_bytes() == name.as_bytes()).unwrap().as_ptr())
}

entries! {
    2000 fn cuEventElapsedTime(milliseconds: Out<f32>, start: Handle, end: Handle) {
        put(milliseconds, events::milliseconds_between(start, end)?)
    }
    12030 fn cuFuncGetName(name: Out<*const c_char>, function: Handle) {
        put(name, name_of(function, 0)?)
    }
    12030 fn cuKernelGetName(name: Out<*const c_char>, kernel: Handle) {
        put(name, name_of(kernel, KERNEL)?)
    }
    12000 fn cuLibraryLoadData(
        library: Out<Handle>, image: *const c_char, _jit_options: usize, _jit_values: usize, _jit_count: u32,
        _options: usize, _values: usize, _count: u32
    ) {
        // SAFETY: PTX is a C string.
        put(library, unsafe { load(image) }?)
    }
    12000 fn cuLibraryGetKernel(kernel: Out<Handle>, library: Handle, name: *const c_char) {
        // SAFETY: the name is a C string.
        put(kernel, unsafe { function_of(library, name) }? + KERNEL)
    }
    12000 fn cuKernelGetFunction(function: Out<Handle>, kernel: Handle) {
        name_of(kernel, KERNEL).and_then(|_| put(function, kernel - KERNEL))
    }
}
