//! The chart in a cluster without admission policies, where `xsched webhook` admits the pods.

use std::fs;

use serde_json::{Value, json};
use xsched_tests::{Child, Program, skip};

use crate::admission::{self, TRY, cron_job, deployment, labelled};
use crate::cluster::{self, Cluster, free_port, pod};
use crate::kubelet::text;
use crate::node::Node;
use crate::{assert_refused, deployed};

const DEPLOYMENT: &str = "deployment/xsched-webhook";

#[test]
fn the_webhook_admits_pods_in_an_older_cluster() {
    let server = match cluster::old_server() {
        Ok(server) => server,
        Err(why) => skip!("{why}"),
    };
    let node = Node::new("state/domain");
    let cluster = Cluster::start(&node, Program::new(server));
    let plain = admission::plain_spec(&cluster);
    let settings = format!("image.repository=xsched,webhook.port={}", free_port());
    cluster.install(&node, &settings).assert_success();

    let mut webhook = Webhook::start(&node, &cluster);
    admission::check_all(&cluster, &plain);
    a_large_pod_is_admitted_and_updated(&cluster);
    what_is_no_review_is_refused(&node, &cluster, &webhook);
    // It goes on with the certificate that it has, so this also shows that an upgrade keeps that.
    admission::only_the_chosen_namespaces_count(&node, &cluster, &settings, &plain);
    cluster.install(&node, &settings).assert_success();
    a_certificate_may_be_ones_own_and_be_replaced(&node, &cluster, &settings, &mut webhook);

    drop(webhook);
    only_pods_that_opt_in_are_refused_while_it_is_down(&cluster, &plain);
    admission::ends_with_the_chart(&cluster, &plain);
}

#[test]
fn a_bad_certificate_is_refused_at_the_start() {
    let node = Node::new("domain");
    fs::write(node.path("empty"), "").unwrap();
    for (file, why) in [("missing", "No such file"), ("empty", "a certificate in PEM from empty")] {
        let flags =
            format!("webhook --port 0 --node-files /a --node-state /b --certificate {file} --key {file}");
        assert_refused(&node.xsched(&flags).current_dir(node.path("")).run(), why);
    }
}

/// The Deployment's command, outside a container and on its Service's address.
pub struct Webhook {
    process: Child,
    url: String,
}

impl Webhook {
    /// Returns when the API server uses it.
    pub fn start(node: &Node, cluster: &Cluster) -> Self {
        let (pod, service) = (cluster.pod_of(DEPLOYMENT), cluster.get("service/xsched-webhook -n xsched"));
        let container = &pod["spec"]["containers"][0];
        assert_eq!(service["spec"]["selector"], pod["metadata"]["labels"]);
        assert_eq!(service["spec"]["ports"][0]["targetPort"], container["ports"][0]["name"]);
        mount_secret(node, cluster);
        let place = |word: &Value| {
            text(word).replace("$(POD_IP)", text(&service["spec"]["clusterIP"])).replace("=/tls/", "=")
        };
        let words = Vec::from_iter(container["command"].as_array().unwrap()[1..].iter().map(place));
        let mut process = node.xsched(&words.join(" ")).current_dir(node.path("")).spawn();
        let url = process.line();
        assert!(url.ends_with(&format!(":{}", container["ports"][0]["containerPort"])), "{url}");
        admission::wait_until_in_force(cluster);
        Self { process, url }
    }
}

/// Writes the files of the pod's Secret into the node's folder.
fn mount_secret(node: &Node, cluster: &Cluster) {
    let pod = cluster.pod_of(DEPLOYMENT);
    let secret = text(&pod["spec"]["volumes"][0]["secret"]["secretName"]);
    for file in ["tls.crt", "tls.key"] {
        fs::write(node.path(file), from_secret(cluster, secret, file)).unwrap();
    }
}

fn from_secret(cluster: &Cluster, secret: &str, file: &str) -> String {
    let get = cluster.kubectl(&format!("get -n xsched secret/{secret} -o"));
    let outcome = get.arg(format!(r#"go-template={{{{index .data "{file}" | base64decode}}}}"#)).run();
    outcome.assert_success().stdout.clone()
}

/// Changes a cluster from the policies to the webhook. Every word and every field must stay the same.
pub fn answers_as_the_policies_do(node: &Node, cluster: &Cluster, settings: &str) {
    let mut rich = pod(
        json!({"xsched/priority": " 5", "xsched/share": "40%", "xsched/cap": "90", "xsched/swap": "on",
        "xsched/memory": "4Gi", "xsched/reserve": "10%", "xsched/latency": "1.3x", "xsched/deadline": "20ms"}),
    );
    let twice = json!([{"name": "XSCHED_CAP", "value": "1"}, {"name": "XSCHED_CAP", "value": "2"}]);
    rich["spec"] = json!({"volumes": [{"name": "map", "configMap": {"name": "map"}}],
        "initContainers": [{"name": "init", "image": "a", "volumeMounts": [{"name": "map", "mountPath": "/etc"}]}],
        "containers": [{"name": "main", "image": "a", "env": twice, "resources": {"limits": {"nvidia.com/gpu": 1}}},
            {"name": "named", "image": "a", "env": [{"name": "XSCHED_NAME", "value": "own"}],
                "volumeMounts": [{"name": "map", "mountPath": "/etc/ld.so.preload", "subPath": "list"}]}]});
    let odd = labelled(
        json!({"xsched/cap": "1", "Xsched": "1"}),
        json!({"xsched/enabled": "1", "xsched/swap": ""}),
    );
    let mut objects = vec![rich, pod(json!({"xsched/name": "$(A)"})), cron_job(&odd), odd];
    objects.push(labelled(json!({"xsched/enabled": ""}), json!({})));
    let keys =
        ["cap", "deadline", "latency", "memory", "name", "priority", "reserve", "share", "swap", "other"];
    objects.extend(keys.map(|key| pod(json!({format!("xsched/{key}"): "\"a\"\tb"}))));

    let answer = |object: &Value| {
        let outcome = cluster.send(TRY, object);
        // What comes before our words names the policy or the webhook.
        let ours = |line: &str| {
            let starts = ["': ", "denied request: ", "denied the request: ", "Warning: "];
            starts.iter().find_map(|start| line.split_once(start)).map_or(line, |(_, rest)| rest).to_owned()
        };
        let mut said = Vec::from_iter(outcome.stderr.lines().map(ours));
        said.sort();
        (serde_json::from_str::<Value>(&outcome.stdout).ok().map(|object| object["spec"].clone()), said)
    };
    let by_policies = Vec::from_iter(objects.iter().map(answer));

    cluster
        .install(node, &format!("{settings},admission=webhook,webhook.port={}", free_port()))
        .assert_success();
    assert_eq!(cluster.get("mutatingadmissionpolicies,validatingadmissionpolicies")["items"], json!([]));
    let _webhook = Webhook::start(node, cluster);
    cluster.wait_until("the policies are gone", || {
        cluster.send(TRY, &pod(json!({"xsched/cap": "0"}))).stderr.contains("admission webhook")
            && !cluster.send(TRY, &objects[2]).stderr.contains("Policy")
    });
    for (object, wanted) in objects.iter().zip(by_policies) {
        assert_eq!(answer(object), wanted, "{object}");
    }
}

fn a_large_pod_is_admitted_and_updated(cluster: &Cluster) {
    let mut large = pod(json!({}));
    large["spec"]["containers"][0]["args"] = json!(["a".repeat(1 << 20)]);
    let large = cluster.create(&large);
    assert!(large["spec"]["containers"][0]["env"].to_string().contains("XSCHED_DOMAIN"));
    let outcome =
        cluster.kubectl(&format!("label pod/{} xsched/enabled-", text(&large["metadata"]["name"]))).run();
    assert!(outcome.assert_success().stderr.contains("only when a pod is created"), "{outcome}");
}

fn what_is_no_review_is_refused(node: &Node, cluster: &Cluster, webhook: &Webhook) {
    fs::write(node.path("ca.crt"), from_secret(cluster, "xsched-webhook", "ca.crt")).unwrap();
    let ask = |words: &str| {
        let to = "--tls-server-name=xsched-webhook.xsched.svc --certificate-authority=ca.crt --token=none --server";
        cluster.kubectl(&format!("{words} {to} {}", webhook.url)).current_dir(node.path("")).run()
    };
    let post = |path: &str, body: &str| {
        fs::write(node.path("body"), body).unwrap();
        ask(&format!("create --raw {path} -f body"))
    };
    assert_refused(&post("/mutation", "{"), "BadRequest");
    assert_refused(&post("/validation", r#"{"request": {"uid": "1"}}"#), "BadRequest");
    assert_refused(&post("/", "{}"), "NotFound");
    for spec in [json!(1), json!({"volumes": 1, "containers": [1, [], {"env": [1], "volumeMounts": "a"}]})] {
        let mut odd = pod(json!({"xsched/cap": 1}));
        odd["spec"] = spec;
        for path in ["/mutation", "/validation", "/advice"] {
            let outcome = post(path, &json!({"request": {"uid": "7", "object": odd}}).to_string());
            assert!(outcome.assert_success().stdout.contains(r#""uid":"7""#), "{outcome}");
        }
    }
    let pod = cluster.pod_of(DEPLOYMENT);
    ask(&format!("get --raw {}", text(&pod["spec"]["containers"][0]["readinessProbe"]["httpGet"]["path"])))
        .assert_success();
}

fn a_certificate_may_be_ones_own_and_be_replaced(
    node: &Node,
    cluster: &Cluster,
    settings: &str,
    webhook: &mut Webhook,
) {
    // Without the cluster to look in, Helm makes another.
    let render = |values: &str| {
        let helm = cluster.helm("template xsched --kube-version 1.28.0").arg(deployed("chart"));
        helm.args(["--set", values]).run().assert_success().stdout.clone()
    };
    let rendered = render(settings);
    let data =
        rendered.lines().find_map(|line| line.strip_prefix("data: ").filter(|data| data.contains("tls.key")));
    let data: Value = serde_json::from_str(data.unwrap()).unwrap();
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "own"}, "data": data});
    cluster.send("create -n xsched", &secret).assert_success();
    let own =
        format!("{settings},webhook.secretName=own,webhook.ca={}", from_secret(cluster, "own", "ca.crt"));
    assert_eq!(render(&own), render(&own));

    cluster.install(node, &own).assert_success();
    cluster.wait_until("the old certificate is refused", || {
        cluster.send(TRY, &pod(json!({}))).stderr.contains("x509")
    });
    fs::write(node.path("tls.key"), "").unwrap();
    assert_refused(&cluster.send(TRY, &pod(json!({}))), "failed calling webhook");
    webhook.process.wait_told("cannot read a private key in PEM from tls.key");
    mount_secret(node, cluster);
    admission::wait_until_in_force(cluster);
}

fn only_pods_that_opt_in_are_refused_while_it_is_down(cluster: &Cluster, plain: &Value) {
    assert_refused(
        &cluster.send(TRY, &pod(json!({}))),
        r#"failed calling webhook "mutation.admission.xsched""#,
    );
    assert_eq!(cluster.create(&labelled(json!({}), json!({"xsched/cap": "1"})))["spec"], *plain);
    cluster.create(&deployment(&pod(json!({}))));

    // The API server does not even try to call it for these, so they cannot be slowed.
    let calls = || {
        let metrics = cluster.kubectl("get --raw /metrics").run().stdout;
        let counts =
            metrics.lines().filter(|line| line.starts_with("apiserver_admission_webhook_request_total"));
        Vec::from_iter(counts.map(String::from))
    };
    let before = calls();
    assert_eq!(admission::plain_spec(cluster), *plain);
    cluster.create(&deployment(&labelled(json!({}), Value::Null)));
    cluster.create(&cron_job(&labelled(json!({}), Value::Null)));
    for controller in [DEPLOYMENT, "daemonset/xsched"] {
        cluster.send("create -n xsched", &cluster.pod_of(controller)).assert_success();
    }
    assert!(!before.is_empty() && calls() == before, "{before:#?} became {:#?}", calls());
    assert_eq!(cluster.create(&labelled(json!({"xsched/enabled": "No"}), json!({})))["spec"], *plain);
}
