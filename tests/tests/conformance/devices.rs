//! Programs on different APIs, with one device or two.

use xsched_tests::{Api, Rig, on_gpu, skip};

use crate::URGENT;
use crate::holds::assert_does_not_hold;

pub fn programs_compete_on_one_device_whatever_their_api(rig: &Rig) {
    if on_gpu() {
        skip!("it needs two devices");
    }
    let (other, second_device) = match rig.api {
        // No other API reaches PoCL's only device.
        Api::OpenCl => (Api::OpenCl, rig.program_on(Api::Cuda, 0)),
        Api::Cuda => (Api::Hip, rig.program_on(Api::Cuda, 1)),
        api => (Api::Cuda, rig.program_on(api, 1)),
    };
    let [mut urgent, mut client] = rig.join([rig.program_on(other, 0).priority(URGENT), rig.program(0)]);
    assert_eq!(urgent.unit().device, client.unit().device);
    urgent.assert_holds(&mut client);
    let [mut top] = rig.join([rig.program(URGENT + 1)]);
    top.assert_holds(&mut urgent);
    let [mut elsewhere] = rig.join([second_device]);
    assert_does_not_hold(&mut urgent, &mut elsewhere);
    elsewhere.leave();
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
    top.assert_holds(&mut middle);
    middle.assert_holds(&mut low);
    [top, middle, low].into_iter().for_each(|peer| _ = peer.leave());
}
