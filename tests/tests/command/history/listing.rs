//! What the command makes of files.

use std::fs;
use std::time::{SystemTime, UNIX_EPOCH};

use sched_core::history::{generation, lines};
use sched_core::model::time::{MICROSECOND, MILLISECOND, SECOND};
use sched_core::model::{DeviceId, End, Job, JobId, Obstacle, Record};
use serde_json::json;
use xsched_tests::{Domain, Program};

use super::{column, file, history, rows};

/// Every later release must read this file as it is. Its users have no names on any machine, but for root.
const GOLDEN: &str = include_str!("version-1.jsonl");

fn with(text: impl AsRef<[u8]>) -> Domain {
    let domain = Domain::new();
    fs::write(file(&domain), text).unwrap();
    domain
}

/// A job of one process, which ended so many seconds ago.
fn record(number: u64, name: &str, ago: u64) -> Record {
    let last_seen = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_nanos() as u64 - ago * SECOND;
    let (job, began) = (Job { id: JobId(number), name: name.into(), user: 0 }, last_seen - SECOND);
    Record { unit: number, job, job_began: began, began, last_seen, end: End::Exited, ..Record::default() }
}

#[test]
fn a_file_of_version_1_is_read() {
    let domain = with(GOLDEN);
    let other = |reason, seconds| json!({"reason": reason, "job": null, "job_id": null, "user": null, "seconds": seconds});
    let held_by = json!([
        {"reason": "job", "job": "serve.py", "job_id": "j00000000000b", "user": "root", "seconds": 125.0},
        other("cap", 5.0), other("pause", 3.0), other("others", 2.0), other("priority", 1.0)]);
    let peak = |device: u64, bytes: u64| json!({"device": format!("{device:016x}"), "bytes": bytes});
    let wanted = json!([
        {"job": "serve.py", "job_id": "j00000000000b", "user": "root", "uid": 0,
            "start": "2024-03-14T19:00:01.000+01:00", "end": "2024-03-14T20:00:00.000+01:00", "outcome": "killed",
            "devices": 1, "device_seconds": 125.0, "held_seconds": 0.0, "held_by": [], "memory_peak_bytes": null, "memory_peaks": []},
        {"job": "train.py", "job_id": "j00000000000a", "user": "54001", "uid": 54001,
            "start": "2024-03-14T19:00:00.000+01:00", "end": "2024-03-14T21:00:00.000+01:00", "outcome": "exited",
            "devices": 2, "device_seconds": 7000.00025, "held_seconds": 136.0, "held_by": held_by, "memory_peak_bytes": null, "memory_peaks": []},
        {"job": "größe \"2\"\\\n", "job_id": "j00000000000a", "user": "54001", "uid": 54001,
            "start": "2024-03-15T19:00:00.000+01:00", "end": "2024-03-15T20:00:00.000+01:00", "outcome": "unknown",
            "devices": 1, "device_seconds": 1.5, "held_seconds": 0.0, "held_by": [], "memory_peak_bytes": null, "memory_peaks": []},
        {"job": "tune.py", "job_id": "j00000000000d", "user": "54002", "uid": 54002,
            "start": "2024-03-16T19:00:00.000+01:00", "end": "2024-03-16T19:02:00.000+01:00", "outcome": "killed",
            "devices": 3, "device_seconds": 2.0, "held_seconds": 0.0, "held_by": [], "memory_peak_bytes": 15_u64 << 29,
            "memory_peaks": [peak(0xd0, 15 << 29), peak(0xd1, 1 << 29), peak(0xd2, 1 << 29)]}]);
    assert_eq!(json!(rows(&history(&domain).env("TZ", "CET-1"))), wanted);

    let table = history(&domain).run();
    assert_eq!(table.assert_success().stderr, "");
    assert_eq!(
        table.stdout,
        r#"USER   JOB           ID             START                END                  OUTCOME  DEVICE   HELD          PEAK  HELD BY
root   serve.py      j00000000000b  2024-03-14 18:00:01  2024-03-14 19:00:00  killed    2m05s      0             -  -
54001  train.py      j00000000000a  2024-03-14 18:00:00  2024-03-14 20:00:00  exited    1h56m  2m16s             -  serve.py (root) 2m05s, cap 5.0s, pause 3.0s
54001  größe "2"\\n  j00000000000a  2024-03-15 18:00:00  2024-03-15 19:00:00  unknown    1.5s      0             -  -
54002  tune.py       j00000000000d  2024-03-16 18:00:00  2024-03-16 18:02:00  killed     2.0s      0  7.5G, 512M×2  -
"#
    );
    let csv = history(&domain).arg("--csv").run().stdout;
    let peaks = "00000000000000d0=8053063680 00000000000000d1=536870912 00000000000000d2=536870912";
    assert!(csv.contains("\"held_by\",\"memory_peak_bytes\",\"memory_peaks\"\n"), "{csv}");
    assert!(csv.ends_with(&format!(",8053063680,\"{peaks}\"\n")), "{csv}");
}

#[test]
fn the_library_still_writes_version_1() {
    let serve = Job { id: JobId(0xb), name: "serve.py".into(), user: 0 };
    let waits =
        [(Obstacle::Job(serve), 65), (Obstacle::Pause, 3), (Obstacle::OtherJobs, 2), (Obstacle::Priority, 1)];
    let job_began = 1_710_439_200_000 * MILLISECOND;
    let record = Record {
        memory_peak: 0,
        unit: 0xa1,
        job: Job { id: JobId(0xa), name: "train.py".into(), user: 54001 },
        job_began,
        began: job_began + 2 * SECOND,
        last_seen: job_began + 7200 * SECOND,
        end: End::Exited,
        device: DeviceId(0xd0),
        device_time: 4_000_000_250 * MICROSECOND,
        held_time: 71 * SECOND,
        waits: waits.map(|(obstacle, seconds)| (obstacle, seconds * SECOND)).into(),
    };
    assert_eq!(lines(&[record]), GOLDEN.split_inclusive('\n').nth(3).unwrap());

    let began = 1_710_612_000_000 * MILLISECOND;
    let with_memory = Record {
        memory_peak: 3 << 30,
        unit: 0xd1,
        job: Job { id: JobId(0xd), name: "tune.py".into(), user: 54002 },
        job_began: began,
        began,
        last_seen: began + 60 * SECOND,
        end: End::Exited,
        device: DeviceId(0xd0),
        device_time: SECOND,
        ..Record::default()
    };
    assert_eq!(lines(&[with_memory]), GOLDEN.split_inclusive('\n').nth(5).unwrap());
}

#[test]
fn jobs_are_chosen_by_user_and_time_and_added_up() {
    let domain = with(GOLDEN);
    let ends = |words: &[&str]| column(&history(&domain).args(words), "outcome").join(" ");
    assert_eq!(ends(&["--user", "root"]), "killed");
    assert_eq!(ends(&["--user", "54001"]), "exited unknown");
    assert_eq!(ends(&["--since", "2024-03-14 20:00"]), "exited unknown killed");
    assert_eq!(ends(&["--since", "2024-03-15", "--user", "0"]), "");

    let by_user = history(&domain).args(["--by", "user"]);
    let wanted = json!([
        {"user": "54001", "uid": 54001, "jobs": 2, "device_seconds": 7001.50025, "held_seconds": 136.0},
        {"user": "root", "uid": 0, "jobs": 1, "device_seconds": 125.0, "held_seconds": 0.0},
        {"user": "54002", "uid": 54002, "jobs": 1, "device_seconds": 2.0, "held_seconds": 0.0}]);
    assert_eq!(json!(rows(&by_user)), wanted);
    assert_eq!(
        by_user.run().stdout,
        "USER   JOBS  DEVICE   HELD\n54001     2   1h56m  2m16s\nroot      1   2m05s      0\n54002     1    2.0s      0\n"
    );
    assert_eq!(by_user.arg("--csv").run().stdout.lines().nth(2), Some(r#""root",0,1,125,0"#));

    let recent = with(lines(&[record(1, "older", 13 * 3600), record(2, "newer", 11 * 3600)]));
    assert_eq!(column(&history(&recent).args(["--since", "12h"]), "job"), ["newer"]);
}

#[test]
fn a_unit_counts_once_in_whatever_files_and_order_its_lines_come() {
    let last = Record { device_time: 3 * SECOND, ..record(1, "twice", 0) };
    let checkpoint = Record { end: End::NotYet, device_time: SECOND, ..last.clone() };
    let same_number = Record { unit: 1, ..record(2, "another", 5) };
    let domain = with(lines(&[last.clone(), checkpoint.clone()]));
    fs::write(generation(&file(&domain), 7), lines(&[same_number, checkpoint, last])).unwrap();
    let seconds: Vec<_> = rows(&history(&domain)).iter().map(|row| row["device_seconds"].clone()).collect();
    assert_eq!(seconds, [0.0, 3.0]);
}

#[test]
fn a_job_with_only_a_checkpoint_shows_once_it_has_missed_two_more() {
    let checkpoint = |number, name, ago| Record { end: End::NotYet, ..record(number, name, ago) };
    let domain = with(lines(&[checkpoint(1, "may live", 1300), checkpoint(2, "lost", 1600)]));
    assert_eq!(column(&history(&domain), "job"), ["lost"]);
}

#[test]
fn a_line_that_cannot_be_read_is_counted_and_costs_no_other() {
    let [a, b, c, d] = [(1, "a"), (2, "b"), (3, r#"{"v":1,"#), (4, "d")]
        .map(|(number, name)| lines(&[record(number, name, 10 - number)]));
    let with_new_words = a.replace(r#""end":"exited""#, r#""memory":{"most":[1]},"end":"swapped""#);
    let later = d.replace(r#""v":1"#, r#""v":2"#) + "{\"v\":3,\"unit\":[]}\n";
    let parts = [&with_new_words, &d[..50], &b, "\n\r\n\0\0\0", &c, &later, &d[..d.len() - 2]].concat();
    let domain = with([b"\xff\xfe\n", parts.as_bytes()].concat());
    assert_eq!(column(&history(&domain), "job"), ["a", "b", r#"{"v":1,"#]);
    let (said, path) = (history(&domain).run().stderr, file(&domain).display().to_string());
    assert_eq!(
        said.replace(&path, "FILE"),
        "xsched: left out 4 lines of FILE: torn or damaged\n\
         xsched: left out 2 lines of FILE: from a later release of xsched\n"
    );
}

#[test]
fn names_stay_text() {
    let cases = [
        ("=HYPERLINK(\"x\")", r#""'=HYPERLINK(""x"")""#),
        ("+1", r#""'+1""#),
        (" -1", r#""' -1""#),
        ("@a", r#""'@a""#),
        ("007", r#""'007""#),
        ("a,b;=c", r#""a,b;=c""#),
        ("\t=1\r\n=2\x1b[2J\u{9b}", r#""\t=1\r\n=2\x1b[2J\u{9b}""#),
    ];
    let held_by =
        |name: &str| vec![(Obstacle::Job(Job { id: JobId(99), name: name.into(), user: 0 }), SECOND)];
    let records: Vec<_> = (1..)
        .zip(cases)
        .map(|(n, (name, _))| Record { waits: held_by(name), ..record(n, name, 10 - n) })
        .collect();
    let domain = with(lines(&records));
    assert_eq!(column(&history(&domain), "job"), cases.map(|(name, _)| name));
    let [table, csv] = [history(&domain), history(&domain).arg("--csv")].map(|command| command.run().stdout);
    for text in [&table, &csv, &lines(&records)] {
        assert!(!text.contains(|c: char| c.is_control() && c != '\n'), "{text:?}");
    }
    assert_eq!([table.lines().count(), csv.lines().count()], [cases.len() + 1; 2]);
    for (line, (_, cell)) in csv.lines().skip(1).zip(cases) {
        let last = format!(",{} (root) 1.0s\",\"\",\"\"", &cell[..cell.len() - 1]);
        assert!(line.starts_with(&format!("{cell},\"j0")) && line.ends_with(&last), "{line}");
    }
}

#[test]
fn no_history_yet_is_an_empty_one_and_bad_input_is_named() {
    let domain = Domain::new();
    assert_eq!(history(&domain).arg("--json").run().assert_success().stdout, "[]\n");
    let fifo = domain.scratch().join("fifo");
    Program::new("mkfifo").arg(&fifo).run().assert_success();
    let homeless = history(&domain).env("XSCHED_HISTORY", "").env("HOME", "").env("XDG_STATE_HOME", "");
    for (command, words) in [
        (history(&domain).args(["--since", "soon"]), "give a span such as 12h"),
        (history(&domain).args(["--user", "no-such-user"]), r#"there is no user "no-such-user""#),
        (history(&domain).args(["--by", "moon"]), "possible values: user"),
        (history(&domain).env("XSCHED_HISTORY", "Off"), "XSCHED_HISTORY is off"),
        (history(&domain).env("XSCHED_HISTORY", "on"), "give the path of a file, or off"),
        (history(&domain).env("XSCHED_HISTORY", &fifo), "fifo: it is not a regular file"),
        (homeless, "neither XSCHED_HISTORY nor HOME is set"),
    ] {
        let outcome = command.run();
        assert!(!outcome.status.success() && outcome.stderr.contains(words), "{outcome}");
    }
}
