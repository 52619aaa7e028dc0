//! What the doctor found. The fields are the keys of `--json`, and every text in them is safe to show.

use std::fmt::{self, Display, Formatter};

use anstyle::{AnsiColor, Style};
use sched_core::model::duration::Shown;
use serde::Serialize;

use super::protocol::Api;

const HEADING: Style = Style::new().bold();
const GOOD: Style = AnsiColor::Green.on_default();
const BAD: Style = AnsiColor::Red.on_default();
const WIDTH: usize = 80;

#[derive(Serialize)]
pub struct Report {
    pub version: &'static str,
    pub library: Place,
    pub domain: Place,
    pub notes: Vec<String>,
    pub drivers: Vec<Driver>,
    pub outside: Outside,
}

#[derive(Serialize)]
pub struct Place {
    pub path: Option<String>,
    /// Why it cannot be used.
    pub error: Option<String>,
}

#[derive(Serialize)]
pub struct Driver {
    pub api: Api,
    pub name: String,
    pub version: Option<String>,
    pub error: Option<String>,
    pub notes: Vec<String>,
    pub devices: Vec<Device>,
}

#[derive(Default, Serialize)]
pub struct Device {
    pub index: usize,
    pub name: String,
    pub level: Option<u8>,
    pub reported_level: Option<u8>,
    pub latency: Latencies,
    pub error: Option<String>,
    pub notes: Vec<String>,
}

/// How long an empty kernel of the urgent probe takes.
#[derive(Default, Serialize)]
pub struct Latencies {
    pub alone: Option<Latency>,
    pub beside_long_kernels: Option<Latency>,
    pub beside_deep_queue: Option<Latency>,
    pub at_equal_priority: Option<Latency>,
}

#[derive(Serialize)]
pub struct Latency {
    pub requests: usize,
    pub median_seconds: f64,
    pub max_seconds: f64,
}

#[derive(Serialize)]
pub struct Outside {
    pub programs: Vec<Outsider>,
    /// How many more there are, at least.
    pub unnamed: usize,
    pub notes: Vec<String>,
}

#[derive(Serialize)]
pub struct Outsider {
    pub pid: u32,
    pub command: String,
    pub preloaded: Option<bool>,
}

/// Writes each of `texts` as a paragraph.
fn paragraphs<'a>(
    f: &mut Formatter,
    indent: usize,
    style: Style,
    texts: impl IntoIterator<Item = &'a String>,
) -> fmt::Result {
    for text in texts {
        let mut line = String::new();
        for word in text.split(' ') {
            if !line.is_empty() && indent + line.len() + word.len() > WIDTH {
                writeln!(f, "{:indent$}{style}{}{style:#}", "", line.trim_end())?;
                line = "  ".into();
            }
            line.extend([word, " "]);
        }
        writeln!(f, "{:indent$}{style}{}{style:#}", "", line.trim_end())?;
    }
    Ok(())
}

impl Display for Report {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        writeln!(f, "{HEADING}xsched {}{HEADING:#}", self.version)?;
        for (name, Place { path, error }) in [("library", &self.library), ("domain", &self.domain)] {
            let (style, state) = if error.is_none() { (GOOD, "usable") } else { (BAD, "not usable") };
            let path = path.as_ref().map(|path| format!("{path}: ")).unwrap_or_default();
            writeln!(f, "  {name:8}{path}{style}{state}{style:#}")?;
            paragraphs(f, 4, BAD, error)?;
        }
        paragraphs(f, 2, Style::new(), &self.notes)?;
        for api in Api::ALL {
            if !self.drivers.iter().any(|driver| driver.api == api) {
                writeln!(f, "\n{HEADING}{}{HEADING:#}\n  no driver is installed", api.name())?;
            }
            for driver in self.drivers.iter().filter(|driver| driver.api == api) {
                write!(f, "\n{driver}")?;
            }
        }
        write!(f, "\n{}", self.outside)
    }
}

impl Display for Driver {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let api = if self.name == self.api.name() { String::new() } else { format!("{}: ", self.api.name()) };
        writeln!(f, "{HEADING}{api}{}{HEADING:#}", self.name)?;
        paragraphs(f, 2, Style::new(), &self.version.as_ref().map(|version| format!("version {version}")))?;
        paragraphs(f, 2, BAD, &self.error)?;
        paragraphs(f, 2, Style::new(), &self.notes)?;
        if self.devices.is_empty() && self.error.is_none() {
            writeln!(f, "  no devices")?;
        }
        self.devices.iter().try_for_each(|device| device.fmt(f))
    }
}

impl Display for Device {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        writeln!(f, "  device {}: {HEADING}{}{HEADING:#}", self.index, self.name)?;
        paragraphs(f, 4, BAD, &self.error)?;
        if let Some((level, reported)) = self.level.zip(self.reported_level) {
            let style = if level == reported && level > 0 { GOOD } else { BAD };
            let verdict = match level {
                0 => "no level works",
                1 => "level 1 works: new commands wait",
                2 => "level 2 works: queued commands wait",
                _ => "level 3 works: running kernels are interrupted",
            };
            writeln!(f, "    {style}{verdict}{style:#} (the library reports {reported})")?;
            self.latency.fmt(f)?;
        }
        paragraphs(f, 4, Style::new(), &self.notes)
    }
}

impl Display for Latencies {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        writeln!(f, "    {:44}{:>10}{:>10}", "an urgent empty kernel takes", "median", "longest")?;
        for (label, latency) in [
            ("alone", &self.alone),
            ("beside 20 ms kernels", &self.beside_long_kernels),
            ("beside a deep queue of 1 ms kernels", &self.beside_deep_queue),
            ("beside 20 ms kernels of equal priority", &self.at_equal_priority),
        ] {
            if let Some(Latency { median_seconds, max_seconds, .. }) = latency {
                let [median, max] =
                    [median_seconds, max_seconds].map(|it| format!("{:.1}", Shown::seconds(*it)));
                writeln!(f, "      {label:42}{median:>10}{max:>10}")?;
            }
        }
        Ok(())
    }
}

impl Display for Outside {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        writeln!(f, "{HEADING}Programs on a GPU outside the domain{HEADING:#}")?;
        for Outsider { pid, command, preloaded } in &self.programs {
            writeln!(f, "  {pid:<8}{}", crate::text::fit(command, WIDTH - 10))?;
            let why = match preloaded {
                Some(true) => "has the library, but another domain, XSCHED_DISABLE, or no work yet",
                Some(false) => "runs without the library: start it with `xsched run`",
                None => "cannot be inspected: it is another user's, or has just ended",
            };
            writeln!(f, "          {why}")?;
        }
        match self.unnamed {
            0 if self.programs.is_empty() => writeln!(f, "  none found")?,
            0 => {}
            count => writeln!(f, "  {count} that cannot be named")?,
        }
        paragraphs(f, 2, Style::new(), &self.notes)
    }
}
