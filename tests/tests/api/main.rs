//! The C API, used by C programs: on a custom device, on PoCL, and on the stand-in CUDA driver or, with
//! `XSCHED_TEST_GPU=1`, a real GPU. The scenarios are in the folder `c`.

mod bench;
mod environment;
mod examples;
mod headers;
mod job;
mod linking;
mod processes;
mod scenarios;
mod sources;
