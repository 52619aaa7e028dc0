//! What a program is told of an address in our allocations and imports: what the driver would say of its own.
//!
//! The driver is asked first, so an error is its own. The functions are unsafe as those of [`super::calls`] are.

use cudarc::driver::sys::{CUctx_flags, CUpointer_attribute as Attribute};
use sched_core::contain;

use super::allocations::Allocation;
use super::around::Real;
use super::imports::{may_have_imports, with_import};
use super::sharing::share;
use super::state::Swapping;
use crate::cuda::driver::{DevicePointer, Status, answer};
use crate::cuda::registry::Cuda;
use crate::interpose::Site;
use crate::streams::{Handles, Registry};

const CONTEXT: u32 = Attribute::CU_POINTER_ATTRIBUTE_CONTEXT as u32;
const P2P_TOKENS: u32 = Attribute::CU_POINTER_ATTRIBUTE_P2P_TOKENS as u32;
const SYNC_MEMOPS: u32 = Attribute::CU_POINTER_ATTRIBUTE_SYNC_MEMOPS as u32;
const BUFFER_ID: u32 = Attribute::CU_POINTER_ATTRIBUTE_BUFFER_ID as u32;
const IS_IPC_CAPABLE: u32 = Attribute::CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE as u32;
const RANGE_START: u32 = Attribute::CU_POINTER_ATTRIBUTE_RANGE_START_ADDR as u32;
const RANGE_SIZE: u32 = Attribute::CU_POINTER_ATTRIBUTE_RANGE_SIZE as u32;
const HANDLE_TYPES: u32 = Attribute::CU_POINTER_ATTRIBUTE_ALLOWED_HANDLE_TYPES as u32;
const MAPPING_SIZE: u32 = Attribute::CU_POINTER_ATTRIBUTE_MAPPING_SIZE as u32;
const MAPPING_BASE: u32 = Attribute::CU_POINTER_ATTRIBUTE_MAPPING_BASE_ADDR as u32;
const BLOCK_ID: u32 = Attribute::CU_POINTER_ATTRIBUTE_MEMORY_BLOCK_ID as u32;

type RealAt<'a> = &'a dyn Fn(DevicePointer) -> Status;

/// Gives `look` the allocation or the import that `address` lies in, and says whether it is an import.
fn with_ours<T>(address: DevicePointer, look: impl Fn(&mut Allocation) -> T) -> Option<(T, bool)> {
    let allocated = || {
        let mut state = Swapping::get()?.lock();
        let start = state.allocation_at(address)?.range.start;
        state.allocations.all.get_mut(&start).map(|it| (look(it), false))
    };
    let find = || allocated().or_else(|| Some((with_import(address, &look)?, true)));
    (Swapping::get().is_some() || may_have_imports()).then(|| contain(find))??
}

pub fn find(address: DevicePointer) -> Option<(Allocation, bool)> {
    with_ours(address, |it| it.clone())
}

/// Makes a query, and has `correct` change its answers if the address is ours.
fn ask(address: DevicePointer, real: RealAt, correct: &dyn Fn(&Allocation, bool)) -> Status {
    match find(address) {
        None => real(address),
        // What only fills up the last page belongs to nothing.
        Some((allocation, _)) if !allocation.has(address) => real(0),
        Some((allocation, is_import)) => {
            let status = real(address);
            if status == Status::SUCCESS {
                correct(&allocation, is_import);
            }
            status
        }
    }
}

/// # Safety
/// The driver must just have written `attribute` to `value`, unless that is null.
unsafe fn correct(allocation: &Allocation, is_import: bool, attribute: u32, value: *mut u8) {
    let Allocation { bytes, range, owner, traits, .. } = allocation;
    // SAFETY: the caller's promise. These attributes have 64 bits.
    let word = |word: u64| unsafe { value.cast::<u64>().write_unaligned(word) };
    // SAFETY: the caller's promise. The header gives these no width, but all bytes after the first are zero.
    let flag = |flag: bool| unsafe { value.write(flag.into()) };
    match attribute {
        _ if value.is_null() => {}
        CONTEXT => word(*owner as u64),
        BUFFER_ID | BLOCK_ID => word(traits.id),
        RANGE_START | MAPPING_BASE => word(range.start),
        RANGE_SIZE => word(*bytes as u64),
        MAPPING_SIZE => word(range.end - range.start),
        SYNC_MEMOPS => flag(traits.is_synchronous),
        IS_IPC_CAPABLE => flag(!is_import),
        HANDLE_TYPES => flag(false),
        P2P_TOKENS => share(range.clone()),
        _ => {}
    }
}

pub unsafe fn tell_range(
    _: Site,
    start: *mut DevicePointer,
    bytes: *mut usize,
    address: DevicePointer,
    real: RealAt,
) -> Status {
    // SAFETY: the driver has just written to each that is not null.
    ask(address, real, &|allocation, is_import| unsafe {
        correct(allocation, is_import, RANGE_START, start.cast());
        correct(allocation, is_import, RANGE_SIZE, bytes.cast());
    })
}

pub unsafe fn tell_attribute(
    site: Site,
    value: *mut u8,
    attribute: u32,
    address: DevicePointer,
    real: RealAt,
) -> Status {
    // SAFETY: the caller's promise.
    let status = unsafe { tell_attributes(site, 1, &attribute, &value, address, real) };
    // The address may be in a mapping of the program's own.
    if attribute == P2P_TOKENS && status == Status::SUCCESS {
        share(address..address.saturating_add(1));
    }
    status
}

pub unsafe fn tell_attributes(
    _: Site,
    count: u32,
    attributes: *const u32,
    values: *const *mut u8,
    address: DevicePointer,
    real: RealAt,
) -> Status {
    ask(address, real, &|allocation, is_import| {
        for index in 0..count as usize {
            // SAFETY: the driver has just read both lists, and written each value.
            unsafe {
                correct(
                    allocation,
                    is_import,
                    attributes.add(index).read_unaligned(),
                    values.add(index).read_unaligned(),
                )
            };
        }
    })
}

/// Mapped memory is synchronous only with all of its context's. Whoever asks for that is about to show it to a network card.
pub unsafe fn set_attribute(
    site: Site,
    value: *const u32,
    attribute: u32,
    address: DevicePointer,
    real: Real,
) -> Status {
    let ours = (attribute == SYNC_MEMOPS && !value.is_null()).then(|| find(address)).flatten();
    let ours =
        ours.filter(|it| it.0.has(address)).and_then(|it| Some((it.0, &Registry::<Cuda>::at(site)?.api)));
    let Some((allocation, cuda)) = ours else { return real() };
    // SAFETY: the driver demands a truth value there.
    let is_synchronous = unsafe { value.read_unaligned() } != 0;
    if is_synchronous {
        // SAFETY: the out-parameter is valid, and the allocation's context is alive.
        let set = || unsafe {
            cuda.within(allocation.home(cuda).ok()??, || {
                let flags = answer(|flags| cuda.driver.cuCtxGetFlags(flags))?;
                cuda.driver.cuCtxSetFlags(flags | CUctx_flags::CU_CTX_SYNC_MEMOPS as u32).result()
            })
        };
        if let Err(status) = contain(set).flatten().unwrap_or(Err(Status::INVALID_CONTEXT)) {
            return status;
        }
        share(allocation.range);
    }
    with_ours(address, |it| it.traits.is_synchronous = is_synchronous);
    Status::SUCCESS
}
