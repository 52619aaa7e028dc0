//! A process that has several rows on one device, and a name.

use std::collections::HashSet;
use std::fs;

use serde_json::json;
use xsched_tests::opencl::{LINK_TO_LOADER, on_device, start_echo};
use xsched_tests::{Domain, compile_c, gpu_turn};

use crate::ask::{ask, rows};
use crate::scraping::Server;

#[test]
fn each_group_of_queues_has_a_row_and_series_of_its_own() {
    let (_turn, domain) = (gpu_turn(), Domain::new());
    fs::write(domain.scratch().join("client.h"), include_str!("../../c/client.h")).expect("it is writable");
    let flags = [LINK_TO_LOADER, "-ldl", "-idirafter", "/usr/local/cuda/include"];
    let path = compile_c(domain.scratch(), "hinted", include_str!("queue_groups.c"), &flags);
    let program = start_echo(&on_device(domain.program(path)).env("XSCHED_NAME", "a \"name\""));
    domain.wait_for_units("there are three", |units| units.len() == 3);

    let listed: Vec<_> =
        rows(&domain, "ps --json").iter().map(|row| json!([row["priority"], row["queue_group"]])).collect();
    assert_eq!(listed, [json!([6, 2]), json!([5, 1]), json!([0, null])]);
    let all = rows(&domain, "ps --json");
    let held = Vec::from_iter(all.iter().map(|row| &row["memory_bytes"]));
    assert_eq!(held, [&json!(0), &json!(0), &all[0]["job_memory_bytes"]]);
    assert_eq!(rows(&domain, "ps --memory --json")[0]["processes"], 1);
    assert!(ask(&domain, "ps").contains("DEVICE  QGROUP  PRI"));

    let page = Server::start(&domain).metrics();
    let series: Vec<_> =
        page.lines().filter(|line| !line.starts_with('#')).filter_map(|line| line.rsplit_once(' ')).collect();
    assert_eq!(series.iter().map(|(series, _)| series).collect::<HashSet<_>>().len(), series.len(), "{page}");
    let priorities = series.iter().filter(|(series, _)| series.starts_with("xsched_priority{"));
    let seen = priorities.map(|(series, value)| {
        (series.contains("queue_group"), series.contains(r#"workload="a \"name\"""#), *value)
    });
    assert!(seen.eq([(true, true, "6"), (true, true, "5"), (false, true, "0")]), "{page}");
    domain.assert_scheduled(program.finish().assert_clean().pid);
}
