//! Events and fences.

use std::sync::atomic::Ordering::SeqCst;
use std::thread;
use std::time::{Duration, Instant};

use crate::has_flaw;
use crate::objects::*;

const HOST_VISIBLE: u32 = 1;
const POLL: Duration = Duration::from_micros(200);

fn on_host<T>(event: Handle, access: impl FnOnce(&Event) -> Result<T>) -> Result<T> {
    let mut objects = objects();
    let pool = objects.events.get(event)?.pool;
    forbid(!objects.pools.get(pool)?.is_host_visible, "the host used an event that it cannot see");
    access(objects.events.get(event)?)
}

fn wait_for_event(event: Handle, timeout: u64) -> Result {
    let start = Instant::now();
    while on_host(event, |event| Ok(event.word.load(SeqCst) == 0))? {
        require(start.elapsed() < Duration::from_nanos(timeout), Error::NotReady)?;
        thread::sleep(POLL);
    }
    Ok(())
}

fn wait_for_fence(fence: Handle, timeout: u64) -> Result {
    let point = objects().fences.get(fence)?.point;
    wait(&[point.ok_or(Error::NotReady)?], timeout)
}

entries! {
    EventPool 0 fn zeEventPoolCreate(
        context: Handle, desc: Option<&Desc<[u32; 2]>>, count: u32, _devices: Array, pool: Out<Handle>
    ) {
        let ([flags, room], mut objects) = (*fields(desc, 0x10)?, objects());
        objects.contexts.get(context)?;
        require(count == 0 || !has_flaw("no-device-pools"), Error::OutOfDeviceMemory)?;
        put(pool, objects.pools.insert(Pool { context, is_host_visible: flags & HOST_VISIBLE != 0, room }))
    }
    EventPool 1 fn zeEventPoolDestroy(pool: Handle) {
        let mut objects = objects();
        forbid(
            objects.events.live.values().any(|event| event.pool == pool),
                "a pool was destroyed before its events"
        );
        Ok(objects.pools.remove(pool).map(drop)?)
    }
    Event 0 fn zeEventCreate(pool: Handle, desc: Option<&Desc<[u32; 3]>>, event: Out<Handle>) {
        let (index, mut objects) = (fields(desc, 0x11)?[0], objects());
        require(index < objects.pools.get(pool)?.room, Error::InvalidArgument)?;
        let is_taken = objects.events.live.values().any(|event| (event.pool, event.index) == (pool, index));
        forbid(is_taken, "two events have one place in a pool");
        let (word, waits, changes) = (&*Box::leak(Box::default()), Vec::new(), Vec::new());
        put(event, objects.events.insert(Event { pool, index, word, waits, changes, graph: None }))
    }
    Event 1 fn zeEventDestroy(event: Handle) {
        let Event { waits, changes, .. } = objects().events.remove(event)?;
        forbid_before(&[waits, changes].concat(), "an event was destroyed while the device needed it")
    }
    Event 2 fn zeEventHostSignal(event: Handle) {
        on_host(event, |event| Ok(event.word))?.store(1, SeqCst);
        standin_device::driver::SUBMITTED.notify_one();
        Ok(())
    }
    Event 3 fn zeEventHostSynchronize(event: Handle, timeout: u64) { wait_for_event(event, timeout) }
    Event 4 fn zeEventQueryStatus(event: Handle) { wait_for_event(event, 0) }
    Event 5 fn zeEventHostReset(event: Handle) {
        on_host(event, |event| match event.word.swap(0, SeqCst) {
            0 => Ok(()),
            _ => forbid_before(&event.waits, "an event was reset before the device had seen it"),
        })
    }
    Fence 0 fn zeFenceCreate(queue: Handle, desc: Option<&Desc<u32>>, fence: Out<Handle>) {
        let mut objects = objects();
        fields(desc, 0x12)?;
        objects.queues.get(queue)?;
        put(fence, objects.fences.insert(Fence { queue, point: None }))
    }
    Fence 1 fn zeFenceDestroy(fence: Handle) {
        forbid_before(objects().fences.remove(fence)?.point.as_slice(), "a pending fence was destroyed")
    }
    Fence 2 fn zeFenceHostSynchronize(fence: Handle, timeout: u64) { wait_for_fence(fence, timeout) }
    Fence 3 fn zeFenceQueryStatus(fence: Handle) { wait_for_fence(fence, 0) }
    Fence 4 fn zeFenceReset(fence: Handle) {
        forbid_before(objects().fences.get(fence)?.point.take().as_slice(), "a pending fence was reset")
    }
}
