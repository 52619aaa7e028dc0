//! Builds the programs in `c/`, and runs them on the stand-in CUDA driver.

use std::fs;
use std::path::{Path, PathBuf};

use xsched_tests::{Api, Devices, Domain, Outcome, Program, compile_c, compile_cpp};

pub const LAUNCHER: &str = include_str!("c/launcher.c");

pub struct Bench {
    devices: Devices,
    pub domain: Domain,
}

impl Bench {
    pub fn new() -> Self {
        let domain = Domain::new();
        let devices = Devices::new(&domain);
        devices.install(Api::Cuda);
        fs::write(domain.scratch().join("launch.h"), include_str!("c/launch.h")).unwrap();
        Self { devices, domain }
    }

    /// The flag `driver` links the driver, and other libraries of the scratch folder go by `-l:FILE`.
    /// A first flag `c++` chooses that language.
    pub fn compile(&self, name: &str, source: &str, flags: &[&str]) -> PathBuf {
        let folder = self.domain.scratch();
        let (compile, flags): (fn(_, _, _, &[&str]) -> _, _) = match flags {
            ["c++", rest @ ..] => (compile_cpp, rest),
            _ => (compile_c, flags),
        };
        let search = [format!("-L{}", folder.display()), format!("-Wl,-rpath-link,{}", folder.display())];
        let flags = flags.iter().map(|flag| if *flag == "driver" { "-l:libcuda.so.1" } else { flag });
        let flags = search.iter().map(String::as_str).chain(["-Wl,--no-as-needed"]).chain(flags);
        compile(folder, name, source, &flags.chain(["-Wl,--as-needed", "-ldl"]).collect::<Vec<_>>())
    }

    pub fn adopt(&self, program: Program) -> Program {
        self.devices.serve(Api::Cuda, self.domain.adopt(program))
    }

    pub fn program(&self, path: &Path) -> Program {
        self.adopt(Program::new(path))
    }

    /// The program has succeeded without a warning, and so many of its commands were scheduled.
    #[track_caller]
    pub fn assert_commands(&self, outcome: &Outcome, commands: u64) {
        let reports = self.domain.reports();
        let report =
            reports.iter().find(|report| report.pid == outcome.assert_clean().pid && report.level > 0);
        assert_eq!(report.map_or(0, |report| report.commands), commands, "{}", outcome.assert_clean());
    }
}
