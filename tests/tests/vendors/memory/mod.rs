//! Accounts of memory, the limit and reserves, on the stand-ins. Their books say what a program really holds.

/// A [`stage::Stage`] for the vendor's own stand-in, or else the end of the test.
macro_rules! stage {
    ($vendor:expr) => {
        crate::memory::stage::Stage::new($vendor, &header!($vendor), $vendor.api)
    };
}

mod accounts;
mod limits;
mod stage;

const MIB: usize = 1 << 20;
