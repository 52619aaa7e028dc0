//! `conformance-client BACKEND DEVICE` does the same work through any API, and checks its own results.
//!
//! It prints `ready`, and takes lines from stdin. A line of steps, with commas between, is run in the
//! background and has no answer. The first failure ends the program.
//!
//! | Line | Answer |
//! | --- | --- |
//! | `finished` | at once: how many kernels have run |
//! | `taken` | at once: how many steps have returned |
//! | `resume` | at once: `ok`, having resumed the XQueue |
//! | `join` | when the steps so far are over, and a flood is ended: what they had to say, or `ok` |
//!
//! | Step | What it does |
//! | --- | --- |
//! | `kernels COUNT MICROS`, `fill`, `upload` | gives commands to the queue |
//! | `flood MICROS DEPTH` | keeps so many kernels in the queue until the next `join` |
//! | `switch`, `renew` | goes on in another queue: after an event, or after destroying this one |
//! | `wait`, `check` | waits for the queue; `check` verifies the buffer and says what is in it |
//! | `mistakes` | makes bad calls, and says their codes |
//! | `wrap LEVEL`, `suspend`, `drain`, `unwrap` | makes the queue an XQueue through the C API, and uses that |
#![allow(non_snake_case, clippy::too_many_arguments, reason = "the signatures are the vendors'")]

#[macro_use]
mod api;
mod backends;
mod work;
mod xqueue;

use std::sync::OnceLock;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::mpsc::{self, Sender};
use std::{env, io, process, thread};

use anyhow::{Context, Result, bail};

use crate::work::Work;
use crate::xqueue::XQueue;

static JOINING: AtomicBool = AtomicBool::new(false);
static TAKEN: AtomicU32 = AtomicU32::new(0);
static WRAPPED: OnceLock<XQueue> = OnceLock::new();

fn main() -> Result<()> {
    let [_, name, device] = &env::args().collect::<Vec<_>>()[..] else {
        bail!("give a back end and a device")
    };
    let mut work = Work::new(backends::open(name, device.parse()?)?)?;
    let (finished, (sender, lines)) = (work.backend.finished(), mpsc::channel());
    println!("ready");
    thread::spawn(move || listen(finished, &sender));
    let mut said = Vec::new();
    for line in lines {
        if line == "join" {
            JOINING.store(false, SeqCst);
            println!("{}", if said.is_empty() { "ok".into() } else { said.join("; ") });
            said.clear();
            continue;
        }
        for step in line.split(',') {
            said.extend(take(&mut work, step).with_context(|| format!("the step {step:?}"))?);
            TAKEN.fetch_add(1, SeqCst);
        }
    }
    Ok(())
}

/// Answers what needs no driver, since the main thread may be held in one.
fn listen(finished: &AtomicU32, steps: &Sender<String>) {
    for line in io::stdin().lines().map_while(Result::ok) {
        match line.as_str() {
            "finished" => println!("{}", finished.load(SeqCst)),
            "resume" => println!(
                "{}",
                wrapped().and_then(XQueue::resume).map_or_else(|why| why.to_string(), |()| "ok".into())
            ),
            "taken" => println!("{}", TAKEN.load(SeqCst)),
            _ => {
                JOINING.fetch_or(line == "join", SeqCst);
                steps.send(line).unwrap_or_else(|_| process::exit(1));
            }
        }
    }
}

fn wrapped() -> Result<XQueue> {
    WRAPPED.get().copied().context("no queue is wrapped")
}

fn take(work: &mut Work, step: &str) -> Result<Option<String>> {
    let mut words = step.split_whitespace();
    let (verb, queue) = (words.next().unwrap_or_default(), work.queues[0]);
    match (verb, &words.map(str::parse).collect::<Result<Vec<u32>, _>>()?[..]) {
        ("kernels", &[count, micros]) => (0..count).try_for_each(|_| work.kernel(micros))?,
        ("flood", &[micros, depth]) => work.flood(micros, depth, &JOINING)?,
        ("fill", []) => work.fill()?,
        ("upload", []) => work.upload()?,
        ("switch", []) => work.switch()?,
        ("renew", []) => work.renew()?,
        ("wait", []) => work.backend.wait(queue)?,
        ("check", []) => return Ok(Some(format!("{:?}", work.check()?))),
        ("mistakes", []) => {
            let codes =
                work.backend.mistakes(queue).into_iter().map(|bad| format!("{}={}", bad.call, bad.code));
            return Ok(Some(codes.collect::<Vec<_>>().join(" ")));
        }
        ("wrap", &[level]) => _ = WRAPPED.set(XQueue::wrap(work.backend.constructor(queue), level)?),
        ("suspend", []) => wrapped()?.suspend()?,
        ("drain", []) => wrapped()?.wait()?,
        ("unwrap", []) => wrapped()?.unwrap()?,
        _ => bail!("there is no such step"),
    }
    Ok(None)
}
