//! The terminal: taken over for the screen, and given back on every way out.

use std::io::{self, IsTerminal, Stdout};
use std::mem::ManuallyDrop;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;
use std::{env, panic, thread};

use anyhow::{Context, bail, ensure};
use ratatui::backend::CrosstermBackend;
use ratatui::crossterm::event::{self, Event};
use ratatui::crossterm::terminal::{self, Clear, ClearType, EnterAlternateScreen, LeaveAlternateScreen};
use ratatui::crossterm::{cursor, execute};
use ratatui::widgets::Widget;

pub struct Terminal {
    /// Never dropped, since ratatui's `drop` panics when the terminal has hung up.
    inner: ManuallyDrop<ratatui::Terminal<CrosstermBackend<Stdout>>>,
    events: Receiver<Event>,
}

impl Terminal {
    pub fn open() -> anyhow::Result<Self> {
        const INSTEAD: &str = "use `xsched ps` for a list, or `xsched trace` for a timeline";
        ensure!(
            io::stdout().is_terminal(),
            "top needs a terminal, and standard output is not one; {INSTEAD}"
        );
        let is_dumb = env::var_os("TERM").is_some_and(|name| name == "dumb");
        ensure!(!is_dumb, "top needs a terminal that can move its cursor, and TERM is dumb; {INSTEAD}");

        // The terminal is given back before a panic's message, which would otherwise vanish with the screen.
        let report = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            give_back();
            report(panic);
        }));
        let inner = ratatui::Terminal::new(CrosstermBackend::new(io::stdout()));
        let (sender, events) = mpsc::sync_channel(64);
        let terminal = Self { inner: ManuallyDrop::new(inner.context("cannot use the terminal")?), events };
        take_over()?;
        // Keys are read on a thread, since a read from a terminal that has hung up may never return.
        thread::spawn(move || while event::read().is_ok_and(|event| sender.send(event).is_ok()) {});
        Ok(terminal)
    }

    pub fn draw(&mut self, screen: impl Widget) -> anyhow::Result<()> {
        let drawn = self.inner.draw(|frame| frame.render_widget(screen, frame.area()));
        drawn.map(drop).context("cannot write to the terminal")
    }

    pub fn event_within(&self, limit: Duration) -> anyhow::Result<Option<Event>> {
        match self.events.recv_timeout(limit) {
            Ok(event) => Ok(Some(event)),
            Err(RecvTimeoutError::Timeout) => Ok(None),
            Err(RecvTimeoutError::Disconnected) => bail!("cannot read keys from the terminal"),
        }
    }

    /// Returns when the process is continued.
    pub fn suspend(&mut self) -> anyhow::Result<()> {
        give_back();
        signal_hook::low_level::raise(libc::SIGSTOP).context("cannot stop")?;
        // What was drawn last is no longer on the screen.
        self.inner.swap_buffers();
        take_over()
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        give_back();
    }
}

fn take_over() -> anyhow::Result<()> {
    terminal::enable_raw_mode()
        .and_then(|()| execute!(io::stdout(), EnterAlternateScreen, Clear(ClearType::All)))
        .context("cannot use the terminal")
}

fn give_back() {
    if terminal::is_raw_mode_enabled().unwrap_or(true) {
        // These fail only if the terminal is gone.
        let _ = execute!(io::stdout(), LeaveAlternateScreen, cursor::Show);
        let _ = terminal::disable_raw_mode();
    }
}
