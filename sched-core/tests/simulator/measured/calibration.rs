//! The model against an H200 with driver 580, where no scheduler ran.

use sched_core::clock::SECOND;
use sched_core::model::Level;

use super::program::*;
use super::stage::Part::{self, Outsider, Sliced};
use super::stage::play;

/// Each row has a program, and the p99 in milliseconds and the part of the device that it got; zero where that is not known.
#[track_caller]
fn check(rows: &[(Load, Part, f64, f64)]) {
    let cast = rows.iter().map(|(load, part, ..)| (*load, *part)).collect();
    let outcomes = play(&cast, Level::Interrupt, 0, 5 * SECOND, 0);
    let is_near =
        |got: f64, want: f64, least: f64| want == 0.0 || (got - want).abs() <= least.max(0.15 * want);
    for (got, (.., p99, part)) in outcomes.iter().zip(rows) {
        assert!(is_near(got.p99, *p99, 0.2) && is_near(got.part, *part, 0.02), "{outcomes:?} for {rows:?}");
    }
}

#[test]
fn programs_on_stock_slices_get_what_they_got_there() {
    let job = |part| (JOB, Outsider, 0.0, part);
    check(&[(NOTEBOOK, Outsider, 2.4, 0.0), job(0.96)]);
    check(&[(NOTEBOOK, Outsider, 4.9, 0.0), job(0.44), job(0.44)]);
    check(&[(NOTEBOOK, Outsider, 7.1, 0.0), job(0.29), job(0.29), job(0.29)]);
    check(&[(CHATTY, Outsider, 2.5, 0.0), job(0.0)]);
    check(&[(CHATTY, Outsider, 0.4, 0.0); 2]);
    check(&[(SERVICE, Outsider, 0.0, 0.16); 4]);
    check(&[(SERVER, Outsider, 4.5, 0.275), (NOTEBOOK, Outsider, 4.7, 0.0), job(0.65)]);
    check(&[(TOKENS, Outsider, 4.4, 0.0), job(0.0)]);
    check(&[(SERVER, Outsider, 6.7, 0.0), job(0.32), job(0.33)]);
    check(&[(DESKTOP, Outsider, 2.8, 0.0), job(0.0)]);
    check(&[(SERVER, Outsider, 0.0, 0.0), (SERVER, Outsider, 0.0, 0.0), job(0.23), job(0.23)]);
}

#[test]
fn programs_on_other_slices_get_what_they_got_there() {
    const LONG: Part = Sliced(50_000);
    for (slice, both) in [(250, 0.45), (64, 0.12), (32, 0.01)] {
        check(&[(JOB, Sliced(slice), 0.0, both / 2.0); 2]);
    }
    check(&[(SERVER, LONG, 2.31, 0.0), (JOB, Sliced(16), 0.0, 0.61)]);
    check(&[(SERVER, LONG, 2.43, 0.0), (NOTEBOOK, Outsider, 2.6, 0.0), (JOB, Sliced(16), 0.0, 0.59)]);
    check(&[(SERVER, LONG, 4.7, 0.0), (JOB, Sliced(16), 0.0, 0.01), (JOB, Outsider, 0.0, 0.0)]);
    check(&[(SERVER, Sliced(4000), 6.9, 0.0), (JOB, Outsider, 0.0, 0.34), (JOB, Outsider, 0.0, 0.0)]);
    for (slice, step, part) in [(250, 2.6, 0.08), (500, 2.8, 0.16), (1000, 3.3, 0.29)] {
        check(&[(TOKENS, LONG, step, 0.0), (JOB, Sliced(slice), 0.0, part)]);
    }
    for (slice, frame) in [(4000, 4.8), (8000, 8.7), (50_000, 21.0)] {
        check(&[
            (Load { is_periodic: false, ..DESKTOP }, Outsider, frame, 0.0),
            (JOB, Sliced(slice), 0.0, 0.0),
        ]);
    }
}
