//! The exported functions.
#![allow(non_snake_case, reason = "the names are NVIDIA's")]

use standin_device::driver::wait_for;
use standin_device::engine::Point;
use standin_device::status::{Error, Out, Result, put, put_text};

/// Exports functions, and lists them in `ENTRIES` for `cuGetProcAddress`.
///
/// A row starts with the CUDA version that introduced it. One that takes a stream also names its per-thread
/// twin, and a function that turns the null stream into the default stream of the form that was called.
macro_rules! entries {
    ($($since:literal fn $name:ident $(, $twin:ident as $default:ident)? ($($params:tt)*) $body:block)*) => {
        $(entries!(@export $name $($twin $default)? ($($params)*) $body);)*
        pub const ENTRIES: &[super::Entry] = &[$(super::Entry {
            symbol: stringify!($name),
            since: $since,
            forms: &[$name as *const (), $($twin as *const ())?],
        }),*];
    };
    (@export $name:ident $twin:ident $default:ident $params:tt $body:block) => {
        entries!(@export $name $params {
            let $default = |stream| if stream == 0 { standin_device::driver::LEGACY } else { stream };
            $body
        });
        entries!(@export $twin $params {
            let $default = |stream| if stream == 0 { standin_device::driver::PER_THREAD } else { stream };
            $body
        });
    };
    (@export $name:ident ($($params:tt)*) $body:block) => {
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($params)*) -> u32 {
            // As in NVIDIA's library, no two functions share an address, even if they do the same.
            std::hint::black_box(stringify!($name));
            super::status_of(stringify!($name), || $body)
        }
    };
}

mod allocation;
mod bindings;
mod context;
mod far_copies;
mod launch;
mod lookup;
mod mappings;
mod memory;
mod pointers;
mod pools;
mod sharing;
mod stream;
mod timing;

struct Entry {
    symbol: &'static str,
    since: i32,
    /// The function, and then its per-thread twin if it has one.
    forms: &'static [*const ()],
}

/// Nothing is made for a null `out`.
fn make<T>(out: Out<T>, create: impl FnOnce() -> Result<T>) -> Result {
    out.ok_or(Error::InvalidValue)?.write(create()?);
    Ok(())
}

/// Waits, and then has pools give back what they may not keep.
fn synchronize(work: &[Point]) -> Result {
    wait_for(work)?;
    standin_device::pools::release_idle()
}

fn status_of(call: &str, body: impl FnOnce() -> Result) -> u32 {
    crate::failures::inject(call).and_then(|()| body()).map_or_else(|error| error as u32, |()| 0)
}
