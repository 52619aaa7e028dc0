//! One allocation of the driver's, with all that it takes to make it again.
//!
//! Each step here can fail and be taken again. While a piece is *away*, its buffer has the only contents that count.

use sched_core::MemoryAccount;

use super::host::Buffer;
use crate::cuda::driver::{Access, DevicePointer, Driver, Properties, Status, answer};

pub struct Piece {
    pub account: &'static MemoryAccount,
    pub properties: Properties,
    pub bytes: usize,
    /// The driver's.
    pub handle: Option<u64>,
    /// How often the program has yet to release it.
    pub references: usize,
    pub mappings: Vec<Mapping>,
    pub buffer: Option<Buffer>,
    pub place: Place,
    /// Whether another process or a device may reach it, so that it must never move.
    pub is_shared: bool,
    /// Addresses of ours by which it is copied, if the program has none that will do.
    scratch: Option<Mapping>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Place {
    Device,
    Away,
    /// It has its room again, and its contents are on their way.
    Arriving,
}

pub struct Mapping {
    pub address: DevicePointer,
    pub bytes: usize,
    offset: usize,
    /// Whether the driver has it.
    pub is_present: bool,
    /// As it was when the piece last left.
    access: Vec<Access>,
}

impl Mapping {
    /// One that the driver has just made.
    pub fn new(address: DevicePointer, bytes: usize, offset: usize) -> Self {
        Self { address, bytes, offset, is_present: true, access: Vec::new() }
    }

    fn make(&mut self, driver: &Driver, handle: u64) -> Result<(), Status> {
        // SAFETY: the addresses are reserved for this mapping, and the list is as long as the driver is told.
        unsafe {
            if !self.is_present {
                driver.cuMemMap(self.address, self.bytes, self.offset, handle, 0).result()?;
                self.is_present = true;
            }
            if !self.access.is_empty() {
                driver
                    .cuMemSetAccess(self.address, self.bytes, self.access.as_ptr(), self.access.len())
                    .result()?;
            }
        }
        Ok(())
    }

    /// No work may be using it.
    fn end(&mut self, driver: &Driver) -> Result<(), Status> {
        if self.is_present {
            // SAFETY: the driver has this mapping.
            unsafe { driver.cuMemUnmap(self.address, self.bytes) }.result()?;
            self.is_present = false;
        }
        Ok(())
    }
}

impl Piece {
    /// Allocates it, with no reference and no mapping yet.
    pub fn new(
        driver: &Driver,
        account: &'static MemoryAccount,
        properties: Properties,
        bytes: usize,
    ) -> Result<Self, Status> {
        let (handle, references, mappings, buffer, is_shared, scratch) = Default::default();
        let mut new = Self {
            account,
            properties,
            bytes,
            handle,
            references,
            mappings,
            buffer,
            place: Place::Device,
            is_shared,
            scratch,
        };
        new.put_up(driver).map(|()| new)
    }

    /// Whether the program can no longer reach it.
    pub fn is_abandoned(&self) -> bool {
        self.references == 0 && self.mappings.is_empty()
    }

    /// Learns which of the first `devices` may use each mapping.
    pub fn note_access(&mut self, driver: &Driver, devices: i32) -> Result<(), Status> {
        for mapping in &mut self.mappings {
            let of = |device| {
                // SAFETY: an access begins with a location, and the out-parameter is valid.
                answer(|flags| unsafe {
                    driver.cuMemGetAccess(flags, &Access::of(device, 0), mapping.address)
                })
            };
            let all = (0..devices).map(|device| Ok(Access::of(device, of(device)? as u32)));
            mapping.access =
                all.filter(|it| !matches!(it, Ok(Access { flags: 0, .. }))).collect::<Result<_, _>>()?;
        }
        Ok(())
    }

    /// An address at which its own device can read and write all of it. It must have its memory.
    pub fn window(&mut self, driver: &Driver) -> Result<DevicePointer, Status> {
        let own = Access::of(self.properties.device, Access::READ_WRITE);
        let is_whole = |mapping: &&Mapping| {
            mapping.bytes == self.bytes
                && mapping.access.iter().any(|it| (it.device, it.flags) == (own.device, own.flags))
        };
        if let Some(mapping) = self.mappings.iter().find(is_whole) {
            return Ok(mapping.address);
        }
        let scratch = match &mut self.scratch {
            Some(scratch) => scratch,
            none => {
                // SAFETY: the out-parameter is valid.
                let address =
                    answer(|address| unsafe { driver.cuMemAddressReserve(address, self.bytes, 0, 0, 0) })?;
                none.insert(Mapping {
                    is_present: false,
                    access: vec![own],
                    ..Mapping::new(address, self.bytes, 0)
                })
            }
        };
        scratch.make(driver, self.handle.ok_or(Status::INVALID_HANDLE)?).map(|()| scratch.address)
    }

    /// Gives it memory of the device, and all its mappings.
    pub fn put_up(&mut self, driver: &Driver) -> Result<(), Status> {
        let handle = match self.handle {
            Some(handle) => handle,
            // SAFETY: both pointers are valid.
            None => *self
                .handle
                .insert(answer(|it| unsafe { driver.cuMemCreate(it, self.bytes, &self.properties, 0) })?),
        };
        self.mappings.iter_mut().try_for_each(|mapping| mapping.make(driver, handle))
    }

    /// Gives its memory back to the driver. No work may be using it.
    pub fn take_down(&mut self, driver: &Driver) -> Result<(), Status> {
        self.mappings.iter_mut().chain(&mut self.scratch).try_for_each(|mapping| mapping.end(driver))?;
        // SAFETY: both are this piece's own, and nothing is mapped.
        unsafe {
            if let Some(scratch) = &self.scratch {
                driver.cuMemAddressFree(scratch.address, scratch.bytes).result()?;
                self.scratch = None;
            }
            self.handle.map_or(Ok(()), |handle| driver.cuMemRelease(handle).result())?;
        }
        self.handle = None;
        Ok(())
    }
}
