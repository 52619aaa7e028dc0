//! All of a process's pieces, by their numbers, their addresses and what can be done with them.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use sched_core::model::Stock;

use super::host::Buffer;
use super::piece::{Mapping, Piece, Place};
use crate::cuda::driver::{Device, DevicePointer, Driver, Status};

/// The program knows a piece by its number, which outlasts the driver's handle. No handle of the driver's begins so.
const TAG: u64 = 0xf5cd << 48;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Class {
    /// It can move, and has a buffer for that.
    Warm,
    Cold,
    Away,
    /// It is away, and a call of the driver has failed to free its memory.
    Lingering,
    Shared,
}

impl Class {
    fn of(piece: &Piece) -> Self {
        match piece.place {
            Place::Away if piece.handle.is_some() => Self::Lingering,
            Place::Away => Self::Away,
            _ if piece.is_shared => Self::Shared,
            _ if piece.buffer.is_some() => Self::Warm,
            _ => Self::Cold,
        }
    }
}

#[derive(Default)]
pub struct Store {
    pieces: BTreeMap<u64, Piece>,
    count: u64,
    /// Each piece's device, class, size and number.
    sorted: BTreeSet<(Device, Class, usize, u64)>,
    /// By address, each with its length and its piece.
    mapped: BTreeMap<DevicePointer, (usize, u64)>,
    stocks: BTreeMap<Device, Stock>,
    /// Those of pieces that have gone or are shared. Unpinning waits for all work, so the mover does that.
    pub orphans: Vec<Buffer>,
}

impl Store {
    /// Whether a handle is, or has been, the number of a piece.
    pub fn is_number(handle: u64) -> bool {
        handle >> 48 == TAG >> 48
    }

    pub fn get(&self, number: u64) -> Option<&Piece> {
        self.pieces.get(&number)
    }

    pub fn stock(&self, device: Device) -> Stock {
        self.stocks.get(&device).copied().unwrap_or_default()
    }

    pub fn devices(&self) -> impl Iterator<Item = Device> {
        self.stocks.keys().copied()
    }

    /// The sizes and numbers of a device's pieces, the smallest first.
    pub fn all(&self, device: Device, class: Class) -> impl DoubleEndedIterator<Item = (usize, u64)> {
        self.sorted
            .range((device, class, 0, 0)..=(device, class, usize::MAX, u64::MAX))
            .map(|it| (it.2, it.3))
    }

    /// The start and the piece of each mapping that has a part in `range`.
    pub fn mappings(&self, range: Range<DevicePointer>) -> Vec<(Range<DevicePointer>, u64)> {
        let first = self.mapped.range(..range.start).next_back();
        let all = first.into_iter().chain(self.mapped.range(range.clone()));
        all.map(|(start, (bytes, number))| (*start..start + *bytes as u64, *number))
            .filter(|it| it.0.end > range.start)
            .collect()
    }

    /// Returns its number.
    pub fn insert(&mut self, piece: Piece) -> u64 {
        self.count += 1;
        let number = TAG | self.count;
        piece
            .mappings
            .iter()
            .for_each(|mapping| _ = self.mapped.insert(mapping.address, (mapping.bytes, number)));
        self.pieces.insert(number, piece);
        self.count_in(number, true);
        number
    }

    /// The one way to change a piece, but for its list of mappings.
    pub fn change<T>(&mut self, number: u64, change: impl FnOnce(&mut Piece) -> T) -> Option<T> {
        self.count_in(number, false)?;
        let piece = self.pieces.get_mut(&number)?;
        let result = change(piece);
        self.orphans.extend(piece.buffer.take_if(|_| piece.is_shared));
        self.count_in(number, true).map(|()| result)
    }

    /// Adds a piece to the sums and publishes them, or takes it out.
    fn count_in(&mut self, number: u64, is_added: bool) -> Option<()> {
        let piece = self.pieces.get(&number)?;
        let (device, class) = (piece.properties.device, Class::of(piece));
        let (key, stock) = ((device, class, piece.bytes, number), self.stocks.entry(device).or_default());
        let sums = [
            (&mut stock.movable, matches!(class, Class::Warm | Class::Cold)),
            (&mut stock.away, matches!(class, Class::Away | Class::Lingering)),
            (&mut stock.spare, class == Class::Warm),
        ];
        for (sum, _) in sums.into_iter().filter(|it| it.1) {
            *sum = if is_added { *sum + piece.bytes as u64 } else { *sum - piece.bytes as u64 };
        }
        if is_added {
            self.sorted.insert(key);
            piece.account.set_stock(*stock);
        } else {
            self.sorted.remove(&key);
        }
        Some(())
    }

    /// To be called when the driver has mapped the piece.
    pub fn note_map(&mut self, number: u64, mapping: Mapping) {
        if let Some(piece) = self.pieces.get_mut(&number) {
            self.mapped.insert(mapping.address, (mapping.bytes, number));
            piece.mappings.push(mapping);
        }
    }

    /// Ends all mappings in a range, whether they are ours or not. No work may be using them.
    pub fn unmap(&mut self, driver: &Driver, range: Range<DevicePointer>) -> Result<(), Status> {
        let ours = self.mappings(range.clone());
        if ours.iter().any(|(its, _)| its.start < range.start || its.end > range.end) {
            return Err(Status::INVALID_VALUE);
        }
        // SAFETY: the caller's promise.
        let end =
            |its: Range<_>| unsafe { driver.cuMemUnmap(its.start, (its.end - its.start) as usize) }.result();
        let is_present = |store: &Self, (its, number): &(Range<_>, u64)| {
            store.pieces[number]
                .mappings
                .iter()
                .any(|mapping| mapping.address == its.start && mapping.is_present)
        };
        let has_all = ours.iter().all(|it| is_present(self, it));
        if has_all {
            end(range)?;
        } else {
            // What lies between ours comes first, since the driver may refuse that.
            let starts = std::iter::once(range.start).chain(ours.iter().map(|it| it.0.end));
            let gaps = starts.zip(ours.iter().map(|it| it.0.start).chain([range.end]));
            gaps.filter(|(from, to)| from < to).try_for_each(|(from, to)| end(from..to))?;
        }
        for mapping in ours {
            if !has_all && is_present(self, &mapping) {
                end(mapping.0.clone())?;
            }
            let (its, number) = mapping;
            self.mapped.remove(&its.start);
            self.pieces.entry(number).and_modify(|piece| piece.mappings.retain(|it| it.address != its.start));
            self.drop_if_abandoned(driver, number);
        }
        Ok(())
    }

    pub fn drop_if_abandoned(&mut self, driver: &Driver, number: u64) {
        if self.get(number).is_some_and(Piece::is_abandoned) {
            self.count_in(number, false);
            let Some(mut piece) = self.pieces.remove(&number) else { return };
            // The driver fails to free only after an error that has ended all its work.
            _ = piece.take_down(driver);
            piece.account.set_stock(self.stock(piece.properties.device));
            self.orphans.extend(piece.buffer.take());
        }
    }

    /// Gives `change` every buffer.
    pub fn change_buffers(&mut self, change: impl FnMut(&mut Buffer)) {
        self.pieces
            .values_mut()
            .filter_map(|piece| piece.buffer.as_mut())
            .chain(&mut self.orphans)
            .for_each(change);
    }
}
