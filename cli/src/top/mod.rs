//! `xsched top`: the rows of `ps`, live, over a timeline of who had each device.

mod controls;
mod history;
mod lanes;
mod screen;
mod terminal;
#[cfg(test)]
mod tests;

use std::time::{Duration, Instant};

use anyhow::Context;
use sched_core::model::Request;

use self::controls::{Action, Controls};
use self::history::History;
use self::screen::Screen;
use self::terminal::Terminal;
use crate::interrupt::Interrupt;
use crate::timeline::{POLL, Reader};
use crate::{output, stats};

const REDRAW: Duration = Duration::from_millis(250);

pub const KEYS_HELP: &str = "Up and Down (or k and j) select a process. + and - change its priority, r asks for \
    a new one, and p pauses or resumes it. [ and ] zoom the timeline out and in, and q quits.";

pub fn run() -> anyhow::Result<()> {
    let mut reader = Reader::start()?;
    let (end, stop) = (Interrupt::to_end()?, Interrupt::on(&[libc::SIGTSTP])?);
    let mut terminal = Terminal::open()?;
    let (mut history, mut controls) = (History::default(), Controls::default());
    let (mut rows, mut draw_at, has_color) = (Vec::new(), Instant::now(), output::has_color());
    while !end.take() {
        history.extend(reader.poll());
        if Instant::now() >= draw_at {
            let admin = reader.domain.admin();
            let trouble = admin.as_ref().err().map(|error| format!("{error:#}"));
            let admin = admin.ok().flatten();
            let policy = admin.as_ref().map(|admin| admin.policy().0);
            rows = admin.map(|admin| stats::rows(admin)).unwrap_or_default();
            controls.follow(&rows);
            let lanes = |columns| history.lanes(&reader.timeline, controls.column(), columns);
            terminal.draw(Screen {
                rows: &rows,
                policy,
                trouble,
                lanes: &lanes,
                controls: &controls,
                has_color,
            })?;
            draw_at = Instant::now() + REDRAW;
        }

        let event = terminal.event_within(POLL)?;
        let key = event.as_ref().and_then(|event| event.as_key_press_event());
        match key
            .and_then(|key| controls.press(key, &rows))
            .or_else(|| stop.take().then_some(Action::Suspend))
        {
            Some(Action::Quit) => break,
            Some(Action::Suspend) => terminal.suspend()?,
            Some(Action::Steer { pid, request, done }) => {
                controls.report(steer(&mut reader, pid, &request).map(|()| done));
            }
            None if event.is_none() => continue,
            None => {}
        }
        draw_at = Instant::now();
    }
    Ok(())
}

fn steer(reader: &mut Reader, pid: u32, request: &Request) -> anyhow::Result<()> {
    let admin = reader.domain.admin()?.context("the domain is gone")?;
    crate::steer::apply(admin, &crate::target::Target::Process(pid), request)
}
