//! The same device through another API.

use anyhow::Result;

use crate::api::call_in;

pub fn fill() -> Result<()> {
    let (call, mut memory) =
        (|name, arguments: &[usize]| call_in(c"libamdhip64.so.6", name, arguments), 0_usize);
    call("hipInit", &[0])?;
    call("hipMalloc", &[&raw mut memory as usize, 4])?;
    call("hipMemset", &[memory, 0, 4])?;
    call("hipDeviceSynchronize", &[])
}
