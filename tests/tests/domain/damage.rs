//! Whatever is where the table should be, programs are scheduled or warned, and later ones recover.

use std::ffi::CString;
use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::{FileExt, symlink};

use fastrand::Rng;
use xsched_tests::opencl::{C, Client, client, echo_until_in_table, start_echo};
use xsched_tests::{Domain, Program, skip};

use crate::{assert_yields_to_a_newcomer, can_unshare, on_tmpfs};

/// The table starts with eight bytes that name it, and four that give its version.
const VERSION_AT: usize = 8;
const HEADER: usize = 12;

/// The bytes of a good table, which `echo` makes.
fn good_table(domain: &Domain, echo: &Program) -> Vec<u8> {
    domain.assert_scheduled(echo.run().assert_clean().pid);
    fs::read(domain.table()).unwrap()
}

fn of_another_version(table: &[u8]) -> Vec<u8> {
    let mut other = table.to_vec();
    other[VERSION_AT] ^= 0x40;
    other
}

fn noise(seed: u64, length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    Rng::with_seed(seed).fill(&mut bytes);
    bytes
}

/// `program` runs unscheduled, with right results and one warning that names the domain.
#[track_caller]
fn assert_warned(domain: &Domain, program: &Program, words: &[&str]) {
    let outcome = program.run();
    outcome.assert_one_warning(&[words, &[domain.path().to_str().unwrap()]].concat());
    assert_eq!((&*outcome.stdout, domain.report(outcome.pid).level), ("ok\n", 0));
}

#[test]
fn an_unusable_table_that_nobody_uses_is_replaced() {
    let domain = Domain::new();
    let echo = C::Echo.linked(&domain);
    let good = good_table(&domain, &echo);
    for (case, bytes) in [
        ("empty", Vec::new()),
        ("cut within the header", good[..5].to_vec()),
        ("cut short", good[..good.len() / 2].to_vec()),
        ("too long", good.repeat(2)),
        ("zeros", vec![0; good.len()]),
        ("noise", noise(1, good.len())),
        ("another version", of_another_version(&good)),
    ] {
        fs::write(domain.table(), bytes).unwrap();
        // Both mend it at once, and must end up in the same table.
        let mut pair = [echo.spawn(), echo.spawn()];
        pair.iter_mut().for_each(|program| program.expect("ok"));
        assert_eq!(domain.units().len(), 2, "{case}");
        for program in pair {
            domain.assert_scheduled(program.finish().assert_clean().pid);
        }
    }
}

#[test]
fn noise_behind_a_good_header_is_no_rival() {
    let domain = Domain::new();
    let echo = C::Echo.linked(&domain);
    let good = good_table(&domain, &echo);
    // Small numbers pass more of the reader's checks than large ones.
    for (seed, mask) in [(1, 0xff), (2, 0x03), (3, 0x01)] {
        let slots = noise(seed, good.len() - HEADER).into_iter().map(|byte| byte & mask);
        fs::write(domain.table(), good[..HEADER].iter().copied().chain(slots).collect::<Vec<_>>()).unwrap();
        let mut program = start_echo(&echo);
        assert_yields_to_a_newcomer(&domain, &mut program);
        domain.assert_scheduled(program.finish().assert_clean().pid);
    }
}

#[test]
fn programs_outlive_noise_written_over_their_table() {
    let domain = Domain::new();
    let mut clients = [0, 10].map(|priority| Client::pulsing(&client(&domain).priority(priority)));
    let table = File::options().write(true).open(domain.table()).unwrap();
    let length = table.metadata().unwrap().len() as usize;
    for seed in 0..5 {
        table.write_all_at(&noise(seed, length - HEADER), HEADER as u64).unwrap();
        for client in &mut clients {
            client.request("round").request("round");
        }
    }
    domain.wait_for_units("both are back", |units| units.len() == 2);
    for client in clients {
        domain.assert_scheduled(client.into_child().finish().assert_success().pid);
    }
}

#[test]
fn a_table_of_another_version_that_is_in_use_is_left_alone() {
    let domain = Domain::new();
    let echo = C::Echo.linked(&domain);
    let other = of_another_version(&good_table(&domain, &echo));
    fs::write(domain.table(), &other).unwrap();

    let user = File::options().write(true).open(domain.table()).unwrap();
    let lock = libc::flock { l_type: libc::F_WRLCK as _, l_whence: 0, l_start: 4096, l_len: 1, l_pid: 0 };
    // SAFETY: this command takes a pointer to a `flock`.
    assert_eq!(unsafe { libc::fcntl(user.as_raw_fd(), libc::F_OFD_SETLK, &lock) }, 0);
    assert_warned(&domain, &echo, &["version", "Restart the domain's programs together"]);
    assert!(fs::read(domain.table()).unwrap() == other, "the table was changed");

    drop(user);
    domain.assert_scheduled(echo.run().assert_clean().pid);
}

#[test]
fn programs_meet_again_after_their_table_is_deleted() {
    let domain = Domain::new();
    let mut old = start_echo(&C::Echo.linked(&domain));
    for delete in [
        |domain: &Domain| fs::remove_file(domain.table()),
        |domain: &Domain| fs::remove_dir_all(domain.path()),
    ] {
        delete(&domain).unwrap();
        echo_until_in_table(&domain, &mut old);
        assert_yields_to_a_newcomer(&domain, &mut old);
    }
    domain.assert_scheduled(old.finish().assert_clean().pid);
}

#[test]
fn busy_programs_meet_again_too() {
    let domain = Domain::new();
    let urgent = Client::busy(&client(&domain).priority(10));
    let mut low = Client::start(&client(&domain));
    low.request("rounds 250 0");
    domain.wait_until_held(low.pid());
    fs::remove_file(domain.table()).unwrap();
    domain.wait_until_held(low.pid());
    urgent.finish(&domain);
    low.request("round");
    low.finish(&domain);
}

#[test]
fn a_symlink_is_not_followed() {
    let domain = Domain::new();
    let echo = C::Echo.linked(&domain);
    let [precious, missing] = ["precious", "missing"].map(|name| domain.scratch().join(name));
    fs::write(&precious, "precious").unwrap();
    for target in [&precious, &missing] {
        fs::create_dir(domain.path()).unwrap();
        symlink(target, domain.table()).unwrap();
        domain.assert_scheduled(echo.run().assert_clean().pid);
        fs::remove_dir_all(domain.path()).unwrap();
    }
    assert_eq!(fs::read_to_string(precious).unwrap(), "precious");
    assert!(!missing.exists());
}

#[test]
fn a_named_pipe_blocks_nobody() {
    let domain = Domain::new();
    fs::create_dir(domain.path()).unwrap();
    let path = CString::new(domain.table().into_os_string().into_vec()).unwrap();
    // SAFETY: the path is a C string.
    assert_eq!(unsafe { libc::mkfifo(path.as_ptr(), 0o600) }, 0);
    domain.assert_scheduled(C::Echo.linked(&domain).run().assert_clean().pid);
}

#[test]
fn a_folder_for_the_table_or_a_file_for_the_domain_gets_a_warning() {
    let domain = Domain::new();
    let echo = C::Echo.linked(&domain);
    fs::write(domain.path(), "a file").unwrap();
    assert_warned(&domain, &echo, &[]);
    fs::remove_file(domain.path()).unwrap();
    fs::create_dir_all(domain.table()).unwrap();
    assert_warned(&domain, &echo, &[]);
}

#[test]
fn a_full_or_read_only_file_system_gets_a_warning() {
    if !can_unshare() {
        skip!("needs namespaces");
    }
    let domain = Domain::new();
    let echo = C::Echo.linked(&domain);
    fs::create_dir(domain.path()).unwrap();
    for (options, why) in [("size=4k", "No space left"), ("ro", "Read-only")] {
        assert_warned(&domain, &on_tmpfs(echo.clone(), &domain.path(), options, "true"), &[why]);
    }
}
