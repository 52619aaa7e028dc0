//! Runs `tests/conformance-client` on any API. That program lists its steps.

use std::ops::{Deref, DerefMut};
use std::sync::MutexGuard;

use sched_core::Observed;

use crate::{Api, Child, Devices, Domain, Program, Report, artifact, gpu_turn, wait_until};

/// A domain and devices that belong to one test.
pub struct Rig {
    pub devices: Devices,
    pub domain: Domain,
    pub api: Api,
    /// The highest level that the programs under test may use.
    pub most: u8,
    _turn: Option<MutexGuard<'static, ()>>,
}

impl Rig {
    pub fn new(api: Api, most: u8) -> Self {
        let domain = Domain::new();
        Self { devices: Devices::new(&domain), domain, api, most, _turn: gpu_turn() }
    }

    /// Any program, under the preload and with a driver for `api`.
    pub fn adopt(&self, api: Api, program: Program) -> Program {
        self.devices.serve(api, self.domain.adopt(program).max_level(self.most))
    }

    pub fn program_on(&self, api: Api, device: u32) -> Program {
        let client = Program::new(artifact("conformance-client", "conformance-client"));
        self.adopt(api, client.args([api.name(), &device.to_string()]))
    }

    /// The client on the first device of this rig's API. With a priority above 0 it is there to hold others, and
    /// has level 2: its backlog then leaves no gap when a loaded machine keeps its thread waiting.
    pub fn program(&self, priority: i32) -> Program {
        self.program_on(self.api, 0).priority(priority).max_level(if priority > 0 { 2 } else { self.most })
    }

    /// Starts a client, which need not be under the preload, and has not used the device yet.
    #[track_caller]
    pub fn start(&self, program: &Program) -> Peer<'_> {
        let mut child = program.spawn();
        child.expect("ready");
        Peer { domain: &self.domain, child }
    }

    /// Starts clients, and returns once each is an idle member of the domain.
    #[track_caller]
    pub fn join<const N: usize>(&self, programs: [Program; N]) -> [Peer<'_>; N] {
        programs.map(|program| {
            let mut peer = self.start(&program);
            peer.run("fill, kernels 1 1, check");
            peer.wait_idle();
            peer
        })
    }
}

/// A running client.
pub struct Peer<'a> {
    domain: &'a Domain,
    pub child: Child,
}

impl Peer<'_> {
    /// Waits for the steps that were sent, and returns what they had to say.
    #[track_caller]
    pub fn join(&mut self) -> String {
        self.ask("join")
    }

    #[track_caller]
    pub fn run(&mut self, steps: &str) -> String {
        self.send(steps);
        self.join()
    }

    /// How many of its kernels have run.
    #[track_caller]
    pub fn finished(&mut self) -> u32 {
        self.ask("finished").parse().expect("a number")
    }

    /// How many of its steps have returned.
    #[track_caller]
    pub fn taken(&mut self) -> u32 {
        self.ask("taken").parse().expect("a number")
    }

    /// Waits until so many more of its kernels have run.
    #[track_caller]
    pub fn advance(&mut self, kernels: u32) {
        let goal = self.finished() + kernels;
        wait_until("more kernels have run", || self.finished() >= goal);
    }

    /// Keeps the device busy until [`Self::rest`], with kernels that are long enough to leave no gap.
    #[track_caller]
    pub fn occupy(&mut self) {
        self.send("flood 40000 5, check");
        self.domain.wait_until_busy(self.pid());
    }

    /// The same, so that the very next command of `client` is held. A client that still counts as busy would not
    /// look at the table itself, and on a loaded machine its agent may not have done so before short work is over.
    #[track_caller]
    pub fn occupy_before(&mut self, client: &Self) {
        client.wait_idle();
        self.occupy();
    }

    #[track_caller]
    pub fn rest(&mut self) {
        self.join();
        self.wait_idle();
    }

    /// Its work keeps all new work of `client` from the device, and then lets that run.
    #[track_caller]
    pub fn assert_holds(&mut self, client: &mut Self) {
        let before = client.finished();
        self.occupy_before(client);
        client.send("kernels 4 100, check");
        client.wait_held();
        self.advance(2);
        assert_eq!(client.finished(), before, "kernels of a held program ran");
        self.rest();
        client.rest();
    }

    #[track_caller]
    pub fn unit(&self) -> Observed {
        self.domain.unit(self.pid())
    }

    #[track_caller]
    pub fn wait_idle(&self) {
        self.domain.wait_for(self.pid(), "idle", |unit| !unit.busy && !unit.lapsed);
    }

    #[track_caller]
    pub fn wait_held(&self) {
        self.domain.wait_until_held(self.pid());
    }

    /// Lets it check its results and end. It must have been scheduled without a warning.
    #[track_caller]
    pub fn leave(mut self) -> Report {
        self.join();
        self.run("check");
        self.domain.assert_scheduled(self.child.finish().assert_clean().pid)
    }
}

impl Deref for Peer<'_> {
    type Target = Child;

    fn deref(&self) -> &Child {
        &self.child
    }
}

impl DerefMut for Peer<'_> {
    fn deref_mut(&mut self) -> &mut Child {
        &mut self.child
    }
}
