//! The statistics in Prometheus's text format.

use sched_core::model::Policy;

use crate::stats::{self, Metric, Row, Stat, Value};

pub fn page(policy: Policy, rows: &[Row]) -> String {
    // Processes of other PID namespaces all have pid 0, and two series must never have the same labels.
    let labelled: Vec<_> =
        rows.iter().filter(|row| row.unit.pid != 0).map(|row| (labels(row), row)).collect();
    let of_policy = vec![(label("policy", policy.name()), "1".into())];
    let of_rows = stats::ALL.iter().filter_map(|stat| {
        let (suffix, kind) = match stat.metric {
            Metric::Omitted | Metric::Label => return None,
            Metric::Gauge | Metric::OneOf(_) => ("", "gauge"),
            Metric::Counter => ("_total", "counter"),
        };
        let all = labelled.iter().flat_map(|(labels, row)| samples(stat, labels, row)).collect();
        Some(family(&format!("{}{suffix}", stat.key), kind, stat.meaning(), all))
    });
    [family("policy_info", "gauge", "The policy in force.", of_policy)].into_iter().chain(of_rows).collect()
}

/// Labels and a number.
type Sample = (String, String);

fn family(name: &str, kind: &str, help: &str, samples: Vec<Sample>) -> String {
    let lines: String =
        samples.iter().map(|(labels, number)| format!("xsched_{name}{{{labels}}} {number}\n")).collect();
    format!("# HELP xsched_{name} {help}\n# TYPE xsched_{name} {kind}\n{lines}")
}

fn samples(stat: &Stat, labels: &str, row: &Row) -> Vec<Sample> {
    let Some(value) = plain((stat.read)(row)) else { return Vec::new() };
    let Metric::OneOf(choices) = stat.metric else { return vec![(labels.into(), value)] };
    let sample = |choice: &&str| {
        (format!("{labels},{}", label(stat.key, choice)), u8::from(*choice == value).to_string())
    };
    choices.iter().map(sample).collect()
}

fn labels(row: &Row) -> String {
    let stats = stats::ALL.iter().filter(|stat| stat.metric == Metric::Label);
    stats.filter_map(|stat| Some(label(stat.key, &plain((stat.read)(row))?))).collect::<Vec<_>>().join(",")
}

/// The texts of a [`Row`] have no line breaks, which are all else that would need an escape.
fn label(name: &str, value: &str) -> String {
    format!("{name}=\"{}\"", value.replace('\\', r"\\").replace('"', "\\\""))
}

/// As in JSON, but with no quotes, and with flags as numbers.
fn plain(value: Value) -> Option<String> {
    match serde_json::to_value(value).ok()? {
        serde_json::Value::Null => None,
        serde_json::Value::Bool(flag) => Some(u8::from(flag).to_string()),
        serde_json::Value::String(text) => Some(text),
        number => Some(number.to_string()),
    }
}
