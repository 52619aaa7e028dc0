//! Queues over a fake driver. Most tests have no table and no watcher: they set the mode and look themselves.

mod leading;
mod many;
mod parking;
mod resting;
mod suspension;

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use tempfile::TempDir;

use super::{Command, Kind, Launcher, Permit, XQueue};
use crate::backend::{Error, Gate, Gating, HwQueue, Marker, Traits};
use crate::model::{DeviceId, Mode, NEVER_RUNS, Standing};
use crate::os::sync::lock;
use crate::settings::Settings;
use crate::{Device, Scheduler};

/// A gate that is open, or a marker that is done, once it is set.
#[derive(Default)]
struct Flag(AtomicBool);

impl Marker for Flag {
    fn is_done(&self) -> bool {
        self.0.load(SeqCst)
    }
}

impl Gate for Flag {
    fn handle(&self) -> usize {
        std::ptr::from_ref(self).addr()
    }

    fn open(&self) {
        assert!(!self.0.swap(true, SeqCst), "opened twice");
    }
}

struct Fake {
    traits: Traits,
    /// What the driver was given: `G` for a gate, `M` for a marker, and a digit for a command.
    stream: Mutex<String>,
    markers: Mutex<Vec<Arc<Flag>>>,
    gates: Mutex<Vec<Arc<Flag>>>,
    is_switched_off: AtomicBool,
    /// It cannot be asked whether it has drained.
    is_blind: AtomicBool,
}

fn add_flag(list: &Mutex<Vec<Arc<Flag>>>) -> Arc<Flag> {
    let flag = Arc::<Flag>::default();
    lock(list).push(flag.clone());
    flag
}

impl HwQueue for Fake {
    fn handle(&self) -> usize {
        1
    }

    fn traits(&self) -> Traits {
        self.traits
    }

    fn mark(&self) -> Result<Arc<dyn Marker>, Error> {
        lock(&self.stream).push('M');
        Ok(add_flag(&self.markers))
    }

    fn drained(&self) -> Option<bool> {
        (!self.is_blind.load(SeqCst)).then_some(false)
    }

    fn insert_gate(&self) -> Result<(), Error> {
        lock(&self.stream).push('G');
        Ok(())
    }

    fn set_gates(&self, open: bool) -> Result<(), Error> {
        self.is_switched_off.store(!open, SeqCst);
        Ok(())
    }

    fn create_gate(&self) -> Result<Arc<dyn Gate>, Error> {
        Ok(add_flag(&self.gates))
    }
}

#[derive(Clone)]
struct Rig {
    queue: Arc<XQueue>,
    fake: Arc<Fake>,
}

fn defaults() -> Settings {
    Settings::parse(|_| None).0
}

impl Rig {
    fn on(device: &'static Device, gating: Gating, lanes: Option<u32>) -> Self {
        let traits = Traits { gating, lanes, watchable: gating != Gating::OneShot };
        let (stream, markers, gates, is_switched_off, is_blind) = Default::default();
        let fake = Arc::new(Fake { traits, stream, markers, gates, is_switched_off, is_blind });
        Self { queue: device.add_queue(fake.clone()), fake }
    }

    /// A busy, contested unit. Until it has seen a command end, its batches and windows are of one command.
    fn new(gating: Gating, lanes: Option<u32>) -> Self {
        let device = Scheduler::new(defaults()).unscheduled_device();
        let rig = Self::on(device, gating, lanes);
        rig.change(|mode| {
            *mode = Mode { standing: Standing::Contested, busy: true, ..Mode::alone(device.level()) }
        });
        rig
    }

    fn change(&self, change: impl FnOnce(&mut Mode)) {
        let mut mode = self.queue.link().mode.get();
        change(&mut mode);
        self.queue.link().mode.set(mode);
    }

    fn hold(&self, held: bool) {
        self.change(|mode| (mode.held, mode.epoch) = (held, mode.epoch + 1));
    }

    fn launch(&self, name: char, permit: Permit) {
        lock(&self.fake.stream).push(name);
        permit.submitted(None);
    }

    /// Returns the command's one-shot gate.
    fn submit(&self, name: char, command: impl Into<Command>) -> Option<usize> {
        let permit = self.queue.admit(command.into());
        let gate = permit.gate();
        self.launch(name, permit);
        gate
    }

    fn defer(&self, name: char, first: impl FnOnce() + Send + 'static) {
        let rig = self.clone();
        let launch = move |launcher: Launcher| {
            let permit = launcher.admit(Command::default());
            first();
            rig.launch(name, permit);
        };
        self.queue.manage(None);
        self.queue.defer(launch).unwrap();
    }

    fn is_closed(&self, gate: Option<usize>) -> bool {
        lock(&self.fake.gates).iter().any(|known| Some(known.handle()) == gate && !known.is_done())
    }

    fn finish(&self, marker: usize) {
        lock(&self.fake.markers)[marker].open();
        self.queue.advance();
    }

    fn stream(&self) -> String {
        lock(&self.fake.stream).clone()
    }
}

/// A unit with a table and threads of its own, which is held whenever it is busy.
struct HeldUnit(
    &'static Scheduler,
    &'static Device,
    #[expect(dead_code, reason = "kept for its drop")] TempDir,
);

impl HeldUnit {
    fn new() -> Self {
        let directory = TempDir::new().unwrap();
        let settings =
            Settings { priority: Some(NEVER_RUNS), domain: Some(directory.path().into()), ..defaults() };
        let scheduler = Scheduler::new(settings);
        Self(scheduler, scheduler.device(DeviceId(1), "a fake", || None).unwrap(), directory)
    }
}

impl Drop for HeldUnit {
    fn drop(&mut self) {
        self.0.stand_down(format_args!("the test is over"));
    }
}

#[track_caller]
fn wait_until(what: &str, holds: impl Fn() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < Duration::from_secs(20), "timed out waiting until {what}");
        thread::sleep(Duration::from_millis(1));
    }
}

/// Gives a thread that should be waiting the time to show that it is not.
fn linger() {
    thread::sleep(Duration::from_millis(20));
}

fn after(event: &Arc<Flag>) -> Command {
    Command { after: vec![event.clone()], ..Command::default() }
}

#[test]
fn with_no_rival_commands_are_only_counted_and_a_rival_finds_them() {
    let rig = Rig::new(Gating::Switched, None);
    rig.change(|mode| mode.standing = Standing::Alone);
    "123".chars().for_each(|name| _ = rig.submit(name, Kind::Compute));
    assert_eq!((rig.stream().as_str(), rig.queue.commands()), ("123", 3));
    rig.change(|mode| mode.standing = Standing::Contested);
    assert!(rig.queue.advance().has_work);
}

#[test]
fn deferred_commands_run_in_order_and_before_a_later_inline_one() {
    let (rig, (release, released)) = (Rig::new(Gating::Switched, None), mpsc::channel());
    rig.defer('1', move || released.recv().unwrap());
    "2345678".chars().for_each(|name| rig.defer(name, || ()));
    thread::scope(|scope| {
        scope.spawn(|| rig.submit('9', Kind::Compute));
        linger();
        release.send(()).unwrap();
    });
    assert_eq!((rig.stream().replace(['G', 'M'], "").as_str(), rig.queue.commands()), ("123456789", 9));
}

#[test]
fn at_level_1_a_command_waits_for_the_release_and_for_room_in_the_window() {
    let rig = Rig::new(Gating::None, None);
    rig.hold(true);
    "123".chars().for_each(|name| rig.defer(name, || ()));
    wait_until("the first is work", || rig.queue.has_work());
    linger();
    assert_eq!(rig.stream(), "");
    let released_at = Instant::now();
    rig.hold(false);
    wait_until("two batches are in flight", || rig.stream().starts_with("1M2M"));
    linger();
    // A window that stalls for a second widens.
    assert!(rig.stream() == "1M2M" || released_at.elapsed() >= Duration::from_secs(1));
    rig.finish(0);
    rig.queue.await_deferred();
    assert_eq!(rig.stream(), "1M2M3M");
}

#[test]
fn at_level_2_each_batch_has_a_gate_and_markers_and_copies_take_no_gate() {
    let rig = Rig::new(Gating::Switched, None);
    rig.hold(true);
    for (name, kind) in [('1', Kind::Compute), ('2', Kind::Transfer), ('3', Kind::Compute)] {
        rig.submit(name, kind);
    }
    assert_eq!(rig.stream(), "GM1M2MGM3M");
    (0..3).for_each(|marker| rig.finish(marker));
    assert!(rig.queue.has_work() && !rig.queue.is_running(true), "it is behind its gate");
    rig.finish(3);
    assert!(rig.queue.is_running(true), "it has passed its gate");
    rig.finish(4);
    assert!(rig.queue.is_empty());
}

#[test]
fn a_gate_is_not_trusted_after_a_hold_has_begun_or_beside_another_call() {
    let rig = Rig::new(Gating::Switched, None);
    let refuse = || drop(rig.queue.admit(Command::default()));
    refuse();
    refuse();
    assert_eq!(rig.stream(), "GM");
    rig.hold(true);
    let _under_way = rig.queue.admit(Command::default());
    assert_eq!(rig.stream(), "GMGM");
    refuse();
    assert_eq!(rig.stream(), "GMGMMGM", "a marker covers the other call, if that came first");
}

#[test]
fn one_shot_gates_open_in_order_as_the_window_moves_and_not_during_a_hold() {
    let rig = Rig::new(Gating::OneShot, None);
    let gates = ['1', '2', '3', '4'].map(|name| rig.submit(name, Kind::Compute));
    let closed = || gates.map(|gate| rig.is_closed(gate));
    assert_eq!((gates[0], closed()), (None, [false, true, true, true]));
    rig.hold(true);
    rig.finish(0);
    assert_eq!(closed(), [false, true, true, true]);
    rig.hold(false);
    rig.queue.advance();
    assert!(matches!(closed(), [false, false, _, true]), "{:?}", closed());
    (1..4).for_each(|marker| rig.finish(marker));
    assert!(closed() == [false; 4] && rig.queue.is_empty());
}

#[test]
fn a_refused_command_leaves_nothing_behind() {
    for (gating, command) in [
        (Gating::Switched, Command::default()),
        (Gating::OneShot, Command::default()),
        (Gating::OneShot, after(&Arc::default())),
    ] {
        let rig = Rig::new(gating, None);
        rig.hold(true);
        let permit = rig.queue.admit(command);
        let (gate, latch) = (permit.gate(), permit.latch());
        assert!(!rig.queue.is_empty() && rig.is_closed(gate) == (gating == Gating::OneShot), "{gating:?}");
        drop(permit);
        assert!(rig.queue.is_empty() && rig.queue.commands() == 0, "{gating:?}");
        assert!(!rig.is_closed(gate) && latch.is_none_or(|latch| latch.is_done()), "{gating:?}");
    }
}

#[test]
fn calls_that_overlap_do_not_wait_for_each_other() {
    let rig = Rig::new(Gating::OneShot, None);
    rig.hold(true);
    let [first, second] = [(); 2].map(|()| rig.queue.admit(Command::default()));
    let gates = [first.gate(), second.gate()];
    rig.launch('2', second);
    rig.launch('1', first);
    let later = rig.submit('3', Kind::Compute);
    assert_eq!(gates.map(|gate| rig.is_closed(gate)), [true; 2]);
    rig.hold(false);
    rig.queue.advance();
    assert_eq!([gates[0], gates[1], later].map(|gate| rig.is_closed(gate)), [false, false, true]);
}

#[test]
fn parked_commands_are_not_work_until_their_event_is_set() {
    let (rig, event) = (Rig::new(Gating::OneShot, None), Arc::default());
    let gates = [rig.submit('1', after(&event)), rig.submit('2', Kind::Compute)];
    let workload = rig.queue.advance();
    assert!(workload.has_parked && !workload.has_work && !rig.queue.has_work());
    assert_eq!(gates.map(|gate| rig.is_closed(gate)), [true, true]);
    event.open();
    let workload = rig.queue.advance();
    assert!(workload.has_work && !workload.has_parked);
    assert_eq!(gates.map(|gate| rig.is_closed(gate)), [false, true]);
}

#[test]
fn out_of_order_only_what_follows_a_parked_command_is_parked() {
    let (rig, event) = (Rig::new(Gating::OneShot, Some(4)), Arc::default());
    let barrier = Kind::Ordering { follows_all: true, precedes_all: true };
    let commands = [after(&event), Command::default(), barrier.into(), Command::default()];
    let latches = commands.map(|command| {
        let permit = rig.queue.admit(command);
        let latch = permit.latch();
        permit.submitted(None);
        latch
    });
    let parked = || latches.each_ref().map(|latch| latch.as_ref().is_some_and(|latch| !latch.is_done()));
    rig.finish(1);
    assert_eq!((parked(), rig.queue.has_work()), ([true, false, true, true], false));
    event.open();
    rig.queue.advance();
    assert_eq!((parked(), rig.queue.has_work()), ([false; 4], true));
}

#[test]
fn a_blocking_call_that_is_parked_wakes_the_watcher() {
    let (rig, event) = (Rig::new(Gating::OneShot, None), Arc::<Flag>::default());
    let watcher = &rig.queue.link().watcher;
    assert!(!watcher.take());
    let _under_way = rig.queue.admit(after(&event));
    assert!(watcher.take());
}

/// Holds a queue of each kind, and checks that what `fail` brings about ends scheduling and every hold.
fn stands_down_after(fail: impl FnOnce(&'static Scheduler, &Rig)) {
    let unit = HeldUnit::new();
    let [switched, one_shot] =
        [Gating::Switched, Gating::OneShot].map(|gating| Rig::on(unit.1, gating, None));
    switched.submit('1', Kind::Compute);
    let gate = one_shot.submit('1', Kind::Compute);
    assert!(switched.fake.is_switched_off.load(SeqCst) && one_shot.is_closed(gate));
    fail(unit.0, &Rig::on(unit.1, Gating::OneShot, None));
    wait_until("the switch opens", || !switched.fake.is_switched_off.load(SeqCst));
    wait_until("the one-shot gate opens", || !one_shot.is_closed(gate));
    assert!(unit.0.is_off());
}

#[test]
fn a_panic_in_a_deferred_command_stands_the_process_down_and_later_ones_run() {
    stands_down_after(|scheduler, _| {
        let rig = Rig::on(scheduler.unscheduled_device(), Gating::Switched, None);
        rig.defer('1', || panic!("on purpose"));
        rig.defer('2', || ());
        rig.queue.await_deferred();
        assert_eq!(rig.stream(), "2M");
    });
}

#[test]
fn a_panic_in_the_watcher_stands_the_process_down() {
    struct Faulty;
    impl Marker for Faulty {
        fn is_done(&self) -> bool {
            panic!("on purpose")
        }
    }
    stands_down_after(|_, rig| {
        _ = rig.submit('1', Command { after: vec![Arc::new(Faulty)], ..Command::default() })
    });
}
