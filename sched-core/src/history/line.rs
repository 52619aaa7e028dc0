//! A record as a line of JSON. docs/history.md describes it, and `cli/src/history/line.rs` reads it.
//!
//! Files outlive releases. A key may be added, but any other change needs a new [`VERSION`].

use std::fmt::{self, Write};

use crate::model::time::{MICROSECOND, MILLISECOND};
use crate::model::{End, Job, Obstacle, Record};

pub const VERSION: u32 = 1;
/// A line of any version begins so, and has these bytes nowhere else.
pub const LINE_START: &str = r#"{"v":"#;

pub fn lines(records: &[Record]) -> String {
    records.iter().map(|record| Line(record).to_string()).collect()
}

struct Line<'a>(&'a Record);

impl fmt::Display for Line<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Record {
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
            memory_peak,
        } = self.0;
        let [job_began, began, seen] = [job_began, began, last_seen].map(|moment| moment / MILLISECOND);
        let [device_us, held_us] = [device_time, held_time].map(|time| time / MICROSECOND);
        let end = match end {
            End::NotYet => "not yet",
            End::Exited => "exited",
            End::Killed => "killed",
        };
        write!(f, r#"{LINE_START}{VERSION},"unit":"{unit:x}",{},"job_began":{job_began},"#, Named(job))?;
        write!(f, r#""began":{began},"seen":{seen},"end":"{end}","device":"{:x}","#, device.0)?;
        write!(f, r#""device_us":{device_us},"held_us":{held_us}"#)?;
        if *memory_peak > 0 {
            write!(f, r#","memory_peak":{memory_peak}"#)?;
        }
        for (index, (obstacle, time)) in waits.iter().enumerate() {
            f.write_str(if index == 0 { r#","waits":["# } else { "," })?;
            match obstacle {
                Obstacle::Job(job) => write!(f, r#"{{"for":"job",{}"#, Named(job)),
                Obstacle::OtherJobs => f.write_str(r#"{"for":"others""#),
                Obstacle::Cap => f.write_str(r#"{"for":"cap""#),
                Obstacle::Pause => f.write_str(r#"{"for":"pause""#),
                Obstacle::Priority => f.write_str(r#"{"for":"priority""#),
            }?;
            write!(f, r#","us":{}}}"#, time / MICROSECOND)?;
        }
        f.write_str(if waits.is_empty() { "}\n" } else { "]}\n" })
    }
}

/// The keys that name a job.
struct Named<'a>(&'a Job);

impl fmt::Display for Named<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Job { id, name, user } = self.0;
        write!(f, r#""id":"{id}","uid":{user},"name":""#)?;
        for c in name.chars() {
            match c {
                '"' | '\\' => write!(f, "\\{c}"),
                // JSON allows some of these, but the file may be shown on a terminal.
                _ if c.is_control() => write!(f, "\\u{:04x}", u32::from(c)),
                _ => f.write_char(c),
            }?;
        }
        f.write_char('"')
    }
}
