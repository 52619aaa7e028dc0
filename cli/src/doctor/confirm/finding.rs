//! What came of one check.

use std::fmt;

use serde::Serialize;

use super::public::Public;
use crate::doctor::advice;
use crate::output;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Works,
    Fails,
    /// The API or the driver does not have it.
    Unavailable,
    /// It could not be measured, or noise could have given either answer.
    Unknown,
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Works => "works",
            Self::Fails => "fails",
            Self::Unavailable => "unavailable",
            Self::Unknown => "unknown",
        })
    }
}

#[derive(Serialize)]
pub struct Finding<T> {
    pub verdict: Verdict,
    pub notes: Vec<Public>,
    /// As far as the check came.
    #[serde(flatten)]
    pub figures: T,
}

/// Why a check did not come to [`Verdict::Works`].
#[derive(Debug)]
pub struct Stop {
    pub verdict: Verdict,
    pub why: &'static str,
    error: Option<anyhow::Error>,
    messages: Vec<String>,
}

impl Stop {
    pub fn new(verdict: Verdict, why: &'static str) -> Self {
        Self { verdict, why, error: None, messages: Vec::new() }
    }

    /// With what the library has said in the probe concerned.
    pub fn quoting(self, messages: Vec<String>) -> Self {
        Self { messages, ..self }
    }
}

/// Goes on only if `is_so`.
pub fn require(is_so: bool, verdict: Verdict, why: &'static str) -> Result<(), Stop> {
    if is_so { Ok(()) } else { Err(Stop::new(verdict, why)) }
}

pub trait OrStop<T> {
    fn or_stop(self, verdict: Verdict, why: &'static str) -> Result<T, Stop>;
}

impl<T, E: Into<anyhow::Error>> OrStop<T> for Result<T, E> {
    fn or_stop(self, verdict: Verdict, why: &'static str) -> Result<T, Stop> {
        self.map_err(|error| Stop { error: Some(error.into()), ..Stop::new(verdict, why) })
    }
}

impl<T: Default> Finding<T> {
    /// Runs `check`. What others said of a failure goes to stderr in full, under the name `what`.
    pub fn of(what: &str, check: impl FnOnce(&mut T) -> Result<(), Stop>) -> Self {
        let mut figures = T::default();
        let Err(Stop { verdict, why, error, messages }) = check(&mut figures) else {
            return Self { verdict: Verdict::Works, notes: Vec::new(), figures };
        };
        let mut notes = vec![why.into()];
        if let Some(error) = error {
            output::say(format_args!("{what}: {why}: {error:#}"));
            notes.extend(Public::of_error(&error, None));
        }
        notes.extend(quotes(what, &messages));
        Self { verdict, notes, figures }
    }
}

/// Says the library's news in full, and gives what of it may be public.
pub fn quotes(what: &str, messages: &[String]) -> Vec<Public> {
    let mut quotes = Vec::new();
    for message in advice::news(messages) {
        output::say(format_args!("{what}: the library says: {message}"));
        let quote = Public::of_message(message);
        if !quotes.contains(&quote) {
            quotes.push(quote);
        }
    }
    quotes
}
