//! Runs `client.c`, which is compiled with a vendor's header.

use std::path::PathBuf;

use sched_core::model::DeviceId;
use standin_device::identity;
use xsched_tests::headers::Header;
use xsched_tests::{Api, Child, Program, Rig};

use super::MIB;
use crate::vendor::Vendor;

/// The memory of each simulated device.
pub const CAPACITY: usize = 1024 * MIB;

/// The kinds of the device's memory that each vendor's part of the client has.
const HIP_KINDS: &str = "plain uncached managed pitched pitched_elements pitched_3d array array_3d mipmaps
    drivers_array drivers_array_3d drivers_mipmaps in_stream in_null_stream pooled captured node any_node physical";
const ACL_KINDS: &str = "plain aligned cached configured for_tasks managed pooled physical";

pub struct Stage {
    pub rig: Rig,
    pub kinds: Vec<&'static str>,
    pub out_of_memory: usize,
    client: PathBuf,
}

impl Stage {
    pub fn new(vendor: &Vendor, header: &Header, api: Api) -> Self {
        let (part, kinds, out_of_memory) = match api {
            Api::Ascend => (include_str!("acl.h"), ACL_KINDS, 207_001),
            _ => (include_str!("hip.h"), HIP_KINDS, 2),
        };
        let rig = Rig::new(api, 2);
        rig.devices.install(api);
        // The runtime on top of CUDA has only some of the functions.
        let way = match api {
            Api::HipOverCuda => format!("-DLIBRARY={:?}", vendor.library),
            _ => format!("-l:{}", vendor.library),
        };
        let search = format!("-L{}", rig.domain.scratch().display());
        let source = [include_str!("client.h"), part, include_str!("client.c")].concat();
        let flags = ["-Wno-missing-field-initializers", &search, &way, "-Wl,--allow-shlib-undefined"];
        let client = header.compile(rig.domain.scratch(), "client", &source, &flags);
        Self { rig, kinds: kinds.split_whitespace().collect(), out_of_memory, client }
    }

    /// A client that is a job by itself.
    pub fn plain(&self) -> Program {
        self.rig.adopt(self.rig.api, Program::new(&self.client)).env("STANDIN_MEMORY", CAPACITY.to_string())
    }

    pub fn limited(&self, limit: &str) -> Program {
        self.plain().env("XSCHED_MEMORY", limit)
    }

    /// Starts a client, with a stream and a pool on the first device.
    #[track_caller]
    pub fn open(&self, program: &Program) -> Client<'_> {
        let mut client = self.start(program);
        client.run("device 0, stream, pool");
        client
    }

    pub fn start(&self, program: &Program) -> Client<'_> {
        Client { stage: self, child: program.spawn() }
    }
}

pub struct Client<'a> {
    stage: &'a Stage,
    pub child: Child,
}

#[derive(Debug, PartialEq)]
pub struct Answer {
    pub status: usize,
    pub last_error: usize,
    pub results: Vec<usize>,
}

impl Client<'_> {
    #[track_caller]
    pub fn ask(&mut self, step: &str) -> Answer {
        let line = self.child.ask(step);
        let numbers: Result<Vec<_>, _> = line.split(' ').map(str::parse).collect();
        let Ok([status, last_error, results @ ..]) = numbers.as_deref() else { panic!("{step}: {line}") };
        Answer { status: *status, last_error: *last_error, results: results.into() }
    }

    /// Takes steps that must succeed, with commas between. Returns the results of all.
    #[track_caller]
    pub fn run(&mut self, steps: &str) -> Vec<usize> {
        let mut all = Vec::new();
        for step in steps.split(", ") {
            let Answer { status, last_error, results } = self.ask(step);
            assert_eq!((status, last_error), (0, 0), "{step}");
            all.extend(results);
        }
        all
    }

    /// The address or handle.
    #[track_caller]
    pub fn take(&mut self, kind: &str, bytes: usize) -> usize {
        self.run(&format!("take {kind} {bytes}"))[0]
    }

    #[track_caller]
    pub fn give(&mut self, kind: &str, made: usize) {
        self.run(&format!("give {kind} {made}"));
    }

    /// In HIP, the thread's last error must say so too.
    #[track_caller]
    pub fn assert_refused(&mut self, kind: &str, bytes: usize) -> Answer {
        let answer = self.ask(&format!("take {kind} {bytes}"));
        assert_eq!(answer.status, self.stage.out_of_memory, "{kind}");
        assert!(
            self.stage.rig.api == Api::Ascend || answer.last_error == answer.status,
            "{kind}: {answer:?}"
        );
        answer
    }

    /// What it holds of a device, on which its account and the stand-in's books must agree.
    #[track_caller]
    pub fn held(&self, gpu: usize, when: &str) -> usize {
        let (rig, pid, device) = (&self.stage.rig, self.child.pid(), DeviceId::of(&identity::uuid(gpu)).0);
        let units = rig.domain.members().into_iter().filter(|unit| unit.pid == pid && unit.device == device);
        let counted: u64 = units.map(|unit| unit.memory.held).sum();
        assert_eq!(counted as usize, rig.devices.machine.held_by(pid, gpu), "device {gpu}, {when}");
        counted as usize
    }
}
