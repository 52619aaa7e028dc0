//! A unit goes idle once its work has ended, whichever thread made it busy.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};
use std::thread;

use tempfile::TempDir;

use super::{Flag, Rig, defaults, linger, wait_until};
use crate::backend::{Error, Gating, Interrupter, Marker};
use crate::model::{DeviceId, Slice};
use crate::os::sync::lock;
use crate::queue::ledger::Ledger;
use crate::queue::permit::{Permit, Tracking};
use crate::settings::Settings;
use crate::table::{Admin, Domain};
use crate::{Device, Scheduler, XQueue};

/// A control that takes for as long as the test keeps `delay` locked.
#[derive(Default)]
struct SlowControl {
    has_begun: Flag,
    delay: Mutex<()>,
}

impl Interrupter for Arc<SlowControl> {
    fn contexts(&self) -> usize {
        1
    }

    fn set_slice(&self, _: Slice) -> Result<(), Error> {
        self.has_begun.0.store(true, SeqCst);
        drop(lock(&self.delay));
        Ok(())
    }

    fn set_stopped(&self, _: bool) -> Result<(), Error> {
        Ok(())
    }

    fn switches(&self) -> Result<u32, Error> {
        Ok(0)
    }
}

/// A unit with a table and threads of its own. While it is watched, it is tracked as if it had a rival.
struct WatchedUnit {
    scheduler: &'static Scheduler,
    device: &'static Device,
    queue: Arc<XQueue>,
    admin: Admin,
    _directory: TempDir,
}

impl WatchedUnit {
    /// Its watcher has had the time to fall asleep.
    fn new(interrupter: Option<Box<dyn Interrupter>>) -> Self {
        let directory = TempDir::new().unwrap();
        let admin = Admin::create(&Domain::new(Some(directory.path()))).unwrap();
        admin.watch();
        let scheduler = Scheduler::new(Settings { domain: Some(directory.path().into()), ..defaults() });
        let device = scheduler.device(DeviceId(1), "a fake", || interrupter).unwrap();
        let queue = Rig::on(device, Gating::Switched, None).queue;
        linger();
        Self { scheduler, device, queue, admin, _directory: directory }
    }

    #[track_caller]
    fn wait_until_idle(&self) {
        wait_until("the unit is idle", || {
            self.admin.watch();
            !self.queue.link().mode.get().busy
        });
        assert!(!self.scheduler.is_off());
    }
}

impl Drop for WatchedUnit {
    fn drop(&mut self) {
        self.scheduler.stand_down(format_args!("the test is over"));
    }
}

#[test]
fn work_that_ends_during_a_decision_leaves_the_unit_idle() {
    let control = Arc::<SlowControl>::default();
    let watched = WatchedUnit::new(Some(Box::new(control.clone())));
    let queue = &*watched.queue;

    // As a leader at level 3 is admitted: on record, with no decision of its own.
    queue.with_ledger(Ledger::begin_call);
    let permit = Permit { queue, tracking: Tracking::Batched };
    thread::scope(|scope| {
        let _delay = lock(&control.delay);
        scope.spawn(|| watched.device.note_new_context());
        wait_until("a decision has seen the command", || control.has_begun.is_done());
        // The command is gone, and the watcher is woken to see that.
        drop(permit);
        linger();
    });
    watched.wait_until_idle();
}

#[test]
fn a_deferred_command_that_never_gets_to_the_driver_leaves_the_unit_idle() {
    let watched = WatchedUnit::new(None);
    watched.queue.manage(None);
    watched.queue.defer(|_| linger()).unwrap();
    watched.queue.await_deferred();
    watched.wait_until_idle();
}
