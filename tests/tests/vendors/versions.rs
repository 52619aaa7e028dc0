//! HIP's functions have versions, so `dlvsym` is one more way to them.

use xsched_tests::{Api, Program, Rig, compile_c, hip};

#[test]
fn a_function_that_is_found_by_its_version_is_scheduled() {
    let rig = Rig::new(Api::Hip, 2);
    let program = compile_c(rig.domain.scratch(), "versions", include_str!("versions.c"), &["-ldl"]);
    let outcome = rig.adopt(Api::Hip, Program::new(program)).arg(hip::LIBRARY).run();
    assert_eq!(outcome.assert_clean().stdout, "hook\nhook\nnone\nreal\nreal\nhook\nhook\n");
    assert_eq!(rig.domain.assert_scheduled(outcome.pid).commands, 1);
}
