//! What a unit keeps for people: its totals, for whom it has waited, and how long its steps take.

use crate::model::time::{Nanos, SECOND};
use crate::model::{Histogram, Hold, Job, JobId, Obstacle, RecentSteps, Status, StepTimes, Waited, Waits};
use crate::table::NAMED_OBSTACLES;

/// A period of steps ends after the first of these if it has had enough for a 99th percentile, else after the second.
const PERIOD: (Nanos, Nanos) = (10 * SECOND, 300 * SECOND);
const ENOUGH_STEPS: u64 = 100;

#[derive(Default)]
pub(super) struct Books {
    /// What it has last published.
    pub status: Status,
    /// The device time and the held time of the units whose queues have come back to this one.
    pub taken_over: [Nanos; 2],
    pub waits: Waits,
    steps: StepTimes,
    /// The present period comes last. Together they are the recent past.
    periods: [Period; 2],
    /// Whether the steps differ from those last given.
    has_news: bool,
    /// When its priority or its latency target last changed, after it had made steps.
    steered_at: Option<Nanos>,
}

#[derive(Default)]
struct Period {
    began_at: Nanos,
    steps: Histogram,
    waits: Waits,
}

/// With too many jobs, the one that has cost least goes unnamed.
fn add(waits: &mut Waits, obstacle: &Obstacle, time: Nanos) {
    let is_job = |obstacle: &Obstacle| matches!(obstacle, Obstacle::Job(_));
    let is_same = |known: &Obstacle| match (known, obstacle) {
        (Obstacle::Job(known), Obstacle::Job(job)) => known.id == job.id,
        _ => known == obstacle,
    };
    if let Some((_, sum)) = waits.iter_mut().find(|(known, _)| is_same(known)) {
        *sum += time;
    } else {
        if is_job(obstacle)
            && waits.iter().filter(|(known, _)| is_job(known)).count() == NAMED_OBSTACLES
            && let Some(least) = waits.iter().rposition(|(known, _)| is_job(known))
        {
            let (_, time) = waits.remove(least);
            add(waits, &Obstacle::OtherJobs, time);
        }
        waits.push((obstacle.clone(), time));
    }
    waits.sort_by_key(|(_, time)| std::cmp::Reverse(*time));
}

impl Books {
    /// `look_up` is asked once for each job.
    pub fn note_wait(
        &mut self,
        Waited { why, job, time }: Waited,
        look_up: impl FnOnce(JobId) -> Option<Job>,
    ) {
        let known = self.waits.iter().find(|(it, _)| matches!(it, Obstacle::Job(known) if known.id == job));
        let obstacle = match (why, known) {
            (Hold::Rival, Some((known, _))) => known.clone(),
            (Hold::Rival, None) => look_up(job).map_or(Obstacle::OtherJobs, Obstacle::Job),
            (Hold::Cap, _) => Obstacle::Cap,
            (Hold::Pause, _) => Obstacle::Pause,
            (Hold::Priority, _) => Obstacle::Priority,
        };
        add(&mut self.waits, &obstacle, time);
        add(&mut self.periods[1].waits, &obstacle, time);
        self.has_news = true;
    }

    /// Steps under another priority or target say nothing of the present. But a program that changes those all the time
    /// would have no recent steps at all.
    pub fn note_status(&mut self, status: Status, now: Nanos) {
        let terms = |status: &Status| (status.hints.priority, status.hints.latency);
        let is_steered = terms(&std::mem::replace(&mut self.status, status)) != terms(&status);
        if is_steered
            && self.periods.iter().any(|period| period.steps.total > 0)
            && self.steered_at.replace(now).is_none_or(|at| now >= at + PERIOD.0)
        {
            (self.periods, self.has_news) = (Default::default(), true);
        }
    }

    pub fn take_over(&mut self, other: &Self, held_time: Nanos) {
        self.taken_over =
            [self.taken_over[0] + other.status.usage.device_time, self.taken_over[1] + held_time];
        other.waits.iter().for_each(|(obstacle, time)| add(&mut self.waits, obstacle, *time));
    }

    /// Takes in the steps that have `ended`. Returns all, unless they are as at the last call and `is_written`.
    pub fn steps(&mut self, ended: Option<Histogram>, is_written: bool, now: Nanos) -> Option<&StepTimes> {
        let present = &mut self.periods[1];
        if let Some(ended) = ended {
            ended.add_to(&mut self.steps);
            present.steps.add(&ended);
            self.has_news = true;
        }
        let length = if present.steps.count() >= ENOUGH_STEPS { PERIOD.0 } else { PERIOD.1 };
        if present.began_at == 0 || now >= present.began_at + length {
            self.periods[0] = std::mem::replace(present, Period { began_at: now, ..Period::default() });
            self.has_news = true;
        }
        (std::mem::take(&mut self.has_news) || !is_written).then(|| {
            self.steps.recent = self.recent();
            &self.steps
        })
    }

    fn recent(&self) -> Option<RecentSteps> {
        let (mut steps, mut waits) = (Histogram::default(), Waits::new());
        for period in self.periods.iter().filter(|period| period.steps.total > 0) {
            steps.add(&period.steps);
            period.waits.iter().for_each(|(obstacle, time)| add(&mut waits, obstacle, *time));
        }
        Some(RecentSteps {
            count: steps.count(),
            p50: steps.percentile(50)?,
            p99: steps.percentile(99)?,
            total: steps.total,
            waited: waits.iter().map(|(_, time)| time).sum(),
            waited_for: waits.into_iter().next().map(|(obstacle, _)| obstacle),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::time::MILLISECOND;

    fn job(id: JobId) -> Option<Job> {
        Some(Job { id, ..Job::default() })
    }

    #[test]
    fn no_waited_time_is_lost_and_the_worst_obstacle_keeps_its_name() {
        let mut books = Books::default();
        for (id, time) in [(1, 1000)].into_iter().chain((2..50).map(|id| (id, 10))) {
            books.note_wait(Waited { why: Hold::Rival, job: JobId(id), time }, job);
        }
        assert_eq!(
            books.waits[..2],
            [(Obstacle::Job(job(JobId(1)).unwrap()), 1000), (Obstacle::OtherJobs, 430)]
        );
        assert_eq!(books.waits.iter().map(|(_, time)| time).sum::<u64>(), 1480);
    }

    fn steps(length: Nanos, count: u32) -> Option<Histogram> {
        let mut counts = vec![0; Histogram::BINS];
        counts[Histogram::bin(length)] = count;
        Some(Histogram { counts, total: length * u64::from(count) })
    }

    #[test]
    fn a_new_priority_begins_the_recent_past_anew_unless_it_changes_all_the_time() {
        let mut books = Books::default();
        let counts =
            [(1, 5), (2, 5), (3, 10), (4, 10), (5, 0), (6, 10), (17, 0)].map(|(second, priority)| {
                let mut status = Status::default();
                status.hints.priority = priority;
                books.note_status(status, second * SECOND);
                books.steps(None, false, second * SECOND);
                books
                    .steps(steps(MILLISECOND, 1), false, second * SECOND)
                    .unwrap()
                    .recent
                    .as_ref()
                    .unwrap()
                    .count
            });
        assert_eq!(counts, [1, 2, 1, 2, 3, 4, 1]);
    }

    #[test]
    fn old_steps_leave_the_percentiles_and_stay_in_the_buckets() {
        let mut books = Books::default();
        let mut at = |second, ended| books.steps(ended, false, second * SECOND).cloned().unwrap();
        let p99 = |times: StepTimes| times.recent.map(|recent| (recent.p99 + MILLISECOND / 2) / MILLISECOND);
        assert_eq!(p99(at(1, None)), None);
        assert_eq!(p99(at(11, steps(8 * MILLISECOND, 200))), Some(8));
        assert_eq!(p99(at(15, steps(MILLISECOND, 200))), Some(8));
        assert_eq!(p99(at(21, None)), Some(1));
        assert_eq!(p99(at(320, None)), Some(1));
        let last = at(321, None);
        assert_eq!((last.buckets.iter().sum::<u64>(), last.recent), (400, None));
    }
}
