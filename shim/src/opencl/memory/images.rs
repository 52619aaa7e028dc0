//! The size of an image, which the driver tells only once it has made one. Padding is left out.
#![allow(non_upper_case_globals, reason = "the names are the driver's")]

use opencl3::memory::*;

use crate::opencl::driver::Handle;
use crate::streams::memory::arrays::Shape;

/// `CL_sBGRA`, which `opencl3` lacks.
const CL_SBGRA: u32 = 0x10c2;

/// `cl_image_format`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct ImageFormat {
    order: u32,
    kind: u32,
}

/// `cl_image_desc`.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct ImageDesc {
    pub kind: u32,
    /// Width, height, depth, and the length of an array.
    pub sides: [usize; 4],
    /// Of a row and of a slice in the host's memory.
    pub pitches: [usize; 2],
    pub levels: u32,
    pub samples: u32,
    /// The buffer or image whose memory it uses, if any.
    pub parent: Handle,
}

impl ImageFormat {
    /// Of a vendor's own format, no more than it has at least.
    fn bits(self) -> u32 {
        let channels = match self.order {
            CL_RG | CL_RA | CL_Rx => 2,
            CL_RGB | CL_RGx | CL_sRGB => 3,
            CL_RGBA | CL_BGRA | CL_ARGB | CL_ABGR | CL_RGBx | CL_sRGBx | CL_sRGBA | CL_SBGRA => 4,
            _ => 1,
        };
        match self.kind {
            CL_UNORM_SHORT_565 | CL_UNORM_SHORT_555 => 16,
            CL_UNORM_INT_101010 | CL_UNORM_INT_101010_2 => 32,
            CL_SNORM_INT16 | CL_UNORM_INT16 | CL_SIGNED_INT16 | CL_UNSIGNED_INT16 | CL_HALF_FLOAT => {
                16 * channels
            }
            CL_SIGNED_INT32 | CL_UNSIGNED_INT32 | CL_FLOAT => 32 * channels,
            _ => 8 * channels,
        }
    }
}

impl ImageDesc {
    /// One for each side.
    pub const TRIALS: usize = 4;

    /// `None` if it takes no memory of its own, or cannot be.
    pub fn bytes(self, format: ImageFormat) -> Option<u64> {
        let [width, height, depth, length] = self.sides;
        let (extent, layers) = match self.kind {
            _ if self.parent != 0 => return None,
            CL_MEM_OBJECT_IMAGE1D => ([width, 1, 1], 1),
            CL_MEM_OBJECT_IMAGE1D_ARRAY => ([width, 1, 1], length),
            CL_MEM_OBJECT_IMAGE2D => ([width, height, 1], 1),
            CL_MEM_OBJECT_IMAGE2D_ARRAY => ([width, height, 1], length),
            CL_MEM_OBJECT_IMAGE3D => ([width, height, depth], 1),
            _ => return None,
        };
        Shape { extent, bits: format.bits(), flags: 0 }.bytes(self.levels)?.checked_mul(layers as u64)
    }

    /// An image with just one of its sides in full, so that the driver can say if that is too long. Planar formats need
    /// sides of four.
    pub fn trial(self, number: usize, host: Handle) -> Self {
        let sides =
            std::array::from_fn(|side| self.sides[side].min(if side == number { usize::MAX } else { 4 }));
        let pitches = if host == 0 { self.pitches } else { [0; 2] };
        Self { sides, pitches, levels: self.levels.min(2), ..self }
    }
}
