//! Jobs and totals as a table, as JSON and as CSV.

use std::io::{self, BufWriter, Write};

use anstyle::Style;
use anyhow::Context;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use sched_core::model::duration::Shown;
use sched_core::model::time::MICROSECOND;
use serde::Serialize;

use super::jobs::{Ended, Total};
use super::read::Wait;
use crate::grid::Grid;
use crate::stats::Value;
use crate::{output, text, users};

/// A table shows so many columns of a name, and so many of those that a job has waited for.
const NAME_WIDTH: usize = 40;
const OBSTACLES: usize = 3;

#[derive(Clone, Copy)]
pub enum Format {
    Table,
    Json,
    Csv,
}

/// Writes moments in the user's time zone.
pub struct Clock(TimeZone);

/// Something that is listed.
pub trait Row {
    /// Each heading, and whether numbers stand beneath it.
    const COLUMNS: &[(&str, bool)];
    const FIELDS: &[&str];

    fn cells(&self, clock: &Clock) -> Vec<String>;
    fn fields(&self, clock: &Clock) -> Vec<String>;
    fn object(&self, clock: &Clock) -> impl Serialize;
}

pub fn print<R: Row>(rows: &[R], format: Format) -> anyhow::Result<()> {
    let clock = Clock(TimeZone::system());
    let out = BufWriter::with_capacity(1 << 16, io::stdout().lock());
    let written = match format {
        Format::Json => write_json(rows, &clock, out),
        Format::Csv => write_csv(rows, &clock, out),
        Format::Table => {
            let mut grid = Grid::new(R::COLUMNS.iter().copied());
            rows.iter().for_each(|row| grid.push(Style::new(), row.cells(&clock)));
            return output::print(grid);
        }
    };
    written.context("cannot write to standard output")
}

/// An array with a line for each row.
fn write_json(rows: &[impl Row], clock: &Clock, mut out: impl Write) -> io::Result<()> {
    out.write_all(b"[")?;
    for (index, row) in rows.iter().enumerate() {
        out.write_all(if index == 0 { b"\n" } else { b",\n" })?;
        serde_json::to_writer(&mut out, &row.object(clock))?;
    }
    out.write_all(if rows.is_empty() { b"]\n" } else { b"\n]\n" })?;
    out.flush()
}

fn write_csv<R: Row>(rows: &[R], clock: &Clock, out: impl Write) -> io::Result<()> {
    // Where a spreadsheet splits at semicolons, only quotes keep a name in one cell.
    let mut csv = csv::WriterBuilder::new().quote_style(csv::QuoteStyle::NonNumeric).from_writer(out);
    csv.write_record(R::FIELDS)?;
    rows.iter().try_for_each(|row| csv.write_record(row.fields(clock)))?;
    csv.flush()
}

/// Keeps a spreadsheet from taking a name for a formula, a number or a date.
fn as_text(name: &str) -> String {
    let name = text::safe(name);
    let first = name.trim_start().chars().next();
    let is_other = |c: char| "=+-@.'\u{ff1d}\u{ff0b}\u{ff0d}\u{ff20}".contains(c) || c.is_ascii_digit();
    if first.is_some_and(is_other) { format!("'{name}") } else { name }
}

fn seconds(micros: u64) -> f64 {
    micros as f64 / 1e6
}

fn shown(micros: u64) -> String {
    Shown(micros.saturating_mul(MICROSECOND)).to_string()
}

impl Clock {
    /// Local time to the second, as people and spreadsheets read it.
    fn local(&self, moment: Timestamp) -> String {
        self.0.to_datetime(moment).strftime("%F %T").to_string()
    }

    fn with_offset(&self, moment: Timestamp) -> String {
        format!("{:.3}", moment.display_with_offset(self.0.to_offset(moment)))
    }
}

/// Such as `serve.py (ada) 2m05s, cap 9.0s`.
fn obstacles(waits: &[Wait], name_width: usize) -> String {
    let obstacle = |Wait { reason, job, micros }: &Wait| match job {
        Some(job) => {
            format!("{} ({}) {}", text::fit(&job.name, name_width), users::name(job.uid), shown(*micros))
        }
        None => format!("{reason} {}", shown(*micros)),
    };
    waits.iter().map(obstacle).collect::<Vec<_>>().join(", ")
}

/// Such as `7.4G, 512M×3`, in the order of the devices' ids.
fn peaks(peaks: &[(u64, u64)]) -> String {
    let sizes: Vec<_> = peaks.iter().map(|(_, bytes)| Value::memory(*bytes).to_string()).collect();
    let alike = |sizes: &[String]| match sizes {
        [only] => only.clone(),
        _ => format!("{}×{}", sizes[0], sizes.len()),
    };
    sizes.chunk_by(PartialEq::eq).map(alike).collect::<Vec<_>>().join(", ")
}

fn highest(peaks: &[(u64, u64)]) -> Option<u64> {
    peaks.iter().map(|(_, bytes)| *bytes).max()
}

#[derive(Serialize)]
struct JobObject<'a> {
    job: &'a str,
    job_id: String,
    user: String,
    uid: u32,
    start: String,
    end: String,
    outcome: &'a str,
    devices: usize,
    device_seconds: f64,
    held_seconds: f64,
    held_by: Vec<WaitObject<'a>>,
    memory_peak_bytes: Option<u64>,
    memory_peaks: Vec<PeakObject>,
}

#[derive(Serialize)]
struct PeakObject {
    device: Value,
    bytes: u64,
}

#[derive(Serialize)]
struct WaitObject<'a> {
    reason: &'a str,
    job: Option<&'a str>,
    job_id: Option<String>,
    user: Option<String>,
    seconds: f64,
}

impl Row for Ended {
    const COLUMNS: &[(&str, bool)] = &[
        ("USER", false),
        ("JOB", false),
        ("ID", false),
        ("START", false),
        ("END", false),
        ("OUTCOME", false),
        ("DEVICE", true),
        ("HELD", true),
        ("PEAK", true),
        ("HELD BY", false),
    ];
    const FIELDS: &[&str] = &[
        "job",
        "job_id",
        "user",
        "uid",
        "start",
        "end",
        "outcome",
        "devices",
        "device_seconds",
        "held_seconds",
        "held_by",
        "memory_peak_bytes",
        "memory_peaks",
    ];

    fn cells(&self, clock: &Clock) -> Vec<String> {
        let obstacles = obstacles(&self.waits[..self.waits.len().min(OBSTACLES)], NAME_WIDTH);
        vec![
            users::name(self.job.uid),
            text::fit(&self.job.name, NAME_WIDTH),
            self.job.id.to_string(),
            clock.local(self.start),
            clock.local(self.end),
            self.outcome.into(),
            shown(self.device_micros),
            shown(self.held_micros),
            if self.peaks.is_empty() { "-".into() } else { peaks(&self.peaks) },
            if obstacles.is_empty() { "-".into() } else { obstacles },
        ]
    }

    fn fields(&self, clock: &Clock) -> Vec<String> {
        let peaks: Vec<_> =
            self.peaks.iter().map(|(device, bytes)| format!("{device:016x}={bytes}")).collect();
        vec![
            as_text(&self.job.name),
            self.job.id.to_string(),
            as_text(&users::name(self.job.uid)),
            self.job.uid.to_string(),
            clock.local(self.start),
            clock.local(self.end),
            self.outcome.into(),
            self.devices.to_string(),
            seconds(self.device_micros).to_string(),
            seconds(self.held_micros).to_string(),
            as_text(&obstacles(&self.waits, usize::MAX)),
            highest(&self.peaks).map(|bytes| bytes.to_string()).unwrap_or_default(),
            peaks.join(" "),
        ]
    }

    fn object(&self, clock: &Clock) -> impl Serialize {
        let held_by = self.waits.iter().map(|Wait { reason, job, micros }| WaitObject {
            reason,
            job: job.as_ref().map(|job| &*job.name),
            job_id: job.as_ref().map(|job| job.id.to_string()),
            user: job.as_ref().map(|job| users::name(job.uid)),
            seconds: seconds(*micros),
        });
        JobObject {
            job: &self.job.name,
            job_id: self.job.id.to_string(),
            user: users::name(self.job.uid),
            uid: self.job.uid,
            start: clock.with_offset(self.start),
            end: clock.with_offset(self.end),
            outcome: self.outcome,
            devices: self.devices,
            device_seconds: seconds(self.device_micros),
            held_seconds: seconds(self.held_micros),
            held_by: held_by.collect(),
            memory_peak_bytes: highest(&self.peaks),
            memory_peaks: self
                .peaks
                .iter()
                .map(|&(id, bytes)| PeakObject { device: Value::Device(id), bytes })
                .collect(),
        }
    }
}

#[derive(Serialize)]
struct TotalObject {
    user: String,
    uid: u32,
    jobs: u64,
    device_seconds: f64,
    held_seconds: f64,
}

impl Row for Total {
    const COLUMNS: &[(&str, bool)] = &[("USER", false), ("JOBS", true), ("DEVICE", true), ("HELD", true)];
    const FIELDS: &[&str] = &["user", "uid", "jobs", "device_seconds", "held_seconds"];

    fn cells(&self, _: &Clock) -> Vec<String> {
        let user = users::name(self.uid);
        vec![user, self.jobs.to_string(), shown(self.device_micros), shown(self.held_micros)]
    }

    fn fields(&self, _: &Clock) -> Vec<String> {
        let [device, held] = [self.device_micros, self.held_micros].map(|micros| seconds(micros).to_string());
        vec![as_text(&users::name(self.uid)), self.uid.to_string(), self.jobs.to_string(), device, held]
    }

    fn object(&self, _: &Clock) -> impl Serialize {
        TotalObject {
            user: users::name(self.uid),
            uid: self.uid,
            jobs: self.jobs,
            device_seconds: seconds(self.device_micros),
            held_seconds: seconds(self.held_micros),
        }
    }
}
