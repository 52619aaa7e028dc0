//! The program's signal handlers stay its own, and may do at any moment what they could without us.

use std::fs;

use xsched_tests::{Program, compile_c};

use crate::build;
use crate::rig::Rig;

/// A driver that has no lock of its own, so that a handler may call it from the middle of any call.
const LOCKLESS_DRIVER: &str = "
#define ANSWERS(name, value) int name(void **out) { *out = (void *)value; return 0; }
#define SUCCEEDS(name) int name(void) { return 0; }
ANSWERS(cuDevicePrimaryCtxRetain, 16) ANSWERS(cuCtxGetCurrent, 16) ANSWERS(cuStreamCreate, 32)
ANSWERS(cuEventCreate, 48)
int cuStreamGetCtx(void *stream, void **out) { (void)stream; return cuCtxGetCurrent(out); }
SUCCEEDS(cuInit) SUCCEEDS(cuCtxSetCurrent) SUCCEEDS(cuCtxGetDevice) SUCCEEDS(cuModuleLoadData)
SUCCEEDS(cuModuleGetFunction) SUCCEEDS(cuLaunchKernel) SUCCEEDS(cuStreamSynchronize) SUCCEEDS(cuStreamQuery)
SUCCEEDS(cuEventRecord) SUCCEEDS(cuEventQuery) SUCCEEDS(cuStreamDestroy_v2) SUCCEEDS(cuDevicePrimaryCtxRelease_v2)
SUCCEEDS(cuCtxSynchronize)
";

pub fn with_lockless_driver(rig: &Rig, program: Program) -> Program {
    let folder = rig.domain.scratch().join("lockless");
    fs::create_dir_all(&folder).expect("the scratch folder is writable");
    compile_c(&folder, "libcuda.so.1", LOCKLESS_DRIVER, &["-Wl,-Bsymbolic"]);
    program.env("LD_LIBRARY_PATH", folder)
}

/// With a cap every command is tracked, so the program spends most of its time in our code.
fn in_our_code(rig: &Rig) -> Program {
    with_lockless_driver(rig, build(rig, "handlers", include_str!("handlers.c"))).env("XSCHED_CAP", "99")
}

#[test]
fn handlers_flags_masks_and_interruptions_are_as_unloaded() {
    let rig = Rig::new(2);
    let outcome = in_our_code(&rig).arg("view").run_same_as_unloaded();
    assert!(outcome.stdout.ends_with("read -1, interrupted 1\nread 1, interrupted 0\n"), "{outcome}");
    rig.domain.assert_scheduled(outcome.assert_clean().pid);
}

#[test]
fn a_signal_that_arrives_in_our_code_is_taken_once_with_its_details() {
    let rig = Rig::new(2);
    rig.domain.assert_scheduled(in_our_code(&rig).arg("storm").run().assert_clean().pid);
}

#[test]
fn a_handler_may_exit_at_any_moment_and_exit_handlers_may_then_use_the_device() {
    let rig = Rig::new(2);
    let program = in_our_code(&rig);
    for (signal, rounds) in [(libc::SIGALRM, 60), (libc::SIGTERM, 30), (libc::SIGRTMIN(), 15)] {
        for round in 0..rounds {
            let outcome =
                program.clone().arg("exit").args([signal, 500 + 37 * round].map(|it| it.to_string())).run();
            assert_eq!((outcome.status.code(), &*outcome.stderr), (Some(42), ""), "{outcome}");
            assert!(rig.domain.report(outcome.pid).level > 0);
        }
    }
}
