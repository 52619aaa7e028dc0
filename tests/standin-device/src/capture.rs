//! Stream capture, and the calls that spoil it.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;

use crate::command::Command;
use crate::driver::{Driver, thread_id};
use crate::engine::QueueId;
use crate::handles::Handle;
use crate::status::{Error, Result, require};

pub const GLOBAL: u32 = 0;
pub const RELAXED: u32 = 2;

/// How many captures this process has begun.
pub static BEGUN: AtomicU64 = AtomicU64::new(0);

thread_local! {
    static THREAD_MODE: Cell<u32> = const { Cell::new(GLOBAL) };
}

/// Swaps `mode` with the calling thread's.
pub fn exchange_mode(mode: Option<&mut u32>) -> Result {
    let mode = mode.filter(|mode| **mode <= RELAXED).ok_or(Error::InvalidValue)?;
    *mode = THREAD_MODE.replace(*mode);
    Ok(())
}

pub type CaptureId = u64;

pub struct Capture {
    pub origin: QueueId,
    pub spoiled: bool,
    mode: u32,
    thread: u64,
    nodes: Vec<Command>,
}

/// A stream's or an event's place in a capture: the nodes that it comes after.
#[derive(Clone)]
pub struct Member {
    pub capture: CaptureId,
    after: BTreeSet<usize>,
}

impl Driver {
    pub fn begin_capture(&mut self, origin: QueueId, mode: u32) -> Result {
        require(mode <= RELAXED, Error::InvalidValue)?;
        require(!self.is_legacy(origin), Error::CaptureUnsupported)?;
        let queue = self.queues.get(origin);
        require(queue.capture.is_none(), Error::IllegalState)?;
        let id = BEGUN.fetch_add(1, SeqCst) + 1;
        queue.capture = Some(Member { capture: id, after: BTreeSet::new() });
        self.captures
            .insert(id, Capture { origin, spoiled: false, mode, thread: thread_id(), nodes: vec![] });
        Ok(())
    }

    pub fn end_capture(&mut self, queue: QueueId) -> Result<Vec<Command>> {
        let member = self.queues.get(queue).capture.clone().ok_or(Error::IllegalState)?;
        if self.captures[&member.capture].origin != queue {
            return self.spoil(&[member.capture], Error::CaptureUnmatched).map(|()| vec![]);
        }
        let capture = self.captures.remove(&member.capture).unwrap();
        for queue in self.queues.all.values_mut() {
            queue.capture.take_if(|other| other.capture == member.capture);
        }
        require(capture.mode == RELAXED || capture.thread == thread_id(), Error::CaptureWrongThread)?;
        require(!capture.spoiled, Error::CaptureInvalidated)?;
        require(member.after.len() == capture.nodes.len(), Error::CaptureUnjoined)?;
        Ok(capture.nodes)
    }

    /// The capture that work for `queue` goes into. Using the legacy stream spoils those it would wait for.
    pub fn membership(&mut self, queue: QueueId) -> Result<Option<Member>> {
        self.spoil(&self.captures_behind(queue), Error::CaptureImplicit)?;
        let member = self.queues.get(queue).capture.clone();
        let spoiled = member.as_ref().is_some_and(|member| self.captures[&member.capture].spoiled);
        require(!spoiled, Error::CaptureInvalidated)?;
        Ok(member)
    }

    /// If `id` is a legacy stream, the captures on streams that are ordered with it.
    pub fn captures_behind(&self, id: QueueId) -> Vec<CaptureId> {
        if self.is_legacy(id) { self.captures_in(self.queues.all[&id].context, true) } else { vec![] }
    }

    pub fn captures_in(&self, context: Handle, only_blocking: bool) -> Vec<CaptureId> {
        let queues =
            self.queues.all.values().filter(|q| q.context == context && (q.blocking || !only_blocking));
        queues.filter_map(|queue| Some(queue.capture.as_ref()?.capture)).collect()
    }

    pub fn add_node(&mut self, queue: QueueId, command: Command) {
        let member = self.queues.get(queue).capture.as_mut().expect("the stream is capturing");
        let nodes = &mut self.captures.get_mut(&member.capture).unwrap().nodes;
        member.after.insert(nodes.len());
        nodes.push(command);
    }

    /// Makes `queue` wait for an event that was recorded in a capture, and so join that capture.
    pub fn join(&mut self, queue: QueueId, mut event: Member) -> Result {
        require(self.captures.contains_key(&event.capture), Error::InvalidValue)?;
        if self.is_legacy(queue) {
            return self.spoil(&[event.capture], Error::CaptureImplicit);
        }
        match self.membership(queue)? {
            Some(own) if own.capture != event.capture => {
                return self.spoil(&[own.capture, event.capture], Error::CaptureMerge);
            }
            Some(own) => event.after.extend(own.after),
            None => {}
        }
        self.queues.get(queue).capture = Some(event);
        Ok(())
    }

    /// For calls that can never be captured, such as waiting for `queue`.
    pub fn forbid_on_capturing(&mut self, queue: QueueId) -> Result {
        let member = self.membership(queue)?;
        self.spoil(member.map(|member| member.capture).as_slice(), Error::CaptureUnsupported)
    }

    /// For the calls that NVIDIA calls potentially unsafe: waits, queries and allocations.
    pub fn forbid_unless_relaxed(&mut self) -> Result {
        let forbids = |capture: &Capture| match THREAD_MODE.get() {
            RELAXED => false,
            _ if capture.thread == thread_id() => capture.mode != RELAXED,
            mode => mode == GLOBAL && capture.mode == GLOBAL,
        };
        let hit: Vec<_> = self.captures.iter().filter(|(_, c)| forbids(c)).map(|(&id, _)| id).collect();
        self.spoil(&hit, Error::CaptureUnsupported)
    }

    /// Fails with `error` unless `captures` is empty.
    pub fn spoil(&mut self, captures: &[CaptureId], error: Error) -> Result {
        for id in captures {
            self.captures.entry(*id).and_modify(|capture| capture.spoiled = true);
        }
        require(captures.is_empty(), error)
    }
}
