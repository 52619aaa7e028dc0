//! When a move that a command has asked for is over: a pure function of looks at the table.

use sched_core::clock::{Nanos, SECOND};
use sched_core::model::duration::Shown;
use sched_core::model::{Bytes, Delay, Phase};
use sched_core::table::Observed;

/// For how long nothing may move. A process takes up to 10 s to drain, and may have to rest for 10 s before that.
const PATIENCE: Nanos = 30 * SECOND;
/// The same for a process that has not asked for room. It comes back once its memory has fitted for a second.
const IDLE_PATIENCE: Nanos = 3 * SECOND;

/// The main units of a job or process that have the setting.
#[derive(Clone, Default)]
pub struct Look {
    pub units: Vec<Observed>,
    /// The pids of those that are stopped.
    pub stopped: Vec<u32>,
    pub now: Nanos,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Verdict {
    Done,
    /// With a line that shows the progress.
    Going(String),
    /// With the reason.
    Halted(String),
}

pub struct Course {
    is_out: bool,
    first: Look,
    last: Look,
    /// When the least was left to move, and how much that was.
    best: (Nanos, u64),
    /// Whether a process has not answered the request.
    pub is_silent: bool,
}

pub fn is_out(unit: &Observed) -> bool {
    unit.swap.terms.is_on && (unit.swap.phase != Phase::In || unit.swap.stock.away > 0)
}

impl Course {
    /// `first` is from before the request.
    pub fn out(first: Look) -> Self {
        Self { is_out: true, last: first.clone(), best: (first.now, u64::MAX), first, is_silent: false }
    }

    pub fn back(first: Look) -> Self {
        Self { is_out: false, ..Self::out(first) }
    }

    pub fn was_sent_out(&self) -> bool {
        self.first.units.iter().all(|unit| unit.swap.terms.is_sent_out)
    }

    /// Why it would be in vain to send it out.
    pub fn refusal(&self) -> Option<String> {
        self.pending().find_map(|unit| self.obstacle(unit))
    }

    /// The bytes that have moved so far, in the processes that are left.
    pub fn moved(&self) -> u64 {
        let total = |unit: &Observed| if self.is_out { unit.swap.moved_out } else { unit.swap.moved_in };
        let since = |unit: &Observed| total(unit).saturating_sub(self.at_first(unit).map_or(0, total));
        self.last.units.iter().map(since).fold(0, u64::saturating_add)
    }

    pub fn took(&self) -> Nanos {
        self.last.now.saturating_sub(self.first.now)
    }

    /// The pids of the processes that have ended meanwhile.
    pub fn ended(&self) -> impl Iterator<Item = u32> {
        let mut pids: Vec<_> = self.first.units.iter().map(|unit| unit.pid).collect();
        pids.sort_unstable();
        pids.dedup();
        pids.into_iter().filter(|pid| self.last.units.iter().all(|unit| unit.pid != *pid))
    }

    pub fn judge(&mut self, look: Look) -> Verdict {
        let has_obeyed =
            |look: &Look| look.units.iter().any(|unit| unit.swap.terms.is_sent_out == self.is_out);
        let is_undone = has_obeyed(&self.last) && !has_obeyed(&look);
        self.last = look;
        if self.last.units.is_empty() {
            return Verdict::Halted("it has ended".into());
        } else if is_undone {
            return Verdict::Halted(format!(
                "`xsched {}` has come meanwhile",
                if self.is_out { "resume" } else { "swap" }
            ));
        }
        let left = self.pending().map(|unit| self.left(unit)).fold(0, u64::saturating_add);
        if left < self.best.1 {
            self.best = (self.last.now, left);
        }
        if self.pending().next().is_none() {
            return Verdict::Done;
        }
        let halt = |unit| self.obstacle(unit).or_else(|| self.stall(unit));
        if let Some(why) = self.pending().find_map(halt) {
            return Verdict::Halted(why);
        }
        // The totals of moves lag behind the stock by a batch.
        let whole = |unit| self.at_first(unit).map_or(0, |first| self.left(first));
        let moved = self
            .last
            .units
            .iter()
            .map(whole)
            .fold(0, u64::saturating_add)
            .saturating_sub(left)
            .max(self.moved());
        let place = if self.is_out { "host" } else { "device" };
        Verdict::Going(match self.pending().any(|unit| unit.swap.phase == Phase::Draining) {
            true if moved == 0 => "waiting for its work to end".into(),
            _ => format!("{} of {} moved to the {place}", Bytes(moved), Bytes(moved.saturating_add(left))),
        })
    }

    fn at_first(&self, unit: &Observed) -> Option<&Observed> {
        self.first.units.iter().find(|first| first.id == unit.id)
    }

    fn left(&self, unit: &Observed) -> u64 {
        if self.is_out { unit.swap.stock.movable } else { unit.swap.stock.away }
    }

    /// The units that are not yet where they are to be.
    fn pending(&self) -> impl Iterator<Item = &Observed> {
        self.last.units.iter().filter(|unit| {
            let swap = &unit.swap;
            let has_settled = swap.terms.is_sent_out && matches!(swap.phase, Phase::In | Phase::Out);
            match self.is_out {
                true if unit.grace > 0 => true,
                true => self.left(unit) > 0 || !(has_settled || self.last.stopped.contains(&unit.pid)),
                false => is_out(unit),
            }
        })
    }

    fn obstacle(&self, unit @ Observed { pid, swap, .. }: &Observed) -> Option<String> {
        if self.last.stopped.contains(pid) {
            return Some(format!("process {pid} is stopped. To continue it: `kill -CONT {pid}`"));
        }
        if !self.is_out {
            let delay = swap.live_wish(self.last.now)?.delay.filter(|delay| *delay != Delay::Queue)?;
            return Some(format!("process {pid} waits for {}. See `xsched why {pid}`", awaited(delay)));
        }
        if unit.grace > 0 {
            let left = Shown(unit.grace);
            return Some(format!(
                "process {pid} has been told to end, and is not kept out for the {left:#} left of its grace"
            ));
        }
        if self.is_silent && !swap.terms.is_sent_out {
            return Some(format!("process {pid} does not answer"));
        }
        // That of an earlier move may be gone when the process tries again.
        let is_new = self.at_first(unit).is_none_or(|first| first.swap.hindrance != swap.hindrance);
        let (hindrance, until) = swap.hindrance?;
        (is_new || until > self.first.now + PATIENCE)
            .then(|| format!("the memory of process {pid} cannot move, as {}", hindrance.reason()))
    }

    fn stall(&self, Observed { pid, swap, .. }: &Observed) -> Option<String> {
        let (now, wish) = (self.last.now, swap.live_wish(self.last.now));
        let is_idle = !self.is_out && swap.phase == Phase::Out && wish.is_none();
        let patience = if is_idle { IDLE_PATIENCE } else { PATIENCE };
        let reason = || match (swap.hindrance.filter(|(_, until)| now < *until), wish.and_then(|it| it.delay))
        {
            (Some((hindrance, _)), _) => {
                format!("the memory of process {pid} cannot move, as {}", hindrance.reason())
            }
            (_, Some(delay)) => format!("process {pid} waits for {}. See `xsched why {pid}`", awaited(delay)),
            _ if is_idle => {
                format!("process {pid} has no room, and is idle. It asks for room when it has work")
            }
            _ => format!("process {pid} has moved nothing for {:#}. See `xsched why {pid}`", Shown(patience)),
        };
        (now >= self.best.0 + patience).then(reason)
    }
}

fn awaited(delay: Delay) -> &'static str {
    match delay {
        Delay::Queue => "another process, which is served first",
        Delay::Turn => "the end of a busy equal's turn",
        Delay::Higher => "a process of higher priority to be idle for long enough",
        Delay::Room => "room, which is taken by memory that cannot move",
    }
}

#[cfg(test)]
mod tests {
    use sched_core::clock::NEVER;
    use sched_core::model::{Hindrance, Swap};

    use super::*;
    use crate::stats::swap::fixture::{stock, wish};
    use crate::timeline::fixture::{GPU, row};

    /// Process 1 at this second, with so many GiB on the device and on the host.
    fn look(second: u64, [movable, away]: [u64; 2], change: impl Fn(&mut Swap)) -> Look {
        let mut row = row(1, GPU, 0, "train.py");
        let swap = stock(&mut row, [1, movable, away]);
        (swap.moved_out, swap.moved_in) = (away << 30, movable << 30);
        change(swap);
        Look { units: vec![row.unit], stopped: Vec::new(), now: second * SECOND }
    }

    fn sent(swap: &mut Swap) {
        swap.terms.is_sent_out = true;
    }

    #[track_caller]
    fn assert_halted(verdict: Verdict, part: &str) {
        assert!(matches!(&verdict, Verdict::Halted(why) if why.contains(part)), "{verdict:?}");
    }

    #[test]
    fn the_opposite_command_ends_the_wait_and_the_whole_stays_the_same() {
        let mut course = Course::out(look(0, [8, 0], |_| {}));
        let within_a_batch = look(1, [5, 3], |it| (it.moved_out, it.terms.is_sent_out) = (0, true));
        assert_eq!(course.judge(within_a_batch), Verdict::Going("3 GiB of 8 GiB moved to the host".into()));
        assert_halted(course.judge(look(2, [6, 2], |_| {})), "`xsched resume` has come");
        let mut course = Course::back(look(0, [0, 8], sent));
        course.judge(look(1, [2, 6], |_| {}));
        assert_halted(course.judge(look(2, [2, 6], sent)), "`xsched swap` has come");
    }

    #[test]
    fn a_move_may_take_any_time_while_it_advances_and_no_longer() {
        let mut course = Course::out(look(0, [8, 0], |_| {}));
        let draining = look(9, [8, 0], |it| it.phase = Phase::Draining);
        assert_eq!(course.judge(draining), Verdict::Going("waiting for its work to end".into()));
        for second in [35, 64] {
            let verdict = course.judge(look(second, [6, 2], sent));
            assert_eq!(verdict, Verdict::Going("2 GiB of 8 GiB moved to the host".into()));
        }
        assert_halted(course.judge(look(65, [6, 2], sent)), "has moved nothing for 30s");
        let closing = look(66, [0, 8], |it| (it.terms.is_sent_out, it.phase) = (true, Phase::Leaving));
        assert!(matches!(course.judge(closing), Verdict::Going(_)));
        assert_eq!((course.judge(look(67, [0, 8], sent)), course.moved()), (Verdict::Done, 8 << 30));
    }

    #[test]
    fn only_a_new_or_lasting_hindrance_ends_the_wait() {
        let hindered =
            |second, until| look(second, [8, 0], |it| it.hindrance = Some((Hindrance::Work, until)));
        let mut course = Course::out(hindered(1, 9 * SECOND));
        assert!(
            course.refusal().is_none() && matches!(course.judge(hindered(2, 9 * SECOND)), Verdict::Going(_))
        );
        assert_halted(course.judge(hindered(19, 29 * SECOND)), Hindrance::Work.reason());
        assert!(Course::out(hindered(1, NEVER)).refusal().is_some());
    }

    #[test]
    fn a_stop_a_grace_a_silence_and_an_end_are_named() {
        let first = look(0, [8, 0], |_| {});
        let judge = |look| Course::out(first.clone()).judge(look);
        assert_halted(judge(Look { stopped: vec![1], ..first.clone() }), "`kill -CONT 1`");
        assert_eq!(judge(Look { stopped: vec![1], ..look(1, [0, 8], |_| {}) }), Verdict::Done);
        assert_halted(judge(Look::default()), "it has ended");
        let mut ending = first.clone();
        ending.units[0].grace = 20 * SECOND;
        assert_halted(judge(ending), "not kept out for the 20s left of its grace");
        let mut silent = Course { is_silent: true, ..Course::out(first.clone()) };
        assert_halted(silent.judge(first.clone()), "does not answer");

        let mut both = first.clone();
        both.units.push(row(2, GPU, 0, "worker").unit);
        let mut course = Course::out(both);
        assert_eq!(course.judge(look(1, [0, 8], sent)), Verdict::Done);
        assert_eq!(course.ended().collect::<Vec<_>>(), [2]);
    }

    #[test]
    fn a_return_waits_only_for_what_is_about_to_happen() {
        let judge = |second, wish| {
            let mut course = Course::back(look(0, [0, 8], sent));
            course.judge(look(0, [0, 8], |_| {}));
            course.judge(look(second, [0, 8], |it| it.wish = wish))
        };
        for going in [judge(2, None), judge(29, wish(None)), judge(29, wish(Some(Delay::Queue)))] {
            assert_eq!(going, Verdict::Going("0 B of 8 GiB moved to the device".into()));
        }
        assert_halted(judge(3, None), "is idle");
        assert_halted(judge(30, wish(Some(Delay::Queue))), "served first");
        assert_halted(judge(0, wish(Some(Delay::Room))), "memory that cannot move");
        assert_eq!(Course::back(look(0, [0, 8], sent)).judge(look(1, [8, 0], |_| {})), Verdict::Done);
    }
}
