//! What programs on PoCL leave in the history.

use std::collections::HashMap;
use std::fs::{self, File, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::path::Path;

use sched_core::history::{FILE_SIZE, generation};
use serde_json::Value;
use xsched_tests::opencl::{self, C, Client, on_pocl, start_echo};
use xsched_tests::{Domain, Program, artifact, compile_c, is_root, library, skip, wait_until};

use super::{column, file, history, rows};
use crate::xsched;

fn recorded(domain: &Domain, program: Program, name: &str) -> Program {
    on_pocl(program).env("XSCHED_HISTORY", file(domain)).env("XSCHED_NAME", name)
}

fn client(domain: &Domain, name: &str) -> Program {
    recorded(domain, opencl::client(domain), name)
}

fn echo(domain: &Domain, name: &str) -> Program {
    recorded(domain, C::Echo.linked(domain), name)
}

#[track_caller]
fn run(domain: &Domain, program: &Program) {
    domain.assert_scheduled(program.run().assert_clean().pid);
}

/// The lines of the newest file.
fn stored(domain: &Domain) -> Vec<Value> {
    let text = fs::read_to_string(file(domain)).unwrap_or_default();
    text.lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
}

fn has_line(domain: &Domain, name: &str, end: &str) -> bool {
    stored(domain).iter().any(|line| line["name"] == name && line["end"] == end)
}

#[track_caller]
fn only_row(domain: &Domain) -> Value {
    let [row] = rows(&history(domain)).try_into().unwrap();
    row
}

fn seconds(value: &Value) -> f64 {
    value.as_f64().unwrap()
}

fn mode(path: &Path) -> u32 {
    fs::metadata(path).unwrap().mode() & 0o777
}

#[test]
fn a_job_is_listed_once_it_has_exited() {
    let domain = Domain::new();
    let client = Client::busy(&client(&domain, "train"));
    let live = rows(&xsched(&domain).arg("ps"));
    assert!(rows(&history(&domain)).is_empty());
    client.finish(&domain);
    assert!(has_line(&domain, "train", "exited") && stored(&domain).len() == 1);

    let row = only_row(&domain);
    assert_eq!([&row["job"], &row["outcome"]], ["train", "exited"]);
    assert_eq!(row["uid"], fs::metadata(domain.scratch()).unwrap().uid());
    assert!(row["start"].as_str() < row["end"].as_str(), "{row}");
    assert!(seconds(&row["device_seconds"]) + 1e-5 >= seconds(&live[0]["device_seconds"]), "{row} {live:?}");
    assert_eq!(column(&history(&domain).args(["--since", "1h"]), "job"), ["train"]);
}

#[test]
fn a_job_that_is_killed_alone_is_listed_and_then_outlives_the_table() {
    let domain = Domain::new();
    let mut client = Client::busy(&client(&domain, "victim"));
    let is_counted = || seconds(&rows(&xsched(&domain).arg("ps"))[0]["device_seconds"]) > 0.2;
    wait_until("it has had the device", || client.ask("round") == "ok" && is_counted());
    client.into_child().kill();
    let row = only_row(&domain);
    assert!(row["outcome"] == "killed" && seconds(&row["device_seconds"]) > 0.0, "{row}");
    assert_eq!(only_row(&domain), row);
    fs::remove_dir_all(domain.path()).unwrap();
    assert_eq!((only_row(&domain), stored(&domain).len()), (row, 1));
}

#[test]
fn a_survivor_records_the_killed_of_its_own_history_only() {
    let domain = Domain::new();
    let elsewhere = domain.scratch().join("elsewhere");
    let survivor = Client::idle(&client(&domain, "survivor"));
    Client::idle(&client(&domain, "stranger").env("XSCHED_HISTORY", &elsewhere)).into_child().kill();
    // The folder stands for the same history.
    Client::idle(&client(&domain, "victim").env("XSCHED_HISTORY", domain.scratch())).into_child().kill();
    wait_until("the survivor has written", || has_line(&domain, "victim", "killed"));
    survivor.finish(&domain);
    assert!(!elsewhere.exists());
    assert_eq!(column(&history(&domain), "job"), ["victim", "survivor"]);
    assert_eq!(column(&history(&domain).env("XSCHED_HISTORY", &elsewhere), "job"), ["stranger"]);
}

#[test]
fn exit_and_underscore_exit_reach_the_file_from_a_shared_table_and_a_private_one() {
    for (scheduler, ending) in [("GLB", "_exit(0)"), ("LCL", "_exit(0)"), ("LCL", "exit(0)")] {
        let domain = Domain::new();
        let source = format!(
            "#include \"client.h\"\n#include <unistd.h>\nint main(void) {{ open_device(); round_trip(new_queue(0)); {ending}; }}"
        );
        // It brings the header.
        C::Echo.linked(&domain);
        let path = compile_c(domain.scratch(), "ending", &source, &[opencl::LINK_TO_LOADER]);
        run(&domain, &recorded(&domain, domain.program(path), "worker").env("XSCHED_SCHEDULER", scheduler));
        assert!(has_line(&domain, "worker", "exited"), "{scheduler} {ending}");
        assert_eq!(only_row(&domain)["outcome"], "exited");
    }
}

#[test]
fn a_process_with_a_private_table_leaves_a_checkpoint_that_does_not_show_yet() {
    let domain = Domain::new();
    let client = Client::idle(&client(&domain, "local").env("XSCHED_SCHEDULER", "LCL"));
    wait_until("it has written", || has_line(&domain, "local", "not yet"));
    assert!(rows(&history(&domain)).is_empty());
    client.finish(&domain);
    assert_eq!(only_row(&domain)["outcome"], "exited");
}

#[test]
fn the_processes_of_a_run_are_one_row_with_no_secret() {
    let domain = Domain::new();
    let script = r#"w() { "$0" "$@" </dev/null >/dev/null; }
        w in-order check; w in-order check & w in-order check; wait; echo between; read go; w in-order check"#;
    let launcher = xsched(&domain).args(["run", "--name", "pipeline", "--", "sh", "-c", script]);
    let launcher = launcher.arg(artifact("opencl-client", "opencl-client")).arg("--token=hunter2");
    let launcher = on_pocl(launcher).env("XSCHED_HISTORY", file(&domain)).env("API_KEY", "hunter2");
    let mut child = launcher.env("XSCHED_REPORT", domain.report_file()).spawn();
    child.expect("between");
    assert_eq!((stored(&domain).is_empty(), rows(&history(&domain)).len()), (false, 0));
    child.send("go");
    child.finish().assert_clean();
    assert_eq!(domain.reports().iter().filter(|report| report.commands > 0).count(), 4);

    let micros =
        stored(&domain).into_iter().map(|line| (line["unit"].to_string(), seconds(&line["device_us"])));
    let micros: HashMap<_, _> = micros.collect();
    let row = only_row(&domain);
    assert_eq!((micros.len(), &row["job"]), (4, &"pipeline".into()));
    assert_eq!(seconds(&row["device_seconds"]), micros.values().sum::<f64>() / 1e6);
    let text = fs::read_to_string(file(&domain)).unwrap();
    assert!(!text.contains("hunter2") && !text.contains("in-order"), "{text}");
}

#[test]
fn a_held_job_names_who_held_it() {
    let domain = Domain::new();
    let mut low = Client::idle(&client(&domain, "low"));
    let mut high = Client::busy(&client(&domain, "high").priority(10));
    low.request("in-order");
    domain.wait_for(low.pid(), "held with work", |unit| unit.held && unit.busy);
    high.request("round").request("round");
    high.finish(&domain);
    low.request("check");
    let report = low.finish(&domain);

    let [high, low] = rows(&history(&domain)).try_into().unwrap();
    let first = &low["held_by"][0];
    assert_eq!(
        [&first["job"], &first["job_id"], &first["user"]],
        [&high["job"], &high["job_id"], &high["user"]]
    );
    assert!(seconds(&first["seconds"]) > 0.0 && seconds(&low["held_seconds"]) > 0.0, "{low}");
    assert!((seconds(&low["held_seconds"]) - report.held_seconds).abs() < 1e-3, "{low} {report:?}");
}

#[test]
fn a_torn_line_is_ended_and_a_full_file_is_moved_aside() {
    let domain = Domain::new();
    run(&domain, &echo(&domain, "torn"));
    let resize = |size| File::options().write(true).open(file(&domain)).unwrap().set_len(size).unwrap();
    resize(40);
    run(&domain, &echo(&domain, "second"));
    assert!(has_line(&domain, "second", "exited"));
    resize(FILE_SIZE);
    run(&domain, &echo(&domain, "third"));
    assert_eq!(
        (stored(&domain).len(), fs::metadata(generation(&file(&domain), 1)).unwrap().len()),
        (1, FILE_SIZE)
    );
    assert_eq!(column(&history(&domain), "job"), ["second", "third"]);
}

#[test]
fn a_history_that_cannot_be_written_costs_one_warning() {
    let domain = Domain::new();
    let (program, fifo) = (echo(&domain, "job"), domain.scratch().join("fifo"));
    Program::new("mkfifo").arg(&fifo).run().assert_success();
    // The table and PoCL's cache are made with no limit.
    run(&domain, &program);
    File::options().write(true).open(file(&domain)).unwrap().set_len(1 << 20).unwrap();
    for (program, why) in [
        (program.clone().through(["prlimit", "--fsize=1048576"]), "File too large"),
        (program.clone().through(["prlimit", "--fsize=1048600"]), "limit on file size"),
        (program.clone().env("XSCHED_HISTORY", &fifo), "not a regular file"),
        (program.clone().env("XSCHED_HISTORY", domain.scratch().join("no/folder")), "No such file"),
    ] {
        let outcome = program.run();
        domain.assert_scheduled(outcome.assert_success().assert_one_warning(&["history", why]).pid);
    }
    assert_eq!(rows(&history(&domain)).len(), 3);
}

#[test]
fn on_a_full_disk_the_latest_records_wait_in_the_table() {
    if !is_root() || !Program::new("unshare").args(["--mount", "true"]).run().status.success() {
        skip!("needs root and mount namespaces");
    }
    let domain = Domain::new();
    let disk = domain.scratch().join("disk");
    fs::create_dir(&disk).unwrap();
    let script = r#"mount -t tmpfs -o size=4k test "$XSCHED_HISTORY" && echo >"$XSCHED_HISTORY/filler" &&
        for job in $(seq 34); do XSCHED_NAME=$job "$0" || exit; done"#;
    let jobs =
        echo(&domain, "").env("XSCHED_HISTORY", &disk).through(["unshare", "--mount", "sh", "-c", script]);
    let outcome = jobs.timeout(4 * xsched_tests::TIMEOUT).run();
    let warnings = outcome.assert_success().warnings();
    assert!(warnings.len() == 34 && warnings.iter().all(|it| it.contains("No space left")), "{outcome}");
    assert_eq!(domain.reports().iter().filter(|report| report.commands > 0).count(), 34);
    let latest: Vec<_> = (3..=34).map(|job| job.to_string()).collect();
    assert_eq!(column(&history(&domain).env("XSCHED_HISTORY", &disk), "job"), latest);
}

#[test]
fn a_file_system_that_hangs_stops_neither_the_scheduling_nor_the_exit() {
    const HANGS: &str = r#"
        #include <string.h>
        #include <sys/syscall.h>
        #include <unistd.h>
        ssize_t write(int file, const void *bytes, size_t count) {
            while (count > 5 && !memcmp(bytes, "{\"v\":", 5))
                pause();
            return syscall(SYS_write, file, bytes, count);
        }"#;
    let domain = Domain::new();
    let hangs = compile_c(domain.scratch(), "hangs.so", HANGS, &[]);
    let mut stuck = Client::idle(&client(&domain, "stuck").preloads([library(), hangs]));
    Client::idle(&client(&domain, "victim")).into_child().kill();
    wait_until("it has begun to append", || file(&domain).exists());
    // Only its agent answers a request.
    xsched(&domain).args(["set", &stuck.pid().to_string(), "-p", "3"]).run().assert_success();
    stuck.request("in-order").request("check");
    stuck.finish(&domain);
    assert!(stored(&domain).is_empty());
    assert_eq!(column(&history(&domain), "job"), ["victim", "stuck"]);
}

#[test]
fn the_default_history_is_private_and_a_missing_home_is_no_matter() {
    let domain = Domain::new();
    let [home, state] = ["home", "state/deep"].map(|name| domain.scratch().join(name));
    let at_home = |program: Program| {
        let program = program.env("POCL_CACHE_DIR", domain.scratch().join("cache"));
        program.env("XSCHED_HISTORY", "").env("HOME", &home).env("XDG_STATE_HOME", "")
    };
    run(&domain, &at_home(echo(&domain, "homeless")));
    assert!(!home.exists());
    fs::create_dir(&home).unwrap();
    run(&domain, &at_home(echo(&domain, "off")).env("XSCHED_HISTORY", "off"));
    assert_eq!(fs::read_dir(&home).unwrap().count(), 0);
    run(&domain, &at_home(echo(&domain, "at home")));
    let folder = home.join(".local/state/xsched");
    assert_eq!([mode(&folder), mode(&folder.join("history.jsonl"))], [0o700, 0o600]);
    assert_eq!(column(&at_home(history(&domain)), "job"), ["homeless", "at home"]);

    run(&domain, &at_home(echo(&domain, "state")).env("XDG_STATE_HOME", &state));
    assert_eq!(column(&history(&domain).env("XSCHED_HISTORY", state.join("xsched")), "job"), ["state"]);
}

#[test]
fn root_makes_nothing_in_another_users_home() {
    if !is_root() {
        skip!("needs root, to act as another user");
    }
    let domain = Domain::new();
    let home = domain.scratch().join("home");
    fs::create_dir(&home).and_then(|()| chown(&home, Some(54_001), None)).unwrap();
    let program = echo(&domain, "sudo").env("POCL_CACHE_DIR", domain.scratch().join("cache"));
    run(&domain, &program.env("XSCHED_HISTORY", "").env("HOME", &home).env("XDG_STATE_HOME", ""));
    assert!(!home.join(".local").exists());
}

#[test]
fn two_users_share_the_history_of_the_rules() {
    const GROUP: u32 = 54_000;
    if !is_root() {
        skip!("needs root, to act as other users");
    }
    let domain = Domain::new();
    let [folder, rules, copy] =
        ["shared", "rules.toml", "libxsched.so"].map(|name| domain.scratch().join(name));
    fs::set_permissions(domain.scratch(), Permissions::from_mode(0o777)).unwrap();
    for path in [&folder, &domain.path()] {
        fs::create_dir(path).and_then(|()| chown(path, None, Some(GROUP))).unwrap();
        fs::set_permissions(path, Permissions::from_mode(0o2770)).unwrap();
    }
    fs::write(&rules, format!("history = {folder:?}\n")).and_then(|()| fs::copy(library(), &copy)).unwrap();
    let by_rules = |program: Program| program.env("XSCHED_HISTORY", "").env("XSCHED_CONFIG", &rules);
    let of = |user: u32, name: &str| {
        let own = |name: &str| domain.scratch().join(format!("{name}-{user}"));
        let ids = [format!("--reuid={user}"), format!("--regid={user}"), format!("--groups={GROUP}")];
        let program = by_rules(echo(&domain, name)).preloads([&copy]).env("POCL_CACHE_DIR", own("cache"));
        let program = program.env("XSCHED_REPORT", own("report")).through(ids).through(["setpriv"]);
        let child = start_echo(&program.through(["sh", "-c", r#"umask 077 && exec "$0" "$@""#]));
        domain.wait_for(child.pid(), "a member", |_| true);
        child
    };
    of(54_001, "first").finish().assert_clean();
    of(54_001, "killed").kill();
    of(54_002, "second").finish().assert_clean();

    assert_eq!(mode(&folder.join("history.jsonl")), 0o660);
    fs::remove_dir_all(domain.path()).unwrap();
    let listing = by_rules(history(&domain));
    assert_eq!(column(&listing, "job"), ["first", "killed", "second"]);
    assert_eq!(column(&listing, "user"), ["54001", "54001", "54002"]);
}
