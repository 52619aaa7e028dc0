//! The benchmark's scenes of neighbours, with their targets, and others like them.
//!
//! A few bounds are wider here. Each program has pauses of its own, so requests collide more often than in the benchmark.
//! And a job that is held beside an outsider gets a quarter less in the model than on an H200.

use sched_core::clock::SECOND;
use sched_core::model::{Hints, Level, Policy};

use super::program::*;
use super::stage::Part::{self, Outsider};
use super::stage::{Outcome, play};
use crate::{cap, plain, priority, share};

/// What a program must get at level 3.
#[derive(Clone, Copy, Debug)]
enum Target {
    P99(f64),
    Longest(f64),
    Gets(f64),
    StaysShort,
}
use Target::*;

fn member(hints: Hints) -> Part {
    Part::Member { domain: 0, hints }
}

fn under(policy: &str, hints: Hints) -> Part {
    member(Hints { policy: Policy::named(policy), ..hints })
}

fn top() -> Part {
    member(priority(10))
}

fn low() -> Part {
    member(plain())
}

type Row = (Load, Part, &'static [Target]);

#[track_caller]
fn check(name: &str, rows: &[Row]) {
    let cast = rows.iter().map(|(load, part, _)| (*load, *part)).collect();
    let outcomes = play(&cast, Level::Interrupt, 0, 5 * SECOND, 0);
    let is_met = |got: &Outcome, target: &Target| match *target {
        P99(most) => got.p99 <= most,
        Longest(most) => got.longest <= most,
        Gets(least) => got.part >= least,
        StaysShort => got.on_short > 0.99,
    };
    for (index, (got, (.., targets))) in outcomes.iter().zip(rows).enumerate() {
        let missed: Vec<_> = targets.iter().filter(|target| !is_met(got, target)).collect();
        assert!(missed.is_empty(), "{name}: program {index} of {outcomes:?} misses {missed:?}");
    }
}

#[test]
fn an_idle_leader_costs_nothing() {
    let (idle, service): (Row, Row) = ((IDLE, top(), &[]), (SERVICE, low(), &[P99(4.0), Gets(0.145)]));
    check("services", &[idle, service, service, service, service]);
    check("a notebook", &[idle, (NOTEBOOK, low(), &[P99(3.5)]), (JOB, low(), &[Gets(0.90)])]);
    let job: Row = (JOB, low(), &[Gets(0.26)]);
    check("three jobs", &[idle, (NOTEBOOK, low(), &[P99(7.1)]), job, job, job]);
    check("chatty", &[idle, (CHATTY, low(), &[Longest(10.0)]), (JOB, low(), &[Gets(0.45)])]);
    let chatty: Row = (CHATTY, low(), &[Longest(10.0), Gets(0.12)]);
    check("two chatty", &[idle, chatty, chatty]);
    check("eager", &[idle, (EAGER, low(), &[Gets(0.24)]), (JOB, low(), &[Gets(0.45)])]);
}

#[test]
fn short_work_beneath_a_busy_leader_is_answered_quickly() {
    let notebook: Row = (NOTEBOOK, low(), &[P99(4.7)]);
    check("a notebook", &[(SERVER, top(), &[P99(2.6)]), notebook, (JOB, low(), &[Gets(0.55)])]);
    let service: Row = (SERVICE, low(), &[P99(10.0), Gets(0.10)]);
    check("services", &[(SERVER, top(), &[P99(3.3)]), service, service, service]);
    check("a service and a job", &[(SERVER, top(), &[P99(3.3)]), service, (JOB, low(), &[Gets(0.25)])]);
}

#[test]
fn shares_and_caps_stall_no_short_request() {
    let half = under("share", share(50));
    check("a server", &[(SERVER, half, &[P99(4.5), Gets(0.27)]), (JOB, half, &[Gets(0.58)])]);
    let job: Row = (JOB, under("fair", plain()), &[Gets(0.40)]);
    check("a notebook", &[(NOTEBOOK, job.1, &[P99(4.9)]), job, job]);
    let tokens: Row = (TOKENS, under("share", share(80)), &[P99(6.5), Gets(0.66)]);
    check("tokens", &[tokens, (JOB, under("share", share(20)), &[Gets(0.15)])]);
    check("a cap", &[(TOKENS, member(cap(50)), &[P99(10.0), Gets(0.45)])]);
}

#[test]
fn outsiders_keep_their_part_and_starve_nobody() {
    let ours: Row = (JOB, low(), &[Gets(0.15), Longest(300.0)]);
    check("a job", &[(SERVER, top(), &[P99(5.7)]), ours, (JOB, Outsider, &[Gets(0.30)])]);
    let (busy, idle): (Row, Row) = ((JOB, top(), &[]), (IDLE, low(), &[]));
    check("beside a busy leader", &[busy, idle, (JOB, Outsider, &[Gets(0.35)])]);
    check("and one below it", &[busy, (JOB, low(), &[]), (JOB, Outsider, &[Gets(0.33)])]);
    check("a desktop", &[busy, idle, (DESKTOP, Outsider, &[P99(8.0)])]);
    for (load, leader, job) in
        [(SERVER, &[P99(7.2)][..], &[Gets(0.16), Longest(300.0)]), (IDLE, &[], &[Gets(0.40), Longest(300.0)])]
    {
        let other = |hints| Part::Member { domain: 1, hints };
        let (leaders, jobs) = ([top(), other(priority(10))], [low(), other(plain())]);
        let rows = [0, 1].map(|user| [(load, leaders[user], leader), (JOB, jobs[user], &job[..])]);
        check("two users", rows.as_flattened());
    }
}

#[test]
fn a_fast_desktop_is_no_reason_to_give_up_a_short_slice_but_a_long_slice_is() {
    let (server, desktop): (Row, _) = ((SERVER, top(), &[P99(3.1)]), Load { pause: 8333, ..DESKTOP });
    check("120 Hz", &[server, (JOB, low(), &[StaysShort]), (desktop, Outsider, &[P99(4.0)])]);
    let endless = requests(1000, 10_000, 0);
    check("50 ms", &[(IDLE, top(), &[]), (JOB, low(), &[Gets(0.03)]), (endless, Part::Sliced(50_000), &[])]);
}

#[test]
fn a_leader_still_answers_at_once() {
    let (job, server): (Row, Row) = ((JOB, low(), &[StaysShort]), (SERVER, top(), &[P99(2.9)]));
    check("a pair", &[(SERVER, top(), &[P99(2.35)]), (JOB, low(), &[Gets(0.59), StaysShort])]);
    check("two jobs", &[server, job, job]);
    check("seldom used", &[(RARE, top(), &[Longest(2.5)]), job, job]);
    let equal: Row = (SERVER, top(), &[P99(4.7)]);
    check("two servers", &[equal, equal, job]);
    check("a desktop", &[server, job, (DESKTOP, Outsider, &[P99(3.1)])]);
}
