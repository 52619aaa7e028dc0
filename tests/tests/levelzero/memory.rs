//! Accounts of device memory, limits and reserves. `memory.c` is the client.

use sched_core::model::DeviceId;
use standin_device::identity::uuid;
use xsched_tests::takers::{self, CARD, MIB, Taker, Takers};
use xsched_tests::{Api, Program, Rig, compile_c};

use crate::on_each_loader;

/// `ZE_RESULT_ERROR_OUT_OF_DEVICE_MEMORY`.
const LACK: i64 = 0x7000_0003;

const KINDS: [(&str, i64); 10] = [
    ("device", LACK),
    ("relaxed", LACK),
    ("shared", LACK),
    ("image-buffer", LACK),
    ("image-1d-array", LACK),
    ("image-2d", LACK),
    ("image-2d-array", LACK),
    ("image-3d", LACK),
    ("physical", LACK),
    ("mapped", LACK),
];
const UNCOUNTED: [&str; 5] = ["host", "anywhere", "imported", "image-imported", "physical-on-host"];

fn rig() -> Rig {
    Rig::new(Api::LevelZero, 2)
}

/// The client, which still needs its route.
fn client(rig: &Rig) -> Program {
    takers::write_header(&rig.domain);
    let path =
        compile_c(rig.domain.scratch(), "taker", include_str!("memory.c"), &["-Werror", "-lze_loader"]);
    let program = rig.adopt(Api::LevelZero, Program::new(path));
    program.env("STANDIN_MEMORY", CARD.to_string()).env("ZES_ENABLE_SYSMAN", "1")
}

fn takers(rig: &Rig) -> Takers<'_> {
    Takers { domain: &rig.domain, program: client(rig).arg("linked"), kinds: &KINDS }
}

fn on_each_route(check: impl Fn(&Takers)) {
    let rig = rig();
    for program in on_each_loader(client(&rig)) {
        for route in ["linked", "dlsym", "tables"] {
            check(&Takers { domain: &rig.domain, program: program.clone().arg(route), kinds: &KINDS });
        }
    }
}

/// The physical size, the size and what is free, in MiB.
fn sysman(taker: &mut Taker) -> Vec<u64> {
    taker.ask("sysman").split(' ').map(|bytes| bytes.parse::<u64>().unwrap() / MIB).collect()
}

#[test]
fn each_kind_counts_up_to_the_limit_however_it_is_found() {
    on_each_route(|takers| takers.assert_each_kind_counts_up_to_the_limit());
}

#[test]
fn answers_are_the_drivers_with_no_limit_and_for_bad_arguments() {
    takers(&rig()).assert_answers_are_the_drivers();
}

#[test]
fn the_card_is_the_limit_however_it_is_asked_for() {
    on_each_route(|takers| {
        takers.assert_the_card_is_the_limit();
        let mut taker = takers.limited("64m");
        assert_eq!((sysman(&mut taker), taker.accounts()), (vec![64; 3], vec![]));
        taker.take("device", 24 * MIB);
        assert_eq!(sysman(&mut taker), [64, 64, 40]);
        taker.finish().assert_clean();
    });
}

#[test]
fn sysman_is_left_alone_with_no_limit_or_no_way_to_tell_the_device() {
    let rig = rig();
    let takers = takers(&rig);
    for (limit, flaws) in [("none", ""), ("64m", "no-uuid"), ("64m", "tiled")] {
        let mut taker = takers.start(&[("XSCHED_MEMORY", limit), ("STANDIN_ZE_FLAWS", flaws)]);
        taker.take("device", 24 * MIB);
        assert_eq!((sysman(&mut taker), taker.held()), (vec![1024, 1024, 1000], 24 * MIB), "{flaws}");
        taker.finish().assert_clean();
    }
}

#[test]
fn racers_fill_the_limit_exactly() {
    takers(&rig()).assert_racers_fill_the_limit_exactly();
}

#[test]
fn a_reserve_is_neither_taken_nor_shown() {
    takers(&rig()).assert_a_reserve_is_neither_taken_nor_shown();
}

#[test]
fn what_outsiders_hold_comes_out_of_the_others_room() {
    let rig = rig();
    let takers = takers(&rig);
    let (mut server, mut other) = (takers.start(&[("XSCHED_RESERVE", "800m")]), takers.start(&[]));
    let mut outsider = Taker::start(&rig.domain, &takers.program.unloaded());
    server.take("device", 2 * MIB);
    outsider.take("device", 100 * MIB);
    assert_eq!((other.card().free, sysman(&mut other)), (124 * MIB, vec![1024, 1024, 124]));
    assert_eq!(other.try_take("device", 126 * MIB), Err(LACK));
    other.take("device", 124 * MIB);
    server.take("relaxed", 798 * MIB);
    assert_eq!(server.try_take("device", 2 * MIB), Err(LACK));
    other.finish().assert_one_warning(&["reserves 800 MiB", "outsiders and the driver hold 100 MiB"]);
    server.finish().assert_one_warning(&["more than the device has left", "hold 100 MiB"]);
}

#[test]
fn a_program_that_only_allocates_is_listed_and_no_rival() {
    let rig = rig();
    takers(&rig).assert_a_taker_is_listed_and_no_rival(|| {
        let [worker] = rig.join([rig.program(0).env("STANDIN_MEMORY", CARD.to_string())]);
        worker.child
    });
}

#[test]
fn imports_and_the_hosts_memory_count_nothing() {
    let rig = rig();
    let mut taker = takers(&rig).limited("16m");
    taker.take("device", 16 * MIB);
    for kind in UNCOUNTED {
        let slot = taker.take(kind, 32 * MIB);
        assert_eq!(taker.held(), 16 * MIB, "{kind}");
        taker.give(slot);
        assert_eq!(taker.held(), 16 * MIB, "{kind}");
    }
    taker.finish().assert_clean();
}

#[test]
fn the_account_never_drifts_from_the_drivers_books() {
    let rig = rig();
    let takers = takers(&rig);
    let kinds: Vec<_> = KINDS.iter().map(|(kind, _)| *kind).chain(UNCOUNTED).chain(["physical"; 3]).collect();
    for seed in 0..4 {
        let (mut random, mut taker) = (fastrand::Rng::with_seed(seed), takers.limited("60m"));
        let books = |taker: &Taker, gpu| rig.devices.machine.held_by(taker.pid(), gpu) as u64;
        // Each slot with its kind and its context.
        let (mut live, mut refusals) = (Vec::<(u64, &str, usize)>::new(), 0);
        for step in 0..500 {
            let chosen = (!live.is_empty()).then(|| random.usize(..live.len()));
            let (context, gpu) = (chosen.map_or(0, |index| live[index].2), random.usize(..2));
            taker.run(&format!("use {context} {gpu}"));
            match (random.u32(..100), chosen.map(|index| (index, live[index]))) {
                (0..1, _) => {
                    taker.run(&format!("renew {context}"));
                    live.retain(|(.., its)| *its != context);
                }
                (1..6, Some((_, (slot, ..)))) => assert_ne!(taker.number(&format!("botch {slot}")), 0),
                (6..40, Some((_, (slot, "physical", _)))) => {
                    live.push((taker.number(&format!("map {slot}")), "mapped", context))
                }
                (30..60, Some((index, _))) => taker.give(live.swap_remove(index).0),
                _ => {
                    let (kind, bytes, context) =
                        (*random.choice(&kinds).unwrap(), random.u64(1..5) * 2 * MIB, random.usize(..2));
                    taker.run(&format!("use {context} {gpu}"));
                    let fits = UNCOUNTED.contains(&kind) || books(&taker, gpu) + bytes <= 60 * MIB;
                    let taken = taker.try_take(kind, bytes);
                    assert_eq!(taken.err(), (!fits).then_some(LACK), "seed {seed}, step {step}: {kind}");
                    live.extend(taken.map(|slot| (slot, kind, context)));
                    refusals += u32::from(!fits);
                }
            }
            let members = rig.domain.members();
            for gpu in 0..2 {
                let unit = members
                    .iter()
                    .find(|it| (it.pid, it.device) == (taker.pid(), DeviceId::of(&uuid(gpu)).0));
                assert_eq!(
                    unit.map_or(0, |it| it.memory.held),
                    books(&taker, gpu),
                    "seed {seed}, step {step}"
                );
            }
        }
        assert!(refusals > 0, "seed {seed} never reached the limit");
        (0..2).for_each(|context| taker.run(&format!("renew {context}")));
        assert_eq!(taker.held(), 0);
        taker.finish().assert_success();
    }
}
