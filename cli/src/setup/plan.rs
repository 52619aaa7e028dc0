//! A list of changes, which is shown before any is made.

use std::fmt::Display;

use anyhow::Context;

use crate::{output, text};

type Action = Box<dyn FnOnce() -> anyhow::Result<()>>;

/// Each step leaves the machine in working order, so the command may be stopped anywhere.
#[derive(Default)]
pub struct Plan {
    /// Those that only keep setup's own books have no text.
    steps: Vec<(Option<String>, Action)>,
    notes: Vec<String>,
}

impl Plan {
    /// `what` begins with a verb, as in "write /etc/xsched.toml".
    pub fn step(&mut self, what: impl Display, action: impl FnOnce() -> anyhow::Result<()> + 'static) {
        self.steps.push((Some(text::safe(what.to_string())), Box::new(action)));
    }

    pub fn quietly(&mut self, action: impl FnOnce() -> anyhow::Result<()> + 'static) {
        self.steps.push((None, Box::new(action)));
    }

    /// A sentence for the end.
    pub fn note(&mut self, note: impl Display) {
        self.notes.push(text::safe(note.to_string()));
    }

    /// This plan, and then `other`.
    pub fn then(mut self, other: Self) -> Self {
        self.steps.extend(other.steps);
        self.notes.extend(other.notes);
        self
    }

    pub fn carry_out(self, is_dry_run: bool) -> anyhow::Result<()> {
        let list: String =
            self.steps.iter().filter_map(|(what, _)| Some(format!("  {}\n", what.as_ref()?))).collect();
        let (heading, ending) = match (list.is_empty(), is_dry_run) {
            (true, _) => ("There is nothing to change.", ""),
            (false, true) => ("Without --dry-run, this would:", ""),
            (false, false) => ("This will:", "Done.\n"),
        };
        output::print(format_args!("{heading}\n{list}"))?;
        for (what, action) in self.steps.into_iter().filter(|_| !is_dry_run) {
            let what = what.map_or_else(String::new, |what| format!(" at \"{what}\""));
            action().with_context(|| format!("stopped{what}. Once the cause is gone, run the same again"))?;
        }
        output::print(
            ending.to_owned() + &self.notes.iter().map(|note| format!("{note}\n")).collect::<String>(),
        )
    }
}
