//! `xsched setup`, on machines of the tests' own.

use std::collections::BTreeSet;

use serde_json::json;
use xsched_tests::opencl::Client;
use xsched_tests::{find_program, skip};

use crate::assert_refused;
use crate::machine::{ALICE, BOB, CAROL, Machine, ROOT, RULES, finish, machine};
use crate::node::User;

const DOMAIN: &str = "/run/xsched/gpu";
const LIBRARY: &str = "/var/lib/xsched/lib/libxsched.so";
const REBOOT: &str = "mount -t tmpfs -o mode=755 none /run";

/// Differs after any change that setup could make.
fn state(machine: &Machine) -> String {
    let files = "-type d -printf '%p %m %G\\n' -o -printf '%p %m %G %s %i %T@\\n'";
    machine.run(&format!("find /etc /run /var/lib /usr/local/bin /dev/shm $HOME {files} | sort"))
}

#[track_caller]
fn assert_state(machine: &Machine, wanted: &str) {
    let now = state(machine);
    let [now, wanted] = [&*now, wanted].map(|state| state.lines().collect::<BTreeSet<_>>());
    assert!(now == wanted, "these differ: {:#?}", now.symmetric_difference(&wanted).collect::<Vec<_>>());
}

/// `script` after the part of a login that setup can change.
fn login(machine: &Machine, user: User, script: &str) -> xsched_tests::Program {
    machine.shell(
        user,
        &format!("for file in /etc/profile.d/xsched*; do [ ! -e $file ] || . $file; done; {script}"),
    )
}

#[track_caller]
fn assert_logins_work(machine: &Machine) {
    let outcome = login(machine, ALICE, "/bin/echo works").run();
    assert_eq!((&*outcome.assert_success().stdout, &*outcome.stderr), ("works\n", ""));
}

#[test]
fn one_command_makes_a_server_and_undo_leaves_no_trace() {
    let machine = machine!();
    let fresh = state(&machine);
    assert_refused(&machine.shell(ALICE, "xsched setup").run(), "sudo xsched setup");
    let announced = machine.run("xsched setup --dry-run");
    assert_eq!(machine.run("xsched setup --undo"), "There is nothing to change.\n");
    assert_state(&machine, &fresh);

    let done = machine.run("umask 077; xsched setup");
    for path in [DOMAIN, LIBRARY, RULES, "/etc/tmpfiles.d/xsched-gpu.conf", "/var/lib/xsched/history"] {
        let line = announced.lines().find(|line| line.contains(path));
        assert!(
            line.is_some_and(|line| done.contains(line)) && machine.path(path).exists(),
            "{path}: {done}"
        );
    }
    let set_up = state(&machine);
    assert!(machine.run("xsched setup").starts_with("There is nothing to change."));
    assert!(machine.run("xsched setup --undo --dry-run").contains(&format!("remove {LIBRARY}")));
    assert_state(&machine, &set_up);

    for user in [ALICE, CAROL] {
        let script = "XSCHED_HISTORY=off exec /usr/local/bin/xsched run opencl-client";
        let client = Client::idle(&machine.shell(user, script));
        machine.wait_row(DOMAIN, &client, json!({}));
        finish(client).assert_clean();
    }
    assert_eq!(login(&machine, ALICE, "echo $LD_PRELOAD").run().stdout, "\n");
    machine.run("/usr/local/bin/xsched setup --undo");
    assert_state(&machine, &fresh);
}

#[test]
fn a_groups_domain_is_back_after_a_boot() {
    let machine = machine!();
    if find_program("systemd-tmpfiles").is_none() {
        skip!("systemd-tmpfiles is not installed");
    }
    let modes = format!("stat -c '%g %a' {DOMAIN} /var/lib/xsched/history");
    machine.run("xsched setup --group students");
    for boot in ["systemd-tmpfiles --create /etc/tmpfiles.d/xsched*", "xsched setup >/dev/null"] {
        assert_eq!(machine.run(&format!("{REBOOT}; {boot}; {modes}")), "54000 2770\n54000 2770\n");
        let client = machine.preloaded(BOB, "");
        machine.wait_row(DOMAIN, &client, json!({}));
        finish(client).assert_clean();
    }
    let history = machine.shell(ALICE, "xsched history --csv").run();
    assert_eq!(history.assert_success().stdout.matches(r#","bob","#).count(), 2, "{history}");
    assert_refused(&machine.shell(CAROL, "xsched ps").run(), "Permission denied");
    assert_refused(&machine.shell(ROOT, "xsched setup --group root").run(), "group 54000 already");
}

#[test]
fn setup_mends_a_domain_that_a_program_of_roots_has_made_private() {
    let machine = machine!();
    machine.run("xsched setup");
    machine.run(&format!("{REBOOT}; xsched run true; xsched setup"));
    machine.shell(ALICE, "xsched policy fair").run().assert_success();
}

#[test]
fn undo_spares_programs_shells_edited_rules_and_the_history() {
    let machine = machine!();
    machine.run("xsched setup --logins");
    // Every example in the comments is a valid rule.
    machine.run(&format!(r"sed -Ei 's/^# (\[|[a-z_]+ = )/\1/' {RULES}"));
    let edited = machine.run(&format!("xsched setup >/dev/null; cat {RULES}"));
    assert!(edited.contains("\n[groups.students]\ncap = 50"), "{edited}");
    let client = Client::idle(&login(&machine, ALICE, "exec opencl-client"));
    machine.wait_row(DOMAIN, &client, json!({"cap": 50}));
    let mut shell = login(&machine, BOB, "echo $LD_PRELOAD; read -r _; /bin/echo works").spawn();
    shell.expect(LIBRARY);
    machine.shell(BOB, "echo night >/var/lib/xsched/history/history.jsonl.1").run().assert_success();

    assert!(machine.run("xsched setup --undo").contains("after the next boot"));
    assert_eq!(login(&machine, ALICE, "echo $LD_PRELOAD").run().stdout, "\n");
    machine.wait_row(DOMAIN, &client, json!({"cap": 100}));
    finish(client).assert_clean();
    machine.run("xsched setup --undo");
    assert_eq!((&*shell.ask(""), &*shell.finish().stderr), ("works", ""));

    machine.run(&format!("{REBOOT}; xsched setup --undo"));
    assert_eq!(machine.run("ls /var/lib/xsched; cat /var/lib/xsched/history/*.1"), "history\nnight\n");
    assert_eq!(machine.run("cat /etc/xsched.toml*"), edited);
    assert!(!machine.path(RULES).exists());
}

#[test]
fn a_job_that_outlives_the_undo_is_still_recorded() {
    let machine = machine!();
    machine.run("xsched setup");
    let client =
        Client::idle(&machine.shell(ALICE, "exec /usr/local/bin/xsched run --name last opencl-client"));
    machine.wait_row(DOMAIN, &client, json!({}));
    assert!(machine.run("xsched setup --undo").contains("programs still preload it"));
    finish(client).assert_clean();
    assert!(machine.run("xsched setup --undo").contains("The history stays in /var/lib/xsched/history."));
    assert_eq!(machine.run("ls /var/lib/xsched; test ! -e /run/xsched"), "history\n");
    assert!(machine.run("xsched setup >/dev/null; xsched history").contains("last"));
}

#[test]
fn what_was_there_before_is_used_and_never_removed() {
    let machine = machine!();
    machine.run(&format!(
        "xsched domain create --group students --containers --at-boot {DOMAIN}/domain; set-up-node"
    ));
    machine.write(RULES, format!("domain = '{DOMAIN}'\nhistory = 'off'\n[users.nobody-here]\n"));
    let before = state(&machine);
    let said = machine.run("xsched setup");
    assert!(
        said.contains("the user \"nobody-here\", which was not found") && !said.contains(DOMAIN),
        "{said}"
    );
    assert!(machine.run("xsched ps 2>&1").contains("the user \"nobody-here\", which was not found"));
    assert_refused(
        &machine.shell(ROOT, "xsched setup --domain other").run(),
        "names the domain /run/xsched/gpu",
    );
    machine.run("xsched setup --undo");
    assert_state(&machine, &before);

    machine.run("xsched setup; set-up-node");
    machine.write(RULES, "broken");
    assert_refused(&machine.shell(ROOT, "xsched setup").run(), "line 1");
    assert!(machine.run("xsched setup --undo").contains("remove /usr/local/bin/xsched"));
}

#[test]
fn a_library_that_does_not_load_reaches_no_login() {
    let machine = machine!();
    let damaged =
        "mkdir -p $HOME/bad; cd $HOME/bad; cp $(command -v xsched) .; head -c 9000 $LIBRARY >libxsched.so";
    let with_damaged = machine.shell(ROOT, &format!("{damaged}; ./xsched setup --logins"));
    assert_refused(&with_damaged.run(), "the library does not load");
    assert_eq!(login(&machine, ALICE, "echo $LD_PRELOAD").run().stdout, "\n");

    machine.run("xsched setup --logins");
    assert_refused(&with_damaged.run(), "the library does not load");
    machine.run(&format!("cmp $LIBRARY {LIBRARY}"));
    for harm in ["truncate -s 9000", "truncate -s 0", "rm"] {
        machine.run(&format!("{harm} {LIBRARY}"));
        assert_logins_work(&machine);
    }
    machine.run("xsched setup");
    let twice = login(&machine, ALICE, ". /etc/profile.d/xsched-logins.sh; echo $LD_PRELOAD");
    assert_eq!(twice.run().stdout, format!("{LIBRARY}\n"));
}

#[test]
fn a_full_disk_or_a_kill_leaves_a_machine_that_works_and_can_go_either_way() {
    let machine = machine!();
    let fresh = state(&machine);
    let full = machine.shell(ROOT, "mount -o remount,size=64k /var/lib; xsched setup --logins");
    assert_refused(&full.run(), "No space left");
    assert_logins_work(&machine);
    machine.run("xsched setup --undo; mount -o remount,size=1g /var/lib");
    assert_state(&machine, &fresh);

    // The kernel ends it in the middle of the library. The limit is in blocks of 512 bytes.
    let killed =
        "xsched setup; rm /var/lib/xsched/lib/*; ulimit -c 0; ulimit -f 100; exec xsched setup --logins";
    for (mend, is_set_up) in [("xsched setup --logins", true), ("xsched setup --undo", false)] {
        assert_eq!(machine.shell(ROOT, killed).run().status.code(), None);
        assert!(state(&machine).contains(".xsched-new-"));
        assert_logins_work(&machine);
        machine.run(mend);
        assert!(!state(&machine).contains(".xsched-new-"));
        assert_eq!(machine.path(LIBRARY).exists(), is_set_up);
    }
    assert_eq!(machine.run(&format!("{REBOOT}; ls -A /var/lib")), "");
}
