//! The library makes only the system calls that its manual lists: a seccomp filter kills it for any other.
//!
//! If a scene ends with SIGSYS, the last line of `strace -f` of its command names the call.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::{MetadataExt, chown};
use std::os::unix::process::ExitStatusExt;

use sched_core::history::{FILE_SIZE, generation};
use xsched_tests::{Program, Rig, artifact, find_program, is_root, on_gpu, skip};

use crate::stage::{self, NOBODY, assert_gives_way, set_mode, steps, take};

/// The first column of the page's table.
fn listed() -> BTreeSet<&'static str> {
    let rows = include_str!("../../../docs/system-calls.md").lines().filter(|line| line.starts_with("| `"));
    rows.flat_map(|row| row.split('|').nth(1).unwrap().split('`').skip(1).step_by(2)).collect()
}

/// A rig whose `steps` may make only these calls.
fn rig_allowing(calls: impl IntoIterator<Item = &'static str>) -> Rig {
    let rig = stage::rig();
    let rules: String = calls.into_iter().map(|call| format!(" ALLOW(SYS_{call})")).collect();
    // Newer architectures have only the forms that end in "at".
    let absent = "#ifndef SYS_readlink\n#define SYS_readlink SYS_readlinkat\n#endif\n";
    fs::write(rig.domain.scratch().join("filter.h"), format!("{absent}#define LISTED{rules}\n")).unwrap();
    rig
}

macro_rules! rig {
    () => {{
        if on_gpu() {
            skip!("needs the stand-in driver, whose own calls are known");
        }
        rig_allowing(listed())
    }};
}

#[track_caller]
fn play(program: &Program, script: &str) -> xsched_tests::Outcome {
    let mut child = program.spawn();
    take(&mut child, script);
    child.finish()
}

#[test]
fn the_filter_kills_for_a_call_that_is_left_out() {
    drop(rig!());
    let rig = rig_allowing(listed().into_iter().filter(|call| *call != "linkat"));
    let mut child = steps(&rig).spawn();
    child.send("launch");
    assert_eq!(child.finish().status.signal(), Some(libc::SIGSYS));
}

#[test]
fn making_joining_and_mending_a_table() {
    let rig = rig!();
    let program = steps(&rig).env("XSCHED_REPORT", rig.domain.report_file());
    let join = || rig.domain.assert_scheduled(play(&program, "launch").assert_clean().pid);
    join();
    join();
    let good = fs::read(rig.domain.table()).unwrap();
    fs::write(rig.domain.table(), "damaged").unwrap();
    join();
    // With holes.
    fs::write(rig.domain.table(), &good[..4096]).unwrap();
    fs::File::options().write(true).open(rig.domain.table()).unwrap().set_len(good.len() as u64).unwrap();
    join();
    fs::remove_file(rig.domain.table()).and_then(|()| fs::create_dir(rig.domain.table())).unwrap();
    play(&program, "launch").assert_one_warning(&["unscheduled"]);
}

#[test]
fn rivals_holds_and_a_deleted_table() {
    let rig = rig!();
    let kernel = artifact("standin-ioctl", "libstandin_ioctl.so");
    for level in 1..=3 {
        let program = steps(&rig).max_level(level).env("XSCHED_REPORT", rig.domain.report_file());
        let mut child = program.preloads([&xsched_tests::library(), &kernel]).env("XSCHED_CAP", "90").spawn();
        let pid = take(&mut child, "launch");
        fs::remove_dir_all(rig.domain.path()).unwrap();
        assert_gives_way(&rig, &mut child, pid);
        child.finish().assert_clean();
        let report = rig.domain.assert_scheduled(pid);
        assert!(report.holds > 0 && report.level == level, "{report:?}");
    }
}

#[test]
fn memory_that_goes_to_the_host_and_comes_back() {
    let rig = rig!();
    let program = steps(&rig).env("XSCHED_SWAP", "1").env("XSCHED_REPORT", rig.domain.report_file());
    let mut child = program.spawn();
    let pid = take(&mut child, "launch, allocate");
    for (verb, is_out) in [("swap", true), ("resume", false)] {
        let command = rig.domain.program(artifact("xsched", "xsched")).unloaded();
        command.args([verb, &pid.to_string()]).run().assert_success();
        rig.domain.wait_for(pid, verb, |unit| (unit.swap.stock.away > 0) == is_out);
    }
    take(&mut child, "free");
    rig.domain.assert_scheduled(child.finish().assert_clean().pid);
}

#[test]
fn the_log_the_profile_a_local_table_fork_and_exit() {
    let rig = rig!();
    let program = steps(&rig).env("XSCHED_REPORT", "report.jsonl").env("XSCHED_PROFILE", "profile");
    let mut child = program.env("XSCHED_LOG", "trace").spawn();
    let pid = take(&mut child, "fork, launch, child, local, launch, global, launch");
    child.send("_exit");
    assert!(!child.finish().assert_success().warnings().is_empty());
    assert_eq!(rig.domain.assert_scheduled(pid).commands, 3);
    assert!(fs::read_to_string(rig.domain.scratch().join("profile")).unwrap().contains(r#""name":"empty""#));
}

#[test]
fn making_and_rotating_a_history() {
    let rig = rig!();
    let file = rig.domain.scratch().join(".local/state/xsched/history.jsonl");
    let at_home =
        steps(&rig).env("XSCHED_HISTORY", "").env("HOME", rig.domain.scratch()).env("XDG_STATE_HOME", "");
    play(&at_home, "launch").assert_clean();
    fs::File::options().write(true).open(&file).unwrap().set_len(FILE_SIZE).unwrap();
    let mut child = steps(&rig).env("XSCHED_HISTORY", &file).spawn();
    take(&mut child, "launch");
    child.send("_exit");
    child.finish().assert_clean();
    assert!(generation(&file, 1).exists() && fs::read_to_string(&file).unwrap().contains("exited"));
}

#[test]
fn a_jail_and_the_default_domain() {
    let rig = rig!();
    if !is_root() || !crate::can_unshare() {
        skip!("needs root and mount namespaces");
    }
    let script = r#"mount -t tmpfs -o mode=1777 test /dev/shm && exec "$0""#;
    let private =
        steps(&rig).without_env("XSCHED_DOMAIN").through(["unshare", "--mount", "sh", "-c", script]);
    let reporting = private.env("XSCHED_REPORT", "/report.jsonl");
    rig.domain.assert_scheduled(play(&reporting, "chroot, launch").assert_clean().pid);
}

/// Has `rig`'s programs find their domain by rules, which give them `cap`.
fn under_rules(rig: &Rig, cap: u8) -> Program {
    let (file, domain) = (rig.domain.scratch().join("rules.toml"), rig.domain.path());
    fs::write(&file, format!("domain = {domain:?}\ndefaults.cap = {cap}\n[groups.elsewhere]\n")).unwrap();
    steps(rig).without_env("XSCHED_DOMAIN").env("XSCHED_CONFIG", file)
}

#[test]
fn reading_and_following_the_rules() {
    let rig = rig!();
    let mut child = under_rules(&rig, 80).spawn();
    let pid = take(&mut child, "launch");
    rig.domain.wait_for(pid, "capped", |unit| unit.cap == 80);
    fs::write(rig.domain.scratch().join("rules.toml"), "defaults.cap = 70").unwrap();
    rig.domain.wait_for(pid, "capped anew", |unit| unit.cap == 70);
    child.finish().assert_clean();
}

#[test]
fn the_rules_go_along_into_a_jail() {
    let rig = rig!();
    if !is_root() || !crate::can_unshare() {
        skip!("needs root and mount namespaces");
    }
    let mut child = under_rules(&rig, 80).spawn();
    let pid = take(&mut child, "chroot, launch");
    rig.domain.wait_for(pid, "capped", |unit| unit.cap == 80);
    child.finish().assert_clean();
}

#[test]
fn sharing_a_table_with_a_group_and_with_the_owner_of_its_directory() {
    const MEMBER: u32 = 54_001;
    const GROUP: u32 = 54_000;
    let rig = rig!();
    if !is_root() {
        skip!("needs root, to act as other users");
    }
    let (program, directory) = (steps(&rig), rig.domain.path());
    let by = |user: u32, group: u32| {
        let ids = [format!("--reuid={user}"), format!("--regid={user}"), format!("--groups={group}")];
        let mut child = program.clone().through(ids).through(["setpriv"]).spawn();
        let pid = take(&mut child, "launch");
        let is_member = rig.domain.units().iter().any(|unit| unit.pid == pid);
        assert_eq!(child.finish().assert_success().warnings().is_empty(), is_member);
        is_member
    };
    // The last of each row may enter the directory, and must not get into the table.
    for ((owner, group, mode), maker, guest, outsider) in [
        ((0, GROUP, 0o2775), (MEMBER, GROUP), (NOBODY, GROUP), (NOBODY, MEMBER)),
        ((0, GROUP, 0o775), (MEMBER, GROUP), (NOBODY, GROUP), (NOBODY, MEMBER)),
        ((MEMBER, GROUP, 0o755), (0, 0), (MEMBER, MEMBER), (NOBODY, GROUP)),
        ((MEMBER, GROUP, 0o775), (0, 0), (NOBODY, GROUP), (NOBODY, 0)),
    ] {
        fs::create_dir(&directory).and_then(|()| chown(&directory, Some(owner), Some(group))).unwrap();
        set_mode(&directory, mode);
        assert_eq!(
            [maker, guest, outsider].map(|(user, group)| by(user, group)),
            [true, true, false],
            "{mode:o}"
        );
        assert_eq!(fs::metadata(rig.domain.table()).unwrap().uid(), maker.0);
        fs::remove_dir_all(&directory).unwrap();
    }
}

/// The calls of one of systemd's sets, and of the sets in it.
fn systemd_set(name: &str) -> BTreeSet<String> {
    let shown = Program::new("systemd-analyze").args(["syscall-filter", name]).run();
    let lines = shown.assert_success().stdout.lines().skip(1).map(str::trim);
    let entries = lines.filter(|line| !line.is_empty() && !line.starts_with('#'));
    entries
        .flat_map(|entry| if entry.starts_with('@') { systemd_set(entry) } else { [entry.into()].into() })
        .collect()
}

#[test]
fn systemd_allows_every_listed_call_to_a_hardened_service() {
    if find_program("systemd-analyze").is_none() {
        skip!("systemd-analyze is not installed");
    }
    let (listed, allowed) = (listed(), systemd_set("@system-service"));
    assert!(listed.contains("futex"), "the page's table was not found");
    assert_eq!(listed.iter().find(|call| !allowed.contains(**call)), None);
    let often_denied =
        "@resources @privileged @chown @setuid @ipc @keyring @memlock @network-io @aio @timer @sync";
    for name in often_denied.split(' ') {
        let denied = systemd_set(name);
        assert!(!denied.is_empty(), "{name}");
        assert_eq!(listed.iter().find(|call| denied.contains(**call)), None, "{name}");
    }
}
