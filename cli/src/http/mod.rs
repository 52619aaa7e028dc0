//! As much of HTTP as `serve`, `xserver` and `xcli` need: one exchange on each connection, within bounds.

mod client;
mod request;
mod server;

use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::time::{Duration, Instant};

pub use client::Connection;
pub use request::Request;
pub use server::{Response, address, listen, serve};

/// A code and its phrase.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Status(pub u16, &'static str);

impl Status {
    pub const OK: Self = Self(200, "OK");
    pub const BAD_REQUEST: Self = Self(400, "Bad Request");
    pub const UNAUTHORIZED: Self = Self(401, "Unauthorized");
    pub const FORBIDDEN: Self = Self(403, "Forbidden");
    pub const NOT_FOUND: Self = Self(404, "Not Found");
    pub const BAD_METHOD: Self = Self(405, "Method Not Allowed");
    pub const BODY_TOO_LARGE: Self = Self(413, "Content Too Large");
    const HEAD_TOO_LARGE: Self = Self(431, "Request Header Fields Too Large");
    pub const FAILED: Self = Self(500, "Internal Server Error");
    pub const BUSY: Self = Self(503, "Service Unavailable");
}

/// A connection on which nothing succeeds after `end`.
struct Timed {
    stream: TcpStream,
    end: Instant,
}

impl Timed {
    fn left(&self) -> io::Result<Option<Duration>> {
        let left = self.end.saturating_duration_since(Instant::now());
        if left.is_zero() { Err(io::ErrorKind::TimedOut.into()) } else { Ok(Some(left)) }
    }
}

/// A socket's timeout shows as `WouldBlock`.
fn name_timeout(error: io::Error) -> io::Error {
    if error.kind() == io::ErrorKind::WouldBlock { io::ErrorKind::TimedOut.into() } else { error }
}

impl Read for Timed {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        self.stream.set_read_timeout(self.left()?)?;
        self.stream.read(bytes).map_err(name_timeout)
    }
}

impl Write for Timed {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.stream.set_write_timeout(self.left()?)?;
        self.stream.write(bytes).map_err(name_timeout)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// The start of a request or a response, up to the empty line.
struct Head(Vec<u8>);

impl Head {
    const MOST_BYTES: usize = 8192;

    /// `None` if it is too long.
    fn read(from: &mut impl io::BufRead) -> io::Result<Option<Self>> {
        let (mut from, mut bytes) = (from.take(Self::MOST_BYTES as u64), Vec::new());
        while !(bytes.ends_with(b"\n\r\n") || bytes.ends_with(b"\n\n")) {
            if io::BufRead::read_until(&mut from, b'\n', &mut bytes)? == 0 {
                return if from.limit() == 0 { Ok(None) } else { Err(io::ErrorKind::UnexpectedEof.into()) };
            }
        }
        Ok(Some(Self(bytes)))
    }

    /// Room for all of its headers.
    fn room(&self) -> Vec<httparse::Header<'_>> {
        vec![httparse::EMPTY_HEADER; self.0.iter().filter(|byte| **byte == b'\n').count()]
    }
}
