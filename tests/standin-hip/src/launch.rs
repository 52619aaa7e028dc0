//! Kernels, host functions and graphs. Every code object has all the kernels.

use std::collections::BTreeMap;
use std::ffi::{c_char, c_void};
use std::sync::Mutex;

use standin_device::command::{Command, HostFunction, kernel_named};
use standin_device::driver::{CURRENT, driver, submit};
use standin_device::handles::Handle;
use standin_device::status::{Error, Out, Result, put, require};
use standin_device::{events, streams};

type Params = *const *const c_void;

#[derive(Clone, Copy)]
#[repr(C)]
struct Dim3([u32; 3]);

/// The kernel behind each of the program's host functions.
static REGISTERED: Mutex<BTreeMap<usize, &str>> = Mutex::new(BTreeMap::new());

fn registered(host_function: usize) -> Result<&'static str> {
    REGISTERED.lock().unwrap().get(&host_function).copied().ok_or(Error::InvalidDeviceFunction)
}

fn loaded(function: Handle) -> Result<&'static str> {
    Ok(driver()?.functions.get(function)?.1)
}

/// # Safety
/// `params` must be null or hold the kernel's arguments.
unsafe fn launch(name: &str, grid: Dim3, block: Dim3, params: Params, stream: Handle) -> Result {
    let [blocks, threads] =
        [grid, block].map(|sizes| sizes.0.iter().map(|&size| size as usize).product::<usize>());
    require(blocks > 0 && (1..=1024).contains(&threads), Error::InvalidConfiguration)?;
    // SAFETY: the caller's promise.
    submit(stream, unsafe { Command::kernel(name, blocks * threads, params) }?).map(drop)
}

/// What the compiler's start-up code calls for each kernel. Its further parameters are of no use here.
#[unsafe(no_mangle)]
unsafe extern "C" fn standin___hipRegisterFunction(
    _modules: usize,
    host_function: usize,
    name: *const c_char,
) {
    // SAFETY: the name is a C string.
    REGISTERED.lock().unwrap().extend(unsafe { kernel_named(name) }.map(|name| (host_function, name)));
}

entries! {
    fn hipModuleLoadData(module: Out<Handle>, _image: usize) {
        put(module, driver()?.modules.insert((CURRENT.get(), String::new())))
    }
    fn hipModuleGetFunction(function: Out<Handle>, module: Handle, name: *const c_char) {
        let mut driver = driver()?;
        // SAFETY: the name is a C string.
        let found = (driver.modules.get(module)?.0, unsafe { kernel_named(name) }?);
        put(function, driver.functions.insert(found))
    }
    fn hipLaunchKernel | hipLaunchKernel_spt(
        function: usize, grid: Dim3, block: Dim3, params: Params, _shared_bytes: usize, stream: Handle
    ) as named {
        // SAFETY: the program passes the kernel's arguments.
        unsafe { launch(registered(function)?, grid, block, params, named(stream)) }
    }
    fn hipLaunchCooperativeKernel | hipLaunchCooperativeKernel_spt(
        function: usize, grid: Dim3, block: Dim3, params: Params, _shared_bytes: u32, stream: Handle
    ) as named {
        // SAFETY: the program passes the kernel's arguments.
        unsafe { launch(registered(function)?, grid, block, params, named(stream)) }
    }
    fn hipExtLaunchKernel(
        function: usize, grid: Dim3, block: Dim3, params: Params, _shared_bytes: usize, stream: Handle,
        start: Handle, stop: Handle, _flags: i32
    ) as named {
        let record = |event| if event == 0 { Ok(()) } else { events::record(event, named(stream)) };
        record(start)?;
        // SAFETY: the program passes the kernel's arguments.
        unsafe { launch(registered(function)?, grid, block, params, named(stream)) }?;
        record(stop)
    }
    fn hipModuleLaunchKernel(
        function: Handle, gx: u32, gy: u32, gz: u32, bx: u32, by: u32, bz: u32, _shared_bytes: u32,
        stream: Handle, params: Params, _extra: Params
    ) as named {
        // SAFETY: the program passes the kernel's arguments.
        unsafe { launch(loaded(function)?, Dim3([gx, gy, gz]), Dim3([bx, by, bz]), params, named(stream)) }
    }
    fn hipLaunchHostFunc | hipLaunchHostFunc_spt(
        stream: Handle, function: Option<HostFunction>, data: usize
    ) as named {
        submit(named(stream), Command::Host(function.ok_or(Error::InvalidValue)?, data)).map(drop)
    }

    fn hipGraphGetNodes(graph: Handle, nodes: usize, count: Out<usize>) {
        require(nodes == 0, Error::NotSupported)?;
        put(count, driver()?.graphs.get(graph)?.len())
    }
    fn hipGraphInstantiateWithFlags(executable: Out<Handle>, graph: Handle, _flags: u64) {
        put(executable, streams::instantiate(graph)?)
    }
    fn hipGraphLaunch | hipGraphLaunch_spt(executable: Handle, stream: Handle) as named {
        streams::launch_graph(executable, named(stream))
    }
}
