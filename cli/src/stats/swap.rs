//! What a row says of [swap](sched_core::model::Swap), in the words of the views.

use sched_core::clock::Nanos;
use sched_core::model::{Delay, Hindrance, Move, Phase, State};
use serde_json::json;

use super::row::Row;
use super::value::{Value, ratio, seconds};

/// The names of the values of [`Phase`] in their order, and then that of a process that is out and cannot come back.
pub const STATES: [&str; 6] = ["in", "draining", "leaving", "out", "returning", WAITING];
pub const WAITING: &str = "waiting";

pub fn delay_name(delay: Delay) -> &'static str {
    ["queue", "turn", "higher", "room"][delay as usize]
}

pub fn hindrance_name(hindrance: Hindrance) -> String {
    format!("{hindrance:?}").to_lowercase()
}

pub fn direction(it: &Move) -> &'static str {
    if it.is_out { "out" } else { "in" }
}

/// Rounded down to a hundredth, so that a move which goes on never shows as done.
pub fn progress(it: &Move) -> f64 {
    ratio((u128::from(it.bytes.min(it.goal)) * 100 / u128::from(it.goal.max(1))) as u64, 100)
}

impl Row {
    /// What keeps it from the room that it wants.
    pub fn delay(&self) -> Option<Delay> {
        self.unit.swap.live_wish(self.read_at)?.delay
    }

    /// Why its last move failed.
    pub fn hindrance(&self) -> Option<Hindrance> {
        self.unit.swap.hindrance.map(|(hindrance, _)| hindrance)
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
                format!("{}:{}", direction(&it), Value::Ratio(progress(&it)))
            }
            (Phase::Draining, _) => STATES[Phase::Draining as usize].into(),
            _ if has_own_word => return None,
            _ if self.delay().is_some() => WAITING.into(),
            (Phase::In, _) => return None,
            _ => "swapped".into(),
        })
    }

    /// The state whose colour it has.
    pub fn styled_as(&self) -> State {
        match self.swap_word() {
            Some(_) if self.delay().is_some() => State::Held,
            Some(_) => State::Paused,
            None => self.unit.state,
        }
    }

    /// Whether `resume` has something to undo.
    pub fn is_halted(&self) -> bool {
        self.unit.paused || self.unit.swap.terms.is_sent_out
    }

    /// Whether swap has ever concerned it.
    pub fn knows_swap(&self) -> bool {
        self.unit.swap.terms.is_on || self.unit.swap.waited > 0 || self.delay().is_some()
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

/// Of the rows of a job, the one that says most about its swap, if any has something to say.
pub fn foremost<'a>(rows: impl IntoIterator<Item = &'a Row>) -> Option<&'a Row> {
    let weight = |row: &&Row| {
        let swap = &row.unit.swap;
        (swap.present_move().is_some(), row.delay().is_some(), swap.phase != Phase::In, swap.terms.is_on)
    };
    rows.into_iter().max_by_key(weight).filter(|row| weight(row) != Default::default())
}

/// Made-up records for tests.
#[cfg(test)]
pub mod fixture {
    use sched_core::clock::{MILLISECOND, NEVER};
    use sched_core::model::{KEPT_MOVES, Swap, Wish};

    use super::*;

    pub fn wish(delay: Option<Delay>) -> Option<Wish> {
        Some(Wish { until: NEVER, is_movable: true, delay, ..Wish::default() })
    }

    /// Gives it the setting, and so many GiB that stay, that can move and that are out.
    pub fn stock(row: &mut Row, gib: [u64; 3]) -> &mut Swap {
        let ([stays, movable, away], swap) = (gib.map(|it| it << 30), &mut row.unit.swap);
        row.unit.memory.held = stays + movable;
        (swap.terms.is_on, swap.terms.priority, swap.host_room) = (true, row.unit.priority, 1 << 40);
        (swap.stock.movable, swap.stock.away, swap.answered_at) = (movable, away, 1 << 60);
        swap.phase = if away > 0 { Phase::Out } else { Phase::In };
        swap
    }

    /// One of all its memory, with its times in milliseconds.
    pub fn add_move(swap: &mut Swap, is_out: bool, [bytes, goal]: [u64; 2], times: [u64; 2]) {
        let [began, ended] = times.map(|it| it * MILLISECOND);
        swap.moves[swap.move_count as usize % KEPT_MOVES] = Move { is_out, bytes, goal, began, ended };
        (swap.move_count, swap.stock.away) = (swap.move_count + 1, if is_out { bytes } else { goal - bytes });
        swap.phase = match (is_out, ended) {
            (true, 0) => Phase::Leaving,
            (false, 0) => Phase::Returning,
            (true, _) => Phase::Out,
            (false, _) => Phase::In,
        };
    }
}

#[cfg(test)]
mod tests {
    use sched_core::clock::{MILLISECOND, SECOND};
    use sched_core::model::{Swap, Wish};

    use super::fixture::{add_move, stock, wish};
    use super::*;
    use crate::stats::{HELD_BY, STATE};

    #[test]
    fn people_see_a_job_that_is_out_as_swapped_and_programs_still_as_idle() {
        type Scene = (fn(&mut Swap), [&'static str; 3]);
        let scenes: [Scene; 9] = [
            (|it| it.phase = Phase::In, ["in", "idle", "-"]),
            (|it| it.phase = Phase::Draining, ["draining", "draining", "-"]),
            (|it| add_move(it, true, [999, 1000], [1, 0]), ["leaving", "out:99%", "-"]),
            (|it| add_move(it, false, [29, 100], [1, 0]), ["returning", "in:29%", "-"]),
            (|it| it.terms.is_sent_out = true, ["out", "swapped", "swap"]),
            (|it| it.wish = wish(None), ["out", "swapped", "-"]),
            (|it| it.wish = wish(Some(Delay::Room)), ["waiting", "waiting", "room"]),
            (|it| (it.wish, it.phase) = (wish(Some(Delay::Turn)), Phase::In), ["in", "waiting", "turn"]),
            (
                |it| it.wish = wish(Some(Delay::Room)).map(|it| Wish { until: 1, ..it }),
                ["out", "swapped", "-"],
            ),
        ];
        for (change, [state, shown, cause]) in scenes {
            let mut row = Row { read_at: SECOND, ..Row::default() };
            change(stock(&mut row, [1, 0, 8]));
            assert_eq!([STATE, HELD_BY].map(|stat| (stat.read)(&row).to_string()), [shown, cause]);
            let all = json!(row);
            assert_eq!(
                json!([all["swap_state"], all["state"], all["held_by"]]),
                json!([state, "idle", null])
            );
        }
    }

    #[test]
    fn json_has_the_last_four_moves_and_the_stock() {
        let mut row = Row { read_at: 6 * SECOND, ..Row::default() };
        let swap = stock(&mut row, [1, 2, 0]);
        (1..5).for_each(|at| add_move(swap, at % 2 == 1, [8, 8], [at * 1000, at * 1000 + 250]));
        add_move(swap, true, [3, 8], [5500, 0]);
        (swap.stock.spare, swap.hindrance, swap.waited) = (5, Some((Hindrance::Exit, 0)), 500 * MILLISECOND);
        let all = json!(row);
        let it = |direction, bytes, seconds, ended| json!({"direction": direction, "bytes": bytes, "goal_bytes": 8, "seconds": seconds, "ended": ended});
        let whole = |direction| it(direction, 8, 0.25, true);
        assert_eq!(
            all["swap_moves"],
            json!([whole("in"), whole("out"), whole("in"), it("out", 3, 0.5, false)])
        );
        let keys =
            ["unmovable_bytes", "swapped_bytes", "swap_host_bytes", "swap_hindrance", "swap_waited_seconds"];
        assert_eq!(json!(keys.map(|key| &all[key])), json!([1 << 30, 3, 8, "exit", 0.5]));

        let plain = json!(Row::default());
        assert_eq!(
            json!([plain["swap"], plain["swap_state"], plain["swap_moves"]]),
            json!([false, null, []])
        );
    }
}
