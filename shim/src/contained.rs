//! What a hook keeps across the program's real call.

use std::ops::Deref;

use sched_core::contain;

/// A value of ours that is dropped inside [`contain`], since that may free memory, lock or enter a driver.
pub struct Contained<T>(Option<T>);

impl<T> Contained<T> {
    /// What `make` gives, which runs inside `contain` too.
    #[inline]
    pub fn new(make: impl FnOnce() -> Option<T>) -> Option<Self> {
        contain(make)?.map(|value| Self(Some(value)))
    }

    /// Gives the value to `last`, inside `contain`.
    #[inline]
    pub fn finish(mut self, last: impl FnOnce(T)) {
        contain(|| self.0.take().map(last));
    }
}

impl<T> Deref for Contained<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.0.as_ref().expect("only the end takes the value")
    }
}

impl<T> Drop for Contained<T> {
    #[inline]
    fn drop(&mut self) {
        if self.0.is_some() {
            contain(|| drop(self.0.take()));
        }
    }
}
