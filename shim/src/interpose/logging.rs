//! Messages that may come before the scheduler has started.

use sched_core::settings::Settings;

pub fn start_logging() {
    sched_core::diag::init(Settings::from_env().0.log_filter());
}
