//! Plain, pitched and managed memory, and arrays.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use standin_device::arrays::{self, Shape};
use standin_device::books::CAPACITY;
use standin_device::command::Address;
use standin_device::driver::driver;
use standin_device::handles::Handle;
use standin_device::memory::{self, Origin, PITCH};
use standin_device::status::{Error, Result, require};

use super::context::gpu_of;
use super::{Out, make, put};
use crate::settings::SETTINGS;

const LAYERED: u32 = 1;
const CUBEMAP: u32 = 4;

#[repr(C)]
struct Array2D {
    extent: [usize; 2],
    format: u32,
    channels: u32,
}

#[repr(C)]
struct Array3D {
    extent: [usize; 3],
    format: u32,
    channels: u32,
    flags: u32,
}

fn create_array(array: Option<&Array3D>, levels: u32) -> Result<Handle> {
    let &Array3D { extent, format, channels, flags } = array.ok_or(Error::InvalidValue)?;
    let (element_bytes, is_layered) =
        (arrays::element_bytes(format, channels)?, flags & (LAYERED | CUBEMAP) != 0);
    arrays::create(&Shape { extent, element_bytes, levels, is_layered })
}

/// An address that no other allocation has had, with nothing behind it.
fn made_up_address(bytes: usize) -> Address {
    static NEXT: AtomicUsize = AtomicUsize::new(1 << 48);
    NEXT.fetch_add(bytes.next_multiple_of(PITCH), Relaxed)
}

entries! {
    3020 fn cuMemGetInfo_v2(free: Out<usize>, total: Out<usize>) {
        let (free_bytes, total_bytes) = memory::free_and_total()?;
        // Either may be null.
        _ = (put(free, free_bytes), put(total, total_bytes));
        Ok(())
    }
    3020 fn cuDeviceTotalMem_v2(total: Out<usize>, device: i32) {
        gpu_of(device).and_then(|_| put(total, *CAPACITY))
    }

    3020 fn cuMemAlloc_v2(at: Out<Address>, bytes: usize) {
        make(at, || if SETTINGS.instant { Ok(made_up_address(bytes)) } else { memory::allocate(bytes) })
    }
    3020 fn cuMemAllocPitch_v2(at: Out<Address>, pitch: Out<usize>, width: usize, height: usize, element_bytes: u32) {
        require(pitch.is_some() && matches!(element_bytes, 4 | 8 | 16), Error::InvalidValue)?;
        make(at, || {
            let (at, row_bytes) = memory::allocate_pitched(width, height)?;
            put(pitch, row_bytes).map(|()| at)
        })
    }
    6000 fn cuMemAllocManaged(at: Out<Address>, bytes: usize, flags: u32) {
        require(matches!(flags, 1 | 2), Error::InvalidValue)?;
        make(at, || memory::allocate_managed(bytes))
    }
    3020 fn cuMemFree_v2(at: Address) {
        if SETTINGS.instant || at == 0 {
            return Ok(());
        }
        require(driver()?.region(at).is_none_or(|region| region.origin != Origin::Host), Error::InvalidValue)?;
        memory::free(at, Error::InvalidValue)
    }

    3020 fn cuArrayCreate_v2(handle: Out<Handle>, array: Option<&Array2D>) {
        let &Array2D { extent: [width, height], format, channels } = array.ok_or(Error::InvalidValue)?;
        make(handle, || create_array(Some(&Array3D { extent: [width, height, 0], format, channels, flags: 0 }), 1))
    }
    3020 fn cuArray3DCreate_v2(handle: Out<Handle>, array: Option<&Array3D>) {
        make(handle, || create_array(array, 1))
    }
    5000 fn cuMipmappedArrayCreate(handle: Out<Handle>, array: Option<&Array3D>, levels: u32) {
        make(handle, || create_array(array, levels))
    }
    2000 fn cuArrayDestroy(array: Handle) { arrays::destroy(array) }
    5000 fn cuMipmappedArrayDestroy(array: Handle) { arrays::destroy(array) }
}
