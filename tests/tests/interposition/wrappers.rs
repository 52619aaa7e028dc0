//! Programs that would reach a driver past us: behind a wrapper of `dlsym`, or with a scope of their own.

use xsched_tests::{Program, library};

use crate::bench::{Bench, LAUNCHER};

const WRAPPER: &str = include_str!("c/wrapper.c");
const WAYS: [&str; 5] =
    ["by_old_version", "by_new_version", "by_opening", "by_chaining", "by_reading_tables"];

fn launchers(bench: &Bench) -> [Program; 2] {
    let linked = bench.compile("linked", LAUNCHER, &["-DLINKED", "driver"]);
    [linked, bench.compile("opening", LAUNCHER, &[])].map(|path| bench.program(&path))
}

#[test]
fn a_wrapper_and_the_library_both_see_each_launch_once_in_either_order() {
    let bench = Bench::new();
    let launchers = launchers(&bench);
    for (way, when) in WAYS.iter().flat_map(|way| [(way, "-DEARLY"), (way, "-DLATE")]) {
        let wrapper = bench.compile(&format!("{way}{when}.so"), WRAPPER, &[&format!("-DWAY={way}"), when]);
        for preloads in [[&wrapper, &library()], [&library(), &wrapper]] {
            for launcher in &launchers {
                let outcome = launcher.clone().preloads(preloads).run_same_as_unloaded();
                assert_eq!(outcome.stdout, "wrapped a launch\n".repeat(2), "{outcome}");
                bench.assert_commands(&outcome, 2);
            }
        }
    }
}

#[test]
fn between_two_wrappers_nothing_loops() {
    let bench = Bench::new();
    let [_, opening] = launchers(&bench);
    let compile = |name: &str| {
        ["by_old_version", "by_chaining", "by_reading_tables"]
            .map(|way| bench.compile(&format!("{name}-{way}.so"), WRAPPER, &[&format!("-DWAY={way}")]))
    };
    let (firsts, lasts) = (compile("first"), compile("last"));
    for (first, last) in firsts.iter().flat_map(|first| lasts.iter().map(move |last| (first, last))) {
        bench.assert_commands(&opening.clone().preloads([first, &library(), last]).run_same_as_unloaded(), 2);
    }
}

#[test]
fn a_wrapper_that_cannot_be_followed_is_named_once_there_is_a_driver() {
    const SEAL: &str = "#include <errno.h>\nint mprotect(void) { return errno = EACCES, -1; }";
    let bench = Bench::new();
    let wrapper = bench.compile("wrapper.so", WRAPPER, &["-DWAY=by_reading_tables"]);
    let preloads = [wrapper, library(), bench.compile("seal.so", SEAL, &[])];
    bench.adopt(Program::new("true")).preloads(&preloads).run().assert_clean();
    for launcher in launchers(&bench) {
        launcher.preloads(&preloads).run().assert_one_warning(&["wrapper.so", "unscheduled", "LD_PRELOAD"]);
    }
}

#[test]
fn a_wrapper_that_has_kept_every_lookup_from_us_is_named_at_exit() {
    let bench = Bench::new();
    let wrapper = bench.compile("wrapper.so", WRAPPER, &["-DWAY=by_reading_the_file"]);
    let [_, opening] = launchers(&bench);
    bench.adopt(Program::new("true")).preloads([&wrapper, &library()]).run().assert_clean();
    bench.assert_commands(&opening.clone().preloads([&library(), &wrapper]).run(), 2);
    opening.preloads([wrapper, library()]).run().assert_one_warning(&[
        "wrapper.so",
        "unscheduled",
        "LD_PRELOAD",
    ]);
}

/// A program that gets `opened` by `opening`, and calls its `entry`.
fn opener(bench: &Bench, opening: &str) -> Program {
    let source = format!(
        "#include <dlfcn.h>\nint main(void) {{ void *opened = {opening};\n\
         return ((int (*)(void))dlsym(opened, \"entry\"))(); }}"
    );
    bench.program(&bench.compile("opener", &source, &[]))
}

#[test]
fn the_c_librarys_own_dlsym_may_be_asked_for() {
    let bench = Bench::new();
    let oldest = if cfg!(target_arch = "aarch64") { "GLIBC_2.17" } else { "GLIBC_2.2.5" };
    let by_version = format!(r#"dlvsym(RTLD_DEFAULT, "dlsym", "{oldest}")"#);
    for real in [r#"dlsym(dlopen("libdl.so.2", RTLD_NOW), "dlsym")"#, &by_version] {
        let source = format!(
            "#include \"launch.h\"\nint main(void) {{ open_device();\n\
             launch(((__typeof__(&dlsym)){real})(driver, \"cuLaunchKernel\")); }}"
        );
        bench.assert_commands(&bench.program(&bench.compile("asker", &source, &[])).run(), 1);
    }
}

#[test]
fn a_library_that_is_bound_deeply_is_scheduled() {
    let bench = Bench::new();
    for flags in [&["-DLINKED", "driver"][..], &[]] {
        bench.compile("deep.so", LAUNCHER, flags);
        for binding in ["RTLD_LAZY", "RTLD_NOW"] {
            let opener = opener(&bench, &format!("dlopen(\"deep.so\", {binding} | RTLD_DEEPBIND)"));
            bench.assert_commands(&opener.run_same_as_unloaded(), 2);
        }
    }
}

#[test]
fn one_that_has_chosen_among_several_definitions_keeps_its_choice_with_a_warning() {
    let bench = Bench::new();
    bench.compile("deep.so", LAUNCHER, &["-DLINKED", "driver"]);
    let other = bench.compile("other.so", "int cuLaunchKernel(void) { return 1; }", &[]);
    let opener = opener(&bench, "dlopen(\"deep.so\", RTLD_NOW | RTLD_DEEPBIND)");
    opener.preloads([library(), other]).run().assert_one_warning(&[
        "deep.so",
        "RTLD_DEEPBIND",
        "unscheduled",
    ]);
}

#[test]
fn a_definition_that_comes_before_ours_stays_in_force() {
    let bench = Bench::new();
    bench.compile("plugin.so", "int clFinish(void); int entry(void) { return clFinish(); }", &[]);
    let first = bench.compile("first.so", "int clFinish(void) { return 9; }", &[]);
    let source = "#include <dlfcn.h>\nint clFinish(void) { return 5; }\n\
        int main(void) { return ((int (*)(void))dlsym(dlopen(\"plugin.so\", BINDING), \"entry\"))(); }";
    for binding in ["RTLD_LAZY", "RTLD_NOW"] {
        let preloaded =
            opener(&bench, &format!("dlopen(\"plugin.so\", {binding})")).preloads([&first, &library()]);
        assert_eq!(preloaded.run_same_as_unloaded().status.code(), Some(9));
        let own = bench.compile("own", source, &["-rdynamic", &format!("-DBINDING={binding}")]);
        assert_eq!(bench.program(&own).run_same_as_unloaded().status.code(), Some(5));
    }
}

#[test]
fn a_driver_in_another_namespace_gets_a_warning() {
    let bench = Bench::new();
    let opener = opener(&bench, "dlmopen(LM_ID_NEWLM, \"apart.so\", RTLD_NOW)");
    let source = "int entry(void) { return 0; }";
    bench.compile("apart.so", source, &[]);
    opener.run().assert_clean();
    bench.compile("apart.so", source, &["driver"]);
    opener.run().assert_one_warning(&["libcuda", "dlmopen", "unscheduled"]);
}
