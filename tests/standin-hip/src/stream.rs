//! Streams, events and captures.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, Weak};

use standin_device::capture::exchange_mode;
use standin_device::command::Command;
use standin_device::driver::{LEGACY, PER_THREAD, driver, submit, wait_for};
use standin_device::handles::Handle;
use standin_device::machine::violation;
use standin_device::status::{Error, Out, Result, put, require};
use standin_device::{events, streams};

use crate::pools::synchronize;

const NON_BLOCKING: u32 = 1;
const DISABLE_TIMING: u32 = 2;

/// The stream in which each event was last recorded, and whether a thread still has it as its own.
static RECORDED_IN: Mutex<BTreeMap<Handle, (Handle, Weak<()>)>> = Mutex::new(BTreeMap::new());

thread_local!(pub static THREADS_LIFE: Arc<()> = Arc::default());

fn record(event: Handle, stream: Handle) -> Result {
    events::record(event, stream)?;
    let life = THREADS_LIFE.try_with(Arc::downgrade).unwrap_or_default();
    RECORDED_IN.lock().unwrap().insert(event, (stream, life));
    Ok(())
}

/// As in ROCm 6 and 7, it looks at the event's stream, whatever has become of that.
fn query(event: Handle) -> Result {
    let recorded = RECORDED_IN.lock().unwrap().get(&event).cloned();
    let is_freed = match recorded {
        None | Some((LEGACY, _)) => false,
        Some((PER_THREAD, life)) => life.strong_count() == 0,
        Some((stream, _)) => {
            let mut driver = driver()?;
            let queue = driver.streams.get(stream).copied();
            queue.map_or(Ok(()), |queue| driver.forbid_on_capturing(queue))?;
            queue.is_err()
        }
    };
    if is_freed {
        violation("an event was queried after the end of its stream");
    }
    events::query(event)
}

/// As in AMD's runtime, the null stream first gets a marker that waits for the blocking streams.
fn query_stream(stream: Handle) -> Result {
    let answer = streams::query(stream);
    if stream == LEGACY && answer == Err(Error::NotReady) {
        submit(LEGACY, Command::Marker)?;
    }
    answer
}

fn create(stream: Out<Handle>, flags: u32) -> Result {
    require(flags <= NON_BLOCKING, Error::InvalidValue)?;
    put(stream, streams::create(flags != NON_BLOCKING)?)
}

entries! {
    fn hipStreamCreate(stream: Out<Handle>) { create(stream, 0) }
    fn hipStreamCreateWithFlags(stream: Out<Handle>, flags: u32) { create(stream, flags) }
    fn hipStreamCreateWithPriority(stream: Out<Handle>, flags: u32, _priority: i32) { create(stream, flags) }
    fn hipStreamGetFlags | hipStreamGetFlags_spt(stream: Handle, flags: Out<u32>) as named {
        put(flags, (!streams::is_blocking(named(stream))?).into())
    }
    // Unlike CUDA's, it may wait for the stream's work.
    fn hipStreamDestroy(stream: Handle) {
        let queue = *driver()?.streams.get(stream)?;
        let end = driver()?.queues.tail(queue);
        wait_for(&[end])?;
        streams::destroy(stream)
    }
    fn hipStreamSynchronize | hipStreamSynchronize_spt(stream: Handle) as named {
        synchronize(&streams::work(named(stream))?)
    }
    fn hipStreamQuery | hipStreamQuery_spt(stream: Handle) as named { query_stream(named(stream)) }
    fn hipStreamWaitEvent | hipStreamWaitEvent_spt(stream: Handle, event: Handle, _flags: u32) as named {
        events::wait_in(named(stream), event)
    }

    fn hipEventCreate(event: Out<Handle>) { put(event, events::create(true)?) }
    fn hipEventCreateWithFlags(event: Out<Handle>, flags: u32) {
        put(event, events::create(flags & DISABLE_TIMING == 0)?)
    }
    fn hipEventDestroy(event: Handle) { events::destroy(event) }
    fn hipEventRecord | hipEventRecord_spt(event: Handle, stream: Handle) as named {
        record(event, named(stream))
    }
    fn hipEventQuery(event: Handle) { query(event) }
    fn hipEventSynchronize(event: Handle) { synchronize(&events::work(event)?) }
    fn hipEventElapsedTime(milliseconds: Out<f32>, start: Handle, end: Handle) {
        put(milliseconds, events::milliseconds_between(start, end)?)
    }

    fn hipStreamBeginCapture | hipStreamBeginCapture_spt(stream: Handle, mode: u32) as named {
        streams::begin_capture(named(stream), mode)
    }
    fn hipStreamEndCapture | hipStreamEndCapture_spt(stream: Handle, graph: Out<Handle>) as named {
        put(graph, streams::end_capture(named(stream))?)
    }
    fn hipStreamIsCapturing | hipStreamIsCapturing_spt(stream: Handle, status: Out<u32>) as named {
        put(status, streams::capture_status(named(stream))?)
    }
    fn hipThreadExchangeStreamCaptureMode(mode: Option<&mut u32>) { exchange_mode(mode) }
}
