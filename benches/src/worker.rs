//! Serves requests or runs in the background, as the runner commands. `benches/README.md` has the protocol.

use std::collections::VecDeque;
use std::sync::mpsc::{Receiver, TryRecvError};
use std::thread;
use std::time::Duration;

use anyhow::{Result, bail};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{churn, protocol};

/// One in-order queue on a device that holds the state of [`churn`].
pub trait Device: Sized {
    type Marker;

    fn open() -> Result<Self>;
    /// Enqueues a kernel of `rounds` rounds. With none it is an empty kernel.
    fn launch(&self, rounds: u32) -> Result<()>;
    /// Enqueues a marker that completes after all earlier work.
    fn mark(&self) -> Result<Self::Marker>;
    fn wait(&self, marker: Self::Marker) -> Result<()>;
    fn finish(&self) -> Result<()>;
    fn read_state(&self) -> Result<Vec<u32>>;
}

/// One request, or one step of background work.
#[derive(Clone, Copy, Deserialize)]
struct Workload {
    kernels: u32,
    rounds: u32,
}

/// When a worker makes its requests, in a scene that several play at once. Times are in seconds.
#[derive(Deserialize)]
struct Script {
    start: f64,
    end: f64,
    /// One comes before each request. They are used again from the first when they run out.
    pauses: Vec<f64>,
    /// Whether a pause counts from when the last request was due, and not from when it ended.
    periodic: bool,
    /// How long before a request the worker stops sleeping, since a timer can be later than a pause is long.
    spin: f64,
}

#[derive(Deserialize)]
#[serde(tag = "op", rename_all = "snake_case")]
enum Command {
    Load { workload: Workload },
    Serve { workload: Workload, pauses: Vec<f64>, limit: f64 },
    Repeat { workload: Workload, start: f64, period: f64, count: u32 },
    Play { workload: Workload, script: Script },
    Start { workload: Workload, depth: usize },
    Advance,
    Stop,
}

struct Worker<D> {
    device: D,
    commands: Receiver<serde_json::Result<Command>>,
    total_rounds: u64,
}

/// Obeys commands until stdin closes.
pub fn run<D: Device>() -> Result<()> {
    let mut worker = Worker { device: D::open()?, commands: protocol::commands(), total_rounds: 0 };
    while let Ok(command) = worker.commands.recv() {
        let reply = match command? {
            Command::Load { workload } => worker.serve(workload, &[0.0], f64::INFINITY)?,
            Command::Serve { workload, pauses, limit } => worker.serve(workload, &pauses, limit)?,
            Command::Repeat { workload, start, period, count } => {
                worker.repeat(workload, start, period, count)?
            }
            Command::Play { workload, script } => worker.play(workload, &script)?,
            Command::Start { workload, depth } => worker.run_until_stopped(workload, depth)?,
            Command::Advance | Command::Stop => bail!("nothing was started"),
        };
        churn::verify(&worker.device.read_state()?, worker.total_rounds)?;
        println!("{reply}");
    }
    Ok(())
}

impl<D: Device> Worker<D> {
    fn submit(&mut self, Workload { kernels, rounds }: Workload) -> Result<()> {
        self.total_rounds += u64::from(kernels) * u64::from(rounds);
        (0..kernels).try_for_each(|_| self.device.launch(rounds))
    }

    fn serve(&mut self, workload: Workload, pauses: &[f64], limit: f64) -> Result<Value> {
        let mut latencies = Vec::with_capacity(pauses.len());
        let start = now();
        for &pause in pauses {
            thread::sleep(Duration::try_from_secs_f64(pause)?);
            let arrival = now();
            self.submit(workload)?;
            self.device.finish()?;
            let done = now();
            latencies.push(done - arrival);
            if done - start > limit {
                break;
            }
        }
        Ok(json!({ "start": start, "end": now(), "latencies": latencies }))
    }

    /// Latency counts from the arrival. What is still unsubmitted at the next arrival is dropped.
    fn repeat(&mut self, workload: Workload, start: f64, period: f64, count: u32) -> Result<Value> {
        let mut latencies = Vec::new();
        for arrival in (0..count).map(|index| start + f64::from(index) * period) {
            let early = arrival - now();
            if early > -period {
                thread::sleep(Duration::try_from_secs_f64(early.max(0.0))?);
                self.submit(workload)?;
                self.device.finish()?;
                latencies.push(now() - arrival);
            }
        }
        Ok(json!({ "latencies": latencies }))
    }

    /// Makes at least one request. Returns no sooner than the script's end, so that the check of the results
    /// disturbs nobody.
    fn play(&mut self, workload: Workload, script: &Script) -> Result<Value> {
        let (mut latencies, mut finished) = (Vec::new(), Vec::new());
        let mut due = script.start;
        for pause in script.pauses.iter().cycle() {
            due += pause;
            if due.max(now()) >= script.end && !finished.is_empty() {
                break;
            }
            wait_until(due.min(script.end), script.spin)?;
            let arrival = now();
            self.submit(workload)?;
            self.device.finish()?;
            let done = now();
            latencies.push(done - arrival);
            finished.push(done);
            if !script.periodic {
                due = done;
            }
        }
        wait_until(script.end, 0.0)?;
        Ok(json!({ "latencies": latencies, "finished": finished }))
    }

    fn run_until_stopped(&mut self, workload: Workload, depth: usize) -> Result<Value> {
        let mut in_flight = VecDeque::new();
        let mut finished = Vec::new();
        let mut reply_after = 2;
        loop {
            self.submit(workload)?;
            in_flight.push_back(self.device.mark()?);
            if in_flight.len() > depth
                && let Some(oldest) = in_flight.pop_front()
            {
                self.device.wait(oldest)?;
                finished.push(now());
                if finished.len() == reply_after {
                    println!("{{}}");
                }
            }
            match self.commands.try_recv() {
                Err(TryRecvError::Empty) => {}
                Ok(Ok(Command::Advance)) => reply_after = finished.len() + depth + 1,
                Ok(Ok(Command::Stop)) | Err(TryRecvError::Disconnected) => break,
                Ok(_) => bail!("only `advance` and `stop` may follow `start`"),
            }
        }
        for marker in in_flight {
            self.device.wait(marker)?;
            finished.push(now());
        }
        Ok(json!({ "finished": finished }))
    }
}

/// Sleeps until `spin` seconds before the moment, and spins from there.
fn wait_until(moment: f64, spin: f64) -> Result<()> {
    thread::sleep(Duration::try_from_secs_f64((moment - spin - now()).max(0.0))?);
    while now() < moment {
        std::hint::spin_loop();
    }
    Ok(())
}

fn now() -> f64 {
    protocol::seconds(libc::CLOCK_MONOTONIC)
}
