//! Devices, the state of a thread, and lookups.

use std::cell::Cell;
use std::env;
use std::ffi::{CStr, c_char, c_void};
use std::sync::LazyLock;
use std::sync::Mutex;

use standin_device::books::CAPACITY;
use standin_device::driver::{CURRENT, close_context, driver, initialize, open_context};
use standin_device::handles::Handle;
use standin_device::status::{Error, Out, Result, put, put_text, require};
use standin_device::{identity, streams};

use crate::pools::synchronize;

const TOTAL_GLOBAL_MEM: u32 = 84;
const CAN_USE_STREAM_WAIT_VALUE: u32 = 10013;

static VISIBLE: LazyLock<Vec<usize>> = LazyLock::new(|| identity::visible("HIP_VISIBLE_DEVICES"));
static FLAWS: LazyLock<String> = LazyLock::new(|| env::var("STANDIN_HIP_FLAWS").unwrap_or_default());

thread_local! {
    static DEVICE: Cell<usize> = const { Cell::new(0) };
    static LAST_ERROR: Cell<u32> = const { Cell::new(0) };
}

pub fn is_flawed(name: &str) -> bool {
    FLAWS.split(',').any(|flaw| flaw == name)
}

/// Runs a function's body. As in ROCm 6, any call starts the runtime, and replaces the thread's last error.
pub fn call(body: impl FnOnce() -> Result) -> u32 {
    let status = enter().and_then(|()| body()).map_or_else(|error| error as u32, |()| 0);
    if status != 0 || !is_flawed("sticky-error") {
        LAST_ERROR.set(status);
    }
    status
}

fn enter() -> Result {
    static OPENING: Mutex<()> = Mutex::new(());
    require(!VISIBLE.is_empty(), Error::NoDevice)?;
    initialize()?;
    _ = crate::stream::THREADS_LIFE.try_with(|_| ());
    let (device, _opening) = (DEVICE.get(), OPENING.lock().unwrap());
    CURRENT.set(0x0800_0000 + 64 * device);
    if !driver()?.contexts.live.contains_key(&CURRENT.get()) {
        open_context(device, VISIBLE[device], Some(CURRENT.get()))?;
    }
    Ok(())
}

pub fn gpu(device: i32) -> Result<usize> {
    usize::try_from(device).ok().and_then(|device| VISIBLE.get(device).copied()).ok_or(Error::InvalidDevice)
}

/// How a version of `hipDeviceProp_t` begins. The rest is left as it was.
#[repr(C)]
struct Properties<const BEFORE: usize> {
    names: [u8; BEFORE],
    total_memory: usize,
}

impl<const BEFORE: usize> Properties<BEFORE> {
    fn of(device: i32) -> Result<Self> {
        gpu(device).map(|_| Self { names: [0; BEFORE], total_memory: *CAPACITY })
    }
}

fn device_of(stream: Handle) -> Result<i32> {
    let context = if stream == 0 { CURRENT.get() } else { streams::context(stream)? };
    Ok(driver()?.contexts.get(context)?.device as i32)
}

#[unsafe(no_mangle)]
extern "C" fn standin_hipGetLastError() -> u32 {
    LAST_ERROR.take()
}

#[unsafe(no_mangle)]
extern "C" fn standin_hipPeekAtLastError() -> u32 {
    LAST_ERROR.get()
}

#[unsafe(no_mangle)]
extern "C" fn standin_hipGetStreamDeviceId(stream: Handle) -> i32 {
    enter().and_then(|()| device_of(stream)).unwrap_or(-1)
}

entries! {
    fn hipInit(flags: u32) { require(flags == 0, Error::InvalidValue) }
    fn hipGetDeviceCount(count: Out<i32>) { put(count, VISIBLE.len() as i32) }
    fn hipGetDevice(device: Out<i32>) { put(device, DEVICE.get() as i32) }
    fn hipSetDevice(device: i32) { gpu(device).map(|_| DEVICE.set(device as usize)) }
    fn hipStreamGetDevice(stream: Handle, device: Out<i32>) { put(device, device_of(stream)?) }
    fn hipDeviceGetName(name: *mut u8, length: i32, device: i32) {
        gpu(device)?;
        // SAFETY: the program says how much room there is.
        unsafe { put_text(name, length, identity::NAME) }
    }
    fn hipDeviceGetPCIBusId(address: *mut u8, length: i32, device: i32) {
        // SAFETY: the program says how much room there is.
        unsafe { put_text(address, length, &identity::pci_address(gpu(device)?)) }
    }
    fn hipDeviceGetUuid(uuid: Out<[u8; 16]>, device: i32) {
        let gpu = gpu(device)?;
        // Many of AMD's cards have no serial number, and all of those give this one.
        put(uuid, if is_flawed("text-uuid") { *b"XX\0\0\0\0\0\0\0\0\0\0\0\0\0\0" } else { identity::uuid(gpu) })
    }
    fn hipDeviceGetAttribute(value: Out<i32>, attribute: u32, device: i32) {
        gpu(device)?;
        match attribute {
            CAN_USE_STREAM_WAIT_VALUE => put(value, (!is_flawed("no-wait-value")).into()),
            TOTAL_GLOBAL_MEM => put(value, (*CAPACITY).try_into().unwrap_or(i32::MAX)),
            _ => Err(Error::InvalidValue),
        }
    }
    fn hipDeviceTotalMem(total: Out<usize>, device: i32) { gpu(device).and_then(|_| put(total, *CAPACITY)) }
    fn hipGetDeviceProperties(start: Out<Properties<256>>, device: i32) { put(start, Properties::of(device)?) }
    fn hipGetDevicePropertiesR0000(start: Out<Properties<256>>, device: i32) {
        put(start, Properties::of(device)?)
    }
    fn hipGetDevicePropertiesR0600(start: Out<Properties<288>>, device: i32) {
        put(start, Properties::of(device)?)
    }
    fn hipDeviceSynchronize() { synchronize(&streams::work_in_context(0)?) }
    fn hipDeviceReset() {
        close_context(CURRENT.get())?;
        driver().map(|mut driver| driver.forget_memory(VISIBLE[DEVICE.get()]))
    }
    fn hipGetProcAddress(
        name: *const c_char, function: Out<*mut c_void>, version: i32, _flags: u64, status: Out<u32>
    ) {
        require(!name.is_null(), Error::InvalidValue)?;
        // SAFETY: the name is a C string.
        let is_newer = version >= 600 && unsafe { CStr::from_ptr(name) } == c"hipGetDeviceProperties";
        let name = if is_newer { c"hipGetDevicePropertiesR0600".as_ptr() } else { name };
        // SAFETY: the names are C strings. The real runtime too asks the loader, in the ordinary way.
        let found = unsafe { libc::dlsym(libc::dlopen(c"libamdhip64.so.6".as_ptr(), libc::RTLD_LAZY), name) };
        _ = put(status, found.is_null().into());
        put(function, found)?;
        require(!found.is_null(), Error::InvalidValue)
    }
}
