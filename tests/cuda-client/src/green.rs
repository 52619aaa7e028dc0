//! A green context: a part of the device's multiprocessors, within its primary context.

use anyhow::Result;

use crate::api::{Handle, call_by_name};

const MULTIPROCESSORS: usize = 1;
const LEAST_PART: usize = 16;
const WITH_DEFAULT_STREAM: usize = 1;

pub struct Green(Handle);

impl Green {
    pub fn new(device: i32) -> Result<Self> {
        // Room for a `CUdevResource` of any version.
        let (mut whole, mut part) = ([0_u64; 64], [0_u64; 64]);
        let (whole, part) = (&raw mut whole as usize, &raw mut part as usize);
        let (device, mut parts, mut description, mut green) = (device as usize, 1_u32, 0_usize, 0);
        call_by_name("cuDeviceGetDevResource", &[device, whole, MULTIPROCESSORS])?;
        call_by_name(
            "cuDevSmResourceSplitByCount",
            &[part, &raw mut parts as usize, whole, 0, 0, LEAST_PART],
        )?;
        call_by_name("cuDevResourceGenerateDesc", &[&raw mut description as usize, part, 1])?;
        call_by_name(
            "cuGreenCtxCreate",
            &[&raw mut green as usize, description, device, WITH_DEFAULT_STREAM],
        )?;
        Ok(Self(green))
    }

    pub fn new_stream(&self, flags: u32) -> Result<Handle> {
        let mut stream: Handle = 0;
        call_by_name("cuGreenCtxStreamCreate", &[&raw mut stream as usize, self.0, flags as usize, 0])?;
        Ok(stream)
    }

    pub fn destroy(self) -> Result<()> {
        call_by_name("cuGreenCtxDestroy", &[self.0])
    }
}
