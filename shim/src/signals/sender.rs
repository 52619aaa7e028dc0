//! Who has sent a signal, which decides whether it begins a grace.

use std::ffi::c_int;
use std::os::unix::process::parent_id;

use libc::siginfo_t;
use sched_core::{os, table};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Sender {
    Parent,
    Another,
    Itself,
    /// A timer, a terminal or a limit.
    Kernel,
}

impl Sender {
    /// From the `si_code` and the `si_pid` of a signal.
    pub fn new(code: c_int, pid: u32) -> Self {
        match code {
            libc::SI_USER | libc::SI_QUEUE | libc::SI_TKILL if pid == std::process::id() => Self::Itself,
            libc::SI_USER | libc::SI_QUEUE | libc::SI_TKILL if pid == parent_id() => Self::Parent,
            libc::SI_USER | libc::SI_QUEUE | libc::SI_TKILL => Self::Another,
            _ => Self::Kernel,
        }
    }

    pub fn of(info: &siginfo_t) -> Self {
        // SAFETY: every form of the union is plain numbers, and the code says whether this one counts.
        Self::new(info.si_code, unsafe { info.si_pid() }.cast_unsigned())
    }

    pub fn note(self, signal: c_int) {
        if os::grace::note_signal(signal, matches!(self, Self::Parent | Self::Another)) {
            os::unnoticed(|| table::tell_job(signal, self == Self::Parent));
        }
    }
}
