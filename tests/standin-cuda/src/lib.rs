//! A stand-in for `libcuda.so.1`, so that the CUDA path runs where there is no GPU.
//!
//! It runs on the simulated devices of `standin-device`. The channel controls work if `libstandin_ioctl.so`
//! is preloaded last.
//!
//! | Variable | Meaning |
//! | --- | --- |
//! | `STANDIN_CUDA_INSTANT` | `1`: `cuLaunchKernel` does nothing, without lock, allocation or system call |
//! | `STANDIN_CUDA_FLAWS` | the flaws in [`settings::Settings`], written as `no-counts`, with commas between |
//! | `STANDIN_CUDA_RELEASE` | the kernel driver's version, if not 580.95.05 |
//! | `STANDIN_CUDA_MIG` | `1`: the devices are MIG instances of one card |
//! | `STANDIN_CUDA_RESTORES_PREEMPTION` | `1`: unlike with release 580, a restored context can be preempted |
//! | `CUDA_VISIBLE_DEVICES` | indices, as for the real driver |
//!
//! Some controls fail for as long as a file is in `STANDIN_DIR`: see [`settings::Outage`].

mod api;
mod channels;
mod kernel;
mod settings;
