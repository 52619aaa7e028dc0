//! Device memory that moves to the host and back. `tests/cuda-client/src/model.rs` is the program whose memory it is.

mod ending;
mod free;
mod hazards;
mod headers;
mod model;
mod off;
mod returning;
mod rounds;
mod stage;
mod staying;
mod views;
mod waits;
mod who;
