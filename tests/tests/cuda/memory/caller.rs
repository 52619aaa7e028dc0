//! A running `cuda-client` whose calls the test spells out.

use standin_device::machine::GPUS;
use xsched_tests::{Child, Outcome, Program, on_gpu};

use super::stage::Stage;

/// An argument for which the call gets the address of one word.
pub const OUT: &str = "[0]";
/// `nvmlMemory_v2`.
pub const NVML_V2: usize = 40 | 2 << 24;

/// The words that a call has left behind its addresses, or its error.
pub type Answer<T = Vec<usize>> = Result<T, i32>;

/// From a line with a status, and then such words.
#[track_caller]
pub fn parse(line: &str) -> Answer {
    let mut words = line.split(' ');
    match words.next().and_then(|status| status.parse().ok()).expect("a status") {
        0 => Ok(words.map(|word| word.parse().expect("a number")).collect()),
        status => Err(status),
    }
}

/// What NVML says of a card's memory.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Card {
    pub total: usize,
    /// Zero in the first version of the structure.
    pub reserved: usize,
    pub free: usize,
    pub used: usize,
}

pub struct Caller<'a> {
    pub stage: &'a Stage,
    pub child: Child,
    /// How it finds the driver's functions.
    pub route: &'static str,
    /// Whether it makes each call on a new thread.
    pub is_aside: bool,
    /// The device of its current context.
    pub device: usize,
    /// Each call's name and status.
    pub statuses: Vec<(String, i32)>,
}

impl<'a> Caller<'a> {
    pub fn new(stage: &'a Stage, program: &Program) -> Self {
        let mut child = program.spawn();
        assert_eq!(child.ask("say started"), "started");
        Self { stage, child, route: "dlsym", is_aside: false, device: 0, statuses: Vec::new() }
    }

    pub fn pid(&self) -> u32 {
        self.child.pid()
    }

    /// `call` is a name and its arguments, as `cuda-client` takes them.
    #[track_caller]
    pub fn try_call(&mut self, call: &str) -> Answer {
        let verb = if self.is_aside { "aside" } else { "call" };
        let answer = self.child.ask(&format!("{verb} {} {call}", self.route));
        let answer = parse(&answer);
        let status = answer.as_ref().err().copied().unwrap_or(0);
        self.statuses.push((call.split(' ').next().unwrap_or_default().into(), status));
        answer
    }

    /// The first word that the call writes.
    #[track_caller]
    pub fn try_get(&mut self, call: &str) -> Answer<usize> {
        self.try_call(call).map(|words| words[0])
    }

    #[track_caller]
    pub fn call(&mut self, call: &str) -> Vec<usize> {
        match self.try_call(call) {
            Ok(words) => words,
            Err(status) => panic!("{call} returned {status}"),
        }
    }

    #[track_caller]
    pub fn get(&mut self, call: &str) -> usize {
        self.call(call)[0]
    }

    /// Retains a device's primary context, and makes it current.
    #[track_caller]
    pub fn enter(&mut self, device: usize) {
        self.call("cuInit 0");
        let context = self.get(&format!("cuDevicePrimaryCtxRetain {OUT} {device}"));
        self.call(&format!("cuCtxSetCurrent {context}"));
        self.device = device;
    }

    #[track_caller]
    pub fn try_alloc(&mut self, bytes: usize) -> Answer<usize> {
        self.try_get(&format!("cuMemAlloc_v2 {OUT} {bytes}"))
    }

    #[track_caller]
    pub fn alloc(&mut self, bytes: usize) -> usize {
        self.get(&format!("cuMemAlloc_v2 {OUT} {bytes}"))
    }

    #[track_caller]
    pub fn free(&mut self, at: usize) {
        self.call(&format!("cuMemFree_v2 {at}"));
    }

    /// The free and the total memory, by `cuMemGetInfo`.
    #[track_caller]
    pub fn info(&mut self) -> (usize, usize) {
        let words = self.call(&format!("cuMemGetInfo_v2 {OUT} {OUT}"));
        (words[0], words[1])
    }

    #[track_caller]
    pub fn total(&mut self, device: usize) -> usize {
        self.get(&format!("cuDeviceTotalMem_v2 {OUT} {device}"))
    }

    /// NVML's handle.
    #[track_caller]
    pub fn card(&mut self, gpu: usize) -> usize {
        self.call("nvmlInit_v2");
        self.get(&format!("nvmlDeviceGetHandleByIndex_v2 {gpu} {OUT}"))
    }

    /// In the first version of the structure, and in the second.
    #[track_caller]
    pub fn nvml(&mut self, gpu: usize) -> [Card; 2] {
        let card = self.card(gpu);
        let old = self.call(&format!("nvmlDeviceGetMemoryInfo {card} [0,0,0]"));
        let new = self.call(&format!("nvmlDeviceGetMemoryInfo_v2 {card} [{NVML_V2},0,0,0,0]"));
        assert_eq!(new[0] as u32, NVML_V2 as u32);
        [
            Card { total: old[0], reserved: 0, free: old[1], used: old[2] },
            Card { total: new[1], reserved: new[2], free: new[3], used: new[4] },
        ]
    }

    /// What the library's account says that it holds of the first GPU.
    pub fn held(&self) -> usize {
        self.held_of(0)
    }

    pub fn held_of(&self, gpu: usize) -> usize {
        self.stage.account(self.pid(), gpu).held as usize
    }

    /// Its accounts are what the stand-in's books say. A real GPU has none to ask.
    #[track_caller]
    pub fn assert_balanced(&self, when: &str) {
        for gpu in (0..GPUS).filter(|_| !on_gpu()) {
            let (ours, theirs) = (self.held_of(gpu), self.stage.machine().held_by(self.pid(), gpu));
            let last = &self.statuses[self.statuses.len().saturating_sub(12)..];
            assert_eq!(
                ours, theirs,
                "the account and the books of GPU {gpu}, {when}; the last calls: {last:?}"
            );
        }
    }

    #[track_caller]
    pub fn finish(self) -> Outcome {
        self.child.finish()
    }
}
