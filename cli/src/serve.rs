//! `xsched serve`: the statistics for Prometheus.

mod metrics;

use std::net::SocketAddr;
use std::sync::Mutex;

use sched_core::sync::lock;

use crate::domain::Follower;
use crate::http::{self, Response, Status};
use crate::{output, stats};

#[derive(clap::Args)]
pub struct Args {
    /// A port on loopback, or an address with a port, such as 0.0.0.0:9477. Port 0 is any free one
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:9477", value_parser = http::address)]
    listen: SocketAddr,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let mut follower = Follower::default();
    follower.console()?;
    let follower = Mutex::new(follower);
    let listener = http::listen(args.listen)?;
    output::print(format_args!("http://{}/metrics\n", listener.local_addr()?))?;
    http::serve(&listener, |request| {
        let (status, body) = match (request.method.as_str(), request.path.as_str()) {
            ("GET" | "HEAD", "/metrics") => match scrape(&mut lock(&follower)) {
                Ok(page) => (Status::OK, page),
                Err(error) => (Status::FAILED, format!("{error:#}\n")),
            },
            ("GET" | "HEAD", _) => (Status::NOT_FOUND, "The metrics are at /metrics.\n".into()),
            _ => (Status::BAD_METHOD, String::new()),
        };
        let headers = vec!["Content-Type: text/plain; version=0.0.4; charset=utf-8", "Allow: GET, HEAD"];
        Response { status, headers, body }
    });
    Ok(())
}

fn scrape(follower: &mut Follower) -> anyhow::Result<String> {
    let found = follower.console()?.map(|console| (console.policy().0, stats::rows(console)));
    let (policy, rows) = found.unwrap_or_default();
    Ok(metrics::page(policy, &rows))
}
