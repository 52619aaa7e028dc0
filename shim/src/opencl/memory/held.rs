//! The program's memory objects and addresses, for as long as the driver has them.
//!
//! The driver frees an object some time after the program has let go of it, on any thread, and tells us by a callback. That
//! carries only a number, so in the child of a `fork` it finds nothing of the parent's.

use std::collections::BTreeMap;
use std::ffi::c_void;
use std::sync::{Mutex, MutexGuard};

use opencl3::event::CL_COMPLETE;
use sched_core::contain;
use sched_core::os::PerProcess;
use sched_core::sync::lock;

use crate::memory::{self, Block};
use crate::opencl::driver::{Driver, Handle, Status};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Key {
    Object(Handle),
    Address(usize),
}

struct Entry {
    /// One for each device that may get a copy.
    blocks: Vec<Block>,
    context: Handle,
    /// It tells the entry from an earlier one with the same key.
    number: usize,
    /// How many the program has. With none, the driver is about to free it.
    references: u64,
    /// Whether the driver will tell us of that.
    is_watched: bool,
}

/// Entries are dropped under its lock, so one that is not here no longer counts.
#[derive(Default)]
struct Held {
    all: BTreeMap<Key, Entry>,
    /// How many there have been.
    count: usize,
    /// The contexts that have had addresses.
    contexts: Vec<Handle>,
}

fn held() -> MutexGuard<'static, Held> {
    static HELD: PerProcess<Mutex<Held>> = PerProcess::new();
    lock(HELD.get_or_init(Mutex::default))
}

impl Held {
    fn insert(&mut self, key: Key, context: Handle, blocks: Vec<Block>) -> usize {
        self.count += 1;
        self.all.insert(key, Entry { blocks, context, number: self.count, references: 1, is_watched: true });
        self.count
    }

    fn remove(&mut self, key: Key, number: usize) {
        if let Some(other) = self.all.remove(&key).filter(|entry| entry.number != number) {
            self.all.insert(key, other);
        }
    }
}

/// Unless we `may_watch` it, it counts until the program's last release.
///
/// # Safety
/// The driver must just have made `object`.
pub unsafe fn add_object(
    driver: &Driver,
    context: Handle,
    object: Handle,
    blocks: Vec<Block>,
    may_watch: bool,
) {
    extern "C" fn ended(object: Handle, number: usize) {
        contain(|| held().remove(Key::Object(object), number));
    }
    let number = held().insert(Key::Object(object), context, blocks);
    // SAFETY: the caller's promise, and the callback may run on any thread at any time.
    let watch = || unsafe { driver.clSetMemObjectDestructorCallback(object, ended, number as Handle) };
    if !may_watch || watch() != Status::SUCCESS {
        held().all.entry(Key::Object(object)).and_modify(|entry| entry.is_watched = false);
    }
}

pub fn note_retain(object: Handle) {
    held().all.entry(Key::Object(object)).and_modify(|entry| entry.references += 1);
}

/// To be called before the driver.
pub fn note_release(object: Handle) {
    let (mut held, key) = (held(), Key::Object(object));
    let Some(entry) = held.all.get_mut(&key) else { return };
    entry.references = entry.references.saturating_sub(1);
    if entry.references == 0 && !entry.is_watched {
        held.all.remove(&key);
    }
}

/// Whether the program has let go of something that still counts.
pub fn is_any_leaving() -> bool {
    held().all.values().any(|entry| entry.references == 0)
}

/// # Safety
/// The driver must just have made `address` in `context`.
pub unsafe fn add_address(
    driver: &Driver,
    context: Handle,
    address: usize,
    blocks: Vec<Block>,
    has_context_callbacks: impl FnOnce() -> bool,
) {
    extern "C" fn ended(context: Handle, _: usize) {
        contain(|| end_context(context));
    }
    let mut held = held();
    held.insert(Key::Address(address), context, blocks);
    if !held.contexts.contains(&context) {
        held.contexts.push(context);
        drop(held);
        // SAFETY: the caller's promise, and the callback may run on any thread at any time.
        has_context_callbacks().then(|| unsafe { driver.clSetContextDestructorCallback(context, ended, 0) });
    }
}

pub fn has_address(address: usize) -> bool {
    held().all.contains_key(&Key::Address(address))
}

/// Its addresses end with it. Its objects have ended before.
pub fn end_context(context: Handle) {
    let mut held = held();
    if let Some(index) = held.contexts.iter().position(|it| *it == context) {
        held.contexts.swap_remove(index);
        held.all.retain(|_, entry| entry.context != context);
    }
}

/// Makes a call that frees an address.
pub fn free<S>(
    context: Handle,
    address: usize,
    real: &dyn Fn() -> S,
    has_freed: impl FnOnce(&S) -> bool,
) -> S {
    let key = Key::Address(address);
    let take = || {
        let mut held = held();
        held.all.get(&key).filter(|entry| entry.context == context)?;
        let mut entry = held.all.remove(&key)?;
        entry.blocks.iter_mut().for_each(Block::leave);
        Some(entry)
    };
    memory::free(take, real, has_freed, |mut entry| {
        entry.blocks.iter_mut().for_each(Block::stay);
        held().all.entry(key).or_insert(entry);
    })
}

/// Addresses that a command is to free.
pub struct Doomed {
    /// Each with its entry's number.
    keys: Vec<(Key, usize)>,
    /// Whether it leaves that to a function of the program's, whose calls have their own hooks.
    is_left_to_program: bool,
}

impl Doomed {
    /// To be called before the driver has the command, after which another allocation may have the same address.
    pub fn find(addresses: &[usize], is_left_to_program: bool) -> Option<Self> {
        let (held, keys) = (held(), addresses.iter().map(|address| Key::Address(*address)));
        let found: Vec<_> = keys.filter_map(|key| Some((key, held.all.get(&key)?.number))).collect();
        (!found.is_empty()).then_some(Self { keys: found, is_left_to_program })
    }

    fn set_references(&self, references: u64) {
        let mut held = held();
        for (key, number) in &self.keys {
            let entry = held.all.get_mut(key).filter(|entry| entry.number == *number);
            entry.into_iter().for_each(|entry| entry.references = references);
        }
    }

    /// They count until the command has run. If it fails, they are still the program's.
    ///
    /// # Safety
    /// `event` must be the command's, and alive.
    pub unsafe fn await_command(self, driver: &Driver, event: Handle) {
        extern "C" fn ended(_: Handle, state: i32, doomed: *const c_void) {
            contain(|| {
                // SAFETY: this is the box given below, and a callback is called once.
                let doomed = unsafe { Box::from_raw(doomed.cast::<Doomed>().cast_mut()) };
                match state {
                    CL_COMPLETE if !doomed.is_left_to_program => {
                        doomed.keys.iter().for_each(|(key, number)| held().remove(*key, *number))
                    }
                    _ => doomed.set_references(1),
                }
            });
        }
        self.set_references(0);
        let doomed = Box::into_raw(Box::new(self)).cast();
        // SAFETY: the caller's promise, and the callback may run on any thread at any time.
        if unsafe { driver.clSetEventCallback(event, CL_COMPLETE, ended, doomed) } != Status::SUCCESS {
            ended(event, CL_COMPLETE, doomed);
        }
    }
}
