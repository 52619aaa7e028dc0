//! The size of an array, which no driver tells. Padding is left out.

/// `CUDA_ARRAY_DESCRIPTOR`, and HIP's like it.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Flat {
    width: usize,
    height: usize,
    format: u32,
    channels: u32,
}

/// `CUDA_ARRAY3D_DESCRIPTOR`, likewise.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Deep {
    width: usize,
    height: usize,
    depth: usize,
    format: u32,
    channels: u32,
    flags: u32,
}

/// `hipChannelFormatDesc`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Channels {
    bits: [u32; 4],
    kind: u32,
}

/// Width, height and depth, of which the last two may be zero; the bits of an element; and the flags.
#[derive(Clone, Copy)]
pub struct Shape {
    pub extent: [usize; 3],
    pub bits: u32,
    pub flags: u32,
}

/// With these flags its depth counts layers or faces.
const IN_LAYERS: u32 = 0x01 | 0x04;
/// With these the program maps memory to it later.
const UNBACKED: u32 = 0x40 | 0x80;

/// `None` for a format that is none.
fn bits(format: u32, channels: u32) -> Option<u32> {
    let of_each = |bits| [1, 2, 4].contains(&channels).then(|| bits * channels);
    match format {
        0x01 | 0x08 => of_each(8),
        0x02 | 0x09 | 0x10 => of_each(16),
        0x03 | 0x0a | 0x20 => of_each(32),
        // The normalized ones: 8 and then 16 bits, in 1, 2 and 4 channels.
        0xc0..=0xcb => Some(8 << ((format - 0xc0) / 3 % 2) << ((format - 0xc0) % 3)),
        // Compressed blocks and video formats have at least this.
        0x50..=0xbf => Some(4),
        _ => None,
    }
}

impl Flat {
    /// # Safety
    /// `descriptor` must be null or valid.
    pub unsafe fn shape(descriptor: *const Self) -> Option<Shape> {
        // SAFETY: the caller's promise.
        let Self { width, height, format, channels } =
            (!descriptor.is_null()).then(|| unsafe { descriptor.read_unaligned() })?;
        Some(Shape { extent: [width, height, 0], bits: bits(format, channels)?, flags: 0 })
    }
}

impl Deep {
    /// # Safety
    /// `descriptor` must be null or valid.
    pub unsafe fn shape(descriptor: *const Self) -> Option<Shape> {
        // SAFETY: the caller's promise.
        let Self { width, height, depth, format, channels, flags } =
            (!descriptor.is_null()).then(|| unsafe { descriptor.read_unaligned() })?;
        Some(Shape { extent: [width, height, depth], bits: bits(format, channels)?, flags })
    }
}

impl Channels {
    /// # Safety
    /// `descriptor` must be null or valid.
    pub unsafe fn shape(descriptor: *const Self, extent: [usize; 3], flags: u32) -> Option<Shape> {
        // SAFETY: the caller's promise.
        let Self { bits, kind } = (!descriptor.is_null()).then(|| unsafe { descriptor.read_unaligned() })?;
        let is_valid = kind <= 2 && bits[0] > 0 && bits.iter().all(|bits| [0, 8, 16, 32].contains(bits));
        is_valid.then(|| Shape { extent, bits: bits.iter().sum(), flags })
    }
}

impl Shape {
    /// With so many levels, each half as large as the one before; `None` if it takes no memory, or cannot be.
    pub fn bytes(self, levels: u32) -> Option<u64> {
        let ([width, height, depth], in_layers) =
            (self.extent.map(|it| it as u64), self.flags & IN_LAYERS != 0);
        let longest = width.max(height).max(if in_layers { 0 } else { depth });
        (width > 0 && self.flags & UNBACKED == 0).then_some(())?;
        (0..levels.clamp(1, longest.ilog2() + 1)).try_fold(0, |sum: u64, level| {
            let sides = [width >> level, height >> level, if in_layers { depth } else { depth >> level }];
            let bits =
                sides.iter().try_fold(u64::from(self.bits), |bits, side| bits.checked_mul(*side.max(&1)))?;
            sum.checked_add(bits.div_ceil(8))
        })
    }
}
