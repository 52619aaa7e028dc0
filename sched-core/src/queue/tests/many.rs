//! Many queues on one device, and what is left of them afterwards.

use std::sync::Arc;

use tempfile::TempDir;

use super::{Command, Flag, Rig, after, defaults, wait_until};
use crate::Scheduler;
use crate::backend::{Gate, Gating};
use crate::model::{DeviceId, QueueHint};
use crate::os::clock;
use crate::queue::QueueSet;
use crate::settings::Settings;
use crate::table::{Domain, Table};

#[test]
fn only_queues_that_have_changed_are_looked_at_and_none_of_their_commands_is_lost() {
    let (rig, mut set) = (Rig::new(Gating::OneShot, None), QueueSet::default());
    let link = rig.queue.link();
    let queues: Vec<_> = (0..200).map(|_| set.add(link, rig.fake.clone(), None)).collect();
    let active = |set: &QueueSet| set.active().map(|queue| queue.position.index).collect::<Vec<_>>();
    let event = Arc::<Flag>::default();
    rig.launch('1', queues[70].admit(Command::default()));
    rig.launch('2', queues[199].admit(Command::default()));
    assert!(!set.forget_quiet(true));
    assert_eq!(active(&set), [70, 199]);

    crate::os::sync::lock(&rig.fake.markers)[0].open();
    queues[70].advance();
    rig.launch('3', queues[3].admit(after(&event)));
    queues[3].advance();
    set.forget_quiet(true);
    assert_eq!(active(&set), [3, 199], "an event that cannot wake its command is polled");
    set.count_commands();
    assert_eq!(link.commands.load(std::sync::atomic::Ordering::SeqCst), 3);
}

#[test]
fn a_queue_whose_commands_are_all_parked_is_set_aside_until_one_is_woken() {
    let (rig, mut set) = (Rig::new(Gating::OneShot, None), QueueSet::default());
    let (queue, event) =
        (set.add(rig.queue.link(), rig.fake.clone(), None), Arc::<crate::queue::latch::Latch>::default());
    rig.launch('1', queue.admit(Command { after: vec![event.clone()], ..Command::default() }));
    queue.advance();
    assert!(set.forget_quiet(true) && set.active().next().is_none());
    set.recall_parked();
    assert_eq!(set.active().count(), 1);
    assert!(set.forget_quiet(true));
    event.open();
    assert!(!set.forget_quiet(true) && set.active().all(|queue| queue.advance().has_work));
    assert_eq!(set.active().count(), 1);
}

#[test]
fn a_hinted_queue_leaves_no_unit_behind() {
    let directory = TempDir::new().unwrap();
    let scheduler = Scheduler::new(Settings { domain: Some(directory.path().into()), ..defaults() });
    let device = scheduler.device(DeviceId(1), "a fake", || None).unwrap();
    let table = Table::attach(&Domain::new(Some(directory.path()))).unwrap();
    let units = || table.entries(clock::now()).count();
    for _ in 0..2 {
        let rigs: Vec<_> = (0..100).map(|_| Rig::on(device, Gating::Switched, None)).collect();
        (1..).zip(&rigs).for_each(|(priority, rig)| rig.queue.hint(QueueHint::Priority(priority)).unwrap());
        assert_eq!(units(), 101);
        let counts = || table.entries(clock::now()).map(|(_, entry)| entry.account.commands).sum::<u64>();
        assert_eq!(counts(), 0, "a unit that is used again begins with no commands");
        assert_eq!(rigs[1].queue.link().bursts.waited_at(), None, "nor does it know of earlier waits");
        rigs[1].queue.link().bursts.note_wait();
        rigs[0].submit('1', Command::default());
        wait_until("the command is counted", || counts() == 1);
        rigs[..50].iter().for_each(|rig| rig.queue.close());
        assert_eq!(units(), 51);
        drop(rigs);
        wait_until("the dropped queues' units are gone too", || {
            device.wake_watcher();
            units() == 1
        });
    }
    assert_eq!(table.slots().len(), 101, "the slots are used again");
    scheduler.stand_down(format_args!("the test is over"));
}
