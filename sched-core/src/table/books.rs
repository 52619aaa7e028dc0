//! A unit's record and its step times, as they lie beside its slot.
//!
//! Only the slot's owner writes them. A reader may get parts of two writes, which differ by a moment.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use super::text::Text;
use crate::model::time::Nanos;
use crate::model::{
    DeviceId, End, Job, JobId, LONGEST_NAME, Obstacle, RecentSteps, Record, STEP_BOUNDS, StepTimes, Waits,
};

/// The most jobs that a unit's waits name.
pub const NAMED_OBSTACLES: usize = 6;
/// Sums of some hundred times up to this cannot overflow.
const MOST_TIME: Nanos = Nanos::MAX >> 10;
const NAMELESS: [Obstacle; 4] = [Obstacle::OtherJobs, Obstacle::Cap, Obstacle::Pause, Obstacle::Priority];

fn store<const COUNT: usize>(words: &[AtomicU64; COUNT], values: [u64; COUNT]) {
    words.iter().zip(values).for_each(|(word, value)| word.store(value, Relaxed));
}

fn load<const COUNT: usize>(words: &[AtomicU64; COUNT]) -> [u64; COUNT] {
    words.each_ref().map(|word| word.load(Relaxed))
}

#[repr(C)]
struct JobLabel<const ROOM: usize> {
    /// Its id and its user.
    numbers: [AtomicU64; 2],
    name: Text<ROOM>,
}

impl<const ROOM: usize> JobLabel<ROOM> {
    fn write(&self, job: &Job) {
        store(&self.numbers, [job.id.0, job.user.into()]);
        self.name.set(&job.name);
    }

    fn read(&self) -> Job {
        let [id, user] = load(&self.numbers);
        Job { id: JobId(id), user: user as u32, name: self.name.get() }
    }
}

/// All zeros is no record, and every bit pattern is safe to read.
#[repr(C)]
pub struct RecordPage {
    /// Those of [`Record`], in its order.
    numbers: [AtomicU64; 7],
    /// The id of the unit, once its process has begun to exit.
    exited: AtomicU64,
    job: JobLabel<LONGEST_NAME>,
    /// The waits for each of `obstacles`, and then for each of [`NAMELESS`].
    waits: [AtomicU64; NAMED_OBSTACLES + NAMELESS.len()],
    obstacles: [JobLabel<48>; NAMED_OBSTACLES],
}

assert_layout!(RecordPage, 736: numbers 0, exited 56, job 64, waits 272, obstacles 352);

impl RecordPage {
    pub(super) fn write(&self, record: &Record) {
        let Record { unit, job_began, began, last_seen, device, device_time, held_time, .. } = *record;
        store(&self.numbers, [unit, job_began, began, last_seen, device.0, device_time, held_time]);
        self.job.write(&record.job);
        let (mut times, mut places) =
            ([0; NAMED_OBSTACLES + NAMELESS.len()], self.obstacles.iter().enumerate());
        for (obstacle, time) in &record.waits {
            let place = if let Obstacle::Job(job) = obstacle {
                places.next().inspect(|(_, label)| label.write(job)).map(|(place, _)| place)
            } else {
                NAMELESS.iter().position(|it| it == obstacle).map(|place| NAMED_OBSTACLES + place)
            };
            times[place.unwrap_or(NAMED_OBSTACLES)] += time;
        }
        store(&self.waits, times);
    }

    pub(super) fn unit(&self) -> u64 {
        self.numbers[0].load(Relaxed)
    }

    /// Safe in a signal handler.
    pub fn note_exit(&self, unit: u64) {
        if self.unit() == unit {
            self.exited.store(unit, SeqCst);
        }
    }

    pub(super) fn read(&self, has_ended: bool) -> Record {
        let [unit, job_began, began, last_seen, device, device_time, held_time] = load(&self.numbers);
        let end = match self.exited.load(SeqCst) {
            _ if !has_ended => End::NotYet,
            exited if exited == unit => End::Exited,
            _ => End::Killed,
        };
        let obstacles = self.obstacles.iter().map(|label| Obstacle::Job(label.read())).chain(NAMELESS);
        let times = load(&self.waits).map(|time| time.min(MOST_TIME));
        let mut waits: Waits = obstacles.zip(times).filter(|(_, time)| *time > 0).collect();
        waits.sort_by_key(|(_, time)| std::cmp::Reverse(*time));
        let [device_time, held_time] = [device_time, held_time].map(|time| time.min(MOST_TIME));
        let (job, device) = (self.job.read(), DeviceId(device));
        Record {
            unit,
            job,
            job_began,
            began,
            last_seen,
            end,
            device,
            device_time,
            held_time,
            waits,
            memory_peak: 0,
        }
    }
}

/// All zeros is no steps, and every bit pattern is safe to read.
#[repr(C)]
pub struct StepsPage {
    buckets: [AtomicU64; STEP_BOUNDS + 1],
    total: AtomicU64,
    /// Those of [`RecentSteps`] in its order. The last is 0 for no obstacle, 1 for a job, or 2 more than its place in
    /// [`NAMELESS`].
    recent: [AtomicU64; 6],
    waited_for: JobLabel<48>,
}

assert_layout!(StepsPage, 288: buckets 0, total 168, recent 176, waited_for 224);

impl StepsPage {
    pub fn write(&self, steps: &StepTimes) {
        store(&self.buckets, steps.buckets);
        self.total.store(steps.total, Relaxed);
        let RecentSteps { count, p50, p99, total, waited, waited_for } =
            steps.recent.clone().unwrap_or_default();
        let kind = waited_for.map_or(0, |obstacle| {
            if let Obstacle::Job(job) = &obstacle {
                self.waited_for.write(job);
            }
            NAMELESS.iter().position(|it| *it == obstacle).map_or(1, |place| place as u64 + 2)
        });
        store(&self.recent, [count, p50, p99, total, waited, kind]);
    }

    pub(super) fn read(&self) -> StepTimes {
        let [count, p50, p99, total, waited, kind] = load(&self.recent).map(|number| number.min(MOST_TIME));
        let waited_for = match kind {
            0 => None,
            1 => Some(Obstacle::Job(self.waited_for.read())),
            _ => NAMELESS.get(kind as usize - 2).cloned(),
        };
        StepTimes {
            buckets: load(&self.buckets).map(|count| count.min(MOST_TIME)),
            total: self.total.load(Relaxed).min(MOST_TIME),
            recent: (count > 0).then(|| RecentSteps {
                count,
                p50,
                p99,
                total,
                waited: waited.min(total),
                waited_for,
            }),
        }
    }
}
