//! The handles of a queue's commands that ended long ago.

use std::collections::BTreeMap;

use super::outcome::Handle;

/// Enough for at least four million handles, in less than 2 MiB.
const MOST_WORDS: usize = 1 << 16;

/// Handles rise by one, so each takes a bit.
#[derive(Default)]
pub(super) struct History {
    words: BTreeMap<u64, u64>,
    /// The least and the greatest index of the words that there was no room for.
    lost: Option<(u64, u64)>,
}

impl History {
    pub fn insert(&mut self, handle: Handle) {
        *self.words.entry(handle / 64).or_default() |= 1 << (handle % 64);
        if self.words.len() > MOST_WORDS
            && let Some((index, _)) = self.words.pop_first()
        {
            let (least, greatest) = self.lost.unwrap_or((index, index));
            self.lost = Some((least.min(index), greatest.max(index)));
        }
    }

    /// `None` if it is too old to tell.
    pub fn contains(&self, handle: Handle) -> Option<bool> {
        let is_lost = self.lost.is_some_and(|(least, greatest)| (least..=greatest).contains(&(handle / 64)));
        let is_here = self.words.get(&(handle / 64)).is_some_and(|word| word >> (handle % 64) & 1 == 1);
        (is_here || !is_lost).then_some(is_here)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_is_exact_until_it_is_full_and_never_denies_a_handle_that_it_was_given() {
        let mut history = History::default();
        (0..MOST_WORDS as u64).for_each(|index| history.insert(64 * index + 3));
        assert_eq!([3, 4, 67].map(|handle| history.contains(handle)), [Some(true), Some(false), Some(true)]);
        history.insert(u64::MAX);
        assert_eq!([3, 67, 68].map(|handle| history.contains(handle)), [None, Some(true), Some(false)]);
    }
}
