//! The queues that a thread has used last. A command on one of them takes no lock, and counts no reference.

use std::cell::RefCell;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use sched_core::XQueue;
use sched_core::os::Inside;

use super::driver::Key;

const KEPT: usize = 4;

/// A registry's address and its epoch: while both stay the same, so does the meaning of a key.
pub type Version = (usize, u64);

struct Recent {
    version: Version,
    /// Tells this thread from the others.
    thread: usize,
    /// The last one kept comes first.
    queues: [Option<(Key, Arc<XQueue>)>; KEPT],
}

thread_local! {
    static RECENT: RefCell<Recent> =
        const { RefCell::new(Recent { version: (0, 0), thread: 0, queues: [const { None }; KEPT] }) };
}

/// The queue of `key`, and the thread's number.
#[inline(always)]
pub fn find(_: &Inside, version: Version, key: Key) -> Option<(&XQueue, usize)> {
    // SAFETY: a thread has one `Inside` at a time, which `keep` needs for itself. So nothing changes what is
    // kept while that is borrowed, and the thread does not end.
    let recent = unsafe { &*RECENT.try_with(RefCell::as_ptr).ok()? };
    let (_, queue) = recent.queues.iter().flatten().find(|(known, _)| *known == key)?;
    (recent.version == version).then_some((queue, recent.thread))
}

/// Does nothing in a thread that is ending.
pub fn keep(_: &mut Inside, version: Version, key: Key, queue: &Arc<XQueue>) {
    static THREADS: AtomicUsize = AtomicUsize::new(1);
    let _ = RECENT.try_with(|recent| {
        let mut recent = recent.borrow_mut();
        if recent.version != version {
            let thread = if recent.thread == 0 { THREADS.fetch_add(1, Relaxed) } else { recent.thread };
            *recent = Recent { version, thread, queues: Default::default() };
        }
        if !recent.queues.iter().flatten().any(|(known, _)| *known == key) {
            recent.queues.rotate_right(1);
            recent.queues[0] = Some((key, queue.clone()));
        }
    });
}

/// Runs `errand` when this thread ends, before the destructors of thread-locals that it has used so far.
pub fn at_thread_end(errand: impl Fn() + 'static) {
    struct Errand(Box<dyn Fn()>);
    impl Drop for Errand {
        fn drop(&mut self) {
            self.0();
        }
    }
    thread_local!(static ERRANDS: RefCell<Vec<Errand>> = const { RefCell::new(Vec::new()) });
    let _ = ERRANDS.try_with(|errands| errands.borrow_mut().push(Errand(Box::new(errand))));
}
