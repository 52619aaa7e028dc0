//! Messages on another program's stderr: one line each, prefixed, and never fatal.

use std::io;
use std::sync::RwLock;

use log::{Log, Metadata, Record};

use super::fork::PerProcess;
use super::masks::without_fatal_signal;

/// Warns the first time that this line is reached.
#[macro_export]
macro_rules! warn_once {
    ($($message:tt)*) => {{
        static SAID: ::std::sync::atomic::AtomicBool = ::std::sync::atomic::AtomicBool::new(false);
        if !SAID.swap(true, ::std::sync::atomic::Ordering::Relaxed) {
            ::log::warn!($($message)*);
        }
    }};
}

static FILTER: PerProcess<RwLock<Option<env_filter::Filter>>> = PerProcess::new();

/// The usual loggers take a lock that a `fork` could leave held.
struct Stderr;

/// Sends log records that pass `filter`, an `env_logger` filter, to stderr. Warnings stay on unless
/// the filter sets a level for everything.
pub fn init(filter: &str) {
    let filter = env_filter::Builder::new().filter_level(log::LevelFilter::Warn).parse(filter).build();
    let _ = log::set_logger(&Stderr);
    log::set_max_level(filter.filter());
    if let Ok(mut current) = FILTER.get_or_init(RwLock::default).write() {
        *current = Some(filter);
    }
}

impl Log for Stderr {
    fn enabled(&self, metadata: &Metadata) -> bool {
        let filter = FILTER.get().and_then(|filter| filter.read().ok());
        filter.is_some_and(|filter| filter.as_ref().is_some_and(|it| it.enabled(metadata)))
    }

    fn log(&self, record: &Record) {
        if self.enabled(record.metadata()) {
            let line = format!("xsched[{}]: {}\n", std::process::id(), printable(&record.args().to_string()));
            let _ = without_fatal_signal(|| {
                // SAFETY: the pointer and the length describe `line`.
                let written = unsafe { libc::write(libc::STDERR_FILENO, line.as_ptr().cast(), line.len()) };
                if written < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
            });
        }
    }

    fn flush(&self) {}
}

/// Keeps users' text from steering a terminal or starting a second line.
fn printable(text: &str) -> String {
    text.chars().map(|c| if c.is_control() { c.escape_default().to_string() } else { c.into() }).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn control_characters_are_spelled_out() {
        assert_eq!(super::printable("é\x1b[2J\r\n"), "é\\u{1b}[2J\\r\\n");
    }
}
