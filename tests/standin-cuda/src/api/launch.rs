//! Modules, kernels, host functions and graphs.

use std::ffi::{CStr, c_char, c_void};
use std::slice;

use standin_device::command::{Command, HostFunction, KERNELS};
use standin_device::driver::{driver, submit, with_room};
use standin_device::handles::Handle;
use standin_device::status::{Error, Result, require};
use standin_device::streams;

use super::timing::KERNEL;
use super::{Out, put};
use crate::settings::SETTINGS;

type Params = *const *const c_void;

const CLUSTER_DIMENSION: u32 = 4;

#[repr(C)]
struct LaunchConfig {
    grid: [u32; 3],
    block: [u32; 3],
    shared_bytes: u32,
    stream: Handle,
    attributes: *const Attribute,
    attribute_count: u32,
}

#[repr(C, align(8))]
struct Attribute {
    id: u32,
    padding: u32,
    value: [u32; 16],
}

/// # Safety
/// `params` must be null or hold the function's arguments.
unsafe fn launch(
    function: Handle,
    grid: [u32; 3],
    block: [u32; 3],
    stream: Handle,
    params: Params,
) -> Result {
    if SETTINGS.instant {
        return Ok(());
    }
    let (mut driver, queue) = with_room(stream)?;
    driver.current()?;
    let (context, name) = *driver.functions.get(function & !KERNEL)?;
    require(context == driver.queues.get(queue).context, Error::InvalidHandle)?;
    let [blocks, threads] =
        [grid, block].map(|sizes| sizes.iter().map(|&size| size as usize).product::<usize>());
    require(blocks > 0 && (1..=1024).contains(&threads), Error::InvalidValue)?;
    // SAFETY: the caller's promise.
    let command = unsafe { Command::kernel(name, blocks * threads, params) }?;
    driver.submit(queue, command).map(drop)
}

/// # Safety
/// `text` must be null or a C string.
unsafe fn string(text: *const c_char) -> Result<String> {
    require(!text.is_null(), Error::InvalidValue)?;
    // SAFETY: the caller's promise.
    Ok(unsafe { CStr::from_ptr(text) }.to_string_lossy().into_owned())
}

/// # Safety
/// As for [`string`].
pub unsafe fn load(image: *const c_char) -> Result<Handle> {
    // SAFETY: the caller's promise.
    let ptx = unsafe { string(image) }?;
    let mut driver = driver()?;
    let context = driver.current()?.0;
    Ok(driver.modules.insert((context, ptx)))
}

/// # Safety
/// As for [`string`].
pub unsafe fn function_of(module: Handle, name: *const c_char) -> Result<Handle> {
    // SAFETY: the caller's promise.
    let name = unsafe { string(name) }?;
    let mut driver = driver()?;
    let (context, ptx) = driver.modules.get(module)?;
    let known = KERNELS.into_iter().find(|&known| known == name && ptx.contains(&format!(".entry {name}")));
    let found = (*context, known.ok_or(Error::NotFound)?);
    Ok(driver.functions.insert(found))
}

entries! {
    2000 fn cuModuleLoadData(module: Out<Handle>, image: *const c_char) {
        // SAFETY: PTX is a C string.
        put(module, unsafe { load(image) }?)
    }
    2000 fn cuModuleUnload(module: Handle) {
        driver()?.modules.remove(module).map(drop)
    }
    2000 fn cuModuleGetFunction(function: Out<Handle>, module: Handle, name: *const c_char) {
        // SAFETY: the name is a C string.
        put(function, unsafe { function_of(module, name) }?)
    }
    4000 fn cuLaunchKernel, cuLaunchKernel_ptsz as named(
        function: Handle, gx: u32, gy: u32, gz: u32, bx: u32, by: u32, bz: u32, _shared_bytes: u32,
        stream: Handle, params: Params, _extra: Params
    ) {
        // SAFETY: the program passes the function's arguments.
        unsafe { launch(function, [gx, gy, gz], [bx, by, bz], named(stream), params) }
    }
    9000 fn cuLaunchCooperativeKernel, cuLaunchCooperativeKernel_ptsz as named(
        function: Handle, gx: u32, gy: u32, gz: u32, bx: u32, by: u32, bz: u32, _shared_bytes: u32,
        stream: Handle, params: Params
    ) {
        // SAFETY: the program passes the function's arguments.
        unsafe { launch(function, [gx, gy, gz], [bx, by, bz], named(stream), params) }
    }
    11060 fn cuLaunchKernelEx, cuLaunchKernelEx_ptsz as named(
        config: Option<&LaunchConfig>, function: Handle, params: Params, _extra: Params
    ) {
        let config = config.ok_or(Error::InvalidValue)?;
        if config.attribute_count > 0 {
            // SAFETY: the program passes as many attributes as it says.
            let attributes = unsafe { slice::from_raw_parts(config.attributes, config.attribute_count as usize) };
            let mut clusters = attributes.iter().filter(|attribute| attribute.id == CLUSTER_DIMENSION);
            let fit = clusters.all(|cluster| config.grid[0].checked_rem(cluster.value[0]) == Some(0));
            require(fit, Error::InvalidClusterSize)?;
        }
        // SAFETY: the program passes the function's arguments.
        unsafe { launch(function, config.grid, config.block, named(config.stream), params) }
    }
    10000 fn cuLaunchHostFunc, cuLaunchHostFunc_ptsz as named(
        stream: Handle, function: Option<HostFunction>, data: usize
    ) {
        submit(named(stream), Command::Host(function.ok_or(Error::InvalidValue)?, data)).map(drop)
    }

    10000 fn cuGraphGetNodes(graph: Handle, nodes: *mut Handle, count: Out<usize>) {
        require(nodes.is_null(), Error::NotSupported)?;
        put(count, driver()?.graphs.get(graph)?.len())
    }
    11040 fn cuGraphInstantiateWithFlags(executable: Out<Handle>, graph: Handle, _flags: u64) {
        put(executable, streams::instantiate(graph)?)
    }
    10000 fn cuGraphLaunch, cuGraphLaunch_ptsz as named(executable: Handle, stream: Handle) {
        streams::launch_graph(executable, named(stream))
    }
    10000 fn cuGraphDestroy(graph: Handle) {
        driver()?.graphs.remove(graph).map(drop)
    }
    10000 fn cuGraphExecDestroy(executable: Handle) {
        driver()?.graphs.remove(executable).map(drop)
    }
}
