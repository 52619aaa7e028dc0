//! The label by which a pod opts in, and the annotations that stand for settings.

use super::review::Metadata;
use crate::settings;

pub const LABEL: &str = "xsched/enabled";
pub const MEMORY: &str = "xsched/memory";
pub const NAME: &str = "xsched/name";
pub const RESERVE: &str = "xsched/reserve";
pub const SWAP: &str = "xsched/swap";

pub const ANNOTATIONS: [&str; 9] = [
    "xsched/cap",
    "xsched/deadline",
    "xsched/latency",
    MEMORY,
    NAME,
    "xsched/priority",
    RESERVE,
    "xsched/share",
    SWAP,
];

/// The setting that `annotation` stands for.
pub fn variable(annotation: &str) -> String {
    annotation.replace('/', "_").to_ascii_uppercase()
}

/// Each annotation that is there, with its value as it was typed.
pub fn given(metadata: Metadata<'_>) -> impl Iterator<Item = (&'static str, &str)> {
    ANNOTATIONS.into_iter().filter_map(move |key| Some((key, metadata.annotation(key)?)))
}

/// What `text` means where the library takes on or off.
pub fn switch(text: &str) -> Option<bool> {
    settings::given(settings::SWAP, text.trim()).ok().map(|settings| settings.swap)
}

pub fn opts_in(metadata: Metadata) -> bool {
    metadata.label(LABEL).and_then(switch) == Some(true)
}
