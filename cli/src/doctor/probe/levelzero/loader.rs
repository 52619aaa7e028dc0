//! Level Zero's loader, and the drivers and devices that it lists.

use std::ffi::c_uint;
use std::ptr::{null, null_mut};

use anyhow::{Context, Result};
use sched_core::model::DeviceId;

use crate::doctor::probe::library::{Handle, Library, text_in};
use crate::doctor::protocol::{DeviceInfo, DriverInfo, Seen};

/// The two ways to submit work. Each driver is listed once for each.
pub const WAYS: [&str; 2] = ["immediate lists", "command queues"];
const INTELS_DRIVER: &str = "libze_intel_gpu.so.1";
/// `ZE_RESULT_ERROR_UNINITIALIZED`
const UNINITIALIZED: c_uint = 0x7800_0001;
/// `ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES`
const DEVICE_PROPERTIES: u32 = 0x3;
/// `ZE_STRUCTURE_TYPE_PCI_EXT_PROPERTIES`
const PCI_PROPERTIES: u32 = 0x1_0008;

/// A structure of the API: its type, no extension, and its other fields.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Desc<T> {
    kind: u32,
    next: *const u8,
    pub fields: T,
}

pub fn desc<T>(kind: u32, fields: T) -> Desc<T> {
    Desc { kind, next: null(), fields }
}

#[repr(C)]
pub struct Properties {
    _identity_and_limits: [u64; 5],
    _unit: [u32; 3],
    pub subslices_per_slice: u32,
    pub slices: u32,
    _timer: [u64; 2],
    uuid: [u8; 16],
    name: [u8; 256],
}

#[derive(Default)]
#[repr(C)]
struct PciProperties {
    address: [u32; 4],
    _speed: [u64; 2],
}

fn load() -> Result<Option<Library>> {
    Library::load("libze_loader.so.1", |_, status| {
        Some(if status == UNINITIALIZED {
            "ZE_RESULT_ERROR_UNINITIALIZED".into()
        } else {
            format!("error {status:#x} =")
        })
    })
}

/// What `get` lists, which is first asked for the count.
pub fn all<T: Clone>(blank: T, get: impl Fn(*mut u32, *mut T) -> Result<()>) -> Result<Vec<T>> {
    let mut count = 0;
    get(&mut count, null_mut())?;
    let mut found = vec![blank; count as usize];
    get(&mut count, found.as_mut_ptr()).map(|()| found)
}

fn start(loader: Library) -> Result<Vec<Handle>> {
    // SAFETY: the array has room for as many as the count says.
    unsafe {
        call!(loader, zeInit(0 => u32))?;
        all(null_mut(), |count, found| call!(loader, zeDriverGet(count => *mut u32, found => *mut Handle)))
    }
}

/// The loader, and the driver with this place in our list, and its devices.
pub fn find(listed: usize) -> Result<(Library, Handle, Vec<Handle>)> {
    let loader = load()?.context("the loader has gone")?;
    let driver = *start(loader)?.get(listed / WAYS.len()).context("the driver has gone")?;
    // SAFETY: the array has room for as many as the count says.
    let get = |count, found| unsafe {
        call!(loader, zeDeviceGet(driver => Handle, count => *mut u32, found => *mut Handle))
    };
    Ok((loader, driver, all(null_mut(), get)?))
}

/// The major and the minor version of the API that the driver has.
pub fn version(loader: Library, driver: Handle) -> Option<(u32, u32)> {
    let mut number = 0;
    // SAFETY: the out-parameter is valid.
    unsafe { call!(loader, zeDriverGetApiVersion(driver => Handle, &mut number => *mut u32)) }.ok()?;
    Some((number >> 16, number & 0xffff))
}

pub fn properties(loader: Library, device: Handle) -> Result<Properties> {
    // SAFETY: the structure holds only integers, and is laid out as `ze_device_properties_t`.
    unsafe {
        let mut found = desc(DEVICE_PROPERTIES, std::mem::zeroed());
        call!(loader, zeDeviceGetProperties(device => Handle, &mut found => *mut Desc<Properties>))?;
        Ok(found.fields)
    }
}

pub fn drivers() -> Result<Vec<DriverInfo>> {
    let Some(loader) = load()? else { return Ok(Vec::new()) };
    // The loader says the same when it has no driver as when its drivers find no device.
    let drivers = match start(loader) {
        Err(error)
            if error.to_string().contains("UNINITIALIZED")
                && Library::load(INTELS_DRIVER, |_, _| None)?.is_none() =>
        {
            Vec::new()
        }
        started => started?,
    };
    let describe = |(index, driver): (usize, &Handle)| {
        let version = version(loader, *driver).map(|(major, minor)| format!("{major}.{minor}"));
        WAYS.map(|way| DriverInfo { name: format!("driver {index}, {way}"), version: version.clone() })
    };
    Ok(drivers.iter().enumerate().flat_map(describe).collect())
}

pub fn devices(listed: usize) -> Result<Vec<DeviceInfo>> {
    let (loader, _, devices) = find(listed)?;
    let name =
        |device| Ok(text_in(&properties(loader, device)?.name).unwrap_or_else(|| "unnamed device".into()));
    devices
        .into_iter()
        .map(|device| name(device).map(|name| DeviceInfo { name, ..DeviceInfo::default() }))
        .collect()
}

pub fn visible() -> Result<Vec<Seen>> {
    let drivers = match start(load()?.context("there is no loader")?) {
        Err(error) if error.to_string().contains("UNINITIALIZED") => return Ok(Vec::new()),
        started => started?,
    };
    let mut seen = Vec::new();
    for listed in (0..drivers.len()).map(|driver| driver * WAYS.len()) {
        let (loader, _, devices) = find(listed)?;
        for device in devices {
            let Properties { uuid, name, .. } = properties(loader, device)?;
            let mut pci = desc(PCI_PROPERTIES, PciProperties::default());
            // SAFETY: the structure is laid out as `ze_pci_ext_properties_t`.
            let asked = unsafe {
                call!(loader, zeDevicePciGetPropertiesExt(device => Handle, &mut pci => *mut Desc<PciProperties>))
            };
            let id = DeviceId::of_level_zero(uuid, asked.ok().map(|()| pci.fields.address), &name);
            seen.push(Seen { id: id.0, name: text_in(&name).unwrap_or_default(), ..Seen::default() });
        }
    }
    Ok(seen)
}
