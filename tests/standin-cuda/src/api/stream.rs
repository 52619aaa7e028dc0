//! Streams, events and captures.

use std::mem::MaybeUninit;
use std::ptr::null_mut;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::SeqCst;

use standin_device::capture::{BEGUN, GLOBAL, RELAXED, exchange_mode};
use standin_device::command::{Address, Command};
use standin_device::handles::Handle;
use standin_device::status::{Error, Result, require};
use standin_device::{events, streams};

use super::{Out, put, synchronize};
use crate::settings::SETTINGS;

const NON_BLOCKING: u32 = 1;
const DISABLE_TIMING: u32 = 2;

/// Stands for the graphics API's command list in a capture to CIG: the place for a graph of what was recorded.
/// NVIDIA does not say that `cuStreamIsCapturing` tells of such a capture, so here it does not.
static COMMAND_LIST: AtomicPtr<Handle> = AtomicPtr::new(null_mut());

fn submit_on_word(stream: Handle, at: Address, command: Command) -> Result {
    require(!SETTINGS.no_wait_value, Error::NotSupported)?;
    streams::submit_on_word(stream, at, command)
}

entries! {
    2000 fn cuStreamCreate(stream: Out<Handle>, flags: u32) {
        require(flags <= NON_BLOCKING, Error::InvalidValue)?;
        put(stream, streams::create(flags != NON_BLOCKING)?)
    }
    4000 fn cuStreamDestroy_v2(stream: Handle) { streams::destroy(stream) }
    5050 fn cuStreamGetFlags, cuStreamGetFlags_ptsz as named(stream: Handle, flags: Out<u32>) {
        put(flags, (!streams::is_blocking(named(stream))?).into())
    }
    9020 fn cuStreamGetCtx, cuStreamGetCtx_ptsz as named(stream: Handle, context: Out<Handle>) {
        put(context, streams::context(named(stream))?)
    }
    2000 fn cuStreamSynchronize, cuStreamSynchronize_ptsz as named(stream: Handle) {
        synchronize(&streams::work(named(stream))?)
    }
    2000 fn cuStreamQuery, cuStreamQuery_ptsz as named(stream: Handle) { streams::query(named(stream)) }
    3020 fn cuStreamWaitEvent, cuStreamWaitEvent_ptsz as named(stream: Handle, event: Handle, _flags: u32) {
        events::wait_in(named(stream), event)
    }
    11070 fn cuStreamWaitValue32_v2, cuStreamWaitValue32_v2_ptsz as named(
        stream: Handle, at: Address, value: u32, flags: u32
    ) {
        submit_on_word(named(stream), at, Command::WaitValue { at, value, relation: flags & 3 })
    }
    11070 fn cuStreamWriteValue32_v2, cuStreamWriteValue32_v2_ptsz as named(
        stream: Handle, at: Address, value: u32, _flags: u32
    ) {
        submit_on_word(named(stream), at, Command::WriteValue { at, value })
    }

    2000 fn cuEventCreate(event: Out<Handle>, flags: u32) {
        put(event, events::create(flags & DISABLE_TIMING == 0)?)
    }
    4000 fn cuEventDestroy_v2(event: Handle) { events::destroy(event) }
    2000 fn cuEventRecord, cuEventRecord_ptsz as named(event: Handle, stream: Handle) {
        events::record(event, named(stream))
    }
    12050 fn cuCtxRecordEvent(context: Handle, event: Handle) {
        events::record_in_context(event, context)
    }
    2000 fn cuEventQuery(event: Handle) { events::query(event) }
    2000 fn cuEventSynchronize(event: Handle) { synchronize(&events::work(event)?) }

    10000 fn cuStreamBeginCapture, cuStreamBeginCapture_ptsz as named(stream: Handle) {
        streams::begin_capture(named(stream), GLOBAL)
    }
    10010 fn cuStreamBeginCapture_v2, cuStreamBeginCapture_v2_ptsz as named(stream: Handle, mode: u32) {
        streams::begin_capture(named(stream), mode)
    }
    13030 fn cuStreamBeginRecaptureToGraph, cuStreamBeginRecaptureToGraph_ptsz as named(
        stream: Handle, mode: u32, _graph: Handle, _callback: usize, _data: usize
    ) {
        streams::begin_capture(named(stream), mode)
    }
    13020 fn cuStreamBeginCaptureToCig, cuStreamBeginCaptureToCig_ptsz as named(stream: Handle, list: *mut Handle) {
        require(!list.is_null(), Error::InvalidValue)?;
        streams::begin_capture(named(stream), RELAXED).map(|()| COMMAND_LIST.store(list, SeqCst))
    }
    13020 fn cuStreamEndCaptureToCig, cuStreamEndCaptureToCig_ptsz as named(stream: Handle) {
        let graph = streams::end_capture(named(stream));
        // SAFETY: the program keeps its command list until now.
        put(unsafe { COMMAND_LIST.swap(null_mut(), SeqCst).cast::<MaybeUninit<Handle>>().as_mut() }, graph?)
    }
    10000 fn cuStreamEndCapture, cuStreamEndCapture_ptsz as named(stream: Handle, graph: Out<Handle>) {
        put(graph, streams::end_capture(named(stream))?)
    }
    10000 fn cuStreamIsCapturing, cuStreamIsCapturing_ptsz as named(stream: Handle, status: Out<u32>) {
        if (SETTINGS.instant && BEGUN.load(SeqCst) == 0) || !COMMAND_LIST.load(SeqCst).is_null() {
            return put(status, 0);
        }
        put(status, streams::capture_status(named(stream))?)
    }
    10010 fn cuThreadExchangeStreamCaptureMode(mode: Option<&mut u32>) { exchange_mode(mode) }
}
