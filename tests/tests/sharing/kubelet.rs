//! Stands in for the kubelet: turns one container of an admitted pod into one for `runc`.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use serde_json::Value;

use crate::cluster::Cluster;
use crate::node::Node;
use crate::runc::Container;

/// `spec` is one of `pod`'s containers. The pod's variables take the place of the image's.
pub fn container(
    node: &Node,
    cluster: &Cluster,
    pod: &Value,
    spec: &Value,
    image_env: &[(&str, &str)],
) -> Container {
    let mut container =
        Container::new(node, pod["metadata"]["name"].as_str().unwrap_or("pod"), spec["command"].clone());
    if spec["image"] == "pocl" {
        container.add_pocl();
    }
    image_env.iter().for_each(|(name, value)| container.env(name, value));
    variables(cluster, pod, spec).iter().for_each(|(name, value)| container.env(name, value));
    for mount in items(&spec["volumeMounts"]) {
        let volume = items(&pod["spec"]["volumes"]).find(|volume| volume["name"] == mount["name"]).unwrap();
        let path = Path::new(text(&volume["hostPath"]["path"]));
        match text(&volume["hostPath"]["type"]) {
            "DirectoryOrCreate" => fs::create_dir_all(path).unwrap(),
            "Directory" => assert!(path.is_dir(), "the pod would wait for {path:?}"),
            "File" => assert!(path.is_file(), "the pod would wait for {path:?}"),
            other => panic!("a hostPath of type {other}"),
        }
        container.mount(path, text(&mount["mountPath"]), if mount["readOnly"] == true { "ro" } else { "rw" });
    }
    let [uid, gid] =
        ["runAsUser", "runAsGroup"].map(|key| spec["securityContext"][key].as_u64().unwrap_or(0));
    container.user(uid, gid);
    if pod["spec"]["hostPID"] == true {
        container.share("pid");
    }
    container
}

/// Later entries win, and may refer to earlier ones as `$(NAME)`. `$$` is a plain `$`.
pub fn variables(cluster: &Cluster, pod: &Value, spec: &Value) -> BTreeMap<String, String> {
    let data =
        |reference: &Value| cluster.get(&format!("configmap/{}", text(&reference["name"])))["data"].clone();
    let mut all = BTreeMap::new();
    for source in items(&spec["envFrom"]) {
        all.extend(serde_json::from_value::<BTreeMap<_, _>>(data(&source["configMapRef"])).unwrap());
    }
    for entry in items(&spec["env"]) {
        let (field, key) =
            (&entry["valueFrom"]["fieldRef"]["fieldPath"], &entry["valueFrom"]["configMapKeyRef"]);
        let value = if let Some(path) = field.as_str() {
            text(path.split('.').fold(pod, |object, key| &object[key])).to_owned()
        } else if key.is_object() {
            text(&data(key)[text(&key["key"])]).to_owned()
        } else {
            let expand =
                |text: String, (name, value): (&String, &String)| text.replace(&format!("$({name})"), value);
            let parts =
                text(&entry["value"]).split("$$").map(|part| all.iter().fold(part.to_owned(), expand));
            parts.collect::<Vec<_>>().join("$")
        };
        all.insert(text(&entry["name"]).to_owned(), value);
    }
    all
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

#[track_caller]
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is no string"))
}
