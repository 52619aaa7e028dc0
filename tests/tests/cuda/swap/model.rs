//! A running `cuda-client` with a model: memory whose every byte it can check. It is a [`Caller`] too.
//!
//! A request that may wait is sent with `child.send`, and its answer read later.

use std::ops::{Deref, DerefMut};

use sched_core::clock::{self, Nanos};
use sched_core::model::{Phase, Swap};
use xsched_tests::Outcome;

use crate::client::wait_for;
use crate::memory::caller::{Answer, Caller, parse};

/// Where a block comes from.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum How {
    /// `cuMemAlloc`.
    Allocated,
    /// The program's own `cuMemCreate` and `cuMemMap`, page by page.
    Mapped,
}

pub struct Model<'a> {
    pub caller: Caller<'a>,
    /// That of the last block. No two blocks of a test have the same.
    seed: u32,
    /// When it was last asked for a step.
    stepped_at: Nanos,
}

impl<'a> Model<'a> {
    pub fn new(caller: Caller<'a>) -> Self {
        Self { seed: caller.pid() << 10, stepped_at: 0, caller }
    }

    #[track_caller]
    fn request(&mut self, request: &str, answer: &str) {
        self.child.send(&format!("model {request}"));
        self.child.expect(answer);
    }

    /// Asks for one more block, of whole pages of 2 MiB.
    #[track_caller]
    pub fn begin_load(&mut self, bytes: usize, how: How) {
        self.seed += 1;
        self.caller.child.send(&format!("model load {bytes} {} {how:?}", self.seed));
    }

    /// The block's address, once it is filled.
    #[track_caller]
    pub fn end_load(&mut self) -> Answer<usize> {
        parse(&self.child.line()).map(|words| words[0])
    }

    #[track_caller]
    pub fn try_load(&mut self, bytes: usize, how: How) -> Answer<usize> {
        self.begin_load(bytes, how);
        self.end_load()
    }

    #[track_caller]
    pub fn load(&mut self, bytes: usize, how: How) -> usize {
        self.try_load(bytes, how).expect("there is room for the block")
    }

    /// Tries a block for which the card lacks so many bytes.
    #[track_caller]
    pub fn overload(&mut self, lack: usize) -> Answer<usize> {
        self.try_load(self.stage.free_pages() + lack, How::Allocated)
    }

    /// Frees the newest block.
    #[track_caller]
    pub fn unload(&mut self) {
        self.request("unload", "unloaded");
    }

    /// Changes each page with a kernel.
    #[track_caller]
    pub fn step(&mut self) {
        self.stepped_at = clock::now();
        self.request("step", "stepped");
    }

    /// Keeps the device busy until [`Self::rest`]. Its first kernel may not have run yet.
    #[track_caller]
    pub fn train(&mut self) {
        self.request("train", "training");
    }

    #[track_caller]
    pub fn rest(&mut self) {
        self.request("rest", "resting");
    }

    /// How many batches of its training have ended.
    #[track_caller]
    pub fn trained(&mut self) -> usize {
        self.child.ask("model trained").parse().expect("a number")
    }

    /// Waits until a batch has ended that was launched from now on.
    #[track_caller]
    pub fn advance(&mut self) {
        let goal = self.trained() + 3;
        wait_for("training", || self.trained(), |&trained| trained >= goal);
    }

    /// Every byte is what it should be.
    #[track_caller]
    pub fn verify(&mut self) {
        self.request("verify", "right");
    }

    /// At `SIGTERM` it will step and verify, say `saved`, and exit.
    #[track_caller]
    pub fn save_on_term(&mut self) {
        self.request("save-on-term", "ok");
    }

    /// What the stand-in's books say that it has on the first GPU.
    pub fn resident(&self) -> usize {
        self.stage.machine().held_by(self.pid(), 0)
    }

    /// Its record in the table, if it uses one device.
    pub fn swap(&self) -> Swap {
        let units = self.stage.domain.members().into_iter();
        units.filter(|unit| unit.pid == self.pid()).map(|unit| unit.swap).next().unwrap_or_default()
    }

    /// It waits for the end of a move out, since an asker may have the room before the giver has said so.
    #[track_caller]
    pub fn away(&self) -> usize {
        wait_for("done with leaving", || self.swap(), |swap| swap.phase != Phase::Leaving).stock.away as usize
    }

    /// How many moves it has begun, out and in.
    pub fn moves(&self) -> usize {
        self.swap().move_count as usize
    }

    /// Whether it wants room that it has not got.
    pub fn is_waiting(&self) -> bool {
        self.swap().wish.is_some_and(|wish| wish.delay.is_some())
    }

    #[track_caller]
    pub fn wait_swap(&self, what: &str, holds: impl Fn(&Swap) -> bool) {
        wait_for(what, || self.swap(), holds);
    }

    #[track_caller]
    pub fn wait_phase(&self, phase: Phase) {
        self.wait_swap(&format!("{phase:?}"), |swap| swap.phase == phase);
    }

    /// Waits until so much is away, and no move goes on.
    #[track_caller]
    pub fn wait_away(&self, bytes: usize) {
        let phase = if bytes == 0 { Phase::In } else { Phase::Out };
        self.wait_swap(&format!("away with {bytes}"), |swap| {
            (swap.stock.away, swap.phase) == (bytes as u64, phase)
        });
    }

    #[track_caller]
    pub fn wait_waiting(&self) {
        wait_for("waiting for room", || (self.is_waiting(), self.swap()), |it| it.0);
    }

    /// Waits until its equals may take it for idle.
    #[track_caller]
    pub fn wait_idle(&self) {
        self.wait_swap("idle", |swap| {
            swap.active_at >= self.stepped_at && clock::now() > swap.active_at + swap.idle_after
        });
    }

    /// Verifies and ends the program, which must have been scheduled.
    #[track_caller]
    pub fn end(mut self) -> Outcome {
        self.verify();
        let stage = self.stage;
        let outcome = self.caller.finish();
        stage.domain.assert_scheduled(outcome.assert_success().pid);
        outcome
    }

    /// The same, and the library has had nothing to say.
    #[track_caller]
    pub fn leave(self) {
        self.end().assert_clean();
    }
}

impl<'a> Deref for Model<'a> {
    type Target = Caller<'a>;

    fn deref(&self) -> &Caller<'a> {
        &self.caller
    }
}

impl DerefMut for Model<'_> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.caller
    }
}
