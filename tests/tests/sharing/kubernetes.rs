//! The chart, from its installation to its removal. The steps share an API server, which is slow to start.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::os::unix::fs::MetadataExt;

use sched_core::model::Policy;
use serde_json::{Value, json};
use xsched_tests::opencl::Client;
use xsched_tests::{Child, Program, compile_c, find_program, say_skipped, skip};

use crate::cluster::{self, Cluster, free_port, pod};
use crate::kubelet::{self, text};
use crate::node::{Node, OUTSIDER, set_mode};
use crate::runc::{self, Container, NEEDS_RUNC};
use crate::{admission, assert_refused, deployed, webhook};

#[test]
fn the_chart_schedules_the_pods_that_opt_in() {
    if let Some(name) = cluster::missing_program() {
        skip!("{name} is not installed");
    }
    let node = Node::new("state/domain");
    let (cluster, port) = (Cluster::with_policies(&node), free_port());
    let plain = admission::plain_spec(&cluster);
    assert_refused(&cluster.install(&node, "policy=fair"), "set image.repository");
    assert_refused(&cluster.install(&node, "image.repository=xsched,metrics.prot=1"), "prot");
    let names: Vec<_> = Policy::all().flat_map(|policy| policy.names().to_vec()).collect();
    let advice = format!("no policy \"fast\": give one of {}", names.join(", "));
    assert_refused(&cluster.install(&node, "image.repository=xsched,policy=fast"), &advice);
    assert_refused(&cluster.install(&node, "image.repository=xsched,namespaceSelector.team=ml"), "team");
    assert_refused(&cluster.install(&node, "image.repository=localhost:5000/xsched:1"), "image.tag");
    for (value, made) in [
        ("metrics.address=::", r#"--listen, "[::]:9477""#),
        ("metrics.address=[::]", r#"--listen, "[::]:9477""#),
        ("metrics.address=,policy=null", r#"--listen, "0.0.0.0:9477""#),
        ("image.tag=sha256:ab", r#"image: "localhost:5000/xsched@sha256:ab""#),
    ] {
        let values =
            format!("template --kube-version 1.34.0 --set image.repository=localhost:5000/xsched,{value}");
        let outcome = cluster.helm(&values).arg(deployed("chart")).run();
        assert!(outcome.assert_success().stdout.contains(made), "{outcome}");
    }
    let settings =
        format!("image.repository=xsched,policy=hpf,metrics.address=127.0.0.1,metrics.port={port}");
    the_way_of_admission_suits_the_cluster(&cluster);
    the_released_chart_upgrades(&cluster);
    cluster.install(&node, &settings).assert_success();
    assert_eq!(cluster.get("mutatingwebhookconfigurations")["items"], json!([]));

    admission::check_all(&cluster, &plain);
    the_charts_own_pods_need_its_quota(&node, &cluster, &settings);
    if runc::is_available() {
        a_directory_with_other_uses_is_left_alone(&node, &cluster);
        pods_compete_across_a_restart_of_the_daemon(&node, &cluster, port);
        every_preload_of_a_pod_is_kept(&node, &cluster);
        programs_for_musl_still_run(&node, &cluster);
    } else {
        say_skipped(&format!("running the pods: {NEEDS_RUNC}"));
    }

    admission::only_the_chosen_namespaces_count(&node, &cluster, &settings, &plain);
    webhook::answers_as_the_policies_do(&node, &cluster, &settings);

    cluster.install(&node, &settings).assert_success();
    admission::wait_until_in_force(&cluster);
    admission::ends_with_the_chart(&cluster, &plain);
}

fn the_way_of_admission_suits_the_cluster(cluster: &Cluster) {
    let render = |flags: &str| {
        cluster
            .helm(&format!("template --set image.repository=xsched --kube-version {flags}"))
            .arg(deployed("chart"))
            .run()
    };
    let (webhook, beta, stable) = (
        "v1\nkind: MutatingWebhookConfiguration",
        "v1beta1\nkind: MutatingAdmissionPolicy",
        "v1\nkind: MutatingAdmissionPolicy",
    );
    for (flags, wanted) in [
        ("1.28.0", webhook),
        ("1.35.0", webhook),
        ("1.35.0 --api-versions admissionregistration.k8s.io/v1beta1/MutatingAdmissionPolicy", beta),
        ("1.35.0 --set admission=policies", beta),
        ("1.36.0", stable),
        ("1.36.0 --set admission=webhook", webhook),
    ] {
        let outcome = render(flags);
        let made = [webhook, beta, stable].into_iter().filter(|kind| outcome.stdout.contains(kind));
        assert_eq!(Vec::from_iter(made), [wanted], "{outcome}");
    }
    for version in ["v1.30.5-gke.1014001", "v1.36.1-gke.1000"] {
        let made = render(version).stdout;
        assert_eq!(made.contains(webhook), version < "v1.36");
        assert!(
            made.matches("/home/kubernetes/bin/xsched").count() >= 2 && !made.contains(r#""/var/lib/xsched"#)
        );
    }
    for (flags, why) in [
        ("1.27.0", ">=1.28"),
        ("1.33.0 --set admission=policies", "has no MutatingAdmissionPolicy"),
        ("1.33.0 --set admission=hook", "admission"),
        ("1.33.0 --set webhook.hostNetwork=true", "another webhook.port"),
        ("1.33.0 --set webhook.secretName=own", "webhook.ca together"),
    ] {
        assert_refused(&render(flags), why);
    }
}

/// The archive is `helm package` of the chart as it was released. Its values lack all that came later.
fn the_released_chart_upgrades(cluster: &Cluster) {
    let released = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/sharing/xsched-0.1.0.tgz");
    cluster
        .helm("install --create-namespace --set image.repository=xsched xsched")
        .arg(released)
        .run()
        .assert_success();
    let daemon = cluster.pod_of("daemonset/xsched");
    assert_refused(&cluster.send("create -n xsched", &daemon), "insufficient quota to match these scopes");

    let upgrade = cluster.helm("upgrade --reuse-values xsched").arg(deployed("chart"));
    assert_refused(&upgrade.clone().args(["--set", "admission=webhook"]).run(), "--reset-then-reuse-values");
    upgrade.run().assert_success();
    assert_eq!(cluster.pod_of("daemonset/xsched"), daemon);
    cluster.wait_until("the quota counts", || cluster.send("create -n xsched", &daemon).status.success());
}

fn the_charts_own_pods_need_its_quota(node: &Node, cluster: &Cluster, settings: &str) {
    let daemon = cluster.pod_of("daemonset/xsched");
    assert_eq!(daemon["spec"]["priorityClassName"], "system-node-critical");
    cluster.send("create -n xsched", &daemon).assert_success();
    cluster.install(node, &format!("{settings},priorityQuota=false")).assert_success();
    cluster.wait_until("the quota is gone", || {
        cluster.send("create -n xsched", &daemon).stderr.contains("insufficient quota")
    });
}

/// Runs the DaemonSet's pod, as far as its server listening.
fn start_daemon(node: &Node, cluster: &Cluster) -> (Container, Child) {
    let pod = &cluster.pod_of("daemonset/xsched");
    let container = |list: &str| kubelet::container(node, cluster, pod, &pod["spec"][list][0], &[]);
    assert_eq!(container("initContainers").program().run().assert_success().stderr, "");
    let mut metrics = container("containers");
    metrics.share("network");
    let mut server = metrics.program().spawn();
    assert!(server.line().ends_with("/metrics"));
    (metrics, server)
}

fn a_directory_with_other_uses_is_left_alone(node: &Node, cluster: &Cluster) {
    let pod = &cluster.pod_of("daemonset/xsched");
    let state = node.path("state");
    for (mode, file) in [(0o755, Some("other")), (0o755, Some(".other")), (0o1777, None)] {
        let set_up = kubelet::container(node, cluster, pod, &pod["spec"]["initContainers"][0], &[]);
        file.inspect(|file| fs::write(state.join(file), "").unwrap());
        set_mode(&state, mode);
        assert_refused(&set_up.program().run(), "node.state names a directory that has other uses");
        assert_eq!(fs::metadata(&state).unwrap().mode() & 0o7777, mode);
        fs::remove_dir_all(&state).unwrap();
    }
}

fn scrape(port: u16) -> String {
    let (mut stream, mut page) = (TcpStream::connect(("127.0.0.1", port)).unwrap(), String::new());
    stream.write_all(b"GET /metrics HTTP/1.1\r\nHost: xsched\r\nConnection: close\r\n\r\n").unwrap();
    stream.read_to_string(&mut page).unwrap();
    page
}

fn pods_compete_across_a_restart_of_the_daemon(node: &Node, cluster: &Cluster, port: u16) {
    let daemon = start_daemon(node, cluster);
    assert_refused(&OUTSIDER.runs(node.xsched("ps")).run(), "Permission denied");
    let admit = |priority: &str, user: u32| {
        let mut pod = pod(json!({"xsched/priority": priority, "xsched/share": "40%"}));
        pod["spec"]["containers"][0]["securityContext"] = json!({"runAsUser": user, "runAsGroup": user});
        pod["spec"]["containers"][0]["env"] = json!([{"name": "XSCHED_PRIORITY", "value": "5"}]);
        let pod = cluster.create(&pod);
        let name = format!("default/{}/main", text(&pod["metadata"]["name"]));
        (kubelet::container(node, cluster, &pod, &pod["spec"]["containers"][0], &[]), name)
    };
    let (trainer, name) = admit("-3", 1000);
    let mut low = Client::idle(&trainer.program());
    node.wait_row(json!({"pid": trainer.pid(), "workload": name, "priority": -3, "share": 40}));

    // The old library stays mapped, and the old table in use.
    drop(daemon);
    let inodes = || {
        ["files/lib/libxsched.so", "state/domain/xsched.table"]
            .map(|path| fs::metadata(node.path(path)).unwrap().ino())
    };
    let before = inodes();
    let (daemon, _server) = start_daemon(node, cluster);
    assert!(inodes()[0] != before[0] && inodes()[1] == before[1]);

    let (server, _) = admit("10", 2000);
    let mut urgent = Client::busy(&server.program());
    node.assert_held((&mut low, trainer.pid()), (&mut urgent, server.pid()));
    let page = scrape(port);
    let (series, labels) = (
        format!(r#"xsched_priority{{pid="{}","#, trainer.pid()),
        format!(r#"program="opencl-client",workload="{name}","#),
    );
    assert!(
        page.lines().any(|line| line.starts_with(&series) && line.contains(&labels) && line.ends_with(" -3")),
        "{page}"
    );
    assert!(daemon.exec("xsched ps").run().assert_success().stdout.contains(&name));
    trainer.exec("/var/lib/xsched/bin/xsched set 1 --cap 90").run().assert_clean();
    node.wait_row(json!({"pid": trainer.pid(), "cap": 90}));

    server.kill();
    low.request("check");
    low.into_child().finish().assert_clean();
}

fn every_preload_of_a_pod_is_kept(node: &Node, cluster: &Cluster) {
    const OWN: &str = "/usr/local/lib/libown.so";
    compile_c(&node.path("prefix/lib"), "libown.so", "int own;", &[]);
    let data = json!({"LD_PRELOAD": OWN});
    cluster
        .create(&json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "own"}, "data": data}));
    let by_reference = json!({"configMapKeyRef": {"name": "own", "key": "LD_PRELOAD"}});
    let containers = [
        ("env", "env", json!([{"name": "LD_PRELOAD", "value": OWN}])),
        ("value-from", "env", json!([{"name": "LD_PRELOAD", "valueFrom": by_reference}])),
        ("env-from", "envFrom", json!([{"configMapRef": {"name": "own"}}])),
        ("image", "env", Value::Null),
    ];
    let containers = containers
        .map(|(name, key, value)| json!({"name": name, "image": name, "command": ["cat", "/proc/self/maps"], key: value}));
    let mut pod = pod(json!({}));
    pod["spec"] = json!({"initContainers": containers[..1], "containers": containers[1..]});
    let pod = cluster.create(&pod);
    for spec in ["initContainers", "containers"].iter().flat_map(|list| pod["spec"][list].as_array().unwrap())
    {
        let image_env: &[_] = if spec["image"] == "image" { &[("LD_PRELOAD", OWN)] } else { &[] };
        let outcome = kubelet::container(node, cluster, &pod, spec, image_env).program().run();
        let has_both =
            [OWN, "/var/lib/xsched/lib/libxsched.so"].iter().all(|path| outcome.stdout.contains(path));
        assert!(has_both && outcome.stderr.is_empty(), "{spec}: {outcome}");
    }
}

fn programs_for_musl_still_run(node: &Node, cluster: &Cluster) {
    let Some(compiler) = find_program("musl-gcc") else {
        return say_skipped("musl: musl-gcc is not installed");
    };
    fs::write(node.path("hello.c"), "int puts(const char *); int main(void) { return puts(\"hello\") < 0; }")
        .unwrap();
    Program::new(compiler)
        .args(["hello.c", "-o", "prefix/bin/hello"])
        .current_dir(node.path(""))
        .run()
        .assert_success();
    let mut pod = pod(json!({}));
    pod["spec"]["containers"][0]["command"] = json!(["hello"]);
    let pod = cluster.create(&pod);
    let outcome = kubelet::container(node, cluster, &pod, &pod["spec"]["containers"][0], &[]).program().run();
    assert_eq!((&*outcome.assert_success().stdout, &*outcome.stderr), ("hello\n", ""));
}
