//! A program sees what it would see without the preload.

use std::collections::BTreeSet;
use std::fs;

use xsched_tests::{Api, Rig, on_gpu, skip};

use crate::URGENT;

/// Every kind of command and of ordering. Any two that changed places would spoil a check.
const MIXED: &str = "upload, kernels 3 200, switch, kernels 2 300, check, fill, kernels 1 500, switch, \
                     kernels 9 50, wait, renew, kernels 2 100, check, kernels 1 900, switch, upload, \
                     kernels 2 10, check";

fn unloaded(rig: &Rig, steps: &str) -> String {
    rig.start(&rig.program(0).unloaded()).run(steps)
}

pub fn a_lone_program_gets_the_same_results_and_each_command_counts_once(rig: &Rig) {
    let mut client = rig.start(&rig.program(0));
    assert_eq!(client.run(MIXED), unloaded(rig, MIXED));
    assert_eq!(client.leave().holds, 0);

    let mut client = rig.start(&rig.program(0));
    client.run("fill, upload, kernels 40 1, wait");
    // Leaving reads the buffer.
    assert_eq!(client.leave().commands, 43);
}

pub fn every_back_end_but_cuda_refuses_swap_by_name(rig: &Rig) {
    let mut client = rig.start(&rig.program(0).env("XSCHED_SWAP", "1"));
    assert_eq!(client.run(MIXED), unloaded(rig, MIXED));
    let outcome = client.child.finish();
    rig.domain.assert_scheduled(outcome.pid);
    let refuses = |name| _ = outcome.assert_one_warning(&["XSCHED_SWAP", name]);
    match rig.api {
        Api::Cuda => _ = outcome.assert_clean(),
        Api::OpenCl => refuses("OpenCL"),
        Api::Hip | Api::HipDefaultStreams | Api::HipOverCuda => refuses("HIP"),
        Api::Ascend => refuses("Ascend"),
        Api::LevelZero | Api::LevelZeroImmediate => refuses("Level Zero"),
    }
}

pub fn order_and_results_survive_preemption(rig: &Rig) {
    let expected = unloaded(rig, MIXED);
    let [mut urgent] = rig.join([rig.program(URGENT)]);
    let mut client = rig.start(&rig.program(0));
    urgent.occupy();
    client.send(MIXED);
    client.wait_held();
    urgent.join();
    assert_eq!(client.join(), expected);

    // The client checks each round itself, wherever in it the holds fall.
    let holds = client.unit().holds;
    xsched_tests::wait_until("the client has been held many times", || {
        client.send(MIXED);
        (0..4).for_each(|_| _ = urgent.run("kernels 2 1000, wait"));
        client.join();
        client.unit().holds >= holds + 10
    });
    assert_eq!(client.leave().level, rig.api.level(rig.most));
    urgent.leave();
}

pub fn a_bad_call_returns_the_drivers_own_code(rig: &Rig) {
    let expected = unloaded(rig, "mistakes");
    assert!(expected.contains('=') && !expected.split(' ').any(|code| code.ends_with("=0")), "{expected}");
    let [mut client] = rig.join([rig.program(0)]);
    assert_eq!(client.run("mistakes"), expected, "alone");
    let [mut urgent] = rig.join([rig.program(URGENT)]);
    assert_eq!(client.run("kernels 2 100, mistakes, kernels 2 100, wait"), expected, "beside a rival");
    urgent.occupy_before(&client);
    client.send("kernels 1 100, mistakes, kernels 1 100, wait");
    client.wait_held();
    urgent.rest();
    assert_eq!(client.join(), expected, "while held");
    // A refused command must not count as work that never ends.
    client.run("mistakes");
    client.wait_idle();
    client.leave();
}

pub fn no_other_back_ends_library_is_loaded(rig: &Rig) {
    if on_gpu() {
        skip!("real drivers load each other");
    }
    for api in [Api::Cuda, Api::Hip, Api::Ascend] {
        rig.devices.install(api);
    }
    let program = rig.program(0).env("LD_LIBRARY_PATH", rig.devices.install(rig.api));
    let libraries = |pid: u32| {
        let maps = fs::read_to_string(format!("/proc/{pid}/maps")).expect("the client is alive");
        let files = maps.lines().filter_map(|line| line.rsplit_once('/')).map(|(_, name)| name.to_owned());
        files.filter(|name| name.starts_with("lib")).collect::<BTreeSet<_>>()
    };
    let mut plain = rig.start(&program.unloaded());
    plain.run("fill, kernels 1 1, check");
    let [_rival, client] = rig.join([rig.program(URGENT), program]);
    let added: Vec<_> = libraries(client.pid()).difference(&libraries(plain.pid())).cloned().collect();
    assert_eq!(added, ["libxsched.so"]);
    client.leave();
}
