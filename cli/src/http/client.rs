//! Asking a server.

use std::io;
use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

use anyhow::{Context, anyhow};
use http_body_util::{BodyExt, Limited};
use hyper::StatusCode;
use hyper::client::conn::http1;
use hyper_util::rt::TokioIo;

/// For connecting, and again for the answer.
const MOST_TIME: Duration = Duration::from_secs(10);
const MOST_BODY: usize = 64 << 20;

/// Good for one request.
pub struct Connection(TcpStream);

impl Connection {
    pub fn open(address: SocketAddr) -> io::Result<Self> {
        TcpStream::connect_timeout(&address, MOST_TIME).map(Self)
    }

    /// Returns the status and the body. `headers` are names and values.
    pub fn ask(
        self,
        method: &str,
        target: &str,
        headers: &[(&str, String)],
        body: &str,
    ) -> anyhow::Result<(StatusCode, Vec<u8>)> {
        let start = hyper::Request::builder()
            .method(method)
            .uri(target)
            .header("Host", self.0.peer_addr()?.to_string())
            .header("Content-Length", body.len())
            .header("Connection", "close");
        let head = headers.iter().fold(start, |head, (name, value)| head.header(*name, value));
        let exchange = self.exchange(head.body(body.to_owned())?);
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        runtime.block_on(async { tokio::time::timeout(MOST_TIME, exchange).await.ok().context("timed out")? })
    }

    async fn exchange(self, request: hyper::Request<String>) -> anyhow::Result<(StatusCode, Vec<u8>)> {
        self.0.set_nonblocking(true)?;
        let stream = TokioIo::new(tokio::net::TcpStream::from_std(self.0)?);
        let (mut sender, connection) =
            http1::Builder::new().writev(false).title_case_headers(true).handshake(stream).await?;
        tokio::spawn(connection);
        let explain = |error: hyper::Error| {
            if error.is_parse() { anyhow!("the answer is not HTTP") } else { error.into() }
        };
        let (head, body) = sender.send_request(request).await.map_err(explain)?.into_parts();
        let body = Limited::new(body, MOST_BODY).collect().await.map_err(anyhow::Error::from_boxed)?;
        Ok((head.status, body.to_bytes().into()))
    }
}
