//! The enqueues of extensions, which a layer adds to PoCL.

use std::fs;

use xsched_tests::opencl::{C, Client, LINK_TO_LOADER, client, compile_layer, on_pocl};
use xsched_tests::{Domain, Outcome};

use crate::{NEVER_RUNS, release};

/// What the commands printed, whatever their order.
fn commands(outcome: &Outcome) -> Vec<&str> {
    let mut lines: Vec<_> = outcome.assert_clean().stdout.lines().filter(|line| *line != "queued").collect();
    lines.sort_unstable();
    lines
}

#[test]
fn each_is_held_and_keeps_its_arguments_however_it_is_found() {
    let domain = Domain::new();
    fs::write(domain.scratch().join("extensions.h"), include_str!("../../c/extensions.h")).unwrap();
    let layer = compile_layer(domain.scratch(), include_str!("../../c/extensions_layer.c"), &[]);
    let path =
        C::Extensions.compile(&domain, "extensions", &[LINK_TO_LOADER, layer.to_str().unwrap(), "-ldl"]);
    let program = on_pocl(domain.program(path)).env("OPENCL_LAYERS", &layer);
    let unloaded = program.unloaded().arg("platform-lookup").run();
    let expected = commands(&unloaded);
    assert_eq!(expected.len(), 22);

    let mut other = Client::idle(&on_pocl(client(&domain)));
    for route in ["linked", "dlsym", "lookup", "platform-lookup"] {
        let mut held = program.clone().args([route, "reuse"]).priority(NEVER_RUNS).spawn();
        held.expect("queued");
        domain.wait_until_held(held.pid());
        // The device has had time for this, so it would have had time for the held commands.
        other.request("in-order").request("check");
        assert_eq!(held.ask("has anything run?"), "waiting", "{route}");
        release(&domain, &held);
        let outcome = held.finish();
        assert_eq!(commands(&outcome), expected, "{route}");
        assert_eq!(domain.assert_scheduled(outcome.pid).commands, 22, "{route}");
    }
    other.finish(&domain);
}
