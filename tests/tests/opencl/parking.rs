//! Many commands behind user events. `graphs.c` checks that all of them run, and a layer counts how often the library
//! asks about the events, which must grow no faster than the commands.

use std::fs;
use std::time::Instant;

use xsched_tests::opencl::{Client, LINK_TO_LOADER, client, compile_layer, on_pocl};
use xsched_tests::{Domain, Program, compile_c};

use crate::URGENT;

const SHAPES: [&str; 7] = ["own", "shared", "chain", "diamond", "barrier", "marker", "gather"];
const ORDERS: [&str; 4] = ["forward", "reverse", "random", "at-once"];
/// To ask about all parked commands after each event would take half a million questions.
const GROUPS: u128 = 1000;
/// Out of order, PoCL's own time grows with the cube of the number of markers or barriers.
const ORDERING_GROUPS: u128 = 150;
/// Each queue may also ask one question in this many microseconds, to find events that were set past the hook.
const SWEEP_PERIOD: u128 = 100;

fn graphs(domain: &Domain) -> Program {
    let scratch = domain.scratch();
    fs::write(scratch.join("client.h"), include_str!("../../c/client.h")).unwrap();
    let program = compile_c(scratch, "graphs", include_str!("../../c/graphs.c"), &[LINK_TO_LOADER]);
    let layer = compile_layer(scratch, include_str!("../../c/questions.c"), &[]);
    on_pocl(domain.program(program)).env("OPENCL_LAYERS", layer)
}

/// Runs each shape in order and out of order. The orders of the events take turns, beginning with `first_order`.
#[track_caller]
fn assert_linear(domain: &Domain, program: &Program, queues: u128, first_order: usize) {
    for (shape, order) in SHAPES.into_iter().zip(ORDERS.into_iter().cycle().skip(first_order)) {
        for kind in ["in-order", "out-of-order"] {
            let is_slow = kind == "out-of-order" && ["barrier", "marker"].contains(&shape);
            let groups = if is_slow { ORDERING_GROUPS } else { GROUPS };
            let arguments = [shape, order, &queues.to_string(), kind, &groups.to_string()];
            let start = Instant::now();
            let outcome = program.clone().args(arguments).run();
            let most = 6 * groups + queues * start.elapsed().as_micros() / SWEEP_PERIOD;
            let output = &outcome.assert_clean().stdout;
            let questions: u128 = output.strip_prefix("ok\n").expect(output).trim().parse().unwrap();
            assert!((1..=most).contains(&questions), "{arguments:?}: {questions} questions");
            domain.assert_scheduled(outcome.pid);
        }
    }
}

#[test]
fn an_event_costs_a_few_questions_in_every_graph_and_order() {
    let domain = Domain::new();
    let program = graphs(&domain);
    (0..ORDERS.len()).for_each(|first_order| assert_linear(&domain, &program, 1, first_order));
}

#[test]
fn so_it_does_across_queues_and_on_managed_ones() {
    let domain = Domain::new();
    let program = graphs(&domain);
    assert_linear(&domain, &program, 3, 1);
    assert_linear(&domain, &program.env("XSCHED_AUTO_XQUEUE", "ON"), 3, 0);
}

#[test]
fn so_it_does_across_so_many_queues_that_the_parked_ones_are_not_looked_at() {
    let domain = Domain::new();
    assert_linear(&domain, &graphs(&domain), 100, 2);
}

#[test]
fn so_it_does_under_constant_preemption() {
    let domain = Domain::new();
    let urgent = Client::pulsing(&on_pocl(client(&domain)).priority(URGENT));
    assert_linear(&domain, &graphs(&domain), 2, 2);
    urgent.finish(&domain);
}
