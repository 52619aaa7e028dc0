use sched_core::clock::MILLISECOND;
use sched_core::model::State::{Held, Idle, Paused, Running, Yielding};
use sched_core::table::Cause;

use super::fixture::{GPU, OTHER_GPU, Script, row};
use super::spans::{Event, Span};
use crate::stats::{cause_name, state_name};

const URGENT: u32 = 1;
const LOW: u32 = 2;
const THIRD: u32 = 3;

fn domain(third_on: u64) -> Script {
    Script::of([row(URGENT, GPU, 9, "urgent"), row(LOW, GPU, 0, "low"), row(THIRD, third_on, 5, "third")])
}

/// What the low unit did in the first 50 ms.
fn story(script: Script) -> String {
    let tell = |span: &Span| {
        let cause = match span.held_by {
            Some(Cause::Process(pid)) => format!(" by {pid}"),
            Some(cause) => format!(" by {}", cause_name(cause)),
            None => String::new(),
        };
        format!("{}-{} {}{cause}", span.start / MILLISECOND, span.end / MILLISECOND, state_name(span.state))
    };
    script.until(50).iter().filter(|span| span.who.unit.pid == LOW).map(tell).collect::<Vec<_>>().join(", ")
}

#[test]
fn a_short_slice_is_yielding_only_while_another_runs_on_the_device() {
    let script = domain(OTHER_GPU)
        .notes(LOW, &[(0, Yielding)])
        .notes(URGENT, &[(10, Running), (20, Idle)])
        .notes(THIRD, &[(0, Running)]);
    assert_eq!(story(script), "0-10 running, 10-20 yielding by 1, 20-50 running");
}

#[test]
fn handovers_belong_to_the_hold_and_each_holder_has_its_span() {
    let script = domain(GPU)
        .notes(LOW, &[(0, Running), (10, Held), (41, Running)])
        .notes(URGENT, &[(11, Running), (20, Idle)])
        .notes(THIRD, &[(21, Running), (40, Idle)]);
    assert_eq!(story(script), "0-10 running, 10-21 held by 1, 21-41 held by 3, 41-50 running");
}

#[test]
fn of_two_that_run_the_higher_is_the_holder() {
    let script = domain(GPU)
        .notes(LOW, &[(0, Held)])
        .notes(URGENT, &[(0, Running)])
        .notes(THIRD, &[(0, Running)])
        .event(THIRD, 30, Event::Priority(20));
    assert_eq!(story(script), "0-30 held by 1, 30-50 held by 3");
}

#[test]
fn another_device_is_blamed_only_under_a_policy_that_spans_devices() {
    for (spans_devices, want) in [(false, "0-50 held"), (true, "0-50 held by 3")] {
        let mut script = domain(OTHER_GPU).notes(LOW, &[(0, Held)]).notes(THIRD, &[(0, Running)]);
        script.0.spans_devices = spans_devices;
        assert_eq!(story(script), want);
    }
}

#[test]
fn a_cap_or_a_pause_is_nobodys_fault() {
    let script = domain(GPU).notes(URGENT, &[(0, Running)]).notes(LOW, &[(0, Held), (30, Paused)]).event(
        LOW,
        10,
        Event::Restrained(Some(Cause::Cap)),
    );
    assert_eq!(story(script), "0-10 held by 1, 10-30 held by cap, 30-50 paused by pause");
}

#[test]
fn a_stopped_unit_is_idle_and_nobody_yields_to_it() {
    let script = domain(GPU)
        .notes(URGENT, &[(0, Running)])
        .notes(LOW, &[(0, Yielding)])
        .event(URGENT, 10, Event::Lapsed(true))
        .event(LOW, 20, Event::Lapsed(true))
        .event(LOW, 30, Event::Lapsed(false));
    assert_eq!(story(script), "0-10 yielding by 1, 10-20 running, 20-30 idle, 30-50 running");
}

#[test]
fn late_news_does_not_rewrite_what_is_settled() {
    let mut script = domain(GPU);
    assert!(script.0.advance(20 * MILLISECOND).is_empty());
    assert_eq!(story(script.notes(LOW, &[(5, Held), (10, Running)])), "0-20 idle, 20-50 running");
}

#[test]
fn a_unit_that_left_is_forgotten_unless_it_is_back_at_once() {
    let leaving = || domain(GPU).notes(LOW, &[(0, Running)]).event(LOW, 30, Event::Left);
    assert_eq!(story(leaving()), "0-30 running");
    let mut back = leaving();
    back.0.join(row(LOW, GPU, 0, "low"));
    assert_eq!(story(back), "0-50 running");
}
