//! What `cuMemAlloc` gives under `XSCHED_SWAP`: one range of addresses, with pieces mapped into it.

use std::collections::BTreeMap;
use std::ops::Range;

use cudarc::driver::sys::{CUdevice_attribute, CUmemAllocationHandleType, CUmemAllocationType};
use sched_core::{MemoryAccount, least_move};

use super::contexts;
use super::piece::{Mapping, Piece};
use super::store::Store;
use super::traits::Traits;
use crate::cuda::driver::{Access, Device, DevicePointer, Driver, Properties, Status, answer};
use crate::cuda::registry::Cuda;
use crate::streams::Handle;

/// The driver puts several of up to this size in one page. They stay on the device.
pub const LARGEST_SMALL: usize = 1 << 20;
/// Larger pieces would move no faster, and more than is needed.
const LARGEST_PIECE: usize = 128 << 20;

/// How a device's pieces are made.
#[derive(Clone, Copy)]
pub struct Recipe {
    pub account: &'static MemoryAccount,
    properties: Properties,
    granularity: usize,
    piece: usize,
    pub total: usize,
}

impl Recipe {
    /// `None` if the device cannot map memory, or share what is mapped.
    pub fn new(driver: &Driver, device: Device, account: &'static MemoryAccount) -> Option<Self> {
        let has = |attribute: CUdevice_attribute| {
            // SAFETY: the out-parameter is valid.
            answer(|it| unsafe { driver.cuDeviceGetAttribute(it, attribute as u32, device) }) == Ok(1)
        };
        let maps = has(CUdevice_attribute::CU_DEVICE_ATTRIBUTE_VIRTUAL_ADDRESS_MANAGEMENT_SUPPORTED);
        let shares = has(CUdevice_attribute::CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED);
        let properties = Properties {
            kind: CUmemAllocationType::CU_MEM_ALLOCATION_TYPE_PINNED as u32,
            handle_kinds: CUmemAllocationHandleType::CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR.0,
            place: Access::ON_DEVICE,
            device,
            allows_rdma: has(CUdevice_attribute::CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED)
                .into(),
            ..Properties::default()
        };
        // SAFETY: both pointers are valid.
        let granularity = answer(|it| unsafe {
            driver.cuMemGetAllocationGranularity(it, (&raw const properties).cast(), 0)
        });
        let (granularity, total) =
            (granularity.ok().filter(|it| maps && shares && *it > 0)?, account.total());
        let piece = LARGEST_PIECE.min(least_move(total) as usize).next_multiple_of(granularity);
        Some(Self { account, properties, granularity, piece, total: total as usize })
    }

    /// What an allocation of `bytes` takes.
    pub fn whole(&self, bytes: usize) -> usize {
        bytes.next_multiple_of(self.granularity)
    }
}

#[derive(Clone)]
pub struct Allocation {
    /// As the program has asked for it, and the addresses that it has.
    pub bytes: usize,
    pub range: Range<DevicePointer>,
    pub device: Device,
    /// The context that was current.
    pub owner: Handle,
    pub traits: Traits,
}

impl Allocation {
    /// Whether `address` is among the bytes that the program has asked for.
    pub fn has(&self, address: DevicePointer) -> bool {
        address.wrapping_sub(self.range.start) < self.bytes as u64
    }

    /// Its size in whole pages.
    pub fn whole(&self) -> usize {
        (self.range.end - self.range.start) as usize
    }

    /// The context that it ends with: its owner, or the primary one if that is green.
    pub fn home(&self, cuda: &Cuda) -> Result<Option<Handle>, Status> {
        if contexts::created(cuda).contains(&self.owner) {
            Ok(Some(self.owner))
        } else {
            contexts::primary(cuda, self.device)
        }
    }
}

/// A context whose allocations another may use. Each is given with its device.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Peering {
    pub user: (Handle, Device),
    pub owner: (Handle, Device),
}

#[derive(Default)]
pub struct Allocations {
    pub all: BTreeMap<DevicePointer, Allocation>,
    pub peerings: Vec<Peering>,
}

impl Allocations {
    /// The one that `address` lies in.
    pub fn at(&self, address: DevicePointer) -> Option<&Allocation> {
        self.all.range(..=address).next_back().map(|it| it.1).filter(|it| it.range.contains(&address))
    }

    /// The devices that may use the allocations of `device`, itself included.
    pub fn users(&self, device: Device) -> Vec<Device> {
        let mut users: Vec<_> =
            self.peerings.iter().filter(|it| it.owner.1 == device).map(|it| it.user.1).collect();
        users.push(device);
        users.sort_unstable();
        users.dedup();
        users
    }

    /// Allocates `bytes`, which are no more than the device has. Nothing is left of it if that fails.
    pub fn allocate(
        &mut self,
        (driver, store): (&Driver, &mut Store),
        recipe @ Recipe { account, properties, piece, .. }: Recipe,
        owner: Handle,
        bytes: usize,
    ) -> Result<DevicePointer, Status> {
        let (device, whole) = (properties.device, recipe.whole(bytes));
        let access: Vec<_> =
            self.users(device).into_iter().map(|user| Access::of(user, Access::READ_WRITE)).collect();
        // SAFETY: the out-parameter is valid.
        let start = answer(|address| unsafe { driver.cuMemAddressReserve(address, whole, 0, 0, 0) });
        // A lack of addresses is no lack of memory.
        let start = start.map_err(|_| Status::NOT_SUPPORTED)?;
        let mut pieces = Vec::new();
        let add = |offset: usize| {
            let (address, bytes) = (start + offset as u64, piece.min(whole - offset));
            let mut new = Piece::new(driver, account, properties, bytes)?;
            // SAFETY: the addresses have just been reserved.
            let status = unsafe { driver.cuMemMap(address, bytes, 0, new.handle.unwrap_or(0), 0) };
            new.mappings.extend((status == Status::SUCCESS).then(|| Mapping::new(address, bytes, 0)));
            pieces.push(new);
            status.result()
        };
        // SAFETY: all of the range is mapped by then, and the list is as long as the driver is told.
        let allow =
            |()| unsafe { driver.cuMemSetAccess(start, whole, access.as_ptr(), access.len()) }.result();
        if let Err(status) = (0..whole).step_by(piece).try_for_each(add).and_then(allow) {
            pieces.iter_mut().for_each(|piece| _ = piece.take_down(driver));
            // SAFETY: nothing is mapped there any more.
            unsafe { driver.cuMemAddressFree(start, whole) };
            return Err(status);
        }
        pieces.into_iter().for_each(|piece| _ = store.insert(piece));
        self.all.insert(
            start,
            Allocation {
                bytes,
                range: start..start + whole as u64,
                device,
                owner,
                traits: Traits::default(),
            },
        );
        Ok(start)
    }

    /// No work may be using it.
    pub fn free(
        &mut self,
        (driver, store): (&Driver, &mut Store),
        address: DevicePointer,
    ) -> Result<(), Status> {
        let range = self.all.get(&address).ok_or(Status::INVALID_VALUE)?.range.clone();
        store.unmap(driver, range.clone())?;
        self.all.remove(&address);
        // SAFETY: the addresses are ours, and nothing is mapped there any more.
        unsafe { driver.cuMemAddressFree(address, (range.end - address) as usize) }.result()
    }

    /// Gives `user` the access to the allocations of `device` that the peerings call for now. All must be on the device.
    pub fn follow_peerings(&self, driver: &Driver, user: Device, device: Device) -> Result<(), Status> {
        let access =
            Access::of(user, if self.users(device).contains(&user) { Access::READ_WRITE } else { 0 });
        self.all.values().filter(|it| it.device == device).try_for_each(|Allocation { range, .. }| {
            // SAFETY: the range is mapped, and one access is given.
            unsafe { driver.cuMemSetAccess(range.start, (range.end - range.start) as usize, &access, 1) }
                .result()
        })
    }
}
