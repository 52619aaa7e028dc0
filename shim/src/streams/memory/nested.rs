//! One API may run on another, as HIP may on CUDA. The outer one then counts and limits memory, and must get the device's
//! real figures from the inner one.

use std::cell::Cell;

thread_local!(static IS_NESTED: Cell<bool> = const { Cell::new(false) });

/// Whether this thread is within [`nesting`].
pub fn is_nested() -> bool {
    IS_NESTED.get()
}

/// Runs calls to a driver. What that allocates or asks through other hooks meanwhile is passed on untouched.
pub(super) fn nesting<T>(calls: impl FnOnce() -> T) -> T {
    struct Before(bool);
    impl Drop for Before {
        fn drop(&mut self) {
            IS_NESTED.set(self.0);
        }
    }
    let _before = Before(IS_NESTED.replace(true));
    calls()
}
