//! Measures one device with two probes under the preload, in a domain of their own.

use std::ffi::OsStr;
use std::path::Path;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use sched_core::clock::{MILLISECOND, Nanos, SECOND};
use sched_core::model;
use sched_core::table::{Admin, Domain};
use tempfile::TempDir;

use super::child::Probe;
use super::protocol::{Address, Request, Span};
use super::race::{self, Work};
use super::report::{Latencies, Latency};

pub const URGENT_PRIORITY: i32 = 10;
/// The background's two kinds of work. Each outlasts the requests that are timed beside it.
const LONG_KERNELS: Work = Work { kernels: 20, length: 20 * MILLISECOND };
const DEEP_QUEUE: Work = Work { kernels: 400, length: MILLISECOND };
/// Time enough for the library to find that its slices have no effect, and to turn to holds.
const CONTENTION: Work = Work { kernels: 50, length: 20 * MILLISECOND };
/// The urgent probe does as much in so many requests. Without pauses the other would be held, whatever the slices do.
const CONTENDING: u32 = 25;
const PING: Nanos = 300 * MILLISECOND;
/// Time for a kernel that has been submitted to start, and for a change of priority to be felt.
const HEAD_START: Duration = Duration::from_millis(2);

/// What all measurements have in common.
#[derive(Clone, Copy)]
pub struct Setup<'a> {
    pub preload: &'a OsStr,
    pub timeout: Duration,
    pub max_level: u8,
}

impl Setup<'_> {
    /// Starts a probe under the preload.
    pub fn member(&self, domain: &Path, priority: i32, settings: &[(&str, &str)]) -> Result<Probe> {
        Probe::start(self.timeout, |command| {
            command
                .env("LD_PRELOAD", self.preload)
                .env(crate::domain::VARIABLE, domain)
                .env("XSCHED_PRIORITY", priority.to_string())
                .env("XSCHED_MAX_LEVEL", self.max_level.to_string())
                .env("XSCHED_LOG", "info")
                .envs(settings.iter().copied())
        })
    }
}

pub fn temporary_domain() -> Result<TempDir> {
    TempDir::with_prefix("xsched-doctor-").context("cannot make a temporary domain")
}

/// The rounds of a kernel that takes `length`.
pub fn rounds(rounds_per_nanosecond: f64, length: Nanos) -> u32 {
    ((rounds_per_nanosecond * length as f64) as u32).max(1)
}

#[derive(Default)]
pub struct Measurement {
    /// The level that the library chose; zero if it did not schedule the probes.
    pub reported: u8,
    /// The highest level that had its effect; zero if none had.
    pub level: u8,
    /// Whether `level` took a lower `XSCHED_MAX_LEVEL` than the user has.
    pub needs_limit: bool,
    /// At `level`.
    pub latencies: Latencies,
    pub messages: Vec<String>,
}

/// If a level has no effect, tries again with `XSCHED_MAX_LEVEL` below it, as the user would have to.
pub fn device(setup: &Setup, address: Address) -> Result<Measurement> {
    let mut measurement = Measurement::default();
    let mut max_level = setup.max_level;
    loop {
        let mut pair = Pair::start(setup, address, max_level)?;
        // A level can turn out to be missing at its first use, so it is read after these.
        measurement.latencies = pair.latencies()?;
        let level = pair.reported_level();
        measurement.reported = measurement.reported.max(level);
        measurement.level = pair.effect_of(level)?;
        if (level, measurement.level) == (3, 0) {
            pair.contend()?;
            measurement.level = pair.effect_of(level)?;
            measurement.latencies = pair.latencies()?;
        }
        for message in [&pair.background, &pair.urgent].into_iter().flat_map(Probe::messages) {
            if !measurement.messages.contains(&message) {
                measurement.messages.push(message);
            }
        }
        if measurement.level > 0 || level <= 1 {
            measurement.needs_limit = max_level < setup.max_level;
            measurement.latencies.at_equal_priority = pair.latency_among_equals()?;
            return Ok(measurement);
        }
        max_level = level.min(max_level) - 1;
    }
}

struct Pair {
    background: Probe,
    urgent: Probe,
    rounds_per_nanosecond: f64,
    domain: TempDir,
}

impl Pair {
    fn start(setup: &Setup, address: Address, max_level: u8) -> Result<Self> {
        let domain = temporary_domain()?;
        let start = |priority| Setup { max_level, ..*setup }.member(domain.path(), priority, &[]);
        let (mut background, mut urgent) = (start(0)?, start(URGENT_PRIORITY)?);
        [&mut background, &mut urgent].into_iter().for_each(|probe| probe.send(&Request::Open(address)));
        [&mut background, &mut urgent].into_iter().try_for_each(Probe::answer::<()>)?;
        let rounds_per_nanosecond = urgent.ask(&Request::Calibrate)?;
        Ok(Self { background, urgent, rounds_per_nanosecond, domain })
    }

    fn admin(&self) -> Option<Admin> {
        Admin::open(&Domain::new(Some(self.domain.path()))).ok()
    }

    /// The lower of the two probes' levels.
    fn reported_level(&self) -> u8 {
        let units = self.admin().map(|admin| admin.units()).unwrap_or_default();
        let level =
            |probe: &Probe| units.iter().find(|unit| unit.pid == probe.pid()).map_or(0, |unit| unit.level);
        level(&self.background).min(level(&self.urgent))
    }

    fn request(&self, Work { kernels, length }: Work, announced: u32) -> Request {
        Request::Run { kernels, rounds: rounds(self.rounds_per_nanosecond, length), announced }
    }

    /// Calls `urgent` once the background has submitted `announced` kernels of `work`, and waits for both.
    fn beside<T>(
        &mut self,
        work: Work,
        announced: u32,
        urgent: impl FnOnce(&mut Probe) -> Result<T>,
    ) -> Result<(Span, T)> {
        self.background.ask::<()>(&self.request(work, announced))?;
        thread::sleep(HEAD_START);
        let result = urgent(&mut self.urgent)?;
        Ok((self.background.answer()?, result))
    }

    /// The best effect that the library has at its level `reported`. Level 2 includes level 1; level 3 stands alone.
    fn effect_of(&mut self, reported: u8) -> Result<u8> {
        for level in (if reported == 3 { 3 } else { 1 }..=reported).rev() {
            if race::is_won(|| self.trial(level))? {
                return Ok(level);
            }
        }
        Ok(0)
    }

    /// Waits a moment for the library to see that the urgent probe has paused. Above one that never does, it holds the
    /// background, which would hide slices that have no effect.
    fn await_pause(&self) {
        let Some(admin) = self.admin() else { return };
        let is_busy = || admin.units().iter().any(|unit| unit.pid == self.urgent.pid() && unit.busy);
        (0..100).take_while(|_| is_busy()).for_each(|_| thread::sleep(HEAD_START));
    }

    fn trial(&mut self, level: u8) -> Result<(Span, Span)> {
        self.await_pause();
        let ((work, announced), request) = (race::background(level), self.request(race::URGENT, 0));
        self.beside(work, announced, |urgent| urgent.ask::<()>(&request).and_then(|()| urgent.answer()))
    }

    /// Keeps both probes busy at once.
    fn contend(&mut self) -> Result<()> {
        let request = self.request(Work { kernels: CONTENTION.kernels / CONTENDING, ..CONTENTION }, 0);
        let urgent = |urgent: &mut Probe| {
            (0..CONTENDING).try_for_each(|_| {
                thread::sleep(2 * HEAD_START);
                urgent.ask::<()>(&request).and_then(|()| urgent.answer::<Span>()).map(drop)
            })
        };
        self.beside(CONTENTION, 1, urgent).map(drop)
    }

    fn latencies(&mut self) -> Result<Latencies> {
        Ok(Latencies {
            alone: summary(self.urgent.ask::<Vec<Span>>(&Request::Ping(PING / 2))?),
            beside_long_kernels: self.latency_beside(LONG_KERNELS)?,
            beside_deep_queue: self.latency_beside(DEEP_QUEUE)?,
            at_equal_priority: None,
        })
    }

    /// Requests that came after the background had ended do not count.
    fn latency_beside(&mut self, work: Work) -> Result<Option<Latency>> {
        let (background, requests) =
            self.beside(work, 1, |urgent| urgent.ask::<Vec<Span>>(&Request::Ping(PING)))?;
        Ok(summary(requests.into_iter().filter(|request| request.start < background.end)))
    }

    /// The latency with both probes at one priority, which leaves them to the device's own sharing. The urgent
    /// probe does not get its priority back.
    fn latency_among_equals(&mut self) -> Result<Option<Latency>> {
        let request = model::Request { priority: Some(0), ..model::Request::default() };
        let is_equal = self.admin().is_some_and(|admin| admin.steer(self.urgent.pid(), &request).is_ok());
        if is_equal { self.latency_beside(LONG_KERNELS) } else { Ok(None) }
    }
}

fn summary(requests: impl IntoIterator<Item = Span>) -> Option<Latency> {
    let mut times: Vec<_> = requests.into_iter().map(|request| request.end - request.start).collect();
    times.sort_unstable();
    let seconds = |time: &Nanos| *time as f64 / SECOND as f64;
    let max_seconds = times.last().map(seconds)?;
    Some(Latency { requests: times.len(), median_seconds: seconds(&times[times.len() / 2]), max_seconds })
}
