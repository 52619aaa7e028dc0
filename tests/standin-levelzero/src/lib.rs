//! A Level Zero driver for the simulated devices. Intel's loader takes it from `ZE_ENABLE_ALT_DRIVERS`.
//!
//! Every queue and immediate list runs its commands in order. What the specification forbids, such as
//! destroying an object that the device still needs, is recorded as a violation.
//!
//! | `STANDIN_ZE_FLAWS` | Effect |
//! | --- | --- |
//! | `no-uuid` | devices have only a PCI address |
//! | `tiled` | Sysman's memory module belongs to a sub-device |
//! | `no-device-pools` | an event pool for particular devices is refused |
#![allow(non_snake_case, clippy::too_many_arguments, reason = "the names and signatures are Intel's")]

/// Defines functions, and lists them in `ENTRIES`. A row starts with the function's table and its index
/// there, or with `Extension` if it is only found by name.
macro_rules! entries {
    ($($table:ident $index:literal fn $name:ident($($params:tt)*) $body:block)*) => {
        $(unsafe extern "C" fn $name($($params)*) -> u32 {
            // No two functions share an address, even if they do the same.
            std::hint::black_box(stringify!($name));
            crate::tables::status_of(|| $body)
        })*
        pub const ENTRIES: &[crate::tables::Entry] = &[$(crate::tables::Entry {
            table: stringify!($table),
            index: $index,
            name: stringify!($name),
            function: $name as *const (),
        }),*];
    };
}

mod appends;
mod devices;
mod kernels;
mod memory;
mod objects;
mod queues;
mod signals;
mod tables;

fn has_flaw(flaw: &str) -> bool {
    std::env::var("STANDIN_ZE_FLAWS").is_ok_and(|flaws| flaws.split(',').any(|other| other == flaw))
}
