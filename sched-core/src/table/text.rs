//! A text in the table.

use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;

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
