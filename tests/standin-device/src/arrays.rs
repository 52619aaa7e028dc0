//! Arrays, with or without mip levels. They end with their context.

use crate::driver::driver;
use crate::handles::Handle;
use crate::memory::device_region;
use crate::status::{Error, Result, require};

pub struct Shape {
    /// Width, height and depth. The last two are zero where there is no such dimension.
    pub extent: [usize; 3],
    pub element_bytes: usize,
    pub levels: u32,
    /// Whether the depth counts layers or a cube's faces, which every level has all of.
    pub is_layered: bool,
}

impl Shape {
    /// There are no levels past the one of a single element.
    fn bytes(&self) -> Option<usize> {
        let halved = &self.extent[..if self.is_layered { 2 } else { 3 }];
        let layers = if self.is_layered { self.extent[2].max(1) } else { 1 };
        let levels = self.levels.clamp(1, 1 + halved.iter().max()?.ilog2());
        (0..levels).try_fold(0_usize, |sum, level| {
            let mut sides = halved.iter().map(|side| (side >> level).max(1));
            sum.checked_add(sides.try_fold(self.element_bytes.checked_mul(layers)?, usize::checked_mul)?)
        })
    }
}

/// For a format as CUDA and HIP number them.
pub fn element_bytes(format: u32, channels: u32) -> Result<usize> {
    let channel_bytes = match format {
        0x01 | 0x08 => 1,
        0x02 | 0x09 | 0x10 => 2,
        0x03 | 0x0a | 0x20 => 4,
        _ => return Err(Error::InvalidValue),
    };
    require(matches!(channels, 1 | 2 | 4), Error::InvalidValue).map(|()| channel_bytes * channels as usize)
}

pub fn create(shape: &Shape) -> Result<Handle> {
    let mut driver = driver()?;
    driver.current()?;
    require(shape.extent[0] > 0, Error::InvalidValue)?;
    let (at, region) = device_region(&mut driver, shape.bytes().ok_or(Error::InvalidValue)?)?;
    driver.arrays.insert(at, region);
    Ok(at)
}

pub fn destroy(array: Handle) -> Result {
    driver()?.arrays.remove(&array).map(drop).ok_or(Error::InvalidHandle)
}
