//! State that the child of a `fork` must not inherit.

use std::marker::PhantomData;
use std::ptr::null_mut;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32};

static FORKS: AtomicU32 = AtomicU32::new(0);

/// A number that changes in the child of a `fork`, once any [`PerProcess`] has a value.
#[inline]
pub fn generation() -> u32 {
    FORKS.load(Relaxed)
}

/// A lazy static that starts empty again in the child of a `fork`. The parent's value is abandoned
/// there, never dropped: its locks may be held by threads that the child does not have.
pub struct PerProcess<T>(AtomicPtr<(u32, OnceLock<T>)>, PhantomData<OnceLock<T>>);

impl<T: 'static> PerProcess<T> {
    #[allow(clippy::new_without_default, reason = "only used in statics")]
    pub const fn new() -> Self {
        Self(AtomicPtr::new(null_mut()), PhantomData)
    }

    #[inline]
    fn current(entry: *mut (u32, OnceLock<T>)) -> Option<&'static OnceLock<T>> {
        // SAFETY: a published entry is null or comes from `Box::into_raw`, and is never freed.
        let (born, cell) = unsafe { entry.as_ref() }?;
        (*born == generation()).then_some(cell)
    }

    #[inline]
    pub fn get(&self) -> Option<&'static T> {
        Self::current(self.0.load(Acquire))?.get()
    }

    #[inline]
    pub fn get_or_init(&self, init: impl FnOnce() -> T) -> &'static T {
        self.get().unwrap_or_else(|| self.cell().get_or_init(init))
    }

    #[cold]
    fn cell(&self) -> &'static OnceLock<T> {
        count_forks();
        loop {
            let old = self.0.load(Acquire);
            if let Some(cell) = Self::current(old) {
                return cell;
            }
            // The loser of a race leaks one empty cell.
            let new = Box::into_raw(Box::new((generation(), OnceLock::new())));
            let _ = self.0.compare_exchange(old, new, AcqRel, Acquire);
        }
    }
}

fn count_forks() {
    static COUNTING: AtomicBool = AtomicBool::new(false);
    extern "C" fn in_child() {
        FORKS.fetch_add(1, Relaxed);
    }
    if !COUNTING.swap(true, Relaxed) {
        // SAFETY: the handler only touches an atomic, which is allowed between fork and exec.
        unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
    }
}
