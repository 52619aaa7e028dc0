//! Many parked commands. The tests count how often markers are asked, which must grow no faster than the commands.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::task::Waker;

use super::{Flag, Rig};
use crate::backend::{Gate, Gating, Marker};
use crate::os::clock::{Nanos, SECOND};
use crate::queue::latch::Latch;
use crate::queue::parked::{Applied, LONGEST_SWEEP, Parked, SWEEP_PERIOD};
use crate::queue::{Command, Dependency, Kind};

const MANY: usize = 2000;
const BARRIER: Kind = Kind::Ordering { follows_all: true, precedes_all: true };
const MARKER: Kind = Kind::Ordering { follows_all: true, precedes_all: false };

/// An event of the program's, which counts the questions that it is asked.
struct Event {
    latch: Latch,
    can_wake: bool,
    questions: Arc<AtomicUsize>,
}

impl Marker for Event {
    fn is_done(&self) -> bool {
        self.questions.fetch_add(1, SeqCst);
        self.latch.is_done()
    }

    fn wake_when_done(&self, waker: &Waker) -> bool {
        self.can_wake && self.latch.wake_when_done(waker)
    }
}

/// The parked commands of one queue. Its clock stands still unless a test moves it, so there is no sweep.
struct Scene {
    parked: Parked<u64>,
    last_id: u64,
    now: Nanos,
    questions: Arc<AtomicUsize>,
    checks: usize,
}

impl Scene {
    fn new(in_order: bool) -> Self {
        Self { parked: Parked::new(in_order, None), last_id: 0, now: 0, questions: Arc::default(), checks: 0 }
    }

    fn event(&self, can_wake: bool) -> Arc<Event> {
        Arc::new(Event { latch: Latch::default(), can_wake, questions: self.questions.clone() })
    }

    fn events(&self) -> Vec<Arc<Event>> {
        (0..MANY).map(|_| self.event(true)).collect()
    }

    /// Parks a command, looks as the watcher then would, and returns the command's latch.
    fn park(&mut self, kind: Kind, markers: Vec<Arc<dyn Marker>>) -> Arc<dyn Marker> {
        self.last_id += 1;
        let latch = self.parked.insert(self.last_id, self.last_id, kind, markers);
        self.parked.note_submitted(self.last_id);
        assert_eq!(self.look(), []);
        latch
    }

    /// Returns the ids of the commands that are unparked, in their order.
    fn look(&mut self) -> Vec<u64> {
        let (mut unparked, mut is_more_due) = (Vec::new(), true);
        while std::mem::take(&mut is_more_due) {
            for wait in self.parked.due(self.now) {
                self.checks += 1;
                match self.parked.apply(&wait, wait.check()) {
                    Applied::Nothing => continue,
                    Applied::Polled => {}
                    Applied::Unparked(id) => unparked.push(id),
                }
                is_more_due = true;
            }
        }
        unparked
    }

    fn set(&mut self, event: &Event) -> Vec<u64> {
        event.latch.open();
        self.look()
    }

    #[track_caller]
    fn assert_linear(&self, waits: usize) {
        let questions = self.questions.load(SeqCst);
        assert!(self.parked.is_empty());
        assert!(self.checks.max(questions) <= 4 * waits, "{} checks, {questions} questions", self.checks);
    }
}

fn orders() -> [Vec<usize>; 3] {
    let mut shuffled = Vec::from_iter(0..MANY);
    fastrand::Rng::with_seed(1).shuffle(&mut shuffled);
    [(0..MANY).collect(), (0..MANY).rev().collect(), shuffled]
}

#[test]
fn out_of_order_each_event_unparks_its_own_command_and_no_other_is_checked() {
    for order in orders() {
        let mut scene = Scene::new(false);
        let events = scene.events();
        events.iter().for_each(|event| _ = scene.park(Kind::Compute, vec![event.clone()]));
        for index in order {
            assert_eq!(scene.set(&events[index]), [index as u64 + 1]);
        }
        scene.assert_linear(MANY);
    }
}

#[test]
fn commands_that_follow_each_other_leave_in_order_whichever_way_their_events_are_set() {
    // The last two are Level Zero's: its events cannot wake, and it chains commands that end out of order.
    for (in_order, kind, is_chained, can_wake) in [
        (true, Kind::Compute, false, true),
        (false, BARRIER, false, true),
        (false, MARKER, false, true),
        (false, Kind::Compute, true, true),
        (true, Kind::Compute, false, false),
        (false, Kind::Compute, true, false),
    ] {
        for order in orders() {
            let (mut scene, mut previous) = (Scene::new(in_order), None);
            let events: Vec<_> = (0..MANY).map(|_| scene.event(can_wake)).collect();
            for event in &events {
                let markers = [event.clone() as _].into_iter().chain(previous.filter(|_| is_chained));
                previous = Some(scene.park(kind, markers.collect()));
            }
            let (mut left, mut first_unset) = (Vec::new(), 0);
            for index in order {
                left.extend(scene.set(&events[index]));
                first_unset += events[first_unset..].iter().take_while(|event| event.latch.is_done()).count();
                assert_eq!(left.len(), first_unset);
            }
            assert_eq!(left, Vec::from_iter(1..=MANY as u64));
            scene.assert_linear(2 * MANY);
        }
    }
}

#[test]
fn one_event_unparks_many_commands_and_many_events_one() {
    for order in orders() {
        let mut scene = Scene::new(false);
        let (first, events) = (scene.event(true), scene.events());
        let mut markers: Vec<_> = (0..MANY).map(|_| scene.park(Kind::Compute, vec![first.clone()])).collect();
        markers.extend(events.iter().map(|event| event.clone() as _));
        scene.park(Kind::Compute, markers);
        assert_eq!(scene.set(&first), Vec::from_iter(1..=MANY as u64));
        let left: Vec<_> = order.iter().map(|index| scene.set(&events[*index]).len()).collect();
        assert_eq!(left.iter().position(|count| *count > 0), Some(MANY - 1));
        scene.assert_linear(2 * MANY);
    }
}

/// A parked command's id, kind and markers, and whether it has been submitted.
type Modelled = (u64, Kind, Vec<Arc<dyn Marker>>, bool);

/// Compares with the rule itself, applied to all commands after every step.
#[test]
fn any_graph_of_commands_is_unparked_exactly_when_it_waits_for_nothing() {
    let waiting_barrier = Kind::Ordering { follows_all: false, precedes_all: true };
    for seed in 0..200 {
        let (mut random, in_order) = (fastrand::Rng::with_seed(seed), seed % 4 == 0);
        let mut scene = Scene::new(in_order);
        let events: Vec<_> = (0..20).map(|_| scene.event(random.bool())).collect();
        let mut markers: Vec<Arc<dyn Marker>> = events.iter().map(|event| event.clone() as _).collect();
        let mut model: Vec<Modelled> = Vec::new();
        for id in 1..200 {
            let under_way = model.iter().position(|(.., is_submitted)| !is_submitted);
            match (random.u8(..10), under_way) {
                (0, _) => events[random.usize(..events.len())].latch.open(),
                (1, Some(index)) => assert!(scene.parked.remove(model.remove(index).0).is_some()),
                (2..6, Some(index)) => {
                    scene.parked.note_submitted(model[index].0);
                    model[index].3 = true;
                }
                _ => {
                    let kind = [BARRIER, MARKER, waiting_barrier].get(random.usize(..12)).copied();
                    let after: Vec<_> =
                        (0..random.u8(..3)).map(|_| markers[random.usize(..markers.len())].clone()).collect();
                    markers.push(scene.parked.insert(id, id, kind.unwrap_or_default(), after.clone()));
                    model.push((id, kind.unwrap_or_default(), after, false));
                }
            }
            let can_leave = |model: &[Modelled], index: usize| {
                let (_, kind, after, _) = &model[index];
                let is_behind = model[..index].iter().any(|(_, earlier, _, is_submitted)| {
                    *is_submitted && (in_order || kind.follows_all() || earlier.precedes_all())
                });
                !is_behind && after.iter().all(|marker| marker.is_done())
            };
            for left in scene.look() {
                let index = model.iter().position(|(id, ..)| *id == left).unwrap();
                assert!(can_leave(&model, index), "seed {seed}: {left} has left too soon");
                model.remove(index);
            }
            assert!(!(0..model.len()).any(|index| can_leave(&model, index)), "seed {seed}: one has stayed");
        }
    }
}

#[test]
fn the_sweep_finds_events_that_wake_nobody_at_a_fixed_rate() {
    /// It promises to wake, and never does.
    struct Unseen(Flag);
    impl Marker for Unseen {
        fn is_done(&self) -> bool {
            self.0.is_done()
        }

        fn wake_when_done(&self, _: &Waker) -> bool {
            true
        }
    }
    let (mut scene, event) = (Scene::new(false), Arc::new(Unseen(Flag::default())));
    (0..MANY).for_each(|_| _ = scene.park(Kind::Compute, vec![event.clone()]));
    let mut after = |time| {
        scene.now += time;
        scene.look()
    };
    assert_eq!(after(10 * SWEEP_PERIOD), []);
    event.0.0.store(true, SeqCst);
    assert_eq!(after(SWEEP_PERIOD / 2), []);
    assert_eq!(after(2 * SWEEP_PERIOD), [11, 12]);
    assert_eq!(after(SECOND).len(), LONGEST_SWEEP);
    assert_eq!(after(SECOND).len(), MANY - LONGEST_SWEEP - 2);
}

#[test]
fn a_command_with_many_dependencies_asks_about_one_at_a_time() {
    let (rig, scene) = (Rig::new(Gating::OneShot, Some(4)), Scene::new(false));
    let (events, link) = (scene.events(), rig.queue.link());
    let dependencies = events.iter().map(|event| Dependency { link, marker: event.clone() }).collect();
    rig.submit('1', Command { dependencies, ..Command::default() });
    for event in &events {
        assert!(!rig.queue.has_work());
        event.latch.open();
        rig.change(|mode| mode.busy = true);
        rig.queue.advance();
    }
    assert!(rig.queue.has_work());
    scene.assert_linear(MANY);
}

#[test]
fn a_command_behind_a_parked_one_never_counts_as_work_before_that_has_left() {
    let (rig, event) = (Rig::new(Gating::OneShot, None), Arc::<Flag>::default());
    rig.submit('1', Command { after: vec![event.clone()], ..Command::default() });
    let under_way = rig.queue.admit(Command::default());
    let (gate, latch) = (under_way.gate(), under_way.latch().unwrap());
    assert!(!rig.queue.advance().has_work && rig.is_closed(gate) && !latch.is_done());
    event.open();
    assert!(rig.queue.advance().has_work && latch.is_done());
    rig.finish(0);
    assert!(!rig.is_closed(gate), "its call may be a blocking one");
}
