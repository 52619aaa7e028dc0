//! A program that is compiled with the vendor's header and linked to the stand-in. `program.c` has its steps.

use std::fs;

use xsched_tests::headers::Header;
use xsched_tests::{Child, Peer, Program, Rig, wait_until};

use crate::vendor::{ASCEND, HIP, Vendor};

for_both! {
    a_capture_survives_a_hold_and_its_graph_is_held,
    a_capture_survives_earlier_work_in_its_own_stream,
    captured_launches_are_not_counted,
    the_last_error_is_the_programs_own,
    every_wait_covers_submitted_commands,
    a_program_is_still_held_after_a_reset,
    a_stream_may_be_destroyed_while_its_work_runs,
}

fn build(vendor: &Vendor, header: &Header, rig: &Rig) -> Program {
    let (folder, search) = (rig.domain.scratch(), rig.devices.install(vendor.api));
    fs::write(folder.join("program.h"), include_str!("program.h")).expect("the scratch folder is writable");
    let search = search.display();
    let flags = [
        &format!("-L{search}"),
        &format!("-Wl,-rpath-link,{search}"),
        &format!("-l:{}", vendor.library),
        "-ldl",
    ];
    rig.adopt(vendor.api, Program::new(header.compile(folder, "program", include_str!("program.c"), &flags)))
}

/// Takes steps, which must all succeed.
#[track_caller]
fn take(client: &mut Child, steps: &str) {
    steps.split(", ").for_each(|step| assert_eq!(client.ask(step), "0", "the step {step:?}"));
}

/// Runs `test` at each level, with an idle program of higher priority and a client that has run one kernel.
fn beside_a_rival(vendor: &Vendor, test: impl Fn(&Rig, &mut Peer, &mut Child)) {
    let header = header!(vendor);
    for level in 1..=vendor.api.level(2) {
        let rig = Rig::new(vendor.api, level);
        let [mut urgent] = rig.join([rig.program(10)]);
        let mut client = build(vendor, &header, &rig).spawn();
        take(&mut client, "kernels 1, stream");
        test(&rig, &mut urgent, &mut client);
        assert_eq!(rig.domain.assert_scheduled(client.finish().assert_clean().pid).level, level);
    }
}

/// `step` and a wait for it end only after the release.
#[track_caller]
fn assert_held(rig: &Rig, urgent: &mut Peer, client: &mut Child, step: &str) {
    rig.domain.wait_for(client.pid(), "idle", |unit| !unit.busy);
    urgent.occupy();
    [step, "stream"].iter().for_each(|line| client.send(line));
    rig.domain.wait_until_held(client.pid());
    urgent.advance(2);
    let early = std::iter::from_fn(|| client.line_within(Default::default())).count();
    assert!(early < 2, "{step:?} ran while held");
    urgent.rest();
    (early..2).for_each(|_| client.expect("0"));
}

fn a_capture_survives_a_hold_and_its_graph_is_held(vendor: &Vendor) {
    beside_a_rival(vendor, |rig, urgent, client| {
        // The earlier kernel is still being watched while the capture is open.
        take(client, "long 100, begin, kernels 2");
        urgent.occupy();
        urgent.advance(2);
        take(client, "fork 3, kernels 1");
        urgent.rest();
        wait_until("the earlier kernel has run", || client.ask("finished") == "2");
        take(client, "kernels 1, end 7, device");
        assert_eq!(client.ask("finished"), "2");
        assert_held(rig, urgent, client, "replay");
        assert_eq!(client.ask("finished"), "9");
    });
}

fn a_capture_survives_earlier_work_in_its_own_stream(vendor: &Vendor) {
    beside_a_rival(vendor, |rig, _, client| {
        take(client, "long-here 100, begin, kernels 2");
        wait_until("the earlier kernel has run", || client.ask("finished") == "2");
        take(client, "end 2, replay, stream");
        assert_eq!(client.ask("finished"), "4");
        rig.domain.wait_for(client.pid(), "idle", |unit| !unit.busy);
    });
}

fn captured_launches_are_not_counted(vendor: &Vendor) {
    let (header, rig) = (header!(vendor), Rig::new(vendor.api, 2));
    let mut client = build(vendor, &header, &rig).spawn();
    take(&mut client, "begin, kernels 5, fork 5, end 10, replay, replay, stream");
    assert_eq!(client.ask("finished"), "20");
    assert_eq!(rig.domain.assert_scheduled(client.finish().assert_clean().pid).commands, 2);
}

fn the_last_error_is_the_programs_own(vendor: &Vendor) {
    let steps = "kernels 3, error, mistake, error, error, mistake, kernels 20, error, mistake, stream, error, \
                 long 20, kernels 40, error, record, event, error, device, error";
    let answers = |client: &mut Child| steps.split(", ").map(|step| client.ask(step)).collect::<Vec<_>>();
    let (header, rig) = (header!(vendor), Rig::new(vendor.api, 2));
    let expected = answers(&mut build(vendor, &header, &rig).unloaded().spawn());
    assert!(expected[2] != "0" && expected[3] == expected[2], "{expected:?}");
    beside_a_rival(vendor, |_, _, client| assert_eq!(answers(client), expected));
}

fn every_wait_covers_submitted_commands(vendor: &Vendor) {
    beside_a_rival(vendor, |_, _, client| {
        for (before, wait) in (1..).zip(["stream", "device", "record, event"]) {
            take(client, "defer, stream-over");
            take(client, &format!("resume-in 30, {wait}"));
            assert_eq!(client.ask("finished"), (before + 1).to_string(), "after {wait:?}");
            assert_eq!(["stream-over", "event-over"].map(|query| client.ask(query)), ["1"; 2]);
            take(client, "join");
        }
    });
}

fn a_program_is_still_held_after_a_reset(vendor: &Vendor) {
    beside_a_rival(vendor, |rig, urgent, client| {
        for _ in 0..2 {
            take(client, "kernels 9, long 5, reset");
            assert_held(rig, urgent, client, "kernels 2");
            assert_eq!(client.ask("finished"), "2");
        }
    });
}

/// The stand-ins report a query of an event whose stream is being freed.
fn a_stream_may_be_destroyed_while_its_work_runs(vendor: &Vendor) {
    beside_a_rival(vendor, |rig, _, client| {
        for _ in 0..5 {
            take(client, "long 20, destroy");
            rig.domain.wait_for(client.pid(), "idle", |unit| !unit.busy);
        }
        assert_eq!(client.ask("finished"), "6");
    });
}

#[test]
fn hips_per_thread_streams_are_held() {
    beside_a_rival(&HIP, |rig, urgent, client| {
        (0..3).for_each(|_| assert_held(rig, urgent, client, "thread"));
        assert_eq!(client.ask("finished"), "4");
    });
}

/// A query of the null stream would make the second stream wait for the first, which waits for the second.
#[test]
fn watching_hips_null_stream_does_not_join_other_streams() {
    let header = header!(HIP);
    for rivals in [0, 1] {
        let rig = Rig::new(HIP.api, 2);
        let _rival = (rivals > 0).then(|| rig.join([rig.program(10)]));
        let mut client = build(&HIP, &header, &rig).spawn();
        take(&mut client, "await-second 100");
        rig.domain.wait_for(client.pid(), "idle, after a command", |unit| !unit.busy && unit.commands == 1);
        take(&mut client, "signal, device");
        rig.domain.assert_scheduled(client.finish().assert_clean().pid);
    }
}

#[test]
fn hips_per_thread_streams_may_end_before_their_work_is_seen_to() {
    beside_a_rival(&HIP, |rig, urgent, client| {
        for _ in 0..5 {
            take(client, "short-lived 2, device");
            rig.domain.wait_for(client.pid(), "idle", |unit| !unit.busy);
        }
        assert_eq!(client.ask("finished"), "11");
        if rig.most == 2 {
            rig.domain.wait_for(client.pid(), "idle", |unit| !unit.busy);
            urgent.occupy();
            take(client, "short-lived 2");
            rig.domain.wait_until_held(client.pid());
            urgent.advance(2);
            assert_eq!(client.ask("finished"), "11");
            urgent.rest();
            take(client, "device");
        }
    });
}

#[test]
fn acls_timeouts_hold_for_work_that_is_kept_back() {
    beside_a_rival(&ASCEND, |_, _, client| {
        take(client, "defer");
        assert_eq!(["stream-times-out 10", "device-times-out 10"].map(|wait| client.ask(wait)), ["1"; 2]);
        take(client, "resume-in 20, stream-times-out 50000, join");
        assert_eq!(client.ask("finished"), "2");
    });
}

#[test]
fn acls_abort_throws_submitted_commands_away_too() {
    beside_a_rival(&ASCEND, |_, _, client| {
        take(client, "defer, abort-here, resume-in 0, join, stream");
        assert_eq!(client.ask("finished"), "1");
    });
}

#[test]
fn acls_timeouts_hold_while_the_program_is_held() {
    beside_a_rival(&ASCEND, |rig, urgent, client| {
        take(client, "long 3000");
        urgent.occupy();
        rig.domain.wait_until_held(client.pid());
        take(client, "aside");
        assert_eq!(["event-times-out 10", "device-times-out 10"].map(|wait| client.ask(wait)), ["1"; 2]);
        assert_eq!(client.ask("finished"), "1");
        urgent.rest();
        take(client, "join, stream-times-out -1");
    });
}

#[test]
fn tasks_for_an_acl_model_are_neither_held_nor_counted() {
    beside_a_rival(&ASCEND, |rig, urgent, client| {
        take(client, "kernels 3, begin-update");
        urgent.occupy();
        take(client, "kernels 40, end-update, persistent 40");
        urgent.rest();
        take(client, "kernels 1, stream");
        assert_eq!(client.ask("finished"), "5");
        rig.domain.wait_for(client.pid(), "idle, after 5 commands", |unit| !unit.busy && unit.commands == 5);
    });
}

#[test]
fn a_function_that_is_only_named_like_an_operator_gets_all_its_arguments() {
    beside_a_rival(&ASCEND, |_, _, client| take(client, "pack-scales"));
}

#[test]
fn work_that_acl_throws_away_leaves_the_program_idle() {
    beside_a_rival(&ASCEND, |rig, _, client| {
        for end in ["abort", "destroy-by-force"] {
            take(client, "long 20000");
            rig.domain.wait_until_busy(client.pid());
            take(client, end);
            rig.domain.wait_for(client.pid(), "idle", |unit| !unit.busy);
            take(client, "long 1, device");
        }
        assert_eq!(client.ask("finished"), "3");
    });
}
