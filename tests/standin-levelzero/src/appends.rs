//! The commands. Those that no test needs the effect of only take their place in the order.

use std::ptr::null;

use standin_device::command::{Command, HostFunction, read};

use crate::kernels::launch;
use crate::objects::*;
use crate::queues::steps_of;

/// The event to signal, the length of the wait list, and the list.
type Events = (Handle, u32, Array);
type Groups<'a> = Option<&'a [u32; 3]>;

const NO_EVENTS: Events = (0, 0, Array(null()));

#[repr(C)]
struct Extent([u32; 3]);

fn append_steps(handle: Handle, middle: Vec<Step>, (signal, count, waits): Events) -> Result {
    let (waits, mut objects) = (waits.read(count)?, objects());
    let mut graph = objects.lists.get(handle)?.graph;
    for event in &waits {
        graph = graph.or(objects.events.get(*event)?.graph);
    }
    if signal != 0 {
        objects.events.get(signal)?.graph = graph;
    }
    let steps = waits.into_iter().map(Step::Wait).chain(middle);
    let steps: Vec<_> = steps.chain((signal != 0).then_some(Step::Set(signal, true))).collect();
    let list = objects.lists.get(handle)?;
    require(!list.is_closed, Error::InvalidArgument)?;
    list.graph = graph;
    match (graph, list.immediate) {
        (Some(graph), _) => objects.graphs.get(graph)?.extend(steps),
        (None, None) => list.steps.extend(steps),
        (None, Some(queue)) => {
            let end = objects.run(queue.stream, &steps)?;
            objects.lists.get(handle)?.used_until = Some(end);
            drop(objects);
            return if queue.is_synchronous { wait(&[end], u64::MAX) } else { Ok(()) };
        }
    }
    Ok(())
}

fn append(list: Handle, command: Command, events: Events) -> Result {
    append_steps(list, vec![Step::Run(command)], events)
}

fn copy(list: Handle, to: usize, from: usize, bytes: usize, events: Events) -> Result {
    require(to != 0 && from != 0, Error::InvalidNullPointer)?;
    append(list, Command::Copy { to, from, bytes }, events)
}

fn fill(list: Handle, to: usize, pattern: usize, length: usize, bytes: usize, events: Events) -> Result {
    require(to != 0 && pattern != 0, Error::InvalidNullPointer)?;
    require(length.is_power_of_two(), Error::InvalidSize)?;
    append(list, Command::Fill { to, pattern: read(pattern, length), count: bytes / length }, events)
}

fn append_lists(list: Handle, length: u32, lists: Array, events: Events) -> Result {
    let steps = steps_of(&mut objects(), &lists.read(length)?)?;
    append_steps(list, steps, events)
}

/// As `entries!`, for functions that take a list first and their events last. Others follow a semicolon.
macro_rules! appends {
    ($list:ident,
        $events:ident: $($table:ident $index:literal fn $name:ident($($param:ident: $type:ty),*) $body:block)*
     ; $($others:tt)*) => {
        entries! {
            $($table $index fn $name(
                $list: Handle, $($param: $type,)* signal: Handle, count: u32, waits: Array
            ) {
                let $events = (signal, count, waits);
                $body
            })*
            $($others)*
        }
    };
}

appends! { list, events:
    CommandList 5 fn zeCommandListAppendWriteGlobalTimestamp(_to: usize) {
        append(list, Command::Marker, events)
    }
    CommandList 6 fn zeCommandListAppendBarrier() { append(list, Command::Marker, events) }
    CommandList 7 fn zeCommandListAppendMemoryRangesBarrier(_length: u32, _sizes: usize, _ranges: usize) {
        append(list, Command::Marker, events)
    }
    CommandList 8 fn zeCommandListAppendMemoryCopy(to: usize, from: usize, bytes: usize) {
        copy(list, to, from, bytes, events)
    }
    CommandList 9 fn zeCommandListAppendMemoryFill(to: usize, pattern: usize, length: usize, bytes: usize) {
        fill(list, to, pattern, length, bytes, events)
    }
    CommandList 10 fn zeCommandListAppendMemoryCopyRegion(
        _to: usize, _to_region: usize, _to_row: u32, _to_slice: u32, _from: usize, _from_region: usize,
        _from_row: u32, _from_slice: u32
    ) { append(list, Command::Empty, events) }
    CommandList 11 fn zeCommandListAppendMemoryCopyFromContext(
        to: usize, _context: Handle, from: usize, bytes: usize
    ) {
        copy(list, to, from, bytes, events)
    }
    CommandList 12 fn zeCommandListAppendImageCopy(_to: Handle, _from: Handle) {
        append(list, Command::Empty, events)
    }
    CommandList 13 fn zeCommandListAppendImageCopyRegion(
        _to: Handle, _from: Handle, _to_region: usize, _from_region: usize
    ) {
        append(list, Command::Empty, events)
    }
    CommandList 14 fn zeCommandListAppendImageCopyToMemory(_to: usize, _from: Handle, _region: usize) {
        append(list, Command::Empty, events)
    }
    CommandList 15 fn zeCommandListAppendImageCopyFromMemory(_to: Handle, _from: usize, _region: usize) {
        append(list, Command::Empty, events)
    }
    CommandList 21 fn zeCommandListAppendQueryKernelTimestamps(
        _length: u32, _events: usize, _to: usize, _offsets: usize
    ) {
        append(list, Command::Marker, events)
    }
    CommandList 22 fn zeCommandListAppendLaunchKernel(kernel: Handle, groups: Groups) {
        append(list, launch(kernel, groups)?, events)
    }
    CommandList 23 fn zeCommandListAppendLaunchCooperativeKernel(kernel: Handle, groups: Groups) {
        objects().lists.get(list)?.is_cooperative = true;
        append(list, launch(kernel, groups)?, events)
    }
    CommandList 24 fn zeCommandListAppendLaunchKernelIndirect(kernel: Handle, groups: Groups) {
        append(list, launch(kernel, groups)?, events)
    }
    CommandList 25 fn zeCommandListAppendLaunchMultipleKernelsIndirect(
        most: u32, kernels: Array, _wanted: usize, groups: Groups
    ) {
        let launches = kernels.read(most)?.into_iter().map(|kernel| launch(kernel, groups).map(Step::Run));
        append_steps(list, launches.collect::<Result<_>>()?, events)
    }
    CommandList 26 fn zeCommandListAppendImageCopyToMemoryExt(
        _to: usize, _from: Handle, _region: usize, _row: u32, _slice: u32
    ) {
        append(list, Command::Empty, events)
    }
    CommandList 27 fn zeCommandListAppendImageCopyFromMemoryExt(
        _to: Handle, _from: usize, _region: usize, _row: u32, _slice: u32
    ) {
        append(list, Command::Empty, events)
    }
    CommandList 34 fn zeCommandListAppendSignalExternalSemaphoreExt(
        _length: u32, _semaphores: usize, _values: usize
    ) {
        append(list, Command::Marker, events)
    }
    CommandList 35 fn zeCommandListAppendWaitExternalSemaphoreExt(
        _length: u32, _semaphores: usize, _values: usize
    ) {
        append(list, Command::Marker, events)
    }
    CommandList 36 fn zeCommandListAppendLaunchKernelWithParameters(
        kernel: Handle, groups: Groups, _next: usize
    ) {
        append(list, launch(kernel, groups)?, events)
    }
    CommandList 37 fn zeCommandListAppendLaunchKernelWithArguments(
        kernel: Handle, groups: Extent, size: Extent, arguments: Array, _next: usize
    ) {
        let (name, threads) = (objects().kernels.get(kernel)?.name, groups.0[0] * size.0[0]);
        // SAFETY: the API demands a pointer to each of the kernel's arguments.
        append(list, unsafe { Command::kernel(name, threads as usize, arguments.0.cast()) }?, events)
    }
    CommandList 38 fn zeCommandListAppendMemoryCopyWithParameters(
        to: usize, from: usize, bytes: usize, _next: usize
    ) {
        copy(list, to, from, bytes, events)
    }
    CommandList 39 fn zeCommandListAppendMemoryFillWithParameters(
        to: usize, pattern: usize, length: usize, bytes: usize, _next: usize
    ) {
        fill(list, to, pattern, length, bytes, events)
    }
    CommandList 40 fn zeCommandListImmediateAppendCommandListsWithParameters(
        length: u32, lists: Array, _next: usize
    ) {
        append_lists(list, length, lists, events)
    }
    CommandList 50 fn zeCommandListAppendGraphExt(graph: Handle, _next: usize) {
        let steps = objects().graphs.get(graph)?.clone();
        append_steps(list, steps, events)
    }
    CommandList 51 fn zeCommandListAppendHostFunction(function: HostFunction, data: usize, _next: usize) {
        append(list, Command::Host(function, data), events)
    }
    RTASBuilder 3 fn zeRTASBuilderCommandListAppendCopyExt(to: usize, from: usize, bytes: usize) {
        copy(list, to, from, bytes, events)
    }
    CommandListExp 1 fn zeCommandListImmediateAppendCommandListsExp(length: u32, lists: Array) {
        append_lists(list, length, lists, events)
    }

    ;
    CommandList 18 fn zeCommandListAppendSignalEvent(list: Handle, event: Handle) {
        require(event != 0, Error::InvalidNullHandle)?;
        append_steps(list, Vec::new(), (event, 0, Array(null())))
    }
    CommandList 19 fn zeCommandListAppendWaitOnEvents(list: Handle, count: u32, waits: Array) {
        append_steps(list, Vec::new(), (0, count, waits))
    }
    CommandList 20 fn zeCommandListAppendEventReset(list: Handle, event: Handle) {
        objects().events.get(event)?;
        append_steps(list, vec![Step::Set(event, false)], NO_EVENTS)
    }
}
