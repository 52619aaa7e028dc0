//! A vendor's library. A missing file, function or error code is an answer here, never a panic.

use std::ffi::{CStr, c_char, c_uint, c_void};

use anyhow::{Context, Result, bail};
use libloading::Symbol;

use crate::doctor::protocol::Fault;
use crate::text;

pub type Handle = *mut c_void;

/// It is never unloaded.
#[derive(Clone, Copy)]
pub struct Library {
    loaded: &'static libloading::Library,
    /// The vendor's name for a status.
    name_status: fn(Self, c_uint) -> Option<String>,
}

/// Calls a function with the types that the vendor's header gives its parameters. The result is a `Result` of
/// its status, or else of the answer that is named.
macro_rules! call {
    ($library:expr, $name:ident $($rest:tt)*) => {
        call!($library, [stringify!($name)] $($rest)*)
    };
    ($library:expr, [$name:expr] ($($argument:expr => $type:ty),*) -> $answer:ty) => {
        $library.function::<unsafe extern "C" fn($($type),*) -> $answer>($name).map(|function| function($($argument),*))
    };
    ($library:expr, [$name:expr] $arguments:tt) => {
        call!($library, [$name] $arguments -> std::ffi::c_uint).and_then(|status| $library.check($name, status))
    };
}

impl Library {
    /// `None` if there is no such file.
    pub fn load(file: &str, name_status: fn(Self, c_uint) -> Option<String>) -> Result<Option<Self>> {
        // SAFETY: this is how programs load a driver, and it is never unloaded.
        match unsafe { libloading::Library::new(file) }.map_err(anyhow::Error::from) {
            Ok(loaded) => Ok(Some(Self { loaded: Box::leak(Box::new(loaded)), name_status })),
            // The loader's message starts with the name of the file that it could not find.
            Err(error) if error.root_cause().to_string().starts_with(&format!("{file}: ")) => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// # Safety
    /// `T` must be the function's type.
    pub unsafe fn function<T>(self, name: &'static str) -> Result<Symbol<'static, T>> {
        // SAFETY: the caller's promise.
        unsafe { self.loaded.get(name) }.with_context(|| Fault::new(format!("the driver has no {name}"), ""))
    }

    pub fn check(self, function: &'static str, status: c_uint) -> Result<()> {
        if status != 0 {
            let name = (self.name_status)(self, status).unwrap_or_else(|| "error".into());
            let text = format!("{function} failed with {name} {status}");
            bail!(Fault { text, gist: Some(format!("{function} returned {status}")) });
        }
        Ok(())
    }
}

/// What `call` writes to the place that it is given, if it succeeds.
pub fn output<T: Default>(call: impl FnOnce(&mut T) -> Result<()>) -> Option<T> {
    let mut value = T::default();
    call(&mut value).ok().map(|()| value)
}

/// # Safety
/// `first` must be null or a C string.
pub unsafe fn text_at(first: *const c_char) -> Option<String> {
    // SAFETY: the caller's promise.
    (!first.is_null()).then(|| text::safe(unsafe { CStr::from_ptr(first) }.to_bytes()))
}

pub fn text_in(buffer: &[u8]) -> Option<String> {
    CStr::from_bytes_until_nul(buffer).ok().map(|found| text::safe(found.to_bytes()))
}
