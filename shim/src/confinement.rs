//! The calls after which a program may no longer reach its domain. The table is opened before them.

use std::ffi::{c_char, c_int};

use libc::uid_t;
use sched_core::{Confinement, table};

/// To be called as the library is loaded.
pub fn prepare() {
    table::note_start();
    // These functions are often called between `fork` and `exec`, and a lookup then would clear `dlerror`.
    EXPORTS.iter().for_each(|next| _ = next.address());
}

/// Every kind of namespace.
const ANY: c_int = -1;

exports! {
    confine(Some(Confinement::Root)) fn chroot(path: *const c_char) -> c_int;
    confine(Some(Confinement::Root)) fn pivot_root(new: *const c_char, old: *const c_char) -> c_int;
    confine(entering(kinds)) fn unshare(kinds: c_int) -> c_int;
    confine(entering(if kinds == 0 { ANY } else { kinds })) fn setns(namespace: c_int, kinds: c_int) -> c_int;
    confine(becoming(user)) fn setuid | seteuid(user: uid_t) -> c_int;
    confine(becoming(effective)) fn setreuid(real: uid_t, effective: uid_t) -> c_int;
    confine(becoming(effective)) fn setresuid(real: uid_t, effective: uid_t, saved: uid_t) -> c_int;
}

/// `change` is what the call is about to change, if anything.
fn confine(change: Option<Confinement>, real: impl FnOnce() -> c_int) -> c_int {
    sched_core::contain(|| change.map(sched_core::before_confinement));
    real()
}

fn entering(kinds: c_int) -> Option<Confinement> {
    (kinds & (libc::CLONE_NEWNS | libc::CLONE_NEWUSER) != 0).then_some(Confinement::Namespaces)
}

fn becoming(user: uid_t) -> Option<Confinement> {
    const UNCHANGED: uid_t = uid_t::MAX;
    // SAFETY: geteuid has no preconditions.
    (user != UNCHANGED && user != unsafe { libc::geteuid() }).then_some(Confinement::User)
}
