//! Real containers. Their image is this machine's /usr, with the node's programs in /usr/local.

use std::fs;
use std::os::unix::fs::{chown, symlink};
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use serde_json::{Value, json};
use xsched_tests::{Program, find_program, is_root, wait_until};

use crate::node::Node;

pub const NEEDS_RUNC: &str = "needs root, namespaces and runc";
const IMAGE: [&str; 7] =
    ["/usr", "/bin", "/lib", "/lib64", "/etc/alternatives", "/etc/ld.so.cache", "/etc/OpenCL"];

pub fn is_available() -> bool {
    let can_unshare = || Program::new("unshare").args(["--mount", "--user", "true"]).run().status.success();
    is_root() && find_program("runc").is_some() && can_unshare()
}

/// It has a read-only root, no capabilities, and PID, IPC, UTS, mount and network namespaces of its own.
/// Dropping it ends it.
pub struct Container {
    pub config: Value,
    /// The program that runs it, with its flags.
    pub runtime: Vec<&'static str>,
    bundle: PathBuf,
    pub id: String,
}

impl Container {
    pub fn new(node: &Node, host_name: &str, args: Value) -> Self {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        let id = format!("xsched-test-{}-{}", std::process::id(), COUNT.fetch_add(1, Relaxed));
        let bundle = node.path(&id);
        fs::create_dir_all(bundle.join("rootfs")).unwrap();
        let made = |kind, at, options: &[&str]| json!({"type": kind, "source": kind, "destination": at, "options": options});
        let namespaces = ["pid", "ipc", "uts", "mount", "network"].map(|kind| json!({"type": kind}));
        let config = json!({
            "ociVersion": "1.0.2",
            "root": {"path": "rootfs", "readonly": true},
            "hostname": host_name,
            "process": {
                "args": args, "cwd": "/", "user": {"uid": 0, "gid": 0}, "capabilities": {}, "noNewPrivileges": true,
                "env": ["PATH=/usr/local/bin:/usr/bin:/bin"],
            },
            "mounts": [made("proc", "/proc", &[]), made("tmpfs", "/dev", &["mode=755"]), made("sysfs", "/sys", &["ro"])],
            "linux": {"namespaces": namespaces},
        });
        let mut container = Self { config, runtime: vec!["runc"], bundle, id };
        for path in IMAGE.into_iter().filter(|path| Path::new(path).exists()) {
            match fs::read_link(path) {
                Ok(target) => symlink(target, container.bundle.join(format!("rootfs{path}"))).unwrap(),
                Err(_) => container.mount(path.as_ref(), path, "ro"),
            }
        }
        container.mount(&node.path("prefix"), "/usr/local", "ro");
        container
    }

    /// What an image needs in order to run PoCL.
    pub fn add_pocl(&mut self) {
        push(&mut self.config["mounts"], json!({"type": "tmpfs", "source": "tmpfs", "destination": "/tmp"}));
        self.env("POCL_CACHE_DIR", "/tmp/pocl");
        self.env("POCL_MAX_PTHREAD_COUNT", "2");
        self.env("OCL_ICD_VENDORS", "/etc/OpenCL/vendors/pocl.icd");
    }

    pub fn mount(&mut self, from: &Path, to: &str, access: &str) {
        push(
            &mut self.config["mounts"],
            json!({"type": "bind", "source": from, "destination": to, "options": ["rbind", access]}),
        );
    }

    /// Of several with one name, the last counts.
    pub fn env(&mut self, name: &str, value: &str) {
        push(&mut self.config["process"]["env"], format!("{name}={value}").into());
    }

    pub fn user(&mut self, uid: u64, gid: u64) {
        self.config["process"]["user"] = json!({"uid": uid, "gid": gid});
    }

    /// Gives it a user namespace, whose root is `first` on the host.
    pub fn map_users(&mut self, first: u32) {
        let (linux, map) =
            (&mut self.config["linux"], json!([{"containerID": 0, "hostID": first, "size": 65536}]));
        push(&mut linux["namespaces"], json!({"type": "user"}));
        (linux["uidMappings"], linux["gidMappings"]) = (map.clone(), map);
        chown(self.bundle.join("rootfs"), Some(first), Some(first)).unwrap();
    }

    /// Leaves it in the host's namespace of this kind.
    pub fn share(&mut self, kind: &str) {
        self.config["linux"]["namespaces"]
            .as_array_mut()
            .unwrap()
            .retain(|namespace| namespace["type"] != kind);
    }

    /// The `runc` that runs it, and passes on its standard streams.
    pub fn program(&self) -> Program {
        fs::write(self.bundle.join("config.json"), self.config.to_string()).unwrap();
        self.runc().args(["run", "--pid-file", "pid", &self.id])
    }

    /// On the host, once it has been started.
    pub fn pid(&self) -> u32 {
        let file = self.bundle.join("pid");
        wait_until("the container has started", || file.exists());
        fs::read_to_string(file).unwrap().parse().unwrap()
    }

    pub fn exec(&self, words: &str) -> Program {
        self.runc().args(["exec", &self.id]).args(words.split(' '))
    }

    pub fn kill(&self) {
        self.runc().args(["kill", &self.id, "KILL"]).run().assert_success();
    }

    pub fn runc(&self) -> Program {
        Program::new(self.runtime[0])
            .args(&self.runtime[1..])
            .current_dir(&self.bundle)
            .arg("--root")
            .arg(self.bundle.join("state"))
    }
}

impl Drop for Container {
    fn drop(&mut self) {
        self.runc().args(["delete", "--force", &self.id]).run();
    }
}

fn push(list: &mut Value, item: Value) {
    list.as_array_mut().unwrap().push(item);
}
