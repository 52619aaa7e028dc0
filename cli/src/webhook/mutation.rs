//! Gives a pod that opts in its mounts and its settings. A second pass changes nothing.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::annotations::{self, opts_in};
use super::container::{self, LISTS, PRELOAD_LIST, PRELOAD_VOLUME};
use super::review::{Review, items, text};
use crate::{domain, settings};

const DOMAIN: &str = "/run/xsched/domain";
const JOB: &str = "XSCHED_JOB";

/// Where the chart's DaemonSet puts things on each node.
#[derive(clap::Args)]
#[command(about = None, long_about = None)]
pub struct Node {
    /// The directory on the nodes that holds the library: the chart's node.files
    #[arg(long, value_name = "DIR")]
    node_files: String,
    /// The directory on the nodes that holds the domain: the chart's node.state
    #[arg(long, value_name = "DIR")]
    node_state: String,
}

struct Mount {
    volume: &'static str,
    from: String,
    /// The pod waits until the node has something of this kind there.
    kind: &'static str,
    to: &'static str,
}

impl Node {
    fn mounts(&self) -> [Mount; 3] {
        let Self { node_files: files, node_state: state } = self;
        [
            Mount { volume: "xsched-files", from: files.clone(), kind: "Directory", to: "/var/lib/xsched" },
            Mount {
                volume: PRELOAD_VOLUME,
                from: format!("{files}/ld.so.preload"),
                kind: "File",
                to: PRELOAD_LIST,
            },
            Mount { volume: "xsched-domain", from: format!("{state}/domain"), kind: "Directory", to: DOMAIN },
        ]
    }
}

/// The pod of `review` as it is to be stored.
pub fn admitted(review: &Review, node: &Node) -> Value {
    let mut pod = review.object.clone();
    let Some(spec) = pod.get_mut("spec").filter(|_| opts_in(review.pod_metadata())) else { return pod };
    let (before, mounts) = (&review.object["spec"], node.mounts());
    for Mount { volume, from, kind, .. } in &mounts {
        add_missing(
            spec,
            "volumes",
            "name",
            json!({"name": volume, "hostPath": {"path": from, "type": kind}}),
        );
    }
    for list in LISTS {
        for container in spec.get_mut(list).and_then(Value::as_array_mut).into_iter().flatten() {
            add_mounts(container, before, &mounts);
            add_settings(container, review);
        }
    }
    pod
}

fn add_mounts(container: &mut Value, spec: &Value, mounts: &[Mount]) {
    if container::is_blocked(container, spec) {
        return;
    }
    let is_scheduled = container::is_scheduled(container, spec);
    for Mount { volume, to, .. } in mounts.iter().filter(|mount| is_scheduled || mount.to != PRELOAD_LIST) {
        let mount = json!({"name": volume, "mountPath": to, "readOnly": *to != DOMAIN});
        add_missing(container, "volumeMounts", "mountPath", mount);
    }
}

fn add_settings(container: &mut Value, review: &Review) {
    // The kubelet would take the $(...) in a name for a variable.
    let mut settings: BTreeMap<_, _> = annotations::given(review.pod_metadata())
        .map(|(key, value)| (annotations::variable(key), value.trim().replace('$', "$$")))
        .collect();
    settings.insert(domain::VARIABLE.into(), DOMAIN.into());
    for (name, value) in settings {
        // Of several entries with one name, the last counts.
        let own = items(&container["env"]).iter().rposition(|entry| entry["name"] == name);
        let entry = json!({"name": name, "value": value});
        match own {
            Some(place) => container["env"][place] = entry,
            None => push(container, "env", entry),
        }
    }
    // A pod has no uid yet, and a controller's has no name, so the kubelet fills them in.
    let from_field = |name, path| json!({"name": name, "valueFrom": {"fieldRef": {"fieldPath": path}}});
    add_missing(container, "env", "name", from_field(JOB, "metadata.uid"));
    if container::entries(container, settings::NAME).next().is_none() {
        let name = format!("{}/$(POD_FOR_XSCHED)/{}", review.namespace, text(&container["name"]));
        push(container, "env", from_field("POD_FOR_XSCHED", "metadata.name"));
        push(container, "env", json!({"name": settings::NAME, "value": name}));
    }
}

/// Adds `item` to the `list` of `owner`, unless an item there has the same `key`.
fn add_missing(owner: &mut Value, list: &str, key: &str, item: Value) {
    if !items(&owner[list]).iter().any(|own| own[key] == item[key]) {
        push(owner, list, item);
    }
}

/// An `owner` that is no object is left for the API server to refuse.
fn push(owner: &mut Value, list: &str, item: Value) {
    match owner.as_object_mut().map(|owner| owner.entry(list).or_insert(Value::Null)) {
        Some(Value::Array(items)) => items.push(item),
        Some(missing) => *missing = json!([item]),
        None => {}
    }
}
