//! The program's allocations, by their addresses or handles.

use std::collections::BTreeMap;
use std::sync::Mutex;

use sched_core::sync::lock;
use sched_core::{Claim, Counted, MemoryAccount, contain};

use crate::contained::Contained;

/// Memory that counts until this is dropped.
pub struct Block {
    pub account: &'static MemoryAccount,
    counted: Counted,
    bytes: u64,
    /// Stands for the bytes while the driver frees them.
    leaving: Option<Claim>,
}

impl Block {
    pub fn new(account: &'static MemoryAccount, counted: Counted, bytes: u64, claim: Option<Claim>) -> Self {
        match claim {
            Some(claim) => claim.settle(counted, bytes),
            None => account.add(counted, bytes),
        }
        Self { account, counted, bytes, leaving: None }
    }

    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    /// For memory that the driver grows and shrinks by itself.
    pub fn resize(&mut self, bytes: u64) {
        match std::mem::replace(&mut self.bytes, bytes) {
            before if before < bytes => self.account.add(self.counted, bytes - before),
            before if before > bytes => drop(self.account.release(self.counted, before - bytes)),
            _ => {}
        }
    }

    /// To be called before the driver frees it.
    pub fn leave(&mut self) {
        self.leaving = Some(self.account.release(self.counted, self.bytes));
    }

    /// To be called if the driver has not.
    pub fn stay(&mut self) {
        self.leaving.take().into_iter().for_each(|claim| claim.settle(self.counted, self.bytes));
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        if self.leaving.is_none() {
            self.resize(0);
        }
    }
}

/// Makes a call that frees what `take` finds, and gives that to `put_back` if the call fails. It is taken first, since
/// another thread may get the same address before the call has returned.
pub fn free<T, S>(
    take: impl FnOnce() -> Option<T>,
    real: &dyn Fn() -> S,
    has_freed: impl FnOnce(&S) -> bool,
    put_back: impl FnOnce(T),
) -> S {
    let Some(taken) = Contained::new(take) else { return real() };
    let answer = real();
    taken.finish(|taken| _ = (!has_freed(&answer)).then(|| put_back(taken)));
    answer
}

/// Each block has an *owner*, such as a context, with which it ends.
pub struct Blocks<K>(Mutex<Inner<K>>);

struct Inner<K> {
    /// A hash table would stall one allocation for as long as it takes to grow.
    all: BTreeMap<K, Entry>,
    /// How many there have been.
    count: u64,
}

struct Entry {
    block: Block,
    owner: usize,
    number: u64,
}

impl<K> Default for Blocks<K> {
    fn default() -> Self {
        Self(Mutex::new(Inner { all: BTreeMap::new(), count: 0 }))
    }
}

impl<K: Copy + Ord> Blocks<K> {
    /// To be called inside `contain`. A block that had the same key has been freed unseen.
    pub fn insert(&self, key: K, owner: usize, block: Block) {
        let mut inner = lock(&self.0);
        inner.count += 1;
        let entry = Entry { block, owner, number: inner.count };
        inner.all.insert(key, entry);
    }

    /// Makes a call that frees the block with this key, if there is one.
    pub fn free<S>(&self, key: K, real: &dyn Fn() -> S, has_freed: impl FnOnce(&S) -> bool) -> S {
        let take = || {
            let mut entry = lock(&self.0).all.remove(&key)?;
            entry.block.leave();
            Some(entry)
        };
        free(take, real, has_freed, |mut entry| {
            entry.block.stay();
            lock(&self.0).all.entry(key).or_insert(entry);
        })
    }

    /// Makes a call that may end owners. If it `has_ended` them, the blocks go for which `is_theirs` accepts the owner
    /// and the account.
    pub fn end<S>(
        &self,
        real: &dyn Fn() -> S,
        has_ended: impl FnOnce(&S) -> bool,
        is_theirs: impl Fn(usize, &MemoryAccount) -> bool,
    ) -> S {
        // A new owner may have the same handle before the call has returned.
        let count = contain(|| lock(&self.0).count).unwrap_or(0);
        let answer = real();
        let stays = |entry: &Entry| entry.number > count || !is_theirs(entry.owner, entry.block.account);
        contain(|| has_ended(&answer).then(|| lock(&self.0).all.retain(|_, entry| stays(entry))));
        answer
    }
}
