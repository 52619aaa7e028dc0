//! The recent spans, and how they fall into the columns of a screen.

use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;

use sched_core::clock::{Nanos, SECOND};
use sched_core::model::State;

use crate::stats::Row;
use crate::timeline::{Span, Timeline};

const KEPT_TIME: Nanos = 300 * SECOND;
/// So many spans take four megabytes.
const KEPT_SPANS: usize = 100_000;

/// The spans that have ended, in the order of their ends.
#[derive(Default)]
pub struct History(VecDeque<Span>);

/// The time that a unit spent in each state within one column. Where nothing is known, all are zero.
#[derive(Clone, Copy, Default)]
pub struct Column([Nanos; 5]);

impl Column {
    pub fn time(&self, state: State) -> Nanos {
        self.0[state as usize]
    }

    pub fn known(&self) -> Nanos {
        self.0.iter().sum()
    }
}

pub struct Lane {
    pub who: Rc<Row>,
    pub columns: Vec<Column>,
}

impl History {
    pub fn extend(&mut self, spans: Vec<Span>) {
        for span in spans {
            while self.0.len() >= KEPT_SPANS
                || self.0.front().is_some_and(|old| old.end + KEPT_TIME < span.end)
            {
                self.0.pop_front();
            }
            self.0.push_back(span);
        }
    }

    /// A lane for each unit that was there in the last `count` columns of `width` each.
    pub fn lanes(&self, timeline: &Timeline, width: Nanos, count: usize) -> Vec<Lane> {
        // Columns begin at multiples of their width, so that the past keeps its shape as it moves.
        let last = timeline.known_until().saturating_sub(1) / width;
        let from = (last + 1).saturating_sub(count as u64) * width;
        let open: Vec<_> = timeline.open_spans().collect();
        let mut lanes = BTreeMap::new();
        for span in open.iter().chain(self.0.iter().rev().take_while(|span| span.end > from)) {
            let new = || Lane { who: span.who.clone(), columns: vec![Column::default(); count] };
            let lane = lanes.entry(span.who.unit.id).or_insert_with(new);
            let mut at = span.start.max(from);
            while at < span.end {
                let until = span.end.min((at / width + 1) * width);
                lane.columns[count - 1 - (last - at / width) as usize].0[span.state as usize] += until - at;
                at = until;
            }
        }
        lanes.into_values().collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::timeline::fixture::{GPU, Script, row};

    #[test]
    fn neither_a_fast_nor_a_long_run_makes_it_grow() {
        let span = Script::of([row(1, GPU, 0, "a")]).until(1).remove(0);
        for (step, kept) in [(1, KEPT_SPANS), (SECOND, 301)] {
            let mut history = History::default();
            let at = |index| Span { start: index * step, end: (index + 1) * step, ..span.clone() };
            history.extend((0..2 * KEPT_SPANS as u64).map(at).collect());
            assert_eq!(history.0.len(), kept);
        }
    }
}
