//! The driver, its devices and contexts.

use std::ffi::{CStr, c_char};

use standin_device::books::free_bytes;
use standin_device::driver::initialize;
use standin_device::identity::{NAME, pci_bus, uuid, visible};

use crate::objects::{Desc, Error, Handle, Out, Result, fields, forbid, objects, put, require};
use crate::{has_flaw, memory, tables};

const DRIVER: Handle = 0x100;
const FIRST_DEVICE: Handle = 0x200;
const GPU: u32 = 1;
const INTEL: u32 = 0x8086;
const COMPUTE_AND_COPY: u32 = 3;
const USABLE_SIZE: u32 = 0x2_0041;
const API_VERSION: u32 = 0x1_0012;

fn gpus() -> Vec<usize> {
    visible("ZE_AFFINITY_MASK")
}

pub fn gpu_of(device: Handle) -> Result<usize> {
    gpus().into_iter().find(|gpu| FIRST_DEVICE + gpu == device).ok_or(Error::InvalidNullHandle)
}

#[repr(C)]
struct DriverProperties {
    _uuid: [u8; 16],
    version: u32,
}

#[repr(C)]
pub struct DeviceProperties {
    kind: u32,
    vendor: u32,
    _identity: [u32; 4],
    largest_allocation: usize,
    _limits: [u32; 2],
    /// Threads in a unit, their width, units in a subslice, subslices in a slice, and slices.
    layout: [u32; 5],
    _timer: [u64; 2],
    uuid: [u8; 16],
    name: [u8; 256],
}

#[repr(C)]
struct GroupProperties {
    flags: u32,
    longest_pattern: usize,
    queues: u32,
}

/// The fields of a structure for the driver to fill.
pub fn blank<T>(properties: Option<&mut Desc<T>>, kind: u32) -> Result<&mut T> {
    fields(properties.as_deref(), kind)?;
    Ok(&mut properties.ok_or(Error::InvalidNullPointer)?.fields)
}

pub fn list(all: &[Handle], count: Option<&mut u32>, handles: *mut Handle) -> Result {
    let count = count.ok_or(Error::InvalidNullPointer)?;
    let room = if handles.is_null() { 0 } else { all.len().min(*count as usize) };
    for (index, handle) in all[..room].iter().enumerate() {
        // SAFETY: the API demands room for `count` handles.
        unsafe { handles.add(index).write(*handle) };
    }
    *count = if room == 0 { all.len() } else { room } as u32;
    Ok(())
}

pub fn describe(gpu: usize, properties: &mut DeviceProperties) {
    (properties.kind, properties.vendor, properties.layout) = (GPU, INTEL, [8, 8, 16, 2, 1]);
    properties.largest_allocation = memory::largest();
    properties.uuid = if has_flaw("no-uuid") { [0; 16] } else { uuid(gpu) };
    properties.name.fill(0);
    properties.name[..NAME.len()].copy_from_slice(NAME.as_bytes());
}

entries! {
    Global 0 fn zeInit(_flags: u32) {
        require(!gpus().is_empty(), Error::Uninitialized)?;
        Ok(initialize()?)
    }
    Driver 0 fn zeDriverGet(count: Option<&mut u32>, drivers: *mut Handle) { list(&[DRIVER], count, drivers) }
    Driver 1 fn zeDriverGetApiVersion(_driver: Handle, version: Out<u32>) { put(version, API_VERSION) }
    Driver 2 fn zeDriverGetProperties(_driver: Handle, properties: Option<&mut Desc<DriverProperties>>) {
        blank(properties, 0x1).map(|properties| properties.version = 0x0103_0001)
    }
    Driver 4 fn zeDriverGetExtensionProperties(_driver: Handle, count: Out<u32>, _all: usize) {
        put(count, 0)
    }
    Driver 5 fn zeDriverGetExtensionFunctionAddress(
        _driver: Handle, name: *const c_char, found: Out<*const ()>
    ) {
        // SAFETY: the API demands a C string.
        let name = unsafe { CStr::from_ptr(name) }.to_bytes();
        let entry = tables::all().find(|entry| entry.name.as_bytes() == name);
        put(found, entry.ok_or(Error::InvalidArgument)?.function)
    }
    Device 0 fn zeDeviceGet(_driver: Handle, count: Option<&mut u32>, devices: *mut Handle) {
        list(&gpus().iter().map(|gpu| FIRST_DEVICE + gpu).collect::<Vec<_>>(), count, devices)
    }
    Device 2 fn zeDeviceGetProperties(device: Handle, properties: Option<&mut Desc<DeviceProperties>>) {
        let usable = properties.as_ref().and_then(|it| it.extension::<usize>(USABLE_SIZE));
        describe(gpu_of(device)?, blank(properties, 0x3)?);
        if let Some(usable) = usable {
            // SAFETY: the API demands that this extension can be written.
            unsafe { (*usable).fields = free_bytes(gpu_of(device)?) };
        }
        Ok(())
    }
    Device 5 fn zeDeviceGetCommandQueueGroupProperties(
        device: Handle, count: Out<u32>, group: Option<&mut Desc<GroupProperties>>
    ) {
        gpu_of(device)?;
        if group.is_some() {
            *blank(group, 0x6)? = GroupProperties { flags: COMPUTE_AND_COPY, longest_pattern: 128,
                queues: 1 };
        }
        put(count, 1)
    }
    Device 17 fn zeDevicePciGetPropertiesExt(device: Handle, properties: Option<&mut Desc<[u32; 4]>>) {
        *blank(properties, 0x1_0008)? = [0, pci_bus(gpu_of(device)?), 0, 0];
        Ok(())
    }
    Context 0 fn zeContextCreate(_driver: Handle, desc: Option<&Desc<u32>>, context: Out<Handle>) {
        fields(desc, 0xd)?;
        put(context, objects().contexts.insert(()))
    }
    Context 1 fn zeContextDestroy(context: Handle) {
        let mut objects = objects();
        let is_used = objects.pools.live.values().any(|pool| pool.context == context)
            || objects.lists.live.values().any(|list| list.context == context)
            || objects.queues.live.values().any(|queue| queue.context == context);
        forbid(is_used, "a context was destroyed before its objects");
        objects.contexts.remove(context)?;
        memory::end_context(context);
        Ok(())
    }
}
