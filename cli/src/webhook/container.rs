//! What a container's spec says of its devices and its mounts.

use serde_json::Value;

use super::annotations::switch;
use super::review::{items, keys, text};

/// The two lists of containers in a pod's spec.
pub const LISTS: [&str; 2] = ["initContainers", "containers"];
pub const PRELOAD_LIST: &str = "/etc/ld.so.preload";
pub const PRELOAD_VOLUME: &str = "xsched-preload";

/// The directories above our mounts. In most images `/var/run` is a link to `/run`.
const ABOVE: [&str; 7] = ["/etc", "/var", "/var/lib", "/run", "/run/xsched", "/var/run", "/var/run/xsched"];

pub fn all(spec: &Value) -> impl Iterator<Item = &Value> {
    LISTS.iter().flat_map(|list| items(&spec[list]))
}

/// Whether it has a read-only volume above one of our mounts, which could then not be made.
pub fn is_blocked(container: &Value, spec: &Value) -> bool {
    let is_read_only = |volume: &Value| {
        ["secret", "configMap", "projected", "downwardAPI", "image"]
            .iter()
            .any(|kind| !volume[kind].is_null())
            || ["persistentVolumeClaim", "csi", "nfs"].iter().any(|kind| volume[kind]["readOnly"] == true)
    };
    items(&container["volumeMounts"]).iter().any(|mount| {
        let path = text(&mount["mountPath"]);
        let mut volumes = items(&spec["volumes"]).iter().filter(|volume| volume["name"] == mount["name"]);
        ABOVE.contains(&path.strip_suffix('/').unwrap_or(path))
            && (mount["readOnly"] == true || volumes.any(is_read_only))
    })
}

pub fn has_own_preload_list(container: &Value) -> bool {
    let is_own = |mount: &Value| mount["mountPath"] == PRELOAD_LIST && mount["name"] != PRELOAD_VOLUME;
    items(&container["volumeMounts"]).iter().any(is_own)
}

/// Whether it is to load the library. Some programs cannot start with that, so those with no use for it are spared.
pub fn is_scheduled(container: &Value, spec: &Value) -> bool {
    let disable_is = |wanted| {
        entries(container, "XSCHED_DISABLE").any(|entry| switch(text(&entry["value"])) == Some(wanted))
    };
    let sees_devices = entries(container, "NVIDIA_VISIBLE_DEVICES")
        .any(|entry| !entry["valueFrom"].is_null() || !["", "void", "none"].contains(&text(&entry["value"])));
    !disable_is(true)
        && (disable_is(false)
            || sees_devices
            || asks_for_device(container)
            || !all(spec).any(asks_for_device))
}

fn asks_for_device(container: &Value) -> bool {
    let (limits, claims) = (&container["resources"]["limits"], &container["resources"]["claims"]);
    keys(limits).any(|name| name.contains('/') && limits[name] != "0") || !items(claims).is_empty()
}

/// Its entries in `env` for `variable`.
pub fn entries<'a>(container: &'a Value, variable: &'a str) -> impl Iterator<Item = &'a Value> {
    items(&container["env"]).iter().filter(move |entry| entry["name"] == variable)
}
