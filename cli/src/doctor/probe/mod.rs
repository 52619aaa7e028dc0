//! The hidden subcommand: an ordinary program, on any of the APIs, that does what the doctor asks. Only
//! probes call drivers, so one that crashes or hangs costs no more than an answer.

#[macro_use]
mod library;
mod ascend;
mod cuda;
mod hip;
mod levelzero;
mod opencl;
mod pattern;
mod queue;
mod stream;

use std::io::{self, BufRead, BufReader, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use sched_core::clock::{self, MILLISECOND, Nanos};
use serde::Serialize;

use self::pattern::Pattern;
use self::queue::Queue;
use super::protocol::{self, Address, Api, Fault, Request, Seen, Span, Traits};

/// The shortest kernel whose time says how fast the device is.
const LONG_ENOUGH: Nanos = 10 * MILLISECOND;

/// Calls the function of this name in the module of an API.
macro_rules! on {
    ($api:expr, $function:ident $arguments:tt) => {
        match $api {
            Api::Cuda => cuda::$function $arguments,
            Api::OpenCl => opencl::$function $arguments,
            Api::LevelZero => levelzero::$function $arguments,
            Api::Hip => hip::$function $arguments,
            Api::Ascend => ascend::$function $arguments,
        }
    };
}

/// Answers requests until the socket that is stdin closes.
pub fn run() -> Result<()> {
    // SAFETY: this option takes a signal's number. With it, a probe that hangs does not outlive the doctor.
    unsafe { libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL as libc::c_ulong) };
    let socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    socket.local_addr().context("only `xsched doctor` starts this subcommand")?;
    let (mut opened, mut pattern) = (None, None);
    for line in BufReader::new(&socket).lines() {
        let queue = opened.as_deref().context("no device is open");
        match serde_json::from_str(&line?)? {
            Request::Drivers(api) => answer(&socket, on!(api, drivers())),
            Request::Devices { api, driver } => answer(&socket, on!(api, devices(driver))),
            Request::Visible(api) => answer(&socket, visible(api)),
            Request::Describe(address) => answer(&socket, traits(address)),
            Request::Open(address) => {
                let queue = on!(address.api, open(address.driver, address.device));
                answer(&socket, queue.and_then(|queue| warm_up(&**opened.insert(queue))))
            }
            Request::Calibrate => answer(&socket, queue.and_then(calibrate)),
            Request::Run { kernels, rounds, announced } => {
                let run = |queue: &dyn Queue| {
                    let start = clock::now();
                    (0..announced).try_for_each(|_| queue.launch(rounds))?;
                    answer(&socket, Ok(()))?;
                    (announced..kernels).try_for_each(|_| queue.launch(rounds))?;
                    queue.finish().map(|()| Span { start, end: clock::now() })
                };
                answer(&socket, queue.and_then(run))
            }
            Request::Ping(time) => answer(&socket, queue.and_then(|queue| ping(queue, time))),
            Request::Play { kernels, rounds, pause, window } => {
                answer(&socket, queue.and_then(|queue| play(queue, kernels, rounds, pause, window)))
            }
            Request::Capacity => answer(&socket, queue.and_then(Queue::capacity)),
            Request::Allocate(bytes) => answer(&socket, queue.and_then(|queue| queue.allocate(bytes))),
            Request::Fill(bytes) => {
                answer(&socket, queue.and_then(|_| Pattern::write(bytes)).map(|new| pattern = Some(new)))
            }
            Request::Compare => {
                let pattern = queue.and_then(warm_up).and_then(|()| pattern.context("nothing is filled"));
                answer(&socket, pattern.and_then(Pattern::changed_bytes))
            }
        }?;
    }
    Ok(())
}

fn visible(api: Api) -> Result<Vec<Seen>> {
    match api {
        Api::Cuda => cuda::visible(),
        Api::LevelZero => levelzero::visible(),
        Api::Hip => hip::visible(),
        Api::Ascend => ascend::visible(),
        Api::OpenCl => bail!("OpenCL has no way of its own to hide devices"),
    }
}

fn traits(Address { api, driver, device }: Address) -> Result<Traits> {
    match api {
        Api::Cuda => cuda::traits(device),
        Api::OpenCl => opencl::traits(driver, device),
        Api::LevelZero | Api::Hip | Api::Ascend => Ok(Traits::default()),
    }
}

fn fault(error: anyhow::Error) -> Fault {
    let parts: Vec<_> = protocol::gist(&error).into_iter().chain(opencl::status(&error)).collect();
    Fault { text: format!("{error:#}"), gist: (!parts.is_empty()).then(|| parts.join(": ")) }
}

fn answer(mut socket: &UnixStream, result: Result<impl Serialize>) -> Result<()> {
    let line = serde_json::to_string(&result.map_err(fault))? + "\n";
    Ok(socket.write_all(line.as_bytes())?)
}

fn timed(queue: &dyn Queue, rounds: u32) -> Result<Span> {
    let start = clock::now();
    queue.launch(rounds)?;
    queue.finish().map(|()| Span { start, end: clock::now() })
}

/// Drivers compile or load a kernel at its first launch.
fn warm_up(queue: &dyn Queue) -> Result<()> {
    timed(queue, 0).and_then(|_| timed(queue, 1)).map(drop)
}

/// How many rounds the device does in a nanosecond.
///
/// Any delay makes the device seem slower, so kernels sized by this are never longer than they are meant to be.
fn calibrate(queue: &dyn Queue) -> Result<f64> {
    let mut rounds = 1_u32;
    loop {
        let mut best = Nanos::MAX;
        for _ in 0..4 {
            if best >= LONG_ENOUGH {
                best = best.min(timed(queue, rounds).map(|span| span.end - span.start)?);
            }
        }
        if best >= LONG_ENOUGH {
            return Ok(f64::from(rounds) / best as f64);
        }
        let growth = if best < LONG_ENOUGH / 4 { 4 } else { 2 };
        rounds = rounds.checked_mul(growth).context("kernels take no time, however much work they have")?;
    }
}

/// Times empty kernels for `time`. The pauses between them vary from 2 to 6 ms, so that they never fall into step
/// with the background's kernels or with a time slice.
fn ping(queue: &dyn Queue, time: Nanos) -> Result<Vec<Span>> {
    let (end, mut spans) = (clock::now() + time, Vec::new());
    while spans.is_empty() || clock::now() < end {
        thread::sleep(Duration::from_micros(2000 + spans.len() as u64 * 2473 % 4000));
        spans.push(timed(queue, 0)?);
    }
    Ok(spans)
}

/// The pauses vary from half to one and a half times `pause`, in the same way each time. There is always one request.
fn play(queue: &dyn Queue, kernels: u32, rounds: u32, pause: Nanos, window: Span) -> Result<Vec<Span>> {
    thread::sleep(Duration::from_nanos(window.start.saturating_sub(clock::now())));
    let mut spans = Vec::new();
    loop {
        thread::sleep(Duration::from_nanos(pause / 2 + pause * (spans.len() as u64 * 618 % 1000) / 1000));
        let start = clock::now();
        if start >= window.end && !spans.is_empty() {
            return Ok(spans);
        }
        (0..kernels).try_for_each(|_| queue.launch(rounds))?;
        queue.finish()?;
        spans.push(Span { start, end: clock::now() });
    }
}
