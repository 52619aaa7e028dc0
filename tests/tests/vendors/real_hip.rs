//! AMD's own `libamdhip64`.

use std::env;
use std::path::Path;

use xsched_tests::{Domain, Program, compile_c, hip, skip};

use crate::vendor::HIP;

/// `flags` find the runtime's own headers.
fn assert_same_as_unloaded(runtime: &Path, flags: &[&str]) {
    let (domain, file) = (Domain::new(), runtime.to_str().expect("a plain path"));
    let search = format!("-Wl,-rpath,{}", runtime.parent().expect("a folder").display());
    for (name, way) in [("linked", file), ("opening", &format!("-DLIBRARY={file:?}"))] {
        let flags = [flags, &[way, &search, "-ldl"]].concat();
        let program = domain.program(compile_c(domain.scratch(), name, include_str!("real_hip.c"), &flags));
        let program = program.env("RUNTIME", runtime);
        let outcome = program.clone().args(HIP.hooked()).arg("hipNoSuchFunction").run_same_as_unloaded();
        assert!(outcome.assert_clean().stdout.contains("\nhipLaunchKernel 1 "), "{outcome}");
        assert_eq!(program.env("COUNT_HOOKS", "1").run().assert_clean().stdout, "3\n", "when {name}");
    }
}

#[test]
fn the_systems_runtime_answers_as_without_the_preload() {
    let found = Program::new("cc").arg("-print-file-name=libamdhip64.so").run().stdout;
    let Ok(runtime) = Path::new(found.trim()).canonicalize() else {
        skip!("libamdhip64-dev is not installed")
    };
    assert_same_as_unloaded(&runtime, &[]);
}

#[test]
fn rocm_6_answers_as_without_the_preload() {
    let Ok(rocm) = env::var("XSCHED_TEST_ROCM") else { skip!("XSCHED_TEST_ROCM is not set") };
    let flags = ["-isystem", &format!("{rocm}/include"), "-Wl,--allow-shlib-undefined"];
    assert_same_as_unloaded(&Path::new(&rocm).join("lib").join(hip::LIBRARY), &flags);
}

#[test]
fn the_stand_in_has_the_real_versions_and_no_exported_launch_lacks_a_hook() {
    let Ok(rocm) = env::var("XSCHED_TEST_ROCM") else { skip!("XSCHED_TEST_ROCM is not set") };
    let listing =
        Program::new("nm").args(["-D", "--defined-only", &format!("{rocm}/lib/{}", hip::LIBRARY)]).run();
    let symbols = listing.assert_success().stdout.split_whitespace();
    let real: Vec<_> = symbols.filter_map(|symbol| symbol.split_once("@@")).collect();
    hip::exports().for_each(|export| assert!(real.contains(&export), "ROCm has no {export:?}"));
    let hooked = HIP.hooked();
    let submits = |name: &str| HIP.submits_work(name) && (!name.starts_with("_Z") || name.contains("Launch"));
    let missing: Vec<_> =
        real.iter().filter(|(name, _)| submits(name) && !hooked.iter().any(|hook| hook == name)).collect();
    assert!(missing.is_empty(), "no hook for {missing:?}");
}
