//! Allocations, images and physical memory, each with its entry in the simulated device's books, and Sysman's view of those.
//!
//! An address is the host's. An image and a mapping have no bytes behind them.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};

use standin_device::books::{CAPACITY, Charge, Kind, free_bytes};
use standin_device::handles::Handles;
use standin_device::storage::Storage;

use crate::devices::{DeviceProperties, blank, describe, gpu_of, list};
use crate::objects::{Desc, Error, Handle, Out, Result, fields, objects, put, require};

const PAGE: usize = 2 << 20;
const LONGEST_SIDE: usize = 16384;
const FIRST_MODULE: Handle = 0x300;
const IMPORT_FD: u32 = 0x19;
const RELAXED_LIMITS: u32 = 0x2_0001;
const ON_HOST: u32 = 2;

/// The most that an allocation may have, unless it relaxes that.
pub fn largest() -> usize {
    *CAPACITY / 4
}

struct Owned {
    context: Handle,
    /// `None` for what takes none of a device's memory.
    charge: Option<Arc<Charge>>,
}

struct Memory {
    addresses: BTreeMap<usize, (Owned, Storage)>,
    images: Handles<Owned>,
    physical: Handles<Owned>,
    mapped: BTreeMap<usize, Owned>,
}

fn memory() -> MutexGuard<'static, Memory> {
    static MEMORY: Mutex<Memory> = Mutex::new(Memory {
        addresses: BTreeMap::new(),
        images: Handles::new("image", 0xa100_0000),
        physical: Handles::new("physical memory", 0xb100_0000),
        mapped: BTreeMap::new(),
    });
    MEMORY.lock().unwrap()
}

pub fn end_context(context: Handle) {
    let Memory { addresses, images, physical, mapped } = &mut *memory();
    addresses.retain(|_, (owned, _)| owned.context != context);
    for all in [&mut images.live, &mut physical.live, mapped] {
        all.retain(|_, owned| owned.context != context);
    }
}

fn own(context: Handle, gpu: Option<usize>, kind: Kind, bytes: usize) -> Result<Owned> {
    objects().contexts.get(context)?;
    require(bytes > 0, Error::UnsupportedSize)?;
    Ok(Owned { context, charge: gpu.map(|gpu| Charge::new(gpu, kind, bytes)).transpose()?.map(Arc::new) })
}

/// `device` is `None` for the host's memory.
fn allocate<T>(
    context: Handle,
    (desc, device): (&Desc<T>, Option<Handle>),
    (kind, bytes, alignment): (Kind, usize, usize),
    at: Out<usize>,
) -> Result {
    let gpu = device.map(gpu_of).transpose()?.filter(|_| desc.extension::<()>(IMPORT_FD).is_none());
    let at = at.ok_or(Error::InvalidNullPointer)?;
    require(bytes <= largest() || desc.extension::<()>(RELAXED_LIMITS).is_some(), Error::UnsupportedSize)?;
    require(alignment == 0 || alignment.is_power_of_two(), Error::UnsupportedAlignment)?;
    let (owned, storage) = (own(context, gpu, kind, bytes)?, Storage::new(bytes)?);
    let at = *at.write(storage.at);
    memory().addresses.insert(at, (owned, storage));
    Ok(())
}

fn free(context: Handle, at: usize) -> Result {
    objects().contexts.get(context)?;
    memory().addresses.remove(&at).map(drop).ok_or(Error::InvalidArgument)
}

fn checked<T>(desc: Option<&Desc<T>>, kind: u32) -> Result<&Desc<T>> {
    fields(desc, kind).and(desc.ok_or(Error::InvalidNullPointer))
}

#[repr(C)]
struct Image {
    _flags: u32,
    kind: u32,
    format: [u32; 6],
    width: u64,
    /// Height, depth, layers and levels.
    others: [u32; 4],
}

impl Image {
    /// Only the layouts of one and of four channels are known.
    fn bytes(&self) -> Result<usize> {
        let (width, [height, depth, layers, _]) = (self.width as usize, self.others.map(|it| it as usize));
        let pixel = match self.format[0] {
            layout @ 0..=2 => 1 << layout,
            layout @ (4 | 6 | 8) => 1 << (layout / 2),
            _ => return Err(Error::UnsupportedImageFormat),
        };
        let sides: &[usize] = match self.kind {
            0 => &[width],
            1 => &[width, layers],
            2 => &[width, height],
            3 => &[width, height, layers],
            4 => &[width, height, depth],
            5 => return Ok(width),
            _ => return Err(Error::InvalidArgument),
        };
        require(sides.iter().all(|side| *side <= LONGEST_SIDE), Error::UnsupportedSize)?;
        Ok(pixel * sides.iter().product::<usize>())
    }
}

#[repr(C)]
struct Physical {
    flags: u32,
    bytes: usize,
}

#[repr(C)]
struct MemoryProperties {
    _speed: [u32; 3],
    total: usize,
}

#[repr(C)]
struct ModuleProperties {
    _kind: u32,
    is_on_part: bool,
    _part: u32,
    location: u32,
    total: usize,
}

#[repr(C)]
struct ModuleState {
    _health: u32,
    free: usize,
    total: usize,
}

entries! {
    Device 6 fn zeDeviceGetMemoryProperties(
        device: Handle, count: Option<&mut u32>, properties: Option<&mut Desc<MemoryProperties>>
    ) {
        let count = gpu_of(device).and(count.ok_or(Error::InvalidNullPointer))?;
        if *count > 0 && properties.is_some() {
            blank(properties, 0x7)?.total = *CAPACITY;
        }
        *count = 1;
        Ok(())
    }
    Mem 0 fn zeMemAllocShared(
        context: Handle, desc: Option<&Desc<[u32; 2]>>, host: Option<&Desc<u32>>, bytes: usize, alignment: usize,
        device: Handle, at: Out<usize>
    ) {
        let place = (fields(host, 0x16).and(checked(desc, 0x15))?, (device != 0).then_some(device));
        allocate(context, place, (Kind::Managed, bytes, alignment), at)
    }
    Mem 1 fn zeMemAllocDevice(
        context: Handle, desc: Option<&Desc<[u32; 2]>>, bytes: usize, alignment: usize, device: Handle,
        at: Out<usize>
    ) {
        allocate(context, (checked(desc, 0x15)?, Some(device)), (Kind::Resident, bytes, alignment), at)
    }
    Mem 2 fn zeMemAllocHost(
        context: Handle, desc: Option<&Desc<u32>>, bytes: usize, alignment: usize, at: Out<usize>
    ) {
        allocate(context, (checked(desc, 0x16)?, None), (Kind::Resident, bytes, alignment), at)
    }
    Mem 3 fn zeMemFree(context: Handle, at: usize) { free(context, at) }
    Mem 9 fn zeMemFreeExt(context: Handle, desc: Option<&Desc<u32>>, at: usize) {
        fields(desc, 0x1_000a).and_then(|_| free(context, at))
    }
    Image 1 fn zeImageCreate(context: Handle, device: Handle, desc: Option<&Desc<Image>>, image: Out<Handle>) {
        let desc = checked(desc, 0x13)?;
        let gpu = Some(gpu_of(device)?).filter(|_| desc.extension::<()>(IMPORT_FD).is_none());
        require(image.is_some(), Error::InvalidNullPointer)?;
        let owned = own(context, gpu, Kind::Resident, desc.fields.bytes()?)?;
        put(image, memory().images.insert(owned))
    }
    Image 2 fn zeImageDestroy(image: Handle) { Ok(memory().images.remove(image).map(drop)?) }
    PhysicalMem 0 fn zePhysicalMemCreate(
        context: Handle, device: Handle, desc: Option<&Desc<Physical>>, physical: Out<Handle>
    ) {
        let (gpu, &Physical { flags, bytes }) = (gpu_of(device)?, fields(desc, 0x20)?);
        require(physical.is_some(), Error::InvalidNullPointer)?;
        require(bytes.is_multiple_of(PAGE), Error::UnsupportedSize)?;
        let owned = own(context, (flags & ON_HOST == 0).then_some(gpu), Kind::Resident, bytes)?;
        put(physical, memory().physical.insert(owned))
    }
    PhysicalMem 1 fn zePhysicalMemDestroy(context: Handle, physical: Handle) {
        let mut memory = memory();
        require(memory.physical.get(physical)?.context == context, Error::InvalidArgument)?;
        Ok(memory.physical.remove(physical).map(drop)?)
    }
    VirtualMem 2 fn zeVirtualMemQueryPageSize(_context: Handle, device: Handle, _bytes: usize, page: Out<usize>) {
        gpu_of(device).and_then(|_| put(page, PAGE))
    }
    VirtualMem 3 fn zeVirtualMemMap(
        context: Handle, at: usize, _bytes: usize, physical: Handle, _offset: usize, _access: u32
    ) {
        let mut memory = memory();
        let charge = memory.physical.get(physical)?.charge.clone();
        require(at.is_multiple_of(PAGE), Error::UnsupportedAlignment)?;
        require(!memory.mapped.contains_key(&at), Error::InvalidArgument)?;
        memory.mapped.insert(at, Owned { context, charge });
        Ok(())
    }
    VirtualMem 4 fn zeVirtualMemUnmap(context: Handle, at: usize, bytes: usize) {
        require(bytes.is_multiple_of(PAGE), Error::UnsupportedSize)?;
        memory().mapped.retain(|start, owned| owned.context != context || !(at..at + bytes).contains(start));
        Ok(())
    }
    SysmanDevice 0 fn zesDeviceGetProperties(device: Handle, properties: Option<&mut Desc<Desc<DeviceProperties>>>) {
        describe(gpu_of(device)?, &mut blank(properties, 0x1)?.fields);
        Ok(())
    }
    SysmanDevice 16 fn zesDeviceEnumMemoryModules(device: Handle, count: Option<&mut u32>, modules: *mut Handle) {
        list(&[FIRST_MODULE + gpu_of(device)?], count, modules)
    }
    SysmanMemory 0 fn zesMemoryGetProperties(_module: Handle, properties: Option<&mut Desc<ModuleProperties>>) {
        let properties = blank(properties, 0xb)?;
        (properties.is_on_part, properties.location, properties.total) = (crate::has_flaw("tiled"), 1, *CAPACITY);
        Ok(())
    }
    SysmanMemory 1 fn zesMemoryGetState(module: Handle, state: Option<&mut Desc<ModuleState>>) {
        let state = blank(state, 0x1e)?;
        (state.free, state.total) = (free_bytes(module - FIRST_MODULE), *CAPACITY);
        Ok(())
    }
}
