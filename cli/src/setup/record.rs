//! What setup has made, so that `--undo` removes nothing else.

use std::collections::BTreeSet;
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use serde::{Deserialize, Serialize};

use super::places::RECORD;
use crate::replace;

const VERSION: u32 = 1;

/// It is written before the changes that it lists, so some of those may never have been made.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Record {
    version: u32,
    /// `None` if all users may join.
    pub group: Option<u32>,
    pub domains: BTreeSet<PathBuf>,
    /// The directory of the history.
    pub history: Option<PathBuf>,
    /// The text that setup gave the rules. Any other is the keeper's.
    pub rules: Option<String>,
    /// Files and directories that were not there before.
    pub made: BTreeSet<PathBuf>,
}

impl Record {
    pub fn read() -> anyhow::Result<Self> {
        let read = || match fs::read(RECORD) {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                Ok(Self { version: VERSION, ..Self::default() })
            }
            bytes => anyhow::Ok(serde_json::from_slice::<Self>(&bytes?)?),
        };
        let record =
            read().with_context(|| format!("cannot read {RECORD}, the list of what setup has made"))?;
        ensure!(record.version == VERSION, "{RECORD} is from a newer xsched. Use that one");
        Ok(record)
    }

    pub fn write(&self) -> anyhow::Result<()> {
        let text = serde_json::to_string_pretty(self)? + "\n";
        replace::file(Path::new(RECORD), text.as_bytes(), 0o644)
            .with_context(|| format!("cannot write {RECORD}"))
    }

    /// Lists `path` and the directories above it, as far as they are missing.
    pub fn add_missing(&mut self, path: &Path) {
        self.made.extend(path.ancestors().take_while(|path| !exists(path)).map(Path::to_owned));
    }

    pub fn has(&self, path: impl AsRef<Path>) -> bool {
        self.made.contains(path.as_ref())
    }

    /// Deletes what an interrupted setup left half written.
    pub fn sweep(&self) {
        self.made.iter().filter_map(|path| path.parent()).for_each(replace::sweep);
    }
}

/// Also true of a link that leads nowhere.
pub fn exists(path: impl AsRef<Path>) -> bool {
    fs::symlink_metadata(path).is_ok()
}
