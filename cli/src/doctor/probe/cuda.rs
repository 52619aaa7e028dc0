//! CUDA's driver API.

use std::ffi::{c_char, c_int, c_uint};
use std::{fs, ptr};

use anyhow::{Context, Result};
use sched_core::model::{DeviceId, Pci};

use super::library::{Handle, Library, output, text_at, text_in};
use super::queue::{ITEMS_PER_UNIT, Queue};
use super::stream::Stream;
use crate::doctor::protocol::{Api, Capacity, DeviceInfo, DriverInfo, Seen, Traits};
use crate::outsiders::nvml;
use crate::text;

const PTX: &str = concat!(include_str!("kernels.ptx"), "\0");

const MULTIPROCESSOR_COUNT: c_int = 16;
const COMPUTE_MODE: c_int = 20;
const COMPUTE_CAPABILITY_MAJOR: c_int = 75;
const COMPUTE_CAPABILITY_MINOR: c_int = 76;
const MPS_ENABLED: c_int = 133;
const NO_DEVICE: c_uint = 100;

fn load() -> Result<Option<Library>> {
    Library::load("libcuda.so.1", |driver, status| {
        let mut name = ptr::null();
        // SAFETY: the out-parameter is valid, and the name that it gets is a static C string.
        unsafe {
            call!(driver, cuGetErrorName(status => c_uint, &mut name => *mut *const c_char) -> c_uint)
                .ok()?;
            text_at(name)
        }
    })
}

pub fn start() -> Result<Library> {
    let driver = load()?.context("the driver has gone")?;
    // SAFETY: it takes only flags.
    unsafe { call!(driver, cuInit(0 => c_uint)) }.map(|()| driver)
}

fn device(driver: Library, ordinal: c_int) -> Result<c_int> {
    let mut device = 0;
    // SAFETY: the out-parameter is valid.
    unsafe { call!(driver, cuDeviceGet(&mut device => *mut c_int, ordinal => c_int)) }.map(|()| device)
}

/// Zero if the driver is too old to know it.
fn attribute(driver: Library, device: c_int, attribute: c_int) -> c_int {
    let mut value = 0;
    // SAFETY: the out-parameter is valid.
    unsafe {
        call!(driver, cuDeviceGetAttribute(&mut value => *mut c_int, attribute => c_int, device => c_int))
    }
    .map_or(0, |()| value)
}

fn name(driver: Library, device: c_int) -> Option<String> {
    let mut name = [0; 256];
    // SAFETY: the driver writes no more than it is told there is room for.
    unsafe { call!(driver, cuDeviceGetName(name.as_mut_ptr() => *mut u8, 255 => c_int, device => c_int)) }
        .ok()?;
    text_in(&name)
}

fn module_release() -> Option<String> {
    fs::read_to_string("/sys/module/nvidia/version").ok().map(|release| text::safe(release.trim()))
}

pub fn drivers() -> Result<Vec<DriverInfo>> {
    let Some(driver) = load()? else { return Ok(Vec::new()) };
    let mut number = 0;
    // SAFETY: the out-parameter is valid.
    let known = unsafe { call!(driver, cuDriverGetVersion(&mut number => *mut c_int)) };
    let module = module_release().map(|release| format!(", driver {release}")).unwrap_or_default();
    let version = known.ok().map(|()| format!("{}.{}{module}", number / 1000, number % 1000 / 10));
    Ok(vec![DriverInfo { name: Api::Cuda.name().into(), version }])
}

pub fn devices(_driver: usize) -> Result<Vec<DeviceInfo>> {
    let (driver, mut count) = (start()?, 0);
    // SAFETY: the out-parameter is valid.
    unsafe { call!(driver, cuDeviceGetCount(&mut count => *mut c_int)) }?;
    let describe = |device| DeviceInfo {
        name: name(driver, device).unwrap_or_else(|| "unnamed GPU".into()),
        is_nvidia: true,
        uses_mps: attribute(driver, device, MPS_ENABLED) != 0,
        is_exclusive: attribute(driver, device, COMPUTE_MODE) != 0,
    };
    (0..count).map(|ordinal| device(driver, ordinal).map(describe)).collect()
}

pub fn visible() -> Result<Vec<Seen>> {
    let (driver, mut count) = (load()?.context("there is no driver")?, 0);
    // SAFETY: it takes only flags.
    match unsafe { call!(driver, cuInit(0 => c_uint) -> c_uint) }? {
        NO_DEVICE => return Ok(Vec::new()),
        status => driver.check("cuInit", status)?,
    }
    // SAFETY: the out-parameter is valid.
    unsafe { call!(driver, cuDeviceGetCount(&mut count => *mut c_int)) }?;
    let free = nvml::free_memory();
    // SAFETY: each out-parameter is as long as the driver needs or is told.
    let describe = |device| unsafe {
        let uuid = |form| output(|uuid| call!(driver, [form](uuid => *mut [u8; 16], device => c_int)));
        let pci = output(
            |text| call!(driver, cuDeviceGetPCIBusId(text => *mut [u8; 32], 32 => c_int, device => c_int)),
        );
        let uuid = uuid("cuDeviceGetUuid_v2").or_else(|| uuid("cuDeviceGetUuid"));
        let id = DeviceId::of_cuda(uuid, pci.and_then(|text| Pci::parse(&text)));
        Seen {
            id: id.0,
            name: name(driver, device).unwrap_or_else(|| "unnamed GPU".into()),
            total: output(|bytes| call!(driver, cuDeviceTotalMem_v2(bytes => *mut u64, device => c_int))),
            free: free.get(&id).copied(),
        }
    };
    (0..count).map(|ordinal| device(driver, ordinal).map(describe)).collect()
}

pub fn traits(ordinal: usize) -> Result<Traits> {
    let Seen { total, free, .. } = *visible()?.get(ordinal).context("the device has gone")?;
    let driver = start()?;
    let device = device(driver, ordinal.try_into()?)?;
    let [major, minor] =
        [COMPUTE_CAPABILITY_MAJOR, COMPUTE_CAPABILITY_MINOR].map(|part| attribute(driver, device, part));
    Ok(Traits {
        // A sandbox and WSL show no module.
        release: module_release().or_else(nvml::driver_release),
        compute_capability: (major > 0).then_some((major, minor)),
        memory: Capacity { total, free },
    })
}

pub fn open(_driver: usize, ordinal: usize) -> Result<Box<dyn Queue>> {
    let driver = start()?;
    let device = device(driver, ordinal.try_into()?)?;
    let items = attribute(driver, device, MULTIPROCESSOR_COUNT).max(1) as usize * ITEMS_PER_UNIT;
    let ([mut context, mut module, mut empty, mut churn], mut data) = ([ptr::null_mut(); 4], 0);
    // SAFETY: the out-parameters are valid, each handle comes from the call before, and the texts end with a NUL.
    unsafe {
        call!(driver, cuDevicePrimaryCtxRetain(&mut context => *mut Handle, device => c_int))?;
        call!(driver, cuCtxSetCurrent(context => Handle))?;
        call!(driver, cuModuleLoadData(&mut module => *mut Handle, PTX.as_ptr() => *const u8))?;
        for (function, name) in [(&mut empty, c"empty".as_ptr()), (&mut churn, c"churn".as_ptr())] {
            call!(driver, cuModuleGetFunction(function => *mut Handle, module => Handle, name => *const c_char))?;
        }
        call!(driver, cuMemAlloc_v2(&mut data => *mut u64, 4 * (items + 1) => usize))?;
    }
    let (launch, synchronize) = ("cuLaunchKernel", "cuStreamSynchronize");
    let (allocate, memory_info) = ("cuMemAlloc_v2", "cuMemGetInfo_v2");
    Ok(Box::new(Stream { driver, launch, synchronize, allocate, memory_info, empty, churn, items, data }))
}
