//! A program that was built with a sanitizer runs, is scheduled, and finds its own bugs and none of ours.

use std::fs;

use xsched_tests::opencl::{Client, LINK_TO_LOADER, client, on_pocl};
use xsched_tests::{Domain, Program, artifact, compile_c};

use crate::bench::{Bench, LAUNCHER};

const ADDRESS: &str = "-fsanitize=address";

#[track_caller]
fn assert_finds(program: &Program, bug: &str, status: i32, words: &str) {
    let outcome = program.clone().arg(bug).run();
    assert!(outcome.status.code() == Some(status) && outcome.stderr.contains(words), "{outcome}");
}

#[track_caller]
fn assert_silent(bench: &Bench, program: &Program) {
    let outcome = program.run();
    assert_eq!(outcome.stderr, "", "{outcome}");
    bench.assert_commands(&outcome, 2);
}

#[test]
fn the_address_sanitizer_may_be_shared_or_static() {
    let bench = Bench::new();
    for flags in [&[ADDRESS][..], &[ADDRESS, "-DLINKED", "driver"], &[ADDRESS, "-static-libasan"]] {
        let program = bench.program(&bench.compile("launcher", LAUNCHER, flags));
        assert_silent(&bench, &program);
        assert_finds(&program, "overflow", 1, "heap-buffer-overflow");
        assert_finds(&program, "leak", 1, "77 byte(s) leaked in 1 allocation");
    }
}

#[test]
fn the_programs_and_the_users_options_hold_however_it_is_started() {
    let bench = Bench::new();
    let launcher = bench.compile("launcher", LAUNCHER, &[ADDRESS, "-DOPTIONS=\"exitcode=41\""]);
    let command = artifact("xsched", "xsched");
    let run = bench.adopt(Program::new(command)).unloaded().arg("run");
    let by_shell = run.clone().args(["sh", "-c", r#"ASAN_OPTIONS=$ASAN_OPTIONS exec "$0" "$@""#]);
    for program in [bench.program(&launcher), run.arg(&launcher), by_shell.arg(&launcher)] {
        assert_silent(&bench, &program);
        assert_finds(&program, "overflow", 41, "heap-buffer-overflow");
        assert_finds(&program.env("ASAN_OPTIONS", "exitcode=42"), "overflow", 42, "heap-buffer-overflow");
    }
}

#[test]
fn what_a_forked_child_abandons_of_ours_is_no_leak() {
    let bench = Bench::new();
    for flags in [&[ADDRESS][..], &[ADDRESS, "-static-libasan"], &["-fsanitize=leak"]] {
        let outcome = bench.program(&bench.compile("launcher", LAUNCHER, flags)).arg("fork").run();
        assert!(!outcome.stderr.contains("libxsched"), "{outcome}");
        bench.assert_commands(&outcome, 2);
    }
}

/// On PoCL, since the sanitizer cannot see the stand-in's locks.
#[test]
fn the_thread_sanitizer_finds_only_the_programs_races() {
    let domain = Domain::new();
    fs::write(domain.scratch().join("client.h"), include_str!("../../c/client.h")).unwrap();
    let mut rival = Client::busy(&on_pocl(client(&domain)));
    for linking in [&[][..], &["-static-libtsan", "-rdynamic"]] {
        let flags = [&["-fsanitize=thread", LINK_TO_LOADER], linking].concat();
        let threads = compile_c(domain.scratch(), "threads", include_str!("c/threads.c"), &flags);
        // Its older releases cannot cope with how newer kernels scatter addresses.
        let program = on_pocl(domain.program(threads)).through(["setarch", "--addr-no-randomize"]);
        let outcome = program.run();
        assert_eq!(outcome.assert_success().stderr, "", "{outcome}");
        assert_eq!(domain.assert_scheduled(outcome.pid).commands, 80);
        assert_finds(&program, "race", 66, "global 'racy'");
    }
    rival.request("idle");
}
