//! `xsched swap`, and the part of `resume` that waits for a job's memory.

mod course;

use std::io::{self, ErrorKind, IsTerminal, Write};
use std::thread;
use std::time::Duration;

use anyhow::{anyhow, ensure};
use sched_core::clock;
use sched_core::model::duration::Shown;
use sched_core::model::{Bytes, Request};
use sched_core::table::{Admin, Observed};

use self::course::{Course, Look, Verdict};
use super::apply::{apply, guard};
use crate::target::Target;
use crate::{output, text};

const BETWEEN_LOOKS: Duration = Duration::from_millis(5);

/// Returns once all that can move is on the host. If that fails for any of `targets`, they all go on as before.
pub fn send_out(admin: &Admin, targets: &[Target]) -> anyhow::Result<()> {
    let mut courses = Vec::new();
    for target in targets {
        guard(admin, target)?;
        let units = units_of(admin, target);
        ensure!(!units.is_empty(), "{target} has not used a device under xsched, so it has nothing to move");
        ensure!(
            units.iter().any(|unit| unit.swap.terms.is_on),
            "{target} cannot be swapped: that takes a CUDA program that was started with `xsched run --swap` or \
             XSCHED_SWAP=1"
        );
        let course = Course::out(look(units));
        course.refusal().map_or(Ok(()), |why| Err(cannot_move(target, &why)))?;
        courses.push(course);
    }
    let mut asked = 0;
    let sent = targets.iter().zip(&mut courses).try_for_each(|(target, course)| {
        course.is_silent = !ask(admin, target, true)?;
        asked += 1;
        Ok(())
    });
    let moved = sent.and_then(|()| {
        targets.iter().zip(&mut courses).try_for_each(|(target, course)| {
            follow(admin, target, course).map_err(|why| cannot_move(target, &why))
        })
    });
    if moved.is_err() {
        for (target, _) in targets.iter().zip(&courses).take(asked).filter(|(_, it)| !it.was_sent_out()) {
            // It may have ended, which the error says.
            _ = ask(admin, target, false);
        }
        return moved;
    }
    targets.iter().zip(&courses).try_for_each(|(target, course)| tell_of_leaving(admin, target, course))
}

fn cannot_move(target: &Target, why: &str) -> anyhow::Error {
    anyhow!("{target} has not been swapped: {why}")
}

/// Says whether every process has answered. One that is stopped gets the request when it continues.
fn ask(admin: &Admin, target: &Target, swapped: bool) -> anyhow::Result<bool> {
    match apply(admin, target, &Request { swapped: Some(swapped), ..Request::default() }) {
        Err(error) if error.downcast_ref().is_some_and(|it: &io::Error| it.kind() == ErrorKind::TimedOut) => {
            Ok(false)
        }
        applied => applied.map(|_| true),
    }
}

fn tell_of_leaving(admin: &Admin, target: &Target, course: &Course) -> anyhow::Result<()> {
    course.ended().for_each(|pid| output::say(format_args!("process {pid} has ended meanwhile")));
    let units = units_of(admin, target);
    let sum = |part: fn(&Observed) -> u64| Bytes(units.iter().map(part).fold(0, u64::saturating_add));
    let (moved, away) = (Bytes(course.moved()), sum(|unit| unit.swap.stock.away));
    let before = match away.0.saturating_sub(moved.0) {
        0 => String::new(),
        before => format!(", and {} was there already", Bytes(before)),
    };
    let fixed = match sum(|unit| if unit.swap.terms.is_on { 0 } else { unit.memory.held }) {
        Bytes(0) => String::new(),
        fixed => format!(", {fixed} of it in processes without the setting"),
    };
    let (took, stays) = (Shown(course.took()), sum(|unit| unit.memory.held));
    output::print(format_args!(
        "{target}: {moved} moved to the host in {took:#}{before}; {stays} stays on the device{fixed}\n"
    ))
}

/// To be called before the request to come back, for [`await_return`]. `None` if nothing of it is out.
pub fn before_return(admin: &Admin, target: &Target) -> Option<Course> {
    let units = units_of(admin, target);
    units.iter().any(course::is_out).then(|| Course::back(look(units)))
}

/// Returns once the memory is back, or it has said why that is not.
pub fn await_return(admin: &Admin, target: &Target, mut course: Course) -> anyhow::Result<()> {
    match follow(admin, target, &mut course) {
        Ok(()) => {
            let (moved, took) = (Bytes(course.moved()), Shown(course.took()));
            output::print(format_args!("{target}: {moved} moved back to the device in {took:#}\n"))
        }
        Err(why) => {
            output::say(format_args!("{target} is resumed, but its memory is not back: {why}"));
            Ok(())
        }
    }
}

fn units_of(admin: &Admin, target: &Target) -> Vec<Observed> {
    admin.units().into_iter().filter(|unit| target.has(unit) && unit.group == 0).collect()
}

fn look(mut units: Vec<Observed>) -> Look {
    units.retain(|unit| unit.swap.terms.is_on);
    let stopped = units.iter().map(|unit| unit.pid).filter(|pid| text::is_stopped(*pid)).collect();
    Look { units, stopped, now: clock::now() }
}

/// Shows the progress if stderr is a terminal.
fn follow(admin: &Admin, target: &Target, course: &mut Course) -> Result<(), String> {
    let (is_terminal, mut shown) = (io::stderr().is_terminal(), String::new());
    let mut show = |line: String| {
        if is_terminal && line != shown {
            // There is nowhere to report a failure.
            let _ = write!(io::stderr(), "\r{line}\x1b[K");
            shown = line;
        }
    };
    let outcome = loop {
        match course.judge(look(units_of(admin, target))) {
            Verdict::Done => break Ok(()),
            Verdict::Halted(why) => break Err(why),
            Verdict::Going(progress) => {
                let edge = terminal_size::terminal_size_of(io::stderr()).map_or(80, |(width, _)| width.0);
                show(text::fit(&format!("{progress} ({target})"), usize::from(edge).saturating_sub(1)));
            }
        }
        thread::sleep(BETWEEN_LOOKS);
    };
    show(String::new());
    outcome
}
