//! What an earlier release has left in a domain.

use std::fs::{self, File};
use std::os::fd::AsRawFd;

use xsched_tests::Domain;
use xsched_tests::opencl::C;

use crate::ask::{ask, refused};

/// The number that `xsched policy share` writes in a table of version 1.
const SHARE: u32 = 5;

/// The header is the name, the version, the extent and the policy.
fn domain_of_version_1() -> Domain {
    let domain = Domain::new();
    let mut table = [*b"xsch", *b"ed\0\0", 1_u32.to_ne_bytes(), [0; 4], SHARE.to_ne_bytes()].concat();
    table.resize(1 << 20, 0);
    fs::create_dir_all(domain.path()).unwrap();
    fs::write(domain.table(), table).unwrap();
    domain
}

#[test]
fn the_command_opens_an_old_table_and_keeps_its_policy() {
    let domain = domain_of_version_1();
    assert_eq!(ask(&domain, "ps --json").trim(), "[]");
    assert_eq!(ask(&domain, "policy"), "share\n");
}

#[test]
fn a_program_opens_an_old_table_and_keeps_its_policy() {
    let domain = domain_of_version_1();
    domain.assert_scheduled(C::Echo.linked(&domain).run().assert_clean().pid);
    assert_eq!(ask(&domain, "policy"), "share\n");
}

#[test]
fn the_command_leaves_an_old_table_to_the_programs_that_use_it() {
    let domain = domain_of_version_1();
    let before = fs::read(domain.table()).unwrap();
    let user = File::options().write(true).open(domain.table()).unwrap();
    let lock = libc::flock { l_type: libc::F_WRLCK as _, l_whence: 0, l_start: 4096, l_len: 1, l_pid: 0 };
    // SAFETY: this command takes a pointer to a `flock`.
    assert_eq!(unsafe { libc::fcntl(user.as_raw_fd(), libc::F_OFD_SETLK, &lock) }, 0);
    refused(&domain, "ps", 1, "version 1");
    assert!(fs::read(domain.table()).unwrap() == before, "the table was changed");
}
