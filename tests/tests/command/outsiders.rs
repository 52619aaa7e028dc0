//! Who is on the GPU outside the domain, by a stand-in for NVML.

use std::fs;
use std::path::PathBuf;

use serde_json::{Value, json};
use standin_device::identity;
use xsched_tests::{Domain, Outcome, Program, install_nvml, skip};

use crate::ask::{has, refused};
use crate::client::Client;
use crate::rig::{Rig, WARM_UP};
use crate::top::{command, start};
use crate::xsched;

struct Nvml<'a>(&'a Domain);

impl<'a> Nvml<'a> {
    fn new(domain: &'a Domain, lines: &[String]) -> Self {
        let nvml = Self(domain);
        fs::create_dir(nvml.folder()).expect("the scratch folder is writable");
        install_nvml(&nvml.folder());
        nvml.answers(lines);
        nvml
    }

    fn folder(&self) -> PathBuf {
        self.0.scratch().join("nvml")
    }

    fn answers(&self, lines: &[String]) {
        let (new, file) = (self.folder().join("new"), self.folder().join("answers"));
        fs::write(&new, lines.join("\n")).and_then(|()| fs::rename(new, file)).expect("it is ours");
    }

    fn variables(&self) -> [(&'static str, PathBuf); 2] {
        [("LD_LIBRARY_PATH", self.folder()), ("STANDIN_NVML", self.folder().join("answers"))]
    }

    fn xsched(&self, words: &str) -> Program {
        let program = xsched(self.0).args(words.split(' '));
        self.variables().into_iter().fold(program, |program, (name, value)| program.env(name, value))
    }

    #[track_caller]
    fn ask(&self, words: &str) -> String {
        silent(self.xsched(words).run())
    }

    #[track_caller]
    fn json(&self, words: &str) -> Value {
        serde_json::from_str(&self.ask(words)).expect("JSON")
    }
}

#[track_caller]
fn silent(outcome: Outcome) -> String {
    assert!(outcome.assert_success().stderr.is_empty(), "{outcome}");
    outcome.stdout
}

/// The line for one of the stand-in driver's devices, which is a `card` or an `instance`.
fn device(kind: &str, gpu: usize) -> String {
    format!("{kind} {}-{}", if kind == "card" { "GPU" } else { "MIG" }, identity::uuid_text(gpu))
}

fn computes(pid: u32) -> String {
    format!("compute {pid} {}", 300 << 20)
}

/// A client that has used the driver, without our library.
fn outsider(rig: &Rig) -> Client<'_> {
    let mut outsider = rig.spawn(&rig.client(0).unloaded().arg(WARM_UP));
    outsider.digest();
    outsider
}

#[test]
fn ps_and_why_name_those_who_are_no_members() {
    not_on_gpu!();
    let rig = Rig::new(3);
    let ([member], outsider) = (rig.join([rig.client(0)]), outsider(&rig));
    let draws = format!("graphics {} -1", outsider.pid);
    let lines = [device("card", 0), computes(member.pid), computes(outsider.pid), device("card", 1), draws];
    let nvml = Nvml::new(&rig.domain, &lines);

    let row = &nvml.json("ps --json")[0];
    let wanted = json!({"pid": outsider.pid, "user": row["user"], "device": row["device"], "kind": "compute",
        "memory_bytes": 300 << 20, "preloaded": false, "command": row["command"]});
    assert_eq!(row["outsiders"], json!([wanted]), "{row:#}");
    let all = nvml.json("ps --outsiders --json");
    assert!(all[0] == wanted && has(&all[1], &json!({"kind": "graphics", "memory_bytes": null})), "{all:#}");
    assert_eq!(nvml.ask("ps -o outsiders"), "OUTSIDERS\n        1\n");
    let why = nvml.ask(&format!("why {}", member.pid));
    assert!(
        why.contains("outside the domain") && why.contains(&format!("process {} (", outsider.pid)),
        "{why}"
    );

    let left = member.pid;
    member.leave();
    let table = nvml.ask("ps");
    let (members, others) = table.split_once("\nOutside the domain:\n").unwrap_or_else(|| panic!("{table}"));
    let pids: Vec<_> =
        others.lines().skip(1).filter_map(|line| line.split_whitespace().next()?.parse().ok()).collect();
    assert!(
        members.lines().count() == 1 && others.contains("300MiB") && others.contains("cuda-client"),
        "{table}"
    );
    assert!(pids == [outsider.pid; 2] && !pids.contains(&left), "{table}");
    assert_eq!(nvml.ask("ps --json"), "[]\n");
}

#[test]
fn each_mig_instance_has_its_own_outsiders() {
    not_on_gpu!();
    let rig = Rig::new(3);
    let ([member], outsider) = (rig.join([rig.client(0).env("STANDIN_CUDA_MIG", "1")]), outsider(&rig));
    let (card, other, own) = (device("card", 9), device("instance", 1), device("instance", 0));
    let nvml = Nvml::new(&rig.domain, &[card, other, computes(outsider.pid), own, computes(member.pid)]);
    let (row, all) = (&nvml.json("ps --json")[0], nvml.json("ps --outsiders --json"));
    assert_eq!(row["outsiders"], json!([]), "{row:#}");
    assert!(
        all[0]["pid"] == outsider.pid && all[0]["device"] != row["device"] && all[1].is_null(),
        "{all:#}"
    );
    member.leave();
}

#[test]
fn pids_that_cannot_be_right_are_only_counted() {
    not_on_gpu!();
    let rig = Rig::new(3);
    let [member] = rig.join([rig.client(0)]);
    let nvml = Nvml::new(&rig.domain, &[device("card", 0), computes(1), computes(1), computes(1)]);
    let table = nvml.ask("ps");
    assert!(table.ends_with(", 2 processes that cannot be named\n"), "{table}");
    let unnamed = &nvml.json("ps --json")[0]["outsiders"];
    assert!(has(&unnamed[1], &json!({"pid": null, "command": null})) && unnamed[2].is_null(), "{unnamed:#}");
    member.leave();
}

#[test]
fn in_a_container_the_hosts_pids_name_nobody() {
    not_on_gpu!();
    let unshare = ["unshare", "--map-root-user", "--pid", "--fork", "--mount-proc"];
    if !Program::new("true").through(unshare).run().status.success() {
        skip!("this user cannot make a PID namespace");
    }
    let rig = Rig::new(3);
    let [member] = rig.join([rig.client(0)]);
    // There, pid 1 is the command itself, and the member has none.
    let nvml = Nvml::new(&rig.domain, &[device("card", 0), computes(member.pid), computes(1)]);
    let listed = silent(nvml.xsched("ps --outsiders").through(unshare).run());
    assert!(
        listed.lines().count() == 1 && listed.ends_with(", 1 process that cannot be named\n"),
        "{listed}"
    );
    member.leave();
}

#[test]
fn a_broken_nvml_costs_only_the_list_of_outsiders() {
    not_on_gpu!();
    let rig = Rig::new(3);
    let [member] = rig.join([rig.client(0)]);
    let nvml = Nvml::new(&rig.domain, &[]);
    for (fault, warning) in [("refuse", ""), ("hang", "does not answer"), ("crash", "has crashed")] {
        nvml.answers(&[fault.into()]);
        let outcome = nvml.xsched("ps --json").run();
        let rows: Value = serde_json::from_str(&outcome.assert_success().stdout).expect("JSON");
        assert!(has(&rows[0], &json!({"pid": member.pid, "outsiders": null})), "{outcome}");
        assert!(
            outcome.stderr.contains(warning) && outcome.stderr.is_empty() == warning.is_empty(),
            "{outcome}"
        );
    }
    nvml.answers(&["refuse".into()]);
    let outcome = nvml.xsched("ps --outsiders").run();
    assert!(outcome.status.code() == Some(1) && outcome.stderr.contains("driver is not loaded"), "{outcome}");
    member.leave();
}

#[test]
fn without_nvml_only_the_question_for_outsiders_fails() {
    not_on_gpu!();
    let domain = Domain::new();
    // The loader stops at a file of that name that is no library, so this holds on a machine that has NVML too.
    fs::write(domain.scratch().join("libnvidia-ml.so.1"), "").expect("the scratch folder is writable");
    let run = |words: &[&str]| xsched(&domain).env("LD_LIBRARY_PATH", domain.scratch()).args(words).run();
    assert_eq!(silent(run(&["ps"])).lines().count(), 1);
    let outcome = run(&["ps", "--outsiders"]);
    assert!(outcome.status.code() == Some(1) && outcome.stderr.contains("libnvidia-ml.so.1"), "{outcome}");
    refused(&domain, "ps --outsiders --queues", 2, "cannot be used with");
}

#[test]
fn top_follows_the_outsiders_and_outlives_a_hang() {
    not_on_gpu!();
    let rig = Rig::new(3);
    let outsider = outsider(&rig);
    let nvml = Nvml::new(&rig.domain, &[device("card", 0), computes(outsider.pid)]);
    let mut program = command(&rig.domain);
    program.envs(nvml.variables());
    let mut top = start(program);
    top.expect(&["0 processes, 1 outside"]);
    top.expect(&["outside, on ", &format!(" {} ", outsider.pid), "300MiB", "cuda-client"]);

    nvml.answers(&["hang".into()]);
    top.expect(&["NVML does not answer"]);
    let [member] = rig.join([rig.client(0)]);
    top.expect(&[&format!(" {} ", member.pid), "idle"]);
    top.press("q");
    assert!(top.wait().success());
    member.leave();
}
