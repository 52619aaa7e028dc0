//! Events: places in streams.

use std::sync::atomic::Ordering::SeqCst;

use crate::command::Command;
use crate::driver::{Event, Recorded, driver, with_room};
use crate::engine::Point;
use crate::handles::Handle;
use crate::status::{Error, Result, require};

/// An event of the current context.
pub fn create(timed: bool) -> Result<Handle> {
    let mut driver = driver()?;
    let context = driver.current()?.0;
    let stamp = timed.then(Default::default);
    Ok(driver.events.insert(Event { context, recorded: Recorded::Never, stamp }))
}

pub fn destroy(event: Handle) -> Result {
    driver()?.events.remove(event).map(drop)
}

pub fn record(event: Handle, stream: Handle) -> Result {
    let (mut driver, queue) = with_room(stream)?;
    require(driver.events.get(event)?.context == driver.queues.get(queue).context, Error::InvalidHandle)?;
    let command = driver.events.get(event)?.stamp.clone().map_or(Command::Marker, Command::Stamp);
    driver.events.get(event)?.recorded = match driver.membership(queue)? {
        Some(member) => Recorded::InCapture(member),
        None => Recorded::At(driver.enqueue(queue, command, None)),
    };
    Ok(())
}

/// Has `event` stand for all the work of `context` so far. As any event, it is reached only while the context may run.
pub fn record_in_context(event: Handle, context: Handle) -> Result {
    let mut driver = driver()?;
    let slot = driver.contexts.get(context).or(Err(Error::InvalidContext))?.slot;
    require(driver.events.get(event)?.context == context, Error::InvalidHandle)?;
    let captures = driver.captures_in(context, false);
    driver.spoil(&captures, Error::CaptureUnsupported)?;
    let (work, queue) = (driver.work_of(context), driver.queues.create(context, slot, false));
    driver.queues.get(queue).destroyed = true;
    let command = driver.events.get(event)?.stamp.clone().map_or(Command::Marker, Command::Stamp);
    driver.events.get(event)?.recorded = Recorded::At(driver.queues.push(queue, command, work));
    Ok(())
}

/// Makes later work in `stream` wait for `event`.
pub fn wait_in(stream: Handle, event: Handle) -> Result {
    let (mut driver, queue) = with_room(stream)?;
    match driver.events.get(event)?.recorded.clone() {
        Recorded::Never => Ok(()),
        Recorded::InCapture(member) => driver.join(queue, member),
        Recorded::At(point) => {
            let member = driver.membership(queue)?;
            driver.spoil(member.map(|member| member.capture).as_slice(), Error::CaptureIsolation)?;
            driver.enqueue(queue, Command::Marker, Some(point));
            Ok(())
        }
    }
}

/// What a wait for `event` has to wait for.
pub fn work(event: Handle) -> Result<Vec<Point>> {
    let mut driver = driver()?;
    let recorded = driver.events.get(event)?.recorded.clone();
    if let Recorded::InCapture(member) = &recorded {
        driver.spoil(&[member.capture], Error::CapturedEvent)?;
    }
    driver.forbid_unless_relaxed()?;
    Ok(if let Recorded::At(point) = recorded { vec![point] } else { vec![] })
}

pub fn query(event: Handle) -> Result {
    let work = work(event)?;
    require(driver()?.queues.are_past(&work), Error::NotReady)
}

pub fn milliseconds_between(start: Handle, end: Handle) -> Result<f32> {
    let nanos = stamp(end)? as f64 - stamp(start)? as f64;
    Ok((nanos / 1e6) as f32)
}

fn stamp(event: Handle) -> Result<u64> {
    let (work, mut driver) = (work(event)?, driver()?);
    let stamp = driver.events.get(event)?.stamp.clone().filter(|_| !work.is_empty());
    let stamp = stamp.ok_or(Error::InvalidHandle)?;
    require(driver.queues.are_past(&work), Error::NotReady).map(|()| stamp.load(SeqCst))
}
