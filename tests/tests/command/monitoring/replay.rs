//! Stretching a moment of real scrapes over minutes, for `promtool test rules`.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::time::Instant;

use serde_json::{Value, json};
use xsched_tests::{Domain, Program, wait_until};

use crate::ask::ask;
use crate::scraping::Server;

/// Each series with its value, or for a counter its growth in a second.
#[derive(Clone, Debug)]
pub struct Scene(pub BTreeMap<String, f64>);

fn is_counter(series: &str) -> bool {
    ["_total{", "_count{", "_sum{", "_bucket{"].iter().any(|suffix| series.contains(suffix))
}

fn scrape(server: &Server) -> BTreeMap<String, f64> {
    let page = server.metrics();
    let samples =
        page.lines().filter(|line| !line.starts_with('#')).map(|line| line.rsplit_once(' ').unwrap());
    // Prometheus adds this label.
    samples
        .map(|(series, value)| (series.replacen('{', "{instance=\"gpu\",", 1), value.parse().unwrap()))
        .collect()
}

impl Scene {
    /// Scrapes for two seconds, and until each of the series whose names contain one of `growing` has grown.
    pub fn of(server: &Server, growing: &[&str]) -> Self {
        let (began, first) = (Instant::now(), scrape(server));
        let mut scene = BTreeMap::new();
        wait_until(&format!("{growing:?} have grown"), || {
            let (last, seconds) = (scrape(server), began.elapsed().as_secs_f64());
            let read = |(series, value): (String, f64)| {
                let growth = (value - first.get(&series).unwrap_or(&0.0)) / seconds;
                let value = if is_counter(&series) { growth } else { value };
                (series, value)
            };
            scene = last.into_iter().map(read).collect();
            let has_grown =
                |name: &&str| scene.iter().any(|(series, value)| series.contains(name) && *value > 0.0);
            seconds >= 2.0 && growing.iter().all(has_grown)
        });
        Self(scene)
    }

    /// The same with another value for the series that have all of `words`, of which there must be some.
    #[track_caller]
    pub fn with(&self, words: &[&str], value: f64) -> Self {
        let mut changed = self.clone();
        let chosen =
            changed.0.iter_mut().filter(|(series, _)| words.iter().all(|word| series.contains(word)));
        assert!(chosen.map(|(_, old)| *old = value).count() > 0, "no {words:?} in {:#?}", self.0);
        changed
    }
}

/// Plays scenes for so many minutes each, under the shipped rules. At the end, each query must give its samples.
#[track_caller]
pub fn assert_results(scenes: &[(&Scene, usize)], queries: impl IntoIterator<Item = (String, Value)>) {
    let minutes = || scenes.iter().flat_map(|(scene, minutes)| std::iter::repeat_n(&scene.0, *minutes));
    let all: BTreeSet<_> = minutes().flat_map(BTreeMap::keys).collect();
    let input = |series: &String| {
        let mut total = 0.0;
        let values = minutes().map(|scene| match scene.get(series) {
            None => "stale".into(),
            Some(growth) if is_counter(series) => {
                total += 60.0 * growth;
                total.to_string()
            }
            Some(value) => value.to_string(),
        });
        json!({"series": series, "values": values.collect::<Vec<_>>().join(" ")})
    };
    let end = format!("{}m", minutes().count() - 1);
    let check = |(query, samples)| json!({"expr": query, "eval_time": end, "exp_samples": samples});
    let test = json!({"rule_files": ["alerts.yaml"], "tests": [{
        "interval": "1m",
        "input_series": all.into_iter().map(input).collect::<Vec<_>>(),
        "promql_expr_test": queries.into_iter().map(check).collect::<Vec<_>>(),
    }]});

    let files = Domain::new();
    fs::write(files.scratch().join("alerts.yaml"), ask(&files, "serve --print alerts")).unwrap();
    fs::write(files.scratch().join("test.yaml"), test.to_string()).unwrap();
    for words in [["check", "rules", "alerts.yaml"], ["test", "rules", "test.yaml"]] {
        let outcome = Program::new("promtool").args(words).current_dir(files.scratch()).run();
        let last = minutes().last().into_iter().flatten().filter(|(series, _)| !series.contains("_bucket"));
        assert!(outcome.status.success(), "{outcome}\nafter {:#?}", last.collect::<Vec<_>>());
    }
}

/// Just these alerts, each with the name of its job, fire at some time during `scenes`.
#[track_caller]
pub fn assert_alerts(scenes: &[(&Scene, usize)], wanted: &[[&str; 2]]) {
    let query = r#"max by (alertname, job_name) (max_over_time(ALERTS{alertstate="firing"}[1d]))"#;
    let sample = |[alert, job]: &[&str; 2]| json!({"labels": format!("{{alertname={alert:?},job_name={job:?}}}"), "value": 1});
    assert_results(scenes, [(query.into(), wanted.iter().map(sample).collect())]);
}
