//! A stand-in for `libamdhip64.so.6`, on the simulated devices of `standin-device`.
//!
//! Rust cannot give symbols versions. So each function is exported as `standin_NAME`, and the tests put a
//! library in front that has the names and versions of `exports.txt`. `over_cuda.c` is another stand-in,
//! which calls CUDA's driver.
//!
//! | Variable | Meaning |
//! | --- | --- |
//! | `STANDIN_HIP_FLAWS` | any of `text-uuid` (as AMD's are), `no-wait-value` and `sticky-error` (as in ROCm 7), with commas between |
//! | `HIP_VISIBLE_DEVICES` | indices, as for the real runtime |
#![allow(non_snake_case, reason = "the names are AMD's")]

/// Exports functions. One that takes a stream may name its per-thread twin, and names a function that turns
/// the null stream into the default stream of the form that was called.
macro_rules! entries {
    ($(fn $name:ident $(| $twin:ident)? ($($params:tt)*) $(as $named:ident)? $body:block)*) => {
        $(entries!(@forms $name [$($twin)?] [$($named)?] ($($params)*) $body);)*
    };
    (@forms $name:ident [] [] $params:tt $body:block) => {
        entries!(@export $name $params $body);
    };
    (@forms $name:ident [$($twin:ident)?] [$named:ident] $params:tt $body:block) => {
        entries!(@export $name $params {
            let $named = |stream| if stream == 0 { standin_device::driver::LEGACY } else { stream };
            $body
        });
        $(entries!(@export $twin $params {
            let $named = |stream| if stream == 0 { standin_device::driver::PER_THREAD } else { stream };
            $body
        });)?
    };
    (@export $name:ident ($($params:tt)*) $body:block) => {
        #[unsafe(export_name = concat!("standin_", stringify!($name)))]
        unsafe extern "C" fn $name($($params)*) -> u32 {
            crate::device::call(|| $body)
        }
    };
}

mod allocation;
mod device;
mod launch;
mod mappings;
mod memory;
mod pools;
mod stream;
