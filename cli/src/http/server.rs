//! Taking connections, and answering one request on each.

use std::io::{self, BufReader, Read, Write};
use std::net::{Ipv4Addr, Shutdown, SocketAddr, TcpListener};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Context;

use super::{Head, Request, Status, Timed};

/// How many connections are served at once. More wait in the kernel's backlog.
const WORKERS: usize = 16;
/// For a whole exchange, however the client spreads out its bytes.
const MOST_TIME: Duration = Duration::from_secs(5);
/// For an answer that was ready only as the time ran out.
const LAST_WORD: Duration = Duration::from_secs(1);
/// How much of what was not asked for is thrown away before the connection is closed.
const MOST_UNREAD: u64 = 1 << 20;

pub struct Response {
    pub status: Status,
    /// Lines without their ends.
    pub headers: Vec<&'static str>,
    pub body: String,
}

/// Parses a port on loopback, or an address with a port.
pub fn address(text: &str) -> Result<SocketAddr, &'static str> {
    let port = text.strip_prefix("localhost:").unwrap_or(text);
    let on_loopback = port.parse::<u16>().map(|port| (Ipv4Addr::LOCALHOST, port).into());
    on_loopback
        .or_else(|_| text.parse())
        .map_err(|_| "give a port, or localhost or an IP address with a port: 127.0.0.1:9477")
}

pub fn listen(address: SocketAddr) -> anyhow::Result<TcpListener> {
    TcpListener::bind(address).with_context(|| format!("cannot listen on {address}"))
}

/// Gives each request to `answer`, for ever.
pub fn serve(listener: &TcpListener, answer: impl Fn(&mut Request) -> Response + Sync) {
    let work = || {
        for stream in listener.incoming() {
            match stream {
                // A client that stalls or leaves harms only itself.
                Ok(stream) => _ = exchange(Timed { stream, end: Instant::now() + MOST_TIME }, &answer),
                // Out of descriptors, most likely.
                Err(_) => thread::sleep(Duration::from_millis(100)),
            }
        }
    };
    thread::scope(|scope| (0..WORKERS).for_each(|_| _ = scope.spawn(work)));
}

fn exchange(client: Timed, answer: impl Fn(&mut Request) -> Response) -> io::Result<()> {
    let mut client = BufReader::new(client);
    let bare = |status| (Response { status, headers: Vec::new(), body: String::new() }, false);
    let (Response { status: Status(code, phrase), headers, body }, is_head) =
        match Head::read(&mut client)?.map(|head| Request::parse(&head, &mut client)) {
            None => bare(Status::HEAD_TOO_LARGE),
            Some(None) => bare(Status::BAD_REQUEST),
            Some(Some(mut request)) => (answer(&mut request), request.method == "HEAD"),
        };
    let headers: String = headers.iter().flat_map(|line| [line, "\r\n"]).collect();
    let head = format!(
        "HTTP/1.1 {code} {phrase}\r\n{headers}Content-Length: {}\r\nConnection: close\r\n\r\n",
        body.len()
    );
    let mut client = client.into_inner();
    client.end = client.end.max(Instant::now() + LAST_WORD);
    client.write_all((head + if is_head { "" } else { &body }).as_bytes())?;
    // Closing with bytes unread would reset the connection, and the client could lose the answer.
    client.stream.shutdown(Shutdown::Write)?;
    io::copy(&mut client.take(MOST_UNREAD), &mut io::sink()).map(drop)
}
