//! Telling a program's call from one that the driver makes within it.

use std::cell::Cell;
use std::marker::PhantomData;

/// Marks this thread as being in a scheduled call. What the driver or another interposer submits
/// from within that call is part of the same command.
pub struct Inside(PhantomData<*const ()>);

thread_local!(static INSIDE: Cell<bool> = const { Cell::new(false) });

impl Inside {
    /// `None` in a nested call.
    ///
    /// Neither this nor `drop` is `#[inline]`. Link-time optimisation inlines them anyway, and only then does one call
    /// of `__tls_get_addr` find both this thread-local and the caller's.
    pub fn enter() -> Option<Self> {
        (!INSIDE.replace(true)).then(|| Self(PhantomData))
    }
}

impl Drop for Inside {
    fn drop(&mut self) {
        INSIDE.set(false);
    }
}
