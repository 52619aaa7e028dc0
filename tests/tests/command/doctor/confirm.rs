//! `xsched doctor --report`. No time is judged here, so the verdict on neighbours, which follows the machine's load, need not be `works`.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use serde_json::{Value, json};
use xsched_tests::{
    Api, Domain, Outcome, Program, TIMEOUT, compile_c, is_root, library, on_gpu, opencl, skip,
};

use super::vendors::doctor_of;
use super::{assert_says, cuda_doctor, doctor, without_opencl};
use crate::rig::{Rig, standin_kernel};

const MIB: u64 = 1 << 20;
const FILE: &str = "xsched-report.json";
/// Every private name in these tests has this in it.
const PRIVATE: &str = "zebra";

/// A CUDA driver that says private things wherever it can. Its first device crashes, and its second fails.
const TELLTALE_DRIVER: &str = r#"
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
static char *secrets(void) {
    static char text[900], host[99];
    gethostname(host, sizeof host);
    snprintf(text, sizeof text, "%s@%s %s %s pid=%d", getenv("USER"), host, getenv("HOME"), getenv("XSCHED_DOMAIN"), getpid());
    return text;
}
int cuInit(unsigned flags) { return flags; }
int cuGetErrorName(int status, const char **name) { *name = secrets(); return !status; }
int cuDeviceGetCount(int *count) { *count = 2; return 0; }
int cuDeviceGet(int *device, int ordinal) { *device = ordinal; return 0; }
int cuDeviceGetName(char *name, int room, int device) { snprintf(name, room, "Card %d (%.200s)", device, secrets()); return 0; }
int cuDevicePrimaryCtxRetain(void **context, int device) {
    (void)context;
    if (!device) { fprintf(stderr, "%s\n", secrets()); abort(); }
    return 46;
}
"#;

/// The file that `doctor` writes in `folder`, by default.
#[track_caller]
fn confirm(doctor: Program, folder: &Path) -> (Value, Outcome) {
    let outcome = doctor.arg("--report").current_dir(folder).timeout(4 * TIMEOUT).run();
    assert!(outcome.assert_success().stdout.contains(&format!("Wrote {FILE}")), "{outcome}");
    (serde_json::from_slice(&fs::read(folder.join(FILE)).unwrap()).unwrap(), outcome)
}

#[track_caller]
fn device<'a>(report: &'a Value, api: &str) -> &'a Value {
    let driver = report["drivers"].as_array().unwrap().iter().find(|driver| driver["api"] == api);
    &driver.unwrap_or_else(|| panic!("no {api} in {report:#}"))["devices"][0]
}

#[track_caller]
fn assert_verdicts(device: &Value, verdicts: [&str; 3]) {
    let found = ["preemption", "swap", "memory_limit"].map(|check| &device[check]["verdict"]);
    assert_eq!(found, verdicts, "{device:#}");
}

#[track_caller]
fn assert_neighbours_measured(device: &Value) {
    for scene in ["beneath_idle_server", "outside_domain"] {
        for figure in ["job_rate", "request_time"] {
            let ratio = &device["neighbours"][scene][figure];
            let numbers = [&ratio["range"][0], &ratio["median"], &ratio["range"][1]].map(Value::as_f64);
            assert!(numbers[1] > Some(0.0) && numbers.iter().flatten().is_sorted(), "{device:#}");
        }
    }
}

/// Gives `doctor` a user, a home, a domain and a folder for temporary files with private names, and as root a host too.
fn with_private_names(doctor: Program, scratch: &Path) -> Program {
    let home = scratch.join("zebra-home");
    fs::create_dir(&home).unwrap();
    let names = [("USER", "zebra-user"), ("LOGNAME", "zebra-user"), ("HOSTNAME", "zebra-host")];
    let doctor = names.into_iter().fold(doctor, |doctor, (name, value)| doctor.env(name, value));
    let doctor =
        doctor.env("HOME", &home).env("TMPDIR", &home).env("XSCHED_DOMAIN", home.join("zebra-domain"));
    if Program::new("unshare").args(["--uts", "true"]).run().status.success() {
        let rename = "hostname zebra-host && exec \"$@\"";
        return doctor.through(["unshare", "--uts", "sh", "-c", rename, "sh"]);
    }
    xsched_tests::say_skipped("the host keeps its name, since `unshare --uts` is refused");
    doctor
}

/// Nothing private is in the file, nor in what is printed with it.
#[track_caller]
fn assert_public(report: &Value, outcome: &Outcome) {
    let uuid = standin_device::identity::uuid_text(0);
    for private in [PRIVATE, "pid=", "/tmp", "doctor-probe", &uuid, &standin_device::identity::pci_address(0)]
    {
        assert!(
            !format!("{report} {}", outcome.stdout).contains(private),
            "{private:?} in {report:#} or {outcome}"
        );
    }
}

/// A doctor that finds no device, and so is done at once.
fn idle_doctor(domain: &Domain) -> Program {
    without_opencl(domain, doctor(domain)).env("CUDA_VISIBLE_DEVICES", "")
}

#[test]
fn a_card_is_confirmed_in_a_file_and_a_row_that_name_nobody() {
    let rig = Rig::new(3);
    let scratch = rig.domain.scratch();
    let (report, outcome) = confirm(with_private_names(cuda_doctor(&rig), scratch), scratch);
    let card = device(&report, "cuda");
    assert_verdicts(card, ["works"; 3]);
    assert_neighbours_measured(card);
    assert_public(&report, &outcome);
    assert_eq!(card["preemption"]["level"], 3);
    let (swap, limit) = (&card["swap"], &card["memory_limit"]);
    assert_eq!([&swap["filled_bytes"], &swap["changed_bytes"]], [384 * MIB, 0]);
    assert!(swap["freed_bytes"].as_u64() > Some(345 * MIB), "{swap:#}");
    for speed in ["first_out_bytes_per_second", "out_bytes_per_second", "in_bytes_per_second"] {
        assert!(swap[speed].as_u64() > Some(0), "{swap:#}");
    }
    assert_eq!([&limit["granted_bytes"], &limit["shown_bytes"]], [&json!(96 * MIB), &limit["limit_bytes"]]);
    assert_eq!(report["machine"]["architecture"], std::env::consts::ARCH);

    let table: Vec<_> = outcome.stdout.lines().filter(|line| line.starts_with('|')).collect();
    let [header, _, row] = table[..] else { panic!("{outcome}") };
    assert!(include_str!("../../../../docs/hardware.md").contains(header), "the table has other columns");
    assert_eq!(header.matches('|').count(), row.matches('|').count());
    assert!(row.starts_with(&format!("| {} | CUDA ", card["name"].as_str().unwrap())), "{row}");
    assert!(row.contains(" | 3 | ") && row.contains(" GB/s | works | "), "{row}");
    assert_eq!(
        fs::read_dir(scratch.join("zebra-home")).unwrap().count(),
        0,
        "the probes have left something"
    );
}

#[test]
fn pocl_has_a_limit_and_no_swap() {
    not_on_gpu!();
    let domain = Domain::new();
    // In a new home, PoCL has none of its kernels compiled.
    let doctor = opencl::on_pocl(doctor(&domain)).env("CUDA_VISIBLE_DEVICES", "").args(["--timeout", "60"]);
    let (report, outcome) = confirm(with_private_names(doctor, domain.scratch()), domain.scratch());
    let cpu = device(&report, "opencl");
    assert_verdicts(cpu, ["works", "unavailable", "works"]);
    assert_neighbours_measured(cpu);
    assert_public(&report, &outcome);
    assert_eq!(cpu["memory_limit"]["shown_bytes"], cpu["memory_limit"]["limit_bytes"]);
}

#[test]
fn the_other_vendors_have_a_limit_and_no_swap() {
    not_on_gpu!();
    for (api, name) in [(Api::Hip, "hip"), (Api::LevelZero, "levelzero"), (Api::Ascend, "ascend")] {
        let rig = xsched_tests::Rig::new(api, 2);
        let (doctor, folder) = (doctor_of(&rig), rig.domain.scratch());
        let link = [&format!("-L{}", folder.display()), "-lascendcl"];
        match api {
            Api::Hip => _ = compile_c(folder, "libhiprtc.so.6", include_str!("hiprtc.c"), &[]),
            Api::Ascend => _ = compile_c(folder, "libopapi.so", include_str!("matmul.c"), &link),
            _ => {}
        }
        let (report, _) = confirm(doctor, folder);
        assert_verdicts(device(&report, name), ["works", "unavailable", "works"]);
        assert_neighbours_measured(device(&report, name));
    }
}

#[test]
fn a_flawed_driver_gets_a_verdict_and_the_reason() {
    not_on_gpu!();
    for (variable, flaw, level, swap, reason) in [
        (
            "STANDIN_CUDA_FLAWS",
            "refuse-controls,no-mappings",
            2,
            "unavailable",
            "cannot map and share memory",
        ),
        ("STANDIN_CUDA_FAIL", "cuMemcpy", 3, "fails", "a call of the driver has failed"),
        ("STANDIN_CUDA_FAIL", "cuMemCreate", 3, "fails", "the memory did not come back"),
    ] {
        let rig = Rig::new(3);
        let doctor = with_private_names(cuda_doctor(&rig).env(variable, flaw), rig.domain.scratch());
        let (report, outcome) = confirm(doctor, rig.domain.scratch());
        let card = device(&report, "cuda");
        assert_verdicts(card, ["works", swap, "works"]);
        assert_says(&card["swap"]["notes"], reason);
        assert_eq!(card["preemption"]["level"], level);
        if level < 3 {
            assert_says(
                &card["preemption"]["notes"],
                "cannot preempt running kernels: stopping or starting channels returned 27",
            );
        }
        assert_neighbours_measured(card);
        assert_public(&report, &outcome);
    }
}

/// A preload caps the members behind the doctor's back, to a sixth of what the rule asks. No load on the machine hides that.
#[test]
fn a_job_that_is_slowed_beneath_an_idle_server_is_not_confirmed() {
    not_on_gpu!();
    const CAP: &str = r#"
        #include <stdlib.h>
        __attribute__((constructor)) static void cap(void) { if (getenv("XSCHED_PRIORITY")) setenv("XSCHED_CAP", "15", 1); }"#;
    let rig = Rig::new(3);
    let cap = compile_c(rig.domain.scratch(), "libcap.so", CAP, &[]);
    let (report, _) =
        confirm(cuda_doctor(&rig).preloads([library(), standin_kernel(), cap]), rig.domain.scratch());
    let neighbours = &device(&report, "cuda")["neighbours"];
    let rate = &neighbours["beneath_idle_server"]["job_rate"];
    assert!(neighbours["verdict"] != "works" && rate["verdict"] != "works", "{neighbours:#}");
    assert!(rate["median"].as_f64().unwrap() < 0.9, "{neighbours:#}");
}

#[test]
fn a_card_with_little_room_is_left_alone() {
    not_on_gpu!();
    let rig = Rig::new(3);
    let doctor = cuda_doctor(&rig).env("STANDIN_MEMORY", (1200 * MIB).to_string());
    let (report, _) = confirm(doctor, rig.domain.scratch());
    for check in ["swap", "memory_limit", "neighbours"] {
        let finding = &device(&report, "cuda")[check];
        assert_eq!(finding["verdict"], "unknown", "{report:#}");
        assert_says(&finding["notes"], "too little free memory");
    }
}

#[test]
fn what_a_driver_says_reaches_the_terminal_and_not_the_file() {
    let domain = Domain::new();
    let scratch = domain.scratch();
    compile_c(scratch, "libcuda.so.1", TELLTALE_DRIVER, &[]);
    let doctor = without_opencl(&domain, doctor(&domain)).env("LD_LIBRARY_PATH", scratch);
    let (report, outcome) = confirm(with_private_names(doctor, scratch), scratch);
    assert_public(&report, &outcome);
    for private in ["zebra-user@", "zebra-home/xsched-doctor-", "pid="] {
        assert!(outcome.stderr.contains(private), "no {private:?} in {outcome}");
    }
    let devices = &report["drivers"][0]["devices"];
    assert_eq!(devices[0]["name"], "Card 0");
    assert_says(&devices[0]["preemption"]["notes"], "the probe crashed (signal: 6");
    assert_says(&devices[1]["preemption"]["notes"], "cuDevicePrimaryCtxRetain returned 46");
    assert_verdicts(&devices[1], ["unknown"; 3]);
    assert!(outcome.stdout.contains("there is no row"), "{outcome}");
}

#[test]
fn a_place_that_is_taken_or_unwritable_is_refused_before_any_driver_is_loaded() {
    let domain = Domain::new();
    let (scratch, folder) = (domain.scratch(), domain.scratch().join("out"));
    let marks = "#include <stdio.h>\n__attribute__((constructor)) static void mark(void) { fopen(\"loaded\", \"w\"); }";
    compile_c(scratch, "libcuda.so.1", marks, &[]);
    fs::create_dir(&folder).unwrap();
    let others = [("notes.txt", "mine"), ("other.json", "{\"version\": 1}"), ("list.json", "[1]")];
    others.iter().for_each(|(name, text)| fs::write(folder.join(name), text).unwrap());
    symlink("notes.txt", folder.join("link")).unwrap();
    symlink("nowhere", folder.join("broken")).unwrap();
    let doctor = idle_doctor(&domain).env("LD_LIBRARY_PATH", scratch).current_dir(&folder).arg("--report");
    let long = "x".repeat(300);
    for (path, why) in [
        ("notes.txt", "is no earlier report"),
        ("other.json", "is no earlier report"),
        ("list.json", "is no earlier report"),
        ("link", "is no earlier report"),
        ("broken", "leads nowhere"),
        (".", "not a plain file"),
        ("new/", "the name of a file"),
        ("missing/report.json", "its folder"),
        ("notes.txt/report.json", "Not a directory"),
        (&long, "too long"),
    ] {
        let outcome = doctor.clone().arg(path).run();
        assert!(outcome.status.code() == Some(1) && outcome.stderr.contains(why), "{outcome}");
        assert!(outcome.stderr.contains(path) && outcome.stdout.is_empty(), "{outcome}");
    }
    assert_eq!(doctor.clone().arg("--json").run().status.code(), Some(2));
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 5);
    others.iter().for_each(|(name, text)| assert_eq!(fs::read_to_string(folder.join(name)).unwrap(), *text));
    doctor.arg("fine.json").run().assert_success();
    assert!(folder.join("loaded").exists(), "the mark proves nothing");
}

#[test]
fn a_folder_that_is_read_only_is_refused() {
    let (domain, folder) = (Domain::new(), tempfile::tempdir().unwrap());
    fs::set_permissions(&folder, fs::Permissions::from_mode(0o555)).unwrap();
    let mut doctor = idle_doctor(&domain).arg("--report").current_dir(folder.path());
    if is_root() {
        doctor = doctor.through(["setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override"]);
    }
    let outcome = doctor.run();
    assert!(outcome.status.code() == Some(1) && outcome.stderr.contains("permission denied"), "{outcome}");
}

#[test]
fn an_earlier_report_is_replaced_whole_and_a_dash_is_standard_output() {
    if on_gpu() {
        skip!("the doctor would measure other vendors' devices");
    }
    let (domain, folder) = (Domain::new(), tempfile::tempdir().unwrap());
    let (doctor, file) = (idle_doctor(&domain), folder.path().join(FILE));
    symlink("kept.json", &file).unwrap();
    for (before, is_named) in [("", false), ("{\"xsched_report\": 1}", true)] {
        fs::write(&file, before).unwrap();
        let (report, outcome) = confirm(doctor.clone(), folder.path());
        assert_eq!(report["version"], env!("CARGO_PKG_VERSION"));
        assert_eq!(outcome.stdout.contains("in place of an earlier report"), is_named, "{outcome}");
    }
    let printed = doctor.args(["--report", "-"]).current_dir(folder.path()).run();
    let printed: Value = serde_json::from_str(&printed.assert_success().stdout).unwrap();
    assert_eq!(printed["xsched_report"], 1);
    assert!(file.is_symlink() && fs::read_dir(&folder).unwrap().count() == 2);
}
