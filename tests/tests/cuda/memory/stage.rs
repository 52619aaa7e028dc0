//! A rig for tests of memory, in each of the two ways in which the library learns of it.

use std::ops::Deref;

use sched_core::model::{DeviceId, Memory};
use standin_device::heap::PAGE;
use standin_device::identity;
use xsched_tests::{Program, artifact, install_nvml, on_gpu};

use super::GIB;
use super::caller::Caller;
use crate::rig::{Rig, client_path};

/// The memory of each simulated GPU, unless a test sets another.
pub const CAPACITY: usize = 4 * GIB;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mode {
    /// The library hears the driver ask the kernel for memory.
    Heard,
    /// It sees only the program's calls.
    Unheard,
}

pub struct Stage {
    rig: Rig,
    pub mode: Mode,
    pub capacity: usize,
}

impl Stage {
    pub fn new(mode: Mode) -> Self {
        let rig = Rig::new(3);
        if !on_gpu() {
            install_nvml(rig.domain.scratch());
        }
        Self { rig, mode, capacity: CAPACITY }
    }

    fn adapt(&self, program: Program) -> Program {
        let flaws = if self.mode == Mode::Heard { "" } else { "unheard-memory" };
        program.env("STANDIN_MEMORY", self.capacity.to_string()).env("STANDIN_CUDA_FLAWS", flaws)
    }

    /// A client that is a job by itself.
    pub fn plain(&self) -> Program {
        self.adapt(self.rig.client(0))
    }

    /// A client of the job with this name.
    pub fn of_job(&self, name: &str) -> Program {
        self.plain().env("XSCHED_JOB", name).env("XSCHED_NAME", name)
    }

    pub fn limited(&self, limit: &str) -> Program {
        self.of_job("limited").env("XSCHED_MEMORY", limit)
    }

    pub fn reserving(&self, name: &str, reserve: &str) -> Program {
        self.of_job(name).env("XSCHED_RESERVE", reserve)
    }

    /// The command, with this stage's drivers.
    pub fn xsched(&self, words: &str) -> Program {
        self.adapt(self.rig.program(artifact("xsched", "xsched")).unloaded()).args(words.split(' '))
    }

    /// A client that `xsched run` starts with these `flags`.
    pub fn launched(&self, flags: &str) -> Program {
        self.xsched(&format!("run {flags} --")).arg(client_path())
    }

    /// Starts a client, which has not touched the driver yet.
    pub fn start(&self, program: &Program) -> Caller<'_> {
        Caller::new(self, program)
    }

    /// Starts a client with a context on its first device.
    #[track_caller]
    pub fn open(&self, program: &Program) -> Caller<'_> {
        let mut caller = self.start(program);
        caller.enter(0);
        caller
    }

    /// The whole pages of [`Self::free`].
    pub fn free_pages(&self) -> usize {
        self.free() / PAGE * PAGE
    }

    /// What the stand-in's books have left of the first GPU.
    pub fn free(&self) -> usize {
        self.capacity - self.machine().holdings(0).iter().map(|holding| holding.resident).sum::<usize>()
    }

    /// The account of `pid` on `gpu`; on a real GPU, on the one that it uses.
    pub fn account(&self, pid: u32, gpu: usize) -> Memory {
        let is_there = |device| on_gpu() || device == DeviceId::of(&identity::uuid(gpu)).0;
        let units = self.domain.members().into_iter().filter(|unit| unit.pid == pid && is_there(unit.device));
        units.map(|unit| unit.memory).max_by_key(|memory| memory.total).unwrap_or_default()
    }
}

impl Deref for Stage {
    type Target = Rig;

    fn deref(&self) -> &Rig {
        &self.rig
    }
}
