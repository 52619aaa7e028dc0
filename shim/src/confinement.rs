//! The calls after which a program may no longer reach its domain. The table is opened before them.

use std::ffi::{c_char, c_int};

use libc::uid_t;
use sched_core::table::{self, Confinement};

use crate::interpose::Next;

#[used]
#[unsafe(link_section = ".init_array")]
static ON_LOAD: extern "C" fn() = {
    extern "C" fn on_load() {
        table::note_start();
        find_next();
    }
    on_load
};

/// Each row is a function of the C library, and what a call of it changes, if anything.
macro_rules! confining {
    ($($next:ident = $symbol:literal: fn $name:ident($($argument:ident: $type:ty),*) => $change:expr;)*) => {
        /// Now, since they are often called between `fork` and `exec`, and a lookup would clear `dlerror`.
        fn find_next() {
            $($next.address();)*
        }
        $(
            static $next: Next = Next::new($symbol);

            #[unsafe(no_mangle)]
            unsafe extern "C" fn $name($($argument: $type),*) -> c_int {
                type Real = unsafe extern "C" fn($($type),*) -> c_int;
                sched_core::contain(|| $change.map(table::before_confinement));
                // SAFETY: the C library defines it, with this signature, and it gets the caller's arguments.
                unsafe { std::mem::transmute::<usize, Real>($next.address())($($argument),*) }
            }
        )*
    };
}

/// Every kind of namespace.
const ANY: c_int = -1;

confining! {
    CHROOT = c"chroot": fn chroot(path: *const c_char) => Some(Confinement::Root);
    PIVOT_ROOT = c"pivot_root": fn pivot_root(new: *const c_char, old: *const c_char) => Some(Confinement::Root);
    UNSHARE = c"unshare": fn unshare(kinds: c_int) => entering(kinds);
    SETNS = c"setns": fn setns(namespace: c_int, kinds: c_int) => entering(if kinds == 0 { ANY } else { kinds });
    SETUID = c"setuid": fn setuid(user: uid_t) => becoming(user);
    SETEUID = c"seteuid": fn seteuid(user: uid_t) => becoming(user);
    SETREUID = c"setreuid": fn setreuid(real: uid_t, effective: uid_t) => becoming(effective);
    SETRESUID = c"setresuid": fn setresuid(real: uid_t, effective: uid_t, saved: uid_t) => becoming(effective);
}

fn entering(kinds: c_int) -> Option<Confinement> {
    (kinds & (libc::CLONE_NEWNS | libc::CLONE_NEWUSER) != 0).then_some(Confinement::Namespaces)
}

fn becoming(user: uid_t) -> Option<Confinement> {
    const UNCHANGED: uid_t = uid_t::MAX;
    // SAFETY: geteuid has no preconditions.
    (user != UNCHANGED && user != unsafe { libc::geteuid() }).then_some(Confinement::User)
}
