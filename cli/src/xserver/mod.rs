//! `xserver`: XSched's HTTP interface to a domain. No scheduled program depends on it.
//!
//! A request passes [`access`], which says who asks, becomes a [`Call`], and is carried out by the [`Service`].

mod access;
mod call;
mod peer;
mod refusal;
mod service;
mod steering;
mod token;
pub mod wire;

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::time::Duration;

use anyhow::bail;
use sched_core::model::Policy;
use serde_json::{Value, json};

use crate::http::{self, Request, Response, Server, Status};
use crate::interrupt::Interrupt;
use crate::output;
use crate::settings::PolicyName;
pub use access::Caller;
pub use call::Call;
use peer::Peers;
use refusal::Refusal;
pub use service::Service;
pub use token::{Token, TokenSource};

pub const DEFAULT_PORT: u16 = 50000;
/// How often the server looks for signals, and for processes whose hints came before they did.
const TICK: Duration = Duration::from_millis(100);

#[derive(clap::Args)]
pub struct Args {
    /// The domain's policy for as long as the server runs [default: HPF]
    #[arg(value_parser = PolicyName(wire::policy_name), requires = "port")]
    policy: Option<Policy>,
    /// The port for HTTP; 0 is any free one [default: 50000]
    port: Option<u16>,
    /// The IP address to listen on, such as 0.0.0.0 or [::]:50000 [default: 127.0.0.1]
    #[arg(long, value_name = "ADDRESS", value_parser = listen)]
    listen: Option<(IpAddr, Option<u16>)>,
    #[command(flatten)]
    token: TokenSource,
}

fn listen(text: &str) -> Result<(IpAddr, Option<u16>), &'static str> {
    let alone = if text == "localhost" { Ok(Ipv4Addr::LOCALHOST.into()) } else { text.parse() };
    let with_port = |_| http::address(text).map(|address| (address.ip(), Some(address.port())));
    alone.map(|ip| (ip, None)).or_else(with_port).map_err(|_| "give an IP address, with or without a port")
}

impl Args {
    fn address(&self) -> anyhow::Result<SocketAddr> {
        let (ip, port) = self.listen.unwrap_or((Ipv4Addr::LOCALHOST.into(), None));
        match (self.port, port) {
            (Some(one), Some(other)) if one != other => bail!("two ports are given: {one} and {other}"),
            (one, other) => Ok((ip, one.or(other).unwrap_or(DEFAULT_PORT)).into()),
        }
    }
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let token = args.token.read()?;
    let server = Server::listen(args.address()?)?;
    if token.is_none() && !server.address.ip().is_loopback() {
        output::say(
            "other machines can only look: to take changes from them, give XSCHED_TOKEN or --token-file",
        );
    }
    token.iter().for_each(Token::warn_if_short);

    let end = Interrupt::to_end()?;
    let mut service = Service::with_policy(args.policy.unwrap_or_default())?;
    let served = serve(&server, token.as_ref(), &mut service, &end);
    served.and(service.leave())
}

fn serve(
    server: &Server,
    token: Option<&Token>,
    service: &mut Service,
    end: &Interrupt,
) -> anyhow::Result<()> {
    output::print(format_args!("http://{}\n", server.address))?;
    let mut peers = Peers::default();
    while !end.take() {
        server.answer_for(TICK, |request| {
            respond(
                Caller::of(request, token, &mut peers).and_then(|caller| answer(request, caller, service)),
            )
        })?;
        service.keep_up();
    }
    Ok(())
}

fn answer(request: &Request, caller: Caller, service: &mut Service) -> Result<Value, Refusal> {
    let body = request.body.as_ref().map_err(|(status, why)| Refusal(*status, why.clone()))?;
    let call = Call::parse(request.method(), request.path(), request.query(), body)?;
    if request.is_overdue() {
        return Err(Refusal(
            Status::SERVICE_UNAVAILABLE,
            "the server is too busy; nothing was changed".into(),
        ));
    }
    service.carry_out(call, caller)
}

fn respond(answer: Result<Value, Refusal>) -> Response {
    let (status, body) =
        answer.map_or_else(|Refusal(status, why)| (status, json!({"error": why})), |body| (Status::OK, body));
    let mut headers = vec![("Content-Type", "application/json"), ("X-Content-Type-Options", "nosniff")];
    headers.extend(match status {
        Status::UNAUTHORIZED => Some(("WWW-Authenticate", "Bearer")),
        Status::METHOD_NOT_ALLOWED => Some(("Allow", "GET, HEAD, POST")),
        _ => None,
    });
    Response { status, headers, body: format!("{body}\n") }
}
