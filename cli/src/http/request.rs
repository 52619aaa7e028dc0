//! A request, whose body is read only if it is asked for.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::SocketAddr;
use std::time::Instant;

use super::{Head, Status, Timed};

/// The most bytes in a body, with the framing of its chunks.
const MOST_BODY: u64 = 8192;

pub struct Request<'a> {
    pub method: String,
    pub path: String,
    /// What follows the `?`.
    pub query: String,
    headers: Vec<(String, String)>,
    client: &'a mut BufReader<Timed>,
}

impl<'a> Request<'a> {
    /// `None` if `head` is not that of a request.
    pub(super) fn parse(head: &Head, client: &'a mut BufReader<Timed>) -> Option<Self> {
        let mut room = head.room();
        let mut parsed = httparse::Request::new(&mut room);
        let mut parser = httparse::ParserConfig::default();
        let status = parser.ignore_invalid_headers_in_requests(true).parse_request(&mut parsed, &head.0);
        status.ok().filter(httparse::Status::is_complete)?;
        let (method, target) = (parsed.method?, parsed.path?);
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        let owned = |header: &httparse::Header| {
            (header.name.to_owned(), String::from_utf8_lossy(header.value).trim().to_owned())
        };
        let headers = parsed.headers.iter().map(owned).collect();
        Some(Self { method: method.into(), path: path.into(), query: query.into(), headers, client })
    }

    /// Every value that was given for `name`.
    pub fn headers(&self, name: &str) -> impl Iterator<Item = &str> {
        let named = self.headers.iter().filter(move |(given, _)| given.eq_ignore_ascii_case(name));
        named.map(|(_, value)| value.as_str())
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers(name).next()
    }

    /// The client's address, and ours.
    pub fn ends(&self) -> io::Result<(SocketAddr, SocketAddr)> {
        let stream = &self.client.get_ref().stream;
        Ok((stream.peer_addr()?, stream.local_addr()?))
    }

    /// Whether its time is up.
    pub fn is_overdue(&self) -> bool {
        Instant::now() >= self.client.get_ref().end
    }

    /// Reads the body, which can be done once.
    pub fn body(&mut self) -> Result<Vec<u8>, (Status, String)> {
        let too_large = || (Status::BODY_TOO_LARGE, format!("a body may have {MOST_BODY} bytes"));
        let bad = |why: &str| (Status::BAD_REQUEST, why.to_owned());
        let length = match self.header("Transfer-Encoding") {
            Some(coding) if coding.eq_ignore_ascii_case("chunked") => None,
            Some(_) => return Err(bad("the only Transfer-Encoding is chunked")),
            None => Some(self.header("Content-Length").unwrap_or("0")),
        };
        let length = length.map(str::parse::<u64>).transpose().map_err(|_| bad("invalid Content-Length"))?;
        if length > Some(MOST_BODY) {
            return Err(too_large());
        }
        if self.header("Expect").is_some_and(|wish| wish.eq_ignore_ascii_case("100-continue")) {
            // If this fails, so does the reading.
            let _ = self.client.get_mut().write_all(b"HTTP/1.1 100 Continue\r\n\r\n");
        }
        let (mut source, mut body) = (self.client.by_ref().take(MOST_BODY), Vec::new());
        let read = match length {
            Some(length) => append(&mut source, length, &mut body),
            None => append_chunks(&mut source, &mut body),
        };
        match read {
            Ok(()) => Ok(body),
            Err(_) if source.limit() == 0 => Err(too_large()),
            Err(error) => Err(bad(&format!("cannot read the body: {error}"))),
        }
    }
}

fn append(from: &mut impl Read, length: u64, body: &mut Vec<u8>) -> io::Result<()> {
    let is_whole = from.take(length).read_to_end(body)? as u64 == length;
    if is_whole { Ok(()) } else { Err(io::ErrorKind::UnexpectedEof.into()) }
}

fn append_chunks(from: &mut impl BufRead, body: &mut Vec<u8>) -> io::Result<()> {
    loop {
        let mut line = Vec::new();
        from.read_until(b'\n', &mut line)?;
        match httparse::parse_chunk_size(&line) {
            Ok(httparse::Status::Complete((_, 0))) => return Ok(()),
            Ok(httparse::Status::Complete((_, length))) => append(from, length, body)?,
            _ => return Err(io::Error::other("invalid chunk")),
        }
        from.skip_until(b'\n')?;
    }
}
