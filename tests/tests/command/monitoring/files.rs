//! What the two files name, and how users get them.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use xsched_tests::{Domain, Program, find_program, skip};

use super::replay::{Scene, assert_results};
use crate::ask::{ask, refused};
use crate::client::{BURSTS, STEADY, leave_all};
use crate::rig::{Rig, URGENT};
use crate::scraping::Server;

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_ascii_alphanumeric() && !"_:".contains(c)).filter(|word| !word.is_empty())
}

/// Each text that lies between `open` and the next `close`.
fn between<'a>(text: &'a str, open: &'a str, close: &'a str) -> impl Iterator<Item = &'a str> {
    text.split(open).skip(1).map(move |rest| rest.split(close).next().unwrap())
}

/// Those of a series or a selector.
fn label_names(labels: &str) -> impl Iterator<Item = &str> {
    labels.split('"').step_by(2).flat_map(words)
}

/// Every metric in `text` is served, with the labels that select it, and some metric has each of the other labels.
#[track_caller]
fn assert_served(text: &str, scene: &Scene) {
    let labels_of = |name: &str| -> BTreeSet<_> {
        let all = scene.0.keys().filter_map(|series| series.split_once('{'));
        all.filter(|(metric, _)| name.is_empty() || *metric == name)
            .flat_map(|(_, it)| label_names(it))
            .collect()
    };
    let metrics: Vec<_> = words(text).filter(|word| word.starts_with("xsched_")).collect();
    assert!(!metrics.is_empty(), "{text}");
    for metric in metrics {
        let (served, open) = (labels_of(metric), format!("{metric}{{"));
        let mut selectors = between(text, &open, "}").flat_map(label_names);
        assert!(!served.is_empty() && selectors.all(|label| served.contains(label)), "{metric} in {text}");
    }
    let lists = [" by (", " on ("].into_iter().flat_map(|open| between(text, open, ")"));
    let shown = between(text, "{{", "}}").map(|name| name.trim().trim_start_matches("$labels."));
    // The chart's PodMonitor adds `node`.
    for label in lists.chain(shown).flat_map(words).filter(|label| *label != "node") {
        assert!(labels_of("").contains(label), "{label} in {text}");
    }
}

#[test]
fn all_that_they_name_is_served_and_every_query_finds_something() {
    needs_promtool!();
    let rig = Rig::new(3);
    let server = Server::start(&rig.domain);
    let urgent = rig.client(URGENT).env("XSCHED_LATENCY", "100us").env("XSCHED_MEMORY", "1G");
    let [mut urgent, mut lower] = rig.join([urgent, rig.client(0).env("XSCHED_SWAP", "1")]);
    urgent.start(BURSTS);
    lower.start(STEADY);
    let scene = Scene::of(&server, &["xsched_step_p99_seconds", "cause=\"job\""]);
    leave_all([urgent, lower]);

    assert_served(&ask(&rig.domain, "serve --print alerts"), &scene);
    let dashboard: Value = serde_json::from_str(&ask(&rig.domain, "serve --print Dashboard")).unwrap();
    let list = |value: &Value| value.as_array().unwrap().clone();
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let (mut queries, mut variables) = (Vec::new(), Vec::new());
    for variable in list(&dashboard["templating"]["list"]).iter().filter(|it| it["type"] == "query") {
        let query = text(&variable["query"]);
        let (series, label) =
            between(&query, "label_values(", ")").next().unwrap().rsplit_once(", ").unwrap();
        queries.push((format!("count by ({label}) ({series})"), format!("{{{{{label}}}}}")));
        variables.push((format!("${}", text(&variable["name"])), text(&variable["allValue"])));
    }
    for target in list(&dashboard["panels"]).iter().flat_map(|panel| list(&panel["targets"])) {
        queries.push((text(&target["expr"]), text(&target["legendFormat"])));
    }
    variables.push(("$__rate_interval".into(), "4m".into()));
    let checks = queries.iter().map(|(query, legend)| {
        assert_served(&format!("{query} {legend}"), &scene);
        let kept = between(query, " by (", ")").flat_map(words).collect::<Vec<_>>();
        assert!(between(legend, "{{", "}}").all(|label| kept.contains(&label)), "{legend} of {query}");
        let query = variables.iter().fold(query.clone(), |query, (name, value)| query.replace(name, value));
        (format!("count({query}) > bool 0"), json!([{"labels": "{}", "value": 1}]))
    });
    assert_results(&[(&scene, 5)], checks);
}

#[test]
fn the_chart_has_the_files_that_the_command_prints() {
    if find_program("helm").is_none() {
        skip!("helm is not installed");
    }
    let domain = Domain::new();
    refused(&domain, "serve --print rules", 2, "alerts, dashboard");
    let render = |values: &str| {
        let chart = concat!(env!("CARGO_MANIFEST_DIR"), "/../deploy/chart");
        let values = format!("image.repository=xsched,monitoring.labels.release=ours{values}");
        let helm =
            Program::new("helm").args(["template", chart, "--kube-version", "1.36.0", "--set", &values]);
        helm.run().assert_success().stdout.clone()
    };
    for (name, kind, indent, label) in [
        ("alerts", "kind: PrometheusRule", "  ", r#""release":"ours""#),
        ("dashboard", "xsched.json: |", "    ", r#""grafana_dashboard":"1","release":"ours""#),
    ] {
        assert!(!render("").contains(kind));
        let made = render(&format!(",monitoring.{name}=true"));
        let file = ask(&domain, &format!("serve --print {name}"));
        let indented: Vec<_> = file.lines().map(|line| format!("{indent}{line}")).collect();
        assert!([kind, label, &indented.join("\n")].iter().all(|part| made.contains(part)), "{made}");
    }
}
