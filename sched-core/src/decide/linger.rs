//! How long a unit stays busy after its work has ended, to bridge the gaps within a request.

use crate::model::Turn;
use crate::model::time::{MICROSECOND, MILLISECOND, Nanos};

const LINGER: Nanos = 200 * MICROSECOND;
/// For the holder of a turn, which costs a millisecond to hand over.
const TURN_LINGER: Nanos = 2 * MILLISECOND;

/// When a unit goes idle whose work was seen to end at `ended_at`. `waited_at` is when its program came out of a wait,
/// if it has submitted nothing since. `gap` is the longest gap to expect, if its work comes in bursts.
pub fn lingers_until(turn: Turn, ended_at: Nanos, waited_at: Option<Nanos>, gap: Option<Nanos>) -> Nanos {
    match (turn, waited_at.zip(gap)) {
        (Turn::AmongEquals, _) => ended_at + TURN_LINGER,
        (_, Some((waited_at, gap))) => waited_at + gap.max(LINGER),
        // A program that has not waited for its work is not at the end of a request.
        (Turn::Sole, None) if waited_at.is_none() => ended_at + TURN_LINGER,
        _ => ended_at + LINGER,
    }
}
