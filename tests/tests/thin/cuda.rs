//! The thin `libcuda`, over the stand-in driver and over NVIDIA's.

use std::path::PathBuf;
use std::{env, fs};

use xsched_tests::{Outcome, Program, artifact, compile_c, library, say_skipped, skip};

use crate::{Installed, exports, standin, standin_kernel, text};

pub fn client(installed: &Installed) -> Program {
    installed.on_standin(&artifact("cuda-client", "cuda-client"))
}

#[test]
fn each_route_is_scheduled_once_and_at_level_3_with_the_preload_or_without() {
    let installed = Installed::new();
    let client = installed.thinly(client(&installed), &[&installed.standin_folder()]);
    for preloads in [vec![standin_kernel()], vec![library(), standin_kernel()]] {
        for route in ["dlsym", "proc", "proc2", "nested"] {
            let job = |form| format!("run kernel route={route} form={form} steps=3 micros=10");
            let program = client.clone().preloads(&preloads).args(["legacy", "perthread"].map(job));
            assert_eq!(installed.assert_commands(&program, 6), 3, "{program}");
        }
    }
}

#[test]
fn linked_calls_are_scheduled_once_however_they_are_bound() {
    let installed = Installed::new();
    let (standin, ours) = (standin(), library());
    let (driver, ours) = (text(&standin), text(&ours));
    for flags in [
        vec![driver, "-Wl,-z,lazy"],
        vec![driver, "-Wl,-z,now"],
        vec!["-Wl,--no-as-needed", driver, ours],
        vec!["-Wl,--no-as-needed", ours, driver],
    ] {
        let flags = [&flags[..], &["-ldl", "-Xlinker", "-rpath", "-Xlinker", text(&installed.lib)]].concat();
        let linked =
            compile_c(installed.domain.scratch(), "linked", include_str!("../cuda/linked.c"), &flags);
        let program = installed.thinly(installed.on_standin(&linked), &[&installed.standin_folder()]);
        for preloads in [vec![], vec![library()]] {
            installed.assert_commands(&program.clone().preloads(preloads).arg("both-forms"), 2);
        }
    }
}

#[test]
fn a_program_that_never_runs_is_held_until_it_is_killed() {
    let installed = Installed::new();
    let client = installed.thinly(client(&installed), &[&installed.standin_folder()]);
    let child =
        client.preloads([standin_kernel()]).priority(-256).arg("run kernel steps=3 micros=10").spawn();
    installed.domain.wait_until_held(child.pid());
    child.kill();
}

#[test]
fn switched_off_it_only_forwards() {
    let installed = Installed::new();
    let client = installed.thinly(client(&installed), &[&installed.standin_folder()]);
    client
        .priority(-256)
        .env("XSCHED_DISABLE", "1")
        .arg("run mixed steps=2 route=nested")
        .run()
        .assert_clean();
    assert!(!installed.domain.path().exists() && installed.domain.reports().is_empty());
}

#[test]
fn what_the_driver_lacks_is_not_found_and_fails_if_it_is_linked() {
    const CALLER: &str = "int cuGLInit(void); int call(void) { return cuGLInit(); }";
    let installed = Installed::new();
    let thin = installed.thin.join("libcuda.so");
    let caller = compile_c(installed.domain.scratch(), "caller.so", CALLER, &[text(&thin)]);
    let steps = ["open:libcuda.so", "find:cuInit", "find:cuGLInit", "find:cuMemcpy2D_v2"];
    let lookups = installed.lookups().args(steps).arg(format!("open:{}", text(&caller))).arg("call:call");
    let lookups = installed.thinly(lookups, &[&installed.standin_folder()]);
    for preloads in [vec![], vec![library()]] {
        let outcome = lookups.clone().preloads(preloads).run();
        let answers: Vec<_> =
            outcome.assert_clean().stdout.lines().flat_map(|it| it.split(',').next()).collect();
        let expected =
            ["cuInit: libcuda.so.1", "cuGLInit: not found", "cuMemcpy2D_v2: not found", "call: 500"];
        assert_eq!(answers, expected);
    }
}

#[test]
fn a_weak_symbol_is_null_where_the_driver_lacks_it_or_there_is_none() {
    let installed = Installed::new();
    let (scratch, thin) = (installed.domain.scratch(), installed.thin.join("libcuda.so"));
    fs::write(scratch.join("launch.h"), include_str!("../interposition/c/launch.h")).unwrap();
    let compile = |name, entry| {
        let flags = [entry, "-Wl,--no-as-needed,--allow-shlib-undefined", text(&thin), "-ldl"];
        compile_c(scratch, name, include_str!("../interposition/c/probe.c"), &flags)
    };
    let (linked, plugin) = (compile("probe", "-DENTRY=main"), compile("probe.so", "-DENTRY=entry"));
    let steps = [format!("open:{}", text(&plugin)), "call:entry".into()];
    let lookups = installed.lookups();
    let later = lookups.clone().arg("open:libcuda.so.1").args(&steps);
    for program in [installed.on_standin(&linked), lookups.args(&steps), later] {
        for preloads in [vec![], vec![library()]] {
            let start = |folders| installed.thinly(program.clone(), folders).preloads(&preloads);
            let sees = |outcome: &Outcome, found| {
                let seen =
                    format!("constructor: {found}, others: 0000000\nentry: {found}, others: 0000000\n");
                assert!(outcome.stdout.starts_with(&seen), "{outcome}");
            };
            let driver = installed.standin_folder();
            let folders = [&*driver];
            let outcome = start(&folders).run();
            sees(outcome.assert_clean(), "11");
            assert_eq!(installed.domain.assert_scheduled(outcome.pid).commands, 2);
            let outcome = start(&[]).run();
            if outcome.stdout.starts_with("constructor: 11") && outcome.warnings().is_empty() {
                say_skipped("this machine has a CUDA driver of its own");
            } else {
                sees(outcome.assert_one_warning(&["there is no libcuda"]), "00");
            }
        }
    }
}

#[test]
fn loading_it_leaves_errno_and_dlerror_alone_and_brings_only_the_c_library() {
    const OPENER: &str = r#"
        #include <dlfcn.h>
        #include <errno.h>
        #include <pthread.h>
        #include <unistd.h>
        int main(void) {
            pthread_cancel(pthread_self());
            errno = EDOM;
            _exit(dlopen("libcuda.so.1", RTLD_NOW) && errno == EDOM && !dlerror() ? 42 : 1);
        }"#;
    let installed = Installed::new();
    let opener = installed.on_standin(&compile_c(installed.domain.scratch(), "opener", OPENER, &["-ldl"]));
    let outcome = installed.thinly(opener, &[&installed.standin_folder()]).run();
    assert_eq!(outcome.status.code(), Some(42), "{outcome}");

    for name in ["libcuda.so.1", "libOpenCL.so.1"] {
        let loaded = Program::new("ldd").arg(installed.thin.join(name)).run();
        let known = [
            "vdso",
            "libxsched.so",
            "libc.so",
            "libdl.so",
            "libpthread.so",
            "librt.so",
            "libm.so",
            "ld-linux",
        ];
        let is_known = |line: &str| known.iter().any(|name| line.contains(name));
        assert!(loaded.assert_success().stdout.lines().all(is_known), "{loaded}");
    }
}

#[test]
fn nvidias_driver_answers_as_it_does_alone_and_has_no_function_that_we_lack() {
    let Some(real) = env::var_os("XSCHED_TEST_LIBCUDA").map(PathBuf::from) else {
        skip!("XSCHED_TEST_LIBCUDA is not set")
    };
    let installed = Installed::new();
    let thin = exports(&installed.thin.join("libcuda.so.1"));
    let lacking =
        |name: &String| name.starts_with("cu") && !name.starts_with("cudbg") && !thin.contains(name);
    assert_eq!(exports(&real).into_iter().filter(lacking).collect::<Vec<_>>(), [""; 0]);

    let folder = real.parent().unwrap();
    let client = client(&installed).arg("devices");
    let alone = client.clone().env("LD_LIBRARY_PATH", folder).run();
    let client = installed.thinly(client, &[folder]);
    client.run().assert_same_as(&alone);
    let told = client.env("XSCHED_LOG", "info").run();
    assert!(told.stderr.contains(text(&real)) && !told.stderr.contains("cannot follow"), "{told}");
}
