//! The queues that a thread has used last. A command on one of them takes no lock, and counts no reference.

use std::cell::RefCell;
use std::sync::Arc;

use sched_core::XQueue;

use super::registry::Key;

const KEPT: usize = 4;

/// A registry's address and its epoch: while both stay the same, so does the meaning of a key.
pub type Era = (usize, u64);

struct Recent {
    era: Era,
    /// The last one found comes first.
    queues: [Option<(Key, Arc<XQueue>)>; KEPT],
}

thread_local! {
    static RECENT: RefCell<Recent> = const { RefCell::new(Recent { era: (0, 0), queues: [const { None }; KEPT] }) };
}

/// Lends `work` the queue of `key`, for which `find` is asked if need be.
#[inline(always)]
pub fn with<T>(
    era: Era,
    key: Key,
    find: impl Fn() -> Option<Arc<XQueue>>,
    work: impl Fn(Option<&XQueue>) -> T,
) -> T {
    let known = RECENT.try_with(|recent| {
        let recent = recent.try_borrow().ok().filter(|recent| recent.era == era)?;
        let (_, queue) = recent.queues.iter().flatten().find(|(known, _)| *known == key)?;
        Some(work(Some(queue)))
    });
    known.ok().flatten().unwrap_or_else(|| find_and_keep(era, key, &find, &work))
}

/// Nothing is kept by a thread that is ending, or that is lending a queue already.
#[cold]
#[inline(never)]
fn find_and_keep<T>(
    era: Era,
    key: Key,
    find: &dyn Fn() -> Option<Arc<XQueue>>,
    work: &dyn Fn(Option<&XQueue>) -> T,
) -> T {
    let queue = find();
    let _ = RECENT.try_with(|recent| {
        let (mut recent, queue) = recent.try_borrow_mut().ok().zip(queue.clone())?;
        if recent.era != era {
            *recent = Recent { era, queues: Default::default() };
        }
        recent.queues.rotate_right(1);
        recent.queues[0].replace((key, queue))
    });
    work(queue.as_deref())
}
