//! The driver's functions that this program calls.
//!
//! They are wrapped as safe functions on integers. Every address that the program gives them is of memory
//! that it never frees, or that outlives the call.
#![allow(non_snake_case, clippy::too_many_arguments, reason = "the signatures are NVIDIA's")]

use std::ffi::{CStr, CString, c_char, c_void};
use std::{error, fmt, mem};

use crate::lookup;
use crate::options::{Form, Route};

pub type Handle = usize;
pub type Address = usize;
/// The addresses of a kernel's arguments.
pub type Params = *const *const c_void;

pub const NOT_READY: i32 = 600;

#[derive(Debug)]
pub struct Failure {
    call: String,
    pub status: i32,
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} returned {}", self.call, self.status)
    }
}

impl error::Error for Failure {}

#[repr(C)]
pub struct LaunchConfig<'a> {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub shared_bytes: u32,
    pub stream: Handle,
    pub attribute: &'a Attribute,
    pub attribute_count: u32,
}

#[repr(C, align(8))]
#[derive(Default)]
pub struct Attribute {
    pub id: u32,
    pub padding: u32,
    pub value: [u32; 16],
}

/// A row may end with the suffix of the function's per-thread form.
macro_rules! api {
    ($(fn $name:ident($($param:ident: $type:ty),*) $($suffix:ident)?;)*) => {
        #[derive(Clone, Copy)]
        pub struct Api {
            $($name: unsafe extern "C" fn($($type),*) -> i32,)*
        }

        impl Api {
            pub fn load(route: Route, form: Form) -> anyhow::Result<Self> {
                Ok(Self {$($name: {
                    let found = lookup::function(route, form, stringify!($name), stringify!($($suffix)?))?;
                    // SAFETY: the row has the function's signature.
                    unsafe { mem::transmute::<*mut c_void, unsafe extern "C" fn($($type),*) -> i32>(found) }
                },)*})
            }

            $(pub fn $name(&self, $($param: $type),*) -> Result<(), Failure> {
                // SAFETY: see the top of this file.
                match unsafe { (self.$name)($($param),*) } {
                    0 => Ok(()),
                    status => Err(Failure { call: stringify!($name).into(), status }),
                }
            })*
        }
    };
}

/// Calls a function that not every driver has, and so is looked up only now. Its arguments are integers or addresses.
pub fn call_by_name(name: &str, arguments: &[usize]) -> anyhow::Result<()> {
    call_in(c"libcuda.so.1", name, arguments)
}

/// The same in any library.
pub fn call_in(library: &CStr, name: &str, arguments: &[usize]) -> anyhow::Result<()> {
    let status = invoke(export(library, name)?, arguments);
    anyhow::ensure!(status == 0, Failure { call: name.into(), status });
    Ok(())
}

pub fn export(library: &CStr, name: &str) -> anyhow::Result<*mut c_void> {
    let symbol = CString::new(name)?;
    // SAFETY: both names are C strings.
    let found = unsafe { libc::dlsym(libc::dlopen(library.as_ptr(), libc::RTLD_NOW), symbol.as_ptr()) };
    anyhow::ensure!(!found.is_null(), "{library:?} has no {name}");
    Ok(found)
}

/// Calls a function of a driver's, and returns its status.
pub fn invoke(function: *mut c_void, arguments: &[usize]) -> i32 {
    type Function = unsafe extern "C" fn(usize, usize, usize, usize, usize, usize) -> i32;
    let [a, b, c, d, e, f] = std::array::from_fn(|index| arguments.get(index).copied().unwrap_or(0));
    // SAFETY: six such arguments go in registers, and a function reads only those that it has.
    unsafe { mem::transmute::<*mut c_void, Function>(function)(a, b, c, d, e, f) }
}

/// The value that `call` writes to its output parameter.
pub fn output<T: Default>(call: impl FnOnce(&mut T) -> Result<(), Failure>) -> Result<T, Failure> {
    let mut value = T::default();
    call(&mut value).map(|()| value)
}

api! {
    fn cuInit(flags: u32);
    fn cuDeviceGetCount(count: &mut i32);
    fn cuDevicePrimaryCtxRetain(context: &mut Handle, device: i32);
    fn cuDevicePrimaryCtxReset_v2(device: i32);
    fn cuCtxCreate_v3(context: &mut Handle, affinities: Address, count: i32, flags: u32, device: i32);
    fn cuCtxDestroy_v2(context: Handle);
    fn cuCtxGetCurrent(context: &mut Handle);
    fn cuCtxSetCurrent(context: Handle);
    fn cuCtxSynchronize();
    fn cuModuleLoadData(module: &mut Handle, image: *const c_char);
    fn cuModuleGetFunction(function: &mut Handle, module: Handle, name: *const c_char);

    fn cuStreamCreate(stream: &mut Handle, flags: u32);
    fn cuStreamDestroy_v2(stream: Handle);
    fn cuStreamSynchronize(stream: Handle) _ptsz;
    fn cuStreamQuery(stream: Handle) _ptsz;
    fn cuStreamWaitEvent(stream: Handle, event: Handle, flags: u32) _ptsz;
    fn cuEventCreate(event: &mut Handle, flags: u32);
    fn cuEventRecord(event: Handle, stream: Handle) _ptsz;
    fn cuEventSynchronize(event: Handle);
    fn cuEventQuery(event: Handle);

    fn cuLaunchKernel(
        function: Handle, gx: u32, gy: u32, gz: u32, bx: u32, by: u32, bz: u32, shared_bytes: u32,
        stream: Handle, params: Params, extra: Params
    ) _ptsz;
    fn cuLaunchCooperativeKernel(
        function: Handle, gx: u32, gy: u32, gz: u32, bx: u32, by: u32, bz: u32, shared_bytes: u32,
        stream: Handle, params: Params
    ) _ptsz;
    fn cuLaunchKernelEx(config: &LaunchConfig, function: Handle, params: Params, extra: Params) _ptsz;
    fn cuLaunchHostFunc(stream: Handle, function: extern "C" fn(Address), data: Address) _ptsz;

    fn cuThreadExchangeStreamCaptureMode(mode: &mut u32);
    fn cuStreamBeginCapture_v2(stream: Handle, mode: u32) _ptsz;
    fn cuStreamEndCapture(stream: Handle, graph: &mut Handle) _ptsz;
    fn cuGraphGetNodes(graph: Handle, nodes: Address, count: &mut usize);
    fn cuGraphInstantiateWithFlags(executable: &mut Handle, graph: Handle, flags: u64);
    fn cuGraphLaunch(executable: Handle, stream: Handle) _ptsz;
    fn cuGraphDestroy(graph: Handle);

    fn cuMemAlloc_v2(at: &mut Address, bytes: usize);
    fn cuMemHostRegister_v2(at: Address, bytes: usize, flags: u32);
    fn cuMemHostGetDevicePointer_v2(on_device: &mut Address, at: Address, flags: u32);
    fn cuMemcpy(to: Address, from: Address, bytes: usize) _ptds;
    fn cuMemcpyHtoD_v2(to: Address, from: Address, bytes: usize) _ptds;
    fn cuMemcpyDtoH_v2(to: Address, from: Address, bytes: usize) _ptds;
    fn cuMemcpyDtoD_v2(to: Address, from: Address, bytes: usize) _ptds;
    fn cuMemcpyAsync(to: Address, from: Address, bytes: usize, stream: Handle) _ptsz;
    fn cuMemcpyHtoDAsync_v2(to: Address, from: Address, bytes: usize, stream: Handle) _ptsz;
    fn cuMemcpyDtoHAsync_v2(to: Address, from: Address, bytes: usize, stream: Handle) _ptsz;
    fn cuMemcpyDtoDAsync_v2(to: Address, from: Address, bytes: usize, stream: Handle) _ptsz;
    fn cuMemsetD8_v2(to: Address, value: u8, count: usize) _ptds;
    fn cuMemsetD16_v2(to: Address, value: u16, count: usize) _ptds;
    fn cuMemsetD32_v2(to: Address, value: u32, count: usize) _ptds;
    fn cuMemsetD8Async(to: Address, value: u8, count: usize, stream: Handle) _ptsz;
    fn cuMemsetD16Async(to: Address, value: u16, count: usize, stream: Handle) _ptsz;
    fn cuMemsetD32Async(to: Address, value: u32, count: usize, stream: Handle) _ptsz;
}
