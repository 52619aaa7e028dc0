//! XSched's environment variables: each has its effect, or says once that it has none. The suite `thin` has
//! those that name a driver.

use sched_core::model::Listed;
use sched_core::table::{Admin, Domain};
use xsched_tests::Program;

use crate::bench::Bench;
use crate::bench::Device::{Cuda, Custom, OpenCl};
use crate::needs;
use crate::processes::{Obeying, obeying};

fn several_queues(bench: &Bench) -> Program {
    bench.scenario("a_suspended_queue_launches_nothing")
}

#[track_caller]
fn assert_each_draws_one_warning(bench: &Bench, variables: &[(String, &str)], words: &str) {
    let outcome =
        variables.iter().fold(several_queues(bench), |program, (name, value)| program.env(name, value)).run();
    let warnings = outcome.assert_success().warnings();
    for (name, _) in variables {
        let about_it =
            warnings.iter().filter(|line| line.contains(&format!("{name}=")) && line.contains(words));
        assert_eq!(about_it.count(), 1, "{name}: {outcome}");
    }
    assert_eq!(warnings.len(), variables.len(), "{outcome}");
}

#[test]
fn a_variable_without_effect_says_so_once() {
    needs!(Custom);
    let bench = Bench::new(Cuda);
    let switches = [
        "XSCHED_SCHEDULER_SUSPEND_SYNC_HWQ",
        "XSCHED_SCHEDULER_SUSPEND_WAIT_ALL",
        "XSCHED_SCHEDULER_SUSPEND_WAIT_IDLE",
        "XSCHED_CUDA_SINGLE_STREAM_PER_PROCESS",
        "XSCHED_LEVELZERO_SLICE_CNT",
    ];
    let libraries =
        "CUPTI HIP_COMGR ACL_OP_COMPILER ACL_CBLAS ACL_NNOP_BASE ACL_OP_API CUDLA CUDART VPI COREX COREX_RT";
    let libraries = libraries.split(' ').map(|name| (format!("XSCHED_{name}_LIB"), "/opt/vendor/library.so"));
    let others = [("XSCHED_AUTO_XQUEUE".into(), "OFF")];
    let all: Vec<_> =
        switches.map(|name| (name.into(), "1")).into_iter().chain(libraries).chain(others).collect();
    assert_each_draws_one_warning(&bench, &all, "no effect");
    switches.iter().fold(several_queues(&bench), |program, name| program.env(name, "0")).run().assert_clean();
}

#[test]
fn tsg_is_level_3_and_trap_says_that_it_is_the_same() {
    let bench = Bench::new(Cuda);
    let tsg = several_queues(&bench).env("XSCHED_CUDA_LV3_IMPL", "TSG").run();
    assert_eq!(bench.domain.report(tsg.assert_clean().pid).level, 3);
    let trap = several_queues(&bench).env("XSCHED_CUDA_LV3_IMPL", "TRAP").run();
    assert_eq!(bench.domain.report(trap.assert_one_warning(&["TRAP", "same", "TSG"]).pid).level, 3);
}

#[test]
fn a_bad_value_is_refused_by_name() {
    needs!(Custom);
    let bench = Bench::new(Custom);
    let hints = "LEVEL THRESHOLD BATCH_SIZE PRIORITY UTILIZATION TIMESLICE DEADLINE KDEADLINE LAXITY";
    let hints = hints.split(' ').map(|hint| format!("XSCHED_AUTO_XQUEUE_{hint}"));
    let others = ["XSCHED_SCHEDULER", "XSCHED_POLICY", "XSCHED_AUTO_XQUEUE", "XLOG_LEVEL"];
    let all: Vec<_> = hints.chain(others.map(String::from)).map(|name| (name, "7up")).collect();
    assert_each_draws_one_warning(&bench, &all, "7up");
}

#[test]
fn xlog_level_chooses_what_is_said() {
    needs!(Custom);
    let bench = Bench::new(Custom);
    let lines = |level| {
        let program = bench.scenario("null_pointers_are_invalid").env("XSCHED_SHARE", "all");
        program.env("XLOG_LEVEL", level).run().assert_success().warnings().len()
    };
    assert_eq!([lines("ERRO"), lines("WARN")], [0, 1]);
    assert!(lines("INFO") > 1 && lines("DEBG") > 1);
}

#[test]
fn only_the_global_scheduler_looks_beyond_the_process() {
    needs!(Custom);
    let bench = Bench::new(Custom);
    let mut urgent = Obeying::start(&obeying(&bench).priority(5));
    for scheduler in ["APP", "lcl", "GLB"] {
        let mut other = Obeying::start(&obeying(&bench).env("XSCHED_SCHEDULER", scheduler));
        if scheduler == "GLB" {
            urgent.assert_holds(&mut other);
        } else {
            urgent.assert_runs_beside(&mut other);
        }
        other.finish(&bench);
        bench.assert_passes(
            &bench
                .scenario("queues_have_their_own_priorities")
                .env("XSCHED_SCHEDULER", scheduler)
                .env("DEVICE_NAME", "another"),
        );
    }
}

#[test]
fn the_local_scheduler_takes_its_policy_from_the_environment() {
    needs!(Custom);
    let bench = Bench::new(Custom);
    let program = bench.scenario("queues_have_their_own_deadlines");
    bench.assert_passes(&program.env("XSCHED_SCHEDULER", "LCL").env("XSCHED_POLICY", "kedf"));
}

#[test]
fn auto_mode_makes_xqueues_with_the_hints_given() {
    for device in [Cuda, OpenCl] {
        needs!(device);
        let bench = Bench::new(device);
        let hints = [
            ("LEVEL", "2"),
            ("THRESHOLD", "3"),
            ("PRIORITY", "-7"),
            ("UTILIZATION", "30"),
            ("TIMESLICE", "7000"),
            ("DEADLINE", "9000"),
            ("KDEADLINE", "2"),
            ("LAXITY", "100"),
        ];
        let auto = |threshold| {
            bench.scenario(&format!("a_new_queue_has_an_xqueue {threshold}")).env("XSCHED_AUTO_XQUEUE", "on")
        };
        bench.assert_passes(&auto(16));
        let set = |program: Program, (name, value)| program.env(&format!("XSCHED_AUTO_XQUEUE_{name}"), value);
        for batch_size in ["", "2"] {
            let mut child = set(hints.into_iter().fold(auto(3), set), ("BATCH_SIZE", batch_size)).spawn();
            child.expect("idle");
            let unit = bench.domain.unit(child.pid());
            assert_eq!((unit.level, unit.priority, unit.share, unit.deadline), (2, -7, 30, 9_000_000));
            let queue = listed(&bench, child.pid());
            assert_eq!((queue.threshold, queue.batch_size), (3, batch_size.parse().unwrap_or(3)));
            child.finish().assert_one_warning(&["deadline and laxity", "no effect"]);
        }
    }
}

fn listed(bench: &Bench, pid: u32) -> Listed {
    let admin = Admin::open(&Domain::new(Some(&bench.domain.path()))).expect("there is a table");
    let queues = admin.xqueues().expect("the process answers");
    queues.into_iter().find(|queue| queue.pid == pid).expect("the process has a queue")
}

#[test]
fn the_process_starts_with_the_priority_of_its_environment() {
    needs!(Custom);
    let bench = Bench::new(Custom);
    let program = bench.scenario("a_queue_without_a_hint_follows_its_process -4");
    bench.assert_passes(&program.env("XSCHED_AUTO_XQUEUE_PRIORITY", "-4"));
}
