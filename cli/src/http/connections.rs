//! Accepts connections, and closes the oldest when there are too many.
//!
//! So clients that stall never keep out a new one, and never take the descriptors that are needed to open the
//! table and to read `/proc`.

use std::collections::VecDeque;
use std::io;
use std::rc::Rc;
use std::sync::mpsc::Sender;
use std::time::{Duration, Instant};

use tokio::net::TcpListener;
use tokio::task::{JoinHandle, spawn_local};
use tokio::time::sleep;

use super::exchange::{Exchange, Pending, Terms};
use super::message::{MOST_TIME, Socket};

pub const MOST_CONNECTIONS: usize = 2048;
/// A connection has this long to send its request before it may be closed for a newer one.
const LEAST_TIME: Duration = Duration::from_millis(100);
/// The pause while no connection can be accepted or closed.
const RETRY: Duration = Duration::from_millis(10);

/// The open connections with their tasks, the oldest first.
type Open = VecDeque<(Rc<Exchange>, JoinHandle<io::Result<()>>)>;

/// Never returns. It must run in a `LocalSet`.
pub async fn accept_all(listener: TcpListener, terms: Terms, requests: Sender<Pending>) {
    let terms = Rc::new(terms);
    let usual_most = (raise_descriptor_limit(2 * MOST_CONNECTIONS) / 2).max(1);
    let (mut open, mut most, mut lowered_at) = (Open::new(), usual_most, Instant::now());
    loop {
        let accepted = listener.accept().await;
        open.retain(|(_, task)| !task.is_finished());
        if lowered_at.elapsed() >= MOST_TIME {
            most = usual_most;
        }
        match accepted.and_then(|(stream, client)| Ok((stream.local_addr()?, client, stream))) {
            Ok((server, client, stream)) => {
                let socket = Socket { client, server, accepted_at: Instant::now() };
                let exchange = Rc::new(Exchange::new(socket, Rc::clone(&terms)));
                let (shared, requests) = (Rc::clone(&exchange), requests.clone());
                open.push_back((exchange, spawn_local(async move { shared.run(stream, &requests).await })));
            }
            Err(error) => {
                // The limit has been lowered, or inherited descriptors use much of it. Keep fewer for a while.
                if matches!(error.raw_os_error(), Some(libc::EMFILE | libc::ENFILE)) {
                    (most, lowered_at) = ((open.len() / 2).max(1), Instant::now());
                    close_down_to(most, &mut open).await;
                }
                sleep(RETRY).await;
            }
        }
        close_down_to(most, &mut open).await;
    }
}

async fn close_down_to(most: usize, open: &mut Open) {
    let may_close = |exchange: &Exchange| {
        !exchange.awaits_answer.get() && exchange.socket.accepted_at.elapsed() >= LEAST_TIME
    };
    while open.len() > most {
        let oldest = open.iter().position(|(exchange, task)| task.is_finished() || may_close(exchange));
        let Some((_, task)) = oldest.and_then(|index| open.remove(index)) else {
            sleep(RETRY).await;
            continue;
        };
        task.abort();
        // The descriptor is closed once the task has ended.
        let _ = task.await;
    }
}

/// Raises the soft limit towards `wanted`, and returns how many of `wanted` it then allows.
fn raise_descriptor_limit(wanted: usize) -> usize {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: these calls only read and write `limit`. If the second fails, the third gives the old limit.
    unsafe {
        libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit);
        limit.rlim_cur = limit.rlim_cur.max(limit.rlim_max.min(wanted as _));
        libc::setrlimit(libc::RLIMIT_NOFILE, &limit);
        libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit);
    }
    limit.rlim_cur.min(wanted as _) as usize
}
