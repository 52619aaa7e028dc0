//! A program that changes its root, its mounts or its user, or closes its descriptors, stays in its domain.

use std::fs;
use std::os::unix::fs::FileExt;
use std::path::Path;

use xsched_tests::{Child, Program, Rig, is_root, on_gpu, skip, wait_until};

use crate::stage::{assert_gives_way, rig, steps, take};

macro_rules! needs_root {
    () => {
        if on_gpu() || !is_root() || !Program::new("unshare").args(["--mount", "true"]).run().status.success()
        {
            skip!("needs the stand-in driver, root and mount namespaces");
        }
    };
}

/// A test for each script of steps, at whose end the program is still scheduled, and has been told nothing.
macro_rules! stays_scheduled {
    ($($name:ident: $script:literal,)*) => {$(
        #[test]
        fn $name() {
            needs_root!();
            assert_stays_scheduled($script);
        }
    )*};
}

stays_scheduled! {
    after_chroot: "launch, chroot",
    after_chroot_by_the_system_call: "launch, raw-chroot",
    after_pivot_root: "launch, pivot",
    after_a_mount_over_the_domain: "launch, cover DOMAIN",
    after_setuid: "launch, setuid",
    after_closing_all_descriptors: "launch, close",
    after_closing_and_then_chroot: "launch, close, chroot",
    after_chroot_and_a_time_outside_the_domain: "launch, chroot, local, launch, global",
    when_chroot_comes_first: "chroot, launch",
    when_chroot_setuid_and_fork_come_first: "chroot, setuid, fork, launch",
    when_pivot_root_comes_first: "pivot, launch",
    when_a_harmless_namespace_comes_first: "unshare, launch",
    when_a_mount_over_the_domain_comes_first: "OTHER, cover DOMAIN, launch",
    when_setuid_comes_first: "OTHER, setuid, launch",
    when_seteuid_comes_first: "OTHER, seteuid, launch",
    when_setreuid_comes_first: "OTHER, setreuid, launch",
    when_setresuid_comes_first: "OTHER, setresuid, launch",
}

/// `DOMAIN` stands for its path, and `OTHER` for another program that has been in it before.
fn start(rig: &Rig, script: &str) -> (Child, u32) {
    if script.starts_with("OTHER") {
        let [other] = rig.join([rig.program(0)]);
        other.leave();
    }
    let script = script.trim_start_matches("OTHER, ").replace("DOMAIN", rig.domain.path().to_str().unwrap());
    let mut child = steps(rig).spawn();
    let pid = take(&mut child, &script);
    (child, pid)
}

fn assert_stays_scheduled(script: &str) {
    let rig = rig();
    let (mut child, pid) = start(&rig, script);
    assert_gives_way(&rig, &mut child, pid);
    take(&mut child, "no-way-out");
    child.finish().assert_clean();
    assert!(!rig.domain.scratch().join("tmp").exists(), "something was made in the jail");
}

#[test]
fn the_child_of_a_member_joins_from_within_the_jail() {
    needs_root!();
    let rig = rig();
    let (child, pid) = start(&rig, "launch, raw-chroot, setuid, fork, custom");
    rig.domain
        .wait_for_units("both are members", |units| units.len() == 2 && units.iter().any(|it| it.pid == pid));
    child.finish().assert_clean();
}

#[test]
fn a_jailed_program_takes_its_place_again_after_noise() {
    needs_root!();
    let rig = rig();
    let (mut child, pid) = start(&rig, "launch, chroot");
    fs::File::options().write(true).open(rig.domain.table()).unwrap().write_all_at(&[0; 4096], 256).unwrap();
    assert_gives_way(&rig, &mut child, pid);
    child.finish().assert_clean();
}

#[test]
fn a_jailed_program_keeps_the_offset_of_its_clock() {
    needs_root!();
    let ahead = ["unshare", "--time", "--fork", "--monotonic", "100000"];
    if !Program::new("true").through(ahead).run().status.success() {
        skip!("needs time namespaces");
    }
    let rig = rig();
    // The stand-in driver knows nothing of time namespaces, so this program has GPUs of its own.
    let own = rig.domain.scratch().join("own");
    fs::create_dir(own).unwrap();
    let mut child = steps(&rig).env("STANDIN_DIR", "own").through(ahead).spawn();
    let pid = take(&mut child, "chroot, fork, launch");
    assert_gives_way(&rig, &mut child, pid);
    child.finish().assert_clean();
}

/// Waits until the agent of `pid` has given up, which ends its thread.
fn wait_until_unscheduled(pid: u32) {
    let is_agent =
        |task: fs::DirEntry| fs::read(task.path().join("comm")).is_ok_and(|it| it == b"xsched-agent\n");
    wait_until("the agent has ended", || {
        !fs::read_dir(format!("/proc/{pid}/task")).unwrap().flatten().any(is_agent)
    });
}

#[test]
fn a_program_that_cannot_reach_its_domain_says_so_once() {
    needs_root!();
    for (script, deletes, why) in [
        ("raw-chroot, launch", false, "changed its root"),
        ("chroot, close, launch", false, "changed its root"),
        ("launch, chroot, close", false, "changed its root"),
        ("launch, chroot", true, "changed its root"),
        ("launch, setuid, close", false, "Permission denied"),
        ("setuid, launch", false, "Permission denied"),
    ] {
        let rig = rig();
        let (mut child, pid) = start(&rig, script);
        if deletes {
            fs::remove_file(rig.domain.table()).unwrap();
        }
        wait_until_unscheduled(pid);
        take(&mut child, "launch");
        child.finish().assert_one_warning(&["unscheduled", rig.domain.path().to_str().unwrap(), why]);
        assert!(!rig.domain.scratch().join("tmp").exists(), "{script}: something was made in the jail");
    }
}

#[test]
fn a_mount_over_a_domain_that_has_no_table_yet_gets_a_warning() {
    needs_root!();
    let rig = rig();
    fs::create_dir(rig.domain.path()).unwrap();
    start(&rig, "cover DOMAIN, launch").0.finish().assert_one_warning(&["unscheduled", "its mounts"]);
}

#[test]
fn a_program_that_is_started_in_a_jail_says_that_it_has_made_a_domain_there() {
    needs_root!();
    let rig = rig();
    let program = steps(&rig).env("XSCHED_DOMAIN", "/made/here").env("LD_LIBRARY_PATH", "/");
    let furnish = r#"for it in /bin /lib /lib64 /usr "$PWD" $0; do
            [ ! -d "$it" ] || { mkdir -p ".$it" && mount --bind -o ro "$it" ".$it"; }
        done
        exec chroot . "$@""#;
    for extra in ["", "/proc"] {
        let mut child = program.clone().through(["unshare", "--mount", "sh", "-ec", furnish, extra]).spawn();
        take(&mut child, "launch");
        child.finish().assert_one_warning(&["/made/here", "another root"]);
        fs::remove_dir_all(rig.domain.scratch().join("made")).unwrap();
    }
}

/// With a `/dev/shm` of its own.
fn in_default_domain(rig: &Rig) -> Child {
    let script = r#"mount -t tmpfs -o mode=1777 test /dev/shm && exec "$0""#;
    steps(rig).without_env("XSCHED_DOMAIN").through(["unshare", "--mount", "sh", "-c", script]).spawn()
}

#[test]
fn the_default_domain_is_that_of_the_user_at_the_first_use_of_a_device() {
    needs_root!();
    let rig = rig();
    for (script, user) in [("launch, setuid", 0), ("chroot, setuid, launch", 0), ("setuid, launch", 65534)] {
        let mut child = in_default_domain(&rig);
        let shm = fs::File::open(format!("/proc/{}/root/dev/shm", take(&mut child, "no-way-out"))).unwrap();
        let shm = format!("/proc/self/fd/{}", std::os::fd::AsRawFd::as_raw_fd(&shm));
        let pid = take(&mut child, script);
        let units = sched_core::observe(&Path::new(&shm).join(format!("xsched-{user}"))).unwrap();
        assert!(matches!(units[..], [unit] if unit.pid == pid), "{script}: {units:?}");
        let outcome = child.finish();
        match user {
            0 => outcome.assert_clean(),
            _ => outcome.assert_one_warning(&["started by user 0", "alone", "xsched-65534"]),
        };
    }
}
