//! A real `kube-apiserver` and `etcd` on loopback, with the chart installed.

use std::net::TcpListener;
use std::path::PathBuf;
use std::time::Duration;
use std::{env, fs};

use serde_json::{Value, json};
use xsched_tests::{Child, Outcome, Program, find_program, wait_until};

use crate::deployed;
use crate::node::{Node, set_mode};

pub fn missing_program() -> Option<&'static str> {
    ["etcd", "kube-apiserver", "kubectl", "helm"].into_iter().find(|name| find_program(name).is_none())
}

/// An API server from before admission policies, if everything else for a cluster is there too.
pub fn old_server() -> Result<PathBuf, String> {
    const VARIABLE: &str = "XSCHED_TEST_OLD_APISERVER";
    missing_program().map_or(Ok(()), |name| Err(format!("{name} is not installed")))?;
    let server = env::var_os(VARIABLE).map(PathBuf::from).filter(|path| path.exists());
    server.ok_or(format!("{VARIABLE} names no kube-apiserver"))
}

/// As on GKE, only a namespace with a quota for them may use the critical classes.
fn limit_to_critical_pods() -> Value {
    let classes = ["system-node-critical", "system-cluster-critical"];
    let scope = json!({"scopeName": "PriorityClass", "operator": "In", "values": classes});
    let quota = json!({"apiVersion": "apiserver.config.k8s.io/v1", "kind": "ResourceQuotaConfiguration",
        "limitedResources": [{"resource": "pods", "matchScopes": [scope]}]});
    json!({"apiVersion": "apiserver.config.k8s.io/v1", "kind": "AdmissionConfiguration",
        "plugins": [{"name": "ResourceQuota", "configuration": quota}]})
}

pub fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

pub struct Cluster {
    _servers: [Child; 2],
    folder: PathBuf,
}

impl Cluster {
    pub fn with_policies(node: &Node) -> Self {
        let gates = [
            "--feature-gates=MutatingAdmissionPolicy=true",
            "--runtime-config=admissionregistration.k8s.io/v1beta1=true",
        ];
        Self::start(node, Program::new("kube-apiserver").args(gates))
    }

    pub fn start(node: &Node, server: Program) -> Self {
        let folder = node.path("cluster");
        fs::create_dir(&folder).unwrap();
        set_mode(&folder, 0o700);
        let (token, port) = (format!("{:x}", fastrand::u128(..)), free_port());
        fs::write(folder.join("tokens"), format!("{token},admin,1,system:masters\n")).unwrap();
        let config = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "test",
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "users": [{"name": "test", "user": {"token": token}}],
            "clusters": [{"name": "test", "cluster":
                {"server": format!("https://127.0.0.1:{port}"), "certificate-authority": "apiserver.crt"}}],
        });
        fs::write(folder.join("config"), config.to_string()).unwrap();
        set_mode(&folder.join("config"), 0o600);
        fs::write(folder.join("admission"), limit_to_critical_pods().to_string()).unwrap();

        let [clients, peers] = [free_port(), free_port()].map(|port| format!("http://127.0.0.1:{port}"));
        let etcd = format!(
            "--data-dir=etcd --listen-client-urls={clients} --advertise-client-urls={clients} --listen-peer-urls={peers}"
        );
        // Services get addresses on loopback, so the API server reaches a webhook that listens on its Service's.
        let services = format!("127.{}.{}.0/24", fastrand::u8(1..255), fastrand::u8(..));
        // No controller makes service accounts here. Their tokens may be signed with the server's own key.
        let api = format!(
            "--etcd-servers={clients} --bind-address=127.0.0.1 --advertise-address=127.0.0.1 --secure-port={port} \
             --endpoint-reconciler-type=none --cert-dir=. --token-auth-file=tokens --anonymous-auth=false \
             --disable-admission-plugins=ServiceAccount --service-account-issuer=test \
             --service-account-key-file=apiserver.key --service-account-signing-key-file=apiserver.key \
             --service-cluster-ip-range={services} --admission-control-config-file=admission"
        );
        let start = |(program, flags): (Program, String)| {
            program.args(flags.split(' ')).env("NO_PROXY", "*").current_dir(&folder).spawn()
        };
        let cluster = Self { _servers: [(Program::new("etcd"), etcd), (server, api)].map(start), folder };
        cluster.wait_until("the API server is ready", || {
            cluster.kubectl("get --raw /readyz").run().status.success()
        });
        cluster.wait_until("there is a namespace", || {
            cluster.kubectl("get namespace default").run().status.success()
        });
        cluster
    }

    /// For what takes seconds, and a program to ask.
    #[track_caller]
    pub fn wait_until(&self, what: &str, holds: impl Fn() -> bool) {
        wait_until(what, || {
            std::thread::sleep(Duration::from_millis(250));
            holds()
        });
    }

    /// A program that is to use this cluster.
    pub fn tool(&self, name: &str, words: &str) -> Program {
        let program = Program::new(name).args(words.split(' ')).env("HOME", &self.folder);
        program.env("KUBECONFIG", self.folder.join("config")).env("NO_PROXY", "*")
    }

    pub fn kubectl(&self, words: &str) -> Program {
        self.tool("kubectl", words)
    }

    pub fn helm(&self, words: &str) -> Program {
        self.tool("helm", words).args(["--namespace", "xsched"])
    }

    /// Installs or upgrades the chart, for `node`.
    pub fn install(&self, node: &Node, settings: &str) -> Outcome {
        let (files, state) = (node.path("files"), node.domain.parent().unwrap());
        let places = format!("node.files={},node.state={}", files.display(), state.display());
        let helm = self.helm("upgrade --install --create-namespace xsched").arg(deployed("chart"));
        helm.args(["--set", &places, "--set", settings]).run()
    }

    /// The pod that the chart's DaemonSet or Deployment would make.
    pub fn pod_of(&self, controller: &str) -> Value {
        let mut pod = self.get(&format!("{controller} -n xsched"))["spec"]["template"].take();
        (pod["apiVersion"], pod["kind"]) = ("v1".into(), "Pod".into());
        pod["metadata"]["generateName"] = "own-".into();
        pod
    }

    /// `words` are a verb, such as `create`, and its flags.
    pub fn send(&self, words: &str, object: &Value) -> Outcome {
        let mut kubectl = self.kubectl(words).args(["--validate=false", "-o", "json", "-f", "-"]).spawn();
        kubectl.send(&object.to_string());
        kubectl.finish()
    }

    /// The object as admission leaves it, which must be without a warning.
    #[track_caller]
    pub fn create(&self, object: &Value) -> Value {
        let outcome = self.send("create", object);
        assert_eq!(outcome.assert_success().stderr, "");
        serde_json::from_str(&outcome.stdout).unwrap()
    }

    #[track_caller]
    pub fn get(&self, what: &str) -> Value {
        serde_json::from_str(&self.kubectl(&format!("get -o json {what}")).run().assert_success().stdout)
            .unwrap()
    }
}

/// A pod that opts in, with one container.
pub fn pod(annotations: Value) -> Value {
    json!({
        "apiVersion": "v1", "kind": "Pod",
        "metadata": {"generateName": "job-", "labels": {"xsched/enabled": "true"}, "annotations": annotations},
        "spec": {"containers": [{"name": "main", "image": "pocl", "command": ["opencl-client"]}]},
    })
}
