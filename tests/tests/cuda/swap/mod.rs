//! Device memory that moves to the host and back. `tests/cuda-client/src/model.rs` is the program whose memory it is.

mod model;
mod off;
mod stage;
