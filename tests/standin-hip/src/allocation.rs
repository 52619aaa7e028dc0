//! Plain, pitched and managed memory, and arrays.

use std::mem::MaybeUninit;

use standin_device::arrays::{self, Shape};
use standin_device::command::Address;
use standin_device::handles::Handle;
use standin_device::memory;
use standin_device::status::{Error, Out, Result, put, require};

const PITCH: usize = 256;
const LAYERED: u32 = 1;
const CUBEMAP: u32 = 4;

#[derive(Clone, Copy)]
#[repr(C)]
struct Extent([usize; 3]);

/// `hipChannelFormatDesc`.
#[repr(C)]
struct Channels {
    bits: [u32; 4],
    kind: u32,
}

/// Both descriptors of the driver's kind.
#[repr(C)]
struct Array<const SIDES: usize, Flags> {
    extent: [usize; SIDES],
    format: u32,
    channels: u32,
    flags: Flags,
}

/// Nothing is made for a null `out`, which gets null if there is no memory.
pub fn make(out: Out<usize>, create: impl FnOnce() -> Result<usize>) -> Result {
    let (out, made) = (out.ok_or(Error::InvalidValue)?, create());
    if matches!(made, Ok(_) | Err(Error::OutOfMemory)) {
        out.write(made.unwrap_or(0));
    }
    made.map(drop)
}

pub fn allocate(bytes: usize) -> Result<Address> {
    if bytes == 0 { Ok(0) } else { memory::allocate(bytes) }
}

fn allocate_rows(at: Out<Address>, pitch: Out<usize>, width: usize, rows: usize) -> Result {
    require(at.is_some(), Error::InvalidValue)?;
    let row_bytes = width.checked_next_multiple_of(PITCH).ok_or(Error::InvalidValue)?;
    put(pitch, row_bytes)?;
    make(at, || allocate(row_bytes.saturating_mul(rows)))
}

fn create(array: Out<Handle>, extent: [usize; 3], element_bytes: usize, levels: u32, flags: u32) -> Result {
    let is_layered = flags & (LAYERED | CUBEMAP) != 0;
    make(array, || arrays::create(&Shape { extent, element_bytes, levels, is_layered }))
}

fn element(channels: Option<&Channels>) -> Result<usize> {
    let &Channels { bits, kind } = channels.ok_or(Error::InvalidValue)?;
    let is_valid =
        kind <= 2 && matches!(bits[0], 8 | 16 | 32) && bits.iter().all(|it| [0, bits[0]].contains(it));
    require(is_valid, Error::InvalidValue).map(|()| bits.iter().sum::<u32>() as usize / 8)
}

fn create_deep(array: Out<Handle>, shape: Option<&Array<3, u32>>, levels: u32) -> Result {
    let &Array { extent, format, channels, flags } = shape.ok_or(Error::InvalidValue)?;
    create(array, extent, arrays::element_bytes(format, channels)?, levels, flags)
}

entries! {
    fn hipMemGetInfo(free: Out<usize>, total: Out<usize>) {
        let (free_bytes, total_bytes) = memory::free_and_total()?;
        // Either may be null.
        _ = (put(free, free_bytes), put(total, total_bytes));
        Ok(())
    }
    fn hipMalloc(at: Out<Address>, bytes: usize) { make(at, || allocate(bytes)) }
    fn hipMallocManaged(at: Out<Address>, bytes: usize, flags: u32) {
        require(matches!(flags, 1 | 2), Error::InvalidValue)?;
        make(at, || memory::allocate_managed(bytes))
    }
    fn hipMallocPitch(at: Out<Address>, pitch: Out<usize>, width: usize, height: usize) {
        allocate_rows(at, pitch, width, height)
    }
    fn hipMemAllocPitch(at: Out<Address>, pitch: Out<usize>, width: usize, height: usize, element_bytes: u32) {
        require(width > 0 && height > 0 && matches!(element_bytes, 4 | 8 | 16), Error::InvalidValue)?;
        allocate_rows(at, pitch, width, height)
    }
    fn hipMalloc3D(pitched: Option<&mut [MaybeUninit<usize>; 4]>, extent: Extent) {
        let ([at, pitch, ..], [width, height, depth]) = (pitched.ok_or(Error::InvalidValue)?, extent.0);
        allocate_rows(Some(at), Some(pitch), width, height.saturating_mul(depth))
    }

    fn hipMallocArray(array: Out<Handle>, channels: Option<&Channels>, width: usize, height: usize, flags: u32) {
        create(array, [width, height, 0], element(channels)?, 1, flags)
    }
    fn hipMalloc3DArray(array: Out<Handle>, channels: Option<&Channels>, extent: Extent, flags: u32) {
        create(array, extent.0, element(channels)?, 1, flags)
    }
    fn hipMallocMipmappedArray(
        array: Out<Handle>, channels: Option<&Channels>, extent: Extent, levels: u32, flags: u32
    ) {
        create(array, extent.0, element(channels)?, levels, flags)
    }
    fn hipArrayCreate(array: Out<Handle>, shape: Option<&Array<2, ()>>) {
        let &Array { extent: [width, height], format, channels, .. } = shape.ok_or(Error::InvalidValue)?;
        create_deep(array, Some(&Array { extent: [width, height, 0], format, channels, flags: 0 }), 1)
    }
    fn hipArray3DCreate(array: Out<Handle>, shape: Option<&Array<3, u32>>) { create_deep(array, shape, 1) }
    fn hipMipmappedArrayCreate(array: Out<Handle>, shape: Option<&Array<3, u32>>, levels: u32) {
        create_deep(array, shape, levels)
    }
    fn hipFreeArray(array: Handle) { arrays::destroy(array) }
    fn hipArrayDestroy(array: Handle) { arrays::destroy(array) }
    fn hipFreeMipmappedArray(array: Handle) { arrays::destroy(array) }
    fn hipMipmappedArrayDestroy(array: Handle) { arrays::destroy(array) }
}
