//! A stand-in for `libcuda.so.1`, so that the CUDA path runs where there is no GPU.
//!
//! It runs on the simulated devices of `standin-device`. The channel controls work if `libstandin_ioctl.so`
//! is preloaded last.
//!
//! | Variable | Meaning |
//! | --- | --- |
//! | `STANDIN_CUDA_INSTANT` | `1`: `cuLaunchKernel` does nothing, without lock, allocation or system call |
//! | `STANDIN_CUDA_FLAWS` | any of `refuse-controls`, `ignore-slice`, `feign-slice`, `no-counts` and `no-wait-value`, with commas between |
//! | `CUDA_VISIBLE_DEVICES` | indices, as for the real driver |

mod api;
mod channels;
mod settings;
