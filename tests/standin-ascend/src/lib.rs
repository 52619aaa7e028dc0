//! A stand-in for `libascendcl.so`, on the simulated devices of `standin-device`. `opapi.c` is the library of
//! operators on top of it.
//!
//! Unlike CUDA's, the default stream is ordered with no other, and a stream takes work only while its own
//! context is current.
//!
//! | Variable | Meaning |
//! | --- | --- |
//! | `STANDIN_ASCEND_FLAWS` | `no-uuid`: devices have none, as with older releases |
//! | `ASCEND_RT_VISIBLE_DEVICES` | indices, as for the real runtime |
#![allow(non_snake_case, reason = "the names are Huawei's")]

macro_rules! entries {
    ($(fn $name:ident($($params:tt)*) $body:block)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($params)*) -> i32 {
            // No two functions share an address, even if they do the same.
            std::hint::black_box(stringify!($name));
            crate::status::call(|| $body.map_err(Into::into))
        }
    )*};
}

mod device;
mod launch;
mod memory;
mod status;
mod stream;
