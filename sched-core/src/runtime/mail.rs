//! Doing what the command has asked of this process.

use std::sync::Arc;

use super::own_units::OwnUnits;
use super::steering::Steering;
use crate::model::QueueRequest;
use crate::os::sync::lock;
use crate::queue::XQueue;
use crate::table::Table;

/// Says whether queues may belong in other units now.
pub(super) fn read(table: &Table, steering: &mut Steering, devices: &[OwnUnits]) -> bool {
    let Some((first, details)) =
        devices.first().and_then(|it| Some((&it.list[0], table.details(it.list[0].slot)?)))
    else {
        return false;
    };
    let Some(sent) = details.mailbox.sent_to(first.id()) else {
        // A new slot counts from zero again.
        (steering.read, steering.answered) = (0, 0);
        return false;
    };
    if std::mem::replace(&mut steering.read, sent) == sent {
        return false;
    }
    let mail = details.mailbox.take();
    let (request, hints) = (mail.request, &mut steering.hints);
    hints.priority = request.priority.unwrap_or(hints.priority);
    hints.share = request.share.unwrap_or(hints.share);
    hints.cap = request.cap.unwrap_or(hints.cap);
    hints.deadline = request.deadline.unwrap_or(hints.deadline);
    hints.paused = request.paused.unwrap_or(hints.paused);
    steering.queue_share = steering.queue_share.filter(|_| request.share.is_none());

    let queues = || devices.iter().flat_map(live_queues);
    if mail.is_for_queues() {
        let requests = queues().map(|queue| (mail.for_queue(queue.id()), queue));
        requests
            .filter(|(request, _)| *request != QueueRequest::default())
            .for_each(|(request, queue)| queue.obey(request));
    }
    for units in devices.iter().filter(|_| request.list_queues) {
        let all = lock(&units.device.queues);
        for (own, details) in units.list.iter().filter_map(|own| Some((own, table.details(own.slot)?))) {
            let its = all.all().filter(|queue| queue.link().id == own.id());
            details.lists.write_busiest(its.map(|queue| queue.state()).collect());
        }
    }
    if let Some(cursor) = request.page_after {
        details.lists.write_page(cursor, queues().map(|queue| queue.listed()).collect());
    }
    mail.is_for_queues() || request.priority.is_some()
}

pub(super) fn live_queues(units: &OwnUnits) -> Vec<Arc<XQueue>> {
    lock(&units.device.queues).live().cloned().collect()
}
