//! Who asks, and what they may change.

use std::net::{Ipv4Addr, Ipv6Addr};

use super::peer::Peers;
use super::refusal::Refusal;
use super::token::Token;
use crate::http::{Request, Status};
use crate::owner;

/// A request with one of these has come through a proxy, whose user says nothing about the sender.
const RELAYED: [&str; 4] = ["Forwarded", "X-Forwarded-For", "X-Real-IP", "Via"];

#[derive(Clone, Copy)]
pub enum Caller {
    /// A user of this machine. The token's holder counts as the server's own user.
    User(u32),
    /// Anyone else, who may only look.
    Anonymous,
}

impl Caller {
    pub fn ourselves() -> Self {
        Self::User(owner::user())
    }

    /// Refuses what a web page may have sent, and changes from anonymous callers.
    pub fn of(request: &Request, token: Option<&Token>, peers: &mut Peers) -> Result<Self, Refusal> {
        let forbidden = |why: &str| Err(Refusal(Status::FORBIDDEN, why.into()));
        let is_change = request.method() == "POST";
        let own_origin = request.header("Host").map(|host| format!("http://{host}"));
        let is_own = |origin: &str| own_origin.as_ref().is_some_and(|own| own.eq_ignore_ascii_case(origin));
        if is_change && !request.headers("Origin").all(is_own) {
            return forbidden("a web page of another origin may change nothing");
        }
        let presented = request.header("Authorization");
        if token.zip(presented).is_some_and(|(token, presented)| token.is_in(presented)) {
            return Ok(Self::ourselves());
        }
        let is_loopback = request.socket.client.ip().to_canonical().is_loopback();
        if is_loopback && !request.headers("Host").all(cannot_be_rebound) {
            return forbidden(
                "without the token, Host must be an IP address, localhost or this machine's name",
            );
        }
        let is_direct = is_loopback && RELAYED.iter().all(|name| request.header(name).is_none());
        match (is_direct.then(|| peers.user(request.socket)).flatten(), token, presented) {
            (Some(user), ..) => Ok(Self::User(user)),
            _ if !is_change => Ok(Self::Anonymous),
            (_, None, _) => forbidden("changes from elsewhere need a token, and this server has none"),
            (_, _, None) => {
                Err(Refusal(Status::UNAUTHORIZED, "changes from elsewhere need the token".into()))
            }
            _ => Err(Refusal(Status::UNAUTHORIZED, "wrong token".into())),
        }
    }

    /// Whether the caller may set the policy, the timeslice and the active windows.
    pub fn may_change_domain(self) -> Result<(), Refusal> {
        let why = "only the server's user, root or the token's holder may change the whole domain";
        let may = matches!(self, Self::User(user) if user == 0 || user == owner::user());
        may.then_some(()).ok_or_else(|| Refusal(Status::FORBIDDEN, why.into()))
    }

    pub fn may_steer(self, pid: u32) -> Result<(), Refusal> {
        match self {
            Self::User(user) if pid != 0 => {
                owner::may_steer(user, pid).map_err(|why| Refusal(Status::FORBIDDEN, why.to_string()))
            }
            // Nothing says whose a process of another PID namespace is.
            _ => self.may_change_domain(),
        }
    }
}

/// Whether no web site can have chosen `host`.
///
/// A web site can point a name of its own at loopback, and its pages then have the server's origin.
fn cannot_be_rebound(host: &str) -> bool {
    if let Some(bracketed) = host.strip_prefix('[') {
        return bracketed.split_once(']').is_some_and(|(address, _)| address.parse::<Ipv6Addr>().is_ok());
    }
    let name = host.split_once(':').map_or(host, |(name, _)| name);
    let is_machine = || {
        std::fs::read_to_string("/proc/sys/kernel/hostname")
            .is_ok_and(|own| own.trim().eq_ignore_ascii_case(name))
    };
    name.parse::<Ipv4Addr>().is_ok() || name.eq_ignore_ascii_case("localhost") || is_machine()
}
