//! The secret that lets its holder make changes from elsewhere. It is never on a command line.

use std::fs::File;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use anyhow::{Context, ensure};
use clap::ValueHint;

use crate::output;

const VARIABLE: &str = "XSCHED_TOKEN";
const MOST_BYTES: usize = 1024;
/// A shorter one might be guessed.
const ENOUGH_BYTES: usize = 16;

#[derive(clap::Args)]
#[command(about = None, long_about = None)]
pub struct TokenSource {
    /// A file with the token that allows changes from other machines and users [default: $XSCHED_TOKEN]
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    token_file: Option<PathBuf>,
}

impl TokenSource {
    pub fn read(&self) -> anyhow::Result<Option<Token>> {
        let Some(path) = &self.token_file else {
            let value = std::env::var_os(VARIABLE).filter(|value| !value.is_empty());
            return value.map(|value| Token::parse(value.as_bytes()).context(VARIABLE)).transpose();
        };
        let mut bytes = Vec::new();
        let read = File::open(path).and_then(|file| file.take(2 * MOST_BYTES as u64).read_to_end(&mut bytes));
        read.with_context(|| format!("cannot read the token from {}", path.display()))?;
        Token::parse(&bytes).map(Some).with_context(|| path.display().to_string())
    }
}

pub struct Token(String);

impl Token {
    fn parse(bytes: &[u8]) -> anyhow::Result<Self> {
        let word = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes).trim_ascii();
        ensure!(
            (1..=MOST_BYTES).contains(&word.len()) && word.iter().all(u8::is_ascii_graphic),
            "a token is one word of 1 to {MOST_BYTES} ASCII characters"
        );
        Ok(Self(String::from_utf8_lossy(word).into()))
    }

    pub fn warn_if_short(&self) {
        if self.0.len() < ENOUGH_BYTES {
            output::say(format_args!(
                "the token could be guessed; give it {ENOUGH_BYTES} random characters or more"
            ));
        }
    }

    /// The name and the value of the header that presents it.
    pub fn header(&self) -> (&'static str, String) {
        ("Authorization", format!("Bearer {}", self.0))
    }

    /// Whether this value of `Authorization` presents it.
    pub fn is_in(&self, authorization: &str) -> bool {
        authorization.split_once(' ').is_some_and(|(scheme, given)| {
            scheme.eq_ignore_ascii_case("Bearer")
                && constant_time_eq::constant_time_eq(given.trim().as_bytes(), self.0.as_bytes())
        })
    }
}
