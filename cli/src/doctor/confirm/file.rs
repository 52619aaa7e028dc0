//! Where the report goes. The place is tried before anything is measured, and gets the whole file or nothing.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{BufReader, ErrorKind};
use std::path::{self, Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::de::IgnoredAny;

use crate::replace;

const MODE: u32 = 0o644;

pub fn try_out(path: &Path) -> Result<()> {
    let tried =
        place(path).and_then(|(place, _)| Ok(replace::draft(&place, b"\n", MODE).map_err(cause)?.close()?));
    tried.with_context(|| cannot_write(path))
}

/// Says whether an earlier report has been replaced.
pub fn write(path: &Path, text: &str) -> Result<bool> {
    let written = place(path).and_then(|(place, is_earlier)| {
        replace::file(&place, text.as_bytes(), MODE).map_err(cause)?;
        Ok(is_earlier)
    });
    written.with_context(|| cannot_write(path))
}

/// The file behind any links, and whether it holds an earlier report. Only that or an empty file may be there.
fn place(path: &Path) -> Result<(PathBuf, bool)> {
    match fs::symlink_metadata(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => {
            let name = path.as_os_str().as_encoded_bytes().rsplit(|byte| *byte == b'/').next();
            ensure!(!matches!(name, Some(b"" | b"." | b"..")), "give the name of a file");
            return Ok((path::absolute(path)?, false));
        }
        found => found?,
    };
    let found = fs::metadata(path).context("it is a link that leads nowhere")?;
    ensure!(found.is_file(), "it is not a plain file. Give a file's name, or - for standard output");
    let file = File::options().read(true).write(true).open(path)?;
    let keys = serde_json::from_reader::<_, HashMap<String, IgnoredAny>>(BufReader::new(file));
    let is_earlier = keys.is_ok_and(|keys| keys.contains_key("xsched_report"));
    ensure!(
        is_earlier || found.len() == 0,
        "it exists, and is no earlier report. Give another name, or delete it"
    );
    Ok((path.canonicalize()?, is_earlier))
}

/// Without the name of the draft, which means nothing to the user.
fn cause(error: std::io::Error) -> anyhow::Error {
    anyhow::anyhow!("its folder takes no new file: {}", error.kind())
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write the report to {path:?}")
}
