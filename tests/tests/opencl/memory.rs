//! Accounts of device memory, limits and reserves. `memory.c` is the client, and `memory_layer.c` adds to PoCL.

use std::fs;

use xsched_tests::opencl::{C, Client, LINK_TO_LOADER, compile_layer, on_device, on_pocl, start_echo};
use xsched_tests::takers::{self, MIB, Taker, Takers};
use xsched_tests::{Domain, Program, compile_c, gpu_turn, on_gpu, wait_until};

/// `CL_MEM_OBJECT_ALLOCATION_FAILURE` and `CL_OUT_OF_RESOURCES`, and what the client says for null from `clSVMAlloc`.
const FAILURE: i64 = -4;
const NO_RESOURCES: i64 = -5;
const NULL: i64 = 1;

const KINDS: [(&str, i64); 17] = [
    ("buffer", FAILURE),
    ("copied", FAILURE),
    ("pinned", FAILURE),
    ("listed", FAILURE),
    ("pipe", FAILURE),
    ("1d-array", FAILURE),
    ("2d", FAILURE),
    ("2d-array", FAILURE),
    ("3d", FAILURE),
    ("listed-2d", FAILURE),
    ("old-2d", FAILURE),
    ("old-3d", FAILURE),
    ("usm", NO_RESOURCES),
    ("shared-usm", NO_RESOURCES),
    // These two are freed by a command.
    ("queued-svm", NULL),
    ("own-svm", NULL),
    ("svm", NULL),
];

fn client(domain: &Domain, flags: &[&str]) -> Program {
    takers::write_header(domain);
    fs::write(domain.scratch().join("client.h"), include_str!("../../c/client.h")).unwrap();
    let flags = [flags, &["-idirafter", "/usr/local/cuda/include"]].concat();
    domain.program(compile_c(domain.scratch(), "taker", include_str!("memory.c"), &flags))
}

fn takers_by<'a>(domain: &'a Domain, flags: &[&str]) -> Takers<'a> {
    let layer = compile_layer(domain.scratch(), include_str!("memory_layer.c"), &[]);
    let program = on_pocl(client(domain, flags)).env("POCL_MEMORY_LIMIT", "1").env("LAYER_VENDOR", "0x1002");
    Takers { domain, program: program.env("OPENCL_LAYERS", layer), kinds: &KINDS }
}

fn takers(domain: &Domain) -> Takers<'_> {
    takers_by(domain, &[LINK_TO_LOADER])
}

/// The tests that run on a GPU too need no layer.
macro_rules! on_pocl_only {
    () => {
        if on_gpu() {
            xsched_tests::skip!("needs PoCL");
        }
    };
}

#[test]
fn each_kind_counts_up_to_the_limit_however_it_is_found() {
    on_pocl_only!();
    for flags in [&[LINK_TO_LOADER][..], &["-DLOADER=\"libOpenCL.so.1\"", "-ldl"]] {
        takers_by(&Domain::new(), flags).assert_each_kind_counts_up_to_the_limit();
    }
}

#[test]
fn answers_are_the_drivers_with_no_limit_and_for_bad_arguments() {
    on_pocl_only!();
    takers(&Domain::new()).assert_answers_are_the_drivers();
}

#[test]
fn the_card_is_the_limit() {
    on_pocl_only!();
    takers(&Domain::new()).assert_the_card_is_the_limit();
}

#[test]
fn racers_fill_the_limit_exactly() {
    on_pocl_only!();
    takers(&Domain::new()).assert_racers_fill_the_limit_exactly();
}

#[test]
fn a_reserve_is_neither_taken_nor_shown() {
    on_pocl_only!();
    takers(&Domain::new()).assert_a_reserve_is_neither_taken_nor_shown();
}

/// The driver's figure leaves out what members have not used yet, so only the lower of it and theirs can be relied on.
#[test]
fn what_the_driver_says_is_free_cannot_give_a_reserve_away() {
    on_pocl_only!();
    let domain = Domain::new();
    let takers = takers(&domain);
    let mut server = takers.start(&[("XSCHED_RESERVE", "900m")]);
    server.take("buffer", 40 * MIB);
    for (outsiders, room) in [("10", 124 * MIB), ("100", 64 * MIB)] {
        let mut other = takers.start(&[("LAYER_OUTSIDERS", outsiders)]);
        assert_eq!((other.card().free, other.try_take("buffer", room + MIB)), (room, Err(FAILURE)));
        other.take("buffer", room);
        other.finish().assert_one_warning(&["reserves 900 MiB", "outsiders"]);
    }
    server.finish().assert_clean();
}

#[test]
fn a_program_that_only_allocates_is_listed_and_no_rival() {
    on_pocl_only!();
    let domain = Domain::new();
    let echo = C::Echo.linked(&domain).env("POCL_MEMORY_LIMIT", "1");
    takers(&domain).assert_a_taker_is_listed_and_no_rival(|| start_echo(&echo));
}

/// NVIDIA's driver gets a buffer's memory at its first use, and must not be asked to find room for it twice.
#[test]
fn a_buffer_of_most_of_the_limit_can_be_used_and_replaced() {
    let (domain, _turn) = (Domain::new(), gpu_turn());
    let (limit, bytes) = if on_gpu() { ("4g", 3072 * MIB) } else { ("48m", 32 * MIB) };
    let program = on_device(client(&domain, &[LINK_TO_LOADER])).env("XSCHED_MEMORY", limit);
    let mut taker = Taker::start(&domain, &program);
    let slot = taker.take("buffer", bytes);
    taker.run(&format!("use {slot}"));
    assert!(taker.held() >= bytes);
    taker.give(slot);
    taker.run(&format!("churn {bytes} {}", if on_gpu() { 20 } else { 300 }));
    wait_until("the last buffer is gone", || taker.held() < bytes);
    domain.assert_scheduled(taker.finish().assert_clean().pid);
}

#[test]
fn a_buffer_counts_for_as_long_as_the_driver_has_it() {
    on_pocl_only!();
    let domain = Domain::new();
    let mut taker = takers(&domain).limited("48m");
    for way in ["retain", "part", "view", "park"] {
        let buffer = taker.take("buffer", 32 * MIB);
        let keeper = taker.ask(&format!("{way} {buffer}"));
        taker.give(buffer);
        assert_eq!((taker.try_take("buffer", 32 * MIB), taker.held()), (Err(FAILURE), 32 * MIB), "{way}");
        taker.run(&if way == "park" { "go".into() } else { format!("give {keeper}") });
    }
    taker.wait_until_it_holds(0);
    taker.finish().assert_one_warning(&["limit of 48 MiB"]);
}

#[test]
fn on_intels_driver_a_buffer_counts_until_its_last_release_with_no_callback() {
    on_pocl_only!();
    let domain = Domain::new();
    let mut taker = takers(&domain).start(&[("LAYER_INTEL", "1")]);
    let buffer = taker.take("buffer", 32 * MIB);
    let keeper = taker.ask(&format!("retain {buffer}"));
    taker.give(buffer);
    assert_eq!(taker.held(), 32 * MIB);
    taker.run(&format!("give {keeper}"));
    assert_eq!(taker.held(), 0);
    taker.finish().assert_clean();
}

#[test]
fn an_address_counts_until_its_command_has_run() {
    on_pocl_only!();
    let domain = Domain::new();
    let mut taker = takers(&domain).limited("48m");
    let buffer = taker.take("buffer", MIB);
    for kind in ["queued-svm", "own-svm"] {
        let address = taker.take(kind, 32 * MIB);
        taker.run(&format!("park {buffer}"));
        taker.give(address);
        assert_eq!((taker.try_take("svm", 32 * MIB), taker.held()), (Err(NULL), 33 * MIB), "{kind}");
        taker.run("go");
    }
    taker.wait_until_it_holds(MIB);
    taker.finish().assert_one_warning(&["limit of 48 MiB"]);
}

#[test]
fn the_hosts_memory_counts_where_the_device_needs_its_own_for_it() {
    on_pocl_only!();
    let domain = Domain::new();
    let takers = takers(&domain);
    for (settings, counted) in [(&[][..], "pinned"), (&[("LAYER_DISCRETE", "1")], "lent")] {
        let mut taker = takers.start(settings);
        taker.take("svm", 8 * MIB);
        for kind in ["over-last", "imported", "pinned", "lent"] {
            let slot = taker.take(kind, 4 * MIB);
            assert_eq!(
                taker.held(),
                if kind == counted { 12 * MIB } else { 8 * MIB },
                "{kind}, {settings:?}"
            );
            taker.give(slot);
        }
        taker.finish().assert_clean();
    }
}

#[test]
fn a_buffer_counts_once_on_each_device_of_its_context() {
    on_pocl_only!();
    let domain = Domain::new();
    let plain = on_pocl(client(&domain, &[LINK_TO_LOADER])).env("XSCHED_MEMORY", "48m");
    let two = plain.clone().env("POCL_DEVICES", "pthread pthread").arg("all");
    let two = two.env("OPENCL_LAYERS", compile_layer(domain.scratch(), include_str!("../../c/uuids.c"), &[]));
    for (program, devices) in [(two, 2), (plain.arg("parts"), 1)] {
        let mut taker = Taker::start(&domain, &program);
        let slot = taker.take("buffer", 32 * MIB);
        assert_eq!(taker.try_take("buffer", 32 * MIB), Err(FAILURE));
        // Its queue is on a device that it has joined already.
        taker.run(&format!("use {slot}"));
        assert_eq!(Vec::from_iter(taker.accounts().iter().map(|it| it.held)), vec![32 * MIB; devices]);
        taker.give(slot);
        taker.wait_until_it_holds(0);
        taker.finish().assert_one_warning(&["limit of 48 MiB"]);
    }
}

#[test]
fn only_a_context_on_nvidias_device_joins_it() {
    on_pocl_only!();
    let domain = Domain::new();
    let mut takers = takers(&domain);
    for _ in ["by its device", "by its kind"] {
        for (vendor, joined) in [("0x10de", 1), ("0x1002", 0)] {
            let mut taker = takers.start(&[("LAYER_VENDOR", vendor)]);
            taker.card();
            assert_eq!(taker.accounts().len(), joined, "{vendor}");
            taker.finish().assert_clean();
        }
        takers.program = takers.program.arg("all");
    }
}

#[test]
fn the_drivers_own_lack_of_memory_is_explained() {
    on_pocl_only!();
    let domain = Domain::new();
    let mut taker = takers(&domain).start(&[("XSCHED_NAME", "greedy")]);
    taker.take("buffer", 8 * MIB);
    assert_eq!((taker.try_take("buffer", 13 * MIB), taker.held()), (Err(FAILURE), 8 * MIB));
    taker.finish().assert_one_warning(&["13 MiB is more than the device has left", "greedy", "holds 8 MiB"]);
}

#[test]
fn a_forked_child_has_an_account_of_its_own() {
    on_pocl_only!();
    let domain = Domain::new();
    let mut taker = takers(&domain).start(&[]);
    let slot = taker.take("buffer", 8 * MIB);
    taker.take("buffer", 2 * MIB);
    let child = taker.number(&format!("fork {slot}")) as u32;
    let of_child = domain.members().into_iter().find(|unit| unit.pid == child).map(|unit| unit.memory.held);
    assert_eq!((of_child, taker.held()), (Some(8 * MIB), 10 * MIB));
    taker.run("end the child");
    taker.give(slot);
    assert_eq!(taker.held(), 2 * MIB);
    taker.finish().assert_clean();
}

#[test]
fn addresses_end_with_their_context() {
    on_pocl_only!();
    let domain = Domain::new();
    let mut taker = takers(&domain).start(&[]);
    taker.take("usm", 8 * MIB);
    assert_eq!(taker.held(), 8 * MIB);
    taker.run("end");
    taker.wait_until_it_holds(0);
    taker.finish().assert_clean();
}

/// The client's books have the driver's own sizes, and its word for each object's end.
#[test]
fn the_account_never_drifts() {
    on_pocl_only!();
    let domain = Domain::new();
    let takers = takers(&domain);
    for seed in 0..3 {
        let (mut random, mut taker) = (fastrand::Rng::with_seed(seed), takers.limited("250m"));
        // Each with whether it is a whole buffer.
        let mut live: Vec<(u64, bool)> = Vec::new();
        for step in 0..400 {
            let buffer = random.choice(Vec::from_iter(live.iter().filter(|it| it.1).map(|it| it.0)));
            match (random.u32(..100), buffer) {
                (0..1, _) => assert!(taker.try_take("buffer", 252 * MIB).is_err()),
                (1..3, _) => assert_eq!(taker.try_take("buffer", 13 * MIB), Err(FAILURE)),
                (3..10, Some(buffer)) => taker.run(&format!("park {buffer}")),
                (10..25, Some(buffer)) => {
                    let way = random.choice(["retain", "part", "view"]).unwrap();
                    live.push((taker.number(&format!("{way} {buffer}")), way == "retain"));
                }
                (25..65, _) if !live.is_empty() => taker.give(live.swap_remove(random.usize(..live.len())).0),
                _ => {
                    let kind = if random.bool() { "buffer" } else { random.choice(KINDS).unwrap().0 };
                    live.extend(
                        taker.try_take(kind, random.u64(1..5) * MIB).map(|slot| (slot, kind == "buffer")),
                    );
                }
            }
            if step % 10 == 9 {
                taker.run("go");
                wait_until(&format!("seed {seed}, step {step}: it agrees"), || {
                    taker.number("books") == taker.held()
                });
            }
        }
        live.into_iter().for_each(|(slot, _)| taker.give(slot));
        taker.wait_until_it_holds(0);
        taker.finish().assert_success();
    }
}

/// A hold that does not begin a new epoch is not logged. Nor does it wake the watcher, and so it may never end.
#[test]
fn the_first_hold_of_a_program_that_was_dormant_begins_an_epoch() {
    let domain = Domain::new();
    let mut capped =
        Client::start(&crate::gated(&domain, 0).env("XSCHED_CAP", "20").env("XSCHED_LOG", "debug"));
    capped.request("rounds 2 1");
    domain.wait_for(capped.pid(), "held twice", |unit| unit.holds >= 2);
    capped.request("idle");
    let outcome = capped.0.finish();
    let modes: Vec<_> = outcome.stderr.lines().filter(|line| line.contains("Mode {")).collect();
    assert!(modes[0].contains("epoch: 1") && modes[0].contains("held: false"), "{outcome}");
    assert!(modes.iter().find(|mode| mode.contains("epoch: 2")).unwrap().contains("held: true"), "{outcome}");
}
