//! NVIDIA's management library, which must tell a job of the same card as CUDA does. `nvidia-smi` asks it too.

mod calls;
mod driver;
mod hooks;

pub use driver::LIBRARY;
pub use hooks::SYMBOLS;
