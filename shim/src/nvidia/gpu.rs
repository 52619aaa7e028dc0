//! What is kept for each device.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize};

use sched_core::model::DeviceId;

use super::client::Uuid;

/// This process's contexts on one device. Every device has one, since an API that has level 3 may reach it after one
/// that has not.
pub struct Gpu {
    pub(super) id: DeviceId,
    /// Until it is set, no context is adopted.
    pub(super) card: OnceLock<Uuid>,
    pub(super) contexts: AtomicUsize,
    pub(super) preemptions: AtomicU32,
    pub(super) was_resident: AtomicBool,
}

impl Gpu {
    pub(super) fn new(id: DeviceId) -> Self {
        let (card, contexts, preemptions, was_resident) = Default::default();
        Self { id, card, contexts, preemptions, was_resident }
    }
}
