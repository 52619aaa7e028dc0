//! The APIs that xsched schedules, and the drivers on which tests run them.

use std::ffi::OsString;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::{env, fs, thread};

use standin_device::Machine;

use crate::{Domain, Program, artifact, compile_c, hip, on_gpu, opencl};

const LEVEL_ZERO_DRIVER: &str = "libze_standin.so";

/// A way to reach a device. Each is a back end of `tests/conformance-client`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Api {
    Cuda,
    OpenCl,
    Hip,
    /// The null stream and the per-thread one.
    HipDefaultStreams,
    /// A HIP runtime that calls CUDA's driver.
    HipOverCuda,
    Ascend,
    /// Command queues, under Intel's loader.
    LevelZero,
    LevelZeroImmediate,
}

impl Api {
    /// The client's name for it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Cuda => "cuda",
            Self::OpenCl => "opencl",
            Self::Hip | Self::HipOverCuda => "hip",
            Self::HipDefaultStreams => "hip-default-streams",
            Self::Ascend => "ascend",
            Self::LevelZero => "levelzero",
            Self::LevelZeroImmediate => "levelzero-immediate",
        }
    }

    /// The level that a program gets when it may use `most`, which is 1 or 2.
    pub fn level(self, most: u8) -> u8 {
        if self == Self::Ascend { 1 } else { most }
    }
}

/// Puts the stand-in for NVML in `folder`. Programs that [`Devices`] serves find it in the domain's scratch folder.
pub fn install_nvml(folder: &Path) {
    link(folder, "standin-nvml", "libnvidia-ml.so.1");
}

fn link(folder: &Path, package: &str, name: &str) {
    let (file, link) = (format!("lib{}.so", package.replace('-', "_")), folder.join(name));
    if !link.exists() {
        symlink(artifact(package, &file), link).expect("the scratch folder is writable");
    }
}

/// One test's simulated devices. Dropping it fails the test if a stand-in driver has seen a violation.
pub struct Devices {
    folder: PathBuf,
    pub machine: Machine,
}

impl Devices {
    /// They lie in the domain's scratch folder, so drop them before the domain.
    pub fn new(domain: &Domain) -> Self {
        let machine = Machine::open(domain.scratch()).expect("the simulated devices can be mapped");
        Self { folder: domain.scratch().into(), machine }
    }

    /// Puts the stand-ins for `api` in place, and returns the search path on which programs find them.
    pub fn install(&self, api: Api) -> OsString {
        let mut search = vec![self.folder.clone()];
        match api {
            Api::Cuda => self.link("standin-cuda", "libcuda.so.1"),
            Api::OpenCl => {}
            Api::LevelZero | Api::LevelZeroImmediate => self.link("standin-levelzero", LEVEL_ZERO_DRIVER),
            Api::Hip | Api::HipDefaultStreams => {
                self.link("standin-hip", "libstandin_hip.so");
                let (source, versions) = hip::front();
                let script = self.folder.join("hip.map");
                fs::write(&script, versions).expect("the scratch folder is writable");
                let script = format!("-Wl,--version-script={}", script.display());
                self.compile(&self.folder, hip::LIBRARY, &source, &["-l:libstandin_hip.so", &script]);
            }
            Api::HipOverCuda => {
                self.install(Api::Cuda);
                search.insert(0, self.folder.join("over-cuda"));
                let source = include_str!("../standin-hip/over_cuda.c");
                self.compile(&search[0], hip::LIBRARY, source, &["-l:libcuda.so.1"]);
            }
            Api::Ascend => {
                self.link("standin-ascend", "libascendcl.so");
                let source = include_str!("../standin-ascend/opapi.c");
                self.compile(&self.folder, "libopapi.so", source, &["-lascendcl"]);
            }
        }
        env::join_paths(search).expect("no colon in the scratch folder's path")
    }

    fn link(&self, package: &str, name: &str) {
        link(&self.folder, package, name);
    }

    fn compile(&self, folder: &Path, name: &str, source: &str, flags: &[&str]) {
        if !folder.join(name).exists() {
            fs::create_dir_all(folder).expect("the scratch folder is writable");
            compile_c(
                folder,
                name,
                source,
                &[&[format!("-L{}", self.folder.display()).as_str()], flags].concat(),
            );
        }
    }

    /// Gives `program` a driver for `api`.
    pub fn serve(&self, api: Api, program: Program) -> Program {
        match api {
            Api::OpenCl => opencl::on_device(program),
            Api::Cuda if on_gpu() => program,
            Api::LevelZero | Api::LevelZeroImmediate => {
                self.install(api);
                let driver = self.folder.join(LEVEL_ZERO_DRIVER);
                program.env("ZE_ENABLE_ALT_DRIVERS", driver).env("STANDIN_DIR", &self.folder)
            }
            _ => program.env("LD_LIBRARY_PATH", self.install(api)).env("STANDIN_DIR", &self.folder),
        }
    }
}

impl Drop for Devices {
    fn drop(&mut self) {
        let violations = self.machine.violations();
        if thread::panicking() {
            eprint!("{violations}");
        } else {
            assert!(violations.is_empty(), "{violations}");
        }
    }
}
