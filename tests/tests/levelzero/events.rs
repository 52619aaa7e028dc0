//! Events, fences and their timeouts. A wait says 0 for success, and 1 for "not ready".

use crate::{A_WHILE, ASYNCHRONOUS, NEVER, Setup, URGENT, on_each_loader};

#[test]
fn a_held_programs_timeouts_are_honoured() {
    let setup = Setup::new();
    let mut client = setup.program("queue").priority(NEVER).spawn();
    assert_eq!(client.ask("launch 10 -1 0, submit-fenced"), "ok");
    for timeout in [0, A_WHILE] {
        assert_eq!(client.ask(&format!("event 0 {timeout}, fence {timeout}, queue {timeout}")), "1 1 1");
    }
    setup.release(&client);
    assert_eq!(client.ask("fence, queue 0, event 0 0, finished"), "0 0 0 1");
    setup.leave(client);

    for program in on_each_loader(setup.program("ordered")).into_iter().skip(1) {
        let mut client = program.priority(NEVER).spawn();
        assert_eq!(client.ask(&format!("kernels 1 10, list 0, list {A_WHILE}")), "1 1");
        setup.release(&client);
        assert_eq!(client.ask("list, finished"), "0 1");
        setup.leave(client);
    }
}

#[test]
fn fences_and_events_can_be_used_again_and_destroyed_at_once() {
    let setup = Setup::new();
    for (kind, round) in [
        ("queue", "kernels 5 1, launch 1, submit-fenced, fence, reset-fence"),
        ("ordered", "kernels 5 1, launch 1 -1 0, event 0, reset 0"),
        ("unordered", "kernels 5 1, launch 1 -1 63, await 63, clear 63, raise 0, event 0, reset 0"),
    ] {
        let mut client = setup.program(kind).spawn();
        (0..10).for_each(|_| assert_eq!(client.ask(round), "0"));
        assert_eq!(client.ask(&format!("{round}, finished, tidy")), "0 66");
        setup.wait_idle(&client);
        setup.rig.domain.assert_scheduled(client.finish().assert_clean().pid);
    }
}

#[test]
fn work_that_waits_for_the_host_is_not_busy() {
    let setup = Setup::new();
    let [mut low] = setup.rig.join([setup.rig.program(0)]);
    for (kind, level) in [("queue", 2), ("ordered", 2), ("unordered", 2), ("queue", 1), ("ordered", 1)] {
        let mut client = setup.program(kind).priority(URGENT).max_level(level).spawn();
        let mut kernels = 0;
        for (steps, count) in [
            ("kernels 1 10 0, kernels 100 1", 101),
            ("await 0, clear 0, kernels 2 10", 2),
            // Through another queue, by an event that the host cannot see.
            ("use 1, kernels 1 10 0 63, use 0, kernels 2 10 63, clear 63, submit", 3),
            // The wait comes before the command that will signal.
            ("kernels 2 10 1, use 1, kernels 1 10 0 1, use 0", 3),
        ] {
            assert_eq!(client.ask(steps), "ok");
            setup.wait_idle(&client);
            let holds = low.unit().holds;
            low.run("kernels 4 100, check");
            assert_eq!(
                (low.unit().holds, client.ask("finished")),
                (holds, kernels.to_string()),
                "{kind}: {steps}"
            );
            kernels += count;
            let rest = "signal 0, drain, use 1, drain, use 0, reset 0, reset 1, finished";
            assert_eq!(client.ask(rest), kernels.to_string(), "{kind}: {steps}");
        }
        setup.leave(client);
    }
    low.leave();
}

#[test]
fn the_hosts_signal_does_not_get_work_past_a_hold() {
    let setup = Setup::new();
    for kind in ASYNCHRONOUS {
        let mut client = setup.program(kind).priority(NEVER).spawn();
        assert_eq!(client.ask(&format!("kernels 1 10 0 1, signal 0, event 1 {A_WHILE}, finished")), "1 0");
        setup.release(&client);
        assert_eq!(client.ask("event 1, drain, finished"), "0 1");
        setup.leave(client);
    }
}

#[test]
fn a_wait_in_the_middle_of_a_list_keeps_nothing_before_it_back() {
    let setup = Setup::new();
    for kind in ASYNCHRONOUS {
        let mut client = setup.program(kind).spawn();
        assert_eq!(client.ask("launch 10 -1 1, launch 10 0, submit, event 1, finished"), "0 1");
        assert_eq!(client.ask("signal 0, drain, finished"), "2");
        setup.leave(client);
    }
}

#[test]
fn a_wait_for_a_later_command_in_another_queue_ends() {
    let setup = Setup::new();
    for kind in ASYNCHRONOUS {
        let mut client = setup.program(kind).spawn();
        for (event, kernels) in [(0, 21), (63, 42)] {
            let steps = format!("kernels 10 1 {event}, use 1, kernels 10 1, kernels 1 1 -1 {event}, drain");
            assert_eq!(client.ask(&format!("{steps}, use 0, drain, finished")), kernels.to_string());
        }
        setup.leave(client);
    }
}

#[test]
fn at_level_1_a_caller_gets_past_a_list_that_waits_for_its_signal() {
    let setup = Setup::new();
    let [_rival] = setup.rig.join([setup.rig.program(URGENT)]);
    let mut client = setup.program("queue").max_level(1).spawn();
    assert_eq!(client.ask("launch 10, launch 10 0, submit, kernels 1 10, signal 0, drain, finished"), "3");
    assert_eq!(setup.leave(client).level, 1);
}
