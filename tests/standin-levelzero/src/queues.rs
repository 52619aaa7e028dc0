//! Command queues, command lists of both kinds, and graphs.

use std::collections::btree_map::Entry;

use standin_device::driver::{CURRENT, open_context};
use standin_device::streams;

use crate::devices::gpu_of;
use crate::objects::*;

const SYNCHRONOUS: u32 = 1;

type QueueDesc = Desc<[u32; 5]>;

fn new_queue(context: Handle, device: Handle, desc: Option<&QueueDesc>) -> Result<Queue> {
    let ([ordinal, _, _, mode, _], gpu, mut objects) = (*fields(desc, 0xe)?, gpu_of(device)?, objects());
    require(ordinal == 0, Error::InvalidArgument)?;
    objects.contexts.get(context)?;
    CURRENT.set(match objects.claims.entry(gpu) {
        Entry::Occupied(claim) => *claim.get(),
        Entry::Vacant(claim) => *claim.insert(open_context(gpu, gpu, None)?),
    });
    Ok(Queue { context, stream: streams::create(false)?, is_synchronous: mode == SYNCHRONOUS })
}

fn destroy(queue: Queue) -> Result {
    forbid_before(&streams::work(queue.stream)?, "a queue was destroyed while the device needed it")?;
    Ok(streams::destroy(queue.stream)?)
}

/// The steps of regular lists that are about to be executed. As with Intel's driver, cooperative kernels
/// cannot be mixed with other lists.
pub fn steps_of(objects: &mut Objects, lists: &[Handle]) -> Result<Vec<Step>> {
    let (mut steps, mut is_cooperative) = (Vec::new(), None);
    require(!lists.is_empty(), Error::InvalidSize)?;
    for list in lists {
        let list = objects.lists.get(*list)?;
        let is_alike = *is_cooperative.get_or_insert(list.is_cooperative) == list.is_cooperative;
        require(list.immediate.is_none() && is_alike, Error::InvalidCommandListType)?;
        require(list.is_closed, Error::InvalidArgument)?;
        forbid_before(list.used_until.as_slice(), "a list was executed while the device needed it")?;
        steps.extend_from_slice(&list.steps);
    }
    Ok(steps)
}

fn begin_capture(list: Handle) -> Result {
    let mut objects = objects();
    objects.lists.get(list)?.immediate.ok_or(Error::InvalidCommandListType)?;
    objects.lists.get(list)?.graph = Some(objects.graphs.insert(Vec::new()));
    Ok(())
}

fn end_capture(list: Handle, out: Out<Handle>) -> Result {
    let mut objects = objects();
    let graph = objects.lists.get(list)?.graph.ok_or(Error::InvalidArgument)?;
    objects.lists.live.values_mut().for_each(|list| _ = list.graph.take_if(|other| *other == graph));
    objects.events.live.values_mut().for_each(|event| _ = event.graph.take_if(|other| *other == graph));
    put(out, graph)
}

entries! {
    CommandQueue 0 fn zeCommandQueueCreate(
        context: Handle, device: Handle, desc: Option<&QueueDesc>, out: Out<Handle>
    ) {
        let queue = new_queue(context, device, desc)?;
        put(out, objects().queues.insert(queue))
    }
    CommandQueue 1 fn zeCommandQueueDestroy(queue: Handle) {
        let mut objects = objects();
        forbid(
            objects.fences.live.values().any(|fence| fence.queue == queue),
                "a queue was destroyed before its fences"
        );
        destroy(objects.queues.remove(queue)?)
    }
    CommandQueue 2 fn zeCommandQueueExecuteCommandLists(
        queue: Handle, length: u32, lists: Array, fence: Handle
    ) {
        let (lists, mut objects) = (lists.read(length)?, objects());
        let Queue { stream, is_synchronous, .. } = *objects.queues.get(queue)?;
        require(
            fence == 0 || objects.fences.get(fence)?.queue == queue, Error::InvalidSynchronizationObject
        )?;
        let steps = steps_of(&mut objects, &lists)?;
        let end = objects.run(stream, &steps)?;
        for list in lists {
            objects.lists.get(list)?.used_until = Some(end);
        }
        if fence != 0 {
            objects.fences.get(fence)?.point = Some(end);
        }
        drop(objects);
        if is_synchronous { wait(&[end], u64::MAX) } else { Ok(()) }
    }
    CommandQueue 3 fn zeCommandQueueSynchronize(queue: Handle, timeout: u64) {
        let stream = objects().queues.get(queue)?.stream;
        wait(&streams::work(stream)?, timeout)
    }
    CommandList 0 fn zeCommandListCreate(
        context: Handle, device: Handle, desc: Option<&Desc<[u32; 2]>>, out: Out<Handle>
    ) {
        let mut objects = objects();
        fields(desc, 0xf).and(gpu_of(device))?;
        objects.contexts.get(context)?;
        put(out, objects.lists.insert(List { context, ..List::default() }))
    }
    CommandList 1 fn zeCommandListCreateImmediate(
        context: Handle, device: Handle, desc: Option<&QueueDesc>, out: Out<Handle>
    ) {
        let immediate = Some(new_queue(context, device, desc)?);
        put(out, objects().lists.insert(List { context, immediate, ..List::default() }))
    }
    CommandList 2 fn zeCommandListDestroy(list: Handle) {
        let list = objects().lists.remove(list)?;
        forbid_before(list.used_until.as_slice(), "a list was destroyed while the device needed it")?;
        list.immediate.map_or(Ok(()), destroy)
    }
    CommandList 3 fn zeCommandListClose(list: Handle) {
        objects().lists.get(list)?.is_closed = true;
        Ok(())
    }
    CommandList 4 fn zeCommandListReset(list: Handle) {
        let mut objects = objects();
        let list = objects.lists.get(list)?;
        forbid_before(list.used_until.as_slice(), "a list was reset while the device needed it")?;
        *list = List { context: list.context, immediate: list.immediate, ..List::default() };
        Ok(())
    }
    CommandList 28 fn zeCommandListHostSynchronize(list: Handle, timeout: u64) {
        let queue = objects().lists.get(list)?.immediate.ok_or(Error::InvalidArgument)?;
        wait(&streams::work(queue.stream)?, timeout)
    }
    CommandList 45 fn zeCommandListBeginGraphCaptureExt(list: Handle, _next: usize) { begin_capture(list) }
    CommandList 48 fn zeCommandListEndGraphCaptureExt(list: Handle, _next: usize, graph: Out<Handle>) {
        end_capture(list, graph)
    }
    Graph 3 fn zeGraphInstantiateExt(graph: Handle, _next: usize, executable: Out<Handle>) {
        let mut objects = objects();
        let steps = objects.graphs.get(graph)?.clone();
        put(executable, objects.graphs.insert(steps))
    }
}
