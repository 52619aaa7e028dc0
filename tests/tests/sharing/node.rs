//! A machine of a test's own: xsched installed where every user can reach it, and a place for a domain.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, chown};
use std::path::{Path, PathBuf};

use serde_json::Value;
use xsched_tests::opencl::{Client, on_pocl};
use xsched_tests::{Domain, Program, artifact, library, wait_until};

use crate::deployed;

/// None of these need be in /etc/passwd or /etc/group.
pub const GROUP: u32 = 54_000;
pub const MEMBERS: [User; 2] = [User { id: 54_001, group: GROUP }, User { id: 54_002, group: GROUP }];
pub const OUTSIDER: User = User { id: 54_003, group: 54_999 };

#[derive(Clone, Copy)]
pub struct User {
    pub id: u32,
    /// A supplementary one.
    pub group: u32,
}

pub struct Node {
    files: Domain,
    pub domain: PathBuf,
}

impl Node {
    /// `domain` is relative to the node's folder, and is not made.
    pub fn new(domain: &str) -> Self {
        let files = Domain::new();
        set_mode(files.scratch(), 0o755);
        let node = Self { domain: files.scratch().join(domain), files };
        for (file, folder) in [
            (library(), "prefix/lib"),
            (artifact("xsched", "xsched"), "prefix/bin"),
            (artifact("opencl-client", "opencl-client"), "prefix/bin"),
            (deployed("set-up-node"), "prefix/bin"),
        ] {
            // Not in this process, whose children would inherit a descriptor that keeps the file from running.
            Program::new("install").arg("-Dt").args([node.path(folder), file]).run().assert_success();
        }
        node
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.files.scratch().join(name)
    }

    pub fn xsched(&self, words: &str) -> Program {
        let program = Program::new(self.path("prefix/bin/xsched"));
        program.args(words.split(' ')).env("XSCHED_DOMAIN", &self.domain)
    }

    /// Makes the domain for [`GROUP`].
    #[track_caller]
    pub fn create(&self, flags: &str) {
        let outcome = under_umask("077", self.xsched(&format!("domain create --group {GROUP}{flags}"))).run();
        assert_eq!(outcome.assert_success().stdout, format!("{}\n", self.domain.display()));
        assert_eq!(outcome.stderr, "");
    }

    /// The OpenCL client in the domain, with a cache that `user` can write.
    pub fn client(&self, user: User) -> Program {
        let cache = self.path(&format!("cache-{}", user.id));
        fs::create_dir_all(&cache).and_then(|()| chown(&cache, Some(user.id), None)).unwrap();
        let client = on_pocl(Program::new(self.path("prefix/bin/opencl-client")));
        let client = client.env("POCL_CACHE_DIR", cache).env("XSCHED_DOMAIN", &self.domain);
        client.preloads([self.path("prefix/lib/libxsched.so")])
    }

    pub fn rows(&self) -> Vec<Value> {
        serde_json::from_str(&self.xsched("ps --json").run().assert_success().stdout).unwrap()
    }

    /// Waits until `xsched ps` has a row with all that `wanted` has.
    #[track_caller]
    pub fn wait_row(&self, wanted: Value) -> Value {
        let fits = |row: &Value| wanted.as_object().unwrap().iter().all(|(key, value)| row[key] == *value);
        let mut found = None;
        wait_until(&format!("there is the row {wanted}"), || {
            found = self.rows().into_iter().find(fits);
            found.is_some()
        });
        found.unwrap()
    }

    /// Gives `low` work while `urgent` is busy. None of it may run, even for longer than a lease.
    #[track_caller]
    pub fn assert_held(&self, (low, pid): (&mut Client, u32), (urgent, by): (&mut Client, u32)) {
        low.request("in-order");
        self.wait_row(serde_json::json!({"pid": pid, "state": "held", "held_by": by}));
        for _ in 0..3 {
            urgent.request("round");
        }
        assert!(low.pending() > 0);
    }
}

impl User {
    pub fn runs(self, program: Program) -> Program {
        let Self { id, group } = self;
        let ids = [format!("--reuid={id}"), format!("--regid={id}"), format!("--groups={group}")];
        program.through(ids).through(["setpriv"])
    }
}

pub fn under_umask(umask: &str, program: Program) -> Program {
    program.through(["sh", "-c", r#"umask "$0" && exec "$@""#, umask])
}

pub fn set_mode(path: &Path, mode: u32) {
    fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
}
