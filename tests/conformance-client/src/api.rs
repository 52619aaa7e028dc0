//! Finds a vendor's functions with `dlopen` and `dlsym`, and wraps them as safe functions on integers.
//!
//! Every address that the program gives them is of memory that it never frees, or that outlives the call.

use std::ffi::{CStr, CString, c_void};

use anyhow::{Result, ensure};

pub type Handle = usize;
pub type Address = usize;

/// What a function returned. Zero is success in every API.
#[must_use]
pub struct Status {
    pub call: &'static str,
    pub code: i32,
}

impl Status {
    pub fn ok(self) -> Result<()> {
        ensure!(self.code == 0, "{} returned {}", self.call, self.code);
        Ok(())
    }
}

/// The value that `call` writes to its out-parameter.
pub fn output<T: Default>(call: impl FnOnce(&mut T) -> Status) -> Result<T> {
    let mut value = T::default();
    call(&mut value).ok().map(|()| value)
}

pub fn address<T: ?Sized>(value: &T) -> Address {
    std::ptr::from_ref(value).cast::<u8>() as Address
}

/// `name` in `library`, or anywhere in the process if that is empty.
pub fn function(library: &CStr, name: &str) -> Result<*mut c_void> {
    // SAFETY: both names are C strings, and the library is never closed.
    let found = unsafe {
        let handle = libc::dlopen(library.as_ptr(), libc::RTLD_NOW);
        ensure!(!handle.is_null(), "{:?}", CStr::from_ptr(libc::dlerror()));
        libc::dlsym(handle, CString::new(name)?.as_ptr())
    };
    ensure!(!found.is_null(), "{library:?} has no {name}");
    Ok(found)
}

/// Declares a struct with `load()`, and a method for each row. One with no return type gives a [`Status`].
macro_rules! api {
    ($api:ident in $library:literal: $(fn $name:ident($($param:ident: $type:ty),*) $(-> $result:ty)?;)*) => {
        struct $api {
            $($name: *mut std::ffi::c_void,)*
        }

        impl $api {
            fn load() -> anyhow::Result<Self> {
                Ok(Self { $($name: crate::api::function($library, stringify!($name))?,)* })
            }

            $(api!(@method $name($($param: $type),*) $($result)?);)*
        }
    };
    (@method $name:ident($($param:ident: $type:ty),*)) => {
        fn $name(&self, $($param: $type),*) -> crate::api::Status {
            crate::api::Status { call: stringify!($name), code: api!(@call self.$name, ($($param: $type),*) i32) }
        }
    };
    (@method $name:ident($($param:ident: $type:ty),*) $result:ty) => {
        fn $name(&self, $($param: $type),*) -> $result {
            api!(@call self.$name, ($($param: $type),*) $result)
        }
    };
    (@call $function:expr, ($($param:ident: $type:ty),*) $result:ty) => {{
        let function = $function;
        // SAFETY: the row has the function's signature. For the arguments, see the top of this file.
        unsafe {
            type Found = *mut std::ffi::c_void;
            std::mem::transmute::<Found, unsafe extern "C" fn($($type),*) -> $result>(function)($($param),*)
        }
    }};
}
