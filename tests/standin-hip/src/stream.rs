//! Streams, events and captures.

use standin_device::capture::exchange_mode;
use standin_device::driver::{driver, wait_for};
use standin_device::handles::Handle;
use standin_device::status::{Error, Out, Result, put, require};
use standin_device::{events, streams};

const NON_BLOCKING: u32 = 1;
const DISABLE_TIMING: u32 = 2;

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
        wait_for(&streams::work(named(stream))?)
    }
    fn hipStreamQuery | hipStreamQuery_spt(stream: Handle) as named { streams::query(named(stream)) }
    fn hipStreamWaitEvent | hipStreamWaitEvent_spt(stream: Handle, event: Handle, _flags: u32) as named {
        events::wait_in(named(stream), event)
    }

    fn hipEventCreate(event: Out<Handle>) { put(event, events::create(true)?) }
    fn hipEventCreateWithFlags(event: Out<Handle>, flags: u32) {
        put(event, events::create(flags & DISABLE_TIMING == 0)?)
    }
    fn hipEventDestroy(event: Handle) { events::destroy(event) }
    fn hipEventRecord | hipEventRecord_spt(event: Handle, stream: Handle) as named {
        events::record(event, named(stream))
    }
    fn hipEventQuery(event: Handle) { events::query(event) }
    fn hipEventSynchronize(event: Handle) { wait_for(&events::work(event)?) }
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
