//! Which device is which, and drivers that lack something.

use sched_core::backend::DeviceId;
use standin_device::identity::{pci_address, pci_bus, uuid};
use xsched_tests::opencl::compile_layer;
use xsched_tests::{Api, Program, Rig, on_gpu, skip};

use crate::{Setup, URGENT, c_bytes};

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
        urgent.occupy();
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

#[test]
fn under_i915_a_held_caller_waits_in_place_of_the_device() {
    let unshare = ["unshare", "--map-root-user", "--mount"];
    if !Program::new("mount")
        .args(["-t", "tmpfs", "none", "/sys/bus"])
        .through(unshare)
        .run()
        .status
        .success()
    {
        skip!("this machine allows no mount namespace");
    }
    for (driver, level) in [("i915", 1), ("xe", 2)] {
        let (rig, folder) = (Rig::new(Api::LevelZeroImmediate, 2), pci_address(0));
        let script = format!(
            "set -e; mount -t tmpfs none /sys/bus; mkdir -p /sys/bus/pci/devices/{folder}; \
             ln -s ../../drivers/{driver} /sys/bus/pci/devices/{folder}/driver; exec \"$0\" \"$@\""
        );
        let client = rig.program(0).through(["sh", "-c", &script]).through(unshare);
        let [mut urgent, mut client] = rig.join([rig.program(URGENT), client]);
        urgent.assert_holds(&mut client);
        assert_eq!(client.leave().level, level, "under {driver}");
    }
}
