//! The machine's rules, `/etc/xsched.toml`, which the library and the command both read. See docs/rules.md.

mod account;
mod content;
mod file;
mod names;
mod parse;
#[cfg(test)]
mod tests;

use std::path::Path;

pub use account::Account;
pub use content::Rules;
pub use file::{Source, USUAL_FILE, Version};
pub use names::{Kind, NAMES_FILE, Names};
pub(crate) use parse::TERM_KEYS;

impl Rules {
    /// The rules in the file that `XSCHED_CONFIG` has `named`, or else in the usual one; `None` if there are none.
    /// An error is a sentence that names the file.
    pub fn read(named: Option<&Path>) -> Result<Option<Self>, String> {
        Source::new(named).rules()
    }

    /// `path` is for the error, which also names the line and the key.
    pub fn parse(bytes: &[u8], path: &Path) -> Result<Self, String> {
        parse::rules(bytes).map_err(|why| format!("{}, {why}", path.display()))
    }
}

impl Source {
    /// See [`Rules::read`].
    pub fn rules(&self) -> Result<Option<Rules>, String> {
        self.read()?.map(|bytes| Rules::parse(&bytes, self.path())).transpose()
    }
}
