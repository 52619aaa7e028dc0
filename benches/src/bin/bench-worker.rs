//! A CUDA or OpenCL program that the benchmark's runner drives through stdin.

use anyhow::{Result, bail};
use xsched_benches::cuda::Cuda;
use xsched_benches::opencl::OpenCl;
use xsched_benches::worker;

fn main() -> Result<()> {
    // It ends when stdin closes, and takes SIGTERM as a job does that has work to save.
    extern "C" fn live_on(_: i32) {}
    // SAFETY: the handler does nothing.
    unsafe { libc::signal(libc::SIGTERM, live_on as *const () as usize) };
    match std::env::args().nth(1).as_deref() {
        Some("cuda") => worker::run::<Cuda>(),
        Some("opencl") => worker::run::<OpenCl>(),
        _ => bail!("usage: bench-worker cuda|opencl"),
    }
}
