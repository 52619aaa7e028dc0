//! Where `xcli`'s requests go: to a server, or straight to the domain.

use std::io::ErrorKind::{AddrNotAvailable, ConnectionRefused, NetworkUnreachable};
use std::net::{SocketAddr, ToSocketAddrs};

use anyhow::{Context, anyhow, bail};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::http::{Connection, Status};
use crate::xserver::{Call, Caller, Service, Token};
use crate::{domain, output};

pub enum Link {
    Server(Server),
    Direct(Box<Service>),
}

pub struct Server {
    /// What its name stands for; the first that answers is used.
    addresses: Vec<SocketAddr>,
    token: Option<Token>,
    /// Whether the domain will do if nothing listens.
    is_optional: bool,
}

impl Link {
    pub fn to_server(host: &str, port: u16, token: Option<Token>, is_optional: bool) -> anyhow::Result<Self> {
        let found = (host.trim_matches(['[', ']']), port).to_socket_addrs();
        let addresses = found.with_context(|| format!("cannot find the address {host:?}"))?.collect();
        Ok(Self::Server(Server { addresses, token, is_optional }))
    }

    pub fn get<T: DeserializeOwned>(&mut self, path: &str) -> anyhow::Result<T> {
        serde_json::from_value(self.ask("GET", path, "")?).context("the answer is not that of an xserver")
    }

    /// Says whether it was done as asked. If not, the user has been told.
    pub fn post(&mut self, target: &str, body: &str) -> anyhow::Result<bool> {
        let answer = self.ask("POST", target, body)?;
        Ok(answer["warning"].as_str().inspect(|warning| output::say(warning)).is_none())
    }

    fn ask(&mut self, method: &str, target: &str, body: &str) -> anyhow::Result<Value> {
        match self {
            Self::Direct(service) => {
                let (path, query) = target.split_once('?').unwrap_or((target, ""));
                let call = Call::parse(method, path, query, body.as_bytes());
                let answer = call.and_then(|call| service.carry_out(call, Caller::ourselves()));
                answer.map_err(|refusal| anyhow!(refusal.1))
            }
            Self::Server(server) => match server.connect()? {
                Some(connection) => server.ask(connection, method, target, body),
                None => {
                    let directory = domain::current()?.directory;
                    output::say(format_args!(
                        "no xserver is running; using the domain {}",
                        directory.display()
                    ));
                    *self = Self::Direct(Box::default());
                    self.ask(method, target, body)
                }
            },
        }
    }
}

impl Server {
    /// `None` if there is no server, and none is needed.
    fn connect(&self) -> anyhow::Result<Option<Connection>> {
        let mut failure = anyhow!("the server's name has no address");
        for address in &self.addresses {
            match Connection::open(*address) {
                Ok(connection) => return Ok(Some(connection)),
                Err(error)
                    if self.is_optional
                        && matches!(
                            error.kind(),
                            ConnectionRefused | NetworkUnreachable | AddrNotAvailable
                        ) =>
                {
                    return Ok(None);
                }
                Err(error) => {
                    failure = anyhow!(error).context(format!("cannot reach an xserver at {address}"))
                }
            }
        }
        Err(failure)
    }

    fn ask(&self, connection: Connection, method: &str, target: &str, body: &str) -> anyhow::Result<Value> {
        let mut headers = Vec::from_iter(self.token.as_ref().map(Token::header));
        headers.extend((!body.is_empty()).then(|| ("Content-Type", "application/json".into())));
        let (status, body) =
            connection.ask(method, target, &headers, body).context("no answer from the server")?;
        let answer = serde_json::from_slice::<Value>(&body);
        if status == Status::OK {
            return answer.context("the answer is not that of an xserver");
        }
        let answer = answer.unwrap_or_default();
        let advice = if status == Status::UNAUTHORIZED { "; see XSCHED_TOKEN and --token-file" } else { "" };
        let code = status.as_u16();
        bail!("{} (HTTP {code}){advice}", answer["error"].as_str().unwrap_or("the server refuses"))
    }
}
