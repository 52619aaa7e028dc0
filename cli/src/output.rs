//! Standard output and standard error: closed pipes, colour and width.

use std::fmt::Display;
use std::io::{self, Write};

use anyhow::Context;

use crate::text;

/// Makes the command end in silence when its reader has gone, as `ps` does. So every write to a
/// socket must have `MSG_NOSIGNAL`, as the standard library's `write` does and its `write_vectored` does not.
pub fn end_on_closed_pipe() {
    // SAFETY: the default action involves no handler.
    unsafe { libc::signal(libc::SIGPIPE, libc::SIG_DFL) };
}

/// Writes `text` to stdout. Its styles are dropped if that is no terminal, or `NO_COLOR` is set.
pub fn print(text: impl Display) -> anyhow::Result<()> {
    let mut stdout = anstream::stdout().lock();
    let written = stdout.write_all(text.to_string().as_bytes()).and_then(|()| stdout.flush());
    written.context("cannot write to standard output")
}

pub fn print_json(value: &impl serde::Serialize) -> anyhow::Result<()> {
    print(serde_json::to_string_pretty(value)? + "\n")
}

/// Writes one line to stderr, in the command's name.
pub fn say(message: impl Display) {
    // There is nowhere to report a failure.
    let _ = writeln!(io::stderr(), "xsched: {}", text::safe(message.to_string()));
}

/// Whether stdout should have colours.
pub fn has_color() -> bool {
    anstream::AutoStream::choice(&io::stdout()) != anstream::ColorChoice::Never
}

/// The columns of the terminal, if stdout is one.
pub fn width() -> Option<usize> {
    terminal_size::terminal_size_of(io::stdout()).map(|(width, _)| width.0.into())
}
