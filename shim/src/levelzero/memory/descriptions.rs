//! What the program's structures say of the memory that a call is to allocate.

use crate::levelzero::driver::*;
use crate::streams::memory::arrays::Shape;

/// With one of these extensions a call only gives another name to memory that exists.
const IMPORTS: [u32; 4] = [
    ZE_STRUCTURE_TYPE_EXTERNAL_MEMORY_IMPORT_FD,
    ZE_STRUCTURE_TYPE_EXTERNAL_MEMORY_IMPORT_WIN32,
    ZE_STRUCTURE_TYPE_EXTERNAL_MEMMAP_SYSMEM_EXT_DESC,
    ZE_STRUCTURE_TYPE_PITCHED_IMAGE_EXP_DESC,
];
const RELAXED: [u32; 2] = [
    ZE_STRUCTURE_TYPE_RELAXED_ALLOCATION_LIMITS_EXP_DESC,
    ZE_STRUCTURE_TYPE_RELAXED_ALLOCATION_LIMITS_EXT_DESC,
];

/// The address of the first extension that is of one of these `types`.
///
/// # Safety
/// `structure` must be null, or one of the API's, with its extensions.
pub unsafe fn extension(structure: Handle, types: &[u32]) -> Option<Handle> {
    // SAFETY: the caller's promise.
    let read = |at: Handle| (at != 0).then(|| (at, unsafe { (at as *const Base).read_unaligned() }));
    let mut extensions = std::iter::successors(read(structure), |(_, base)| read(base.pNext)).skip(1);
    extensions.find(|(_, base)| types.contains(&base.stype)).map(|(at, _)| at)
}

/// Whether there is a description, and it is for new memory.
///
/// # Safety
/// As for [`extension`].
pub unsafe fn is_new(desc: Handle) -> bool {
    // SAFETY: the caller's promise.
    desc != 0 && unsafe { extension(desc, &IMPORTS) }.is_none()
}

/// Whether it may be larger than the device's `maxMemAllocSize`.
///
/// # Safety
/// As for [`extension`].
pub unsafe fn is_relaxed(desc: Handle) -> bool {
    // SAFETY: the caller's promise.
    unsafe { extension(desc, &RELAXED) }.is_some()
}

/// Of a pixel, for each `ze_image_format_layout_t`.
const BITS: [u8; 46] = [
    8, 16, 32, 16, 32, 32, 64, 64, 128, 32, 32, 16, 16, 16, 8, 12, 16, 16, 16, 16, 32, 24, 32, 24, 16, 24,
    32, 32, 8, 16, 16, 8, 8, 64, 32, 12, 12, 8, 16, 16, 24, 24, 24, 24, 48, 96,
];

impl ImageDesc {
    /// One for each side.
    pub const TRIALS: usize = 4;

    /// Without padding; `None` if it cannot be.
    pub fn bytes(&self) -> Option<u64> {
        let [width, height, depth] = [self.width as usize, self.height as usize, self.depth as usize];
        let (extent, layers) = match self.r#type {
            ZE_IMAGE_TYPE_1D => ([width, 1, 1], 1),
            ZE_IMAGE_TYPE_1DARRAY => ([width, 1, 1], self.arraylevels),
            ZE_IMAGE_TYPE_2D => ([width, height, 1], 1),
            ZE_IMAGE_TYPE_2DARRAY => ([width, height, 1], self.arraylevels),
            ZE_IMAGE_TYPE_3D => ([width, height, depth], 1),
            ZE_IMAGE_TYPE_BUFFER => return Some(self.width),
            _ => return None,
        };
        let bits = BITS.get(self.format[0] as usize).map_or(8, |bits| u32::from(*bits));
        Shape { extent, bits, flags: 0 }.bytes(self.miplevels)?.checked_mul(layers.into())
    }

    /// An image with just one of its sides in full, so that the driver can say if that is too long. Planar formats need
    /// sides of four.
    pub fn trial(self, number: usize) -> Self {
        let is_whole = number == 0 && self.r#type != ZE_IMAGE_TYPE_BUFFER;
        let side = |index: usize, length: u32| if index == number { length } else { length.min(4) };
        Self {
            width: if is_whole { self.width } else { self.width.min(16) },
            height: side(1, self.height),
            depth: side(2, self.depth),
            arraylevels: side(3, self.arraylevels),
            miplevels: self.miplevels.min(2),
            ..self
        }
    }
}
