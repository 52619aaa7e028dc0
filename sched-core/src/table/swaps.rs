//! A process's [`Swap`] on one device, as it lies beside its holding. It counts only while that is open.
//!
//! Writer: the holding's owner, word by word. Nothing but who moves depends on it, so a reader may get a mix of two states.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use crate::model::time::Nanos;
use crate::model::{Delay, Demand, Hindrance, KEPT_MOVES, Move, Phase, Size, Stock, Swap, SwapTerms, Wish};

const FLAGS: usize = 0;
const WISH_UNTIL: usize = 1;
const PLAIN: usize = 22;
const WORDS: usize = PLAIN + 5 * KEPT_MOVES;

/// All zeros is a process without the setting, and every bit pattern is safe to read.
#[repr(C, align(64))]
pub struct SwapRecord([AtomicU64; WORDS]);

assert_layout!(SwapRecord, 384:);

impl SwapRecord {
    pub fn write(&self, swap: &Swap) {
        for (word, value) in self.0.iter().zip(encode(swap)) {
            if word.load(Relaxed) != value {
                word.store(value, SeqCst);
            }
        }
    }

    pub fn read(&self) -> Swap {
        const MOST_READS: usize = 4;
        let words = || self.0.each_ref().map(|word| word.load(SeqCst));
        let mut last = words();
        _ = (1..MOST_READS).any(|_| std::mem::replace(&mut last, words()) == last);
        decode(last)
    }

    pub fn is_on(&self) -> bool {
        self.0[FLAGS].load(SeqCst) & 1 != 0
    }

    pub fn has_wish(&self, now: Nanos) -> bool {
        now < self.0[WISH_UNTIL].load(SeqCst)
    }
}

fn encode(swap: &Swap) -> [u64; WORDS] {
    let Swap { terms, stock, .. } = swap;
    let wish = swap.wish.unwrap_or_default();
    let demand = wish.demand.unwrap_or_default();
    let flags =
        [terms.is_on, terms.is_paused, terms.is_sent_out, wish.is_movable, wish.is_blocking, demand.if_idle];
    let flags = flags.iter().rev().fold(0, |bits, flag| bits << 1 | u8::from(*flag));
    let (hindrance, delay) =
        (swap.hindrance.map_or(0, |it| it.0 as u8 + 1), wish.delay.map_or(0, |it| it as u8 + 1));
    let plain: [u64; PLAIN] = [
        u32::from_le_bytes([flags, swap.phase as u8, hindrance, delay]).into(),
        wish.until,
        wish.since,
        wish.lack,
        demand.floor,
        demand.keep,
        wish.demand.map_or(0, |it| it.slot as u64 + 1),
        terms.priority.cast_unsigned().into(),
        terms.grace_until,
        stock.movable,
        stock.away,
        stock.spare,
        swap.host_room,
        swap.hindrance.map_or(0, |it| it.1),
        swap.answered_at,
        swap.active_at,
        swap.idle_after,
        swap.turn_until,
        swap.moved_out,
        swap.moved_in,
        swap.waited,
        swap.move_count,
    ];
    let moves = swap.moves.map(|it| [it.is_out.into(), it.bytes, it.goal, it.began, it.ended]);
    std::array::from_fn(|index| {
        plain.get(index).copied().unwrap_or_else(|| moves.as_flattened()[index - PLAIN])
    })
}

fn decode(words: [u64; WORDS]) -> Swap {
    /// No sum of such moments or amounts overflows.
    const LATEST: Nanos = 1 << 61;
    let mut words = words.into_iter();
    let mut next = |most: u64| words.next().unwrap_or(0).min(most);
    let [flags, phase, hindrance, delay] = (next(u64::MAX) as u32).to_le_bytes().map(usize::from);
    let [is_on, is_paused, is_sent_out, is_movable, is_blocking, if_idle] =
        std::array::from_fn(|bit| flags >> bit & 1 != 0);
    let [until, since] = [LATEST; 2].map(&mut next);
    let [lack, floor, keep, giver] = [Size::MOST_BYTES; 4].map(&mut next);
    let [priority, grace_until] = [LATEST; 2].map(&mut next);
    let [movable, away, spare, host_room] = [Size::MOST_BYTES; 4].map(&mut next);
    let [hindered_until, answered_at, active_at, idle_after, turn_until] = [LATEST; 5].map(&mut next);
    let [moved_out, moved_in, waited, move_count] = [LATEST; 4].map(&mut next);
    let demand = giver.checked_sub(1).map(|slot| Demand { slot: slot as usize, keep, floor, if_idle });
    let delay = Delay::ALL.get(delay.wrapping_sub(1)).copied();
    Swap {
        terms: SwapTerms { is_on, priority: priority as i32, is_paused, is_sent_out, grace_until },
        stock: Stock { movable, away, spare },
        host_room,
        phase: Phase::ALL.get(phase).copied().unwrap_or_default(),
        hindrance: Hindrance::ALL.get(hindrance.wrapping_sub(1)).map(|it| (*it, hindered_until)),
        answered_at,
        active_at,
        idle_after,
        turn_until,
        wish: (until != 0).then_some(Wish { since, until, is_movable, is_blocking, lack, delay, demand }),
        moved_out,
        moved_in,
        waited,
        move_count,
        moves: std::array::from_fn(|_| {
            let [is_out, bytes, goal, began, ended] = [LATEST; 5].map(&mut next);
            Move { is_out: is_out != 0, bytes, goal, began, ended }
        }),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_words_can_be_read_and_what_they_mean_is_written_back_whole() {
        assert_eq!(decode([0; WORDS]), Swap::default());
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let mut words: [u64; WORDS] = std::array::from_fn(|_| random.u64(..) >> random.u32(..64));
            words[FLAGS] &= 0x0707_07ff;
            let swap = decode(words);
            assert_eq!(decode(encode(&swap)), swap);
        }
    }
}
