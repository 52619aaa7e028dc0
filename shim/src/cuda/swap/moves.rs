//! Taking a batch of pieces to the host, and back. Only the mover's thread does that, and only while no work is left.

use std::ops::RangeInclusive;

use cudarc::driver::sys::{CU_MEMHOSTREGISTER_PORTABLE, CUevent_flags, CUstream_flags};
use sched_core::model::Hindrance;
use sched_core::{MemoryAccount, Setback};

use super::host::{self, Buffer};
use super::piece::{Piece, Place};
use super::store::{Class, Store};
use crate::cuda::driver::{Device, Driver, Status, answer};
use crate::streams::{Handle, Stream};

/// How often a call is made that must not be given up. An error that has ended the context is returned each time.
const TRIES: usize = 64;

/// A device, with a context of its that is current.
pub struct Mover<'a> {
    pub driver: &'static Driver,
    pub store: &'a mut Store,
    pub device: Device,
    pub context: Handle,
}

/// A stream for copies. Dropping it does not wait for them.
struct Copier(&'static Driver, Stream, Vec<Handle>);

impl Copier {
    fn new(driver: &'static Driver) -> Result<Self, Status> {
        // SAFETY: the out-parameter is valid.
        let stream =
            answer(|it| unsafe { driver.cuStreamCreate(it, CUstream_flags::CU_STREAM_NON_BLOCKING as u32) })?;
        Ok(Self(driver, stream, Vec::new()))
    }

    /// An event after the copies so far.
    fn mark(&mut self) -> Result<Handle, Status> {
        // SAFETY: the out-parameter is valid, and the stream is ours.
        unsafe {
            let event = answer(|it| self.0.cuEventCreate(it, CUevent_flags::CU_EVENT_DISABLE_TIMING as u32))?;
            self.2.push(event);
            self.0.cuEventRecord(event, self.1).result().map(|()| event)
        }
    }

    /// Waits for all copies, and says whether they have ended well. If not, the context has ended, and they with it.
    fn settle(&self) -> bool {
        // SAFETY: the stream is ours.
        (0..TRIES).any(|_| unsafe { self.0.cuStreamSynchronize(self.1) } == Status::SUCCESS)
    }
}

impl Drop for Copier {
    fn drop(&mut self) {
        // SAFETY: all of these are ours.
        unsafe {
            self.2.iter().for_each(|event| _ = self.0.cuEventDestroy_v2(*event));
            self.0.cuStreamDestroy_v2(self.1);
        }
    }
}

/// Lets go of a buffer's pages, and says whether it may be dropped. A context must be current, and have no work.
pub fn unpin(driver: &Driver, buffer: &mut Buffer) -> bool {
    // SAFETY: the buffer is registered, and no copy is under way.
    buffer.pinned_by.take_if(|_| unsafe { driver.cuMemHostUnregister(buffer.address) } == Status::SUCCESS);
    buffer.pinned_by.is_none()
}

/// The address of a piece's buffer. If that cannot be pinned, as for want of page tables on a full card, a copy is only
/// slower.
fn pinned(driver: &Driver, piece: &mut Piece, context: Handle) -> Result<Handle, Status> {
    let buffer = piece.buffer.as_mut().ok_or(Status::INVALID_VALUE)?;
    // SAFETY: a buffer is not dropped while it is registered.
    let pin =
        || unsafe { driver.cuMemHostRegister_v2(buffer.address, buffer.bytes, CU_MEMHOSTREGISTER_PORTABLE) };
    buffer.pinned_by = buffer.pinned_by.or_else(|| (pin() == Status::SUCCESS).then_some(context));
    Ok(buffer.address)
}

impl Mover<'_> {
    /// The numbers of pieces of these classes, with as little beyond the start of `bytes` as can be and no more than its end.
    fn choose(&self, classes: [Class; 2], bytes: RangeInclusive<u64>) -> Vec<u64> {
        let (wanted, most) = (*bytes.start() as usize, *bytes.end() as usize);
        let (mut chosen, mut sum, mut least_too_large) = (Vec::new(), 0, None::<(usize, u64)>);
        for (size, number) in classes.into_iter().flat_map(|class| self.store.all(self.device, class).rev()) {
            if sum >= wanted {
                return chosen;
            } else if sum + size <= most.min(wanted + wanted / 2) {
                chosen.push(number);
                sum += size;
            } else if least_too_large.is_none_or(|least| size < least.0) {
                least_too_large = Some((size, number));
            }
        }
        // A large piece waits for the next batch, which may not be needed.
        chosen.extend(least_too_large.filter(|(size, _)| chosen.is_empty() && *size <= most).map(|it| it.1));
        chosen
    }

    fn change<T>(
        &mut self,
        number: u64,
        change: impl FnOnce(&mut Piece) -> Result<T, Status>,
    ) -> Result<T, Status> {
        self.store.change(number, change).unwrap_or(Err(Status::INVALID_HANDLE))
    }

    fn size(&self, number: u64) -> u64 {
        self.store.get(number).map_or(0, |piece| piece.bytes as u64)
    }

    /// Frees the memory of pieces that are away, where a step has failed.
    pub fn clear_up(&mut self) {
        let (driver, lingering) =
            (self.driver, self.store.all(self.device, Class::Lingering).collect::<Vec<_>>());
        for (_, number) in lingering {
            _ = (0..TRIES).any(|_| self.change(number, |piece| piece.take_down(driver)).is_ok());
        }
    }

    /// Gives buffers to those of the pieces that have none.
    fn house(&mut self, numbers: &[u64]) -> Result<(), Hindrance> {
        let is_cold = |number: &u64| self.store.get(*number).is_some_and(|piece| piece.buffer.is_none());
        let cold: Vec<_> = numbers.iter().copied().filter(is_cold).collect();
        let buffers =
            host::buffers(cold.iter().map(|number| self.size(*number) as usize)).ok_or(Hindrance::Host)?;
        cold.iter()
            .zip(buffers)
            .for_each(|(number, new)| _ = self.store.change(*number, |piece| piece.buffer = Some(new)));
        Ok(())
    }

    /// The process has `devices` in all. Returns how much has moved.
    pub fn move_out(&mut self, bytes: RangeInclusive<u64>, devices: Device) -> Result<u64, Hindrance> {
        let (driver, context) = (self.driver, self.context);
        let chosen = self.choose([Class::Warm, Class::Cold], bytes);
        self.house(&chosen)?;
        let mut copier = Copier::new(driver).map_err(|_| Hindrance::Driver)?;
        let mut copy = |piece: &mut Piece| {
            piece.note_access(driver, devices)?;
            let (from, to) = (piece.window(driver)?, pinned(driver, piece, context)?);
            // SAFETY: both have the piece's size, and stay until the copy has ended.
            unsafe { driver.cuMemcpyDtoHAsync_v2(to, from, piece.bytes, copier.1) }.result()?;
            copier.mark()
        };
        let copies: Vec<_> = chosen
            .iter()
            .map_while(|number| Some((*number, self.change(*number, &mut copy).ok()?)))
            .collect();
        // Each gives up its room while the next ones are copied.
        let mut leave = |(number, event): &(u64, Handle)| {
            // SAFETY: the event is the copier's.
            unsafe { driver.cuEventSynchronize(*event) }.result()?;
            self.change(*number, |piece| {
                let outcome = piece.take_down(driver);
                // If that has failed, the device still has the contents.
                piece.place = if outcome.is_err() && piece.put_up(driver).is_ok() {
                    Place::Device
                } else {
                    Place::Away
                };
                outcome
            })
        };
        let has_failed = copies.iter().try_for_each(&mut leave).is_err() || copies.len() < chosen.len();
        if has_failed {
            copier.settle();
            self.clear_up();
            return Err(Hindrance::Driver);
        }
        Ok(chosen.iter().map(|number| self.size(*number)).sum())
    }

    /// Returns how much has moved.
    pub fn move_in(
        &mut self,
        account: &'static MemoryAccount,
        bytes: RangeInclusive<u64>,
    ) -> Result<u64, Setback> {
        let (driver, context) = (self.driver, self.context);
        let chosen = self.choose([Class::Lingering, Class::Away], bytes);
        let setback = |status| match status {
            Status::NO_MEMORY => Setback::NoRoom,
            // SAFETY: it has no preconditions, and there is no work to wait for.
            _ if (0..TRIES).all(|_| unsafe { driver.cuCtxSynchronize() } != Status::SUCCESS) => Setback::Dead,
            _ => Setback::Driver,
        };
        let copier = Copier::new(driver).map_err(setback)?;
        let mut bring = |number: u64| {
            let needs_claim =
                !account.is_heard() && self.store.get(number).is_some_and(|it| it.handle.is_none());
            let claim = needs_claim.then(|| account.try_claim_for(self.size(number), true, &|| None));
            let _claim = claim.transpose().map_err(|_| Status::NO_MEMORY)?;
            self.change(number, |piece| {
                piece.put_up(driver)?;
                let (to, from) = (piece.window(driver)?, pinned(driver, piece, context)?);
                // SAFETY: both have the piece's size, and stay until the copy has ended.
                unsafe { driver.cuMemcpyHtoDAsync_v2(to, from, piece.bytes, copier.1) }.result()?;
                piece.place = Place::Arriving;
                Ok(())
            })
        };
        let failure =
            chosen.iter().enumerate().find_map(|(index, number)| Some((index, bring(*number).err()?)));
        let (brought, has_arrived) = (&chosen[..failure.map_or(chosen.len(), |it| it.0)], copier.settle());
        for number in brought {
            self.store
                .change(*number, |piece| piece.place = if has_arrived { Place::Device } else { Place::Away });
        }
        self.clear_up();
        match failure {
            _ if !has_arrived => Err(Setback::Dead),
            Some((_, status)) if brought.is_empty() || status != Status::NO_MEMORY => Err(setback(status)),
            _ => Ok(brought.iter().map(|number| self.size(*number)).sum()),
        }
    }
}
