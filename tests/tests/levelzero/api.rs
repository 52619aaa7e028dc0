//! The C API on command queues and immediate lists. A function says its `XResult`.

use xsched_tests::library;

use crate::{A_WHILE, ASYNCHRONOUS, NEVER, Setup, on_each_loader};

#[test]
fn the_constructors_wait_for_the_queue_and_refuse_what_is_none() {
    let setup = Setup::new();
    for kind in ["queue", "ordered"] {
        for program in on_each_loader(setup.program(kind)) {
            let mut client = program.spawn();
            assert_eq!(client.ask("construct 1, construct 2, construct 3"), "2 2 2");
            assert_eq!(client.ask("kernels 3 5000, construct, finished, construct"), "0 3 0");
            assert_eq!(client.ask("bypass, finished"), "4");
            assert_eq!(setup.leave(client).commands, 3);
        }
    }
}

#[test]
fn a_suspended_queue_takes_launches_and_keeps_them_back() {
    let setup = Setup::new();
    for (kind, level) in ASYNCHRONOUS.into_iter().flat_map(|kind| [(kind, 1), (kind, 2)]) {
        let mut client = setup.program(kind).max_level(level).spawn();
        assert_eq!(client.ask(&format!("manage, suspend, kernels 2 10 -1 0, event 0 {A_WHILE}")), "1");
        assert_eq!(client.ask("use 1, kernels 1 10, drain, use 0, finished"), "1");
        assert_eq!(client.ask("resume, wait-all, finished"), "0 3");
        setup.leave(client);
    }
}

/// Intel's queues share engines, where a closed gate would also stop the urgent one.
#[test]
fn a_queue_that_yields_to_a_sibling_gets_no_closed_gate() {
    let setup = Setup::new();
    for kind in ASYNCHRONOUS {
        let mut client = setup.program(kind).spawn();
        assert_eq!(client.ask("kernels 1 10, drain, use 1, manage, priority 10, kernels 1 10, drain"), "ok");
        let finished = client.ask("kernels 3 50000, use 0, kernels 1 10, finished");
        assert!(["5", "6"].contains(&finished.as_str()), "the launch returned after {finished} kernels");
        assert_eq!(client.ask("drain, use 1, drain, finished"), "6");
        setup.leave(client);
    }
}

#[test]
fn beside_a_sibling_a_caller_goes_on_when_earlier_work_needs_it() {
    let setup = Setup::new();
    let mut client = setup.program("queue").spawn();
    assert_eq!(client.ask("use 1, manage, priority 10, kernels 1 10, drain, use 0"), "ok");
    assert_eq!(client.ask("launch 10, await 0, submit, kernels 80 10, signal 0, drain, finished"), "82");
    setup.leave(client);
}

#[test]
fn the_programs_waits_respect_submitted_commands_and_their_own_timeouts() {
    let setup = Setup::new();
    let lists = on_each_loader(setup.program("ordered")).into_iter().skip(1).map(|program| (program, "list"));
    for (program, wait) in [(setup.program("queue"), "queue")].into_iter().chain(lists) {
        let mut client = program.spawn();
        assert_eq!(client.ask(&format!("manage, suspend, defer 20, {wait} 0, {wait} {A_WHILE}")), "1 1");
        assert_eq!(client.ask(&format!("resume, {wait}, finished")), "0 20");
        assert_eq!(setup.leave(client).commands, 20);
    }
}

#[test]
fn every_new_queue_can_have_an_xqueue_until_it_is_destroyed() {
    let setup = Setup::new();
    for kind in ["queue", "ordered"] {
        let mut client = setup.program(kind).env("XSCHED_AUTO_XQUEUE", "ON").spawn();
        assert_eq!(client.ask("use 1, adopt, defer 5, wait-all, finished"), "0 0 5");
        assert_eq!(client.ask("tidy, wait-all"), "3");
        setup.rig.domain.assert_scheduled(client.finish().assert_clean().pid);
    }
}

#[test]
fn submitted_commands_are_scheduled_where_the_loader_comes_before_the_hooks() {
    let setup = Setup::new();
    let mut client = setup.program("queue").preloads(["libze_loader.so.1".into(), library()]).spawn();
    assert_eq!(client.ask("kernels 3 5000, manage, finished"), "3");
    assert_eq!(client.ask(&format!("suspend, defer 5, event 0 {A_WHILE}, finished")), "1 3");
    assert_eq!(client.ask("resume, wait-all, finished"), "0 8");
    let report = setup.leave(client);
    assert_eq!((report.commands, report.level), (5, 1));
}

#[test]
fn switched_off_it_leaves_every_route_and_the_domain_alone() {
    let setup = Setup::new();
    for route in ["linked", "dlsym", "tables"] {
        let mut client = setup.program_by("queue", route).env("XSCHED_DISABLE", "1").priority(NEVER).spawn();
        assert_eq!(client.ask("kernels 3 10, manage, defer 2, wait-all, finished, tidy"), "0 5");
        client.finish().assert_clean();
    }
    assert!(!setup.rig.domain.path().exists());
}

#[test]
fn a_fence_waits_for_the_submitted_command_that_executes_it() {
    let setup = Setup::new();
    let mut client = setup.program("queue").spawn();
    assert_eq!(client.ask(&format!("manage, suspend, defer-fenced, fence {A_WHILE}")), "1");
    assert_eq!(client.ask(&format!("resume, fence {NEVER}, finished")), "0 1");
    setup.leave(client);
}
