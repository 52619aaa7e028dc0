//! The library brings no unwinder into the process, and gets along with the program's.

use xsched_tests::{Program, library};

use crate::bench::{Bench, LAUNCHER};
use crate::{lookups, open};

const UNWINDING: &str = include_str!("c/unwinding.c");

fn with_detour(bench: &Bench, name: &str, source: &str, flags: &[&str]) -> Program {
    let detour = bench.compile("detour.so", include_str!("c/detour.c"), &[]);
    bench.program(&bench.compile(name, source, flags)).preloads([library(), detour])
}

#[track_caller]
fn assert_cleans_up(flags: &[&str], ways: &[&str]) {
    let bench = Bench::new();
    let program = with_detour(&bench, "unwinding", UNWINDING, flags);
    for way in ways {
        let outcome = program.clone().arg(way).run_same_as_unloaded();
        assert_eq!(outcome.stdout, "cleaned up\n", "{outcome}");
        bench.assert_commands(&outcome, 2);
    }
}

#[test]
fn a_thread_may_be_cancelled_or_exit_in_the_real_call() {
    assert_cleans_up(&[], &["cancel", "exit"]);
    assert_cleans_up(&["-fexceptions"], &["cancel", "exit"]);
}

#[test]
fn an_exception_passes_through_a_hook_whichever_unwinder_throws_it() {
    assert_cleans_up(&["c++", "-lstdc++"], &["throw", "cancel"]);
    assert_cleans_up(&["c++", "-l:libstdc++.a", "-static-libgcc"], &["throw"]);
}

#[test]
fn our_own_panic_is_caught() {
    let bench = Bench::new();
    let program = with_detour(&bench, "launcher", LAUNCHER, &["-DLINKED", "driver"]);
    program.env("BREAK_RANDOM", "1").run().assert_one_warning(&["xsched has a bug", "unscheduled"]);
}

#[test]
fn a_plugin_gets_the_libgcc_that_it_brings() {
    let bench = Bench::new();
    bench.compile("libgcc_s.so.1", "int novelty(void) { return 14; }", &["-Wl,-soname,libgcc_s.so.1"]);
    let source = "int novelty(void); int entry(void) { return novelty(); }";
    let plugin = bench.compile("plugin.so", source, &["-l:libgcc_s.so.1", "-Wl,-rpath,$ORIGIN"]);
    let outcome = lookups(&bench.domain).arg(open(&plugin)).arg("call:entry").run_same_as_unloaded();
    assert_eq!(outcome.assert_clean().stdout, "entry: 14\n");
}
