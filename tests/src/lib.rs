//! Runs whole programs under the preloaded library.
//!
//! A test makes a [`Domain`], describes a [`Program`] in it, and either runs it to its [`Outcome`] or
//! drives it line by line as a [`Child`]. Every wait has a timeout, and a failure is a panic.
//!
//! | Variable | Effect |
//! | --- | --- |
//! | `XSCHED_BIN_DIR` | take the library and the clients from this folder, and build nothing |
//! | `XSCHED_TEST_LIBRARY` | preload this file instead |
//! | `XSCHED_TEST_GPU=1` | run the clients on the real GPU |

mod api;
mod artifacts;
mod child;
mod compile;
mod domain;
pub mod headers;
pub mod hip;
mod machine;
pub mod opencl;
mod outcome;
mod program;
mod rig;
pub mod takers;
mod wait;

pub use api::{Api, Devices, install_nvml};
pub use artifacts::{artifact, library};
pub use child::Child;
pub use compile::{compile_c, compile_cpp};
pub use domain::{Domain, Report};
pub use machine::{find_program, gpu_turn, is_root, on_gpu, say, say_skipped};
pub use outcome::Outcome;
pub use program::Program;
pub use rig::{Peer, Rig};
pub use wait::{TIMEOUT, wait_until};
