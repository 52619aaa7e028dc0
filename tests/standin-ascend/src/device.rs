//! Devices and contexts.

use std::env;
use std::ffi::c_char;
use std::sync::{LazyLock, Mutex};

use standin_device::driver::{CURRENT, close_context, driver, initialize, open_context};
use standin_device::handles::Handle;
use standin_device::identity;
use standin_device::machine::GPUS;
use standin_device::status::{Error, Out, Result, put, require};

static VISIBLE: LazyLock<Vec<usize>> = LazyLock::new(|| identity::visible("ASCEND_RT_VISIBLE_DEVICES"));
/// How often each device has been set and not reset. While it has, it has a default context.
static USERS: Mutex<[u32; GPUS]> = Mutex::new([0; GPUS]);

pub fn gpu(device: i32) -> Result<usize> {
    initialize()?;
    usize::try_from(device).ok().and_then(|device| VISIBLE.get(device).copied()).ok_or(Error::InvalidDevice)
}

fn default_context(device: i32) -> Handle {
    0x0800_0000 + 64 * device as usize
}

fn set(device: i32) -> Result {
    let (gpu, mut users) = (gpu(device)?, USERS.lock().unwrap());
    if users[gpu] == 0 {
        open_context(device as usize, gpu, Some(default_context(device)))?;
    }
    users[gpu] += 1;
    CURRENT.set(default_context(device));
    Ok(())
}

fn reset(device: i32, by_force: bool) -> Result {
    let (gpu, mut users) = (gpu(device)?, USERS.lock().unwrap());
    require(users[gpu] > 0, Error::InvalidContext)?;
    users[gpu] = if by_force { 0 } else { users[gpu] - 1 };
    if users[gpu] == 0 { close(default_context(device)) } else { Ok(()) }
}

/// A device's memory goes with its last context.
fn close(context: Handle) -> Result {
    let device = close_context(context)?.device;
    let mut driver = driver()?;
    if driver.contexts.live.values().all(|context| context.device != device) {
        driver.forget_memory(VISIBLE[device]);
    }
    Ok(())
}

#[unsafe(no_mangle)]
extern "C" fn aclrtGetSocName() -> *const c_char {
    c"Stand-in NPU".as_ptr()
}

entries! {
    fn aclInit(_configuration: *const c_char) { initialize() }
    fn aclFinalize() {
        let contexts: Vec<_> = driver()?.contexts.live.keys().copied().collect();
        USERS.lock().unwrap().fill(0);
        contexts.into_iter().try_for_each(close)
    }
    fn aclrtGetDeviceCount(count: Out<u32>) { put(count, VISIBLE.len() as u32) }
    fn aclrtSetDevice(device: i32) { set(device) }
    fn aclrtResetDevice(device: i32) { reset(device, false) }
    fn aclrtResetDeviceForce(device: i32) { reset(device, true) }
    fn aclrtGetDevice(device: Out<i32>) { put(device, driver()?.current()?.1.device as i32) }
    fn aclrtDeviceGetUuid(device: i32, uuid: Out<[u8; 16]>) {
        require(env::var("STANDIN_ASCEND_FLAWS").as_deref() != Ok("no-uuid"), Error::NotSupported)?;
        put(uuid, identity::uuid(gpu(device)?))
    }
    fn aclrtGetLogicDevIdByUserDevId(device: i32, logical: Out<i32>) { put(logical, gpu(device)? as i32) }
    fn aclrtGetPhyDevIdByLogicDevId(logical: i32, physical: Out<i32>) { put(physical, logical) }
    fn aclrtGetPrimaryCtxState(device: i32, flags: Out<u32>, active: Out<i32>) {
        _ = put(flags, 0);
        put(active, (USERS.lock().unwrap()[gpu(device)?] > 0).into())
    }

    fn aclrtCreateContext(context: Out<Handle>, device: i32) {
        CURRENT.set(open_context(device as usize, gpu(device)?, None)?);
        put(context, CURRENT.get())
    }
    fn aclrtDestroyContext(context: Handle) { close(context) }
    fn aclrtGetCurrentContext(context: Out<Handle>) { put(context, driver()?.current()?.0) }
    fn aclrtSetCurrentContext(context: Handle) { driver()?.contexts.get(context).map(|_| CURRENT.set(context)) }
}
