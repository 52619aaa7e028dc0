//! Doing what the command has asked of this process.

use std::sync::Arc;

use super::own_units::OwnUnits;
use super::steering::{Scope, Steering};
use crate::model::{QueueRequest, Request};
use crate::os::sync::lock;
use crate::queue::XQueue;
use crate::table::{Asked, Table};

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
    let has_new_settings = obey(mail.settings, Scope::Process, steering, devices);

    let queues = || devices.iter().flat_map(live_queues);
    if mail.is_for_queues() {
        let requests = queues().map(|queue| (mail.for_queue(queue.id()), queue));
        requests
            .filter(|(request, _)| *request != QueueRequest::default())
            .for_each(|(request, queue)| queue.obey(request));
    }
    for units in devices.iter().filter(|_| mail.list_queues) {
        let all = lock(&units.device.queues);
        for (own, details) in units.list.iter().filter_map(|own| Some((own, table.details(own.slot)?))) {
            let its = all.all().filter(|queue| queue.link().id == own.id());
            details.lists.write_busiest(its.map(|queue| queue.state()).collect());
        }
    }
    if let Some(cursor) = mail.page_after {
        details.lists.write_page(cursor, queues().map(|queue| queue.listed()).collect());
    }
    mail.is_for_queues() || has_new_settings
}

/// Takes settings for all of the process's queues, those with hints of their own too. Says whether there were any.
pub(super) fn obey(asked: Asked, scope: Scope, steering: &mut Steering, devices: &[OwnUnits]) -> bool {
    let request = steering.obey(asked, scope);
    let is_news = request != Request::default();
    if is_news {
        devices.iter().flat_map(live_queues).for_each(|queue| queue.follow_process(&request));
    }
    is_news
}

pub(super) fn live_queues(units: &OwnUnits) -> Vec<Arc<XQueue>> {
    lock(&units.device.queues).live().cloned().collect()
}
