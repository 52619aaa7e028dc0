//! Which of the loaded libraries are a vendor's driver: those with its name that are not ours, and the one
//! that `XSCHED_<N>_LIB` names.

use std::ffi::CStr;
use std::fmt::Display;
use std::path::{self, Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use once_cell::race::OnceBox;
use sched_core::settings::Settings;

use super::loader::{self, Library};
use super::logging::start_logging;

pub struct Vendor {
    /// How the names of its library begin.
    pub stem: &'static str,
    /// The `N` of `XSCHED_<N>_LIB`.
    setting: &'static str,
    /// A function without which a library is not this one.
    pub proof: &'static CStr,
    has_warned: AtomicBool,
    /// An address in its thin library, and that library's exports with nothing behind them.
    pub unbacked: OnceBox<(usize, Vec<&'static CStr>)>,
}

pub static VENDORS: [Vendor; 5] = [
    Vendor::new("libcuda.so", "CUDA", c"cuInit"),
    Vendor::new("libOpenCL", "OPENCL", c"clGetPlatformIDs"),
    Vendor::new("libze_loader", "LEVELZERO", c"zeInit"),
    Vendor::new("libamdhip64", "HIP", c"hipGetDevice"),
    Vendor::new("libascendcl", "ASCEND", c"aclInit"),
];

impl Vendor {
    const fn new(stem: &'static str, setting: &'static str, proof: &'static CStr) -> Self {
        Self { stem, setting, proof, has_warned: AtomicBool::new(false), unbacked: OnceBox::new() }
    }

    pub fn stems() -> impl Iterator<Item = &'static str> {
        VENDORS.iter().map(|vendor| vendor.stem)
    }

    pub fn of(library: &str) -> Option<&'static Self> {
        Self::of_file(library.as_bytes())
    }

    pub fn of_file(name: &[u8]) -> Option<&'static Self> {
        VENDORS.iter().find(|vendor| name.starts_with(vendor.stem.as_bytes()))
    }

    /// The file that the user has named. XSched takes the OpenCL loader from CUDA's variable, so we do too.
    pub fn named(&self) -> Option<PathBuf> {
        let misplaced = || Settings::library("CUDA").filter(|file| loader::is_named(file, self.stem));
        path::absolute(Settings::library(self.setting).or_else(misplaced)?).ok()
    }

    pub fn variable(&self) -> String {
        format!("XSCHED_{}_LIB", self.setting)
    }

    /// Says once why the named `file` is not used.
    pub fn ignore(&self, file: &Path, why: impl Display) {
        if !self.has_warned.swap(true, Relaxed) {
            start_logging();
            log::warn!("ignoring {}={file:?}: {why}", self.variable());
        }
    }
}

fn named_and_loaded(beginning: &str) -> Option<Library> {
    let vendor = Vendor::of(beginning)?;
    let is_driver = |library: &Library| !library.is_ours() && library.symbol(vendor.proof).is_some();
    Library::open(&vendor.named()?).filter(is_driver)
}

/// Whether `address` is in a driver of the back end whose files begin so.
pub fn is_in_driver(address: usize, beginning: &str) -> bool {
    loader::file_of(address).is_some_and(|file| loader::is_named(&file, beginning))
        || named_and_loaded(beginning).is_some_and(|named| Library::containing(address) == Some(named))
}

impl Library {
    /// The loaded drivers whose file names begin so, after the one that the user has named.
    pub fn loaded(beginning: &str) -> Vec<Self> {
        let alike = Self::all(beginning).into_iter().filter(|library| !library.is_ours());
        named_and_loaded(beginning).into_iter().chain(alike).collect()
    }

    /// The first of those, or failing that the library that `target` is in.
    pub fn driver(beginning: &str, target: usize) -> Option<Self> {
        let driver = Self::loaded(beginning).into_iter().next().or_else(|| Self::containing(target))?;
        if let Some(vendor) = Vendor::of(beginning)
            && let Some(file) = vendor.named().filter(|_| named_and_loaded(beginning).is_none())
        {
            let why = if file.is_file() { "the program has loaded another" } else { "there is no such file" };
            vendor.ignore(&file, format_args!("{why}; using the program's own"));
        }
        Some(driver)
    }
}
