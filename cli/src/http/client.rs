//! Asking a server.

use std::io::{self, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::{Duration, Instant};

use super::{Head, Timed};

const MOST_TIME: Duration = Duration::from_secs(10);
const MOST_BODY: u64 = 64 << 20;

/// Good for one request.
pub struct Connection(Timed);

impl Connection {
    pub fn open(address: SocketAddr) -> io::Result<Self> {
        let stream = TcpStream::connect_timeout(&address, MOST_TIME)?;
        Ok(Self(Timed { stream, end: Instant::now() + MOST_TIME }))
    }

    /// Returns the status code and the body. `headers` are lines with their ends.
    pub fn ask(
        mut self,
        method: &str,
        target: &str,
        headers: &str,
        body: &str,
    ) -> io::Result<(u16, Vec<u8>)> {
        let (host, length) = (self.0.stream.peer_addr()?, body.len());
        let request = format!(
            "{method} {target} HTTP/1.1\r\nHost: {host}\r\n{headers}Content-Length: {length}\r\n\
             Connection: close\r\n\r\n{body}"
        );
        self.0.write_all(request.as_bytes())?;

        let not_http = || io::Error::other("the answer is not HTTP");
        let mut server = BufReader::new(self.0);
        let head = Head::read(&mut server)?.ok_or_else(not_http)?;
        let mut room = head.room();
        let mut response = httparse::Response::new(&mut room);
        response.parse(&head.0).map_err(|_| not_http())?;
        let length =
            response.headers.iter().find(|header| header.name.eq_ignore_ascii_case("Content-Length"));
        let length = length.and_then(|header| str::from_utf8(header.value).ok()?.parse().ok());
        let mut body = Vec::new();
        server.take(length.unwrap_or(MOST_BODY).min(MOST_BODY)).read_to_end(&mut body)?;
        Ok((response.code.ok_or_else(not_http)?, body))
    }
}
