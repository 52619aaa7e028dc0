//! What the doctor and a probe say to each other: one JSON value a line, over a socket.
//!
//! A request gets one answer, a `Result` of the type named beside it. Moments are on [`sched_core::clock::now`].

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
    /// `()`, once both kernels have run there. The requests below need it first.
    Open(Address),
    /// `f64`: how many rounds of the kernel take a nanosecond.
    Calibrate,
    /// Two answers: `()` when `announced` kernels have been submitted, then the [`Span`] of them all.
    Run { kernels: u32, rounds: u32, announced: u32 },
    /// `Vec<Span>`: empty kernels, one at a time with pauses between, for this long.
    Ping(Nanos),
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
