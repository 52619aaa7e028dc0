//! A mount namespace with an `/etc`, a `/run` and the like of its own, and with users that have names.

use std::fs;
use std::path::PathBuf;

use serde_json::Value;
use xsched_tests::opencl::{Client, on_pocl};
use xsched_tests::{Child, Program, is_root, wait_until};

use crate::node::{GROUP, Node, User};

pub const ALICE: User = User { id: 54_001, group: GROUP };
pub const BOB: User = User { id: 54_002, group: GROUP };
/// Not in the group `students`, as the other two are.
pub const CAROL: User = User { id: 54_003, group: 54_999 };
pub const ROOT: User = User { id: 0, group: 0 };
pub const RULES: &str = "/etc/xsched.toml";

const BOOT: &str = concat!(include_str!("machine.sh"), "echo ready; read -r _");

/// A fresh [`Machine`]. Without the rights for one, the test is skipped.
macro_rules! machine {
    () => {
        match crate::machine::Machine::new() {
            Some(machine) => machine,
            None => xsched_tests::skip!("needs root and mount namespaces"),
        }
    };
}
pub(crate) use machine;

pub struct Machine {
    /// The namespace lasts as long as this process.
    init: Child,
    pub node: Node,
}

impl Machine {
    pub fn new() -> Option<Self> {
        (is_root() && Program::new("unshare").args(["--mount", "true"]).run().status.success()).then(|| {
            let node = Node::new("unused");
            let mut init =
                Program::new("unshare").args(["--mount", "sh", "-ec", BOOT, "sh"]).arg(node.path("")).spawn();
            init.expect("ready");
            Self { init, node }
        })
    }

    /// A file of the machine, as the test reaches it.
    pub fn path(&self, path: &str) -> PathBuf {
        format!("/proc/{}/root{path}", self.init.pid()).into()
    }

    pub fn write(&self, path: &str, bytes: impl AsRef<[u8]>) {
        fs::write(self.path(path), bytes).unwrap();
    }

    /// `script` as `user`, with no variable of xsched's. `xsched` and `opencl-client` are on its `PATH`, and
    /// `$LIBRARY` is the library.
    pub fn shell(&self, user: User, script: &str) -> Program {
        let home = self.node.path(&format!("home-{}", user.id));
        fs::create_dir_all(&home)
            .and_then(|()| std::os::unix::fs::chown(&home, Some(user.id), None))
            .unwrap();
        let shell = Program::new("sh")
            .args(["-ec", &format!("unset XSCHED_CONFIG XSCHED_HISTORY USER LOGNAME; {script}")]);
        let shell = shell.env("HOME", &home).env("POCL_CACHE_DIR", &home).env("XDG_STATE_HOME", &home);
        let shell =
            shell.env("PATH", format!("{}:/usr/bin:/bin:/usr/sbin", self.node.path("prefix/bin").display()));
        let shell = on_pocl(shell.env("LIBRARY", self.node.path("prefix/lib/libxsched.so")));
        user.runs(shell).through(["nsenter", "--mount", "--target", &self.init.pid().to_string()])
    }

    /// What `script` prints when root runs it.
    #[track_caller]
    pub fn run(&self, script: &str) -> String {
        self.shell(ROOT, script).run().assert_success().stdout.clone()
    }

    /// A client that has used the device, with nothing but the preload and `variables`.
    #[track_caller]
    pub fn preloaded(&self, user: User, variables: &str) -> Client {
        Client::idle(&self.shell(user, &format!("exec env {variables} LD_PRELOAD=$LIBRARY opencl-client")))
    }

    /// Waits until the row of `client` in the domain at `path` has all that `wanted` has.
    #[track_caller]
    pub fn wait_row(&self, path: &str, client: &Client, wanted: Value) {
        let fits = |row: &Value| wanted.as_object().unwrap().iter().all(|(key, value)| row[key] == *value);
        wait_until(&format!("{} is in {path} with {wanted}", client.pid()), || {
            let rows = self.run(&format!("XSCHED_CONFIG=/dev/null xsched ps --json --domain {path}"));
            let rows: Vec<Value> = serde_json::from_str(&rows).unwrap();
            rows.iter().any(|row| row["pid"] == client.pid() && row["commands"] != 0 && fits(row))
        });
    }
}

/// Lets `client` work once more, and end.
pub fn finish(mut client: Client) -> xsched_tests::Outcome {
    client.request("in-order").request("check");
    client.into_child().finish()
}
