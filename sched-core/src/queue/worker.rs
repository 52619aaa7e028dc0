//! Waiting for the end of a worker, whose thread-local destructors are the program's code.

use std::fs;

use crate::os::clock::{self, MICROSECOND, MILLISECOND, Nanos, SECOND};
use crate::os::{Thread, pause};

/// How long a destructor may wait for a lock before that is taken to be one that the waiting thread holds.
const DEADLOCK: Nanos = 2 * SECOND;

/// Waits however long the destructors take, unless they seem to wait for this thread. `id` is the kernel's.
pub(super) fn join(thread: Thread, id: libc::pid_t) {
    let (path, mut moved_at, mut nap) =
        (format!("/proc/self/task/{id}/syscall"), clock::now(), 20 * MICROSECOND);
    while let Ok(call) = fs::read_to_string(&path) {
        let now = clock::now();
        if !is_endless_wait(&call) {
            moved_at = now;
        } else if now > moved_at + DEADLOCK {
            return;
        }
        pause(nap);
        nap = (2 * nap).min(10 * MILLISECOND);
    }
    thread.join_briefly();
}

/// `call` is a system call's number and arguments. The fourth of a futex is its timeout.
fn is_endless_wait(call: &str) -> bool {
    let mut words = call.split(' ');
    words.next().and_then(|number| number.parse().ok()) == Some(libc::SYS_futex)
        && words.nth(3) == Some("0x0")
}
