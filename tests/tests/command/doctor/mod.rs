//! `xsched doctor`. Its times are not judged here: only that it finds each level, and survives each driver.

mod confirm;
mod vendors;

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};
use xsched_tests::{Domain, Program, artifact, compile_c, library, on_gpu, opencl, skip};

use crate::rig::{Rig, WARM_UP};

/// A CUDA driver with two devices, which does `FAULT` when it is asked for a context on the first.
const BROKEN_DRIVER: &str = r#"
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
int cuInit(unsigned flags) { puts("noise"); fflush(stdout); return flags; }
int cuDeviceGetCount(int *count) { *count = 2; return 0; }
int cuDeviceGet(int *device, int ordinal) { *device = ordinal; return 0; }
int cuDeviceGetName(char *name, int room, int device) { snprintf(name, room, "\x1b[2J\xff%d", device); return 0; }
int cuDeviceGetAttribute(int *value, int which, int device) { *value = which == 20 && device ? 3 : 0; return 0; }
int cuDevicePrimaryCtxRetain(void **context, int device) { (void)context; if (!device) { FAULT; } return 46; }
"#;

fn without_opencl(domain: &Domain, program: Program) -> Program {
    let vendors = domain.scratch().join("no-vendors");
    fs::create_dir_all(&vendors).unwrap();
    program.env("OCL_ICD_VENDORS", vendors)
}

fn doctor(domain: &Domain) -> Program {
    library();
    crate::xsched(domain).arg("doctor")
}

/// The doctor with the rig's driver, and the first of its devices.
fn cuda_doctor(rig: &Rig) -> Program {
    let doctor = rig.program(artifact("xsched", "xsched")).arg("doctor").timeout(xsched_tests::TIMEOUT);
    without_opencl(&rig.domain, doctor).env("CUDA_VISIBLE_DEVICES", "0")
}

#[track_caller]
fn report(doctor: Program) -> Value {
    let outcome = doctor.arg("--json").run();
    assert_eq!(outcome.assert_success().stderr, "");
    serde_json::from_str(&outcome.stdout).unwrap()
}

#[track_caller]
fn assert_says(text: &Value, words: &str) {
    assert!(text.to_string().contains(words), "no {words:?} in {text:#}");
}

/// Returns the notes on the report's only device.
#[track_caller]
fn assert_levels(report: &Value, level: u8, reported: u8) -> &Value {
    let device = &report["drivers"][0]["devices"][0];
    assert_eq!([&device["level"], &device["reported_level"]], [level, reported], "{report:#}");
    for case in ["alone", "beside_long_kernels", "beside_deep_queue", "at_equal_priority"] {
        assert!(device["latency"][case]["median_seconds"].as_f64() > Some(0.0), "{case} in {report:#}");
    }
    &device["notes"]
}

#[test]
fn each_level_is_found_by_its_effect() {
    for level in 1..=3 {
        let rig = Rig::new(level);
        let report = report(cuda_doctor(&rig));
        let notes = assert_levels(&report, level, level);
        match level {
            3 => assert_eq!(notes, &json!([])),
            _ => assert_says(notes, &format!("XSCHED_MAX_LEVEL={level} allows no more")),
        }
        assert!(!notes.to_string().contains("The library says"), "{notes:#}");
        assert!(rig.domain.reports().is_empty(), "the probes took the user's settings");
    }
}

#[test]
fn a_flawed_driver_gets_the_level_that_works_and_the_reason() {
    not_on_gpu!();
    for (flaws, level, reported, reason) in [
        ("refuse-controls", 2, 2, "does not obey the controls"),
        ("ignore-slice", 2, 2, "The library says: cannot preempt running kernels"),
        ("refuse-controls,no-wait-value", 1, 1, "No level 2"),
        ("no-counts", 3, 3, "The library says: cannot use time slices"),
        ("feign-slice", 3, 3, "The library says: cannot use time slices safely: setting them has no effect"),
        ("feign-slice,feign-holds", 2, 3, "Set XSCHED_MAX_LEVEL=2"),
    ] {
        let rig = Rig::new(3);
        let report = report(cuda_doctor(&rig).env("STANDIN_CUDA_FLAWS", flaws));
        assert_says(assert_levels(&report, level, reported), reason);
    }
}

#[test]
fn pocl_has_level_2_whatever_the_users_settings() {
    not_on_gpu!();
    let domain = Domain::new();
    let doctor = opencl::on_pocl(doctor(&domain)).env("CUDA_VISIBLE_DEVICES", "");
    let mut report =
        report(doctor.env("XSCHED_DISABLE", "1").env("XSCHED_CAP", "1").env("XSCHED_PRIORITY", "high"));
    report["drivers"].as_array_mut().unwrap().retain(|driver| driver["api"] == "opencl");
    assert_says(assert_levels(&report, 2, 2), "only NVIDIA's driver");
    assert_says(&report["notes"], "XSCHED_DISABLE is on");
    assert_says(&report["notes"], "ignoring XSCHED_PRIORITY");
}

#[test]
fn a_machine_without_drivers_gets_a_report() {
    let domain = Domain::new();
    let doctor = without_opencl(&domain, doctor(&domain)).env("CUDA_VISIBLE_DEVICES", "");
    let report = report(doctor.clone());
    if report["drivers"][0]["api"] == "cuda" && (on_gpu() || fs::exists("/dev/nvidiactl").unwrap()) {
        skip!("this machine has a CUDA driver");
    }
    // Other tests need AMD's runtime and Intel's loader. The one then finds no device, and the other no driver.
    let drivers = report["drivers"].as_array().unwrap();
    assert!(
        drivers.iter().all(|driver| driver["api"] == "hip" && driver["devices"] == json!([])),
        "{report:#}"
    );
    drivers.iter().for_each(|driver| assert_says(&driver["notes"], "/dev/kfd"));
    assert_eq!(report["domain"], json!({ "path": domain.path(), "error": null }));
    assert_eq!(
        doctor.run().assert_success().stdout.matches("no driver is installed").count(),
        5 - drivers.len()
    );
}

#[test]
fn a_driver_that_crashes_or_hangs_is_reported() {
    for (fault, timeout, error) in
        [("abort()", "60", "crashed (signal: 6"), ("exit(0)", "60", "crashed"), ("pause()", "3", "hung")]
    {
        let domain = Domain::new();
        compile_c(domain.scratch(), "libcuda.so.1", BROKEN_DRIVER, &[&format!("-DFAULT={fault}")]);
        let doctor = without_opencl(&domain, doctor(&domain)).current_dir(domain.scratch());
        let report = report(doctor.env("LD_LIBRARY_PATH", domain.scratch()).args(["--timeout", timeout]));
        let devices = &report["drivers"][0]["devices"];
        assert_says(&devices[0]["error"], error);
        assert_eq!((&devices[0]["name"], &devices[0]["level"]), (&json!(r"\x1b[2J\xff0"), &Value::Null));
        assert_says(&devices[1]["error"], "cuDevicePrimaryCtxRetain failed with error 46");
        assert_says(&devices[1]["notes"], "compute mode");
    }
}

#[test]
fn an_unusable_domain_is_reported() {
    let domain = Domain::new();
    fs::write(domain.path(), "a file").unwrap();
    let doctor = without_opencl(&domain, doctor(&domain)).env("CUDA_VISIBLE_DEVICES", "");
    assert_says(&report(doctor.clone())["domain"]["error"], "cannot open the domain");
    assert_says(&report(doctor.env("XSCHED_DOMAIN", "relative"))["domain"]["error"], "absolute path");
}

#[test]
fn programs_outside_the_domain_are_named() {
    not_on_gpu!();
    let rig = Rig::new(3);
    // In a container the doctor looks for the driver by the name of its file.
    let driver = rig.domain.scratch().join("libcuda.so.1");
    fs::remove_file(&driver).unwrap();
    fs::copy(artifact("standin-cuda", "libstandin_cuda.so"), driver).unwrap();
    let [member] = rig.join([rig.client(0)]);
    let [unloaded, elsewhere] =
        [rig.client(0).unloaded(), rig.client(0).env("XSCHED_DOMAIN", rig.domain.scratch().join("other"))]
            .map(|program| {
                let mut client = rig.spawn(&program.arg(WARM_UP));
                client.digest();
                client
            });
    let smi = rig.domain.scratch().join("nvidia-smi");
    let pids = [&member, &unloaded, &elsewhere].map(|client| client.pid.to_string()).join(" ");
    fs::write(&smi, format!("#!/bin/sh\nprintf '%s\\n' {pids}\n")).unwrap();
    fs::set_permissions(&smi, fs::Permissions::from_mode(0o755)).unwrap();

    let report = report(cuda_doctor(&rig).env("CUDA_VISIBLE_DEVICES", "").env("PATH", rig.domain.scratch()));
    let programs = report["outside"]["programs"].as_array().unwrap();
    let found = |pid: u32| programs.iter().find(|program| program["pid"] == pid);
    assert_eq!(found(member.pid), None);
    for (pid, preloaded) in [(unloaded.pid, false), (elsewhere.pid, true)] {
        let program = found(pid).unwrap_or_else(|| panic!("no {pid} in {report:#}"));
        assert_eq!(program["preloaded"], preloaded);
        assert_says(&program["command"], "cuda-client");
    }
}
