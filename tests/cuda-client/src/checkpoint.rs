//! Moves this process's state off the device and back, as `cuda-checkpoint` does from outside.

use anyhow::Result;

use crate::api::call_by_name;

pub fn take(steps: [&str; 2]) -> Result<()> {
    // Each step has a structure of 64 bytes, in which zeros ask for nothing special.
    let mut options = [0_u64; 8];
    let arguments = [std::process::id() as usize, &raw mut options as usize];
    steps.iter().try_for_each(|step| call_by_name(&format!("cuCheckpointProcess{step}"), &arguments))
}
