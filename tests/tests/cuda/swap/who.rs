//! Who gives memory to an allocation that would fail, and how much.

use std::time::{Duration, Instant};

use xsched_tests::{TIMEOUT, wait_until};

use super::model::{How, Model};
use super::stage::{MOST, PIECE, Stage, THIRD};
use crate::memory::kinds::Kind;
use crate::memory::{MIB, OUT_OF_MEMORY};

/// How long a job must have been idle before a lower one may take its memory.
const LONG_IDLE: Duration = Duration::from_secs(30);

in_each_mode! {
    lower_ones_give_first_then_equals_and_no_higher_one,
    the_equal_that_has_been_idle_longest_gives_first,
    an_idle_equal_gives_before_a_busy_one,
    a_higher_one_gives_only_when_it_has_long_been_idle,
    a_job_waits_until_a_higher_one_has_long_been_idle,
    a_reserve_is_never_taken,
    a_job_without_the_setting_is_passed_over,
    an_asker_without_the_setting_takes_only_from_lower_ones,
    only_as_much_moves_as_is_needed,
    nothing_moves_if_it_would_not_be_enough,
    a_limit_is_not_evaded_by_what_is_away,
    mates_take_from_each_other,
    a_paused_job_gives_first,
    a_job_on_another_device_gives_nothing,
}

fn away<const N: usize>(models: [&Model; N]) -> [usize; N] {
    models.map(Model::away)
}

fn lower_ones_give_first_then_equals_and_no_higher_one(stage: &Stage) {
    // The order of their idleness is the opposite.
    let [higher, equal, low, mut lowest] = [("higher", 9), ("equal", 5), ("low", 2), ("lowest", -3)]
        .map(|(name, priority)| stage.loaded(&stage.swapping(name, priority), 20 * MIB));
    lowest.train();
    lowest.advance();
    let mut asker = stage.small(&stage.swapping("asker", 5));
    for (more, wanted) in [(8, [0, 0, 0, 8]), (20, [0, 0, 8, 20]), (20, [0, 8, 20, 20])] {
        asker.overload(more * MIB).expect("there are givers");
        assert_eq!(away([&higher, &equal, &low, &lowest]), wanted.map(|it| it * MIB));
    }
    assert_eq!(asker.overload(14 * MIB), Err(OUT_OF_MEMORY));
    assert_eq!(higher.away(), 0);
    asker.end();
    lowest.advance();
    lowest.rest();
    [higher, equal, low, lowest].into_iter().for_each(|model| _ = model.end());
}

fn the_equal_that_has_been_idle_longest_gives_first(stage: &Stage) {
    let mut equals = ["a", "b", "c"].map(|name| stage.loaded(&stage.swapping(name, 0), 24 * MIB));
    let mut asker = stage.small(&stage.swapping("asker", 0));
    for order in [[1, 2, 0], [2, 0, 1]] {
        for index in order {
            equals[index].step();
            equals[index].wait_idle();
        }
        asker.overload(32 * MIB).expect("there are givers");
        assert_eq!(
            order.map(|index| equals[index].away()),
            [24 * MIB, 8 * MIB, 0],
            "idle in the order {order:?}"
        );
        asker.unload();
        equals.iter_mut().for_each(Model::verify);
    }
    equals.into_iter().chain([asker]).for_each(Model::leave);
}

fn an_idle_equal_gives_before_a_busy_one(stage: &Stage) {
    let [mut busy, idle] = ["busy", "idle"].map(|name| stage.loaded(&stage.swapping(name, 0), THIRD));
    idle.wait_idle();
    busy.train();
    busy.advance();
    let mut asker = stage.small(&stage.swapping("asker", 0));
    asker.overload(16 * MIB).expect("there are givers");
    assert_eq!(away([&busy, &idle]), [0, 16 * MIB]);
    asker.leave();
    busy.rest();
    [busy, idle].into_iter().for_each(Model::leave);
}

fn a_higher_one_gives_only_when_it_has_long_been_idle(stage: &Stage) {
    let mut asker = stage.small(&stage.swapping("asker", 0));
    let mut fixed = stage.small(&stage.fixed("fixed", 0));
    let mut server = stage.loaded(&stage.swapping("server", 10), MOST);
    let before_its_work = Instant::now();
    server.step();
    assert_eq!(asker.try_load(MOST, How::Allocated), Err(OUT_OF_MEMORY));
    assert_eq!(server.away(), 0);

    wait_until("the server's memory counts as free", || asker.info().0 >= MOST);
    assert!(before_its_work.elapsed() >= LONG_IDLE);
    assert_eq!(fixed.try_load(MOST, How::Allocated), Err(OUT_OF_MEMORY));
    assert_eq!(asker.take(Kind::DefaultPool, 64 * MIB), Err(OUT_OF_MEMORY), "the server could never return");
    assert_eq!(server.away(), 0);

    asker.load(MOST, How::Allocated);
    assert!(server.away() > 0);
    asker.train();
    asker.advance();
    server.leave();
    asker.rest();
    asker.end();
    fixed.end();
}

fn a_job_waits_until_a_higher_one_has_long_been_idle(stage: &Stage) {
    let mut trainer = stage.loaded(&stage.swapping("trainer", 0), MOST);
    let before_its_work = Instant::now();
    let server = stage.loaded(&stage.swapping("server", 10), MOST);
    trainer.child.send("model step");
    trainer.wait_waiting();
    assert_eq!(trainer.child.line_within(TIMEOUT).as_deref(), Some("stepped"));
    assert!(before_its_work.elapsed() >= LONG_IDLE && server.away() > 0);
    server.leave();
    trainer.end();
}

fn a_reserve_is_never_taken(stage: &Stage) {
    let keeper = stage.loaded(&stage.swapping("keeper", 0).env("XSCHED_RESERVE", "64m"), MOST);
    let above = (keeper.resident() - 64 * MIB) / PIECE * PIECE;
    let mut asker = stage.small(&stage.swapping("asker", 10));
    assert_eq!(asker.overload(above + PIECE), Err(OUT_OF_MEMORY));
    assert_eq!(keeper.away(), 0);
    asker.overload(above).expect("what is above a reserve can move");
    assert_eq!(keeper.away(), above);
    assert_eq!(asker.overload(PIECE), Err(OUT_OF_MEMORY));
    assert!(keeper.resident() >= 64 * MIB);
    asker.end();
    keeper.leave();
}

fn a_job_without_the_setting_is_passed_over(stage: &Stage) {
    let fixed = stage.loaded(&stage.fixed("fixed", -5), THIRD);
    let held = fixed.resident();
    let giver = stage.loaded(&stage.swapping("giver", 0), THIRD);
    let mut asker = stage.small(&stage.swapping("asker", 0));
    asker.overload(THIRD).expect("there is a giver");
    assert_eq!(asker.overload(PIECE), Err(OUT_OF_MEMORY));
    assert_eq!((fixed.resident(), giver.away()), (held, THIRD));
    asker.end();
    [fixed, giver].into_iter().for_each(Model::leave);
}

fn an_asker_without_the_setting_takes_only_from_lower_ones(stage: &Stage) {
    let [equal, lower] = [("equal", 5), ("lower", 0)]
        .map(|(name, priority)| stage.loaded(&stage.swapping(name, priority), THIRD));
    let mut asker = stage.small(&stage.fixed("asker", 5));
    equal.wait_idle();
    assert_eq!(asker.overload(THIRD + PIECE), Err(OUT_OF_MEMORY));
    assert_eq!(away([&equal, &lower]), [0, 0]);
    asker.overload(THIRD).expect("there is a lower job");
    assert_eq!(away([&equal, &lower]), [0, THIRD]);
    asker.end();
    [equal, lower].into_iter().for_each(Model::leave);
}

fn only_as_much_moves_as_is_needed(stage: &Stage) {
    for how in [How::Allocated, How::Mapped] {
        let mut giver = stage.model(&stage.swapping("giver", 0));
        giver.load(MOST, how);
        let mut asker = stage.small(&stage.swapping("asker", 10));
        let mut needed = 0;
        for (more, how) in [(0, how), (PIECE, how), (10 * MIB, How::Allocated), (30 * MIB, How::Mapped)] {
            asker.load(stage.free_pages() + more, how);
            needed += more;
            assert_eq!(giver.away(), needed, "{how:?}");
            giver.assert_balanced("with some away");
        }
        asker.leave();
        giver.leave();
    }
}

fn nothing_moves_if_it_would_not_be_enough(stage: &Stage) {
    let givers =
        [("a", 0), ("b", 10)].map(|(name, priority)| stage.loaded(&stage.swapping(name, priority), THIRD));
    let mut asker = stage.small(&stage.swapping("asker", 10));
    for bytes in [stage.free_pages() + 2 * THIRD + PIECE, 2 * stage.capacity] {
        assert_eq!(asker.try_alloc(bytes), Err(OUT_OF_MEMORY));
        asker.assert_balanced("after the refusal");
    }
    assert_eq!(givers.each_ref().map(Model::moves), [0, 0]);
    asker.overload(2 * THIRD).expect("that is just enough");
    asker.end().assert_one_warning(&["out of memory"]);
    givers.into_iter().for_each(Model::leave);
}

fn a_limit_is_not_evaded_by_what_is_away(stage: &Stage) {
    let program = stage.swapping("limited", 0).env("XSCHED_MEMORY", "64m");
    let (mut mate, limited) = (stage.small(&program), stage.loaded(&program, THIRD));
    let mut server = stage.small(&stage.fixed("server", 10));
    server.overload(THIRD).expect("there is a giver");
    // It would come back by itself, so a pause keeps it out. That holds no allocation.
    stage.command("pause limited");
    server.leave();
    assert_eq!(mate.try_alloc(THIRD), Err(OUT_OF_MEMORY));
    assert_eq!(limited.away(), THIRD);
    stage.command("resume limited");
    mate.end().assert_one_warning(&["limit"]);
    limited.leave();
}

fn mates_take_from_each_other(stage: &Stage) {
    let (mut mates, _ballast) = stage.crowd(["server"; 2]);
    for turn in [0, 1, 0, 1] {
        mates[turn].step();
        assert!(mates[turn].away() == 0 && mates[1 - turn].away() > 0);
    }
    mates.into_iter().for_each(Model::leave);
}

fn a_paused_job_gives_first(stage: &Stage) {
    let [mut paused, lower] = [("paused", 10), ("lower", 0)]
        .map(|(name, priority)| stage.loaded(&stage.swapping(name, priority), THIRD));
    paused.train();
    paused.advance();
    stage.command("pause paused");
    stage.domain.wait_until_held(paused.pid());
    let mut asker = stage.small(&stage.swapping("asker", 5));
    asker.overload(16 * MIB).expect("there are givers");
    assert_eq!(away([&paused, &lower]), [16 * MIB, 0]);

    stage.command("resume paused");
    paused.advance();
    assert_eq!(away([&paused, &lower, &asker]), [0, 16 * MIB, 0]);
    paused.rest();
    [paused, asker, lower].into_iter().for_each(Model::leave);
}

fn a_job_on_another_device_gives_nothing(stage: &Stage) {
    let elsewhere = stage.loaded(&stage.swapping("elsewhere", 0).env("CUDA_VISIBLE_DEVICES", "1"), MOST);
    let held = stage.machine().held_by(elsewhere.pid(), 1);
    let giver = stage.loaded(&stage.swapping("giver", 5), MOST);
    let mut asker = stage.small(&stage.swapping("asker", 10));
    asker.overload(MOST).expect("there is a giver");
    assert_eq!(asker.overload(PIECE), Err(OUT_OF_MEMORY));
    assert!(held >= MOST && stage.machine().held_by(elsewhere.pid(), 1) == held);
    asker.end();
    [giver, elsewhere].into_iter().for_each(Model::leave);
}
