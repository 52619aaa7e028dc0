//! Streams, events, waits and captures.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Mutex;
use std::time::Duration;

use standin_device::capture::exchange_mode;
use standin_device::driver::{LEGACY, driver, wait_for, wait_within};
use standin_device::engine::Point;
use standin_device::handles::Handle;
use standin_device::machine::violation;
use standin_device::status::{Error, Out, put, require};
use standin_device::{events, pools, streams};

use crate::status::{Code, EVENT_TIMEOUT, Result, STREAM_TIMEOUT, WRONG_CONTEXT};

const FOREVER: i32 = -1;
const PERSISTENT: u32 = 4;

/// The streams whose tasks become part of a model, and do not run: persistent ones, and those in an update.
static BUILDING: Mutex<BTreeSet<Handle>> = Mutex::new(BTreeSet::new());

/// The stream in which each event was last recorded, which its query reads.
static RECORDED_IN: Mutex<BTreeMap<Handle, Handle>> = Mutex::new(BTreeMap::new());
static ENDING: Mutex<BTreeSet<Handle>> = Mutex::new(BTreeSet::new());

pub fn is_building(stream: Handle) -> bool {
    BUILDING.lock().unwrap().contains(&stream)
}

fn abort(stream: Handle) -> Result {
    let (stream, mut driver) = (own(stream)?, driver()?);
    let queue = driver.queue_of(stream)?;
    driver.queues.get(queue).discard();
    Ok(())
}

/// The simulator's handle for `stream`, which must be of the current context.
pub fn own(stream: Handle) -> Result<Handle> {
    let (stream, current) = (if stream == 0 { LEGACY } else { stream }, driver()?.current()?.0);
    if streams::context(stream)? == current { Ok(stream) } else { Err(WRONG_CONTEXT) }
}

fn wait(work: &[Point], milliseconds: i32, late: Code) -> Result {
    require(milliseconds >= FOREVER, Error::InvalidValue)?;
    match u64::try_from(milliseconds) {
        Ok(limit) => wait_within(work, Duration::from_millis(limit)).or(Err(late))?,
        Err(_) => wait_for(work)?,
    }
    Ok(pools::release_idle()?)
}

fn is_over(answer: standin_device::status::Result) -> Result<bool> {
    if answer == Err(Error::NotReady) { Ok(false) } else { Ok(answer.map(|()| true)?) }
}

entries! {
    fn aclrtCreateStream(stream: Out<Handle>) { put(stream, streams::create(false)?) }
    fn aclrtCreateStreamWithConfig(stream: Out<Handle>, _priority: u32, flags: u32) {
        let created = streams::create(false)?;
        BUILDING.lock().unwrap().extend((flags & PERSISTENT != 0).then_some(created));
        put(stream, created)
    }
    fn aclrtDestroyStream(stream: Handle) {
        ENDING.lock().unwrap().insert(stream);
        let waited = wait_for(&streams::work(own(stream)?)?);
        ENDING.lock().unwrap().remove(&stream);
        waited?;
        streams::destroy(stream)
    }
    fn aclrtDestroyStreamForce(stream: Handle) {
        abort(stream)?;
        streams::destroy(stream)
    }
    fn aclrtStreamAbort(stream: Handle) { abort(stream) }
    fn aclrtStreamQuery(stream: Handle, status: Out<u32>) {
        put(status, (!is_over(streams::query(own(stream)?))?).into())
    }
    fn aclrtSynchronizeStream(stream: Handle) { wait_for(&streams::work(own(stream)?)?) }
    fn aclrtSynchronizeStreamWithTimeout(stream: Handle, milliseconds: i32) {
        wait(&streams::work(own(stream)?)?, milliseconds, STREAM_TIMEOUT)
    }
    fn aclrtSynchronizeDevice() { wait_for(&streams::work_in_context(0)?) }
    fn aclrtSynchronizeDeviceWithTimeout(milliseconds: i32) {
        wait(&streams::work_in_context(0)?, milliseconds, STREAM_TIMEOUT)
    }

    fn aclrtCreateEvent(event: Out<Handle>) { put(event, events::create(true)?) }
    fn aclrtCreateEventWithFlag(event: Out<Handle>, _flags: u32) { put(event, events::create(true)?) }
    fn aclrtCreateEventExWithFlag(event: Out<Handle>, _flags: u32) { put(event, events::create(true)?) }
    fn aclrtDestroyEvent(event: Handle) { events::destroy(event) }
    fn aclrtRecordEvent(event: Handle, stream: Handle) {
        if is_building(stream) {
            violation("an event was put among the tasks of a model");
        }
        RECORDED_IN.lock().unwrap().insert(event, stream);
        events::record(event, own(stream)?)
    }
    fn aclrtStreamWaitEvent(stream: Handle, event: Handle) { events::wait_in(own(stream)?, event) }
    fn aclrtQueryEventStatus(event: Handle, status: Out<u32>) {
        let stream = RECORDED_IN.lock().unwrap().get(&event).copied();
        if stream.is_some_and(|stream| ENDING.lock().unwrap().contains(&stream)) {
            violation("an event was queried while its stream was being freed");
        }
        put(status, is_over(events::query(event))?.into())
    }
    fn aclrtSynchronizeEvent(event: Handle) { wait_for(&events::work(event)?) }
    fn aclrtSynchronizeEventWithTimeout(event: Handle, milliseconds: i32) {
        wait(&events::work(event)?, milliseconds, EVENT_TIMEOUT)
    }
    fn aclrtEventElapsedTime(milliseconds: Out<f32>, start: Handle, end: Handle) {
        put(milliseconds, events::milliseconds_between(start, end)?)
    }

    fn aclmdlRICaptureBegin(stream: Handle, mode: u32) { streams::begin_capture(own(stream)?, mode) }
    fn aclmdlRICaptureEnd(stream: Handle, model: Out<Handle>) { put(model, streams::end_capture(own(stream)?)?) }
    fn aclmdlRICaptureGetInfo(stream: Handle, status: Out<u32>, model: Out<Handle>) {
        _ = put(model, 0);
        put(status, streams::capture_status(own(stream)?)?)
    }
    fn aclmdlRICaptureThreadExchangeMode(mode: Option<&mut u32>) { exchange_mode(mode) }
    fn aclmdlRICaptureTaskUpdateBegin(stream: Handle, _group: Handle) {
        require(BUILDING.lock().unwrap().insert(own(stream)?), Error::InvalidValue)
    }
    fn aclmdlRICaptureTaskUpdateEnd(stream: Handle) {
        require(BUILDING.lock().unwrap().remove(&stream), Error::InvalidValue)
    }
    fn aclmdlRIExecuteAsync(model: Handle, stream: Handle) { streams::launch_graph(model, own(stream)?) }
}
