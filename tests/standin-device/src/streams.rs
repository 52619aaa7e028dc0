//! What can be done with a stream. [`LEGACY`](crate::driver::LEGACY) and
//! [`PER_THREAD`](crate::driver::PER_THREAD) are those of the current context.

use crate::command::{Address, Command};
use crate::driver::{Driver, RETIRED, driver, submit, with_room};
use crate::engine::Point;
use crate::handles::Handle;
use crate::machine::violation;
use crate::status::{Error, Result, require};

/// A stream of the current context. A `blocking` one is ordered with the legacy stream.
pub fn create(blocking: bool) -> Result<Handle> {
    let mut driver = driver()?;
    let (context, slot) = driver.current().map(|(handle, context)| (handle, context.slot))?;
    let queue = driver.queues.create(context, slot, blocking);
    Ok(driver.streams.insert(queue))
}

/// Returns at once. The stream's work still runs.
pub fn destroy(stream: Handle) -> Result {
    let mut driver = driver()?;
    let queue = driver.streams.remove(stream)?;
    driver.queues.get(queue).destroyed = true;
    Ok(())
}

pub fn context(stream: Handle) -> Result<Handle> {
    let mut driver = driver()?;
    let queue = driver.queue_of(stream)?;
    Ok(driver.queues.get(queue).context)
}

pub fn is_blocking(stream: Handle) -> Result<bool> {
    let mut driver = driver()?;
    let queue = driver.queue_of(stream)?;
    Ok(driver.queues.get(queue).blocking)
}

/// What a wait for `stream` has to wait for.
pub fn work(stream: Handle) -> Result<Vec<Point>> {
    let mut driver = driver()?;
    let queue = driver.queue_of(stream)?;
    driver.forbid_on_capturing(queue)?;
    driver.forbid_unless_relaxed()?;
    Ok(driver.earlier_work(queue))
}

/// What a wait for the whole of `context` has to wait for. Zero is the current one.
pub fn work_in_context(context: Handle) -> Result<Vec<Point>> {
    let mut driver = driver()?;
    let context = if context == 0 { driver.current()?.0 } else { context };
    let captures = driver.captures_in(context, false);
    driver.spoil(&captures, Error::CaptureUnsupported)?;
    Ok(driver.work_of(context))
}

pub fn query(stream: Handle) -> Result {
    let work = work(stream)?;
    let mut driver = driver()?;
    let queue = driver.queue_of(stream)?;
    // A caller that waits for room in a stream holds that stream's lock.
    let is_locked =
        |driver: &mut Driver| driver.queues.all.get(&queue).is_some_and(|queue| queue.overflowing);
    let driver = RETIRED.wait_while(driver, is_locked).unwrap();
    require(driver.queues.are_past(&work), Error::NotReady)
}

/// Submits a command that waits for the word `at`, or writes it.
pub fn submit_on_word(stream: Handle, at: Address, command: Command) -> Result {
    driver()?.current()?;
    if !driver()?.is_mapped(at, 4) {
        violation("a stream was pointed at memory that the device cannot reach");
        return Err(Error::InvalidValue);
    }
    submit(stream, command).map(drop)
}

pub fn begin_capture(stream: Handle, mode: u32) -> Result {
    let mut driver = driver()?;
    let queue = driver.queue_of(stream)?;
    driver.begin_capture(queue, mode)
}

/// Returns the graph.
pub fn end_capture(stream: Handle) -> Result<Handle> {
    let mut driver = driver()?;
    let queue = driver.queue_of(stream)?;
    let nodes = driver.end_capture(queue)?;
    Ok(driver.graphs.insert(nodes))
}

/// 0 outside a capture, 1 in one, and 2 in one that is spoiled.
pub fn capture_status(stream: Handle) -> Result<u32> {
    let mut driver = driver()?;
    let queue = driver.queue_of(stream)?;
    require(driver.captures_behind(queue).is_empty(), Error::CaptureImplicit)?;
    let member = driver.queues.all[&queue].capture.as_ref();
    Ok(member.map_or(0, |member| 1 + u32::from(driver.captures[&member.capture].spoiled)))
}

/// Returns an executable copy of `graph`.
pub fn instantiate(graph: Handle) -> Result<Handle> {
    let mut driver = driver()?;
    let nodes = driver.graphs.get(graph)?.clone();
    Ok(driver.graphs.insert(nodes))
}

/// Takes the memory that a launch will need.
pub fn upload_graph(executable: Handle, stream: Handle) -> Result {
    let mut driver = driver()?;
    driver.queue_of(stream)?;
    let nodes = driver.graphs.get(executable).or(Err(Error::InvalidValue))?.clone();
    driver.make_room_for(&nodes).map(drop)
}

pub fn launch_graph(executable: Handle, stream: Handle) -> Result {
    let (mut driver, queue) = with_room(stream)?;
    driver.forbid_on_capturing(queue)?;
    let nodes = driver.graphs.get(executable).or(Err(Error::InvalidValue))?.clone();
    for (at, block) in driver.make_room_for(&nodes)? {
        driver.memory.get_mut(&at).expect("a graph's addresses stay").block = block;
    }
    for node in nodes {
        driver.enqueue(queue, node, None);
    }
    Ok(())
}
