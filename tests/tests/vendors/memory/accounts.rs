//! What is counted, and that counting changes no answer.

use fastrand::Rng;
use standin_device::pools::CHUNK;

use super::MIB;
use super::stage::{CAPACITY, Client, Stage};
use crate::vendor::{ASCEND, Vendor};

for_both! {
    each_kind_is_counted_until_it_is_freed,
    mapped_memory_lives_until_its_handles_and_mappings_are_gone,
    what_a_destroyed_pool_has_given_out_counts_until_it_is_freed,
    the_account_never_drifts_from_the_books,
    with_no_limit_each_answer_is_as_unloaded,
    mistakes_are_answered_as_unloaded_even_past_the_limit,
}

fn each_kind_is_counted_until_it_is_freed(vendor: &Vendor) {
    let stage = stage!(vendor);
    let mut client = stage.open(&stage.plain());
    for kind in &stage.kinds {
        let made = client.take(kind, 8 * MIB);
        assert!(client.held(0, kind) >= 8 * MIB, "{kind}");
        client.give(kind, made);
        client.held(0, kind);
        client.run("trim");
        assert_eq!(client.held(0, kind), 0, "{kind}");
    }
    client.take("plain", MIB);
    let of_host = client.take("host", 8 * MIB);
    assert_eq!(client.held(0, "with the host's memory"), MIB);
    client.give("host", of_host);
    assert_eq!(client.held(0, "without the host's memory"), MIB);
    client.child.finish().assert_clean();
}

fn mapped_memory_lives_until_its_handles_and_mappings_are_gone(vendor: &Vendor) {
    let (stage, bytes) = (stage!(vendor), 4 * MIB);
    let mut client = stage.open(&stage.plain());
    let handle = client.take("physical", bytes);
    let [first, second] = [0; 2].map(|_| client.run(&format!("map {handle} {bytes}"))[0]);
    let steps =
        format!("give physical {handle}, unmap {first} {bytes}, retain {second}, unmap {second} {bytes}");
    for step in steps.split(", ") {
        client.run(step);
        assert_eq!(client.held(0, step), bytes);
    }
    client.give("physical", handle);
    assert_eq!(client.held(0, "in the end"), 0);
}

fn what_a_destroyed_pool_has_given_out_counts_until_it_is_freed(vendor: &Vendor) {
    let stage = stage!(vendor);
    let mut client = stage.open(&stage.plain());
    let [freed, kept] = [0; 2].map(|_| client.take("pooled", CHUNK));
    client.run(&format!("give pooled {freed}, end-pool, wait"));
    assert_eq!(client.held(0, "after the pool's end"), CHUNK);
    client.give("pooled", kept);
    assert_eq!(client.held(0, "in the end"), 0);
}

#[test]
fn ascends_memory_ends_with_the_devices_last_context() {
    let stage = stage!(&ASCEND);
    let mut client = stage.open(&stage.plain());
    let mut assert_left = |steps: &str, bytes| {
        let results = client.run(steps);
        assert_eq!(client.held(0, steps), bytes, "{steps}");
        results
    };
    let take = format!("take plain {CHUNK}, take physical {CHUNK}, pool, take pooled {CHUNK}");
    assert_left(&format!("{take}, device 0, release"), 3 * CHUNK);
    assert_left("release", 0);

    let context = assert_left(&format!("device 0, context, take plain {MIB}"), MIB)[0];
    assert_left(&format!("end-context {context}"), MIB);
    let context = assert_left("context, release", MIB)[0];
    assert_left(&format!("end-context {context}"), 0);

    assert_left(&format!("device 0, stream, {take}"), 3 * CHUNK);
    assert_left("finalize", 0);
}

/// What a client has on one device: each with its kind, which may also be `mapping`, its address or handle, and its size.
type Things = Vec<(&'static str, usize, usize)>;

/// Returns whether an allocation was refused.
fn take_any_step(stage: &Stage, client: &mut Client, things: &mut Things, random: &mut Rng) -> bool {
    let index = random.usize(..things.len().max(1));
    match (random.u8(..100), things.get(index).copied()) {
        (0..45, _) => {
            let kind = stage.kinds[random.usize(..stage.kinds.len())];
            let bytes = match kind {
                // The stand-in would round these up, where AMD's runtime does not.
                "pooled" | "captured" | "node" | "any_node" => CHUNK,
                "plain" | "managed" | "in_stream" => random.usize(1..48 * MIB),
                _ => 2 * MIB * random.usize(1..24),
            };
            let answer = client.ask(&format!("take {kind} {bytes}"));
            assert!([0, stage.out_of_memory].contains(&answer.status), "{kind}: {answer:?}");
            things.extend((answer.status == 0).then_some((kind, answer.results[0], bytes)));
            return answer.status != 0;
        }
        (45..65, Some(("physical", handle, bytes))) => {
            things.push(("mapping", client.run(&format!("map {handle} {bytes}"))[0], bytes));
        }
        (45..55, Some(("mapping", at, bytes))) => {
            things.push(("physical", client.run(&format!("retain {at}"))[0], bytes));
        }
        (45..85, Some((kind, made, bytes))) => {
            things.swap_remove(index);
            client.run(&match kind {
                "mapping" => format!("unmap {made} {bytes}"),
                _ => format!("give {kind} {made}"),
            });
        }
        (85..90, _) => _ = client.run("trim"),
        (90..94, _) => _ = client.run("end-pool, pool"),
        (94, _) => {
            things.clear();
            client.run("reset");
        }
        _ => _ = client.run("wait"),
    }
    false
}

fn the_account_never_drifts_from_the_books(vendor: &Vendor) {
    let stage = stage!(vendor);
    for (seed, limit) in [(1, "none"), (2, "25%"), (3, "25%")] {
        let (mut client, mut random) = (stage.start(&stage.limited(limit)), Rng::with_seed(seed));
        let (mut things, mut refusals) = (<[Things; 2]>::default(), 0);
        for step in 0..600 {
            let gpu = random.usize(..2);
            // A reset has ended its stream and its pool too.
            let start = if things[gpu].is_empty() { ", stream, pool" } else { "" };
            client.run(&format!("device {gpu}{start}"));
            refusals += usize::from(take_any_step(&stage, &mut client, &mut things[gpu], &mut random));
            let held = [0, 1].map(|gpu| client.held(gpu, &format!("after step {step} of seed {seed}")));
            assert!(limit == "none" || held.iter().all(|held| *held <= CAPACITY / 4), "{held:?}");
        }
        assert!(limit == "none" || refusals > 0, "seed {seed} never met the limit");
    }
}

/// The first of the allocations are more than the device has, so the library asks the driver about memory after them.
fn with_no_limit_each_answer_is_as_unloaded(vendor: &Vendor) {
    let stage = stage!(vendor);
    for flaws in ["", "sticky-error"] {
        let program = stage.plain().env("STANDIN_HIP_FLAWS", flaws);
        let [unloaded, (loaded, outcome)] = [program.unloaded(), program].map(|program| {
            let (mut client, mut answers) = (stage.open(&program), Vec::new());
            for (bytes, kind) in
                [2 * CAPACITY, 8 * MIB].iter().flat_map(|it| stage.kinds.iter().map(move |kind| (it, kind)))
            {
                let mut answer = client.ask(&format!("take {kind} {bytes}"));
                answer.results[0] = answer.results[0].min(2);
                answers.push((*kind, answer, client.run("card, totals")));
            }
            (answers, client.child.finish())
        });
        loaded.iter().zip(&unloaded.0).for_each(|(loaded, unloaded)| assert_eq!(loaded, unloaded, "{flaws}"));
        outcome.assert_one_warning(&["out of memory", "2 GiB is more than the device has left"]);
    }
}

fn mistakes_are_answered_as_unloaded_even_past_the_limit(vendor: &Vendor) {
    let stage = stage!(vendor);
    let wanted = stage.open(&stage.plain().unloaded()).run("mistakes");
    assert!(wanted.iter().filter(|status| **status != 0).count() > 40, "{wanted:?}");
    for program in [stage.plain(), stage.limited("64m")] {
        let mut client = stage.open(&program);
        client.take("plain", MIB);
        assert_eq!(client.run("mistakes"), wanted);
        assert_eq!(client.held(0, "after the mistakes"), MIB);
        client.child.finish().assert_clean();
    }
}
