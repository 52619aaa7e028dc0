//! A running `cuda-client`, and what the table and the simulated GPU say of it.

use std::fmt::Debug;
use std::thread;
use std::time::{Duration, Instant};

use sched_core::Observed;
use sched_core::model::{Request, Slice};
use sched_core::table::{Admin, Domain};
use standin_device::{ContextView, STOCK_SLICE_US};
use xsched_tests::{Child, Report, TIMEOUT, on_gpu};

use crate::rig::{Rig, URGENT};

/// Requests for work that never lets the device run dry, and for work that comes in bursts.
pub const STEADY: &str = "kernel micros=5000 batch=8";
pub const BURSTS: &str = "kernel micros=1000 batch=3 wait=stream pause=6000";

/// Gives work that should be held the time to show that it is not.
pub fn let_work_escape() {
    thread::sleep(Duration::from_millis(40));
}

pub struct Client<'a> {
    rig: &'a Rig,
    pub child: Child,
    /// Differs from the child's if that is a wrapper.
    pub pid: u32,
}

impl<'a> Client<'a> {
    pub fn new(rig: &'a Rig, child: Child) -> Self {
        Self { rig, pid: child.pid(), child }
    }

    #[track_caller]
    pub fn request(&mut self, request: &str, answer: &str) {
        self.child.send(request);
        self.child.expect(answer);
    }

    #[track_caller]
    pub fn start(&mut self, job: &str) {
        self.request(&format!("start {job}"), "started");
    }

    /// Does a job's loading and allocating, for which a real driver waits until the context is idle.
    #[track_caller]
    pub fn prepare(&mut self, job: &str) {
        self.request(&format!("prepare {job}"), "prepared");
    }

    #[track_caller]
    pub fn go(&mut self) {
        self.request("go", "started");
    }

    /// Runs a job to its end, and returns the digest of its results, which the client has checked.
    #[track_caller]
    pub fn run(&mut self, job: &str) -> String {
        self.child.send(&format!("run {job}"));
        self.digest()
    }

    /// Ends all jobs, whose results the client checks.
    #[track_caller]
    pub fn finish(&mut self) -> String {
        self.child.send("finish");
        self.digest()
    }

    #[track_caller]
    pub fn digest(&mut self) -> String {
        let line = self.child.line();
        line.strip_prefix("ok ").unwrap_or_else(|| panic!("expected a digest, got {line:?}")).to_owned()
    }

    /// Starts a kernel that runs until [`Self::stop_spinning`]. Those whom it holds get relief after a second.
    #[track_caller]
    pub fn spin(&mut self) {
        self.start("await steps=1 wait=stream");
        self.wait_submitted(1);
        self.wait_unit("busy", |unit| unit.busy);
    }

    #[track_caller]
    pub fn stop_spinning(&mut self) {
        self.request("raise", "raised");
        self.finish();
    }

    /// Steps submitted and pieces of work finished, by the jobs under way.
    #[track_caller]
    pub fn progress(&mut self) -> (u32, u32) {
        let line = self.child.ask("progress");
        let counts = line.split_once(' ').and_then(|(a, b)| a.parse().ok().zip(b.parse().ok()));
        counts.unwrap_or_else(|| panic!("expected two counts, got {line:?}"))
    }

    #[track_caller]
    pub fn finished(&mut self) -> u32 {
        self.progress().1
    }

    #[track_caller]
    pub fn wait_submitted(&mut self, steps: u32) {
        wait_for("submitting", || self.progress(), |&(submitted, _)| submitted >= steps);
    }

    /// Waits until the device has finished `more` pieces of its work from now on.
    #[track_caller]
    pub fn advance(&mut self, more: u32) {
        let goal = self.finished() + more;
        wait_for("advancing", || self.progress(), |&(_, finished)| finished >= goal);
    }

    /// The device finishes none of its work for a while.
    #[track_caller]
    pub fn assert_stands_still(&mut self, what: &str) {
        let before = self.finished();
        let_work_escape();
        assert_eq!(self.finished(), before, "{what} ran: {:#?}", self.units());
    }

    /// The device finishes none of the work of its jobs, so far or for a while.
    #[track_caller]
    pub fn assert_ran_nothing(&mut self, what: &str) {
        let_work_escape();
        assert_eq!(self.finished(), 0, "{what} ran: {:#?}", self.units());
    }

    /// A kernel that is under way, in a job with these `options`, stops when the process is held.
    #[track_caller]
    pub fn assert_is_interrupted(&mut self, options: &str) {
        let rig = self.rig;
        let [mut holder] = rig.join([rig.holder().priority(2 * URGENT)]);
        self.start(&format!("await steps=1 wait=stream {options}"));
        self.wait_submitted(1);
        let_work_escape();
        holder.spin();
        self.wait_held();
        if !on_gpu() {
            self.wait_contexts("disabled", |context| context.disabled);
        }
        let_work_escape();
        self.request("raise", "raised");
        self.assert_ran_nothing("the kernel that saw its flag");
        holder.stop_spinning();
        holder.child.finish().assert_clean();
        self.finish();
    }

    #[track_caller]
    pub fn checkpoint_and_restore(&mut self) {
        self.request("checkpoint", "checkpointed");
        self.request("restore", "restored");
    }

    #[track_caller]
    pub fn pause(&self, paused: bool) {
        let admin = Admin::open(&Domain::new(Some(&self.rig.domain.path()))).expect("the table opens");
        let request = Request { paused: Some(paused), ..Request::default() };
        assert!(admin.steer(self.pid, &request).is_ok());
    }

    /// Makes it the domain's active process.
    #[track_caller]
    pub fn focus(&self) {
        self.rig.domain.focus(self.pid);
    }

    pub fn units(&self) -> Vec<Observed> {
        let all = sched_core::observe(&self.rig.domain.path()).unwrap_or_default();
        all.into_iter().filter(|unit| unit.pid == self.pid).collect()
    }

    /// Its entry in the table, where it must have exactly one.
    #[track_caller]
    pub fn unit(&self) -> Observed {
        match self.units()[..] {
            [unit] => unit,
            ref units => panic!("expected one unit of pid {}: {units:#?}", self.pid),
        }
    }

    #[track_caller]
    pub fn wait_unit(&self, what: &str, holds: impl Fn(&Observed) -> bool) {
        wait_for(what, || self.units(), |units| units.iter().any(&holds));
    }

    #[track_caller]
    pub fn wait_held(&self) {
        self.wait_unit("held", |unit| unit.held);
    }

    #[track_caller]
    pub fn wait_idle(&self) {
        self.wait_unit("idle", |unit| !unit.busy);
    }

    /// Waits until it has been held `more` times from now on.
    #[track_caller]
    pub fn wait_holds(&self, more: u64) {
        let goal = self.unit().holds + more;
        self.wait_unit("held again", |unit| unit.holds >= goal);
    }

    /// Waits until it has been ordered to use `slice`, and until the simulated GPU has been told.
    #[track_caller]
    pub fn wait_slice(&self, slice: Slice) {
        self.wait_unit(&format!("on the {slice:?} slice"), |unit| unit.slice == slice);
        if !on_gpu() {
            self.wait_contexts(&format!("set to the {slice:?} slice"), |context| {
                let side = |micros: u64| micros.cmp(&STOCK_SLICE_US);
                slice_of(context) == slice && context.copy_slices_us.map(side) == [side(context.slice_us); 3]
            });
        }
    }

    pub fn contexts(&self) -> Vec<ContextView> {
        self.rig.machine().contexts().into_iter().filter(|context| context.pid == self.pid).collect()
    }

    #[track_caller]
    pub fn wait_contexts(&self, what: &str, holds: impl Fn(&ContextView) -> bool) {
        wait_for(what, || self.contexts(), |contexts| !contexts.is_empty() && contexts.iter().all(&holds));
    }

    /// Ends the program, which must have been scheduled at the rig's level without a warning.
    #[track_caller]
    pub fn leave(self) -> Report {
        self.rig.assert_scheduled(&self.child.finish())
    }

    /// Ends the program, which must have been scheduled at `level`, with one warning that says `why`.
    #[track_caller]
    pub fn leave_warned(self, level: u8, why: &str) {
        let outcome = self.child.finish();
        assert!(matches!(outcome.assert_success().warnings()[..], [only] if only.contains(why)), "{outcome}");
        assert_eq!(self.rig.domain.assert_scheduled(outcome.pid).level, level, "{outcome}");
    }
}

/// All jobs are stopped first, since one may be held for as long as another runs.
#[track_caller]
pub fn leave_all<const N: usize>(mut clients: [Client; N]) {
    clients.iter_mut().for_each(|client| client.child.send("finish"));
    for client in clients {
        client.leave();
    }
}

pub fn slice_of(context: &ContextView) -> Slice {
    match context.slice_us {
        ..STOCK_SLICE_US => Slice::Short,
        STOCK_SLICE_US => Slice::Stock,
        micros if micros < 10_000 => Slice::Modest,
        _ => Slice::Long,
    }
}

/// Polls `state` until it is `wanted`, and shows the last one if that never happens.
#[track_caller]
pub fn wait_for<T: Debug>(what: &str, mut state: impl FnMut() -> T, wanted: impl Fn(&T) -> bool) -> T {
    let start = Instant::now();
    loop {
        let now = state();
        if wanted(&now) {
            return now;
        }
        assert!(start.elapsed() < patience(), "timed out waiting for the client to be {what}: {now:#?}");
        thread::sleep(Duration::from_millis(2));
    }
}

/// A GPU's time is dear, and its machine is not loaded.
pub fn patience() -> Duration {
    if on_gpu() { Duration::from_secs(12) } else { TIMEOUT / 2 }
}
