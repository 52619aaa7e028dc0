//! Runs `steps.c` on the stand-in driver, beside an urgent program.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use xsched_tests::{Api, Child, Program, Rig, artifact, compile_c, library};

pub const NOBODY: u32 = 65534;

pub fn set_mode(path: &Path, mode: u32) {
    fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
}

/// A rig in whose scratch folder any user finds the library and the driver.
pub fn rig() -> Rig {
    let rig = Rig::new(Api::Cuda, 2);
    let at = |name| rig.domain.scratch().join(name);
    fs::copy(library(), at("libxsched.so")).unwrap();
    fs::copy(artifact("standin-cuda", "libstandin_cuda.so"), at("libcuda.so.1")).unwrap();
    set_mode(rig.domain.scratch(), 0o755);
    // For the driver, when the folder is a jail.
    fs::create_dir(at("dev")).and_then(|()| fs::write(at("dev/null"), "")).unwrap();
    for (name, mode) in [("gpus", 0o666), ("dev", 0o755), ("dev/null", 0o666)] {
        set_mode(&at(name), mode);
    }
    rig
}

/// It writes no report, for which a jail has no place.
pub fn steps(rig: &Rig) -> Program {
    let folder = rig.domain.scratch();
    let flags = [&format!("-L{}", folder.display()), "-l:libcuda.so.1"];
    let program = Program::new(compile_c(folder, "steps", include_str!("steps.c"), &flags));
    let program = rig.adopt(Api::Cuda, program).preloads([folder.join("libxsched.so")]);
    program.current_dir(folder).env("STANDIN_DIR", ".").without_env("XSCHED_REPORT")
}

/// Takes the steps, and returns the pid of the process that took the last.
#[track_caller]
pub fn take(child: &mut Child, steps: &str) -> u32 {
    let take = |step| child.ask(step).parse().unwrap_or_else(|_| panic!("the step {step:?} failed"));
    steps.split(", ").map(take).last().expect("there is a step")
}

/// `pid`, which takes the steps of `child`, is held for a program that starts now, and then goes on.
#[track_caller]
pub fn assert_gives_way(rig: &Rig, child: &mut Child, pid: u32) {
    let [mut urgent] = rig.join([rig.program(10)]);
    rig.domain.wait_for(pid, "a member", |_| true);
    urgent.occupy();
    child.send("launch");
    rig.domain.wait_until_held(pid);
    // Longer than a member takes to check its place again.
    urgent.advance(30);
    assert!(rig.domain.unit(pid).held);
    urgent.leave();
    child.expect(&pid.to_string());
}
