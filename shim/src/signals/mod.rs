//! Seeing which signals the program takes, so that one that tells it to end begins its [grace](process::grace).
//!
//! We take no signal and change no mask. The exports neither allocate nor lock: they may run in a signal handler.

/// Writes exports of the C library's names, and `EXPORTS`, the list of what they hide. A row names a function that is
/// given that, and the arguments.
macro_rules! exports {
    ($($body:ident fn $($name:ident)|+ ($($params:tt)*) -> $answer:ty;)*) => {
        $(exports!(@row $body [$($name)+] ($($params)*) $answer);)*
        pub static EXPORTS: &[&crate::interpose::Next] = &[$($(&$name::NEXT,)+)*];
    };
    (@row $body:ident [$($name:ident)+] $params:tt $answer:ty) => {
        $(exports!(@one $body $name $params $answer);)+
    };
    (@one $body:ident $name:ident ($($param:ident: $type:ty),*) $answer:ty) => {
        #[unsafe(no_mangle)]
        unsafe extern "C-unwind" fn $name($($param: $type),*) -> $answer {
            // SAFETY: the caller's arguments, for the function that it means to call.
            unsafe { $body(&$name::NEXT, $($param),*) }
        }

        mod $name {
            pub static NEXT: crate::interpose::Next =
                match std::ffi::CStr::from_bytes_with_nul(concat!(stringify!($name), "\0").as_bytes()) {
                    Ok(name) => crate::interpose::Next::new(name),
                    Err(_) => panic!("a name ends in its only NUL"),
                };
        }
    };
}

mod handlers;
mod waits;

use std::ffi::c_int;

use libc::siginfo_t;
use sched_core::process;

use crate::interpose::{self, Next};

/// What the exports here lead to.
pub fn exports() -> impl Iterator<Item = &'static Next> {
    handlers::EXPORTS.iter().chain(waits::EXPORTS).copied()
}

/// To be called as the library is loaded. It looks up what a signal handler could not.
pub fn prepare() {
    process::prepare_to_postpone();
    exports().for_each(|next| _ = next.address());
    if sched_core::contain(|| interpose::step_before_c_library(exports())) == Some(true) {
        handlers::adopt_all();
        // A library that is loaded later sets its handlers past us.
        process::grace::look_out_with(handlers::adopt_all);
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Sender {
    Another,
    Itself,
    /// A timer, a terminal or a limit.
    Kernel,
}

impl Sender {
    /// From the `si_code` and the `si_pid` of a signal.
    fn new(code: c_int, pid: u32) -> Self {
        match code {
            libc::SI_USER | libc::SI_QUEUE | libc::SI_TKILL if pid == std::process::id() => Self::Itself,
            libc::SI_USER | libc::SI_QUEUE | libc::SI_TKILL => Self::Another,
            _ => Self::Kernel,
        }
    }

    fn of(info: &siginfo_t) -> Self {
        // SAFETY: every form of the union is plain numbers, and the code says whether this one counts.
        Self::new(info.si_code, unsafe { info.si_pid() }.cast_unsigned())
    }

    fn note(self, signal: c_int) {
        process::grace::note_signal(signal, self == Self::Another);
    }
}
