//! A domain and a driver that belong to one test.

use std::ffi::OsStr;
use std::fmt::Debug;
use std::path::PathBuf;
use std::sync::MutexGuard;
use std::thread;

use sched_core::model::Policy;
use standin_device::Machine;
use xsched_tests::{Api, Devices, Domain, Outcome, Program, Report, artifact, gpu_turn, library, on_gpu};

use crate::client::{Client, patience};

pub const URGENT: i32 = 10;
/// A request after which the client is a member of the domain.
pub const WARM_UP: &str = "run kernel steps=1 micros=1";

/// Dropping it fails the test if the stand-in driver has seen a violation.
pub struct Rig {
    standin: Option<Devices>,
    pub domain: Domain,
    /// The highest level that its programs may use.
    pub level: u8,
    /// What its programs give as `XSCHED_POLICY`.
    pub policy: Option<String>,
    _turn: Option<MutexGuard<'static, ()>>,
}

impl Rig {
    pub fn new(level: u8) -> Self {
        let domain = Domain::new();
        let standin = (!on_gpu()).then(|| Devices::new(&domain));
        standin.iter().for_each(|devices| _ = devices.install(Api::Cuda));
        Self { domain, level, policy: None, standin, _turn: gpu_turn() }
    }

    pub fn under(mut self, policy: &str) -> Self {
        self.policy = Some(policy.into());
        self
    }

    pub fn is_under(&self, policy: &str) -> bool {
        self.policy.as_ref().is_some_and(|own| own.eq_ignore_ascii_case(policy))
    }

    pub fn machine(&self) -> &Machine {
        &self.standin.as_ref().expect("this test needs the stand-in driver").machine
    }

    /// A program under the preload, with this test's driver. Level 3 is left for the library to choose.
    pub fn program(&self, path: impl AsRef<OsStr>) -> Program {
        let mut program = self.domain.program(path).timeout(patience());
        if self.level < 3 {
            program = program.max_level(self.level);
        }
        if let Some(policy) = &self.policy {
            program = program.env("XSCHED_POLICY", policy);
        }
        match &self.standin {
            Some(devices) => devices.serve(Api::Cuda, program.preloads([library(), standin_kernel()])),
            None => program,
        }
    }

    /// Gives `program` the stand-in for `api` too.
    pub fn with_driver(&self, api: Api, program: Program) -> Program {
        self.standin.as_ref().expect("this test needs the stand-in driver").serve(api, program)
    }

    pub fn client(&self, priority: i32) -> Program {
        self.program(client_path()).priority(priority)
    }

    /// A client whose work makes those of priority 0 be held. At level 3 they would only yield to it.
    pub fn holder(&self) -> Program {
        self.client(URGENT).max_level(self.level.min(2))
    }

    /// A client that goes before those of [`Self::underdog`] under each policy that heeds a hint.
    pub fn favourite(&self) -> Program {
        self.client(URGENT).env("XSCHED_DEADLINE", "1min").env("XSCHED_AUTO_XQUEUE_LAXITY", "1")
    }

    pub fn underdog(&self) -> Program {
        self.client(0).through(["nice", "-n", "1"])
    }

    /// Starts a client, which has not used the device yet.
    pub fn spawn(&self, program: &Program) -> Client<'_> {
        Client::new(self, program.spawn())
    }

    /// Starts clients side by side, and returns once each is an idle member of the domain.
    pub fn join<const N: usize>(&self, programs: [Program; N]) -> [Client<'_>; N] {
        let mut clients = programs.map(|program| self.spawn(&program.arg(WARM_UP)));
        clients.iter_mut().for_each(|client| _ = client.digest());
        clients.iter().for_each(Client::wait_idle);
        clients
    }

    /// The program ended well and silently, and was scheduled at this rig's level. Under a policy of the test's, programs
    /// have hints for the other policies too, to show that those do not count.
    #[track_caller]
    pub fn assert_scheduled(&self, outcome: &Outcome) -> Report {
        let outcome =
            if self.policy.is_some() { outcome.assert_clean_but_for_hints() } else { outcome.assert_clean() };
        let report = self.domain.assert_scheduled(outcome.pid);
        assert_eq!(report.level, self.level, "the level of {outcome}");
        report
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        if thread::panicking() {
            eprintln!("reports: {:?}", self.domain.reports());
        }
    }
}

/// Runs `test` on all `cases` at once, since such tests mostly wait. A failure names its case.
pub fn side_by_side<T: Debug + Send>(cases: impl IntoIterator<Item = T>, test: impl Fn(T) + Sync) {
    let name = thread::current().name().unwrap_or_default().to_owned();
    thread::scope(|scope| {
        for case in cases {
            let thread = thread::Builder::new().name(format!("{name} {case:?}"));
            thread.spawn_scoped(scope, || test(case)).expect("a thread starts");
        }
    });
}

/// Runs `test` under each policy, one level after another, on the stand-in driver.
pub fn under_every_policy(test: impl Fn(&Rig) + Sync) {
    not_on_gpu!();
    for level in 1..=3 {
        let cases = Policy::all().map(|policy| (level, policy.name()));
        side_by_side(cases, |(level, policy)| test(&Rig::new(level).under(policy)));
    }
}

pub fn client_path() -> PathBuf {
    artifact("cuda-client", "cuda-client")
}

/// The preload that answers the stand-in driver's channel controls.
pub fn standin_kernel() -> PathBuf {
    artifact("standin-ioctl", "libstandin_ioctl.so")
}
