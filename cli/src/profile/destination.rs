//! Where the profile goes. A file is tried before the program starts, and changed only afterwards.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use anstream::AutoStream;
use anyhow::Context;

use crate::output;

pub enum Destination {
    Stderr,
    Stdout,
    /// The file stays open, since the reader of a named pipe would take a close for the end.
    File {
        path: PathBuf,
        _open: Option<File>,
    },
}

impl Destination {
    pub fn new(path: Option<PathBuf>) -> anyhow::Result<Self> {
        Ok(match path {
            None => Self::Stderr,
            Some(path) if path.as_os_str() == "-" => Self::Stdout,
            Some(path) => Self::File { _open: try_out(&path).with_context(|| cannot_write(&path))?, path },
        })
    }

    /// The columns of the terminal, if it is one.
    pub fn width(&self) -> Option<usize> {
        match self {
            Self::Stderr => terminal_size::terminal_size_of(io::stderr()).map(|(width, _)| width.0.into()),
            Self::Stdout => output::width(),
            Self::File { .. } => None,
        }
    }

    pub fn write(&self, text: &str) -> anyhow::Result<()> {
        match self {
            Self::Stderr => anstream::stderr().write_all(text.as_bytes()).context("cannot write the profile"),
            Self::Stdout => output::print(text),
            Self::File { path, .. } => crate::domain::create_output(path)
                .and_then(|file| AutoStream::never(file).write_all(text.as_bytes()))
                .with_context(|| cannot_write(path)),
        }
    }
}

/// Fails if `path` cannot be written, and leaves it as it was.
fn try_out(path: &Path) -> io::Result<Option<File>> {
    match File::options().write(true).open(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => match File::create_new(path) {
            // A link to a file that is yet to be made.
            Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(None),
            made => made.and_then(|_| fs::remove_file(path)).map(|()| None),
        },
        opened => opened.map(Some),
    }
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write to {path:?}")
}
