//! Which user is at the other end of a connection over loopback.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::net::{IpAddr, SocketAddr};

/// The user who made the socket at `client` that is connected to `server`, if that is still open.
pub fn user(client: SocketAddr, server: SocketAddr) -> Option<u32> {
    // A line can be missed while other sockets come and go.
    let tables = ["/proc/self/net/tcp", "/proc/self/net/tcp6"].repeat(3);
    let files = tables.into_iter().filter_map(|path| File::open(path).ok());
    let mut lines = files.flat_map(|file| BufReader::new(file).lines().map_while(Result::ok));
    lines.find_map(|line| user_in(&line, client, server))
}

fn user_in(line: &str, client: SocketAddr, server: SocketAddr) -> Option<u32> {
    let fields: Vec<_> = line.split_ascii_whitespace().collect();
    let [_, own, remote, _, _, _, _, user, _, inode, ..] = fields[..] else { return None };
    let is = |field, end: SocketAddr| address(field) == Some((end.ip().to_canonical(), end.port()));
    // A socket that has been closed has no inode, and is shown as root's.
    (is(own, client) && is(remote, server) && inode != "0").then(|| user.parse().ok())?
}

/// The kernel prints an address as 32-bit words in the machine's byte order.
fn address(field: &str) -> Option<(IpAddr, u16)> {
    let (words, port) = field.split_once(':')?;
    let word = |start| Some(u32::from_str_radix(words.get(start..start + 8)?, 16).ok()?.to_ne_bytes());
    let bytes = (0..words.len()).step_by(8).map(word).collect::<Option<Vec<_>>>()?.concat();
    let short = <[u8; 4]>::try_from(&bytes[..]).map(IpAddr::from);
    let ip = short.or_else(|_| <[u8; 16]>::try_from(&bytes[..]).map(IpAddr::from)).ok()?;
    Some((ip.to_canonical(), u16::from_str_radix(port, 16).ok()?))
}

#[cfg(test)]
mod tests {
    use std::net::{TcpListener, TcpStream};

    use super::*;
    use crate::owner;

    #[test]
    fn an_open_socket_has_a_user_and_a_closed_one_has_none() {
        let listeners = ["127.0.0.1:0", "[::1]:0", "[::ffff:127.0.0.1]:0"].map(TcpListener::bind);
        assert!(listeners[0].is_ok());
        // Not every machine has IPv6.
        for listener in listeners.into_iter().flatten() {
            let server = listener.local_addr().unwrap();
            let stream = TcpStream::connect((server.ip().to_canonical(), server.port())).unwrap();
            let (_accepted, client) = listener.accept().unwrap();
            assert_eq!(user(client, server), Some(owner::user()), "{server}");
            drop(stream);
            assert_eq!(user(client, server), None, "{server}");
        }
    }
}
