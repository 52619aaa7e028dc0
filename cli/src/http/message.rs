//! Requests and responses as the subcommands see them: whole, and apart from their connections.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use hyper::StatusCode;
use hyper::http::request::Parts;

/// How long a client has, from the moment that it is accepted, to send its request and read the answer.
pub const MOST_TIME: Duration = Duration::from_secs(5);

pub struct Request {
    pub(super) head: Parts,
    /// The body, or the status and the reason with which to refuse it.
    pub body: Result<Vec<u8>, (StatusCode, String)>,
    pub socket: Socket,
}

/// The two ends of a connection, and when it was accepted.
#[derive(Clone, Copy)]
pub struct Socket {
    pub client: SocketAddr,
    pub server: SocketAddr,
    pub accepted_at: Instant,
}

impl Request {
    pub fn method(&self) -> &str {
        self.head.method.as_str()
    }

    pub fn path(&self) -> &str {
        self.head.uri.path()
    }

    /// What follows the `?`.
    pub fn query(&self) -> &str {
        self.head.uri.query().unwrap_or_default()
    }

    /// Every value that was given for `name`. One that is not UTF-8 is given as U+FFFD, so that no check misses it.
    pub fn headers(&self, name: &str) -> impl Iterator<Item = &str> {
        let values = self.head.headers.get_all(name).into_iter();
        values.map(|value| str::from_utf8(value.as_bytes()).map_or("\u{fffd}", str::trim))
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers(name).next()
    }

    /// Whether the request has used up [`MOST_TIME`], as it can while it waits behind others.
    pub fn is_overdue(&self) -> bool {
        self.socket.accepted_at.elapsed() >= MOST_TIME
    }
}

pub struct Response {
    pub status: StatusCode,
    /// Names and values.
    pub headers: Vec<(&'static str, &'static str)>,
    pub body: String,
}
