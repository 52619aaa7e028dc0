//! Writing a file so that nobody ever sees a part of it, even after a crash or on a full disk.

use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use tempfile::TempPath;

const PREFIX: &str = ".xsched-new-";

/// Programs that have the old file open or mapped keep it.
pub fn file(path: &Path, bytes: &[u8], mode: u32) -> io::Result<()> {
    Ok(draft(path, bytes, mode)?.persist(path)?)
}

/// The whole file under another name beside `path`. It is deleted unless it is persisted.
pub fn draft(path: &Path, bytes: &[u8], mode: u32) -> io::Result<TempPath> {
    let mut draft = tempfile::NamedTempFile::with_prefix_in(PREFIX, path.parent().unwrap_or(path))?;
    draft.as_file_mut().write_all(bytes)?;
    draft.as_file().set_permissions(Permissions::from_mode(mode))?;
    draft.as_file().sync_all()?;
    Ok(draft.into_temp_path())
}

/// Deletes the drafts that a command left in `folder` when it was killed.
pub fn sweep(folder: &Path) {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter(is_draft).for_each(|entry| _ = fs::remove_file(entry.path()));
}

pub fn is_draft(entry: &fs::DirEntry) -> bool {
    entry.file_name().as_encoded_bytes().starts_with(PREFIX.as_bytes())
}
