//! Other users, other namespaces, and a library that is replaced while in use.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use xsched_tests::opencl::{C, Client, client, start_echo};
use xsched_tests::{Domain, Program, is_root, library, skip};

use crate::stage::set_mode;
use crate::{assert_yields_to_a_newcomer, can_unshare, in_namespaces, on_tmpfs};

/// `C::Echo` as the user nobody, with everything that it needs within reach.
fn echo_as_nobody(domain: &Domain) -> Program {
    let copy = domain.scratch().join("libxsched.so");
    fs::copy(library(), &copy).unwrap();
    fs::write(domain.report_file(), "").unwrap();
    set_mode(domain.scratch(), 0o777);
    set_mode(&domain.report_file(), 0o666);
    let echo = C::Echo.linked(domain).preloads([copy]).env("POCL_CACHE_DIR", domain.scratch().join("cache"));
    echo.through(["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"])
}

#[test]
fn another_users_domain_gets_a_warning() {
    if !is_root() {
        skip!("needs root, to act as another user");
    }
    let domain = Domain::new();
    let stranger = echo_as_nobody(&domain);
    let owner = Client::idle(&client(&domain));
    // Whether the folder keeps the stranger out, or only the table does.
    for mode in [0o700, 0o755] {
        set_mode(&domain.path(), mode);
        let outcome = stranger.run();
        outcome.assert_one_warning(&[domain.path().to_str().unwrap(), "Permission denied"]);
        assert_eq!(domain.report(outcome.pid).level, 0);
    }
    owner.finish(&domain);
}

#[test]
fn users_who_may_all_write_to_a_domain_are_scheduled_together() {
    if !is_root() {
        skip!("needs root, to act as another user");
    }
    let domain = Domain::new();
    let guest = echo_as_nobody(&domain);
    fs::create_dir(domain.path()).unwrap();
    set_mode(&domain.path(), 0o777);
    Client::idle(&client(&domain)).finish(&domain);
    let mut guest = start_echo(&guest);
    assert_yields_to_a_newcomer(&domain, &mut guest);
    domain.assert_scheduled(guest.finish().assert_clean().pid);
}

#[test]
fn the_default_domain_is_private_to_its_user() {
    if !can_unshare() {
        skip!("needs namespaces, for a /dev/shm of its own");
    }
    let domain = Domain::new();
    let echo = C::Echo.linked(&domain).without_env("XSCHED_DOMAIN");
    let after = |setup| on_tmpfs(echo.clone(), Path::new("/dev/shm"), "mode=1777", setup);

    let first = start_echo(&after("true"));
    let made = fs::metadata(format!("/proc/{}/root/dev/shm/xsched-0", first.pid())).unwrap();
    assert_eq!(made.permissions().mode() & 0o7777, 0o700);
    domain.assert_scheduled(first.finish().assert_clean().pid);

    for setup in ["mkdir -m 777 xsched-0", "mkdir elsewhere && ln -s elsewhere xsched-0"] {
        let outcome = after(setup).run();
        assert_eq!(domain.report(outcome.assert_one_warning(&["/dev/shm/xsched-0"]).pid).level, 0);
    }
}

/// Holds a program that runs in one set of new namespaces in favour of one in another.
fn compete_across(urgent_options: &[&str], low_options: &[&str]) -> Domain {
    let domain = Domain::new();
    let mut urgent = Client::busy(&in_namespaces(client(&domain).priority(10), urgent_options));
    let mut low = Client::start(&in_namespaces(client(&domain), low_options));
    low.request("in-order");
    domain
        .wait_for_units("one of two is held", |units| units.len() == 2 && units.iter().any(|unit| unit.held));
    // Longer than a lease, so neither may have taken the other for dead.
    for _ in 0..6 {
        urgent.request("round");
    }
    assert_eq!(low.pending(), 100);
    urgent.into_child().kill();
    low.request("check");
    low.into_child().finish().assert_clean();
    domain
}

#[test]
fn programs_with_the_same_pid_stay_distinct() {
    if !can_unshare() {
        skip!("needs namespaces");
    }
    let domain = compete_across(&["--pid", "--fork"], &["--pid", "--fork"]);
    assert!(domain.assert_scheduled(1).holds > 0);
}

#[test]
fn programs_whose_clocks_differ_agree_on_the_time() {
    let ahead = ["--time", "--fork", "--monotonic", "100000"];
    if !in_namespaces(Program::new("true"), &ahead).run().status.success() {
        skip!("needs time namespaces");
    }
    for domain in [compete_across(&ahead, &[]), compete_across(&[], &ahead)] {
        assert!(matches!(domain.reports()[..], [low] if low.holds > 0 && low.held_seconds < 1000.0));
    }
}

#[test]
fn programs_outlive_a_reinstallation() {
    let domain = Domain::new();
    let installed = domain.scratch().join("libxsched.so");
    fs::copy(library(), &installed).unwrap();
    let mut old = start_echo(&C::Echo.opening(&domain, "libOpenCL.so.1").preloads([&installed]));
    fs::remove_file(&installed).unwrap();
    fs::copy(library(), &installed).unwrap();
    assert_yields_to_a_newcomer(&domain, &mut old);
    domain.assert_scheduled(old.finish().assert_clean().pid);
}
