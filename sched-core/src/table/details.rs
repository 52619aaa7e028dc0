//! What lies beside each slot, for people and not for other units.

use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;

use super::journal::Journal;
use super::lists::Lists;
use super::mailbox::Mailbox;

/// All zeros is empty, and every bit pattern is safe to read.
#[repr(C, align(1024))]
pub struct Details {
    /// Only that of a process's [agent's slot](crate::model::Entry::agent_slot) is used.
    pub mailbox: Mailbox,
    pub journal: Journal,
    pub lists: Lists,
    pub(super) device_name: Text<96>,
    /// The process's `XSCHED_NAME`.
    pub(super) name: Text<192>,
}

assert_layout!(Details, 2048: mailbox 0, journal 112, lists 632, device_name 1672, name 1768);

impl Details {
    /// To be called by a new owner before it publishes.
    pub fn reset(&self, device_name: &str, name: &str) {
        self.mailbox.reset();
        self.journal.reset();
        self.lists.reset();
        self.device_name.set(device_name);
        self.name.set(name);
    }
}

/// Cut to its room, and filled up with zeros.
#[repr(transparent)]
pub(super) struct Text<const ROOM: usize>([AtomicU8; ROOM]);

impl<const ROOM: usize> Text<ROOM> {
    pub fn set(&self, text: &str) {
        let end = (0..=text.len().min(ROOM)).rfind(|end| text.is_char_boundary(*end)).unwrap_or(0);
        let bytes = text[..end].bytes().chain(std::iter::repeat(0));
        self.0.iter().zip(bytes).for_each(|(place, byte)| place.store(byte, Relaxed));
    }

    pub fn get(&self) -> String {
        let bytes: Vec<_> =
            self.0.iter().map(|byte| byte.load(Relaxed)).take_while(|byte| *byte != 0).collect();
        String::from_utf8_lossy(&bytes).into()
    }
}
