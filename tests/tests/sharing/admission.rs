//! What admission makes of pods. The chart's policies and its webhook must both pass all of this.

use sched_core::settings::Settings;
use serde_json::{Value, json};

use crate::assert_refused;
use crate::cluster::{Cluster, pod};
use crate::kubelet::{text, variables};
use crate::node::Node;

pub const TRY: &str = "create --dry-run=server";

pub fn labelled(labels: Value, annotations: Value) -> Value {
    let mut pod = pod(annotations);
    pod["metadata"]["labels"] = labels;
    pod
}

pub fn deployment(pod: &Value) -> Value {
    let mut template = json!({"metadata": pod["metadata"], "spec": pod["spec"]});
    template["metadata"]["labels"]["app"] = "one".into();
    let spec = json!({"selector": {"matchLabels": {"app": "one"}}, "template": template});
    json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"generateName": "app-"}, "spec": spec})
}

pub fn cron_job(pod: &Value) -> Value {
    let mut template = deployment(pod)["spec"]["template"].clone();
    template["spec"]["restartPolicy"] = "Never".into();
    let spec = json!({"schedule": "@daily", "jobTemplate": {"spec": {"template": template}}});
    json!({"apiVersion": "batch/v1", "kind": "CronJob", "metadata": {"name": "nightly"}, "spec": spec})
}

/// The object as admission leaves it.
#[track_caller]
fn assert_warned(cluster: &Cluster, object: &Value, warning: &str) -> Value {
    let outcome = cluster.send(TRY, object);
    assert!(outcome.assert_success().stderr.contains(warning), "expected {warning:?} from {outcome}");
    serde_json::from_str(&outcome.stdout).unwrap()
}

/// The spec of a pod that has not opted in.
pub fn plain_spec(cluster: &Cluster) -> Value {
    cluster.create(&labelled(json!({"app": "other"}), json!({})))["spec"].clone()
}

/// The API server takes a moment to load each policy or webhook.
pub fn wait_until_in_force(cluster: &Cluster) {
    let (bad, odd) = (pod(json!({"xsched/cap": "0"})), labelled(json!({}), json!({"xsched/cap": "1"})));
    cluster.wait_until("admission is in force", || {
        cluster.send(TRY, &pod(json!({}))).stdout.contains("XSCHED_DOMAIN")
            && !cluster.send(TRY, &bad).status.success()
            && !cluster.send(TRY, &deployment(&bad)).status.success()
            && cluster.send(TRY, &odd).stderr.contains("Warning")
            && cluster.send(TRY, &deployment(&odd)).stderr.contains("Warning")
    });
}

/// `plain` is from [`plain_spec`], before the chart came.
pub fn check_all(cluster: &Cluster, plain: &Value) {
    wait_until_in_force(cluster);
    other_pods_are_untouched(cluster, plain);
    what_misses_the_pod_template_is_pointed_out(cluster);
    only_containers_that_may_use_a_device_get_the_library(cluster);
    annotations_mean_what_the_settings_do(cluster);
    a_deadline_and_a_name_arrive_as_they_were_typed(cluster);
    a_latency_target_is_admitted_if_the_library_takes_it(cluster);
    a_size_is_admitted_if_the_library_takes_it(cluster);
    swap_is_admitted_if_the_library_takes_it(cluster);
    the_containers_of_a_pod_are_one_job(cluster);
    what_is_invalid_is_refused_by_name(cluster);
    a_copy_of_an_admitted_pod_gets_nothing_twice(cluster);
    a_containers_own_preload_list_stays(cluster);
    nothing_is_mounted_below_a_read_only_volume(cluster);
    opting_in_needs_the_privileged_level(cluster);
}

/// `settings` are those with which the chart is installed.
pub fn only_the_chosen_namespaces_count(node: &Node, cluster: &Cluster, settings: &str, plain: &Value) {
    cluster.install(node, &format!("{settings},namespaceSelector.matchLabels.team=ml")).assert_success();
    cluster.wait_until("other namespaces are left out", || cluster.create(&pod(json!({})))["spec"] == *plain);
    cluster.wait_until("they get no warnings", || {
        cluster.send("create -n strict", &deployment(&pod(json!({})))).assert_success().stderr.is_empty()
    });
    cluster.kubectl("label namespace default team=ml").run().assert_success();
    cluster.wait_until("this one is let in", || cluster.create(&pod(json!({})))["spec"] != *plain);
}

pub fn ends_with_the_chart(cluster: &Cluster, plain: &Value) {
    cluster.helm("uninstall xsched").run().assert_success();
    cluster.wait_until("admission is gone", || {
        let admitted = serde_json::from_str::<Value>(&cluster.send(TRY, &pod(json!({}))).stdout);
        admitted.is_ok_and(|pod| pod["spec"] == *plain)
    });
}

fn other_pods_are_untouched(cluster: &Cluster, before: &Value) {
    assert_eq!(plain_spec(cluster), *before);
    let opted_out = labelled(json!({"xsched/enabled": "False"}), json!({"xsched/priority": "high"}));
    assert_eq!(cluster.create(&opted_out)["spec"], *before);
    for (labels, annotations, warning) in [
        (json!({}), json!({"xsched/priority": "high"}), "xsched/priority has no effect without the label"),
        (json!({"xsched/cap": "5"}), json!({}), "xsched/cap has no effect as a label"),
        (json!({}), json!({"xsched/enabled": "true"}), "xsched/enabled has no effect as an annotation"),
        (json!({"xsched.io/enable": "true"}), json!({}), "there is no label xsched.io/enable"),
        (json!({"xsched-enabled": "true"}), json!({}), "there is no label xsched-enabled"),
    ] {
        let pod = labelled(labels, annotations);
        assert_eq!(assert_warned(cluster, &pod, warning)["spec"], *before);
        assert_warned(cluster, &deployment(&pod), warning);
    }
    cluster.create(&deployment(&labelled(json!({}), Value::Null)));
}

fn what_misses_the_pod_template_is_pointed_out(cluster: &Cluster) {
    let (label, plain) = (json!({"xsched/enabled": "true"}), labelled(json!({}), json!({})));
    let mut outer = deployment(&plain);
    outer["metadata"]["labels"] = label.clone();
    assert_warned(cluster, &outer, "xsched/enabled has no effect on the Deployment itself");
    // Charts often put their labels on both.
    outer["spec"] = deployment(&pod(json!({})))["spec"].clone();
    cluster.create(&outer);
    outer["metadata"]["annotations"] = json!({"xsched/priority": "10"});
    assert_warned(cluster, &outer, "xsched/priority has no effect on the Deployment itself");
    let mut job = cron_job(&plain);
    job["spec"]["jobTemplate"]["metadata"] = json!({"labels": label});
    assert_warned(cluster, &job, "xsched/enabled has no effect on the CronJob itself");
}

fn only_containers_that_may_use_a_device_get_the_library(cluster: &Cluster) {
    let gpu = json!({"limits": {"nvidia.com/gpu": 1}});
    let with = |name: &str, resources: &Value, variable: &str, value: &str| json!({"name": name, "image": name, "resources": resources, "env": [{"name": variable, "value": value}]});
    let preloaded = |containers: &[Value]| {
        let mut pod = pod(json!({}));
        pod["spec"] = json!({"initContainers": containers[..1], "containers": containers[1..],
            "resourceClaims": [{"name": "gpu", "resourceClaimName": "gpu"}]});
        let spec = cluster.create(&pod)["spec"].clone();
        let all = ["initContainers", "containers"].iter().flat_map(|list| spec[list].as_array().unwrap());
        let has_list = |container: &&Value| container["volumeMounts"].to_string().contains("ld.so.preload");
        all.filter(has_list).map(|container| text(&container["name"])).collect::<Vec<_>>().join(" ")
    };
    let (init, cpu) =
        (json!({"name": "init", "image": "busybox"}), json!({"limits": {"cpu": 1, "nvidia.com/gpu": 0}}));
    let mixed = [
        init.clone(),
        with("main", &gpu, "A", ""),
        with("claim", &json!({"claims": [{"name": "gpu"}]}), "A", ""),
        with("proxy", &cpu, "NVIDIA_VISIBLE_DEVICES", "void"),
        with("hidden", &cpu, "NVIDIA_VISIBLE_DEVICES", ""),
        with("visible", &cpu, "NVIDIA_VISIBLE_DEVICES", "all"),
        with("in", &cpu, "XSCHED_DISABLE", "0"),
        with("out", &gpu, "XSCHED_DISABLE", " True"),
    ];
    assert_eq!(preloaded(&mixed), "main claim visible in");
    assert_eq!(preloaded(&[with("warm-up", &gpu, "A", ""), with("main", &cpu, "A", "")]), "warm-up");
    let none_asks = [init, with("main", &cpu, "A", ""), with("out", &cpu, "XSCHED_DISABLE", "1")];
    assert_eq!(preloaded(&none_asks), "init main");
}

fn annotations_mean_what_the_settings_do(cluster: &Cluster) {
    for (label, typed, meant) in [
        ("true", ["10", "25", "50"], (10, 25, 50)),
        ("True", [" +007\r\n", "0%", "100 %"], (7, 0, 100)),
        ("yes", ["-256", "100", "1%\n"], (-256, 100, 1)),
        ("1", ["-5.0", "50.0", "\u{a0}50.0%"], (-5, 50, 50)),
    ] {
        let annotations =
            json!({"xsched/priority": typed[0], "xsched/share": typed[1], "xsched/cap": typed[2]});
        let pod = cluster.create(&labelled(json!({"xsched/enabled": label}), annotations));
        let variables = variables(cluster, &pod, &pod["spec"]["containers"][0]);
        let (settings, warnings) = Settings::parse(|name| variables.get(name).map(Into::into));
        let hints = settings.hints();
        assert_eq!(((hints.priority, hints.share, hints.cap), warnings), (meant, vec![]));
    }
}

fn a_deadline_and_a_name_arrive_as_they_were_typed(cluster: &Cluster) {
    for (deadline, nanos, name) in [
        ("20ms", 20_000_000, "serve"),
        (" 1.5 S\n", 1_500_000_000, "größe \"日本\""),
        ("1\u{b5}s", 1000, "$(XSCHED_DOMAIN) $$5"),
        ("24h", 86_400_000_000_000, &"é".repeat(96)),
    ] {
        let pod = cluster.create(&pod(json!({"xsched/deadline": deadline, "xsched/name": name})));
        let variables = variables(cluster, &pod, &pod["spec"]["containers"][0]);
        let (settings, warnings) = Settings::parse(|name| variables.get(name).map(Into::into));
        assert_eq!((settings.deadline, &*settings.name, warnings), (nanos, name, vec![]));
    }
}

fn a_latency_target_is_admitted_if_the_library_takes_it(cluster: &Cluster) {
    let targets = "30ms; 3.5 MS\r\n;100us;.1ms;500\u{b5}s;100000ns;60s;1min;1x;1.3x;1.3 X;1.3\u{d7};+1.255x;100x;off;None;0;\
                   30;1.3;30%;0.8x;0x;0ms;1,3x;-1ms;-2x;99us;61s;101x;1.2.3x;x;1e1x;$(TARGET)";
    for typed in targets.split(';') {
        let outcome = cluster.send(TRY, &pod(json!({"xsched/latency": typed})));
        match sched_core::settings::latency(typed.trim().as_ref()) {
            Ok(meant) => {
                let pod: Value = serde_json::from_str(&outcome.assert_success().stdout).unwrap();
                let variables = variables(cluster, &pod, &pod["spec"]["containers"][0]);
                let (settings, warnings) = Settings::parse(|name| variables.get(name).map(Into::into));
                assert_eq!((settings.latency, warnings), (meant, vec![]), "{typed:?}");
            }
            Err(valid) => {
                let forms = valid.trim_start_matches("the number its unit: ");
                assert_refused(&outcome, &format!("xsched/latency is {typed:?}: give {forms}"));
            }
        }
    }
}

fn a_size_is_admitted_if_the_library_takes_it(cluster: &Cluster) {
    let sizes = "4Gi,4000Mi,50%, 12.5 %\r\n,4G,4 GB,1.5gib,.5t,+4.g,1048576B,9 bytes,64Ti,100%,0.01%,None,off,\
                 0,0g,0.0 %,0.4b,4,4096,1e9,65Ti,4Pi,4gg,4 g b,101%,0.001%,-1Gi,1.2.3g,Gi,$(SIZE)";
    for (key, variable) in [("xsched/memory", "XSCHED_MEMORY"), ("xsched/reserve", "XSCHED_RESERVE")] {
        for typed in sizes.split(',') {
            let (meant, warnings) = Settings::parse(|name| (name == variable).then(|| typed.into()));
            let outcome = cluster.send(TRY, &pod(json!({key: typed})));
            if !warnings.is_empty() {
                assert_refused(
                    &outcome,
                    &format!("{key} is {typed:?}: give a size with its unit, such as 4Gi"),
                );
                continue;
            }
            let pod: Value = serde_json::from_str(&outcome.assert_success().stdout).unwrap();
            let variables = variables(cluster, &pod, &pod["spec"]["containers"][0]);
            let (settings, warnings) = Settings::parse(|name| variables.get(name).map(Into::into));
            assert_eq!((settings.named(), warnings), (meant.named(), vec![]), "{key}: {typed:?}");
        }
    }
    let with = |memory: &str, reserve: &str| pod(json!({"xsched/memory": memory, "xsched/reserve": reserve}));
    for (memory, reserve) in [("4Gi", "4096Mi"), ("1%", "4Gi"), ("none", "50%")] {
        cluster.send(TRY, &with(memory, reserve)).assert_success();
    }
    for object in [with("4GB", "4Gi"), with("4Gi", "100%"), deployment(&with("25%", "50%"))] {
        assert_refused(&cluster.send(TRY, &object), "xsched/reserve is over the limit of xsched/memory");
    }
}

fn swap_is_admitted_if_the_library_takes_it(cluster: &Cluster) {
    for (typed, meant) in [("true", true), ("1", true), (" On\r\n", true), ("FALSE", false), ("0", false)] {
        let pod = cluster.create(&pod(json!({"xsched/swap": typed})));
        let variables = variables(cluster, &pod, &pod["spec"]["containers"][0]);
        let (settings, warnings) = Settings::parse(|name| variables.get(name).map(Into::into));
        assert_eq!((settings.swap, warnings), (meant, vec![]), "{typed:?}");
    }
    for typed in ["", "2", "4Gi", "true\nfalse"] {
        let outcome = cluster.send(TRY, &pod(json!({"xsched/swap": typed})));
        assert_refused(&outcome, &format!("xsched/swap is {typed:?}: give true or false"));
    }
}

fn the_containers_of_a_pod_are_one_job(cluster: &Cluster) {
    let mut pod = pod(json!({}));
    pod["spec"] = json!({"initContainers": [{"name": "init", "image": "init"}], "containers": [
        {"name": "main", "image": "main"},
        {"name": "apart", "image": "apart", "env": [{"name": "XSCHED_JOB", "value": "its own"}]}]});
    let pod = cluster.create(&pod);
    let job = |(list, index): (&str, usize)| {
        variables(cluster, &pod, &pod["spec"][list][index])["XSCHED_JOB"].clone()
    };
    let uid = text(&pod["metadata"]["uid"]);
    assert_eq!([("initContainers", 0), ("containers", 0), ("containers", 1)].map(job), [uid, uid, "its own"]);
}

fn what_is_invalid_is_refused_by_name(cluster: &Cluster) {
    let long = "9".repeat(20_000);
    for (key, value, why) in [
        ("priority", "high", r#"xsched/priority is "high": give a whole number from -256 to 255"#),
        ("priority", "256", r#"xsched/priority is "256""#),
        ("priority", "5%", r#"xsched/priority is "5%""#),
        ("priority", "", r#"xsched/priority is """#),
        ("priority", "1\n2", r#"xsched/priority is "1\n2""#),
        ("priority", &long, "xsched/priority is invalid"),
        ("share", "-1", r#"xsched/share is "-1": give a whole number from 0 to 100"#),
        ("share", "0.5", r#"xsched/share is "0.5""#),
        ("cap", "0", r#"xsched/cap is "0": give a whole number from 1 to 100"#),
        ("cap", "$(HOME)", r#"xsched/cap is "$(HOME)""#),
        ("deadline", "20", r#"xsched/deadline is "20": give a duration from 1us to 24h, with its unit"#),
        ("deadline", "999ns", r#"xsched/deadline is "999ns""#),
        ("deadline", "24.1h", r#"xsched/deadline is "24.1h""#),
        ("deadline", "-1s", r#"xsched/deadline is "-1s""#),
        ("deadline", &long, "xsched/deadline is invalid"),
        ("latency", &long, "xsched/latency is invalid"),
        ("name", " ", r#"xsched/name is " ": give one line of 1 to 192 bytes"#),
        ("name", "a\nb", r#"xsched/name is "a\nb""#),
        ("name", &"é".repeat(97), "give one line of 1 to 192 bytes"),
        (
            "Priority",
            "1",
            "no annotation xsched/Priority: give one of xsched/cap, xsched/deadline, xsched/latency, xsched/memory,",
        ),
    ] {
        assert_refused(&cluster.send(TRY, &pod(json!({format!("xsched/{key}"): value}))), why);
    }
    let unclear = labelled(json!({"xsched/enabled": "maybe"}), json!({}));
    assert_refused(&cluster.send(TRY, &unclear), r#"the label xsched/enabled is "maybe""#);

    let job = cron_job(&pod(json!({"xsched/share": "half"})));
    assert_refused(&cluster.send(TRY, &job), r#"xsched/share is "half""#);
    cluster.create(&deployment(&pod(json!({"xsched/share": "50", "xsched/enabled": "true"}))));
}

fn a_copy_of_an_admitted_pod_gets_nothing_twice(cluster: &Cluster) {
    let first = cluster.create(&pod(json!({"xsched/priority": "1"})));
    let mut copy = pod(json!({"xsched/priority": "2"}));
    copy["spec"] = first["spec"].clone();
    assert_eq!(
        cluster.create(&copy)["spec"].to_string(),
        first["spec"].to_string().replace(r#""1""#, r#""2""#)
    );

    let change = format!("annotate --overwrite pod/{} xsched/priority=3", text(&first["metadata"]["name"]));
    let outcome = cluster.kubectl(&change).run();
    assert!(outcome.assert_success().stderr.contains("only when a pod is created"), "{outcome}");
}

fn a_containers_own_preload_list_stays(cluster: &Cluster) {
    let mut own = pod(json!({}));
    own["spec"]["volumes"] = json!([{"name": "own", "configMap": {"name": "own"}}]);
    own["spec"]["containers"][0]["volumeMounts"] =
        json!([{"name": "own", "mountPath": "/etc/ld.so.preload", "subPath": "list"}]);
    assert_warned(cluster, &own, "its own /etc/ld.so.preload");
}

fn nothing_is_mounted_below_a_read_only_volume(cluster: &Cluster) {
    let with = |name: &str, volume: &str, path: &str, is_read_only: bool| {
        let mount = json!({"name": volume, "mountPath": path, "readOnly": is_read_only});
        json!({"name": name, "image": name, "volumeMounts": [mount]})
    };
    let mut own = pod(json!({}));
    own["spec"]["volumes"] = json!([{"name": "empty", "emptyDir": {}}, {"name": "claim", "persistentVolumeClaim": {"claimName": "data", "readOnly": true}},
        {"name": "map", "configMap": {"name": "map"}}]);
    own["spec"]["containers"] = json!([
        with("run", "empty", "/var/run/", true),
        with("etc", "map", "/etc", false),
        with("writable", "empty", "/var/lib", false),
        with("beside", "map", "/run/secrets", true),
        with("data", "claim", "/var/lib", false),
    ]);
    let admitted = assert_warned(cluster, &own, "cannot take xsched's mounts");
    let mounts =
        |index: usize| admitted["spec"]["containers"][index]["volumeMounts"].as_array().unwrap().len();
    assert_eq!([0, 1, 2, 3, 4].map(mounts), [1, 1, 4, 4, 1]);
}

fn opting_in_needs_the_privileged_level(cluster: &Cluster) {
    let metadata = json!({"name": "strict", "labels": {"pod-security.kubernetes.io/enforce": "baseline"}});
    cluster.create(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}));
    assert_refused(&cluster.send("create -n strict", &pod(json!({}))), "hostPath volumes");
    cluster.send("create -n strict", &labelled(json!({}), json!({}))).assert_success();
    let outcome = cluster.send("create -n strict", &deployment(&pod(json!({}))));
    assert!(outcome.assert_success().stderr.contains("its pods will be refused"), "{outcome}");
}
