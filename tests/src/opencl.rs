//! The OpenCL drivers, and the clients that run on them.

use std::ffi::OsString;
use std::ops::{Deref, DerefMut};
use std::path::{Path, PathBuf};
use std::{env, fs};

use crate::{Child, Domain, Program, Report, artifact, compile_c, on_gpu, wait_until};

pub const LINK_TO_LOADER: &str = "-l:libOpenCL.so.1";
const SYSTEM_LIBRARIES: &str = "/lib/x86_64-linux-gnu";

/// Shows `program` one driver: NVIDIA's on the real GPU, and otherwise PoCL.
pub fn on_device(program: Program) -> Program {
    if !on_gpu() {
        return on_pocl(program);
    }
    // The loader of the system must come before that of the CUDA toolkit.
    let mut search = OsString::from(SYSTEM_LIBRARIES);
    search.extend(env::var_os("LD_LIBRARY_PATH").into_iter().flat_map(|rest| [":".into(), rest]));
    program.env("OCL_ICD_VENDORS", "libnvidia-opencl.so.1").env("LD_LIBRARY_PATH", search)
}

pub fn on_pocl(program: Program) -> Program {
    // Two workers: a kernel that spins leaves one for the others, and big machines start no more.
    program.env("OCL_ICD_VENDORS", "/etc/OpenCL/vendors/pocl.icd").env("POCL_MAX_PTHREAD_COUNT", "2")
}

pub fn on_rusticl(program: Program) -> Program {
    // Mesa before 23.1 knows only the last of these.
    let program = program.env("OCL_ICD_VENDORS", "/etc/OpenCL/vendors/rusticl.icd");
    program.env("RUSTICL_ENABLE", "llvmpipe").env("LP_CL", "1")
}

/// The C clients in `tests/c`. Each file says what it does.
#[derive(Clone, Copy, Debug)]
pub enum C {
    Answers,
    Cancel,
    Commands,
    Echo,
    Extensions,
    Flag,
    Process,
}

impl C {
    /// The client, linked to the loader, under the preload in `domain`.
    pub fn linked(self, domain: &Domain) -> Program {
        on_device(domain.program(self.compile(domain, &format!("{self:?}-linked"), &[LINK_TO_LOADER])))
    }

    /// The same, but it finds every call with `dlsym` in `loader`, which it opens with `RTLD_LOCAL`.
    pub fn opening(self, domain: &Domain, loader: &str) -> Program {
        let flags = [&format!("-DLOADER={loader:?}"), "-ldl"];
        on_device(domain.program(self.compile(domain, &format!("{self:?}-opening"), &flags)))
    }

    /// Builds the file `name` in the domain's scratch folder, as [`compile_c`] does.
    pub fn compile(self, domain: &Domain, name: &str, flags: &[&str]) -> PathBuf {
        let source = match self {
            Self::Answers => include_str!("../c/answers.c"),
            Self::Cancel => include_str!("../c/cancel.c"),
            Self::Commands => include_str!("../c/commands.c"),
            Self::Echo => include_str!("../c/echo.c"),
            Self::Extensions => include_str!("../c/extensions.c"),
            Self::Flag => include_str!("../c/flag.c"),
            Self::Process => include_str!("../c/process.c"),
        };
        let header = domain.scratch().join("client.h");
        fs::write(header, include_str!("../c/client.h")).expect("the scratch folder is writable");
        compile_c(
            domain.scratch(),
            name,
            source,
            &[flags, &["-idirafter", "/usr/local/cuda/include"]].concat(),
        )
    }
}

/// Builds a layer for `OPENCL_LAYERS` in `dir`. `source` includes `layer.h`.
pub fn compile_layer(dir: &Path, source: &str, flags: &[&str]) -> PathBuf {
    fs::write(dir.join("layer.h"), include_str!("../c/layer.h")).expect("the scratch folder is writable");
    compile_c(dir, "layer.so", source, flags)
}

/// Starts [`C::Echo`], and waits for its first round trip.
#[track_caller]
pub fn start_echo(program: &Program) -> Child {
    let mut echo = program.spawn();
    echo.expect("ok");
    echo
}

/// Keeps `echo` working until the domain's table lists it.
#[track_caller]
pub fn echo_until_in_table(domain: &Domain, echo: &mut Child) {
    wait_until("the program is in the table", || {
        assert_eq!(echo.ask("again"), "ok");
        domain.units().iter().any(|unit| unit.pid == echo.pid())
    });
}

/// `tests/opencl-client`, under the preload in `domain`.
pub fn client(domain: &Domain) -> Program {
    on_device(domain.program(artifact("opencl-client", "opencl-client")))
}

/// A running [`client`].
pub struct Client(pub Child);

impl Client {
    pub fn start(program: &Program) -> Self {
        Self(program.spawn())
    }

    /// A client that keeps the device busy without a gap.
    #[track_caller]
    pub fn busy(program: &Program) -> Self {
        let mut client = Self::start(program);
        client.become_busy();
        client
    }

    /// A client that makes a short request every few milliseconds.
    #[track_caller]
    pub fn pulsing(program: &Program) -> Self {
        let mut client = Self::start(program);
        client.become_pulsing();
        client
    }

    /// A client that has used the device, and now does nothing.
    #[track_caller]
    pub fn idle(program: &Program) -> Self {
        let mut client = Self::start(program);
        client.request("in-order").request("check");
        client
    }

    /// The rounds are long enough to leave no gap even when the machine keeps their thread waiting.
    #[track_caller]
    pub fn become_busy(&mut self) {
        self.request("rounds 250 0").request("round");
    }

    #[track_caller]
    pub fn become_pulsing(&mut self) {
        self.request("rounds 4 4").request("round");
    }

    #[track_caller]
    pub fn request(&mut self, request: &str) -> &mut Self {
        self.send(request);
        self.expect("ok");
        self
    }

    /// How many of the kernels that it has enqueued since the last check have not finished.
    #[track_caller]
    pub fn pending(&mut self) -> usize {
        self.ask("pending").parse().expect("a number")
    }

    /// Lets it end, and checks that it was scheduled without a warning.
    #[track_caller]
    pub fn finish(self, domain: &Domain) -> Report {
        domain.assert_scheduled(self.0.finish().assert_clean().pid)
    }

    pub fn into_child(self) -> Child {
        self.0
    }
}

impl Deref for Client {
    type Target = Child;

    fn deref(&self) -> &Child {
        &self.0
    }
}

impl DerefMut for Client {
    fn deref_mut(&mut self) -> &mut Child {
        &mut self.0
    }
}
