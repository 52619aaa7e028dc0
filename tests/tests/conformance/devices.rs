//! Programs on different APIs, with one device or two.

use xsched_tests::{Api, Rig, on_gpu, skip};

use crate::URGENT;
use crate::holds::{assert_does_not_hold, assert_holds};

pub fn one_device_through_two_apis_is_contested(rig: &Rig) {
    let other = match rig.api {
        Api::Cuda if on_gpu() => Api::OpenCl,
        Api::Cuda => Api::HipOverCuda,
        Api::OpenCl if !on_gpu() => skip!("no other API reaches PoCL's device; it needs a GPU"),
        _ => Api::Cuda,
    };
    let [mut urgent, mut client] = rig.join([rig.program_on(other, 0).priority(URGENT), rig.program(0)]);
    assert_eq!(urgent.unit().device, client.unit().device);
    assert_holds(&mut urgent, &mut client);
    let [mut top] = rig.join([rig.program(URGENT + 1)]);
    assert_holds(&mut top, &mut urgent);
    if !on_gpu() {
        let [mut elsewhere] = rig.join([rig.program_on(rig.api, 1)]);
        assert_does_not_hold(&mut urgent, &mut elsewhere);
        elsewhere.leave();
    }
    client.leave();
}

/// The other device is of another kind: a CPU beside an accelerator.
pub fn hhpf_holds_across_devices(rig: &Rig) {
    if on_gpu() {
        skip!("it needs two kinds of device");
    }
    let other = if rig.api == Api::OpenCl { Api::Cuda } else { Api::OpenCl };
    let programs = [rig.program(URGENT), rig.program_on(other, 0), rig.program(-URGENT)];
    let [mut top, mut middle, mut low] = rig.join(programs);
    assert_ne!(top.unit().device, middle.unit().device);
    assert_does_not_hold(&mut top, &mut middle);
    assert_does_not_hold(&mut middle, &mut low);

    let [_chooser] = rig.join([rig.program(0).env("XSCHED_POLICY", "HHPF")]);
    assert_holds(&mut top, &mut middle);
    assert_holds(&mut middle, &mut low);
    [top, middle, low].into_iter().for_each(|peer| _ = peer.leave());
}
