//! Which memory a command may touch, and the fault that follows if it touches any other.
//!
//! An address that the driver knows nothing of is the host's, and can always be reached.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use crate::command::{Address, Command};
use crate::driver::Driver;
use crate::handles::Handle;
use crate::memory::{Origin, Region};

/// The rights of a GPU to a mapping, as CUDA numbers them.
pub const READ: u32 = 1;
pub const READ_WRITE: u32 = 3;

/// Set by a stand-in whose mappings start without rights, and whose kernels need leave to use a peer's memory.
pub static IS_GUARDED: AtomicBool = AtomicBool::new(false);
/// Once a command has faulted nothing more runs, and every call of the process fails.
pub(crate) static HAS_FAULTED: AtomicBool = AtomicBool::new(false);

/// Bytes that a command touches, and the rights that it needs.
#[derive(Clone, Copy)]
pub(crate) struct Touch {
    pub at: Address,
    pub bytes: usize,
    needs: u32,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Obstacle {
    Unmapped,
    Forbidden,
}

impl Command {
    pub(crate) fn touches(&self) -> impl Iterator<Item = Touch> {
        let reads = |at, bytes| Some(Touch { at, bytes, needs: READ });
        let writes = |at, bytes| Some(Touch { at, bytes, needs: READ_WRITE });
        let both = match *self {
            Self::Churn { data, threads, finished, .. } => [writes(data, 4 * threads), writes(finished, 4)],
            Self::AwaitFlag { flag, seen, .. } => [reads(flag, 4), writes(seen, 4)],
            Self::RaiseFlag { flag: at } | Self::WriteValue { at, .. } => [writes(at, 4), None],
            Self::WaitValue { at, .. } => [reads(at, 4), None],
            Self::Copy { to, from, bytes } => [writes(to, bytes), reads(from, bytes)],
            Self::Upload { to, ref bytes } => [writes(to, bytes.len()), None],
            Self::Fill { to, ref pattern, count } => [writes(to, pattern.len() * count), None],
            _ => [None, None],
        };
        both.into_iter().flatten()
    }
}

impl Driver {
    /// What keeps `command` from running in `context` now.
    pub(crate) fn obstacle(&self, context: Handle, command: &Command) -> Option<Obstacle> {
        command.touches().find_map(|Touch { mut at, bytes, needs }| {
            let end = at.saturating_add(bytes);
            while at < end {
                let Some((start, region)) = self.region_and_start(at) else {
                    return self.mappings.is_reserved(at).then_some(Obstacle::Unmapped);
                };
                if self.rights(context, command, start, region) & needs != needs {
                    return Some(Obstacle::Forbidden);
                }
                at = if region.origin == Origin::Mapping { start + region.bytes } else { end };
            }
            None
        })
    }

    /// The driver can have a copy or a fill done by the GPU that has the memory.
    fn rights(&self, context: Handle, command: &Command, start: Address, region: &Region) -> u32 {
        let context = &self.contexts.live[&context];
        let own = context.slot.gpu();
        let is_passed_on = command.is_copy() || matches!(command, Command::Fill { .. });
        let other = region.gpu.filter(|_| is_passed_on).unwrap_or(own);
        match region.origin {
            _ if !IS_GUARDED.load(SeqCst) => READ_WRITE,
            Origin::Mapping => {
                [own, other].into_iter().flat_map(|gpu| self.mappings.rights(start, gpu)).max().unwrap_or(0)
            }
            Origin::Plain if region.gpu != Some(other) && !context.peers.contains(&region.context) => 0,
            _ => READ_WRITE,
        }
    }
}
