//! The events of a process's swap on one device, from looks at its record.
//!
//! Moves carry their own times. What lies between them is sampled, and the slices follow one another without overlap.

use sched_core::clock::{MICROSECOND, Nanos};
use sched_core::model::{Move, Phase};
use serde_json::{Value, json};

use crate::stats::{self, Row, swap};

/// A slice that is no move: its name, and what is waited for.
type Spell = (&'static str, Option<&'static str>);
const OUT: Spell = ("out", None);

pub struct Follower {
    /// The name of its counter, which belongs to the whole process.
    counter: String,
    /// Slices have been written up to here.
    written: Nanos,
    open: Option<Spell>,
    /// The number of the first move that has not been written, and that move if it has begun.
    next_move: u64,
    present: Option<Move>,
    away: Option<u64>,
}

impl Follower {
    /// What happened before `start` is left out.
    pub fn new(device: &str, start: Nanos) -> Self {
        let counter = format!("{} {device}", stats::SWAPPED.key);
        Self { counter, written: start, open: None, next_move: 0, present: None, away: None }
    }

    pub fn look(&mut self, row @ Row { unit, read_at, .. }: &Row) -> Vec<Value> {
        let (mut events, is_first) = (Vec::new(), self.away.is_none());
        self.present = None;
        let mut moves: Vec<_> = unit.swap.recent_moves().rev().zip((0..unit.swap.move_count).rev()).collect();
        moves.retain(|(_, number)| *number >= self.next_move);
        for (it, number) in moves.into_iter().rev() {
            events.extend(self.close(it.began.min(*read_at)));
            if it.ended == 0 {
                self.present = Some(it);
                break;
            }
            events.extend(self.of_move(it, it.ended.min(*read_at)));
            (self.next_move, self.open) = (number + 1, (it.is_out || it.bytes < it.goal).then_some(OUT));
        }
        let spell = match (unit.swap.phase, row.delay()) {
            _ if self.present.is_some() => None,
            (Phase::Leaving | Phase::Returning, _) => self.open,
            (Phase::Draining, _) => Some((swap::STATES[Phase::Draining as usize], None)),
            (_, Some(delay)) => Some((swap::WAITING, Some(swap::delay_name(delay)))),
            (Phase::Out, None) => Some(OUT),
            (Phase::In, None) => None,
        };
        if spell != self.open {
            events.extend(if is_first { None } else { self.close(*read_at) });
            self.open = spell;
        }
        events.extend(self.count(unit.swap.stock.away, *read_at));
        events
    }

    /// For the end of the trace, or of the process if it `has_left`.
    pub fn end(mut self, at: Nanos, has_left: bool) -> Vec<Value> {
        let last = match self.present {
            Some(it) => self.of_move(it, at),
            None => self.close(at),
        };
        let away = self.away.take().filter(|_| !has_left).unwrap_or(0);
        last.into_iter().chain(self.count(away, at)).collect()
    }

    fn count(&mut self, away: u64, at: Nanos) -> Option<Value> {
        (self.away.replace(away) != Some(away)).then(
            || json!({"ph": "C", "name": self.counter, "ts": at / MICROSECOND, "args": {"bytes": away}}),
        )
    }

    fn of_move(&mut self, it: Move, end: Nanos) -> Option<Value> {
        let args = json!({"bytes": it.bytes, "goal_bytes": it.goal, "ended": it.ended != 0});
        let phase = if it.is_out { Phase::Leaving } else { Phase::Returning };
        self.slice(swap::STATES[phase as usize], args, end)
    }

    /// Ends what is open, if anything is.
    fn close(&mut self, at: Nanos) -> Option<Value> {
        let Some((name, delay)) = self.open.take() else {
            self.written = self.written.max(at);
            return None;
        };
        self.slice(name, delay.map_or_else(|| json!({}), |it| json!({stats::SWAP_WAITS_FOR.key: it})), at)
    }

    fn slice(&mut self, name: &str, args: Value, end: Nanos) -> Option<Value> {
        let (start, length) =
            (self.written / MICROSECOND, (end / MICROSECOND).checked_sub(self.written / MICROSECOND)?);
        self.written = self.written.max(end);
        (length > 0).then(|| json!({"ph": "X", "name": name, "ts": start, "dur": length, "args": args}))
    }
}

#[cfg(test)]
mod tests {
    use sched_core::clock::MILLISECOND;
    use sched_core::model::{Delay, Swap};

    use super::*;
    use crate::stats::swap::fixture::{add_move, wish};

    /// Its time, and what has changed since the one before.
    type Look = (u64, fn(&mut Swap));

    /// Times are in milliseconds. The trace begins at 10 and ends at 100.
    fn trace(looks: &[Look], has_left: bool) -> Vec<String> {
        let (mut row, mut follower) = (Row::default(), Follower::new("GPU", 10 * MILLISECOND));
        let mut events = Vec::new();
        for (at, change) in looks {
            row.read_at = at * MILLISECOND;
            change(&mut row.unit.swap);
            events.extend(follower.look(&row));
        }
        events.extend(follower.end(100 * MILLISECOND, has_left));
        let line = |it: &Value| {
            let [start, length] = ["ts", "dur"].map(|key| it[key].as_u64().unwrap_or(0) / 1000);
            format!("{} {start}-{} {}", it["name"].as_str().unwrap(), start + length, it["args"])
        };
        events.iter().map(line).collect()
    }

    #[test]
    fn moves_have_their_own_times_and_what_lies_between_is_sampled() {
        let lines = trace(
            &[
                (10, |_| {}),
                (20, |it| it.phase = Phase::Draining),
                (30, |it| add_move(it, true, [4, 8], [25, 0])),
                (40, |it| {
                    it.move_count = 0;
                    add_move(it, true, [8, 8], [25, 38])
                }),
                (50, |it| it.wish = wish(Some(Delay::Turn))),
                (70, |it| {
                    it.wish = None;
                    add_move(it, false, [8, 8], [61, 66])
                }),
            ],
            false,
        );
        assert_eq!(
            lines,
            [
                r#"swapped_bytes GPU 10-10 {"bytes":0}"#,
                "draining 20-25 {}",
                r#"swapped_bytes GPU 30-30 {"bytes":4}"#,
                r#"leaving 25-38 {"bytes":8,"ended":true,"goal_bytes":8}"#,
                r#"swapped_bytes GPU 40-40 {"bytes":8}"#,
                "out 38-50 {}",
                r#"waiting 50-61 {"swap_waits_for":"turn"}"#,
                r#"returning 61-66 {"bytes":8,"ended":true,"goal_bytes":8}"#,
                r#"swapped_bytes GPU 70-70 {"bytes":0}"#,
                r#"swapped_bytes GPU 100-100 {"bytes":0}"#,
            ]
        );
    }

    #[test]
    fn a_trace_begins_and_ends_in_the_middle_of_things() {
        let lines = trace(
            &[(12, |it| add_move(it, true, [8, 8], [2, 5])), (90, |it| add_move(it, false, [2, 8], [85, 0]))],
            true,
        );
        assert_eq!(
            lines,
            [
                r#"swapped_bytes GPU 12-12 {"bytes":8}"#,
                "out 10-85 {}",
                r#"swapped_bytes GPU 90-90 {"bytes":6}"#,
                r#"returning 85-100 {"bytes":2,"ended":false,"goal_bytes":8}"#,
                r#"swapped_bytes GPU 100-100 {"bytes":0}"#,
            ]
        );
    }

    #[test]
    fn a_round_trip_between_two_looks_is_not_missed() {
        let both = |it: &mut Swap| {
            add_move(it, true, [8, 8], [21, 23]);
            add_move(it, false, [8, 8], [26, 28]);
        };
        let names = trace(&[(20, |_| {}), (30, both)], false);
        let slices: Vec<_> = names.iter().filter_map(|it| it.split(" {").next()).skip(1).take(3).collect();
        assert_eq!(slices, ["leaving 21-23", "out 23-26", "returning 26-28"]);
    }
}
