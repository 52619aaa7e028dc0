//! The ways in other than `LD_PRELOAD=libxsched.so`: thin libraries, and the library's other names.

mod cuda;
mod names;
mod opencl;
mod search;

use std::env;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use xsched_tests::{Domain, Program, artifact, compile_c, library};

/// A domain, with what `scripts/prefix` lays out in its scratch folder. The library there is a second copy.
struct Installed {
    domain: Domain,
    lib: PathBuf,
    thin: PathBuf,
}

impl Installed {
    fn new() -> Self {
        let domain = Domain::new();
        let built = folder_with(&domain, "built", "libxsched.so", &library());
        let prefix = domain.scratch().join("a prefix");
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/../scripts/prefix");
        Program::new(script).args([&built, &prefix]).run().assert_success();
        // `LD_PRELOAD` cannot name a path with a space.
        let lib = folder_with(&domain, "moved", "lib", &prefix.join("lib")).join("lib");
        Self { domain, thin: lib.join("xsched/thin"), lib }
    }

    /// `program` without a preload, and with the thin folder and then `folders` as its library path.
    fn thinly(&self, program: Program, folders: &[&Path]) -> Program {
        let path = env::join_paths([&*self.thin].iter().chain(folders)).unwrap();
        self.domain.adopt(program).unloaded().env("LD_LIBRARY_PATH", path)
    }

    /// A folder in which the stand-in driver is `libcuda.so.1`.
    fn standin_folder(&self) -> PathBuf {
        folder_with(&self.domain, "driver", "libcuda.so.1", &standin())
    }

    /// A program that is to use the stand-in driver.
    fn on_standin(&self, path: &Path) -> Program {
        Program::new(path).env("STANDIN_DIR", self.domain.scratch())
    }

    /// `tests/c/lookups.c`, which prints what `dlsym` answers.
    fn lookups(&self) -> Program {
        let source = include_str!("../../c/lookups.c");
        self.on_standin(&compile_c(self.domain.scratch(), "lookups", source, &["-ldl"]))
    }

    /// The program succeeds silently, and each of its `commands` is scheduled once. Returns its level.
    #[track_caller]
    fn assert_commands(&self, program: &Program, commands: u64) -> u8 {
        let outcome = program.run();
        let report = self.domain.assert_scheduled(outcome.assert_clean().pid);
        assert_eq!(report.commands, commands, "{outcome}");
        report.level
    }
}

/// A folder in the scratch folder, in which `name` is a link to `file`.
fn folder_with(domain: &Domain, folder: &str, name: &str, file: &Path) -> PathBuf {
    let folder = domain.scratch().join(folder);
    std::fs::create_dir_all(&folder).unwrap();
    if !folder.join(name).exists() {
        symlink(file, folder.join(name)).unwrap();
    }
    folder
}

fn standin() -> PathBuf {
    artifact("standin-cuda", "libstandin_cuda.so")
}

/// The preload that answers the stand-in driver's channel controls.
fn standin_kernel() -> PathBuf {
    artifact("standin-ioctl", "libstandin_ioctl.so")
}

fn text(path: &Path) -> &str {
    path.to_str().expect("a path in UTF-8")
}

/// What `library` defines for others, as `NAME` or `NAME@@VERSION`.
fn exports(library: &Path) -> Vec<String> {
    let listed = Program::new("nm").args(["--dynamic", "--defined-only"]).arg(library).run();
    let names = listed.assert_success().stdout.lines().filter_map(|line| line.split(' ').nth(2));
    names.map(Into::into).collect()
}
