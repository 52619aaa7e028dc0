//! Each back end's constructor in the C API.

use xsched_tests::{Api, Rig};

use crate::URGENT;

fn assert_null_stream_is_refused(rig: &Rig) {
    let mut client = rig.start(&rig.program(0));
    client.send("switch, wrap 1");
    let outcome = client.child.finish();
    assert!(outcome.stderr.contains("HipQueueCreate returned 5"), "{outcome}");
}

pub fn a_wrapped_queue_is_suspended_and_resumed(rig: &Rig) {
    if rig.api == Api::HipDefaultStreams {
        return assert_null_stream_is_refused(rig);
    }
    let [mut client, mut other] = rig.join([rig.program(0), rig.program(0)]);
    let before = client.finished();
    client.run(&format!("wrap {}, suspend", rig.api.level(rig.most)));
    client.send("kernels 3 100, drain");
    client.wait_held();
    other.run("kernels 5 10000, wait");
    assert_eq!(client.finished(), before, "kernels of a suspended queue ran");
    assert_eq!(client.ask("resume"), "ok");
    client.join();
    assert_eq!(client.finished(), before + 3);

    let [mut urgent] = rig.join([rig.program(URGENT)]);
    urgent.assert_holds(&mut client);
    client.run("unwrap");
    urgent.assert_holds(&mut client);
    client.leave();
}
