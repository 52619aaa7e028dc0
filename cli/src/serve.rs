//! `xsched serve`: the statistics for Prometheus.

mod metrics;

use std::net::SocketAddr;
use std::time::Duration;

use sched_core::clock::{Nanos, SECOND};

use crate::domain::Follower;
use crate::http::{self, Request, Response, Server, Status};
use crate::{output, stats, tenants};

/// For how long after a scrape the members time their steps. Prometheus forgets a series that is scraped less often.
const TIMING: Nanos = 300 * SECOND;

#[derive(clap::Args)]
pub struct Args {
    /// A port on loopback, or an address with a port, such as 0.0.0.0:9477. Port 0 is any free one
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:9477", value_parser = http::address)]
    listen: SocketAddr,
    /// Print a file for these metrics, and do not serve
    #[arg(long, value_name = "WHAT", ignore_case = true, conflicts_with = "listen")]
    print: Option<Shipped>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Shipped {
    /// Alert rules for Prometheus
    Alerts,
    /// A dashboard for Grafana
    Dashboard,
}

impl Shipped {
    /// They lie in the chart, since Helm reads no file outside it.
    fn text(self) -> &'static str {
        match self {
            Self::Alerts => include_str!("../../deploy/chart/files/alerts.yaml"),
            Self::Dashboard => include_str!("../../deploy/chart/files/dashboard.json"),
        }
    }
}

pub fn run(args: Args) -> anyhow::Result<()> {
    if let Some(file) = args.print {
        return output::print(file.text());
    }
    let mut follower = Follower::default();
    follower.admin()?;
    let server = Server::listen(args.listen)?;
    output::print(format_args!("http://{}/metrics\n", server.address))?;
    server.answer_for(Duration::MAX, |request| answer(request, &mut follower))
}

fn answer(request: &Request, follower: &mut Follower) -> Response {
    let (status, body) = match (request.method(), request.path()) {
        ("GET" | "HEAD", "/metrics") if request.is_overdue() => {
            (Status::SERVICE_UNAVAILABLE, "The server is too busy.\n".into())
        }
        ("GET" | "HEAD", "/metrics") => match scrape(follower) {
            Ok(page) => (Status::OK, page),
            Err(error) => (Status::INTERNAL_SERVER_ERROR, format!("{error:#}\n")),
        },
        ("GET" | "HEAD", _) => (Status::NOT_FOUND, "The metrics are at /metrics.\n".into()),
        _ => (Status::METHOD_NOT_ALLOWED, String::new()),
    };
    let headers = vec![("Content-Type", "text/plain; version=0.0.4; charset=utf-8"), ("Allow", "GET, HEAD")];
    Response { status, headers, body }
}

fn scrape(follower: &mut Follower) -> anyhow::Result<String> {
    let Some(admin) = follower.admin()? else { return Ok(metrics::page(Default::default(), &[], &[])) };
    admin.time_steps(TIMING);
    let with_waits = |row: stats::Row| (admin.record(&row.unit).waits, row);
    let rows = stats::rows(admin);
    let tenants = tenants::spread(&tenants::all(admin, &rows));
    Ok(metrics::page(admin.policy().0, &rows.into_iter().map(with_waits).collect::<Vec<_>>(), &tenants))
}
