//! `XSCHED_RESERVE`.

use xsched_tests::on_gpu;

use super::caller::Caller;
use super::kinds::{KINDS, Kind};
use super::stage::{CAPACITY, Stage};
use super::{GIB, MIB, OUT_OF_MEMORY};

in_each_mode! {
    a_reserve_is_not_shown_as_free on_gpu,
    a_reserve_cannot_be_taken_in_any_way,
    racing_threads_leave_the_reserve_whole,
    what_fits_is_never_refused_beside_a_busy_reserve,
    managed_memory_beside_a_reserve_keeps_no_newcomer_out,
    what_outsiders_hold_comes_out_of_the_others_room,
    a_reserve_holds_from_the_launch_and_then_on_the_devices_in_use,
    a_reserve_holds_on_visible_devices_only,
    a_reserve_ends_with_its_job,
    an_unmet_reserve_is_told_and_fills,
    the_older_of_two_reserves_fills_first,
    a_reserve_can_be_set_and_taken_back,
}

/// What others keep from `caller` on its device, which is the GPU of that number.
#[track_caller]
fn kept(stage: &Stage, caller: &mut Caller) -> usize {
    let held: usize = stage.machine().holdings(caller.device).iter().map(|holding| holding.resident).sum();
    CAPACITY - held - caller.info().0
}

/// Takes all that is shown as free, after which there is no more.
#[track_caller]
fn fill(caller: &mut Caller) -> usize {
    let free = caller.info().0;
    let at = caller.alloc(free);
    assert_eq!(caller.try_alloc(2 * MIB), Err(OUT_OF_MEMORY));
    at
}

fn a_reserve_is_not_shown_as_free(stage: &Stage) {
    let mut server = stage.open(&stage.reserving("server", "2g"));
    let [mut other, mut outsider] = [stage.plain(), stage.plain().unloaded()].map(|it| stage.open(&it));
    // The two drivers' figures differ a little on a real GPU, and ours are whole pages.
    let slack = if on_gpu() { 8 * MIB } else { 0 };
    for bytes in [256 * MIB, 512 * MIB] {
        server.alloc(bytes);
        let ((free, total), unfilled) = (outsider.info(), 2 * GIB - server.held());
        assert_eq!((server.info(), other.info().1), ((free, total), total));
        let [old, new] = other.nvml(0);
        for shown in [other.info().0, old.free, new.free] {
            assert!(shown.abs_diff(free - unfilled) <= slack, "{shown} is not {free} - {unfilled}");
        }
        assert!((new.reserved + new.used + new.free).abs_diff(new.total) <= slack, "{new:?}");
    }
    other.finish().assert_clean();
    server.finish().assert_clean();
}

fn a_reserve_cannot_be_taken_in_any_way(stage: &Stage) {
    let mut server = stage.open(&stage.reserving("server", "1g"));
    let mut training = stage.open(&stage.of_job("training"));
    fill(&mut training);
    for kind in KINDS {
        assert_eq!(training.take(kind, 64 * MIB), Err(OUT_OF_MEMORY), "{kind:?}");
    }
    // What the server frees is kept for it again.
    for kind in [Kind::Plain, Kind::Mapped] {
        let taken = server.take(kind, GIB - server.held()).unwrap();
        server.give_back(taken);
        assert_eq!(training.try_alloc(2 * MIB), Err(OUT_OF_MEMORY));
    }
    training.finish().assert_one_warning(&["out of memory", "reserved", "server", "reserves 1 GiB"]);
    server.finish().assert_clean();
}

fn what_fits_is_never_refused_beside_a_busy_reserve(stage: &Stage) {
    let (mut server, mut other) = (stage.open(&stage.reserving("server", "2g")), stage.open(&stage.plain()));
    let (unfilled, room) = (2 * GIB - server.held(), other.info().0);
    server.child.send(&format!("churn {unfilled}"));
    server.child.expect("ok");
    for _ in 0..1000 {
        assert_eq!(other.info().0, room);
        let at = other.alloc(room);
        other.free(at);
    }
    server.child.send("enough");
    assert!(server.child.line().parse::<usize>().unwrap() > 0);
    [server, other].into_iter().for_each(|caller| _ = caller.finish().assert_clean());
}

fn managed_memory_beside_a_reserve_keeps_no_newcomer_out(stage: &Stage) {
    let mut vast = stage.open(&stage.of_job("vast"));
    let _kept = vast.take(Kind::Managed, 2 * CAPACITY).unwrap();
    let _server = stage.open(&stage.reserving("server", "100m"));
    let mut newcomer = stage.open(&stage.plain());
    assert!(newcomer.info().0 >= GIB);
    newcomer.alloc(GIB);
    newcomer.finish().assert_clean();
}

fn racing_threads_leave_the_reserve_whole(stage: &Stage) {
    let mut server = stage.open(&stage.reserving("server", "1g"));
    let mut racers = [(); 2].map(|()| stage.open(&stage.plain()));
    let filler = racers[0].info().0 - 160 * MIB;
    racers[0].alloc(filler);
    racers.iter_mut().for_each(|racer| racer.child.send(&format!("race 3 200 {} plain physical", 4 * MIB)));
    let unfilled = GIB - server.held();
    for _ in 0..200 {
        let at = server.alloc(unfilled);
        server.free(at);
    }
    let blocks: usize = racers.iter_mut().map(|racer| racer.child.line().parse::<usize>().unwrap()).sum();
    assert!(blocks <= 40, "they have {blocks} blocks");
    server.alloc(unfilled);
    server.finish().assert_clean();
}

fn what_outsiders_hold_comes_out_of_the_others_room(stage: &Stage) {
    let mut server = stage.open(&stage.reserving("server", "1g"));
    let [mut training, mut outsider] = [stage.plain(), stage.plain().unloaded()].map(|it| stage.open(&it));
    outsider.alloc(2 * GIB);
    assert_eq!(kept(stage, &mut training), GIB - server.held());
    assert_eq!(training.try_alloc(GIB + 2 * MIB), Err(OUT_OF_MEMORY));
    fill(&mut training);
    server.alloc(GIB - server.held());
}

fn a_reserve_holds_from_the_launch_and_then_on_the_devices_in_use(stage: &Stage) {
    let mut server = stage.start(&stage.launched("--name server --reserve 1g"));
    let mut training = stage.start(&stage.plain());
    for device in 0..2 {
        training.enter(device);
        assert_eq!(kept(stage, &mut training), GIB, "of device {device}");
        fill(&mut training);
    }
    server.enter(0);
    server.alloc(GIB - server.held());
    assert_eq!(kept(stage, &mut training), 0);
    training.alloc(GIB);
    server.finish().assert_clean();
}

fn a_reserve_holds_on_visible_devices_only(stage: &Stage) {
    let _server = stage.start(&stage.launched("--reserve 25%").env("CUDA_VISIBLE_DEVICES", "1"));
    let mut training = stage.open(&stage.plain());
    assert_eq!(kept(stage, &mut training), 0);
    training.enter(1);
    assert_eq!(kept(stage, &mut training), CAPACITY / 4);
}

fn a_reserve_ends_with_its_job(stage: &Stage) {
    let mut training = stage.open(&stage.plain());
    let (launched, by_variable) = (stage.launched("--reserve 1g"), stage.reserving("server", "1g"));
    for (program, uses_device) in [(&launched, false), (&launched, true), (&by_variable, true)] {
        for is_killed in [false, true] {
            let server = if uses_device { stage.open(program) } else { stage.start(program) };
            assert_eq!(kept(stage, &mut training), GIB - server.held());
            _ = if is_killed { server.child.kill() } else { server.finish() };
            assert_eq!(kept(stage, &mut training), 0, "killed: {is_killed}, after {program}");
            let at = training.alloc(CAPACITY - training.held());
            training.free(at);
        }
    }
    training.finish().assert_clean();
}

fn an_unmet_reserve_is_told_and_fills(stage: &Stage) {
    for program in
        [stage.reserving("server", "2g"), stage.launched("--reserve 2g").env("CUDA_VISIBLE_DEVICES", "0")]
    {
        let mut training = stage.open(&stage.of_job("training"));
        let blocks = [GIB - training.held(), GIB, GIB].map(|bytes| training.alloc(bytes));
        let mut server = stage.open(&program);
        server.alloc(64 * MIB);
        assert_eq!(training.info().0, 0);

        training.free(blocks[1]);
        assert_eq!(training.try_alloc(2 * MIB), Err(OUT_OF_MEMORY), "what was freed is the server's");
        server.alloc(2 * GIB - server.held());
        // The command says it if that has started the job, and otherwise the library.
        let (outcome, words) =
            (server.finish(), ["reserve of 2 GiB", "lacks 1 GiB", "training", "holds 3 GiB"]);
        let told = &outcome.assert_success().stderr;
        assert!(told.lines().count() == 1 && words.iter().all(|word| told.contains(word)), "{outcome}");
    }
}

fn the_older_of_two_reserves_fills_first(stage: &Stage) {
    // Each way round, since the jobs' numbers could decide too.
    for names in [["one", "other"], ["other", "one"]] {
        let [mut old, mut young] = names.map(|name| stage.open(&stage.reserving(name, "3g")));
        assert_eq!(young.info().0, GIB - young.held());
        fill(&mut young);
        old.alloc(3 * GIB - old.held());
        old.finish().assert_clean();
        young.alloc(2 * GIB);
        young.child.wait_told("lacks 2 GiB");
    }
}

fn a_reserve_can_be_set_and_taken_back(stage: &Stage) {
    let mut training = stage.open(&stage.plain());
    let (working, waiting) =
        (stage.open(&stage.of_job("working")), stage.start(&stage.launched("--name waiting")));
    for (name, held) in [("working", working.held()), ("waiting", waiting.held())] {
        for (reserve, wanted) in [("2g", 2 * GIB - held), ("25%", GIB - held), ("none", 0)] {
            stage.xsched(&format!("set {name} --reserve {reserve}")).run().assert_success();
            assert_eq!(kept(stage, &mut training), wanted, "{reserve} for {name}");
        }
    }
}
