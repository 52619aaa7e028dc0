//! The limit and reserves: what they refuse, and the card that they show.

use standin_device::pools::CHUNK;
use xsched_tests::Api;

use super::MIB;
use super::stage::{CAPACITY, Stage};
use crate::vendor::{ASCEND, HIP, Vendor};

for_both! {
    each_kind_is_refused_past_the_limit_and_fits_once_there_is_room,
    racing_threads_fill_the_limit_exactly,
    a_job_sees_a_card_of_its_limits_size,
    anothers_reserve_is_neither_taken_nor_shown_as_free,
}

const LIMIT: usize = 128 * MIB;

fn each_kind_is_refused_past_the_limit_and_fits_once_there_is_room(vendor: &Vendor) {
    let stage = stage!(vendor);
    for flaws in ["", "sticky-error"] {
        let mut client = stage.open(&stage.limited("128m").env("STANDIN_HIP_FLAWS", flaws));
        for kind in &stage.kinds {
            let filler = client.take("plain", LIMIT - MIB);
            client.assert_refused(kind, 8 * MIB);
            assert_eq!(client.held(0, kind), LIMIT - MIB, "{kind}");
            client.give("plain", filler);
            let made = client.take(kind, 8 * MIB);
            client.run(&format!("give {kind} {made}, trim"));
        }
        client.take("host", 2 * LIMIT);
        client.child.finish().assert_one_warning(&["out of memory", "limit of 128 MiB"]);
    }
}

#[test]
fn hips_refusal_is_that_of_a_card_of_the_limits_size() {
    let stage = stage!(&HIP);
    let small = stage.plain().unloaded().env("STANDIN_MEMORY", LIMIT.to_string());
    let [mut small, mut limited] = [small, stage.limited("128m")].map(|program| stage.open(&program));
    // A smaller card can be oversubscribed with the one, and refuses the other only at the launch.
    for kind in stage.kinds.iter().filter(|kind| !["managed", "captured", "node", "any_node"].contains(kind))
    {
        assert_eq!(limited.assert_refused(kind, 2 * LIMIT), small.assert_refused(kind, 2 * LIMIT), "{kind}");
    }
}

#[test]
fn what_hips_graphs_have_not_freed_serves_no_other_graph() {
    let stage = stage!(&HIP);
    let mut client = stage.open(&stage.limited("128m"));
    let made = client.take("captured", 3 * CHUNK);
    client.assert_refused("node", 3 * CHUNK);
    client.give("captured", made);
    client.take("node", 3 * CHUNK);
    assert_eq!(client.held(0, "in the end"), 3 * CHUNK);
}

fn racing_threads_fill_the_limit_exactly(vendor: &Vendor) {
    let stage = stage!(vendor);
    let program = stage.limited("128m").env("XSCHED_JOB", "racers");
    let mut clients = [0; 2].map(|_| stage.open(&program));
    clients.iter_mut().for_each(|client| client.child.send(&format!("race 40 {}", 2 * MIB)));
    let lines = clients.each_mut().map(|client| client.child.line());
    let blocks = lines
        .iter()
        .map(|line| line.strip_prefix("0 0 ").expect("success").parse::<usize>().expect("a number"));
    assert_eq!(blocks.sum::<usize>() * 2 * MIB, LIMIT);
    assert_eq!(clients.iter().map(|client| client.held(0, "after the race")).sum::<usize>(), LIMIT);
    assert_eq!(stage.rig.devices.machine.peak(0), LIMIT);
}

fn a_job_sees_a_card_of_its_limits_size(vendor: &Vendor) {
    let stage = stage!(vendor);
    for (limit, bytes) in [("128m", LIMIT), ("50%", CAPACITY / 2), ("8g", CAPACITY)] {
        let mut client = stage.open(&stage.limited(limit));
        for held in [0, 8 * MIB] {
            assert_eq!(client.run("card"), [bytes - held, bytes, bytes], "{limit}");
            let totals = client.run("totals");
            assert!(!totals.is_empty() && totals.iter().all(|total| *total == bytes), "{limit}: {totals:?}");
            client.take("plain", 8 * MIB);
        }
        client.take("plain", bytes - 16 * MIB);
        assert_eq!(client.run("card, device 1, card"), [0, bytes, bytes, bytes, bytes, bytes], "{limit}");
        client.child.finish().assert_clean();
    }
}

/// The stand-in has half of its memory in huge pages, and no DDR. Any other attribute of a device is all ones.
#[test]
fn no_part_of_ascends_memory_is_larger_than_the_card() {
    let stage = stage!(&ASCEND);
    for (limit, free, total) in [("128m", LIMIT - MIB, LIMIT), ("75%", CAPACITY / 2, CAPACITY / 2)] {
        let mut client = stage.open(&stage.limited(limit));
        client.take("plain", MIB);
        assert_eq!(client.run("parts"), [free, total, 0, 0, usize::MAX], "{limit}");
    }
}

fn anothers_reserve_is_neither_taken_nor_shown_as_free(vendor: &Vendor) {
    let (stage, left) = (stage!(vendor), CAPACITY / 4 - 8 * MIB);
    let mut outsider = stage.open(&stage.plain().unloaded());
    outsider.take("plain", 8 * MIB);
    let mut server = stage.open(&stage.plain().env("XSCHED_RESERVE", "75%").env("XSCHED_NAME", "server"));
    server.take("plain", MIB);

    let mut other = stage.open(&stage.plain());
    assert_eq!(other.run("card"), [left, CAPACITY, CAPACITY]);
    other.take("plain", left);
    stage.kinds.iter().for_each(|kind| _ = other.assert_refused(kind, 8 * MIB));
    assert_eq!(other.run("card"), [0, CAPACITY, CAPACITY]);

    server.take("plain", CAPACITY / 4 * 3 - MIB);
    server.child.finish().assert_clean();
    other.child.finish().assert_one_warning(&["out of memory", "reserved", "server"]);
}

/// A part of the card would be taken twice if both back ends took it.
#[test]
fn hip_over_cuda_counts_each_allocation_once_and_shows_one_limit() {
    let (stage, limit) = (Stage::new(&HIP, &header!(HIP), Api::HipOverCuda), CAPACITY / 2);
    for flaws in ["", "unheard-memory"] {
        let mut client = stage.start(&stage.limited("50%").env("STANDIN_CUDA_FLAWS", flaws));
        client.run("device 0, stream");
        for kind in ["plain", "uncached", "managed", "in_stream", "captured"] {
            let before = client.held(0, kind);
            client.take(kind, CHUNK);
            assert_eq!(client.held(0, kind), before + CHUNK, "{kind} {flaws}");
            assert_eq!(client.run("card"), [limit - before - CHUNK, limit, limit], "{kind} {flaws}");
        }
        let rest = client.run("card")[0];
        let made = client.take("plain", rest);
        ["plain", "managed", "in_stream"].iter().for_each(|kind| _ = client.assert_refused(kind, 8 * MIB));
        client.give("plain", made);
        assert_eq!(client.held(0, flaws), limit - rest);
        client.child.finish().assert_one_warning(&["out of memory", "limit of 512 MiB"]);
    }
}
