//! Warns of what would have no effect. A warning about a controller's pod would reach only the controller, so its
//! template is looked at too.

use super::annotations::{self, ANNOTATIONS, LABEL, opts_in};
use super::container;
use super::review::{Metadata, Review, items, keys};

pub fn warnings(review: &Review) -> Vec<String> {
    let metadata = review.pod_metadata();
    let found = match &review.old_object {
        _ if !review.is_of_pod() => [of_metadata(metadata), vec![outside_the_template(review)]].concat(),
        None => [of_metadata(metadata), of_containers(review)].concat(),
        Some(old) => vec![too_late(Metadata::of(old), metadata)],
    };
    found.into_iter().flatten().collect()
}

/// For a controller in a namespace whose Pod Security level is below `privileged`.
pub fn under_pod_security(review: &Review) -> Vec<String> {
    let warning = "its pods will be refused: xsched/enabled adds hostPath volumes, which need a namespace whose \
                   Pod Security level is privileged";
    Vec::from_iter(opts_in(review.pod_metadata()).then(|| warning.into()))
}

fn of_metadata(metadata: Metadata) -> Vec<Option<String>> {
    let misplaced =
        ANNOTATIONS.iter().find(|key| metadata.label(key).is_some() && metadata.annotation(key).is_none());
    let mut found = Vec::new();
    if metadata.label(LABEL).unwrap_or_default().is_empty() {
        let misspelled = keys(metadata.labels).find(|key| is_misspelled(key));
        let annotated = annotations::given(metadata).next();
        found.extend([
            metadata
                .annotation(LABEL)
                .map(|_| format!("{LABEL} has no effect as an annotation: make it a label")),
            misspelled.map(|key| format!("there is no label {key}: give {LABEL}")),
            annotated.map(|(key, _)| format!(r#"{key} has no effect without the label {LABEL}: "true""#)),
        ]);
    }
    found.push(misplaced.map(|key| format!("{key} has no effect as a label: make it an annotation")));
    found
}

fn is_misspelled(key: &str) -> bool {
    let is_near = |rest: &str| {
        rest.is_empty() || [".", "/", "-enable", "_enable"].iter().any(|start| rest.starts_with(start))
    };
    key.to_ascii_lowercase().strip_prefix("xsched").is_some_and(is_near)
        && key != LABEL
        && !ANNOTATIONS.contains(&key)
}

fn of_containers(review: &Review) -> Vec<Option<String>> {
    let (spec, is_on) = (&review.object["spec"], opts_in(review.pod_metadata()));
    [
        (
            items(&spec["containers"]).iter().any(container::has_own_preload_list),
            "a container that mounts its own /etc/ld.so.preload is scheduled only if that file, or its \
             LD_PRELOAD, names /var/lib/xsched/lib/libxsched.so",
        ),
        (
            container::all(spec).any(|container| container::is_blocked(container, spec)),
            "a container with a read-only volume at /etc, /run, /var/run, /var/lib or above cannot take \
             xsched's mounts, and is not scheduled",
        ),
    ]
    .map(|(applies, warning)| (is_on && applies).then(|| warning.into()))
    .into()
}

fn too_late(old: Metadata, new: Metadata) -> Option<String> {
    let is_same = old.label(LABEL) == new.label(LABEL) && annotations::given(old).eq(annotations::given(new));
    let warning = "xsched's label and annotations count only when a pod is created: create it again, or use `xsched set`";
    (!is_same).then(|| warning.into())
}

fn outside_the_template(review: &Review) -> Option<String> {
    let outer = [&review.object, &review.object["spec"]["jobTemplate"]].map(Metadata::of);
    let is_outside = |key: &&str| !review.pod_metadata().has(key) && outer.iter().any(|outer| outer.has(key));
    let key = [LABEL].into_iter().chain(ANNOTATIONS).find(is_outside)?;
    Some(format!(
        "{key} has no effect on the {} itself: move it to the metadata of its pod template",
        review.kind()
    ))
}
