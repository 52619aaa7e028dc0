//! Containers that have only the library and the domain mounted.

use std::fs;

use serde_json::json;
use xsched_tests::opencl::{Client, on_pocl};
use xsched_tests::{Child, Program, say_skipped, skip, wait_until};

use crate::node::{GROUP, MEMBERS, Node, set_mode};
use crate::runc::{self, Container, NEEDS_RUNC};
use crate::{assert_refused, deployed};

fn member(node: &Node, host_name: &str) -> Container {
    let mut container = Container::new(node, host_name, json!(["opencl-client"]));
    container.add_pocl();
    container.user(1000, 1000);
    container.mount(&node.path("prefix/lib/libxsched.so"), "/libxsched.so", "ro");
    container.mount(&node.domain, "/xsched", "rw");
    container.env("LD_PRELOAD", "/libxsched.so");
    container.env("XSCHED_DOMAIN", "/xsched");
    container
}

/// Not every `runc` makes time namespaces, but each passes its own on.
fn with_clock_ahead(seconds: &str, program: Program) -> Program {
    let unshare = ["unshare", "--time", "--fork", "--monotonic", seconds];
    if Program::new("true").through(unshare).run().status.success() {
        return program.through(unshare);
    }
    say_skipped("clocks that differ: this kernel has no time namespaces");
    program
}

#[test]
fn priorities_hold_between_two_of_pid_1_and_killing_one_frees_the_other() {
    if !runc::is_available() {
        skip!("{NEEDS_RUNC}");
    }
    let node = Node::new("gpu/domain");
    node.create(" --containers");
    // So that a container has to make it, as a user whom the other does not know.
    fs::remove_file(node.domain.join("xsched.table")).unwrap();
    let [mut server, mut trainer] = ["server", "trainer"].map(|name| member(&node, name));
    server.map_users(200_000);
    trainer.map_users(300_000);
    server.env("XSCHED_PRIORITY", "10");
    server.env("XSCHED_NAME", "web \"1\"\x1b[2J");
    let mut low = Client::idle(&with_clock_ahead("500000", trainer.program()));
    let mut urgent = Client::busy(&with_clock_ahead("90000", server.program()));
    for pid in [server.pid(), trainer.pid()] {
        let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
        assert!(status.lines().any(|line| line.starts_with("NSpid:") && line.ends_with("\t1")), "{status}");
    }
    node.assert_held((&mut low, trainer.pid()), (&mut urgent, server.pid()));

    node.wait_row(json!({"pid": trainer.pid(), "workload": "trainer", "command": "opencl-client"}));
    node.wait_row(json!({"pid": server.pid(), "workload": r#"web "1"\x1b[2J"#}));
    let table = node.xsched("ps").run().stdout;
    assert!(table.contains("  WORKLOAD  ") && table.contains("  trainer  "), "{table}");
    let above = node.xsched("ps").env("XSCHED_DOMAIN", node.path("gpu")).run();
    assert!(above.assert_success().stdout.contains("  trainer  "), "{above}");
    let again = node
        .xsched(&format!("domain create --group {GROUP} --containers"))
        .env("XSCHED_DOMAIN", node.path("gpu"));
    assert_eq!(again.run().assert_success().stdout.trim(), node.domain.to_str().unwrap());
    // From within, pid 1 is the container's own program.
    trainer.exec("xsched set 1 --share 7").run().assert_clean();
    let shares: Vec<_> = node.rows().iter().map(|row| row["share"].clone()).collect();
    assert_eq!(shares, [100, 7]);

    server.kill();
    low.request("check");
    let [row] = &node.rows()[..] else { panic!("{:?}", node.rows()) };
    assert!(row["holds"].as_u64() > Some(0) && row["held_seconds"].as_f64() < Some(1000.0), "{row}");
    low.into_child().finish().assert_clean();
}

#[test]
fn set_up_node_leaves_a_directory_with_other_uses_alone() {
    let node = Node::new("domain");
    let outcome = Program::new(deployed("set-up-node")).arg(node.path("")).run();
    assert_refused(&outcome, "has other uses");
    assert!(!node.path("ld.so.preload").exists());
}

#[test]
fn a_container_with_the_group_yields_to_a_member_on_the_host() {
    if !runc::is_available() {
        skip!("{NEEDS_RUNC}");
    }
    let (node, [user, _]) = (Node::new("gpu"), MEMBERS);
    node.create("");
    let mut container = member(&node, "trainer");
    container.config["process"]["user"]["additionalGids"] = json!([GROUP]);
    let mut low = Client::idle(&container.program());
    let mut urgent = Client::busy(&user.runs(node.client(user).priority(10)));
    let urgent_pid = urgent.pid();
    node.assert_held((&mut low, container.pid()), (&mut urgent, urgent_pid));
    urgent.into_child().finish().assert_clean();
    low.request("check");
    low.into_child().finish().assert_clean();
}

#[test]
fn set_up_node_replaces_a_directory_that_docker_has_made_for_a_file() {
    let node = Node::new("unused");
    let path = format!("{}:/usr/bin:/bin", node.path("prefix/bin").display());
    let set_up = || Program::new(node.path("prefix/bin/set-up-node")).env("PATH", &path);
    assert!(set_up().arg("--help").run().assert_success().stdout.starts_with("usage: set-up-node"));
    assert_eq!(set_up().arg("--folder").run().status.code(), Some(2));

    let list = node.path("files/ld.so.preload");
    fs::create_dir_all(&list).unwrap();
    set_up().arg(node.path("files")).run().assert_success();
    assert_eq!(fs::read_to_string(list).unwrap(), "/var/lib/xsched/lib/libxsched.so\n");
}

#[test]
fn runs_of_set_up_node_at_once_leave_whole_files_and_harm_no_program() {
    let node = Node::new("domain");
    let path = format!("{}:/usr/bin:/bin", node.path("prefix/bin").display());
    let set_up = Program::new(node.path("prefix/bin/set-up-node")).env("PATH", &path).arg(node.path("files"));
    set_up.run().assert_success();
    let [installed, original] = ["files", "prefix"].map(|folder| node.path(folder).join("lib/libxsched.so"));
    let client =
        on_pocl(Program::new(node.path("prefix/bin/opencl-client"))).env("XSCHED_DOMAIN", &node.domain);
    let mut client = Client::idle(&client.preloads([&installed]));

    let runs = [(); 3].map(|()| set_up.spawn());
    let length = fs::metadata(original).unwrap().len();
    wait_until("all have ended", || {
        assert_eq!(fs::metadata(&installed).unwrap().len(), length);
        runs.iter().all(Child::has_exited)
    });
    runs.into_iter().for_each(|run| _ = run.finish().assert_success());
    assert_eq!(fs::read_dir(node.path("files/lib")).unwrap().count(), 1);
    client.request("in-order").request("check");
    node.wait_row(json!({"pid": client.pid()}));
    client.into_child().finish().assert_clean();
}

#[test]
fn a_program_that_gains_privileges_runs_with_the_preload_list_and_stays_out_of_the_domain() {
    if !runc::is_available() {
        skip!("{NEEDS_RUNC}");
    }
    let node = Node::new("gpu/domain");
    node.create(" --containers");
    fs::write(node.path("list"), "/libxsched.so\n").unwrap();
    let client = node.path("prefix/bin/opencl-client");
    // The library is in the variable as well as in the list. PoCL cannot compile under set-user-ID.
    for (mode, rows) in [(0o755, 1), (0o2755, 0)] {
        set_mode(&client, mode);
        let mut container = member(&node, "trainer");
        container.mount(&node.path("list"), "/etc/ld.so.preload", "ro");
        container.config["process"]["noNewPrivileges"] = false.into();
        let mut client = Client::idle(&container.program());
        client.request("in-order");
        client.request("check");
        assert!(
            fs::read_to_string(format!("/proc/{}/maps", container.pid())).unwrap().contains("libxsched.so")
        );
        assert_eq!(node.rows().len(), rows, "mode {mode:o}");
        client.into_child().finish().assert_success();
    }
}
