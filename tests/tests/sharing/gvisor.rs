//! Real sandboxes of gVisor's, on the stand-in driver.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};
use xsched_tests::opencl::Client;
use xsched_tests::{Child, Outcome, Program, artifact, find_program, is_root, skip, wait_until};

use crate::assert_refused;
use crate::node::{MEMBERS, Node};
use crate::runc::Container;

const WARNING: &str = "is mounted from outside this sandbox";
const CLIENT: &str = "LD_PRELOAD=/usr/local/lib/libxsched.so cuda-client";
const STEADY: &str = "start kernel micros=5000 batch=8";

macro_rules! node {
    () => {{
        if find_program("runsc").is_none() {
            skip!("runsc is not installed");
        }
        if !is_root() || !Program::new("unshare").args(["--mount", "--user", "true"]).run().status.success() {
            skip!("needs root and mount namespaces");
        }
        let node = Node::new("gpu/domain");
        for (file, name) in [
            (artifact("cuda-client", "cuda-client"), "prefix/bin/cuda-client"),
            (artifact("standin-cuda", "libstandin_cuda.so"), "prefix/lib/libcuda.so.1"),
        ] {
            Program::new("install").args([file, node.path(name)]).run().assert_success();
        }
        node
    }};
}

struct Sandbox {
    container: Container,
    _init: Child,
}

impl Sandbox {
    /// With the host's directory `volume` mounted at `at`.
    fn start(node: &Node, flags: &[&'static str], volume: &Path, at: &str) -> Self {
        let mut container = Container::new(node, "sandbox", json!(["sh", "-c", "echo ready; read -r _"]));
        container.runtime = [&["runsc", "--network=none", "--ignore-cgroups"], flags].concat();
        container.add_pocl();
        container.mount(volume, at, "rw");
        if at != "/dev/shm" {
            let shm = json!({"type": "tmpfs", "source": "shm", "destination": "/dev/shm", "options": ["mode=1777"]});
            container.config["mounts"].as_array_mut().unwrap().push(shm);
        }
        container.env("LD_LIBRARY_PATH", "/usr/local/lib");
        container.env("XSCHED_HISTORY", "off");
        let mut init = container.program().spawn();
        init.expect("ready");
        Self { container, _init: init }
    }

    /// `words` may begin with variables.
    fn program(&self, user: u32, words: &str) -> Program {
        self.container
            .runc()
            .args(["exec", "--user", &user.to_string(), &self.container.id, "env"])
            .args(words.split(' '))
    }

    fn busy(&self, user: u32, words: &str) -> Child {
        let mut client = self.program(user, words).spawn();
        assert_eq!(client.ask(STEADY), "started");
        client
    }

    /// Waits until `xsched ps` has just the jobs that are `wanted`, with these states, and returns how it ended.
    #[track_caller]
    fn wait_jobs(&self, domain: &str, wanted: &[[&str; 2]]) -> Outcome {
        let mut last = None;
        wait_until(&format!("the sandbox has {wanted:?}"), || {
            let outcome =
                last.insert(self.program(0, &format!("XSCHED_DOMAIN={domain} xsched ps --json")).run());
            let rows: Vec<Value> = serde_json::from_str(&outcome.assert_success().stdout).unwrap();
            rows.iter()
                .map(|row| ["job", "state"].map(|key| row[key].as_str().unwrap()))
                .eq(wanted.iter().copied())
        });
        last.unwrap()
    }
}

#[track_caller]
fn finish(mut client: Child) -> Outcome {
    assert!(client.ask("finish").starts_with("ok "));
    client.finish()
}

fn names_in(directory: &Path) -> Vec<String> {
    fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect()
}

#[test]
fn each_sandbox_schedules_its_own_and_leaves_the_hosts_members_alone() {
    let node = node!();
    node.create(" --containers");
    let mut on_host = Client::idle(&node.client(MEMBERS[0]).priority(5));
    let own = || {
        sched_core::observe(&node.domain).unwrap().iter().map(|it| (it.id, it.priority, it.holds)).collect()
    };
    let before: Vec<_> = own();
    assert_eq!(before.len(), 1);

    let [first, second] = [(); 2].map(|()| Sandbox::start(&node, &[], &node.domain, "/xsched"));
    let low = first.busy(1000, &format!("XSCHED_DOMAIN=/xsched XSCHED_NAME=low {CLIENT}"));
    let urgent = first.busy(2000, "XSCHED_DOMAIN=/xsched/ XSCHED_NAME=urgent xsched run -p 10 cuda-client");
    let other = second.busy(0, &format!("XSCHED_DOMAIN=/xsched XSCHED_NAME=other {CLIENT}"));
    let listing = first.wait_jobs("/xsched", &[["urgent", "running"], ["low", "held"]]);
    assert!(
        matches!(listing.stderr.lines().collect::<Vec<_>>()[..], [only] if only.contains(WARNING)),
        "{listing}"
    );
    second.wait_jobs("/xsched", &[["other", "running"]]);
    assert_eq!(own(), before);

    second.program(0, "xsched policy fair --domain /xsched").run().assert_success();
    assert_eq!(node.xsched("policy").run().stdout, "priority\n");
    assert_refused(&second.program(0, "xsched domain create --group 0 /xsched").run(), WARNING);

    let outcome = finish(urgent);
    assert_eq!(outcome.assert_one_warning(&[WARNING]).stderr.lines().count(), 1, "{outcome}");
    first.wait_jobs("/xsched", &[["low", "running"]]);
    for client in [low, other] {
        finish(client).assert_one_warning(&[WARNING, "\"/xsched\""]);
    }
    assert_eq!((own(), names_in(&node.domain)), (before, vec!["xsched.table".into()]));
    on_host.request("in-order").request("check");
    on_host.into_child().finish().assert_clean();
}

/// On the host, such a table is replaced if nobody has a lock on it.
#[test]
fn a_table_that_looks_unusable_is_not_replaced() {
    let node = node!();
    node.create(" --containers");
    let table = node.domain.join("xsched.table");
    fs::write(&table, "of another release").unwrap();
    for flags in [&[][..], &["--overlay"]] {
        let sandbox = Sandbox::start(&node, flags, &node.domain, "/xsched");
        let client = sandbox.busy(0, &format!("XSCHED_DOMAIN=/xsched {CLIENT}"));
        sandbox.wait_jobs("/xsched", &[["cuda-client", "running"]]);
        finish(client).assert_one_warning(&[WARNING]);
        assert_eq!(fs::read(&table).unwrap(), b"of another release");
    }
}

#[test]
fn only_a_domain_that_was_meant_to_be_shared_is_warned_of() {
    let node = node!();
    let volume = node.path("volume");
    fs::create_dir(&volume).unwrap();
    // The last is the default domain under `--ipc=host`.
    for (at, cases) in [
        ("/volume", &[("", false), ("/tmp/own", false), ("/on-the-root", false), ("/volume/new", true)][..]),
        ("/dev/shm", &[("", false)]),
    ] {
        let sandbox = Sandbox::start(&node, &[], &volume, at);
        for &(domain, is_warned) in cases {
            let client = sandbox.busy(0, &format!("XSCHED_DOMAIN={domain} {CLIENT}"));
            let listing = sandbox.wait_jobs(domain, &[["cuda-client", "running"]]);
            for outcome in [listing, finish(client)] {
                let said =
                    (outcome.assert_success().stderr.lines().count(), outcome.stderr.contains(WARNING));
                assert_eq!(said, (is_warned.into(), is_warned), "{outcome}");
            }
        }
        assert_eq!(names_in(&volume), [""; 0]);
    }
}
