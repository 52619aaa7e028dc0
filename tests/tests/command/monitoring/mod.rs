//! The alert rules and the dashboard, against what a real `xsched serve` has served.

/// Ends a test that cannot run here.
macro_rules! needs_promtool {
    () => {
        not_on_gpu!();
        if xsched_tests::find_program("promtool").is_none() {
            xsched_tests::skip!("promtool is not installed");
        }
    };
}

mod alerts;
mod files;
mod replay;
