//! A running `xsched serve`, and what its page says.

use std::io::{Read, Write};
use std::net::TcpStream;

use xsched_tests::{Child, Domain, TIMEOUT};

use super::xsched;

pub struct Server {
    _child: Child,
    pub address: String,
}

impl Server {
    pub fn start(domain: &Domain) -> Self {
        let mut child = xsched(domain).args(["serve", "--listen", "0"]).spawn();
        let address = child.line().replace("http://", "").replace("/metrics", "");
        assert!(address.starts_with("127.0.0.1:"), "{address}");
        Self { _child: child, address }
    }

    pub fn connect(&self) -> TcpStream {
        let stream = TcpStream::connect(&self.address).expect("it listens");
        stream.set_read_timeout(Some(TIMEOUT)).expect("it is not zero");
        stream
    }

    /// The status, and the body.
    pub fn send(&self, request: &[u8]) -> (u16, String) {
        let (mut stream, mut answer) = (self.connect(), String::new());
        stream.write_all(request).expect("it reads");
        stream.read_to_string(&mut answer).expect("it answers with text");
        let (head, body) = answer.split_once("\r\n\r\n").expect("a head");
        let length = format!("Content-Length: {}\r\n", body.len());
        assert!(head.contains(&length) || request.starts_with(b"HEAD"), "{answer}");
        (head[9..12].parse().expect("a status"), body.into())
    }

    pub fn metrics(&self) -> String {
        let (status, page) = self.send(b"GET /metrics HTTP/1.1\r\nHost: localhost\r\n\r\n");
        assert_eq!(status, 200, "{page}");
        page
    }
}

/// The value of the series of `name` whose labels contain `label`.
pub fn sample(page: &str, name: &str, label: &str) -> Option<f64> {
    let line = page.lines().find(|line| line.starts_with(&format!("{name}{{")) && line.contains(label))?;
    line.rsplit_once(' ')?.1.parse().ok()
}
