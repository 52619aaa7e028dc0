//! The way of one command into a scheduled queue: its gate before it, and its marker after.

use std::sync::Arc;

use opencl3::error_codes::CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST;
use sched_core::backend::{Finished, Marker};
use sched_core::{Command, Kind, Permit};

use super::arrays::Arrays;
use super::driver::{Handle, Status};
use super::enqueued::Enqueued;
use super::event::Event;
use super::needs::{Need, Needs};
use super::queue::Queue;
use super::registry::{Known, Registry};
use crate::contained::Contained;

/// The length of a wait list, the list, and the place for the command's event.
pub type Events = (u32, *const Handle, *mut Handle);
pub type Enqueue<'a> = &'a dyn Fn(Events) -> Status;

/// A command that takes no gate and no room in the window, and orders no other commands.
pub const UNGATED: Kind = Kind::Ordering { follows_all: false, precedes_all: false };

/// What a call enqueues.
#[derive(Clone, Copy, Default)]
pub struct Work<'a> {
    pub kind: Kind,
    pub is_blocking: bool,
    pub arrays: Option<&'a Arrays>,
}

impl From<Kind> for Work<'_> {
    fn from(kind: Kind) -> Self {
        Self { kind, ..Self::default() }
    }
}

/// A command that has been admitted, and is about to be given to the driver.
struct Admitted<'a> {
    known: &'a Known,
    permit: Permit<'a>,
    needs: Option<Arc<Needs>>,
    /// The program's wait list and the gate; empty if there is no gate.
    gated: Vec<Handle>,
}

/// `None` for a list that the driver should refuse. It must then see that list as it is.
unsafe fn wait_list<'a>(count: u32, list: *const Handle) -> Option<&'a [Handle]> {
    match (count, list.is_null()) {
        (0, true) => Some(&[]),
        (0, false) | (_, true) => None,
        // SAFETY: the driver demands `count` events there.
        _ => Some(unsafe { std::slice::from_raw_parts(list, count as usize) }),
    }
}

impl<'a> Admitted<'a> {
    unsafe fn new<'p: 'a>(
        known: &'a Known,
        admit: impl FnOnce(Command) -> Permit<'p>,
        kind: Kind,
        count: u32,
        list: *const Handle,
    ) -> Self {
        let (queue, registry) = (&known.queue, known.registry);
        // SAFETY: the caller vouches for the list and its events.
        let (waits, needs, dependencies) = unsafe {
            let waits = wait_list(count, list);
            let events = waits.unwrap_or_default().iter().filter(|event| **event != 0);
            let needs: Vec<_> =
                events.clone().filter_map(|event| Need::of(&registry.events, *event)).collect();
            let events = events.filter(|_| queue.has_rival() || queue.is_managed());
            (waits, needs, events.filter_map(|event| registry.dependency(queue, *event)).collect())
        };
        let kind = if waits.is_some() { kind } else { UNGATED };
        let needs = (!needs.is_empty()).then(|| Arc::new(Needs::new(&registry.events, needs)));
        let after = needs.iter().map(|needs| needs.clone() as _).collect();
        let permit = admit(Command { kind, after, dependencies });
        known.note_command();
        let gated = permit.gate().zip(waits).map_or(Vec::new(), |(gate, waits)| [waits, &[gate]].concat());
        Self { known, permit, needs, gated }
    }

    /// The driver took the command. Without a marker it counts as finished.
    fn submitted(self, command: Option<Enqueued>) {
        let Self { known, permit, needs, .. } = self;
        let Some(mut command) = command else { return permit.submitted(Some(Arc::new(Finished))) };
        command.gate = permit.weak_gate();
        permit.latch().into_iter().for_each(|latch| command.set_latch(latch));
        let command = known.native.marker(command);
        needs.inspect(|needs| _ = needs.command.set(Arc::downgrade(&command)));
        permit.submitted(Some(command as Arc<dyn Marker>));
    }
}

/// Keeps the next command from overtaking [one that only failed commands follow](Queue::unfinished_before_failure),
/// by a marker that waits for that one.
unsafe fn restore_order(known: &Known) {
    let Some(unfinished) = known.native.unfinished_before_failure() else { return };
    let Queue { events, handle: queue, .. } = *known.native;
    let (list, mut event) = (&raw const unfinished.event().handle, 0);
    // SAFETY: the caller vouches for the queue, and we have a reference to the event.
    unsafe {
        let admitted = Admitted::new(known, |command| known.queue.admit_now(command), UNGATED, 1, list);
        if events.driver.clEnqueueMarkerWithWaitList(queue, 1, list, &mut event) == Status::SUCCESS {
            let marker = Enqueued::new(events, Event::new(events.driver, event));
            admitted.submitted(Some(marker));
        }
    }
}

/// Makes the call with what `admit` allows: behind its gate, and with an event to track it by.
///
/// # Safety
/// `known` and `events` must be those of a call that this thread is making, and `real` must make that call.
pub unsafe fn issue<'a>(
    known: &Known,
    admit: impl FnOnce(Command) -> Permit<'a>,
    Work { kind, is_blocking, arrays }: Work,
    events: Events,
    real: Enqueue,
) -> Status {
    // SAFETY: the caller's promise.
    let admit = || unsafe {
        restore_order(known);
        let admitted = Admitted::new(known, admit, kind, events.0, events.1);
        arrays.filter(|_| admitted.permit.wants_marker()).inspect(|arrays| arrays.copy());
        Some(admitted)
    };
    let Some(admitted) = Contained::new(admit) else { return real(events) };
    if !admitted.permit.wants_marker() {
        let status = real(events);
        admitted.finish(|admitted| _ = (status == Status::SUCCESS).then(|| admitted.permit.submitted(None)));
        return status;
    }

    let ((mut count, mut list, mut place), is_gated) = (events, !admitted.gated.is_empty());
    if is_gated {
        (count, list) = (admitted.gated.len() as u32, admitted.gated.as_ptr());
    }
    // A blocking command needs no marker, but if it fails its event must outlive its gate.
    let (needs_event, mut own_event) = (!is_blocking || is_gated, 0);
    if place.is_null() && needs_event {
        place = &raw mut own_event;
    }
    let status = real((count, list, place));

    admitted.finish(|admitted| {
        let Registry { driver, ref events, .. } = *known.registry;
        let own_event = (own_event != 0).then_some(own_event);
        if status != Status::SUCCESS {
            // Some drivers give an event even so, when a blocking command has failed.
            let has_failed = is_blocking && status == Status(CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST);
            let event = own_event.filter(|_| has_failed).map(|event| Event::new(driver, event));
            return drop((admitted, event));
        }
        let event = match own_event {
            Some(event) => Some(Event::new(driver, event)),
            // SAFETY: the driver has just written an event there, to which the program has no access yet.
            None => needs_event.then(|| unsafe { Event::retain(driver, *place) }).flatten(),
        };
        let track = if is_blocking { Enqueued::ended } else { Enqueued::new };
        let mut command = event.map(|event| track(events, event));
        command.iter_mut().for_each(|command| command.copies = arrays.and_then(Arrays::take_copies));
        admitted.submitted(command);
        if is_blocking {
            known.queue.poll_device();
            events.failures.release_kept();
        }
    });
    status
}

/// The same for the barriers of OpenCL 1.1, which take no gate and have no event.
///
/// # Safety
/// As for [`issue`].
pub unsafe fn issue_barrier(
    known: &Known,
    count: u32,
    list: *const Handle,
    real: &dyn Fn() -> Status,
) -> Status {
    let kind = Kind::Ordering { follows_all: count == 0, precedes_all: true };
    // SAFETY: the caller's promise.
    let admitted = Contained::new(|| unsafe {
        restore_order(known);
        Some(Admitted::new(known, |command| known.queue.admit(command), kind, count, list))
    });
    let status = real();
    let Some(admitted) = admitted.filter(|_| status == Status::SUCCESS) else { return status };
    admitted.finish(|admitted| match admitted.permit.wants_marker().then(|| known.native.enqueue_marker()) {
        Some(Ok(marker)) => admitted.submitted(Some(marker)),
        _ => admitted.permit.submitted(None),
    });
    status
}
