//! From the lines of `XSCHED_PROFILE` to one row for each kernel.

use std::collections::BTreeMap;

use cpp_demangle::{DemangleOptions, ParseOptions, Symbol};
use serde::{Deserialize, Serialize};

/// The templates of real libraries nest more deeply than the demangler allows by itself.
const NESTING: u32 = 512;

/// What a process has run of one kernel since its last such line.
#[derive(Default, Deserialize)]
struct Line {
    name: String,
    count: u64,
    untimed: u64,
    total_seconds: f64,
    longest_seconds: f64,
}

#[derive(Serialize)]
pub struct Kernel {
    pub name: String,
    pub count: u64,
    /// How many of those launches are in none of the times.
    pub untimed: u64,
    pub total_seconds: f64,
    pub mean_seconds: Option<f64>,
    pub longest_seconds: Option<f64>,
}

/// The kernels, the largest total first. A process that is killed as it writes may leave a broken line.
pub fn add_up(lines: &[u8]) -> Vec<Kernel> {
    let lines =
        lines.split(|byte| *byte == b'\n').filter_map(|line| serde_json::from_slice::<Line>(line).ok());
    // Lines are merged before demangling, so that each symbol is demangled once, and again by the new names.
    let by_name = merge(merge(lines).map(|line| Line { name: demangle(line.name), ..line }));
    let kernel = |Line { name, count, untimed, total_seconds, longest_seconds }| {
        let timed = count.checked_sub(untimed).filter(|timed| *timed > 0);
        let mean_seconds = timed.map(|timed| total_seconds / timed as f64);
        Kernel {
            name,
            count,
            untimed,
            total_seconds,
            mean_seconds,
            longest_seconds: timed.and(Some(longest_seconds)),
        }
    };
    let mut kernels: Vec<_> = by_name.map(kernel).collect();
    kernels.sort_by(|a, b| b.total_seconds.total_cmp(&a.total_seconds));
    kernels
}

fn merge(lines: impl Iterator<Item = Line>) -> impl Iterator<Item = Line> {
    let mut sums = BTreeMap::<String, Line>::new();
    for line in lines {
        let sum = sums.entry(line.name).or_default();
        sum.count = sum.count.saturating_add(line.count);
        sum.untimed = sum.untimed.saturating_add(line.untimed);
        sum.total_seconds += line.total_seconds;
        sum.longest_seconds = sum.longest_seconds.max(line.longest_seconds);
    }
    sums.into_iter().map(|(name, sum)| Line { name, ..sum })
}

/// Only names that start with `_Z` are demangled, or else a kernel named `f` would be taken for the type `float`.
fn demangle(name: String) -> String {
    let demangled = || {
        let symbol =
            Symbol::new_with_options(&name, &ParseOptions::default().recursion_limit(NESTING)).ok()?;
        symbol.demangle_with_options(&DemangleOptions::new().recursion_limit(NESTING)).ok()
    };
    name.starts_with("_Z").then(demangled).flatten().unwrap_or(name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_mangled_names_change() {
        for (name, shown) in [
            ("f", "f"),
            ("_Zbroken", "_Zbroken"),
            ("_Z5scaleIfEvPT_i", "void scale<float>(float*, int)"),
            ("_ZN2ns12_GLOBAL__N_13runEv", "ns::(anonymous namespace)::run()"),
        ] {
            assert_eq!(demangle(name.into()), shown);
        }
    }

    #[test]
    fn lines_add_up_and_broken_ones_are_skipped() {
        let kernels = add_up(
            br#"{"pid":1,"name":"k","count":2,"untimed":0,"total_seconds":3,"longest_seconds":2}
{"pid":3,"name":"k","cou
{"pid":2,"name":"k","count":3,"untimed":1,"total_seconds":1,"longest_seconds":0.5}
"#,
        );
        assert_eq!(
            serde_json::to_string(&kernels).unwrap(),
            r#"[{"name":"k","count":5,"untimed":1,"total_seconds":4.0,"mean_seconds":1.0,"longest_seconds":2.0}]"#
        );
    }
}
