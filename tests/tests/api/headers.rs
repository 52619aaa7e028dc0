//! The headers: that they compile strictly, beside the vendors' own too, and match the library.

use std::collections::BTreeSet;
use std::{env, fs};

use xsched_tests::{Program, library, skip};

use crate::bench::Device::Custom;
use crate::bench::{Bench, ours};
use crate::needs;
use crate::sources::HEADERS;

const LANGUAGES: [[&str; 2]; 2] = [["-xc", "-std=c99"], ["-xc++", "-std=c++11"]];

fn including<'a>(headers: impl IntoIterator<Item = &'a str>) -> String {
    headers.into_iter().map(|name| format!("#include <{name}>\n")).collect()
}

fn all_of_ours() -> String {
    including(HEADERS.iter().map(|(name, _)| *name))
}

#[track_caller]
fn assert_compiles(bench: &Bench, source: &str, flags: &[&str]) {
    fs::write(bench.domain.scratch().join("source"), source).expect("the scratch folder is writable");
    for language in LANGUAGES {
        let cc = bench.cc().args(language).args(["-pedantic-errors", "-fsyntax-only", "source"]);
        cc.args(flags).run().assert_success();
    }
}

fn declared_functions() -> BTreeSet<&'static str> {
    let lines = HEADERS.iter().flat_map(|(_, text)| text.lines());
    let declarations =
        lines.filter_map(|line| line.strip_prefix("XResult ").or(line.strip_prefix("const char *")));
    declarations.filter_map(|rest| Some(rest.split_once('(')?.0)).collect()
}

#[test]
fn each_header_compiles_by_itself_and_twice() {
    needs!(Custom);
    let bench = Bench::new(Custom);
    for (name, text) in HEADERS {
        // It would hide the faults that this test looks for.
        let plain = text.replace("#pragma GCC system_header", "");
        fs::write(bench.domain.scratch().join(name), plain).expect("the scratch folder is writable");
        assert_compiles(&bench, &including([*name, *name]), &[]);
    }
}

fn assert_compiles_beside(vendors: &str, flags: &[&str]) {
    needs!(Custom);
    let bench = Bench::new(Custom);
    let (ours, theirs) = (all_of_ours(), including([vendors]));
    assert_compiles(&bench, &format!("{ours}{theirs}"), flags);
    assert_compiles(&bench, &format!("{theirs}{ours}"), flags);
}

#[test]
fn they_go_before_or_after_opencls() {
    assert_compiles_beside("CL/cl.h", &["-DCL_TARGET_OPENCL_VERSION=300"]);
}

/// `scripts/test` sets `variable` to the folder with the vendor's headers.
fn assert_compiles_beside_fetched(vendors: &str, variable: &str) {
    let Ok(folder) = env::var(variable) else { skip!("{variable} is not set") };
    assert_compiles_beside(vendors, &["-isystem", &folder]);
}

#[test]
fn they_go_before_or_after_cudas() {
    assert_compiles_beside_fetched("cuda.h", "XSCHED_TEST_CUDA_INCLUDE");
}

#[test]
fn they_go_before_or_after_ascends() {
    assert_compiles_beside_fetched("acl/acl.h", "XSCHED_TEST_ACL_INCLUDE");
}

#[test]
fn they_go_before_or_after_level_zeros() {
    assert_compiles_beside("level_zero/ze_api.h", &[]);
}

#[test]
fn they_go_before_or_after_hips() {
    assert_compiles_beside("hip/hip_runtime_api.h", &["-D__HIP_PLATFORM_AMD__"]);
}

#[test]
fn the_library_exports_the_declared_functions_and_no_others_like_them() {
    let listing = Program::new("nm").args(["--dynamic", "--defined-only"]).arg(library()).run();
    let names = listing.assert_success().stdout.lines().filter_map(|line| line.rsplit(' ').next());
    // The drivers' functions all start with a small letter or an underscore.
    let exported: BTreeSet<_> = names.filter(|name| name.starts_with(char::is_uppercase)).collect();
    assert_eq!(exported, declared_functions());
}

#[test]
fn a_cpp_program_links_every_function_and_finds_xscheds_numbers() {
    needs!(Custom);
    let bench = Bench::new(Custom);
    let uses: String = declared_functions().iter().map(|name| format!("(void *)&{name},")).collect();
    let source = format!(
        "{}{}void *uses[] = {{{uses}}};\nint main() {{}}",
        all_of_ours(),
        include_str!("c/numbers.cpp")
    );
    fs::write(bench.domain.scratch().join("all.cpp"), source).expect("the scratch folder is writable");
    let path = bench.link("all", &[vec!["all.cpp".into()], ours()]);
    bench.program(&path, None).run().assert_clean();
}
