//! Which device is which, and drivers that lack something.

use sched_core::model::DeviceId;
use standin_device::identity::{pci_address, pci_bus, uuid};
use xsched_tests::opencl::compile_layer;
use xsched_tests::{Api, Program, Rig, on_gpu, skip};

use crate::{A_WHILE, NEVER, Setup, URGENT, c_bytes};

#[test]
fn a_device_with_one_uuid_in_opencl_and_level_zero_is_one_device() {
    if on_gpu() {
        skip!("it needs PoCL");
    }
    let rig = Rig::new(Api::LevelZero, 2);
    let source = include_str!("../../c/uuids.c");
    let layer = compile_layer(rig.domain.scratch(), source, &[&c_bytes("FIRST_UUID", &uuid(0))]);
    let opencl = rig.program_on(Api::OpenCl, 0).env("OPENCL_LAYERS", layer);
    let [mut urgent, mut client] = rig.join([rig.program(URGENT), opencl]);
    assert_eq!(urgent.unit().device, client.unit().device);
    urgent.occupy();
    client.send("kernels 1 100, check");
    client.wait_held();
    urgent.leave();
    assert!(client.leave().holds > 0);
}

/// These are the bytes of OpenCL's `CL_DEVICE_PCI_BUS_INFO_KHR`.
#[test]
fn a_device_without_a_uuid_is_known_by_its_pci_address_and_never_by_its_index() {
    let rig = Rig::new(Api::LevelZero, 2);
    let [client] = rig.join([rig.program(0).env("STANDIN_ZE_FLAWS", "no-uuid").env("ZE_AFFINITY_MASK", "1")]);
    assert_eq!(
        client.unit().device,
        DeviceId::of([0, pci_bus(1), 0, 0].map(u32::to_ne_bytes).as_flattened()).0
    );
    client.leave();
}

#[test]
fn work_that_waits_for_another_device_holds_nobody() {
    let setup = Setup::new();
    let rig = &setup.rig;
    let [mut low, mut top] =
        rig.join([rig.program(0), rig.program_on(Api::LevelZero, 1).priority(URGENT + 1)]);
    for kind in ["queue", "ordered"] {
        let mut client = setup.program(kind).priority(URGENT).spawn();
        assert_eq!(client.ask("kernels 1 1, drain"), "ok");
        top.occupy();
        assert_eq!(client.ask("use 2, kernels 1 10 -1 0, use 0, await 0, kernels 1 10"), "ok");
        let here = low.unit().device;
        rig.domain.wait_for(client.pid(), "not ready here", |unit| unit.device == here && !unit.busy);
        let holds = low.unit().holds;
        low.run("kernels 4 100, check");
        assert_eq!((low.unit().holds, client.ask("finished")), (holds, "1".into()));
        top.rest();
        assert_eq!(client.ask("drain, use 2, drain, finished"), "3");
        setup.leave(client);
    }
}

#[test]
fn without_events_for_gates_callers_wait_at_level_1() {
    let rig = Rig::new(Api::LevelZero, 2);
    for api in [Api::LevelZero, Api::LevelZeroImmediate] {
        let flawed = rig.program_on(api, 0).env("STANDIN_ZE_FLAWS", "no-device-pools");
        let [mut urgent, mut client] = rig.join([rig.program(URGENT), flawed]);
        urgent.occupy_before(&client);
        let before = (client.taken(), client.finished());
        client.send("kernels 2 100, check");
        client.wait_held();
        urgent.advance(3);
        assert_eq!((client.taken(), client.finished()), before);
        urgent.leave();
        client.rest();
        let outcome = client.child.finish();
        outcome.assert_one_warning(&["no gates", "zeEventPoolCreate"]);
        assert_eq!(rig.domain.assert_scheduled(outcome.pid).level, 1);
    }
}

const UNSHARE: [&str; 3] = ["unshare", "--map-root-user", "--mount"];

fn can_mount() -> bool {
    Program::new("mount").args(["-t", "tmpfs", "none", "/sys/bus"]).through(UNSHARE).run().status.success()
}

/// Makes `program` see that Linux has this driver for the first device.
fn under(driver: &str, program: Program) -> Program {
    let folder = pci_address(0);
    let script = format!(
        "set -e; mount -t tmpfs none /sys/bus; mkdir -p /sys/bus/pci/devices/{folder}; \
         ln -s ../../drivers/{driver} /sys/bus/pci/devices/{folder}/driver; exec \"$0\" \"$@\""
    );
    program.through(["sh", "-c", &script]).through(UNSHARE)
}

#[test]
fn under_i915_a_held_caller_waits_in_place_of_the_device() {
    if !can_mount() {
        skip!("this machine allows no mount namespace");
    }
    for (driver, level) in [("i915", 1), ("xe", 2)] {
        let rig = Rig::new(Api::LevelZeroImmediate, 2);
        let [mut urgent, mut client] = rig.join([rig.program(URGENT), under(driver, rig.program(0))]);
        urgent.assert_holds(&mut client);
        assert_eq!(client.leave().level, level, "under {driver}");
    }
}

/// These programs are never released.
#[test]
fn under_i915_no_hold_keeps_submitted_work_waiting_until_it_is_cancelled() {
    if !can_mount() {
        skip!("this machine allows no mount namespace");
    }
    let setup = Setup::new();
    let start = |kind| under("i915", setup.program(kind)).priority(NEVER).spawn();
    let [mut gated, mut in_call] = ["queue", "ordered"].map(start);
    assert_eq!(gated.ask(&format!("kernels 1 10 0 1, signal 0, event 1 {A_WHILE}, finished")), "1 0");
    // The signal comes only after a launch, in which the caller is held.
    in_call.send("kernels 1 10 0 1, use 1, kernels 1 10 -1 2, signal 0, event 1, event 2, finished");
    assert_eq!(gated.ask("event 1, finished"), "0 1");
    in_call.expect("0 0 2");
    for client in [gated, in_call] {
        // It may also have been told why it has waited for so long.
        let outcome = client.finish();
        let others: Vec<_> =
            outcome.warnings().into_iter().filter(|line| !line.contains("priority -256")).collect();
        assert!(matches!(others[..], [line] if line.contains("i915")), "{outcome}");
        setup.rig.domain.assert_scheduled(outcome.assert_success().pid);
    }
}
