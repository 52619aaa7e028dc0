//! What a probe needs from each API.

use anyhow::Result;

use crate::doctor::protocol::Capacity;

/// Work items for each compute unit: enough to fill one of NVIDIA's, so that no other kernel fits beside them.
pub const ITEMS_PER_UNIT: usize = 2048;

/// One in-order queue. Its objects last as long as the process.
pub trait Queue {
    /// Starts a kernel that fills the device for `rounds` rounds. With none it is one empty work item.
    fn launch(&self, rounds: u32) -> Result<()>;
    fn finish(&self) -> Result<()>;
    /// Takes so much of the device's memory, for good.
    fn allocate(&self, bytes: usize) -> Result<()>;
    fn capacity(&self) -> Result<Capacity> {
        Ok(Capacity::default())
    }
}
