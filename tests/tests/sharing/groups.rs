//! `xsched domain create`, and who may steer whom.

use std::fs;
use std::os::unix::fs::{MetadataExt, chown, symlink};
use std::path::Path;

use serde_json::json;
use xsched_tests::opencl::Client;
use xsched_tests::{Program, find_program, is_root, skip};

use crate::assert_refused;
use crate::node::{GROUP, MEMBERS, Node, OUTSIDER, User, set_mode, under_umask};

const NEEDS_ROOT: &str = "needs root, to act as other users";

fn owner_group_mode(path: &Path) -> (u32, u32, u32) {
    let found = fs::metadata(path).unwrap();
    (found.uid(), found.gid(), found.mode() & 0o7777)
}

#[test]
fn members_are_scheduled_together_and_steer_only_their_own() {
    if !is_root() {
        skip!("{NEEDS_ROOT}");
    }
    let (node, [first, second]) = (Node::new("new/gpu"), MEMBERS);
    node.create("");
    let table = node.domain.join("xsched.table");
    assert_eq!(
        [&node.domain, &table].map(|path| owner_group_mode(path)),
        [(0, GROUP, 0o2770), (0, GROUP, 0o660)]
    );

    // So that a member has to make it.
    fs::remove_file(&table).unwrap();
    let mut low = Client::idle(&first.runs(under_umask("077", node.client(first))));
    assert_eq!(owner_group_mode(&table), (first.id, GROUP, 0o660));
    let mut urgent = node.client(second).priority(10);
    if second.runs(Program::new("unshare").args(["--map-root-user", "true"])).run().status.success() {
        urgent = urgent.through(["unshare", "--map-root-user"]);
    } else {
        xsched_tests::say_skipped("the member in a user namespace: they are not allowed here");
    }
    let mut urgent = Client::busy(&second.runs(under_umask("000", urgent)));
    let (low_pid, urgent_pid) = (low.pid(), urgent.pid());
    node.create("");
    node.assert_held((&mut low, low_pid), (&mut urgent, urgent_pid));

    for words in ["set -p 1", "pause", "resume", "focus"] {
        let outcome = first.runs(node.xsched(&format!("{words} {urgent_pid}"))).run();
        assert_refused(&outcome, &format!("{urgent_pid} belongs to another user (uid {})", second.id));
    }
    assert_refused(&first.runs(node.xsched("pause 1")).run(), "1 is not in the domain");
    node.wait_row(json!({"pid": urgent_pid, "priority": 10, "state": "running", "focused": false}));
    first.runs(node.xsched(&format!("set {low_pid} --cap 90"))).run().assert_success();
    node.xsched(&format!("pause {urgent_pid}")).run().assert_success();
    low.request("check");
    node.wait_row(json!({"pid": low_pid, "cap": 90, "workload": null}));
    let resume = node.xsched(&format!("resume {urgent_pid}"));
    assert_refused(&second.runs(resume.clone()).run(), "only root may resume it");
    resume.run().assert_success();
    for client in [low, urgent] {
        client.into_child().finish().assert_clean();
    }
}

#[test]
fn an_outsider_can_neither_join_nor_look_nor_lock() {
    if !is_root() {
        skip!("{NEEDS_ROOT}");
    }
    for flags in ["", " --containers"] {
        let node = Node::new("gpu/domain");
        node.create(flags);
        let (domain, table) = (node.domain.to_str().unwrap(), node.domain.join("xsched.table"));
        let unscheduled = Client::idle(&OUTSIDER.runs(node.client(OUTSIDER)));
        assert_eq!(node.rows().len(), 0);
        unscheduled.into_child().finish().assert_one_warning(&[domain, "Permission denied"]);

        for words in ["ps", "policy share", "pause 1", "domain create --group 54999"] {
            assert_refused(&OUTSIDER.runs(node.xsched(words)).run(), "Permission denied");
        }
        // Whoever could read the table could put a lock on it, and so keep members from their slots.
        for tool in [&["head", "-c1"][..], &["rm", "-f"], &["truncate", "-s0"]] {
            let program = Program::new(tool[0]).args(&tool[1..]).arg(&table).env("LC_ALL", "C");
            assert_refused(&OUTSIDER.runs(program).run(), "Permission denied");
        }
        MEMBERS[0].runs(node.xsched("policy fair")).run().assert_success();
    }
}

#[test]
fn a_directory_that_serves_another_purpose_is_refused_and_left_as_it_is() {
    if !is_root() {
        skip!("{NEEDS_ROOT}");
    }
    let node = Node::new("taken");
    node.create("");
    for (name, mode) in [("open", 0o755), ("sticky", 0o1777), ("theirs", 0o755)] {
        fs::create_dir(node.path(name)).unwrap();
        set_mode(&node.path(name), mode);
    }
    chown(node.path("theirs"), Some(OUTSIDER.id), None).unwrap();
    symlink("open", node.path("link")).unwrap();
    let listing = || Program::new("ls").arg("-lnR").arg(node.path("")).run().stdout;
    let before = listing();
    for (flags, path, why) in [
        ("-g no-such-group", "new", "there is no group \"no-such-group\""),
        ("-g 54999", "taken", "shared by the group 54000"),
        ("-g 54000", "prefix", "new or empty directory"),
        ("-g 54000", "sticky", "everybody's files"),
        ("-g 54000", "theirs", "belongs to another user"),
        ("-g 54000", "link/", "symbolic link"),
        ("-g 54000", "prefix/bin/xsched", "is a file"),
        ("-g 54000 --containers", "open/new", "nobody else"),
        ("-g 54000 --containers", "taken/new", "made without --containers"),
        ("-g 54000 --at-boot", "a b", "--at-boot needs a path"),
    ] {
        assert_refused(&node.xsched(&format!("domain create {flags}")).arg(node.path(path)).run(), why);
    }
    assert_eq!(listing(), before);
}

#[test]
fn a_domain_that_root_has_made_by_using_it_is_handed_over() {
    if !is_root() {
        skip!("{NEEDS_ROOT}");
    }
    let node = Node::new("gpu");
    node.xsched("policy fair").run().assert_success();
    assert_refused(&MEMBERS[0].runs(node.xsched("policy")).run(), "Permission denied");
    node.create("");
    assert_eq!(MEMBERS[0].runs(node.xsched("policy")).run().assert_success().stdout, "fair\n");
}

#[test]
fn the_table_is_for_those_who_may_write_to_its_directory() {
    if !is_root() {
        skip!("{NEEDS_ROOT}");
    }
    let (node, [member, _], root) = (Node::new("by-hand"), MEMBERS, User { id: 0, group: 0 });
    for (maker, directory, table) in [
        (member, (0, GROUP, 0o770), (member.id, GROUP, 0o660)),
        (member, (0, GROUP, 0o2775), (member.id, GROUP, 0o660)),
        (member, (0, 0, 0o1777), (member.id, member.id, 0o600)),
        (OUTSIDER, (OUTSIDER.id, GROUP, 0o770), (OUTSIDER.id, OUTSIDER.id, 0o600)),
        (root, (member.id, member.id, 0o700), (member.id, 0, 0o600)),
    ] {
        let (owner, group, mode) = directory;
        fs::create_dir(&node.domain).and_then(|()| chown(&node.domain, Some(owner), Some(group))).unwrap();
        set_mode(&node.domain, mode);
        maker.runs(node.xsched("policy fair")).run().assert_success();
        assert_eq!(owner_group_mode(&node.domain.join("xsched.table")), table, "mode {mode:o}");
        fs::remove_dir_all(&node.domain).unwrap();
    }
}

fn can_mount() -> bool {
    Program::new("unshare").args(["--mount", "true"]).run().status.success()
}

/// What `script` prints on a machine whose /run is empty. The command is its `$0`.
fn after_boot(script: &str) -> String {
    let (node, script) = (Node::new("unused"), format!("mount -t tmpfs -o mode=755 none /run; {script}"));
    let shell = Program::new("unshare").args(["--mount", "sh", "-ec", &script]);
    shell.arg(node.path("prefix/bin/xsched")).run().assert_success().stdout.clone()
}

#[test]
fn directories_that_docker_has_made_for_a_mount_are_handed_over() {
    if !can_mount() {
        skip!("needs mount namespaces");
    }
    let script = r#"umask 022; mkdir -p /run/xsched/54000/domain /run/xsched/54001/other
        "$0" domain create --group 54000 --containers
        "$0" domain create --group 54001 --containers || echo refused
        "$0" domain create --group 54002 --containers /run/xsched/54000/domain || echo refused
        cd /run/xsched; stat -c '%n %g %a' 54000 54000/domain 54001"#;
    assert_eq!(
        after_boot(script),
        "/run/xsched/54000/domain\nrefused\nrefused\n54000 54000 750\n54000/domain 54000 777\n54001 0 755\n"
    );
}

#[test]
fn systemd_makes_the_domain_again_at_boot() {
    if !can_mount() || find_program("systemd-tmpfiles").is_none() {
        skip!("needs mount namespaces and systemd-tmpfiles");
    }
    let script = r#"mount -t tmpfs none /etc/tmpfiles.d
        "$0" domain create --group root --at-boot; "$0" domain create --group " 54000" --containers --at-boot
        rm -r /run/xsched; systemd-tmpfiles --create /etc/tmpfiles.d/*
        cd /run/xsched; stat -c '%n %g %a' . root 54000 54000/domain"#;
    assert_eq!(
        after_boot(script),
        "/run/xsched/root\n/run/xsched/54000/domain\n. 0 755\nroot 0 2770\n54000 54000 750\n54000/domain 54000 777\n"
    );
}
