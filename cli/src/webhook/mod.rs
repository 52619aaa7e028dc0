//! `xsched webhook`: the chart's admission, for a cluster that lacks `MutatingAdmissionPolicy`.
//!
//! It does what the policies in `deploy/chart/templates` do, in modules of the same names, and one suite of tests
//! holds both to the same answers. It keeps no state and never calls the API server. `webhook.yaml` there says which
//! objects are sent to which path.

mod advice;
mod annotations;
mod container;
mod mutation;
mod review;
mod validation;

use std::net::{IpAddr, Ipv4Addr};
use std::path::PathBuf;
use std::time::Duration;

use clap::ValueHint;

use crate::http::{Identity, Request, Response, Server, Status};
use crate::output;
use mutation::Node;
use review::{Review, Verdict};

/// The API server takes objects of up to 3 MiB, and the review of an update has two.
const MOST_BODY: usize = 8 << 20;

#[derive(clap::Args)]
pub struct Args {
    /// The IP address to listen on
    #[arg(long, value_name = "IP", default_value_t = Ipv4Addr::LOCALHOST.into())]
    address: IpAddr,
    /// The port to listen on. Port 0 is any free one
    #[arg(long, value_name = "N", default_value_t = 10250)]
    port: u16,
    /// The server's certificate, in PEM. It and the key may be replaced while the server runs
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    certificate: PathBuf,
    /// The certificate's private key, in PEM
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    key: PathBuf,
    #[command(flatten)]
    node: Node,
}

pub fn run(Args { address, port, certificate, key, node }: Args) -> anyhow::Result<()> {
    let server = Server::listen_with_tls((address, port).into(), Identity { certificate, key }, MOST_BODY)?;
    output::print(format_args!("https://{}\n", server.address))?;
    server.answer_for(Duration::MAX, |request| {
        let (status, kind, body) = match answer(request, &node) {
            Ok(body) => (Status::OK, "application/json", body),
            Err((status, why)) => (status, "text/plain; charset=utf-8", why + "\n"),
        };
        Response { status, headers: vec![("Content-Type", kind)], body }
    })
}

fn answer(request: &Request, node: &Node) -> Result<String, (Status, String)> {
    let judge: &dyn Fn(&Review) -> Verdict = match (request.method(), request.path()) {
        ("GET", "/ready") => return Ok("true\n".into()),
        ("POST", "/mutation") => &|review| Verdict::Becomes(mutation::admitted(review, node)),
        ("POST", "/validation") => {
            &|review| validation::check(review).err().map_or(Verdict::Allow, Verdict::Refuse)
        }
        ("POST", "/advice") => &|review| Verdict::Warn(advice::warnings(review)),
        ("POST", "/pod-security") => &|review| Verdict::Warn(advice::under_pod_security(review)),
        _ => {
            let paths = "POST an AdmissionReview to /mutation, /validation, /advice or /pod-security";
            return Err((Status::NOT_FOUND, paths.into()));
        }
    };
    let review = Review::read(request.body.as_ref().map_err(Clone::clone)?)
        .map_err(|error| (Status::BAD_REQUEST, format!("the body is no AdmissionReview: {error}")))?;
    Ok(review.answer(judge(&review)).to_string())
}
