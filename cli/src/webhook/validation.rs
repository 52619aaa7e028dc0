//! Refuses a bad label or annotation: in a pod, and in the pod template of what would make such pods.

use sched_core::model::LONGEST_NAME;
use sched_core::settings::Settings;

use super::annotations::{self, ANNOTATIONS, LABEL, MEMORY, NAME, RESERVE, SWAP};
use super::review::{Review, keys};
use crate::settings;

/// A refusal that would be longer leaves out the value. The API server has this bound for those of policies.
const LONGEST_REFUSAL: usize = 5 * 1024;

/// The error is the refusal.
pub fn check(review: &Review) -> Result<(), String> {
    // What was stored before the chart came must still take a new finalizer or owner, or it could not be deleted.
    if review.old_object.as_ref().is_some_and(|old| old["spec"] == review.object["spec"]) {
        return Ok(());
    }
    let metadata = review.pod_metadata();
    let label = metadata.label(LABEL).unwrap_or("false");
    let is_on = annotations::switch(label);
    if !is_on.ok_or_else(|| format!(r#"the label {LABEL} is {label:?}: give "true" or "false""#))? {
        return Ok(());
    }
    if let Some(key) = keys(metadata.annotations).find(|key| is_unknown(key)) {
        return Err(format!("there is no annotation {key}: give one of {}", ANNOTATIONS.join(", ")));
    }
    for (key, value) in annotations::given(metadata) {
        check_value(key, value.trim()).map_err(|advice| {
            Some(format!("the annotation {key} is {value:?}: {advice}"))
                .filter(|refusal| refusal.len() <= LONGEST_REFUSAL)
                .unwrap_or_else(|| format!("the annotation {key} is invalid: {advice}"))
        })?;
    }
    let (all, _) = Settings::parse(|name| {
        let (_, value) = annotations::given(metadata).find(|(key, _)| annotations::variable(key) == name)?;
        Some(value.trim().into())
    });
    settings::check_sizes(all.named()).map_err(|_| {
        format!("the annotation {RESERVE} is over the limit of {MEMORY}: lower the one, or raise the other")
    })
}

fn is_unknown(key: &str) -> bool {
    let lower = key.to_ascii_lowercase();
    (lower.starts_with("xsched/") || lower.starts_with("xsched."))
        && key != LABEL
        && !ANNOTATIONS.contains(&key)
}

/// The library's parser decides. Its advice is put in the words of a manifest, where those differ.
fn check_value(key: &str, value: &str) -> Result<(), String> {
    if key == NAME {
        let is_valid =
            settings::name(value).is_ok() && !value.contains(|letter: char| letter.is_ascii_control());
        return if is_valid { Ok(()) } else { Err(format!("give one line of 1 to {LONGEST_NAME} bytes")) };
    }
    settings::given(&annotations::variable(key), value).map(drop).map_err(|advice| match key {
        MEMORY | RESERVE => {
            "give a size with its unit, such as 4Gi or 500Mi, a part of the device, such as 50%, or none"
                .into()
        }
        SWAP => "give true or false".into(),
        _ => advice.replace("the number its unit: ", ""),
    })
}
