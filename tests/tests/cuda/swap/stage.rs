//! A rig for tests of swap: the one for memory, with a card so small that real bytes can fill it.

use std::ops::Deref;

use xsched_tests::Program;

use super::model::{How, Model};
use crate::memory::MIB;
use crate::memory::caller::Caller;
use crate::memory::stage::{self as memory, Mode};

/// The memory of each simulated GPU, unless a test asks for another.
pub const CARD: usize = 128 * MIB;
/// What a context takes where memory is heard. A model's small allocations take a page more.
pub const CONTEXT: usize = 2 * MIB;
/// On such a card memory moves in pieces of one page.
pub const PIECE: usize = 2 * MIB;
/// Two models of this size fit on the card, and three do not.
pub const THIRD: usize = 48 * MIB;
/// One of this size fits, and two do not.
pub const MOST: usize = 96 * MIB;

/// What a model of a [crowd](Stage::crowd) has.
pub const SLIGHT: usize = 4 * PIECE;

pub struct Stage(memory::Stage);

impl Stage {
    pub fn new(mode: Mode) -> Self {
        Self::with_card(mode, CARD)
    }

    pub fn with_card(mode: Mode, bytes: usize) -> Self {
        let mut stage = memory::Stage::new(mode);
        stage.capacity = bytes;
        Self(stage)
    }

    /// A member without the setting, whose job has this name.
    pub fn fixed(&self, name: &str, priority: i32) -> Program {
        self.of_job(name).priority(priority).env("STANDIN_CUDA_CONTEXT_MEMORY", CONTEXT.to_string())
    }

    /// The same with the setting.
    pub fn swapping(&self, name: &str, priority: i32) -> Program {
        self.fixed(name, priority).env("XSCHED_SWAP", "1")
    }

    pub fn outsider(&self) -> Program {
        self.fixed("outsider", 0).unloaded()
    }

    /// Starts a client with a context, and a model that has no block yet.
    #[track_caller]
    pub fn model(&self, program: &Program) -> Model<'_> {
        Model::new(self.open(program))
    }

    /// The same with one block from `cuMemAlloc`, on which it has worked.
    #[track_caller]
    pub fn loaded(&self, program: &Program, bytes: usize) -> Model<'_> {
        let mut model = self.model(program);
        model.load(bytes, How::Allocated);
        model.step();
        model
    }

    /// One that has all it needs to work, so that its next allocation is only the block that a test asks for.
    #[track_caller]
    pub fn small(&self, program: &Program) -> Model<'_> {
        let mut model = self.loaded(program, PIECE);
        model.unload();
        model
    }

    /// One of [`MOST`] bytes whose moves take two seconds, so that they can be caught in the middle.
    #[track_caller]
    pub fn slow(&self, name: &str) -> Model<'_> {
        let mut model = self.model(&self.swapping(name, 0).env("STANDIN_CUDA_COPY_SPEED", THIRD.to_string()));
        model.load(MOST, How::Allocated);
        model
    }

    /// Equal models of [`SLIGHT`] bytes, and an outsider that leaves room for one and a half. A turn is many times as long as
    /// a move, so theirs must be brief even on a loaded machine.
    #[track_caller]
    pub fn crowd<const N: usize>(&self, names: [&str; N]) -> ([Model<'_>; N], Caller<'_>) {
        let mut models = names.map(|name| self.small(&self.swapping(name, 0)));
        let mut ballast = self.open(&self.outsider());
        ballast.alloc(self.free_pages() - SLIGHT - SLIGHT / 2);
        models.iter_mut().for_each(|model| _ = model.load(SLIGHT, How::Allocated));
        (models, ballast)
    }

    /// Runs the command, which must succeed, and returns what it printed.
    #[track_caller]
    pub fn command(&self, words: &str) -> String {
        self.xsched(words).run().assert_success().stdout.clone()
    }
}

impl Deref for Stage {
    type Target = memory::Stage;

    fn deref(&self) -> &memory::Stage {
        &self.0
    }
}
