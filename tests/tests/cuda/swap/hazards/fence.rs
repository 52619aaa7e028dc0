//! Calls that have no hook but for the fence.

use super::*;
use crate::memory::stage::Mode;

#[test]
fn what_may_need_the_device_waits_and_what_destroys_does_not() {
    not_on_gpu!();
    let stage = Stage::new(Mode::Heard);
    let mut owner = stage.owner();
    let handle = owner.try_create(BLOCK).unwrap();
    let (mapped, stream) = (owner.map_open(handle), owner.new_stream());
    owner.call(&format!("cuStreamBeginCapture_v2 {stream} 0"));
    owner.multiply(stream, mapped);
    let graph = owner.get(&format!("cuStreamEndCapture {stream} {OUT}"));
    // Each with what undoes it.
    let calls = [
        (format!("cuMemGetAccess {OUT} [{}] {mapped}", location(0)), None),
        (format!("cuEventCreate {OUT} 0"), Some("cuEventDestroy_v2")),
        (format!("cuMemHostAlloc {OUT} 4096 0"), Some("cuMemFreeHost")),
        (format!("cuGraphInstantiateWithFlags {OUT} {graph} 0"), Some("cuGraphExecDestroy")),
    ];
    for (route, (call, undo)) in ["dlsym", "proc2"].into_iter().cycle().zip(calls) {
        owner.go_out(2 * BLOCK);
        owner.child.send(&format!("call {route} {call}"));
        assert_eq!(owner.child.line_within(WHILE), None, "{call}");
        owner.come_back();
        let made = parse(&owner.child.line()).unwrap()[0];
        match undo {
            None => assert_eq!(made, READ_WRITE),
            Some(undo) => {
                owner.go_out(2 * BLOCK);
                owner.call(&format!("{undo} {made}"));
                assert_eq!(owner.away(), 2 * BLOCK);
                owner.come_back();
            }
        }
    }
    owner.leave();
}

#[test]
fn such_calls_get_the_drivers_answers_and_start_nothing() {
    not_on_gpu!();
    let stage = Stage::new(Mode::Heard);
    let calls = [
        format!("cuEventCreate {OUT} 0"),
        format!("cuModuleLoadData {OUT} [0]"),
        format!("cuMemHostAlloc {OUT} 4096 0"),
        format!("cuPointerGetAttribute {OUT} 1 4096"),
        "cuIpcCloseMemHandle 4096".into(),
    ];
    let play = |program: Program| {
        let mut caller = stage.start(&program);
        let mut answers: Vec<_> = calls.iter().map(|call| caller.try_call(call).err()).collect();
        caller.call("cuInit 0");
        answers.extend(calls.iter().map(|call| caller.try_call(call).err()));
        assert_eq!(caller.threads().iter().find(|name| name.starts_with("xsched")), None);
        caller.finish().assert_clean();
        answers
    };
    assert_eq!([stage.fixed("plain", 0), stage.owners()].map(play), [(); 2].map(|()| play(stage.outsider())));
}
