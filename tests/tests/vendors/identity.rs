//! Runtimes that offer less, and programs that number devices differently.

use xsched_tests::{Api, Rig};

/// Two programs see the devices in opposite orders.
fn assert_known_whatever_the_number(api: Api, flaws: (&str, &str), visible: &str) {
    let rig = Rig::new(api, 2);
    let program = |device, order| rig.program_on(api, device).env(flaws.0, flaws.1).env(visible, order);
    let peers = rig.join([program(0, "0,1"), program(1, "1,0"), program(0, "1,0")]);
    let [first, same, other] = peers.each_ref().map(|peer| peer.unit().device);
    assert!(first == same && first != other, "{:#?}", rig.domain.units());
}

#[test]
fn a_device_is_known_whatever_its_number_even_without_a_uuid() {
    for flaw in ["", "text-uuid"] {
        assert_known_whatever_the_number(Api::Hip, ("STANDIN_HIP_FLAWS", flaw), "HIP_VISIBLE_DEVICES");
    }
    for flaw in ["", "no-uuid"] {
        assert_known_whatever_the_number(
            Api::Ascend,
            ("STANDIN_ASCEND_FLAWS", flaw),
            "ASCEND_RT_VISIBLE_DEVICES",
        );
    }
}

#[test]
fn hip_without_a_gate_is_held_at_level_1() {
    let rig = Rig::new(Api::Hip, 2);
    let [mut urgent, mut client] =
        rig.join([10, 0].map(|priority| rig.program(priority).env("STANDIN_HIP_FLAWS", "no-wait-value")));
    urgent.assert_holds(&mut client);
    assert_eq!(client.unit().level, 1);
    client.child.finish().assert_success();
}
