//! Threads that race for memory until there is no more.

use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::thread::{self, JoinHandle};

use anyhow::{Result, bail, ensure};

use crate::api::{call_by_name, export, invoke};
use crate::calls::current_context;

const OUT_OF_MEMORY: i32 = 2;
/// No test lets a program hold this much, so it has met no limit. It must not go on to fill a real card.
const MOST_BYTES: usize = 4 << 30;
/// `CUmemAllocationProp` for the first device.
pub static ON_DEVICE: [u32; 8] = [1, 0, 1, 0, 0, 0, 0, 0];

/// For `THREADS ROUNDS BYTES KIND...`: how many blocks the threads hold in the end.
///
/// Each has one of the kinds `plain`, `managed` and `physical`. It takes blocks until it is refused, and in each
/// round frees a few and does so again.
pub fn run(request: &str) -> Result<usize> {
    let [threads, rounds, bytes, ref kinds @ ..] = request.split(' ').collect::<Vec<_>>()[..] else {
        bail!("expected the numbers of threads, rounds and bytes")
    };
    let (threads, rounds, bytes) = (threads.parse()?, rounds.parse()?, bytes.parse()?);
    let (enter, most) = (&current_context()?, MOST_BYTES / bytes / threads);
    thread::scope(|scope| {
        let start = |kind| scope.spawn(move || enter().and_then(|()| compete(kind, rounds, bytes, most)));
        let racers: Vec<_> = kinds.iter().copied().cycle().take(threads).map(start).collect();
        racers.into_iter().map(|racer| racer.join().expect("no panic")).sum()
    })
}

fn compete(kind: &str, rounds: usize, bytes: usize, most: usize) -> Result<usize> {
    let (allocate, third, free) = match kind {
        "plain" => ("cuMemAlloc_v2", 0, "cuMemFree_v2"),
        "managed" => ("cuMemAllocManaged", 1, "cuMemFree_v2"),
        "physical" => ("cuMemCreate", ON_DEVICE.as_ptr() as usize, "cuMemRelease"),
        _ => bail!("unknown kind {kind:?}"),
    };
    let (function, mut held) = (export(c"libcuda.so.1", allocate)?, Vec::new());
    for round in 0..=rounds {
        for block in held.drain(held.len().saturating_sub(1 + round % 3)..) {
            call_by_name(free, &[block])?;
        }
        loop {
            let mut block = 0_usize;
            match invoke(function, &[&raw mut block as usize, bytes, third]) {
                0 => held.push(block),
                OUT_OF_MEMORY => break,
                status => bail!("{allocate} returned {status}"),
            }
            ensure!(held.len() <= most, "{allocate} was never refused");
        }
    }
    Ok(held.len())
}

static IS_ENOUGH: AtomicBool = AtomicBool::new(false);
static CHURNER: Mutex<Option<JoinHandle<Result<usize>>>> = Mutex::new(None);

/// Has a thread allocate and free a block over and over.
pub fn begin_churn(bytes: usize) -> Result<()> {
    let enter = current_context()?;
    let churn = move || {
        enter()?;
        let (mut block, mut count) = (0_usize, 0);
        while count == 0 || !IS_ENOUGH.load(SeqCst) {
            call_by_name("cuMemAlloc_v2", &[&raw mut block as usize, bytes])?;
            call_by_name("cuMemFree_v2", &[block])?;
            count += 1;
        }
        Ok(count)
    };
    *CHURNER.lock().expect("no panic") = Some(thread::spawn(churn));
    Ok(())
}

/// Says how often it has.
pub fn end_churn() -> Result<usize> {
    IS_ENOUGH.store(true, SeqCst);
    let Some(churner) = CHURNER.lock().expect("no panic").take() else { bail!("nothing churns") };
    churner.join().expect("no panic")
}
