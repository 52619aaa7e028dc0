//! One connection of a server: reads its request, passes that on, and writes the answer.

use std::cell::Cell;
use std::io;
use std::pin::pin;
use std::rc::Rc;
use std::sync::mpsc::Sender;
use std::time::Duration;

use anyhow::Context;
use http_body_util::BodyExt;
use hyper::StatusCode;
use hyper::body::{Body, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::oneshot;
use tokio::time::{Instant, timeout_at};

use super::message::{MOST_TIME, Request, Response, Socket};
use super::tls::Identity;
use crate::output;

const MOST_HEAD: usize = 8192;
const SHORTEST_HEADER: usize = "a:\r\n".len();
const CHUNK_FRAMING: usize = "1\r\n\r\n".len();
/// A client has at least this long to read its answer, however late that was ready.
const TIME_TO_READ: Duration = Duration::from_secs(1);
/// How many further bytes of a client are read and thrown away after its answer.
const MOST_UNREAD: u64 = 1 << 20;

/// A request, and the way back to its connection.
pub type Pending = (Request, oneshot::Sender<Response>);

/// What holds for every connection of a server.
pub struct Terms {
    /// With one, clients must speak TLS.
    pub identity: Option<Identity>,
    /// In bytes. The framing of a body's chunks counts too, at its least size.
    pub most_body: usize,
}

pub struct Exchange {
    terms: Rc<Terms>,
    pub socket: Socket,
    /// Whether the request has been passed on and has no answer yet. The connection is not closed meanwhile,
    /// since the client must learn whether its change was made.
    pub awaits_answer: Cell<bool>,
    /// When the connection is closed, if the client has not finished by then.
    deadline: Cell<Instant>,
}

impl Exchange {
    pub fn new(socket: Socket, terms: Rc<Terms>) -> Self {
        let deadline = Cell::new((socket.accepted_at + MOST_TIME).into());
        Self { terms, socket, awaits_answer: Cell::new(false), deadline }
    }

    /// Ends when the connection can be closed. An error concerns only this client.
    pub async fn run(&self, stream: TcpStream, requests: &Sender<Pending>) -> io::Result<()> {
        let Some(identity) = &self.terms.identity else { return self.converse(stream, requests).await };
        let acceptor = identity.acceptor().map_err(|error| {
            output::say(format_args!("{error:#}"));
            io::ErrorKind::InvalidData
        })?;
        // TLS writes in small pieces, each of which would otherwise wait for the last to be acknowledged.
        stream.set_nodelay(true)?;
        self.converse(timeout_at(self.deadline.get(), acceptor.accept(stream)).await??, requests).await
    }

    async fn converse(
        &self,
        mut stream: impl AsyncRead + AsyncWrite + Unpin,
        requests: &Sender<Pending>,
    ) -> io::Result<()> {
        {
            let mut connection = pin!(
                http1::Builder::new()
                    .keep_alive(false)
                    .half_close(true)
                    .writev(false)
                    .title_case_headers(true)
                    .ignore_invalid_headers(true)
                    .max_buf_size(MOST_HEAD)
                    .max_header_size(MOST_HEAD)
                    .max_headers(MOST_HEAD / SHORTEST_HEADER)
                    .serve_connection(TokioIo::new(&mut stream), service_fn(|it| self.answer(it, requests)))
            );
            // The connection's own error is no matter: hyper has answered a bad head with 400 or 431.
            while timeout_at(self.deadline.get(), &mut connection).await.is_err() {
                if self.awaits_answer.get() {
                    self.leave_time_to_read();
                } else if self.deadline.get() <= Instant::now() {
                    return Err(io::ErrorKind::TimedOut.into());
                }
            }
        }
        // Closing with bytes unread would reset the connection, and the client could lose the answer.
        timeout_at(self.deadline.get(), stream.shutdown()).await??;
        let (mut unread, mut sink) = (stream.take(MOST_UNREAD), tokio::io::sink());
        timeout_at(self.deadline.get(), tokio::io::copy(&mut unread, &mut sink)).await?.map(drop)
    }

    fn leave_time_to_read(&self) {
        self.deadline.set(self.deadline.get().max(Instant::now() + TIME_TO_READ));
    }

    async fn answer(
        &self,
        request: hyper::Request<Incoming>,
        requests: &Sender<Pending>,
    ) -> anyhow::Result<hyper::Response<String>> {
        let (head, body) = request.into_parts();
        let body = timeout_at(self.deadline.get(), read_body(body, self.terms.most_body)).await;
        let body = body.unwrap_or_else(|_| Err(unreadable("timed out")));

        let (reply, response) = oneshot::channel();
        let request = Request { head, body, socket: self.socket };
        requests.send((request, reply)).ok().context("the server has stopped")?;
        self.awaits_answer.set(true);
        let response = response.await;
        self.awaits_answer.set(false);
        self.leave_time_to_read();

        let Response { status, headers, body } = response?;
        let start = hyper::Response::builder().status(status);
        Ok(headers.into_iter().fold(start, |head, (name, value)| head.header(name, value)).body(body)?)
    }
}

async fn read_body(mut body: Incoming, most: usize) -> Result<Vec<u8>, (StatusCode, String)> {
    let framing = if body.size_hint().exact().is_some() { 0 } else { CHUNK_FRAMING };
    let (mut bytes, mut size) = (Vec::new(), 0);
    // A length that is too large is refused before the client is told to send the body.
    while body.size_hint().lower().saturating_add(size as u64) <= most as u64 {
        let Some(frame) = body.frame().await else { return Ok(bytes) };
        let frame = frame.map_err(|error| unreadable(&format!("{:#}", anyhow::Error::from(error))))?;
        let data = frame.into_data().unwrap_or_default();
        size += data.len() + framing;
        bytes.extend_from_slice(&data);
    }
    Err((StatusCode::PAYLOAD_TOO_LARGE, format!("a body may have {most} bytes")))
}

fn unreadable(why: &str) -> (StatusCode, String) {
    (StatusCode::BAD_REQUEST, format!("cannot read the body: {why}"))
}
