//! A leader at level 3 launches without a decision. A hold must find that work all the same.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use tempfile::TempDir;

use super::{Command, Flag, Rig, defaults, linger};
use crate::Scheduler;
use crate::backend::{Error, Gating, Interrupter, Marker};
use crate::model::{DeviceId, NEVER_RUNS, Slice, Standing};
use crate::settings::Settings;

/// Set while the contexts are stopped.
impl Interrupter for Arc<Flag> {
    fn contexts(&self) -> usize {
        1
    }

    fn set_slice(&self, _: Slice) -> Result<(), Error> {
        Ok(())
    }

    fn set_stopped(&self, stopped: bool) -> Result<(), Error> {
        self.0.store(stopped, SeqCst);
        Ok(())
    }

    fn switches(&self) -> Result<u32, Error> {
        Ok(0)
    }
}

#[test]
fn a_hold_stops_a_kernel_that_the_watcher_has_not_seen_yet() {
    let (directory, stopped) = (TempDir::new().unwrap(), Arc::<Flag>::default());
    let scheduler = Scheduler::new(Settings { domain: Some(directory.path().into()), ..defaults() });
    let unit = scheduler.device(DeviceId(1), "a fake", || Some(Box::new(stopped.clone()))).unwrap();
    let rig = Rig::on(unit, Gating::Switched, None);
    linger();

    rig.change(|mode| mode.standing = Standing::Preempting);
    let permit = rig.queue.admit(Command::default());
    scheduler
        .steer_process(&crate::model::Request { priority: Some(NEVER_RUNS), ..Default::default() })
        .unwrap();
    assert!(stopped.is_done());
    drop(permit);
    scheduler.stand_down(format_args!("the test is over"));
}
