//! The queues of one process against those of another.

use sched_core::model::Slice;
use xsched_tests::{Child, Program, wait_until};

use crate::bench::Bench;
use crate::bench::Device::{self, Cuda, Custom, OpenCl, Synchronous};
use crate::needs;

/// The scenario `obeys`.
pub struct Obeying(pub Child);

impl Obeying {
    /// Returns once the program has run one step.
    pub fn start(program: &Program) -> Self {
        let mut started = Self(program.spawn());
        started.order(&["submit 1", "stop"]);
        started
    }

    /// Returns how many of its steps have finished.
    #[track_caller]
    pub fn order(&mut self, orders: &[&str]) -> u32 {
        orders.iter().fold(0, |_, order| self.0.ask(order).parse().expect("a number"))
    }

    #[track_caller]
    pub fn assert_holds(&mut self, other: &mut Self) {
        self.order(&["busy", "advance 20"]);
        let before = other.order(&["count"]);
        other.order(&["submit 5"]);
        self.order(&["advance 40"]);
        assert_eq!(other.order(&["count"]), before);
        self.order(&["stop"]);
        assert_eq!(other.order(&["stop"]), before + 5);
    }

    /// `other` finishes its work meanwhile. There is no relief while this one keeps finishing steps.
    #[track_caller]
    pub fn assert_runs_beside(&mut self, other: &mut Self) {
        self.order(&["busy", "advance 20"]);
        other.order(&["submit 5", "stop"]);
        self.order(&["stop"]);
    }

    #[track_caller]
    pub fn finish(self, bench: &Bench) {
        bench.domain.assert_scheduled(self.0.finish().assert_clean().pid);
    }
}

/// At level 3 a lower process would yield, and not stand still.
pub fn obeying(bench: &Bench) -> Program {
    bench.scenario("obeys").max_level(2)
}

fn hints_count_between_processes(device: Device) {
    needs!(device);
    let bench = Bench::new(device);
    let mut first = Obeying::start(&obeying(&bench).unloaded());
    let mut second = Obeying::start(&obeying(&bench).priority(5));
    second.assert_holds(&mut first);
    first.order(&["process 6"]);
    first.assert_holds(&mut second);
    second.order(&["priority 7"]);
    second.assert_holds(&mut first);
    first.finish(&bench);
    second.finish(&bench);
}

#[test]
fn hints_count_between_cuda_processes() {
    hints_count_between_processes(Cuda);
}

#[test]
fn hints_count_between_opencl_processes() {
    hints_count_between_processes(OpenCl);
}

#[test]
fn hints_count_between_processes_on_a_custom_device() {
    hints_count_between_processes(Custom);
    hints_count_between_processes(Synchronous);
}

#[test]
fn custom_devices_of_different_names_do_not_compete() {
    needs!(Custom);
    let bench = Bench::new(Custom);
    let mut urgent = Obeying::start(&obeying(&bench).priority(5));
    let mut other = Obeying::start(&obeying(&bench).env("DEVICE_NAME", "slide rule"));
    urgent.assert_runs_beside(&mut other);
    other.finish(&bench);
}

#[test]
fn a_process_can_leave_the_domain_and_come_back() {
    needs!(Custom);
    let bench = Bench::new(Custom);
    let mut urgent = Obeying::start(&obeying(&bench).priority(5));
    let mut other = Obeying::start(&obeying(&bench));
    for own in ["scheduler 1 0", "scheduler 2 1"] {
        other.order(&[own]);
        urgent.assert_runs_beside(&mut other);
        other.order(&["scheduler 3 0"]);
        urgent.assert_holds(&mut other);
    }
    other.finish(&bench);
}

#[test]
fn under_pup_a_share_is_that_of_the_whole_process() {
    needs!(Custom);
    let bench = Bench::new(Custom);
    let mut program = Obeying::start(&obeying(&bench));
    program.order(&["scheduler 3 5", "share 30", "submit 1", "stop"]);
    bench.domain.wait_for_units(
        "there is one unit, with that share",
        |units| matches!(units, [unit] if unit.share == 30),
    );
    program.finish(&bench);
}

/// A leader's bursts hold a lower program, which otherwise only yields.
#[test]
fn polling_an_old_event_is_no_burst_but_polling_for_each_steps_end_is() {
    let bench = Bench::new(Cuda);
    for (micros, is_burst) in [("0", false), ("3000", true)] {
        let mut lower = Obeying::start(&bench.scenario("obeys"));
        let mut urgent = bench.scenario("polls").arg(micros).priority(10).spawn();
        urgent.expect("ready");
        lower.order(&["busy"]);
        bench
            .domain
            .wait_for(lower.0.pid(), "on a short slice", |unit| unit.slice == Slice::Short && !unit.held);
        let holds = bench.domain.unit(lower.0.pid()).holds;
        let mut round_holds = || {
            assert_eq!(urgent.ask(""), "done");
            bench.domain.unit(lower.0.pid()).holds > holds
        };
        if is_burst {
            wait_until("the lower program is held", round_holds);
        } else {
            assert!(!round_holds(), "the lower program was held");
        }
        bench.domain.assert_scheduled(urgent.finish().assert_clean().pid);
        lower.order(&["stop"]);
        lower.finish(&bench);
    }
}
