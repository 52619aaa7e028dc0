//! Work that would hang if it were held back carelessly.

use std::fs;

use sched_core::model::Policy;
use xsched_tests::opencl::{C, Client, client};
use xsched_tests::{Domain, Program, on_gpu, skip};

use crate::{URGENT, gated};

const SHAPES: [&str; 6] = ["in-order", "out-of-order", "two-queues", "threads", "user-event", "callback"];

#[test]
fn every_shape_of_work_is_enqueued_while_held_and_finishes_after() {
    let domain = Domain::new();
    let mut urgent = Client::start(&gated(&domain, URGENT));
    let mut low = Client::idle(&gated(&domain, 0));
    for shape in SHAPES {
        // While it still counts as busy, only its agent would tell it of the hold.
        domain.wait_for(low.pid(), "idle", |unit| !unit.busy && !unit.lapsed);
        urgent.become_busy();
        low.request(shape);
        let enqueued = low.pending();
        low.send("check");
        domain.wait_until_held(low.pid());
        assert!(enqueued > 0, "{shape} ran while it was held");
        urgent.request("idle");
        low.expect("ok");
    }
    assert!(low.finish(&domain).holds >= SHAPES.len() as u64);
    urgent.finish(&domain);
}

#[test]
fn every_shape_of_work_finishes_under_constant_preemption() {
    let domain = Domain::new();
    let urgent = Client::pulsing(&client(&domain).priority(URGENT));
    for level in 1..=3 {
        let mut low = Client::start(&client(&domain).max_level(level));
        for shape in SHAPES {
            low.request(shape).request("check");
        }
        let report = low.finish(&domain);
        assert!(report.level == 3 || report.holds > 0, "never preempted: {report:?}");
    }
    urgent.finish(&domain);
}

/// `program` under `policy`, with the hints by which each policy would favour it, or not.
fn under(policy: Policy, is_favoured: bool, program: Program) -> Program {
    let (priority, share, deadline) = if is_favoured { (URGENT, "60", "5ms") } else { (0, "30", "1s") };
    let program = program.priority(priority).env("XSCHED_SHARE", share).env("XSCHED_DEADLINE", deadline);
    program.env("XSCHED_AUTO_XQUEUE_LAXITY", "100").env("XSCHED_POLICY", policy.name())
}

#[test]
fn every_shape_of_work_finishes_under_every_policy() {
    if on_gpu() {
        skip!("the policies know no driver, so PoCL will do");
    }
    for policy in Policy::all() {
        let domain = Domain::new();
        let favoured = Client::pulsing(&under(policy, true, client(&domain)));
        let mut other = Client::start(&under(policy, false, client(&domain)));
        for shape in SHAPES {
            other.request(shape);
        }
        other.request("check");
        let finish = |client: Client| {
            domain.assert_scheduled(client.into_child().finish().assert_clean_but_for_hints().pid)
        };
        let holds = finish(other).holds + finish(favoured).holds;
        assert!(holds > 0, "nobody was held under {}", policy.name());
    }
}

#[test]
fn work_behind_a_user_event_keeps_nobody_waiting() {
    let domain = Domain::new();
    let mut urgent = Client::start(&gated(&domain, URGENT));
    let mut low = Client::idle(&gated(&domain, 0));
    let blocked = urgent.request("user-event").pending();
    domain.wait_for(urgent.pid(), "idle", |unit| !unit.busy);
    let holds = domain.unit(low.pid()).holds;
    low.request("in-order").request("check");
    assert_eq!(domain.unit(low.pid()).holds, holds);
    assert_eq!(urgent.pending(), blocked);

    // Once the event is set, the same work does count.
    low.request("rounds 250 0").request("round");
    urgent.request("check");
    urgent.finish(&domain);
    assert!(low.finish(&domain).holds > holds);
}

#[test]
fn a_kernel_that_spins_for_a_later_one_of_its_program_ends() {
    if on_gpu() {
        skip!("needs a device that works on host memory");
    }
    let domain = Domain::new();
    let flag = domain.scratch().join("flag");
    let two_queues = C::Flag.linked(&domain).arg(&flag).args(["spin", "set"]);
    let check = || {
        for program in [two_queues.clone(), two_queues.clone().env("ONE_QUEUE", "1")] {
            domain.assert_scheduled(program.run().assert_clean().pid);
            fs::remove_file(&flag).unwrap();
        }
    };
    check();
    let urgent = Client::pulsing(&gated(&domain, URGENT));
    check();
    urgent.finish(&domain);
}

#[test]
fn an_urgent_kernel_that_spins_for_a_held_one_ends_under_every_policy() {
    if on_gpu() {
        skip!("needs a device that works on host memory");
    }
    for policy in Policy::all() {
        let domain = Domain::new();
        let flag = C::Flag.linked(&domain).arg(domain.scratch().join("flag"));
        let mut spinner = under(policy, true, flag.clone().arg("spin")).spawn();
        spinner.expect("queued");
        let setter = under(policy, false, flag.arg("set")).run();
        let holds = domain.assert_scheduled(setter.assert_clean_but_for_hints().pid).holds;
        // Where programs take turns, it may be the setter's at once.
        assert!(holds > 0 || policy != Policy::default());
        domain.assert_scheduled(spinner.finish().assert_clean_but_for_hints().pid);
    }
}
