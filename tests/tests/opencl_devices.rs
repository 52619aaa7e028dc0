//! OpenCL programs on other sets of PoCL's devices than the usual one.

use std::fs;

use sched_core::Observed;
use sched_core::model::Policy;
use xsched_tests::opencl::{C, LINK_TO_LOADER, compile_layer, on_pocl, start_echo};
use xsched_tests::{Domain, Program, compile_c, on_gpu, skip, wait_until};

#[test]
fn a_queue_that_waits_for_another_device_lets_its_rival_run_under_every_policy() {
    if on_gpu() {
        skip!("needs two devices that work on host memory");
    }
    let build = Domain::new();
    fs::write(build.scratch().join("client.h"), include_str!("../c/client.h")).unwrap();
    let layer = compile_layer(build.scratch(), include_str!("../c/uuids.c"), &[]);
    let relay = compile_c(build.scratch(), "relay", include_str!("../c/relay.c"), &[LINK_TO_LOADER]);
    let echo = C::Echo.compile(&build, "echo", &[LINK_TO_LOADER]);

    for policy in Policy::all().map(Policy::name) {
        let domain = Domain::new();
        let on_two = |program: Program| {
            let program = on_pocl(program).env("POCL_DEVICES", "pthread pthread");
            program.env("OPENCL_LAYERS", &layer).env("XSCHED_POLICY", policy)
        };
        // Under HHPF a lower priority would be held from the other device, by the kernel that is waited for.
        let favourite = domain.program(&relay).priority((policy != "HHPF").into());
        let favourite = favourite.env("XSCHED_DEADLINE", "1min").env("XSCHED_AUTO_XQUEUE_LAXITY", "1");
        let mut rival = start_echo(&on_two(domain.program(&echo)));
        let mut waiter = on_two(favourite).spawn();
        waiter.expect("queued");
        domain.focus(waiter.pid());

        let device = domain.unit(rival.pid()).device;
        let only_waits = |unit: &Observed| unit.device == device && unit.waits && !unit.busy;
        domain.wait_for(waiter.pid(), &format!("waiting, and not busy, under {policy}"), only_waits);
        let holds = domain.unit(rival.pid()).holds;
        (0..10).for_each(|_| assert_eq!(rival.ask("again"), "ok"));
        assert_eq!(domain.unit(rival.pid()).holds, holds, "under {policy}");

        assert_eq!(waiter.ask("go on"), "ok");
        for program in [waiter, rival] {
            domain.assert_scheduled(program.finish().assert_clean_but_for_hints().pid);
        }
    }
}

/// That device runs commands in the calling thread, and its waits pass over any that is behind a user event.
#[test]
fn holds_leave_the_results_of_the_basic_device_right() {
    if on_gpu() {
        skip!("needs PoCL");
    }
    let domain = Domain::new();
    let mut echo = start_echo(&C::Echo.linked(&domain).env("POCL_DEVICES", "basic").env("XSCHED_CAP", "1"));
    wait_until("it has been held three times", || {
        (0..100).for_each(|_| assert_eq!(echo.ask("again"), "ok"));
        domain.unit(echo.pid()).holds >= 3
    });
    domain.assert_scheduled(echo.finish().assert_clean().pid);
}
