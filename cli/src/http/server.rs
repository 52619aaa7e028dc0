//! A server of two threads. Its own thread does all reading and writing, and never waits for one client. The
//! caller's thread answers whole requests, one at a time, and may block while it does.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, bail};
use tokio::net::TcpSocket;
use tokio::task::LocalSet;

use super::connections::{MOST_CONNECTIONS, accept_all};
use super::exchange::{Pending, Terms};
use super::message::{Request, Response};
use super::tls::Identity;

/// Parses a port on loopback, or an address with a port.
pub fn address(text: &str) -> Result<SocketAddr, &'static str> {
    let port = text.strip_prefix("localhost:").unwrap_or(text);
    let on_loopback = port.parse::<u16>().map(|port| (Ipv4Addr::LOCALHOST, port).into());
    on_loopback
        .or_else(|_| text.parse())
        .map_err(|_| "give a port, or localhost or an IP address with a port: 127.0.0.1:9477")
}

pub struct Server {
    /// Where it listens, with the real port in place of 0.
    pub address: SocketAddr,
    requests: Receiver<Pending>,
}

impl Server {
    /// It listens until the process ends.
    pub fn listen(address: SocketAddr) -> anyhow::Result<Self> {
        Self::listen_on(address, Terms { identity: None, most_body: 8192 })
    }

    /// The same with TLS, for bodies of up to `most_body` bytes. From now on the process ignores `SIGPIPE`.
    pub fn listen_with_tls(
        address: SocketAddr,
        identity: Identity,
        most_body: usize,
    ) -> anyhow::Result<Self> {
        identity.acceptor()?;
        // SAFETY: ignoring a signal involves no handler.
        unsafe { libc::signal(libc::SIGPIPE, libc::SIG_IGN) };
        Self::listen_on(address, Terms { identity: Some(identity), most_body })
    }

    fn listen_on(address: SocketAddr, terms: Terms) -> anyhow::Result<Self> {
        Self::start(address, terms).with_context(|| format!("cannot listen on {address}"))
    }

    fn start(address: SocketAddr, terms: Terms) -> io::Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        let listener = runtime.block_on(async { socket.listen(MOST_CONNECTIONS as u32) })?;
        let (address, (sender, requests)) = (listener.local_addr()?, mpsc::channel());
        let accept = move || LocalSet::new().block_on(&runtime, accept_all(listener, terms, sender));
        thread::Builder::new().name("http".into()).spawn(accept)?;
        Ok(Self { address, requests })
    }

    /// Gives each request to `answer`, in the order of their arrival, until `time` has passed.
    pub fn answer_for(
        &self,
        time: Duration,
        mut answer: impl FnMut(&Request) -> Response,
    ) -> anyhow::Result<()> {
        let start = Instant::now();
        while let Some(left) = time.checked_sub(start.elapsed()) {
            match self.requests.recv_timeout(left) {
                // The reply fails if the client has gone.
                Ok((request, reply)) => _ = reply.send(answer(&request)),
                Err(RecvTimeoutError::Timeout) => break,
                Err(RecvTimeoutError::Disconnected) => bail!("the thread that takes connections has ended"),
            }
        }
        Ok(())
    }
}
