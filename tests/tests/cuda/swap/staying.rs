//! Room for memory that cannot move again. It must leave an equal able to come back.

use super::model::{How, Model};
use super::stage::{CONTEXT, MOST, PIECE, Stage, THIRD};
use crate::memory::kinds::{KINDS, Kind};
use crate::memory::stage::Mode;
use crate::memory::{MIB, OUT_OF_MEMORY};

in_each_mode! {
    a_lower_job_makes_room_for_every_kind,
    an_equal_makes_room_only_if_it_still_fits,
    five_equal_models_start_and_answer_in_turn,
    what_stays_is_not_counted_on,
    free_room_that_an_owner_needs_is_not_taken_for_good,
}

/// A job that has all of the card.
fn filling<'a>(stage: &'a Stage, name: &str, priority: i32) -> Model<'a> {
    let mut model = stage.small(&stage.swapping(name, priority));
    model.load(stage.free_pages(), How::Allocated);
    model
}

fn a_lower_job_makes_room_for_every_kind(stage: &Stage) {
    for program in [stage.fixed("asker", 10), stage.swapping("asker", 10)] {
        let mut asker = stage.small(&program);
        let mut giver = filling(stage, "giver", 0);
        // Managed memory takes no room. A graph takes its own in a launch, which is never made twice.
        let gets_room =
            |kind: &Kind| *kind != Kind::Managed && (*kind, stage.mode) != (Kind::Graph, Mode::Unheard);
        for kind in KINDS.into_iter().filter(gets_room) {
            let taken = asker.take(kind, 32 * MIB).unwrap_or_else(|status| panic!("{kind:?}: {status}"));
            assert!(giver.away() >= 32 * MIB, "{kind:?}");
            asker.assert_balanced(&format!("with {kind:?}"));
            asker.give_back(taken);
            giver.step();
        }
        asker.leave();
        giver.leave();
    }
}

fn an_equal_makes_room_only_if_it_still_fits(stage: &Stage) {
    let mut asker = stage.loaded(&stage.swapping("asker", 0), THIRD);
    let mut owner = stage.loaded(&stage.swapping("owner", 0), 64 * MIB);
    owner.wait_idle();
    for kind in [Kind::DefaultPool, Kind::Pitched, Kind::Array] {
        assert_eq!(asker.take(kind, 64 * MIB + 32 * MIB), Err(OUT_OF_MEMORY), "{kind:?}");
    }
    assert_eq!(owner.moves(), 0);

    let pool = asker.take(Kind::DefaultPool, 32 * MIB).expect("the owner fits beside it");
    assert!(owner.away() > 0);
    owner.verify();
    asker.verify();
    asker.give_back(pool);
    asker.end();
    owner.leave();
}

fn five_equal_models_start_and_answer_in_turn(stage: &Stage) {
    let mut models = ["a", "b", "c", "d", "e"].map(|name| stage.loaded(&stage.swapping(name, 0), MOST));
    for index in [0, 3, 1, 4, 2, 0] {
        models[index].step();
        assert_eq!(models[index].away(), 0);
    }
    models.into_iter().for_each(Model::leave);
}

fn what_stays_is_not_counted_on(stage: &Stage) {
    let mut giver = stage.loaded(&stage.swapping("giver", 0), THIRD);
    let pool = giver.take(Kind::DefaultPool, 32 * MIB).expect("it fits");
    let mut asker = stage.small(&stage.swapping("asker", 10));
    assert_eq!(asker.overload(THIRD + 2 * MIB), Err(OUT_OF_MEMORY));
    assert_eq!(giver.moves(), 0);
    asker.overload(THIRD).expect("that much can move");
    assert!(giver.resident() >= 32 * MIB);
    asker.end();
    giver.give_back(pool);
    giver.leave();
}

/// Only where memory is heard does the stand-in's context take any.
#[test]
fn a_higher_job_starts_on_a_full_card() {
    not_on_gpu!();
    let stage = Stage::new(Mode::Heard);
    for program in [stage.fixed("late", 10), stage.swapping("late", 10)] {
        let giver = filling(&stage, "giver", 0);
        assert_eq!(stage.free(), 0);
        let late = stage.model(&program);
        assert!(giver.away() >= CONTEXT && late.resident() == CONTEXT);
        late.caller.finish().assert_clean();
        giver.leave();
    }
}

#[test]
fn an_equal_cannot_start_where_the_owner_needs_all_of_the_card() {
    not_on_gpu!();
    let stage = Stage::new(Mode::Heard);
    let owner = filling(&stage, "owner", 0);
    owner.wait_idle();
    let mut late = stage.start(&stage.swapping("late", 0));
    late.call("cuInit 0");
    assert_eq!(late.try_call("cuDevicePrimaryCtxRetain [0] 0"), Err(OUT_OF_MEMORY));
    assert_eq!(owner.moves(), 0);
    late.finish().assert_one_warning(&["out of memory"]);
    owner.leave();
}

fn free_room_that_an_owner_needs_is_not_taken_for_good(stage: &Stage) {
    let mut fixed = stage.small(&stage.fixed("fixed", 0));
    let mut owner = stage.loaded(&stage.swapping("owner", 10), MOST);
    let mut equal = stage.loaded(&stage.swapping("equal", 10), THIRD);
    equal.load(THIRD, How::Allocated);
    equal.unload();
    let left = fixed.info().0;
    assert!(owner.away() > stage.free_pages() && (16 * MIB..32 * MIB).contains(&left), "{left}");
    assert_eq!(fixed.try_load(THIRD - 8 * MIB, How::Allocated), Err(OUT_OF_MEMORY));
    fixed.load(left / PIECE * PIECE, How::Allocated);
    owner.verify();
    let told = fixed.caller.finish().stderr;
    assert!(told.contains("would keep a job that is swapped out from coming back"), "{told}");
    owner.leave();
    equal.leave();
}
