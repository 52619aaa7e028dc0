//! A stand-in for `libnvidia-ml.so.1`, with the functions that tell of processes and memory.
//!
//! Its cards are the simulated GPUs of `standin-device`, and their processes those in the books. If `STANDIN_NVML`
//! names a file, that lists them instead. Either is read again whenever the cards are counted.
//!
//! | Line | Meaning |
//! | --- | --- |
//! | `card UUID` | the next card |
//! | `instance UUID` | a MIG instance of that card |
//! | `compute PID BYTES`, `graphics PID BYTES` | a process on the last of those; -1 bytes are "not available" |
//! | `hang`, `crash`, `refuse` | what happens instead of any answer |
#![allow(non_snake_case, reason = "the names are NVIDIA's")]

mod devices;

use std::env;
use std::ffi::{CStr, c_char};
use std::sync::Mutex;

use standin_device::books::{CAPACITY, RESERVED_BY_DRIVER, free_bytes};
use standin_device::status::{Out, put_text};

use crate::devices::Device;

const UNINITIALIZED: u32 = 1;
const INVALID_ARGUMENT: u32 = 2;
const NOT_SUPPORTED: u32 = 3;
const NO_PERMISSION: u32 = 4;
const NOT_FOUND: u32 = 6;
const INSUFFICIENT_SIZE: u32 = 7;
const DRIVER_NOT_LOADED: u32 = 9;
const ARGUMENT_VERSION_MISMATCH: u32 = 25;

const MEMORY_V2: u32 = size_of::<MemoryV2>() as u32 | 2 << 24;

type Result<T = ()> = std::result::Result<T, u32>;
/// A device's place in [`DEVICES`], from 1.
type Handle = usize;

static DEVICES: Mutex<Option<Vec<Device>>> = Mutex::new(None);

/// `nvmlProcessInfo_t`.
#[repr(C)]
struct ProcessInfo {
    pid: u32,
    bytes: u64,
    instances: [u32; 2],
}

#[repr(C)]
struct Memory {
    total: usize,
    free: usize,
    used: usize,
}

#[repr(C)]
struct MemoryV2 {
    version: u32,
    total: usize,
    reserved: usize,
    free: usize,
    used: usize,
}

fn put<T>(out: Out<T>, value: T) -> Result {
    standin_device::status::put(out, value).or(Err(INVALID_ARGUMENT))
}

fn load() -> Result {
    *DEVICES.lock().unwrap() = Some(devices::load().ok_or(DRIVER_NOT_LOADED)?);
    Ok(())
}

fn initialize() -> Result {
    if env::var_os("STANDIN_NVML").is_some() {
        println!("A library may print lines of its own.");
    }
    load()
}

fn with_devices<T>(answer: impl FnOnce(&[Device]) -> Result<T>) -> Result<T> {
    answer(DEVICES.lock().unwrap().as_ref().ok_or(UNINITIALIZED)?)
}

/// Answers from a device, and the number of its MIG instances, which follow it.
fn with_device<T>(handle: Handle, answer: impl FnOnce(&Device, usize) -> Result<T>) -> Result<T> {
    with_devices(|devices| {
        let device = devices.get(handle.wrapping_sub(1)).ok_or(INVALID_ARGUMENT)?;
        answer(device, devices[handle..].iter().take_while(|next| device.is_card && !next.is_card).count())
    })
}

/// The handle of the device at `index` among the `wanted` ones.
fn find(index: u32, wanted: impl Fn(&Device) -> bool) -> Result<Handle> {
    with_devices(|devices| {
        let mut handles = (1..).zip(devices).filter(|(_, device)| wanted(device)).map(|(handle, _)| handle);
        handles.nth(index as usize).ok_or(NOT_FOUND)
    })
}

fn memory(device: Handle) -> Result<MemoryV2> {
    let free = free_bytes(with_device(device, |device, _| device.gpu().ok_or(NOT_SUPPORTED))?);
    let (total, reserved) = (*CAPACITY + RESERVED_BY_DRIVER, RESERVED_BY_DRIVER);
    Ok(MemoryV2 { version: MEMORY_V2, total, reserved, free, used: *CAPACITY - free })
}

/// # Safety
/// `out` must have room for `count` processes.
unsafe fn list(device: Handle, is_compute: bool, count: Option<&mut u32>, out: *mut ProcessInfo) -> Result {
    with_device(device, |device, instances| {
        let count = count.ok_or(INVALID_ARGUMENT)?;
        if instances > 0 {
            return Err(NO_PERMISSION);
        }
        let found: Vec<_> = device.processes.iter().filter(|it| it.is_compute == is_compute).collect();
        let room = std::mem::replace(count, found.len() as u32) as usize;
        for (index, it) in found.iter().enumerate().take(room) {
            // SAFETY: the caller's promise.
            unsafe {
                out.add(index).write(ProcessInfo { pid: it.pid, bytes: it.bytes, instances: [u32::MAX; 2] })
            };
        }
        if found.len() > room { Err(INSUFFICIENT_SIZE) } else { Ok(()) }
    })
}

macro_rules! entries {
    ($(fn $name:ident($($params:tt)*) $body:block)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($params)*) -> u32 {
            status_of(|| $body)
        }
    )*};
}

fn status_of(body: impl FnOnce() -> Result) -> u32 {
    body().err().unwrap_or(0)
}

entries! {
    fn nvmlInit_v2() { initialize() }
    fn nvmlInitWithFlags(_flags: u32) { initialize() }
    fn nvmlShutdown() { Ok(()) }

    fn nvmlDeviceGetCount_v2(count: Out<u32>) {
        load()?;
        with_devices(|devices| put(count, devices.iter().filter(|device| device.is_card).count() as u32))
    }
    fn nvmlDeviceGetHandleByIndex_v2(index: u32, card: Out<Handle>) { put(card, find(index, |it| it.is_card)?) }
    fn nvmlDeviceGetHandleByUUID(uuid: Option<&c_char>, device: Out<Handle>) {
        // SAFETY: the program passes a C string.
        let uuid = unsafe { CStr::from_ptr(uuid.ok_or(INVALID_ARGUMENT)?) };
        put(device, find(0, |it| it.uuid.as_bytes() == uuid.to_bytes())?)
    }
    fn nvmlDeviceGetUUID(device: Handle, uuid: *mut u8, room: i32) {
        // SAFETY: the program says how much room there is.
        with_device(device, |device, _| unsafe { put_text(uuid, room, &device.uuid) }.or(Err(INSUFFICIENT_SIZE)))
    }
    fn nvmlDeviceGetMaxMigDeviceCount(card: Handle, count: Out<u32>) {
        with_device(card, |_, instances| put(count, if instances > 0 { 7 } else { 0 }))
    }
    fn nvmlDeviceGetMigDeviceHandleByIndex(card: Handle, index: u32, instance: Out<Handle>) {
        // Only the odd indices have an instance.
        let (is_odd, nth) = (index % 2 == 1, index as usize / 2);
        with_device(card, |_, count| if is_odd && nth < count { put(instance, card + 1 + nth) } else { Err(NOT_FOUND) })
    }

    fn nvmlDeviceGetComputeRunningProcesses_v3(device: Handle, count: Option<&mut u32>, out: *mut ProcessInfo) {
        // SAFETY: the program says how much room there is.
        unsafe { list(device, true, count, out) }
    }
    fn nvmlDeviceGetGraphicsRunningProcesses_v3(device: Handle, count: Option<&mut u32>, out: *mut ProcessInfo) {
        // SAFETY: the program says how much room there is.
        unsafe { list(device, false, count, out) }
    }

    fn nvmlDeviceGetMemoryInfo(device: Handle, out: Out<Memory>) {
        let MemoryV2 { total, reserved, free, used, .. } = memory(device)?;
        put(out, Memory { total, free, used: reserved + used })
    }
    fn nvmlDeviceGetMemoryInfo_v2(device: Handle, out: Option<&mut MemoryV2>) {
        let (memory, out) = (memory(device)?, out.ok_or(INVALID_ARGUMENT)?);
        if out.version != MEMORY_V2 {
            return Err(ARGUMENT_VERSION_MISMATCH);
        }
        *out = memory;
        Ok(())
    }
}
