//! Every command is scheduled, and only once, however the program reaches it.

use xsched_tests::Program;

use crate::{A_WHILE, ASYNCHRONOUS, NEVER, Setup, URGENT, on_each_loader};

#[track_caller]
fn assert_held_and_counted_once(setup: &Setup, program: &Program) {
    let mut client = program.clone().priority(NEVER).spawn();
    let steps = format!("kernels 4 10, launch 10 -1 0, submit, event 0 {A_WHILE}, finished");
    assert_eq!(client.ask(&steps), "1 0", "{program}");
    setup.release(&client);
    assert_eq!(client.ask("event 0, finished"), "0 5", "{program}");
    setup.wait_idle(&client);
    assert_eq!(setup.leave(client).commands, 5, "{program}");
}

#[test]
fn linking_dlsym_and_the_loaders_tables_all_lead_through_one_hook() {
    let setup = Setup::new();
    for kind in ["queue", "ordered"] {
        for route in ["linked", "dlsym", "tables"] {
            for program in on_each_loader(setup.program_by(kind, route)) {
                assert_held_and_counted_once(&setup, &program);
            }
        }
    }
}

#[test]
fn the_loaders_own_handles_and_layers_change_nothing() {
    let setup = Setup::new();
    for switch in ["ZE_ENABLE_LOADER_INTERCEPT", "ZE_ENABLE_TRACING_LAYER", "ZE_ENABLE_VALIDATION_LAYER"] {
        for kind in ["queue", "unordered"] {
            let program = setup.program(kind).env(switch, "1").env("ZE_ENABLE_PARAMETER_VALIDATION", "1");
            assert_held_and_counted_once(&setup, &program);
        }
    }
}

#[test]
fn every_kind_of_command_is_held_and_signals_its_event() {
    let setup = Setup::new();
    for route in ["linked", "tables"] {
        for (program, kinds) in on_each_loader(setup.program_by("unordered", route)).into_iter().zip([17, 27])
        {
            let mut client = program.priority(NEVER).spawn();
            (0..kinds).for_each(|kind| assert_eq!(client.ask(&format!("each {kind}")), kinds.to_string()));
            assert_eq!(client.ask(&format!("event 0 {A_WHILE}, signalled, finished")), "1 0 0");
            setup.release(&client);
            let kernels = if kinds == 17 { 4 } else { 8 };
            assert_eq!(client.ask("drain, signalled, finished"), format!("{kinds} {kernels}"));
            assert_eq!(setup.leave(client).commands, kinds + 1);
        }
    }
}

#[test]
fn a_synchronous_call_returns_when_its_command_has_run() {
    let setup = Setup::new();
    for kind in ["synchronous-queue", "synchronous-ordered"] {
        let mut client = setup.program(kind).priority(NEVER).spawn();
        client.send("kernels 1 100, finished");
        setup.rig.domain.wait_until_held(client.pid());
        assert_eq!(client.line_within(std::time::Duration::from_nanos(A_WHILE)), None, "{kind}");
        setup.release(&client);
        client.expect("1");
        assert_eq!(client.ask("kernels 20 10 -1 0, finished, event 0 0"), "21 0");
        setup.wait_idle(&client);
        assert_eq!(setup.leave(client).commands, 21);
    }
}

#[test]
fn at_level_1_a_held_caller_waits() {
    let setup = Setup::new();
    for kind in ASYNCHRONOUS {
        let mut client = setup.program(kind).max_level(1).priority(NEVER).spawn();
        client.send("kernels 1 100");
        setup.rig.domain.wait_until_held(client.pid());
        assert_eq!(client.line_within(std::time::Duration::from_nanos(A_WHILE)), None, "{kind}");
        setup.release(&client);
        client.expect("ok");
        assert_eq!(client.ask("kernels 20 10, drain, finished"), "21");
        assert_eq!(setup.leave(client).level, 1);
    }
}

/// A command queue has fewer gates than this.
#[test]
fn a_deep_backlog_is_taken_at_once_and_stays_held() {
    let setup = Setup::new();
    for kind in ASYNCHRONOUS {
        let mut client = setup.program(kind).priority(NEVER).spawn();
        assert_eq!(client.ask(&format!("kernels 300 1, event 0 {A_WHILE}, finished")), "1 0", "{kind}");
        setup.release(&client);
        assert_eq!(client.ask("kernels 50 1, drain, finished"), "350", "{kind}");
        setup.leave(client);
    }
}

#[test]
fn threads_share_a_command_queue_through_holds() {
    let setup = Setup::new();
    let [mut urgent] = setup.rig.join([setup.rig.program(URGENT)]);
    for level in [1, 2] {
        let mut client = setup.program("queue").max_level(level).spawn();
        urgent.occupy();
        client.send("crowd, crowd, drain, crowd, drain, finished");
        setup.rig.domain.wait_until_held(client.pid());
        urgent.rest();
        (0..10).for_each(|_| _ = urgent.run("kernels 2 1000, wait"));
        client.expect("480");
        assert_eq!(setup.leave(client).commands, 480);
    }
}

#[test]
fn a_gate_is_not_mixed_with_cooperative_kernels() {
    let setup = Setup::new();
    let mut client = setup.program("queue").priority(NEVER).spawn();
    assert_eq!(client.ask(&format!("cooperative, submit, queue {A_WHILE}")), "1");
    setup.release(&client);
    assert_eq!(client.ask("drain, finished"), "1");
    setup.leave(client);
}

#[test]
fn a_capture_gets_nothing_of_ours_and_its_graph_is_one_command() {
    let setup = Setup::new();
    for program in on_each_loader(setup.program("ordered")) {
        let mut client = program.priority(NEVER).spawn();
        // The second list joins by its wait.
        let capture =
            "capture 1, launch 10 -1 0, use 1, launch 10 0, launch 10 -1 1, use 0, await 1, capture 0";
        assert_eq!(
            client.ask(&format!("kernels 1 10, {capture}, replay, replay, use 1, kernels 1 10")),
            "ok"
        );
        assert_eq!(client.ask(&format!("event 1 {A_WHILE}, finished")), "1 0");
        setup.release(&client);
        assert_eq!(client.ask("drain, use 0, drain, finished"), "8");
        assert_eq!(setup.leave(client).commands, 6);
    }
}

#[test]
fn a_program_that_ends_with_held_work_ends_at_once() {
    let setup = Setup::new();
    for kind in ASYNCHRONOUS {
        let mut client = setup.program(kind).priority(NEVER).spawn();
        assert_eq!(client.ask("kernels 3 100, kernels 1 100 0"), "ok");
        assert_eq!(setup.rig.domain.report(client.finish().assert_clean().pid).commands, 4);
    }
}

#[test]
fn a_loader_with_no_driver_answers_as_it_would_unloaded() {
    let setup = Setup::new();
    let domain = &setup.rig.domain;
    for program in
        on_each_loader(setup.program("queue").env("ZE_ENABLE_ALT_DRIVERS", domain.scratch().join("none.so")))
    {
        assert_eq!(program.run_same_as_unloaded().stderr, "zeInit(0): 0x78000001\n");
    }
    assert!(!domain.path().exists(), "a program that used no device joined the domain");
}
