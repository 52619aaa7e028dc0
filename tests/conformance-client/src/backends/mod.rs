//! What the program needs of an API, and a module for each.

mod ascend;
mod cuda;
mod hip;
mod levelzero;
mod opencl;

use std::sync::atomic::AtomicU32;

use anyhow::{Result, bail};

use crate::api::{Address, Handle, Status};

pub const WORDS: usize = 8;
pub const BYTES: usize = size_of::<Words>();
pub type Words = [u32; WORDS];

/// One device, with one buffer of [`WORDS`] words on it. All calls come from one thread.
///
/// `churn`, `fill` and `upload` each give the driver one command, and do not wait for it.
pub trait Backend {
    /// A word in host memory, zero at first, to which each kernel adds one as it ends.
    fn finished(&self) -> &'static AtomicU32;
    /// A new queue, whose commands run in order.
    fn queue(&mut self) -> Result<Handle>;
    /// Launches the kernel `churn(buffer, salt, rounds, finished)`, with one thread for each word.
    fn churn(&mut self, queue: Handle, salt: u32, rounds: u32) -> Result<()>;
    /// Sets each byte of the buffer.
    fn fill(&mut self, queue: Handle, byte: u8) -> Result<()>;
    fn upload(&mut self, queue: Handle, words: &'static Words) -> Result<()>;
    /// Reads the buffer after the queue's earlier commands, and waits for that.
    fn download(&mut self, queue: Handle) -> Result<Words>;
    /// Makes later commands in `then` wait, through an event, for those now in `first`.
    fn order(&mut self, first: Handle, then: Handle) -> Result<()>;
    fn wait(&mut self, queue: Handle) -> Result<()>;
    /// Waits for the queue, and destroys it.
    fn destroy(&mut self, queue: Handle) -> Result<()>;
    /// Makes calls that the driver refuses, and that leave the queue and the buffer as they were.
    fn mistakes(&mut self, queue: Handle) -> Vec<Status>;
    /// The name of xsched's constructor for this queue, and its arguments after the out-parameter.
    fn constructor(&self, queue: Handle) -> (&'static str, Vec<Handle>);
}

pub fn open(name: &str, device: i32) -> Result<Box<dyn Backend>> {
    Ok(match name {
        "cuda" => Box::new(cuda::Cuda::open(device)?),
        "opencl" => Box::new(opencl::OpenCl::open(device)?),
        "hip" => Box::new(hip::Hip::open(device, None)?),
        "hip-default-streams" => Box::new(hip::Hip::open(device, Some(hip::NULL_AND_PER_THREAD.into()))?),
        "ascend" => Box::new(ascend::Ascend::open(device)?),
        "levelzero" => Box::new(levelzero::LevelZero::open(device, false)?),
        "levelzero-immediate" => Box::new(levelzero::LevelZero::open(device, true)?),
        _ => bail!("there is no back end {name:?}"),
    })
}

/// Sets a word to zero.
///
/// # Safety
/// `at` must be a word of host memory that is never freed.
unsafe fn counter_at(at: Address) -> &'static AtomicU32 {
    // SAFETY: the caller's promise.
    unsafe {
        (at as *mut u32).write(0);
        AtomicU32::from_ptr(at as *mut u32)
    }
}
