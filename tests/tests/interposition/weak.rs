//! A probe by a weak symbol sees what it sees unloaded.

use xsched_tests::{Program, library};

use crate::bench::Bench;
use crate::{lookups, open};

const PROBE: &str = include_str!("c/probe.c");
const CALLER: &str = "int entry(void); int main(void) { return entry(); }";
const BINDINGS: [&str; 2] = ["-Wl,-z,lazy", "-Wl,-z,now,-z,relro,--hash-style=sysv"];

#[track_caller]
fn assert_sees(bench: &Bench, program: &Program, has_driver: bool) {
    let outcome = program.run_same_as_unloaded();
    let seen = if has_driver { "entry: 11, others: 0000000" } else { "entry: 00, others: 0000000" };
    assert!(outcome.stdout.contains(seen), "{outcome}");
    bench.assert_commands(&outcome, if has_driver { 2 } else { 0 });
}

fn with_and_without_a_driver(check: impl Fn(&Bench, &[&str], bool)) {
    let bench = Bench::new();
    for binding in BINDINGS {
        check(&bench, &[binding], false);
        check(&bench, &[binding, "driver"], true);
    }
}

#[test]
fn in_the_program() {
    with_and_without_a_driver(|bench, flags, has_driver| {
        for kind in [["-fPIE", "-pie"], ["-fPIC", "-no-pie"], ["-fno-pic", "-no-pie"]] {
            let probe = bench.compile("probe", PROBE, &[flags, &["-DENTRY=main"], &kind].concat());
            assert_sees(bench, &bench.program(&probe), has_driver);
        }
    });
}

#[test]
fn in_a_library_that_the_program_starts_with() {
    with_and_without_a_driver(|bench, flags, has_driver| {
        bench.compile("probe.so", PROBE, &["-DENTRY=entry", flags[0]]);
        let caller = bench.compile("caller", CALLER, &[&["-l:probe.so"], flags].concat());
        assert_sees(bench, &bench.program(&caller), has_driver);
    });
}

#[test]
fn in_a_library_that_is_opened_and_in_one_that_comes_with_it() {
    with_and_without_a_driver(|bench, flags, has_driver| {
        let lookups = bench.adopt(lookups(&bench.domain));
        let opened = bench.compile("opened.so", PROBE, &[&["-DENTRY=entry"], flags].concat());
        let again = [open(&opened), "close".into(), open(&opened), "call:entry".into()];
        assert_sees(bench, &lookups.clone().args(again), has_driver);
        bench.compile("probe.so", PROBE, &["-DENTRY=entry", flags[0]]);
        let outer = bench.compile("outer.so", "", &[&["-l:probe.so"], flags].concat());
        assert_sees(bench, &lookups.arg(open(&outer)).arg("call:entry"), has_driver);
    });
}

#[test]
fn in_a_library_without_start_files() {
    with_and_without_a_driver(|bench, flags, has_driver| {
        let flags = [&["-DENTRY=entry", "-DNO_CONSTRUCTOR", "-nostartfiles"], flags].concat();
        let steps = [open(&bench.compile("bare.so", PROBE, &flags)), "call:entry".into()];
        assert_sees(bench, &bench.adopt(lookups(&bench.domain)).args(steps), has_driver);
    });
}

#[test]
fn a_driver_is_seen_only_from_its_own_scope() {
    let bench = Bench::new();
    let probe = open(&bench.compile("probe.so", PROBE, &["-DENTRY=entry"]));
    let linked = open(&bench.compile("linked.so", PROBE, &["-DENTRY=entry", "driver"]));
    let lookups = bench.adopt(lookups(&bench.domain));
    assert_sees(&bench, &lookups.clone().args(["open:libcuda.so.1", &probe, "call:entry"]), false);
    assert_sees(&bench, &lookups.clone().args(["open:libcuda.so.1", &linked, "call:entry"]), true);
    let global = lookups.preloads([library(), "libcuda.so.1".into()]);
    assert_sees(&bench, &global.args([&probe, "call:entry"]), true);
}

#[test]
fn the_programs_copy_of_a_librarys_pointer_is_null_too() {
    let bench = Bench::new();
    bench.compile("probe.so", PROBE, &["-DENTRY=entry"]);
    let source = "extern void *launcher_in_data; int main(void) { return launcher_in_data != 0; }";
    let reader = bench.compile("reader", source, &["-fno-pic", "-no-pie", "-l:probe.so"]);
    bench.program(&reader).run_same_as_unloaded().assert_clean();
}

#[test]
fn every_hook_is_null_and_the_c_api_is_not() {
    let bench = Bench::new();
    let listed =
        Program::new("nm").args(["--dynamic", "--defined-only", "--just-symbols"]).arg(library()).run();
    let names = listed.assert_success().stdout.lines().filter(|name| !name.starts_with("__gmon"));
    let rows: Vec<_> = names.enumerate().collect();
    let declared =
        rows.iter().map(|(at, name)| format!("__attribute__((weak)) void f{at}(void) asm(\"{name}\");\n"));
    let shown = rows.iter().map(|(at, name)| format!("if (f{at}) puts(\"{name}\");\n"));
    let (declared, shown): (String, String) = (declared.collect(), shown.collect());
    let source = format!("int puts(const char *);\n{declared}int main(void) {{\n{shown}}}\n");
    let program = bench.program(&bench.compile("all", &source, &[]));
    let (unloaded, loaded) = (program.unloaded().run(), program.run());
    let is_new = |name: &&str| !unloaded.stdout.lines().any(|known| known == *name);
    let (api, others): (Vec<_>, Vec<_>) = loaded
        .assert_clean()
        .stdout
        .lines()
        .filter(is_new)
        .partition(|name| name.starts_with(char::is_uppercase));
    assert!(rows.len() > 1000 && api.contains(&"XQueueCreate"), "{loaded}");
    assert_eq!(others, ["xsched_has_work", "xsched_release_for_exit", "xsched_thin_attach"]);
}

#[test]
fn it_is_the_same_when_switched_off() {
    let bench = Bench::new();
    let probe = bench.program(&bench.compile("probe", PROBE, &["-DENTRY=main"]));
    assert_sees(&bench, &probe.env("XSCHED_DISABLE", "1"), false);
}
