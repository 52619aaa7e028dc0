//! The queues that a thread has used lately. A command on one of them takes no lock, and counts no reference.

use std::cell::RefCell;
use std::collections::HashMap;
use std::hash::{BuildHasherDefault, Hasher};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use sched_core::XQueue;
use sched_core::os::Inside;

use super::driver::Key;

/// Enough for a framework's pool of streams. An idle thread keeps this many alive after another has destroyed them.
const MOST_KEPT: usize = 64;

/// A registry's address and its epoch: while both stay the same, so does the meaning of a key.
pub type Version = (usize, u64);

struct Recent {
    version: Version,
    /// Tells this thread from the others. Zero until it first keeps a queue.
    thread: usize,
    /// The queue that was kept last, which is found without hashing.
    last: Option<(Key, Arc<XQueue>)>,
    earlier: HashMap<Key, Arc<XQueue>, BuildHasherDefault<KeyHasher>>,
}

thread_local! {
    static RECENT: RefCell<Recent> = const {
        let earlier = HashMap::with_hasher(BuildHasherDefault::new());
        RefCell::new(Recent { version: (0, 0), thread: 0, last: None, earlier })
    };
}

/// Hashes the words of a [`Key`]. The standard hasher would cost more than the rest of a launch.
#[derive(Default)]
struct KeyHasher(u64);

impl Hasher for KeyHasher {
    #[inline]
    fn write(&mut self, word: &[u8]) {
        self.0 ^= word.first_chunk().copied().map_or(0, u64::from_ne_bytes);
    }

    /// Handles are mostly aligned addresses, so the product's high bits are moved to where the map looks.
    #[inline]
    fn finish(&self) -> u64 {
        self.0.wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(24)
    }
}

/// The queue of `key`, and the thread's number.
#[inline(always)]
pub fn find(_: &Inside, version: Version, key: Key) -> Option<(&XQueue, usize)> {
    // SAFETY: a thread has one `Inside` at a time, which whatever changes `RECENT` needs for itself. So nothing
    // changes what is kept while that is borrowed, and the thread does not end.
    let recent = unsafe { &*RECENT.try_with(RefCell::as_ptr).ok()? };
    let queue = match &recent.last {
        _ if recent.version != version => return None,
        Some((last, queue)) if *last == key => queue,
        _ => recent.find_earlier(key.stream, key.context, key.thread)?,
    };
    Some((queue, recent.thread))
}

impl Recent {
    /// The key comes in parts, so that the caller can keep it in registers.
    #[inline(never)]
    fn find_earlier(&self, stream: usize, context: usize, thread: libc::pthread_t) -> Option<&Arc<XQueue>> {
        self.earlier.get(&Key { stream, context, thread })
    }

    fn clear(&mut self) {
        self.last = None;
        self.earlier.clear();
    }
}

/// Does nothing in a thread that is ending.
pub fn keep(_: &mut Inside, version: Version, key: Key, queue: &Arc<XQueue>) {
    static THREADS: AtomicUsize = AtomicUsize::new(1);
    let _ = RECENT.try_with(|recent| {
        let recent = &mut *recent.borrow_mut();
        if recent.thread == 0 {
            recent.thread = THREADS.fetch_add(1, Relaxed);
        }
        if recent.version != version || recent.earlier.len() >= MOST_KEPT {
            recent.clear();
            recent.version = version;
        }
        recent.earlier.extend(recent.last.replace((key, queue.clone())).filter(|(last, _)| *last != key));
    });
}

/// Lets go of this thread's queues, some of which are being destroyed. In a nested call it does nothing.
pub fn forget_all() {
    if let Some(_inside) = Inside::enter() {
        let _ = RECENT.try_with(|recent| recent.borrow_mut().clear());
    }
}

/// Runs `action` when this thread ends, before the destructors of thread-locals that it has used so far.
pub fn at_thread_end(action: impl Fn() + 'static) {
    struct OnDrop(Box<dyn Fn()>);
    impl Drop for OnDrop {
        fn drop(&mut self) {
            self.0();
        }
    }
    thread_local!(static ACTIONS: RefCell<Vec<OnDrop>> = const { RefCell::new(Vec::new()) });
    let _ = ACTIONS.try_with(|actions| actions.borrow_mut().push(OnDrop(Box::new(action))));
}
