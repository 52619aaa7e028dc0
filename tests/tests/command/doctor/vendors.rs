//! The probes for Level Zero, HIP and Ascend: on the stand-ins, and against what the vendors publish.

use std::{env, fs};

use serde_json::Value;
use xsched_tests::headers::{Header, Row};
use xsched_tests::{Api, Program, Rig, TIMEOUT, compile_c, skip};

use super::{assert_levels, assert_says, doctor, report, without_opencl};

macro_rules! probe {
    ($file:literal) => {
        include_str!(concat!("../../../../cli/src/doctor/probe/", $file))
    };
}

/// The doctor with the first device of the rig's stand-in.
pub fn doctor_of(rig: &Rig) -> Program {
    let doctor =
        without_opencl(&rig.domain, rig.devices.serve(rig.api, doctor(&rig.domain))).timeout(2 * TIMEOUT);
    ["ZE_AFFINITY_MASK", "HIP_VISIBLE_DEVICES", "ASCEND_RT_VISIBLE_DEVICES"]
        .iter()
        .fold(doctor, |doctor, name| doctor.env(name, "0"))
}

/// The report, with only the drivers of one API.
fn report_on(api: &str, doctor: Program) -> Value {
    let mut report = report(doctor);
    report["drivers"].as_array_mut().unwrap().retain(|driver| driver["api"] == api);
    report
}

#[test]
fn level_zero_has_level_2_on_immediate_lists_and_on_command_queues() {
    not_on_gpu!();
    let rig = Rig::new(Api::LevelZero, 2);
    let mut report = report_on("levelzero", doctor_of(&rig));
    for way in ["immediate lists", "command queues"] {
        assert_says(assert_levels(&report, 2, 2), "only NVIDIA's driver");
        let driver = report["drivers"].as_array_mut().unwrap().remove(0);
        assert_eq!(
            [&driver["name"], &driver["devices"][0]["name"]],
            [&format!("driver 0, {way}"), "Stand-in GPU"]
        );
    }
}

#[test]
fn hip_has_level_2_and_its_compilers_complaint_is_shown() {
    not_on_gpu!();
    let rig = Rig::new(Api::Hip, 2);
    compile_c(rig.domain.scratch(), "libhiprtc.so.6", include_str!("hiprtc.c"), &[]);
    assert_levels(&report_on("hip", doctor_of(&rig)), 2, 2);
    let failed =
        &report_on("hip", doctor_of(&rig).env("STANDIN_HIPRTC_FAILS", "1"))["drivers"][0]["devices"][0];
    assert_says(&failed["error"], "no target for this device");
    assert_says(&failed["notes"], "run-time compiler");
}

#[test]
fn ascend_has_level_1_and_needs_its_operators() {
    not_on_gpu!();
    let rig = Rig::new(Api::Ascend, 2);
    let (doctor, folder) = (doctor_of(&rig), rig.domain.scratch());
    let link = [&format!("-L{}", folder.display()), "-lascendcl"];
    let operators = compile_c(folder, "libopapi.so", include_str!("matmul.c"), &link);
    assert_says(assert_levels(&report_on("ascend", doctor.clone()), 1, 1), "get no gates");
    fs::remove_file(operators).unwrap();
    assert_says(&report_on("ascend", doctor)["drivers"][0]["devices"][0]["notes"], "package of operators");
}

#[test]
fn the_spir_v_is_valid_and_made_from_its_source() {
    let scratch = tempfile::tempdir().unwrap();
    let (source, built) = (scratch.path().join("kernels.spvasm"), scratch.path().join("kernels.spv"));
    fs::write(&source, probe!("kernels.spvasm")).unwrap();
    let tool = |name| Program::new(name).args(["--target-env", "opencl1.2"]);
    tool("spirv-as").arg(source).arg("-o").arg(&built).run().assert_success();
    tool("spirv-val").arg(&built).run().assert_success();
    assert_eq!(fs::read(built).unwrap(), include_bytes!("../../../../cli/src/doctor/probe/kernels.spv"));
}

/// It needs no device when it is told the target.
#[test]
fn amds_compiler_builds_the_hip_kernels() {
    const BUILD: &str = r#"
        #include <stdio.h>
        int hiprtcCreateProgram(), hiprtcCompileProgram();
        int main(int count, char **words) {
            void *program;
            return hiprtcCreateProgram(&program, words[1], "kernels.hip", 0, NULL, NULL) ||
                   hiprtcCompileProgram(program, count - 2, words + 2);
        }"#;
    let Ok(rocm) = env::var("XSCHED_TEST_ROCM") else { skip!("XSCHED_TEST_ROCM is not set") };
    let (scratch, libraries) = (tempfile::tempdir().unwrap(), format!("{rocm}/lib"));
    let flags = [&format!("-L{libraries}"), "-lhiprtc", "-Wl,--allow-shlib-undefined"];
    let build =
        Program::new(compile_c(scratch.path(), "build", BUILD, &flags)).env("LD_LIBRARY_PATH", libraries);
    build.args([probe!("kernels.hip"), "-O2", "--offload-arch=gfx90a"]).run().assert_success();
}

/// Each `call!` in `source` of a function that the header declares.
fn calls(source: &str, header: &Header) -> Vec<Row> {
    let kind = |text: &str| match text.trim().split([',', ')', '\n']).next().unwrap().trim() {
        "c_int" | "c_uint" => "u32".to_owned(),
        pointer if pointer.starts_with('*') => "Handle".into(),
        other => other.into(),
    };
    let row = |call: &str| {
        let (name, rest) = call.split_once(',')?.1.trim().split_once('(')?;
        let mut depth = 1;
        let (inside, rest) = rest.split_once(|letter| {
            depth += i32::from(letter == '(') - i32::from(letter == ')');
            depth == 0
        })?;
        let parameters =
            inside.split(" => ").skip(1).map(|text| ("a parameter".into(), kind(text))).collect();
        let answer = rest.strip_prefix(" -> ").map_or("Status".into(), kind);
        header.prototypes.contains_key(name).then(|| Row {
            arguments: vec![],
            names: vec![name.into()],
            parameters,
            answer,
        })
    };
    source.split("call!(").skip(1).filter_map(row).collect()
}

#[test]
fn the_probes_agree_with_the_vendors_headers() {
    let hip = "#define __HIP_PLATFORM_AMD__\n#include <hip/hip_runtime_api.h>\n#include <hip/hiprtc.h>\n";
    let system = || Some("/usr/include".to_owned());
    let level_zero = concat!(probe!("levelzero/loader.rs"), probe!("levelzero/queue.rs"));
    for (source, prelude, include, least) in [
        (level_zero, "#include <level_zero/ze_api.h>\n", system(), 24),
        (probe!("hip.rs"), hip, system(), 15),
        (probe!("ascend.rs"), "#include <acl/acl.h>\n", env::var("XSCHED_TEST_ACL_INCLUDE").ok(), 8),
    ] {
        let Some(include) = include else { skip!("XSCHED_TEST_ACL_INCLUDE is not set") };
        let header = Header::read(prelude, &include);
        let calls = calls(source, &header);
        assert!(calls.len() >= least, "only {} calls were understood", calls.len());
        header.assert_signatures(&calls, &[]);
        let named = source
            .lines()
            .collect::<Vec<_>>()
            .windows(2)
            .filter(|pair| pair[0].starts_with("/// `"))
            .map(|pair| pair.join("\n"))
            .collect::<Vec<_>>();
        header.assert_constants(&named.join("\n"), &[]);
    }
}
