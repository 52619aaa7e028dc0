//! What a row says of [swap](sched_core::model::Swap), in the words of the views.

use sched_core::clock::Nanos;
use sched_core::model::{Delay, Hindrance, Move, Phase, State};
use serde_json::json;

use super::{Row, Value, ratio, seconds};

/// The names of the values of [`Phase`] in their order, and then that of a process that is out and cannot come back.
pub const STATES: [&str; 6] = ["in", "draining", "leaving", "out", "returning", WAITING];
const WAITING: &str = "waiting";

pub fn delay_name(delay: Delay) -> &'static str {
    ["queue", "turn", "higher", "room"][delay as usize]
}

pub fn hindrance_name(hindrance: Hindrance) -> &'static str {
    ["work", "host", "driver", "peer", "exit"][hindrance as usize]
}

pub fn direction(it: &Move) -> &'static str {
    if it.is_out { "out" } else { "in" }
}

/// Rounded down to a hundredth, so that a move which goes on never shows as done.
pub fn progress(it: &Move) -> f64 {
    (ratio(it.bytes, it.goal) * 100.0).floor() / 100.0
}

impl Row {
    /// What keeps it from the room that it wants.
    pub fn delay(&self) -> Option<Delay> {
        self.unit.swap.live_wish(self.read_at)?.delay
    }

    pub fn hindrance(&self) -> Option<Hindrance> {
        self.unit.swap.hindrance.filter(|(_, until)| self.read_at < *until).map(|(hindrance, _)| hindrance)
    }

    /// One of [`STATES`], if it has the setting.
    pub fn swap_state(&self) -> Option<&'static str> {
        self.unit.swap.terms.is_on.then(|| match self.unit.swap.phase {
            Phase::Out if self.delay().is_some() => WAITING,
            phase => STATES[phase as usize],
        })
    }

    /// What tables show in place of its state, which is `idle` to the scheduler while its calls wait for memory.
    pub fn swap_word(&self) -> Option<String> {
        let swap = &self.unit.swap;
        let has_own_word = self.unit.state == State::Paused || self.unit.grace > 0;
        Some(match (swap.phase, swap.present_move().filter(|it| it.goal > 0)) {
            (Phase::Leaving | Phase::Returning, Some(it)) => {
                format!("{} {}", direction(&it), Value::Ratio(progress(&it)))
            }
            (Phase::Draining, _) => STATES[Phase::Draining as usize].into(),
            _ if has_own_word => return None,
            _ if self.delay().is_some() => WAITING.into(),
            (Phase::In, _) => return None,
            _ => "swapped".into(),
        })
    }

    /// What tables show in place of a process that holds it.
    pub(super) fn swap_cause(&self) -> Option<&'static str> {
        let is_sent_out = self.unit.swap.terms.is_sent_out && self.unit.swap.phase != Phase::In;
        self.delay().map(delay_name).or(is_sent_out.then_some("swap"))
    }

    pub(super) fn moves(&self) -> Value {
        let as_json = |it: Move| {
            let end: Nanos = if it.ended == 0 { self.read_at } else { it.ended };
            json!({
                "direction": direction(&it),
                "bytes": it.bytes,
                "goal_bytes": it.goal,
                "seconds": seconds(end.saturating_sub(it.began)),
                "ended": it.ended != 0,
            })
        };
        Value::List(self.unit.swap.recent_moves().map(as_json).collect())
    }
}
