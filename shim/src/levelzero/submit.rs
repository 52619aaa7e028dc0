//! The way of one command into a scheduled queue: its gate before it, and its marker after.

use std::sync::Arc;

use sched_core::backend::{Gate, Gating, HwQueue, Marker};
use sched_core::model::Level;
use sched_core::sync::lock;
use sched_core::{Command, Kind, Permit};

use super::driver::{Handle, Status};
use super::events::{Source, Uses};
use super::expiry::Given;
use super::marks::{After, Gates, Mark};
use super::queue::GATE_WAIT;
use super::registry::{Registry, Scheduled};
use crate::contained::Contained;

pub const ORDERING: Kind = Kind::Ordering { follows_all: false, precedes_all: false };

/// A command that has been admitted, and is about to be given to the driver.
struct Admitted<'a> {
    registry: &'static Registry,
    scheduled: &'a Scheduled,
    permit: Permit<'a>,
    /// The work in other units that it waits for.
    dependencies: Vec<Arc<dyn Marker>>,
    /// What the driver is to be given before it, and all the gates that its marker will follow.
    gate: Option<Handle>,
    gates: Gates,
    /// The marker that the command itself is to signal.
    mark: Option<Arc<Mark>>,
}

impl<'a> Admitted<'a> {
    fn new(registry: &'static Registry, scheduled: &'a Scheduled, kind: Kind, uses: &Uses) -> Self {
        let Scheduled { queue, native, expires } = scheduled;
        let mut command = Command::from(kind);
        uses.waits.iter().for_each(|event| event.explain(queue, &native.supplies.is_gone, &mut command));
        // Nothing may pass a wait before we have seen its event, which what follows may reset.
        if !command.after.is_empty() {
            command.kind = Kind::Compute;
        }
        // Even where commands end out of order, none starts before an earlier one.
        let earlier = lock(&native.last_latch).clone();
        command.after.extend(earlier.filter(|latch| native.traits().lanes.is_some() && !latch.is_done()));
        let dependencies = command.dependencies.iter().map(|dependency| dependency.marker.clone()).collect();
        if native.traits().gating == Gating::OneShot {
            let _ = native.supplies.stock_gate();
        }
        let permit = queue.admit(command);
        let (mut gate, gates) = (permit.gate(), native.take_gates());
        let own = gates.iter().find(|own| Some(own.handle()) == gate);
        // The caller may wait at the gate in place of the device, unless it may be the very thread
        // that has to signal an event or resume the queue first.
        if let Some(own) = own.filter(|_| permit.latch().is_none() && !queue.is_suspended()) {
            if queue.link().level() == Level::Block {
                while queue.has_rival() && !registry.expiry.is_near() && !own.opens_within(GATE_WAIT) {}
                gate = None;
            } else if registry.has_rival_on_engine(scheduled) && native.waits_at(own) {
                gate = None;
            }
        }
        if let Some(own) = own.filter(|_| *expires && gate.is_some()) {
            registry.expiry.note(Given::Gate(Arc::downgrade(own)));
        }
        Self { registry, scheduled, permit, dependencies, gate, gates, mark: None }
    }

    fn needs_marker(&self) -> bool {
        self.permit.wants_marker() && !self.scheduled.native.supplies.shape.is_synchronous
    }

    fn prepare_mark(&mut self, fence: Option<Handle>) -> Option<Arc<Mark>> {
        self.mark = self.scheduled.native.new_mark(fence, std::mem::take(&mut self.gates)).ok();
        self.mark.clone()
    }

    fn finish(self, status: Status, kind: Kind, uses: &Uses) {
        let Self { registry, scheduled, permit, mut dependencies, gate, gates, mark } = self;
        let Scheduled { queue, native, expires } = scheduled;
        let is_synchronous = native.supplies.shape.is_synchronous;
        if status != Status::SUCCESS {
            mark.into_iter().for_each(Mark::withdraw);
            return native.leave_gates(gates);
        }
        if !permit.wants_marker() {
            native.leave_gates(gates);
            return permit.submitted(None);
        }
        let mark = match mark {
            _ if is_synchronous => None,
            Some(mark) => Some(mark).inspect(|mark| native.note_submitted(mark)),
            // The program's own event is no marker: it may be reset, or hidden from the host.
            None if kind != ORDERING || gate.is_some() => native.mark_after(gates).ok(),
            None => {
                native.leave_gates(gates);
                None
            }
        };
        let marker: Arc<dyn Marker> = match mark {
            Some(mark) => mark,
            None => {
                dependencies.extend(native.last_mark().map(|mark| mark as _));
                Arc::new(After(dependencies))
            }
        };
        let latch = permit.latch();
        if latch.is_some() {
            lock(&native.last_latch).clone_from(&latch);
        }
        let source = Source { queue: Arc::downgrade(queue), marker: Arc::downgrade(&marker), latch };
        permit.submitted(Some(marker));
        if *expires {
            registry.expiry.note(Given::Command(source.marker.clone()));
        }
        uses.apply(&source);
        if is_synchronous {
            queue.poll_device();
        }
    }
}

/// Appends a command to an immediate list. `real` makes the program's call with an event to signal, and with
/// another wait list if it is given one.
pub fn append(
    registry: &'static Registry,
    scheduled: &Scheduled,
    kind: Kind,
    uses: &Uses,
    (signal, waits): (Handle, &[Handle]),
    real: &dyn Fn(Handle, Option<&[Handle]>) -> Status,
) -> Status {
    let admit = || {
        let mut admitted = Admitted::new(registry, scheduled, kind, uses);
        let is_free = signal == 0 && kind != ORDERING && admitted.needs_marker();
        let mark = is_free.then(|| admitted.prepare_mark(None)).flatten();
        let gated = admitted.gate.map(|gate| [waits, &[gate]].concat());
        Some((admitted, mark.map_or(signal, |mark| mark.handle), gated))
    };
    let Some(prepared) = Contained::new(admit) else { return real(signal, None) };
    let (_, signal, gated) = &*prepared;
    let status = real(*signal, gated.as_deref());
    prepared.finish(|(admitted, ..)| admitted.finish(status, kind, uses));
    status
}

/// Executes lists on a command queue. `real` makes the program's call with a fence.
pub fn execute(
    registry: &'static Registry,
    scheduled: &Scheduled,
    uses: &Uses,
    fence: Handle,
    real: &dyn Fn(Handle) -> Status,
) -> Status {
    let admit = || {
        let mut admitted = Admitted::new(registry, scheduled, Kind::Compute, uses);
        // A call of its own, since a driver may refuse to mix other lists with cooperative kernels.
        admitted.gate.map(|gate| scheduled.native.execute(gate, 0));
        let programs = Some(fence).filter(|fence| *fence != 0);
        let mark = admitted.needs_marker().then(|| admitted.prepare_mark(programs)).flatten();
        programs.zip(mark.as_ref()).map(|(fence, mark)| registry.fences.insert(fence, Arc::downgrade(mark)));
        Some((admitted, mark.map_or(fence, |mark| mark.handle)))
    };
    let Some(prepared) = Contained::new(admit) else { return real(fence) };
    let status = real(prepared.1);
    prepared.finish(|(admitted, _)| admitted.finish(status, Kind::Compute, uses));
    status
}
