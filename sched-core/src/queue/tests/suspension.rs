//! What the waits for a managed queue take to be running.

use super::*;
use crate::model::{Hold, QueueHint};
use crate::os::clock;
use crate::table::{Domain, Table};

/// Command 1 is in the driver, on another thread, from before a hold until `check` returns. Command 2 comes in the hold.
fn with_overtaken_call(gating: Gating, check: impl FnOnce(&Rig)) {
    let rig = Rig::new(gating, None);
    rig.queue.manage(None);
    let ((began, has_begun), (end, ends)) = (mpsc::channel(), mpsc::channel::<()>());
    thread::scope(|scope| {
        let rig = &rig;
        scope.spawn(move || {
            let permit = rig.queue.admit(Command::default());
            began.send(()).unwrap();
            let _ = ends.recv();
            rig.launch('1', permit);
        });
        has_begun.recv().unwrap();
        rig.hold(true);
        rig.submit('2', Kind::Compute);
        check(rig);
        drop(end);
    });
    assert!(!rig.queue.may_run(), "command 1 came after the closed gate");
}

#[test]
fn what_lies_before_a_switched_gate_runs_until_the_marker_there_is_done() {
    with_overtaken_call(Gating::Switched, |rig| {
        assert_eq!(rig.stream(), "GMMGM2M");
        rig.finish(0);
        assert!(rig.queue.may_run());
        rig.finish(1);
        assert!(!rig.queue.may_run());
    });
}

#[test]
fn what_lies_before_a_one_shot_gate_runs_until_the_marker_there_is_done() {
    with_overtaken_call(Gating::OneShot, |rig| {
        assert_eq!(rig.stream(), "M2M");
        assert!(rig.queue.may_run());
        rig.finish(0);
        assert!(!rig.queue.may_run());
    });
}

/// A managed queue with one command that no marker follows, and batches that have room for more.
fn with_open_batch() -> Rig {
    let rig = Rig::new(Gating::Switched, None);
    rig.queue.manage(None);
    rig.queue.with_ledger(|ledger| (0..30).for_each(|_| ledger.pace.observe(1, 0)));
    rig.submit('1', Kind::Compute);
    assert_eq!(rig.stream(), "GM1");
    rig
}

#[test]
fn what_follows_a_wait_in_the_queue_has_a_gate_of_its_own() {
    for kind in [Kind::Compute, Kind::Transfer] {
        let rig = with_open_batch();
        rig.queue.before_wait_in_queue();
        rig.submit('2', kind);
        assert_eq!(rig.stream(), "GM1MGM2", "{kind:?}");
    }
}

#[test]
fn a_tail_that_cannot_be_asked_about_is_never_presumed_to_have_ended() {
    let rig = with_open_batch();
    rig.fake.is_blind.store(true, SeqCst);
    rig.queue.with_ledger(|ledger| ledger.tail_at = 0);
    assert!(!rig.queue.is_idle());
    assert_eq!(rig.stream(), "GM1M");
    rig.finish(1);
    assert!(rig.queue.is_idle());
}

#[test]
fn a_queue_that_is_kept_back_is_held_for_the_reason_that_its_program_gave() {
    let directory = TempDir::new().unwrap();
    let scheduler = Scheduler::new(Settings { domain: Some(directory.path().into()), ..defaults() });
    let rig = Rig::on(scheduler.device(DeviceId(1), "a fake", || None).unwrap(), Gating::Switched, None);
    let table = Table::attach(&Domain::new(Some(directory.path()))).unwrap();
    let shown = || {
        let (_, entry) = table.entries(clock::now()).find(|(_, entry)| entry.account.group != 0).unwrap();
        (entry.status.hints.priority, entry.hold(clock::now()))
    };
    rig.queue.manage(None);
    rig.queue.hint(QueueHint::Priority(NEVER_RUNS)).unwrap();
    rig.submit('1', Kind::Compute);
    wait_until("it is held for its priority", || shown() == (NEVER_RUNS, Some(Hold::Priority)));
    rig.queue.set_suspended(true).unwrap();
    assert_eq!(shown(), (0, Some(Hold::Pause)));
    scheduler.stand_down(format_args!("the test is over"));
}
