//! What a program or `xserver` has said of one queue.

use std::mem::discriminant;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU64};

use crate::model::{Level, NEVER_RUNS, QueueHint};

#[derive(Default)]
pub(super) struct Steering {
    pub id: AtomicU64,
    pub is_managed: AtomicBool,
    pub is_closed: AtomicBool,
    pub lacks_gates: AtomicBool,
    pub requested: Mutex<Requested>,
}

#[derive(Clone, Default)]
pub(super) struct Requested {
    pub hints: Vec<QueueHint>,
    pub level: Option<Level>,
    pub is_suspended: bool,
}

impl Requested {
    pub fn keep_back(&self) -> bool {
        self.is_suspended || self.hints.contains(&QueueHint::Priority(NEVER_RUNS))
    }

    pub fn hint(&mut self, hint: QueueHint) {
        self.hints.retain(|old| discriminant(old) != discriminant(&hint));
        self.hints.push(hint);
    }
}
