//! The macros that turn tables of functions into code.

/// Writes a back end's exports, and `SYMBOLS`, their list.
///
/// A row names a function of `calls` and its inputs, then one function of the driver or two twins. The
/// former is also given the [`Site`] first, and the real call last. That call takes new values for the
/// parameters listed after `changing`, and passes the others on untouched.
///
/// A table may begin with `guarded by MODULE;`. Each hook then keeps, for the whole call, what one function of that module
/// gives: `fenced`, or the one that its row's attribute names.
macro_rules! hooks {
    (guarded by $guards:ident; $($rows:tt)*) => {
        hooks!(@rows [$guards] $($rows)*);
    };
    (@rows $guards:tt $($(#[$guard:ident])? $handler:ident $inputs:tt $(changing $changed:tt)? fn $name:ident $(| $twin:ident)? ($($params:tt)*) $(-> $answer:ty)?;)*) => {
        $(hooks!(@row [[$guards $($guard)?] $handler $inputs [$($changed)?] ($($params)*) [$($answer)?]] $name $($twin)?);)*
        pub static SYMBOLS: &[&crate::interpose::Symbol] = &[$(&$name::SYMBOL, $(&$twin::SYMBOL,)?)*];
    };
    (@guard [[]]) => {
        ()
    };
    (@guard [[$guards:ident]]) => {
        $guards::fenced()
    };
    (@guard [[$guards:ident] $guard:ident]) => {
        $guards::$guard()
    };
    (@row $row:tt $name:ident) => {
        hooks!(@hook $row $name false);
    };
    (@row $row:tt $name:ident $twin:ident) => {
        hooks!(@hook $row $name false);
        hooks!(@hook $row $twin true);
    };
    (@hook [$guard:tt $handler:ident $inputs:tt $changed:tt $params:tt []] $name:ident $is_twin:literal) => {
        hooks!(@hook [$guard $handler $inputs $changed $params [Status]] $name $is_twin);
    };
    (@hook [$guard:tt $handler:ident ($($input:expr),*) [$(($($changed:ident),*))?] ($($param:ident: $type:ty),* $(,)?) [$answer:ty]]
        $name:ident $is_twin:literal) => {
        #[unsafe(no_mangle)]
        unsafe extern "C-unwind" fn $name($($param: $type),*) -> $answer {
            // SAFETY: the caller's arguments, for the function that it means to call.
            unsafe { $name::hook($($param,)* crate::interpose::Entry::new(0)) }
        }

        mod $name {
            use super::*;
            use crate::interpose::{Entry, Missing, Site, Symbol};

            pub static SYMBOL: Symbol = Symbol::new(
                concat!(stringify!($name), "\0"),
                LIBRARY,
                [super::$name as *const (), entry::<1> as *const (), entry::<2> as *const ()],
            );

            unsafe extern "C-unwind" fn entry<const ENTRY: usize>($($param: $type),*) -> $answer {
                // SAFETY: as in the export.
                unsafe { hook($($param,)* Entry::new(ENTRY)) }
            }

            #[inline(never)]
            #[allow(unused_parens, reason = "a row may change just one parameter")]
            pub unsafe extern "C-unwind" fn hook($($param: $type,)* entry: Entry) -> $answer {
                let site = Site { target: SYMBOL.target(entry.number()), is_twin: $is_twin };
                if site.target == 0 {
                    return Missing::MISSING;
                }
                // SAFETY: the target has this row's name, and so its signature. The handler may rely on
                // what the driver's interface demands of the arguments, and makes the real call once.
                unsafe {
                    let real = std::mem::transmute::<usize, unsafe extern "C-unwind" fn($($type),*) -> $answer>(site.target);
                    if crate::interpose::is_spare() {
                        return real($($param),*);
                    }
                    let _guard = hooks!(@guard $guard);
                    calls::$handler(site, $($input,)* $(($($changed),*),)? &move |$(($($changed),*))?| real($($param),*))
                }
            }
        }
    };
    ($($rows:tt)*) => {
        hooks!(@rows [] $($rows)*);
    };
}

/// Writes `Driver`, the functions that a back end calls for itself. One that is missing answers as such.
macro_rules! driver {
    ($(fn $name:ident($($param:ident: $type:ty),*) -> $answer:ty;)*) => {
        #[allow(non_snake_case, reason = "the names are the driver's")]
        pub struct Driver {
            #[allow(dead_code, reason = "not every back end looks up more")]
            pub library: crate::interpose::Library,
            $($name: Option<unsafe extern "C-unwind" fn($($type),*) -> $answer>,)*
        }

        #[allow(non_snake_case, reason = "the names are the driver's")]
        impl Driver {
            /// The driver's library, or failing that the one that `site` leads to.
            pub fn at(site: crate::interpose::Site) -> Option<&'static Self> {
                use crate::interpose::Library;
                // A race, not a lock: the loader has a lock of its own, which the caller may hold.
                static DRIVER: once_cell::race::OnceBox<Driver> = once_cell::race::OnceBox::new();
                let load = || {
                    let library = Library::driver(LIBRARY, site.target)?;
                    Some(Self {
                        $($name: {
                            let name = std::ffi::CStr::from_bytes_with_nul(concat!(stringify!($name), "\0").as_bytes()).ok()?;
                            // SAFETY: a function of this name has this signature, and `library` keeps it loaded.
                            library.symbol(name).map(|address| unsafe {
                                std::mem::transmute::<usize, unsafe extern "C-unwind" fn($($type),*) -> $answer>(address)
                            })
                        },)*
                        library,
                    })
                };
                DRIVER.get_or_try_init(|| load().map(Box::new).ok_or(())).ok()
            }

            $(#[inline]
            pub unsafe fn $name(&self, $($param: $type),*) -> $answer {
                self.$name.map_or(crate::interpose::Missing::MISSING, |function| {
                    // SAFETY: the caller keeps to the driver's rules for this function.
                    crate::interpose::unwatched(|| unsafe { function($($param),*) })
                })
            })*
        }
    };
}

/// Writes exports of the C library's names, and `EXPORTS`, the list of the definitions that they hide.
///
/// A row begins with its handler. A bare name is given the hidden definition and the arguments. A handler with
/// inputs is given those, and then the real call.
macro_rules! exports {
    ($($handler:ident $(($($input:expr),*))? fn $($name:ident)|+ ($($params:tt)*) -> $answer:ty;)*) => {
        $(exports!(@row [$handler $(($($input),*))?] [$($name)+] ($($params)*) $answer);)*
        pub static EXPORTS: &[&crate::interpose::Next] = &[$($(&$name::NEXT,)+)*];
    };
    (@row $handler:tt [$($name:ident)+] $params:tt $answer:ty) => {
        $(exports!(@one $handler $name $params $answer);)+
    };
    (@one $handler:tt $name:ident ($($param:ident: $type:ty),*) $answer:ty) => {
        #[unsafe(no_mangle)]
        unsafe extern "C-unwind" fn $name($($param: $type),*) -> $answer {
            // SAFETY: the caller's arguments, for the function that it means to call. The C library defines that,
            // with this row's signature.
            unsafe { exports!(@call $handler $name ($($param: $type),*) $answer) }
        }

        mod $name {
            pub static NEXT: crate::interpose::Next =
                match std::ffi::CStr::from_bytes_with_nul(concat!(stringify!($name), "\0").as_bytes()) {
                    Ok(name) => crate::interpose::Next::new(name),
                    Err(_) => panic!("a name ends in its only NUL"),
                };
        }
    };
    (@call [$handler:ident] $name:ident ($($param:ident: $type:ty),*) $answer:ty) => {
        $handler(&$name::NEXT, $($param),*)
    };
    (@call [$handler:ident ($($input:expr),*)] $name:ident ($($param:ident: $type:ty),*) $answer:ty) => {{
        type Real = unsafe extern "C-unwind" fn($($type),*) -> $answer;
        $handler($($input,)* || std::mem::transmute::<usize, Real>($name::NEXT.address())($($param),*))
    }};
}
