//! The setting where nothing has to move, and that the tests' model notices what they rely on it for.

use super::model::How;
use super::stage::{MOST, Stage, THIRD};
use crate::memory::{MIB, OUT_OF_MEMORY};

in_each_mode! {
    jobs_that_fit_keep_their_memory,
    without_the_setting_nothing_moves,
    the_model_notices_one_wrong_byte,
}

fn jobs_that_fit_keep_their_memory(stage: &Stage) {
    let mut trainer = stage.loaded(&stage.swapping("trainer", 0), THIRD);
    trainer.train();
    let mut server = stage.model(&stage.swapping("server", 10));
    server.load(THIRD, How::Mapped);
    server.step();
    trainer.advance();
    trainer.rest();
    for mut model in [trainer, server] {
        let before = model.resident();
        assert!(before >= THIRD);
        model.assert_balanced("with its block");
        model.verify();
        model.unload();
        assert_eq!(model.resident(), before - THIRD);
        model.leave();
    }
}

fn without_the_setting_nothing_moves(stage: &Stage) {
    let owner = stage.loaded(&stage.fixed("owner", 0), MOST);
    let mut asker = stage.loaded(&stage.swapping("asker", 10), 2 * MIB);
    let free = stage.free();
    for how in [How::Allocated, How::Mapped] {
        assert_eq!(asker.try_load(MOST, how), Err(OUT_OF_MEMORY));
        assert_eq!(stage.free(), free);
    }
    owner.leave();
    asker.end();
}

fn the_model_notices_one_wrong_byte(stage: &Stage) {
    let mut model = stage.model(&stage.swapping("model", 0));
    let last = model.load(THIRD, How::Allocated) + THIRD - 1;
    let byte = model.get(&format!("cuMemcpyDtoH_v2 [0] {last} 1"));
    model.call(&format!("cuMemcpyHtoD_v2 {last} [{}] 1", byte ^ 1));
    model.child.send("model verify");
    let outcome = model.caller.finish();
    assert!(!outcome.status.success() && outcome.stderr.contains("at byte 0x2fffffc"), "{outcome}");
}
