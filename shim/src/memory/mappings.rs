//! Memory that a program maps itself. It lives until its handle and all its mappings are gone.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex};

use sched_core::sync::lock;
use sched_core::{MemoryAccount, contain};

use super::blocks::{Block, free};

#[derive(Default)]
pub struct Mappings(Mutex<Inner>);

#[derive(Default)]
struct Inner {
    /// One for each reference that the program has to the handle.
    handles: HashMap<u64, Vec<Arc<Block>>>,
    /// By address, each with its length. Those of imported memory are not here.
    mapped: BTreeMap<u64, (u64, Arc<Block>)>,
}

impl Mappings {
    /// To be called inside `contain`.
    pub fn insert(&self, handle: u64, block: Block) {
        lock(&self.0).handles.insert(handle, vec![block.into()]);
    }

    /// To be called when the driver has mapped the handle's memory.
    pub fn note_map(&self, handle: u64, address: u64, length: u64) {
        contain(|| {
            let mut inner = lock(&self.0);
            let block = inner.handles.get(&handle)?.first()?.clone();
            inner.mapped.insert(address, (length, block))
        });
    }

    /// To be called when the driver has given one more reference to the handle of what is mapped at `address`.
    pub fn note_retain(&self, handle: u64, address: u64) {
        contain(|| {
            let mut inner = lock(&self.0);
            let (start, (length, block)) = inner.mapped.range(..=address).next_back()?;
            let block = (address - start < *length).then(|| block.clone())?;
            inner.handles.entry(handle).or_default().push(block);
            Some(())
        });
    }

    /// To be called inside `contain`, when the driver has ended all memory of the chosen accounts.
    pub fn end(&self, is_chosen: impl Fn(&MemoryAccount) -> bool) {
        let mut inner = lock(&self.0);
        inner.handles.retain(|_, references| !references.iter().any(|block| is_chosen(block.account)));
        inner.mapped.retain(|_, (_, block)| !is_chosen(block.account));
    }

    /// Makes a call that gives up one reference to a handle.
    pub fn release<S>(&self, handle: u64, real: &dyn Fn() -> S, has_released: impl FnOnce(&S) -> bool) -> S {
        let take = || {
            let mut inner = lock(&self.0);
            let references = inner.handles.get_mut(&handle)?;
            let mut block = references.pop()?;
            references.is_empty().then(|| inner.handles.remove(&handle));
            Arc::get_mut(&mut block).map(Block::leave);
            Some(block)
        };
        free(take, real, has_released, |mut block| {
            Arc::get_mut(&mut block).map(Block::stay);
            lock(&self.0).handles.entry(handle).or_default().push(block);
        })
    }

    /// Makes a call that ends all the mappings which begin in a range.
    pub fn unmap<S>(
        &self,
        address: u64,
        length: u64,
        real: &dyn Fn() -> S,
        has_unmapped: impl FnOnce(&S) -> bool,
    ) -> S {
        let take = || {
            let mut inner = lock(&self.0);
            let starts: Vec<_> = inner
                .mapped
                .range(address..address.saturating_add(length))
                .map(|(start, _)| *start)
                .collect();
            let mut taken: Vec<_> =
                starts.iter().filter_map(|start| inner.mapped.remove_entry(start)).collect();
            taken.iter_mut().filter_map(|(_, (_, block))| Arc::get_mut(block)).for_each(Block::leave);
            Some(taken)
        };
        free(take, real, has_unmapped, |mut taken| {
            taken.iter_mut().filter_map(|(_, (_, block))| Arc::get_mut(block)).for_each(Block::stay);
            lock(&self.0).mapped.extend(taken);
        })
    }
}
