//! `cuIpcGetMemHandle` for our allocations. The driver has none for mapped memory, so the handle is ours, and leads an
//! importer to a thread that sends it the descriptors of the pieces.

use std::io;
use std::os::fd::{FromRawFd, OwnedFd};

use rustix::rand::{GetRandomFlags, getrandom};
use sched_core::os::PerProcess;
use sched_core::warn_once;

use super::around::{Real, instead};
use super::socket::{self, BATCH, Message, Words};
use super::state::{State, Swapping};
pub use super::traits::Exported;
use crate::cuda::driver::{DevicePointer, FILE_DESCRIPTOR, Status, answer};
use crate::interpose::Site;
use crate::streams::Primitives;

/// A handle of the driver's begins with an address, which this cannot be.
const MAGIC: u64 = u64::from_le_bytes(*b"xsched:1");

/// The name of this process's socket.
static NAME: PerProcess<u64> = PerProcess::new();

impl Exported {
    pub fn is_ours(&self) -> bool {
        self.magic == MAGIC
    }

    pub fn is_of_this_process(&self) -> bool {
        NAME.get() == Some(&self.name)
    }

    pub fn words(self) -> Words {
        // SAFETY: both are eight words.
        unsafe { std::mem::transmute(self) }
    }
}

fn random() -> io::Result<u64> {
    let mut bytes = [0; 8];
    rustix::io::retry_on_intr(|| getrandom(&mut bytes, GetRandomFlags::empty()))?;
    Ok(u64::from_ne_bytes(bytes))
}

impl Swapping {
    /// The state must be locked, so that only one thread is started.
    fn new_handle(&'static self, address: DevicePointer) -> io::Result<Exported> {
        let name = match NAME.get() {
            Some(name) => *name,
            None => {
                let name = random()?;
                socket::serve(name, |request| self.reply(request))?;
                *NAME.get_or_init(|| name)
            }
        };
        let (pid, token) = (std::process::id().into(), [random()?, random()?]);
        Ok(Exported { magic: MAGIC, name, pid, address, token, offset: 0, unused: 0 })
    }

    /// A status, the allocation's size as asked for and as mapped, and the size of each piece but the last. With them
    /// go the descriptors of the next pieces.
    fn reply(&self, request: Words) -> Message {
        // SAFETY: both are eight words.
        let request = unsafe { std::mem::transmute::<Words, Exported>(request) };
        let (cuda, state) = (self.cuda(), self.lock());
        let batch = || {
            let known = state.allocation_at(request.address);
            let known = known.filter(|it| it.traits.exported == Some(Exported { offset: 0, ..request }));
            let allocation = known.ok_or(Status::INVALID_HANDLE)?;
            let (range, pieces) = (&allocation.range, state.store.mappings(allocation.range.clone()));
            let export = |(_, number): &(_, u64)| {
                let handle =
                    state.store.get(*number).and_then(|it| it.handle).ok_or(Status::INVALID_HANDLE)?;
                // SAFETY: a shared piece keeps its handle, and the driver writes a new descriptor.
                unsafe {
                    answer(|it| cuda.driver.cuMemExportToShareableHandle(it, handle, FILE_DESCRIPTOR, 0))
                        .map(|descriptor| OwnedFd::from_raw_fd(descriptor))
                }
            };
            let wanted = pieces.iter().filter(|it| it.0.start - range.start >= request.offset).take(BATCH);
            let descriptors = wanted.map(export).collect::<Result<_, _>>()?;
            let piece = pieces.first().map_or(0, |it| it.0.end - it.0.start);
            Ok(([0, allocation.bytes as u64, range.end - range.start, piece, 0, 0, 0, 0], descriptors))
        };
        let refusal = |Status(status)| ([status.into(), 0, 0, 0, 0, 0, 0, 0], Vec::new());
        cuda.relaxed(batch).unwrap_or_else(refusal)
    }
}

/// # Safety
/// `handle` must be null, or have room for one.
pub unsafe fn export(_: Site, handle: *mut Exported, address: DevicePointer, real: Real) -> Status {
    instead(real, |swapping| {
        let state: &mut State = &mut swapping.lock();
        let allocation = state.allocation_at(address).filter(|it| it.has(address) && !handle.is_null())?;
        let (range, known) = (allocation.range.clone(), allocation.traits.exported);
        let exported = match known.map_or_else(|| swapping.new_handle(range.start), Ok) {
            Ok(exported) => exported,
            Err(error) => {
                warn_once!(
                    "cannot share memory under XSCHED_SWAP, which takes a Unix socket and a thread: {error}"
                );
                return Some(Err(Status::MAP_FAILED));
            }
        };
        state.allocations.all.get_mut(&range.start)?.traits.exported = Some(exported);
        state.share(range);
        // SAFETY: the caller's promise.
        unsafe { handle.write_unaligned(exported) };
        Some(Ok(()))
    })
}
