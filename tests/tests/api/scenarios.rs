//! Which scenarios run on which devices.

use xsched_tests::{on_gpu, skip};

use crate::bench::Bench;
use crate::bench::Device::{self, Cuda, Custom};
use crate::needs;

/// Makes a test of each scenario on each device. `linked` runs it without the preload, and `preloaded` with it.
/// After a name come the numbers to run it with, each in turn.
macro_rules! scenarios {
    ($($ways:tt: $($name:ident $($numbers:literal)*),+;)*) => {
        $($(scenarios!(@module $name, &[$($numbers),*], $ways);)+)*
    };
    (@module $name:ident, $numbers:expr, [$($test:ident)*]) => {
        mod $name {$(
            #[test]
            fn $test() {
                super::run(stringify!($test), stringify!($name), $numbers);
            }
        )*}
    };
}

fn run(way: &str, name: &str, numbers: &[&str]) {
    let device = match way.split('_').next() {
        Some("cuda") => Cuda,
        Some("opencl") => Device::OpenCl,
        Some("synchronous") => Device::Synchronous,
        _ => Custom,
    };
    needs!(device);
    let bench = Bench::new(device);
    for numbers in if numbers.is_empty() { &["0"] } else { numbers } {
        let program = bench.scenario(&format!("{name} {numbers}"));
        bench.assert_passes(&if way.ends_with("linked") { program.unloaded() } else { program });
    }
}

scenarios! {
    [custom_linked synchronous_linked opencl_linked opencl_preloaded cuda_linked cuda_preloaded]:
        a_queue_is_made_found_and_destroyed,
        commands_run_once_and_in_order "1" "3",
        a_queue_becomes_idle_though_nobody_waits,
        threads_share_a_queue,
        a_direct_launch_is_unscheduled_and_on_this_thread,
        the_threshold_bounds_what_is_in_flight,
        a_suspended_queue_launches_nothing,
        each_flag_waits_for_what_it_names,
        no_command_is_lost_among_many_suspensions "1" "2" "3",
        commands_are_dropped_above_level_1 "2" "3",
        a_drop_midway_leaves_what_was_launched,
        siblings_of_a_suspended_queue_run_on,
        a_queue_may_be_destroyed_while_threads_use_it,
        a_callback_may_count_on_the_handler_of_a_fault,
        a_queue_may_be_destroyed_after_the_librarys_exit,
        submitted_commands_run_at_exit "0" "-256",
        a_program_may_exit_with_commands_held;
    [custom_linked opencl_preloaded cuda_preloaded]:
        levels_and_launch_configs_are_checked,
        a_submitted_handle_is_good_only_for_waiting,
        the_next_wait_returns_a_failure,
        a_finalizer_runs_exactly_once,
        callbacks_share_one_thread_that_ends_with_the_queue,
        callbacks_may_use_the_api_but_not_wait_for_themselves,
        only_wait_idle_waits_for_later_commands,
        stale_null_and_foreign_handles_are_not_found,
        a_queue_without_a_hint_follows_its_process,
        no_execute_never_runs,
        schedulers_and_policies_are_checked;
    // The numbers are an XSchedulerType and an XPolicyType.
    [custom_linked opencl_linked cuda_preloaded]:
        queues_have_their_own_priorities "0" "1 0" "2 1" "3 2",
        queues_have_their_own_shares "2 4" "3 4",
        queues_have_their_own_deadlines "2 7" "3 7",
        a_queue_turns_critical_after_its_laxity "3 8";
    // A custom device can tell only when all of its work has ended.
    [synchronous_linked opencl_linked cuda_linked cuda_preloaded]:
        a_wait_for_one_command_ignores_later_ones;
    [custom_linked custom_preloaded]:
        null_pointers_are_invalid,
        a_long_history_hides_no_foreign_command,
        the_last_error_is_the_threads_own_and_says_why,
        a_custom_queue_needs_a_name_and_reports_failures,
        a_destroyed_queue_is_never_synchronized,
        a_child_starts_afresh;
    [custom_linked]:
        a_refused_hint_changes_nothing,
        a_thread_may_be_cancelled_in_a_call_or_a_callback,
        destroying_a_queue_waits_for_its_threads_destructors_unless_they_wait_for_it "0" "1",
        a_suspension_gets_no_relief;
    [opencl_linked opencl_preloaded cuda_linked cuda_preloaded]:
        a_constructor_waits_and_gives_the_native_pointer,
        a_suspension_waits_for_work_that_was_not_submitted "0" "1",
        level_2_stops_launched_commands;
    [opencl_preloaded cuda_preloaded]:
        plain_and_submitted_commands_keep_their_order "1" "2",
        a_plain_launch_on_a_suspended_queue_returns_and_is_held,
        suspension_flags_wait_for_plain_launches,
        a_suspension_that_waits_ends_while_threads_launch,
        a_suspension_waits_for_a_long_kernel_after_threads_have_launched "0" "1",
        a_suspension_does_not_wait_for_a_suspended_sibling "0" "1",
        the_drivers_wait_includes_submitted_commands,
        an_urgent_queue_may_wait_for_a_lower_one,
        a_priority_holds_plain_launches_on_other_queues,
        a_new_queue_has_no_xqueue;
    [cuda_linked cuda_preloaded]:
        cuda_queues_are_looked_up_and_the_null_stream_is_refused,
        a_queue_launches_as_far_ahead_as_its_threshold,
        below_level_3_a_kernel_runs_to_its_end;
    [cuda_preloaded]:
        a_value_is_written_after_submitted_commands,
        a_wait_is_exact_while_another_stream_captures,
        a_capture_has_exactly_the_programs_commands,
        a_native_queue_takes_its_handles_with_it,
        a_launch_counts_on_its_own_stream_among_many_that_come_and_go "5" "40" "100",
        the_default_stream_and_frees_wait_for_submitted_commands,
        queries_events_and_context_waits_include_submitted_commands;
    [opencl_linked opencl_preloaded]:
        both_constructors_give_one_queue,
        an_hw_queue_keeps_its_command_queue_alive,
        a_kernel_command_captures_its_arguments,
        copies_use_host_memory_and_events_at_launch,
        commands_that_never_launch_release_their_objects,
        bad_opencl_commands_give_errors;
    [opencl_preloaded]:
        queue_creations_can_be_overridden;
}

#[test]
fn a_failure_that_no_wait_returned_is_a_warning() {
    let bench = Bench::new(Custom);
    let outcome = bench.scenario("a_failure_that_no_wait_returned").run();
    outcome.assert_one_warning(&["no wait", "callback returned"]);
    bench.domain.assert_scheduled(outcome.pid);
}

#[test]
fn level_3_stops_a_kernel_once_all_busy_queues_are_held() {
    let bench = Bench::new(Cuda);
    let is_stopped = || bench.devices.machine.contexts().iter().any(|context| context.disabled);
    for order in ["0", "1"] {
        let mut child =
            bench.scenario("level_3_stops_a_kernel_once_all_busy_queues_are_held").arg(order).spawn();
        child.expect("one is suspended");
        assert!(!is_stopped());
        assert_eq!(child.ask(""), "both are suspended");
        assert!(on_gpu() || is_stopped());
        assert_eq!(bench.domain.assert_scheduled(child.finish().assert_clean().pid).level, 3);
    }
}

#[test]
fn a_recapture_and_a_capture_to_cig_have_exactly_the_programs_commands() {
    if on_gpu() {
        skip!("only the stand-in does these without a graph or a graphics API");
    }
    let bench = Bench::new(Cuda);
    for kind in ["1", "2"] {
        bench.assert_passes(&bench.scenario("a_capture_has_exactly_the_programs_commands").arg(kind));
    }
}

#[test]
fn a_queue_is_resumed_though_its_hints_have_no_room() {
    needs!(Custom);
    let outcome = Bench::new(Custom).scenario("a_refused_hint_changes_nothing 1").run();
    outcome.assert_one_warning(&["resumed queue loses its hints"]);
}

#[test]
fn a_thread_may_be_cancelled_in_a_submission_that_launches_at_once() {
    needs!(Custom);
    let bench = Bench::new(Custom);
    let program = bench.scenario("a_thread_may_be_cancelled_in_a_call_or_a_callback");
    program.env("XSCHED_DISABLE", "1").run().assert_clean();
}

#[test]
fn a_callback_that_never_returns_does_not_hang_the_exit() {
    needs!(Custom);
    let outcome = Bench::new(Custom).scenario("a_callback_that_never_returns").run();
    outcome.assert_success().assert_one_warning(&["exiting", "not been launched"]);
}

#[test]
fn a_drop_at_level_1_is_ignored_with_a_warning() {
    needs!(Custom);
    let outcome = Bench::new(Custom).scenario("commands_are_dropped_above_level_1 1").run();
    outcome.assert_one_warning(&["DropCommands", "level 1"]);
}

#[test]
fn hints_out_of_range_succeed_with_warnings() {
    needs!(Custom);
    let outcome = Bench::new(Custom).scenario("hints_out_of_range_succeed").run();
    let warnings = outcome.assert_success().warnings().join("\n").to_lowercase();
    for hint in ["priority", "utilization", "timeslice", "deadline", "k of 0"] {
        assert!(warnings.contains(hint), "nothing about {hint}: {outcome}");
    }
}

#[test]
fn submitted_commands_run_when_scheduling_is_off() {
    for device in [Cuda, Device::OpenCl, Custom] {
        needs!(device);
        let bench = Bench::new(device);
        let program = bench.scenario("commands_run_once_and_in_order");
        program.clone().env("XSCHED_DISABLE", "1").run().assert_clean();
        assert!(!bench.domain.path().exists());
        program.env("XSCHED_DOMAIN", "/dev/null/domain").run().assert_one_warning(&["/dev/null/domain"]);
    }
}
