//! `xsched trace`: the timeline as a file in Chrome's trace event format, written as it goes.

mod swap;

use std::collections::HashMap;
use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Context;
use clap::ValueHint;
use sched_core::clock::{self, MICROSECOND, NEVER, Nanos};
use sched_core::model::State;
use sched_core::table::Cause;
use serde_json::{Value, json};

use self::swap::Follower;
use crate::interrupt::Interrupt;
use crate::output;
use crate::stats::{self, Row};
use crate::timeline::{POLL, Reader, Span, Timeline};

/// Tracks are shown as threads. Their ids start above every pid, so that none is taken for a main thread.
const FIRST_TRACK: u32 = 1 << 22;

#[derive(clap::Args)]
#[command(
    after_help = "Every process has a track for each device that it uses. The track shows when it was \
    busy, and within that when it was running, yielding, held or paused, and for whom. One that may be \
    swapped has another, with its moves. Open the file at ui.perfetto.dev."
)]
pub struct Args {
    /// The JSON file to write, or - for standard output
    #[arg(short, long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    output: PathBuf,
    /// How long to record [default: until Ctrl-C]
    #[arg(long, value_name = "N", value_parser = parse_seconds, allow_negative_numbers = true)]
    seconds: Option<Nanos>,
}

fn parse_seconds(text: &str) -> Result<Nanos, &'static str> {
    let duration = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    let nanos = duration.map(|duration| duration.as_nanos().try_into().unwrap_or(NEVER));
    nanos.filter(|nanos| *nanos > 0).ok_or("give a number above 0, such as 5 or 0.5")
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let mut reader = Reader::start()?;
    let cannot_write = || format!("cannot write {}", args.output.display());
    let file: Box<dyn Write> = match args.output.to_str() {
        Some("-") => Box::new(io::stdout().lock()),
        _ => Box::new(crate::domain::create_output(&args.output).with_context(cannot_write)?),
    };
    let interrupt = Interrupt::to_end()?;
    let start = reader.timeline.known_until();
    let end = args.seconds.map_or(NEVER, |seconds| start.saturating_add(seconds));

    let mut trace = Trace::begin(BufWriter::new(file)).with_context(cannot_write)?;
    trace.swaps_until = start;
    trace.poll(&mut reader).with_context(cannot_write)?;
    if args.seconds.is_none() {
        output::say("recording; Ctrl-C ends the trace");
    }
    loop {
        std::thread::sleep(POLL);
        if interrupt.take() || clock::now() >= end {
            break;
        }
        trace.poll(&mut reader).with_context(cannot_write)?;
    }
    trace.finish(&mut reader, end.min(clock::now())).with_context(cannot_write)?;

    if trace.next_track == FIRST_TRACK {
        output::say("the trace is empty: no program in this domain has used a device under xsched");
    }
    if reader.gaps > 0 {
        output::say(format_args!("fell behind {} time(s); what was missed shows as idle", reader.gaps));
    }
    trace.end().with_context(cannot_write)
}

struct Track {
    pid: u32,
    tid: u32,
    is_busy: bool,
}

struct Trace<W> {
    out: W,
    separator: &'static str,
    /// The tracks of the live units, by the unit's id.
    tracks: HashMap<u64, Track>,
    /// The track of each group of queues, which leaves whenever it is empty and may come back.
    groups: HashMap<u64, u32>,
    next_track: u32,
    /// The tracks of swap, by the unit's id, and when their records were last read.
    swaps: HashMap<u64, (Track, Follower)>,
    swaps_until: Nanos,
}

impl<W: Write> Trace<W> {
    fn begin(mut out: W) -> io::Result<Self> {
        out.write_all(br#"{"displayTimeUnit":"ms","traceEvents":["#)?;
        Ok(Self {
            out,
            separator: "\n",
            tracks: HashMap::new(),
            groups: HashMap::new(),
            next_track: FIRST_TRACK,
            swaps: HashMap::new(),
            swaps_until: 0,
        })
    }

    fn end(mut self) -> io::Result<()> {
        self.out.write_all(b"\n]}\n")?;
        self.out.flush()
    }

    fn poll(&mut self, reader: &mut Reader) -> io::Result<()> {
        let spans = reader.poll();
        self.add_swaps(reader.rows(), &reader.timeline, clock::now())?;
        self.add(&spans)
    }

    fn finish(&mut self, reader: &mut Reader, end: Nanos) -> io::Result<()> {
        let spans = reader.finish(end);
        self.add_swaps(reader.rows().map(|row| Row { read_at: end, ..row }), &reader.timeline, end)?;
        for (track, follower) in std::mem::take(&mut self.swaps).into_values() {
            follower.end(end, false).into_iter().try_for_each(|event| self.write(&track, event))?;
        }
        self.add(&spans)
    }

    /// `rows` are all that live at the moment `now`.
    fn add_swaps(
        &mut self,
        rows: impl Iterator<Item = Row>,
        timeline: &Timeline,
        now: Nanos,
    ) -> io::Result<()> {
        let mut gone = std::mem::take(&mut self.swaps);
        for row in rows {
            let (track, mut follower) = match (gone.remove(&row.unit.id), timeline.who(row.unit.id)) {
                (Some(known), _) => known,
                (None, Some(who)) if row.knows_swap() => {
                    (self.new_swap_track(who)?, Follower::new(&who.device_label(), self.swaps_until))
                }
                (None, _) => continue,
            };
            follower.look(&row).into_iter().try_for_each(|event| self.write(&track, event))?;
            self.swaps.insert(row.unit.id, (track, follower));
        }
        self.swaps_until = now;
        gone.into_values().try_for_each(|(track, follower)| {
            follower.end(now, true).into_iter().try_for_each(|event| self.write(&track, event))
        })
    }

    /// It lies beside the unit's own.
    fn new_swap_track(&mut self, who: &Row) -> io::Result<Track> {
        let own = self.tracks.remove(&who.unit.id).map_or_else(|| self.new_track(who), Ok)?;
        let track = Track { tid: self.next_track, is_busy: false, ..own };
        self.tracks.insert(who.unit.id, own);
        self.next_track = track.tid.saturating_add(1);
        let name = format!("{}, swap", who.device_label());
        self.write(&track, json!({"ph": "M", "name": "thread_name", "args": {"name": name}}))?;
        Ok(track)
    }

    fn add(&mut self, spans: &[Span]) -> io::Result<()> {
        for span in spans {
            let id = span.who.unit.id;
            let mut track = self.tracks.remove(&id).map_or_else(|| self.new_track(&span.who), Ok)?;
            // Whole microseconds, so that no rounding makes neighbours overlap.
            let (start, end) = (span.start / MICROSECOND, span.end / MICROSECOND);
            if start < end {
                self.set_busy(&mut track, span.state != State::Idle, start)?;
            }
            if start < end && track.is_busy {
                let name = stats::state_name(span.state);
                let args = causes(span.held_by);
                self.write(
                    &track,
                    json!({"ph": "X", "name": name, "ts": start, "dur": end - start, "args": args}),
                )?;
            }
            if span.is_last {
                self.set_busy(&mut track, false, end)?;
            } else {
                self.tracks.insert(id, track);
            }
        }
        self.out.flush()
    }

    fn new_track(&mut self, who: &Row) -> io::Result<Track> {
        let (fresh, group) = (self.next_track, who.unit.group);
        let tid = if group == 0 { fresh } else { *self.groups.entry(who.unit.id).or_insert(fresh) };
        // Processes that have no pid here must not be merged into one.
        let track = Track { pid: if who.unit.pid == 0 { tid } else { who.unit.pid }, tid, is_busy: false };
        if tid != fresh {
            return Ok(track);
        }
        self.next_track = tid.saturating_add(1);
        let device = who.device_label();
        let device = if group == 0 { device } else { format!("{device}, queue group {group}") };
        for (what, name) in [("process_name", &who.titled(&who.command)), ("thread_name", &device)] {
            self.write(&track, json!({"ph": "M", "name": what, "args": {"name": name}}))?;
        }
        Ok(track)
    }

    fn set_busy(&mut self, track: &mut Track, is_busy: bool, at: u64) -> io::Result<()> {
        if std::mem::replace(&mut track.is_busy, is_busy) == is_busy {
            return Ok(());
        }
        self.write(track, json!({"ph": if is_busy { "B" } else { "E" }, "name": "busy", "ts": at}))
    }

    fn write(&mut self, track: &Track, mut event: Value) -> io::Result<()> {
        (event["pid"], event["tid"], event["cat"]) = (track.pid.into(), track.tid.into(), "xsched".into());
        write!(self.out, "{}{event}", std::mem::replace(&mut self.separator, ",\n"))
    }
}

/// Under the names that `ps --json` has for them.
fn causes(cause: Option<Cause>) -> Value {
    let mut args = json!({});
    if let Some(cause) = cause {
        args[stats::HELD_REASON.key] = stats::cause_name(cause).into();
    }
    if let Some(Cause::Process(pid)) = cause {
        args[stats::HELD_BY.key] = pid.into();
    }
    args
}

#[cfg(test)]
mod tests {
    use sched_core::clock::SECOND;

    use super::*;
    use crate::timeline::fixture::{GPU, Script, row};

    fn events(script: Script) -> Vec<Value> {
        let mut bytes = Vec::new();
        let mut trace = Trace::begin(&mut bytes).unwrap();
        trace.add(&script.until(50)).unwrap();
        assert!(trace.tracks.is_empty(), "a track is forgotten with its last span");
        trace.end().unwrap();
        serde_json::from_slice::<Value>(&bytes).unwrap()["traceEvents"].as_array().unwrap().clone()
    }

    #[test]
    fn busy_encloses_the_states_and_ends_with_the_trace() {
        use State::{Held, Idle, Running};
        let script = Script::of([row(1, GPU, 9, "serve"), row(2, GPU, 0, "train")])
            .notes(1, &[(10, Running), (20, Idle)])
            .notes(2, &[(5, Running), (10, Held), (20, Running), (30, Idle), (40, Running)]);
        let line = |event: &Value| {
            let [phase, name] = ["ph", "name"].map(|key| event[key].as_str().unwrap());
            format!("{phase} {name} {} {} {}", event["ts"], event["dur"], event["args"]).replace(" null", "")
        };
        let lines: Vec<_> = events(script).iter().filter(|event| event["pid"] == 2).map(line).collect();
        assert_eq!(
            lines,
            [
                r#"M process_name {"name":"train"}"#,
                r#"M thread_name {"name":"a1b2c3 NVIDIA H200"}"#,
                "B busy 5000",
                "X running 5000 5000 {}",
                r#"X held 10000 10000 {"held_by":1,"held_reason":"process"}"#,
                "X running 20000 10000 {}",
                "E busy 30000",
                "B busy 40000",
                "X running 40000 10000 {}",
                "E busy 50000",
            ]
        );
    }

    #[test]
    fn processes_without_a_pid_stay_apart() {
        let mut rows = [row(1, GPU, 0, "?"), row(2, GPU, 0, "?")];
        rows.iter_mut().for_each(|row| row.unit.pid = 0);
        let mut pids: Vec<_> = events(Script::of(rows)).iter().map(|event| event["pid"].clone()).collect();
        pids.dedup();
        assert_eq!(pids, [FIRST_TRACK, FIRST_TRACK + 1]);
    }

    #[test]
    fn a_group_of_queues_has_one_track_however_often_it_comes_back() {
        let mut group = row(1, GPU, 0, "serve");
        (group.unit.id, group.unit.group) = (2, 3);
        let (mut bytes, visit) = (Vec::new(), Script::of([row(1, GPU, 0, "serve"), group]).until(5));
        let mut trace = Trace::begin(&mut bytes).unwrap();
        trace.add(&visit).and_then(|()| trace.add(&visit[1..])).and_then(|()| trace.end()).unwrap();
        let trace: Value = serde_json::from_slice(&bytes).unwrap();
        let tracks = trace["traceEvents"].as_array().unwrap().iter().filter(|it| it["name"] == "thread_name");
        let names: Vec<_> = tracks.map(|track| track["args"]["name"].clone()).collect();
        assert_eq!(names, ["a1b2c3 NVIDIA H200", "a1b2c3 NVIDIA H200, queue group 3"]);
    }

    #[test]
    fn seconds_are_a_positive_number() {
        assert_eq!(parse_seconds("0.5"), Ok(SECOND / 2));
        assert_eq!(parse_seconds("1e15"), Ok(NEVER));
        for bad in ["0", "-1", "nan", "inf", "5s", ""] {
            assert!(parse_seconds(bad).is_err(), "{bad}");
        }
    }
}
