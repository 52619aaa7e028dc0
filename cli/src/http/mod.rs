//! HTTP for `serve`, `webhook`, `xserver` and `xcli`, on hyper. A connection carries one request and its answer.
//!
//! The command leaves `SIGPIPE` at its default, which ends it. So both sides turn off hyper's use of `writev`,
//! and hyper then writes with `send` and `MSG_NOSIGNAL`. rustls has no such switch, so a server with TLS ignores the signal.

mod client;
mod connections;
mod exchange;
mod message;
mod server;
mod tls;

pub use client::Connection;
pub use hyper::StatusCode as Status;
pub use message::{Request, Response, Socket};
pub use server::{Server, address};
pub use tls::Identity;
