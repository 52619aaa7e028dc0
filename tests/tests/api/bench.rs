//! Builds and runs a program that links the library.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{MutexGuard, OnceLock};

use xsched_tests::opencl::LINK_TO_LOADER;
use xsched_tests::{Api, Devices, Domain, Outcome, Program, artifact, gpu_turn, library, on_gpu};

use crate::sources;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Device {
    Cuda,
    OpenCl,
    /// Behind `HwQueueCreateCustom`, with a callback to synchronize, and without one.
    Custom,
    Synchronous,
}

/// Ends a test whose device is of no use with `XSCHED_TEST_GPU=1`: OpenCL's scenarios need native kernels.
#[macro_export]
macro_rules! needs {
    ($device:expr) => {
        if xsched_tests::on_gpu() && $device != $crate::bench::Device::Cuda {
            xsched_tests::skip!("a GPU would show nothing more");
        }
    };
}

/// A domain and a device that belong to one test.
pub struct Bench {
    pub devices: Devices,
    pub domain: Domain,
    device: Device,
    scenarios: OnceLock<PathBuf>,
    _turn: Option<MutexGuard<'static, ()>>,
}

impl Bench {
    pub fn new(device: Device) -> Self {
        let domain = Domain::new();
        sources::write(domain.scratch(), sources::HEADERS);
        Self { devices: Devices::new(&domain), domain, device, scenarios: OnceLock::new(), _turn: gpu_turn() }
    }

    /// The compiler, in the folder with the headers.
    pub fn cc(&self) -> Program {
        let flags =
            ["-Wall", "-Wextra", "-Werror", "-pthread", "-I.", "-idirafter", "/usr/local/cuda/include"];
        Program::new("cc").args(flags).current_dir(self.domain.scratch())
    }

    /// The linker's words for the device's driver.
    pub fn driver(&self) -> Vec<String> {
        match self.device {
            Device::Cuda if on_gpu() => {
                let folders = std::env::var("LD_LIBRARY_PATH").unwrap_or_default();
                let folders = folders.split(':').filter(|folder| !folder.is_empty());
                folders.map(|folder| format!("-L{folder}")).chain(["-l:libcuda.so.1".into()]).collect()
            }
            Device::Cuda => {
                vec![format!("-L{}", self.devices.install(Api::Cuda).display()), "-l:libcuda.so.1".into()]
            }
            Device::OpenCl => vec![LINK_TO_LOADER.into()],
            Device::Custom | Device::Synchronous => vec![],
        }
    }

    /// Links `words`, which name what to link in their order, into the program `name`.
    pub fn link(&self, name: &str, words: &[Vec<String>]) -> PathBuf {
        self.cc().args(["-o", name]).args(words.concat()).run().assert_success();
        self.domain.scratch().join(name)
    }

    /// The object file with this device's scenarios. It is compiled once for all tests.
    pub fn object(&self) -> Vec<String> {
        static COMPILED: [OnceLock<Vec<u8>>; 4] = [const { OnceLock::new() }; 4];
        let (folder, file) = (self.domain.scratch(), "main.o");
        let bytes = COMPILED[self.device as usize].get_or_init(|| {
            sources::write(folder, sources::SCENARIOS);
            sources::write(folder, sources::KERNELS);
            let device = format!("-D{:?}", self.device).to_uppercase();
            self.cc().args(["-D_GNU_SOURCE", &device, "-fPIC", "-c", "main.c"]).run().assert_success();
            fs::read(folder.join(file)).expect("the compiler wrote it")
        });
        fs::write(folder.join(file), bytes).expect("the scratch folder is writable");
        vec![file.into()]
    }

    /// A program with this test's driver and domain, and with `ours` as the preload if there is one.
    pub fn program(&self, path: &Path, ours: Option<&Path>) -> Program {
        let mut preloads: Vec<_> = ours.into_iter().map(PathBuf::from).collect();
        let mut program = self.domain.program(path);
        if self.device == Device::OpenCl {
            program = self.devices.serve(Api::OpenCl, program);
        } else if self.device == Device::Cuda && !on_gpu() {
            preloads.push(artifact("standin-ioctl", "libstandin_ioctl.so"));
            program = self.devices.serve(Api::Cuda, program);
        }
        program.preloads(preloads)
    }

    /// A scenario and its numbers, linked and preloaded. The driver is linked first, so that
    /// [`Program::unloaded`] leaves the program without hooks.
    pub fn scenario(&self, words: &str) -> Program {
        let path =
            self.scenarios.get_or_init(|| self.link("scenarios", &[self.object(), self.driver(), ours()]));
        self.program(path, Some(&library())).args(words.split(' '))
    }

    /// The program succeeds, and the library says nothing and has seen its work.
    #[track_caller]
    pub fn assert_passes(&self, program: &Program) -> Outcome {
        let outcome = program.run();
        self.domain.assert_scheduled(outcome.assert_clean().pid);
        outcome
    }
}

/// The linker's words for the library.
pub fn ours() -> Vec<String> {
    let library = library();
    let folder = library.parent().expect("a file is in a folder").display();
    vec![format!("-L{folder}"), format!("-Wl,-rpath,{folder}"), "-lxsched".into()]
}
