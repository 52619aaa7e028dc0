//! The machine's rules, with real users and groups.

use serde_json::json;
use xsched_tests::compile_c;
use xsched_tests::opencl::Client;

use crate::assert_refused;
use crate::machine::{ALICE, BOB, CAROL, Machine, ROOT, RULES, finish, machine};
use crate::node::User;

const DOMAIN: &str = "/run/xsched/lab";
/// Only `directory.c` knows her and her group.
const ANN: User = User { id: 54_010, group: 54_020 };

fn text(rest: &str) -> String {
    format!("domain = \"{DOMAIN}\"\n{rest}")
}

/// Gives `machine` a domain for all, and these rules besides.
fn rule(machine: &Machine, rest: &str) {
    machine.run(&format!("mkdir -p {DOMAIN}; chmod 777 {DOMAIN}"));
    machine.write(RULES, text(rest));
}

#[test]
fn users_join_with_no_variable_and_a_named_domain_wins() {
    let machine = machine!();
    rule(&machine, "");
    let mut low = machine.preloaded(ALICE, "");
    let mut urgent = Client::busy(&machine.shell(BOB, "exec xsched run -p 10 opencl-client"));
    low.request("in-order");
    machine.wait_row(DOMAIN, &low, json!({"state": "held", "held_by": urgent.pid()}));
    urgent.request("round");
    assert!(low.pending() > 0);
    for flags in ["", "--domain lab"] {
        let listed = machine.shell(CAROL, &format!("xsched ps {flags}")).run();
        assert!(listed.assert_success().stdout.contains(&low.pid().to_string()), "{listed}");
    }
    let apart = machine.preloaded(CAROL, "XSCHED_DOMAIN=/dev/shm/apart");
    machine.wait_row("/dev/shm/apart", &apart, json!({}));
    urgent.into_child().finish().assert_clean();
    [low, apart].into_iter().for_each(|client| _ = finish(client).assert_clean());
}

#[test]
fn a_bare_name_makes_no_private_domain() {
    let machine = machine!();
    let outcome = machine.shell(ALICE, "cd; xsched --domain gpu policy fair || test ! -e gpu").run();
    assert!(outcome.assert_success().stderr.contains("no domain ./gpu or /run/xsched/gpu"), "{outcome}");
    let script = "cd; mkdir gpu; xsched --domain gpu run printenv XSCHED_DOMAIN";
    assert!(machine.run(script).ends_with("/home-0/gpu\n"));
    // A folder of that name with no table in it is likely to be about something else.
    let script = "cd; rm -f gpu/*; mkdir -p /run/xsched/gpu; xsched --domain gpu run printenv XSCHED_DOMAIN";
    assert_eq!(machine.run(script), "/run/xsched/gpu\n");
}

#[test]
fn a_user_who_may_not_enter_is_told_once() {
    let machine = machine!();
    machine.run(&format!("xsched domain create --group students {DOMAIN}"));
    machine.write(RULES, text(""));
    let outcome = finish(Client::idle(&machine.shell(CAROL, "exec xsched run opencl-client")));
    assert_eq!(outcome.assert_one_warning(&[DOMAIN, "Permission denied"]).stderr.lines().count(), 1);
    assert_refused(&machine.shell(CAROL, "xsched ps").run(), "which the machine's rules name");
}

#[test]
fn the_user_wins_over_the_group_and_that_over_the_defaults() {
    let machine = machine!();
    let tables = "policy = 'Share'\n[defaults]\npriority = -2\nshare = 30\ncap = 90\n\
                  [users.alice]\ncap = '70%'\n[groups.students]\ncap = 50\nshare = 20\n";
    rule(&machine, tables);
    for (user, variables, [priority, share, cap]) in [
        (ALICE, "", [-2, 20, 70]),
        (BOB, "USER=alice", [-2, 20, 50]),
        (CAROL, "", [-2, 30, 90]),
        (BOB, "XSCHED_PRIORITY=0 XSCHED_CAP=100", [0, 20, 100]),
    ] {
        let client = machine.preloaded(user, variables);
        machine.wait_row(DOMAIN, &client, json!({"priority": priority, "share": share, "cap": cap}));
        assert!(machine.run("xsched policy").starts_with("share"));
        finish(client).assert_clean();
    }
}

#[test]
fn a_value_over_a_ceiling_is_lowered_with_one_warning_in_any_domain() {
    let machine = machine!();
    rule(&machine, "[defaults]\nmax_priority = 17\n[users.54001]\nmax_priority = 100\n");
    let start = |user, flags| {
        Client::idle(&machine.shell(user, &format!("exec xsched run -p 42 {flags} opencl-client")))
    };
    for (flags, domain) in [("", DOMAIN), ("--domain /dev/shm/own", "/dev/shm/own")] {
        let client = start(BOB, flags);
        machine.wait_row(domain, &client, json!({"priority": 17}));
        assert_eq!(finish(client).assert_one_warning(&["42", "17"]).stderr.lines().count(), 1);
    }
    let client = start(ALICE, "");
    machine.wait_row(DOMAIN, &client, json!({"priority": 42}));
    finish(client).assert_clean();
}

#[test]
fn members_follow_edits_in_any_encoding_and_outlive_a_broken_file() {
    let machine = machine!();
    rule(&machine, "[groups.students]\ncap = 50\n");
    let client = machine.preloaded(ALICE, "");
    machine.wait_row(DOMAIN, &client, json!({"cap": 50}));
    let notepad =
        |cap| format!("\u{feff}{}", text(&format!("[users.alice]\ncap = {cap}"))).replace('\n', "\r\n");
    machine.write(RULES, notepad(60));
    machine.wait_row(DOMAIN, &client, json!({"cap": 60}));
    machine.write("/etc/new", notepad(70).encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    machine.run(&format!("mv /etc/new {RULES}; xsched ps"));
    machine.wait_row(DOMAIN, &client, json!({"cap": 70}));
    machine.write(RULES, text("[defaults]\ncpa = 5"));
    machine.wait_row(DOMAIN, &client, json!({"cap": 100}));
    machine.write(RULES, "domain = '/dev/shm/other'\ndefaults.cap = 80");
    machine.wait_row(DOMAIN, &client, json!({"cap": 80}));
    finish(client).assert_one_warning(&[RULES, "line 3", "defaults.cpa"]);
}

#[test]
fn broken_rules_stop_the_command_and_no_program() {
    let machine = machine!();
    for (breaks, why) in [
        ("printf '[defaults]\\n\\ncap = 0\\n' >$F", "/etc/xsched.toml, line 3: defaults.cap"),
        ("printf '\"\\\\u001b[2J\" = 1' >$F", "[2J: unknown key"),
        ("mkfifo $F", "not a regular file"),
        ("mkdir $F", "a directory"),
        ("touch $F; chmod 600 $F", "Permission denied"),
    ] {
        machine.run(&format!("F={RULES}; rm -rf $F; {breaks}"));
        for words in ["ps", "ps --domain /dev/shm/x", "policy fair"] {
            assert_refused(&machine.shell(ALICE, &format!("xsched {words}")).run(), why);
        }
        let refusal = machine.shell(ALICE, "xsched man >/dev/null; xsched run true").run();
        assert!(refusal.status.code() == Some(125) && !refusal.stderr.contains('\x1b'), "{refusal}");
        let client = machine.preloaded(ALICE, "");
        machine.wait_row("/dev/shm/xsched-54001", &client, json!({"cap": 100}));
        finish(client).assert_one_warning(&["rules", why]);
    }
    assert_refused(
        &machine.shell(ROOT, "XSCHED_CONFIG=/no.toml xsched ps").run(),
        "/no.toml, which XSCHED_CONFIG names",
    );
}

/// Makes `directory.c` a source of names. Returns the variable with which a program finds it.
fn add_directory(machine: &Machine) -> String {
    let folder = machine.node.path("prefix/lib");
    compile_c(&folder, "libnss_directory.so.2", include_str!("directory.c"), &[]);
    machine.write("/etc/nsswitch.conf", "passwd: files directory\ngroup: files directory\n");
    format!("LD_LIBRARY_PATH={}", folder.display())
}

const FOR_ANN: &str = "[users.'ann.lee']\npriority = 3\n[groups.'lab staff']\ncap = 40\n";

#[test]
fn names_from_a_directory_reach_the_library_through_the_command() {
    let machine = machine!();
    let directory = add_directory(&machine);
    machine.write(RULES, "");
    let first = Client::idle(&machine.shell(ANN, &format!("{directory} exec xsched run opencl-client")));
    rule(&machine, FOR_ANN);
    machine.wait_row("/dev/shm/xsched-54010", &first, json!({"priority": 3, "cap": 40}));

    let bare = machine.preloaded(ANN, "LOGNAME=ann.lee");
    machine.wait_row(DOMAIN, &bare, json!({"priority": 3, "cap": 100}));
    machine.shell(ANN, &format!("{directory} xsched run true")).run().assert_success();
    let later = machine.preloaded(ANN, "");
    for client in [bare, later] {
        machine.wait_row(DOMAIN, &client, json!({"priority": 3, "cap": 40}));
        finish(client).assert_clean();
    }
}

#[test]
fn a_directory_that_hangs_holds_up_nobody() {
    let machine = machine!();
    let directory = add_directory(&machine);
    rule(&machine, FOR_ANN);
    machine.run(&format!("{directory} xsched setup; touch /etc/directory-is-down"));
    let lookup = machine.shell(ANN, &format!("{directory} timeout 0.5 getent passwd ann.lee")).run();
    assert_eq!(lookup.status.code(), Some(124), "{lookup}");

    let through_run =
        Client::idle(&machine.shell(ANN, &format!("{directory} exec xsched run opencl-client")));
    for client in [through_run, machine.preloaded(ANN, &directory)] {
        machine.wait_row(DOMAIN, &client, json!({"priority": 3, "cap": 40}));
        assert!(machine.run(&format!("{directory} xsched ps")).contains(&client.pid().to_string()));
        finish(client).assert_clean();
    }
}
