//! The environment, read once.

use std::env;
use std::sync::LazyLock;

use standin_device::identity;

pub struct Settings {
    pub instant: bool,
    pub refuse_controls: bool,
    pub ignore_slice: bool,
    /// The slice is read back as it was set, and changes nothing.
    pub feign_slice: bool,
    pub no_counts: bool,
    pub no_wait_value: bool,
    /// The GPU behind each device number.
    pub visible: Vec<usize>,
}

pub static SETTINGS: LazyLock<Settings> = LazyLock::new(|| {
    let flaws = env::var("STANDIN_CUDA_FLAWS").unwrap_or_default();
    let flawed = |name| flaws.split(',').any(|flaw| flaw == name);
    Settings {
        instant: env::var("STANDIN_CUDA_INSTANT").is_ok_and(|value| value == "1"),
        refuse_controls: flawed("refuse-controls"),
        ignore_slice: flawed("ignore-slice"),
        feign_slice: flawed("feign-slice"),
        no_counts: flawed("no-counts"),
        no_wait_value: flawed("no-wait-value"),
        visible: identity::visible("CUDA_VISIBLE_DEVICES"),
    }
});
