//! The programs in `examples`.

use std::fs;
use std::path::PathBuf;

use xsched_tests::library;

use crate::bench::Device::{Custom, OpenCl};
use crate::bench::{Bench, ours};
use crate::needs;

fn build(bench: &Bench, source: &str) -> PathBuf {
    fs::write(bench.domain.scratch().join("example.c"), source).expect("the scratch folder is writable");
    let words = ["-std=c99", "-pedantic", "example.c"].map(String::from);
    bench.link("example", &[words.into(), bench.driver(), ours()])
}

#[test]
fn vectors_are_added_by_enqueues_and_by_commands() {
    let bench = Bench::new(OpenCl);
    let path = build(&bench, include_str!("../../../examples/vector_add.c"));
    let preloaded = bench.program(&path, Some(&library()));
    let linked = preloaded.unloaded();
    for program in [preloaded.clone().arg("enqueue"), preloaded.arg("submit"), linked.clone().arg("submit")] {
        let outcome = bench.assert_passes(&program);
        assert!(outcome.stdout.ends_with("all 4096 elements are right after 1000 launches\n"), "{outcome}");
        assert!(bench.domain.report(outcome.pid).commands >= 1000);
    }
    let refused = linked.arg("enqueue").run();
    assert!(!refused.status.success() && refused.stderr.contains("xsched run"), "{refused}");
}

#[test]
fn a_letter_overtakes_a_book_on_a_custom_device() {
    needs!(Custom);
    let bench = Bench::new(Custom);
    let path = build(&bench, include_str!("../../../examples/custom_device.c"));
    let outcome = bench.assert_passes(&bench.program(&path, None));
    let lines: Vec<_> = outcome.stdout.lines().collect();
    let place = |wanted| lines.iter().position(|line| *line == wanted).unwrap_or_else(|| panic!("{outcome}"));
    // Without priorities they would alternate.
    assert!(place("letter, page 10") - place("letter, page 1") < 14, "{outcome}");
    assert!(place("book, page 1") < place("letter, page 1"), "{outcome}");
    assert!(place("the rest of the book is cancelled") < 1000, "{outcome}");
}
