//! Which user is at the other end of a connection over loopback.

use std::collections::{HashMap, VecDeque};
use std::fs;
use std::net::{IpAddr, SocketAddr};
use std::time::Instant;

use crate::http::Socket;

/// How many listings must lack a socket before it counts as closed. The kernel can skip a line while other
/// sockets come and go.
const TRIES: usize = 3;

/// An address, with IPv4 never in its IPv6 form, and a port.
type End = (IpAddr, u16);

/// The user of each open socket, by its own end and the remote one.
type Users = HashMap<(End, End), u32>;

/// The latest listings of the machine's sockets, each with the time at which it was begun.
///
/// A listing costs time for every socket there is. So it serves all connections that were accepted before it, and
/// a thousand requests at once need only a few.
#[derive(Default)]
pub struct Peers(VecDeque<(Instant, Users)>);

impl Peers {
    /// The user who made the client's socket, if that was still open at some time after it was accepted.
    pub fn user(&mut self, socket: Socket) -> Option<u32> {
        let [client, server] = [socket.client, socket.server].map(end);
        loop {
            let recent = self.0.iter().filter(|(begun_at, _)| *begun_at > socket.accepted_at);
            let user = recent.clone().find_map(|(_, users)| users.get(&(client, server)).copied());
            if user.is_some() || recent.count() == TRIES {
                return user;
            }
            self.0.truncate(TRIES - 1);
            self.0.push_front((Instant::now(), list_sockets(server.1)));
        }
    }
}

fn end(address: SocketAddr) -> End {
    (address.ip().to_canonical(), address.port())
}

/// The sockets that are connected to `port`. A server has only one port.
fn list_sockets(port: u16) -> Users {
    let tables = ["/proc/self/net/tcp", "/proc/self/net/tcp6"].map(fs::read_to_string);
    let port = format!(":{port:04X}");
    tables.iter().flatten().flat_map(|table| table.lines()).filter_map(|line| entry(line, &port)).collect()
}

fn entry(line: &str, remote_port: &str) -> Option<((End, End), u32)> {
    let mut fields = line.split_ascii_whitespace();
    let (own, remote) = (fields.nth(1)?, fields.next().filter(|remote| remote.ends_with(remote_port))?);
    let (user, inode) = (fields.nth(4)?, fields.nth(1)?);
    // A socket that has been closed has no inode, and is shown as root's.
    (inode != "0").then(|| Some(((address(own)?, address(remote)?), user.parse().ok()?)))?
}

/// The kernel prints an address as 32-bit words in the machine's byte order.
fn address(field: &str) -> Option<End> {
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
            let mut peers = Peers::default();
            let mut user = || peers.user(Socket { client, server, accepted_at: Instant::now() });
            assert_eq!(user(), Some(owner::user()), "{server}");
            drop(stream);
            assert_eq!(user(), None, "{server}: a listing from before the connection was believed");
        }
    }

    #[test]
    fn connections_that_come_together_share_their_listings() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = listener.local_addr().unwrap();
        let connect = |is_open: bool| {
            let stream = TcpStream::connect(server).unwrap();
            let (accepted, client) = listener.accept().unwrap();
            (Socket { client, server, accepted_at: Instant::now() }, is_open.then_some(stream), accepted)
        };
        let (all, mut peers) = ([false, true, false, true].map(connect), Peers::default());
        let mut last_listings = Vec::new();
        for (socket, stream, _) in &all {
            assert_eq!(peers.user(*socket), stream.as_ref().map(|_| owner::user()));
            last_listings.push(peers.0[0].0);
        }
        assert_eq!(last_listings, [last_listings[0]; 4]);
    }
}
