//! What a back end supplies for its memory to move.

use std::ops::RangeInclusive;

use crate::model::Hindrance;
use crate::runtime::memory::MemoryAccount;

/// Why memory has not come back. Nothing is lost.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Setback {
    NoRoom,
    /// Another call of the driver has failed.
    Driver,
    /// The program's context has ended with an error, which each of its calls will get.
    Dead,
}

/// A process's movable memory. Only the mover's thread calls these. The back end keeps each account's
/// [stock](MemoryAccount::set_stock) up to date.
pub trait Movables: Sync {
    /// Whether a capture is open, during which the work cannot be waited for.
    fn is_capturing(&self) -> bool;

    /// Says that the program can give no more work to any device.
    fn mark_work(&self);

    /// Whether all that it gave before has ended.
    fn has_drained(&self) -> Result<bool, Hindrance>;

    /// Whether something other than the program's work may reach the memory.
    fn has_peers(&self) -> bool;

    /// Moves no more than the end of `bytes`, and as little beyond its start as it can. Returns how much. It is called
    /// only while no work and no call can touch the memory.
    fn move_out(&self, account: &'static MemoryAccount, bytes: RangeInclusive<u64>)
    -> Result<u64, Hindrance>;

    /// The same for the way back.
    fn move_in(&self, account: &'static MemoryAccount, bytes: RangeInclusive<u64>) -> Result<u64, Setback>;

    /// What the driver has free.
    fn free_memory(&self, account: &'static MemoryAccount) -> Option<u64>;

    /// Frees what has been put off, if that needs no wait.
    fn tidy(&self);

    /// Whether it has host memory for what the program has freed, or if `all` any that is only kept for the next move.
    fn has_spare(&self, all: bool) -> bool;

    /// Frees a batch of that, and says whether it could. The driver waits for all work then, so there must be none.
    fn shed(&self, all: bool) -> bool;
}
