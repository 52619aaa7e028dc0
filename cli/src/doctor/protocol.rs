//! What the doctor and a probe say to each other: one JSON value a line, over a socket.
//!
//! A request gets one answer, a `Result` of the type named beside it or a [`Fault`].
//! Moments are on [`sched_core::clock::now`].

use std::fmt;

use sched_core::clock::Nanos;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Api {
    Cuda,
    OpenCl,
    LevelZero,
    Hip,
    Ascend,
}

impl Api {
    pub const ALL: [Self; 5] = [Self::Cuda, Self::OpenCl, Self::LevelZero, Self::Hip, Self::Ascend];

    pub fn name(self) -> &'static str {
        match self {
            Self::Cuda => "CUDA",
            Self::OpenCl => "OpenCL",
            Self::LevelZero => "Level Zero",
            Self::Hip => "HIP",
            Self::Ascend => "Ascend",
        }
    }
}

/// OpenCL has a driver for each platform, Level Zero may have several too, and the others have one.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Address {
    pub api: Api,
    pub driver: usize,
    pub device: usize,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Request {
    /// `Vec<DriverInfo>`, which is empty if the API is not installed.
    Drivers(Api),
    /// `Vec<DeviceInfo>`.
    Devices { api: Api, driver: usize },
    /// `Vec<Seen>`: the devices of all drivers of the API, with no context made. It is an error if there is no driver.
    Visible(Api),
    /// [`Traits`], with no context made.
    Describe(Address),
    /// `()`, once both kernels have run there. The requests below need it first.
    Open(Address),
    /// `f64`: how many rounds of the kernel take a nanosecond.
    Calibrate,
    /// Two answers: `()` when `announced` kernels have been submitted, then the [`Span`] of them all.
    Run { kernels: u32, rounds: u32, announced: u32 },
    /// `Vec<Span>`: empty kernels, one at a time with pauses between, for this long.
    Ping(Nanos),
    /// `Vec<Span>`: requests of so many kernels, each after about `pause`, for as long as they start within `window`.
    Play { kernels: u32, rounds: u32, pause: Nanos, window: Span },
    /// [`Capacity`], as this probe is shown it.
    Capacity,
    /// `()`. The probe keeps these bytes until it ends.
    Allocate(usize),
    /// `()`, once so many new bytes hold a pattern. Only on CUDA.
    Fill(usize),
    /// `u64`: how many bytes of that pattern have changed.
    Compare,
}

/// Why a probe has no answer.
#[derive(Debug, Serialize, Deserialize)]
pub struct Fault {
    /// It may quote a driver, and so hold any name or path.
    pub text: String,
    /// The same as far as literals of our own source and numbers tell it.
    pub gist: Option<String>,
}

impl Fault {
    /// `gist` must be made of literals and numbers. `rest` follows it in the text.
    pub fn new(gist: String, rest: &str) -> Self {
        Self { text: format!("{gist}{rest}"), gist: Some(gist) }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl std::error::Error for Fault {}

/// The parts of `error` that cannot have come from outside: its outermost literal, and the gist of a [`Fault`].
pub fn gist(error: &anyhow::Error) -> Vec<String> {
    let literal = error.downcast_ref::<&'static str>().map(|literal| literal.to_string());
    literal.into_iter().chain(error.downcast_ref::<Fault>().and_then(|fault| fault.gist.clone())).collect()
}

/// A device's memory in bytes, as far as its API tells.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Capacity {
    pub total: Option<u64>,
    pub free: Option<u64>,
}

/// What sets a kind of card and its driver apart from others.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Traits {
    /// The driver's, as it gives it.
    pub release: Option<String>,
    /// CUDA's major and minor number.
    pub compute_capability: Option<(i32, i32)>,
    pub memory: Capacity,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DriverInfo {
    pub name: String,
    pub version: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct DeviceInfo {
    pub name: String,
    pub is_nvidia: bool,
    pub uses_mps: bool,
    /// Whether its compute mode admits fewer than two processes.
    pub is_exclusive: bool,
}

/// A device that a program can see.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Seen {
    /// As in the table.
    pub id: u64,
    pub name: String,
    /// Its memory, as far as the driver tells that without a context.
    pub total: Option<u64>,
    pub free: Option<u64>,
}

/// From the first submission to the end of the wait for the last.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Span {
    pub start: Nanos,
    pub end: Nanos,
}
