//! The calls that let a device or another process reach pieces, which then never move.
//!
//! The functions are unsafe as those of [`super::calls`] are.

use std::mem::offset_of;
use std::ops::Range;

use cudarc::driver::sys::CUarrayMapInfo;
use sched_core::contain;

use super::calls::{Use, with_piece};
use super::state::{State, Swapping};
use super::store::Store;
use crate::contained::Contained;
use crate::cuda::driver::{DevicePointer, Status};
use crate::interpose::Site;
use crate::streams::Stream;
use crate::streams::calls::follow;

/// `CUarrayMapInfo`, and the word that has its handle.
type ArrayMap = [u64; size_of::<CUarrayMapInfo>() / 8];
const HANDLE_AT: usize = offset_of!(CUarrayMapInfo, memHandle) / 8;

impl State {
    /// Each piece with a part in `range` stays from now on. The caller must have a pass.
    pub fn share(&mut self, range: Range<DevicePointer>) {
        for (_, number) in self.store.mappings(range) {
            self.store.change(number, |piece| piece.is_shared = true);
        }
    }
}

pub fn share(range: Range<DevicePointer>) {
    Swapping::get().map(|swapping| contain(|| swapping.lock().share(range)));
}

pub fn share_range(_: Site, address: DevicePointer, bytes: usize, real: &dyn Fn() -> Status) -> Status {
    let status = real();
    if status == Status::SUCCESS {
        share(address..address.saturating_add(bytes as u64));
    }
    status
}

/// A multicast `group` has a handle of the same type as a piece's, so one of our numbers may be given for it by mistake.
pub fn with_group(_: Site, group: u64, real: &dyn Fn(u64) -> Status) -> Status {
    if Store::is_number(group) && Swapping::get().is_some() { Status::INVALID_VALUE } else { real(group) }
}

pub fn bind_range(
    site: Site,
    address: DevicePointer,
    bytes: usize,
    group: u64,
    real: &dyn Fn(u64) -> Status,
) -> Status {
    share_range(site, address, bytes, &|| with_group(site, group, real))
}

pub fn bind_piece(site: Site, (group, number): (u64, u64), real: &dyn Fn((u64, u64)) -> Status) -> Status {
    with_group(site, group, &|group| with_piece(site, Use::Shares, number, &|handle| real((group, handle))))
}

/// The driver gets a copy of the list, with its own handles.
pub unsafe fn map_arrays(
    site: Site,
    count: u32,
    stream: Stream,
    maps: *const u8,
    real: &dyn Fn(*const u8) -> Status,
) -> Status {
    let translate = |swapping: &Swapping| {
        // SAFETY: the driver demands `count` of them there.
        let read = |index| unsafe { maps.cast::<ArrayMap>().add(index).read_unaligned() };
        let (mut copy, state) = ((0..count as usize).map(read).collect::<Vec<_>>(), swapping.lock());
        let mut numbers = Vec::new();
        for handle in copy.iter_mut().map(|map| &mut map[HANDLE_AT]).filter(|it| Store::is_number(**it)) {
            numbers.push(*handle);
            // The driver refuses to map no handle, and ignores that of an unmapping.
            *handle = state.store.get(*handle).and_then(|piece| piece.handle).unwrap_or(0);
        }
        (!numbers.is_empty()).then_some((copy, numbers))
    };
    let map = || {
        let swapping = Swapping::get().filter(|_| !maps.is_null());
        let Some(translated) = swapping.and_then(|it| Contained::new(|| translate(it))) else {
            return real(maps);
        };
        let status = real(translated.0.as_ptr().cast());
        translated.1.iter().for_each(|number| _ = with_piece(site, Use::Shares, *number, &|_| status));
        status
    };
    // SAFETY: the caller's promise.
    unsafe { follow(site, stream, &map) }
}
