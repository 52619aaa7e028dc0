//! Keeps copies of the library in a directory of the user's own, as `DIGEST/libxsched.so`.
//!
//! A copy appears by a rename and is never written again, so neither an upgrade nor a second command that
//! starts at the same moment disturbs a program that has it mapped.

use std::env;
use std::fs::{self, DirBuilder, Permissions};
use std::hash::{DefaultHasher, Hasher};
use std::io::Write;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{bail, ensure};

use super::file::{NAME, check_mapping, check_name, contains};
use crate::owner::user;

/// The path of a loadable file that holds `library`, in the first store that can take one.
pub fn install(library: &[u8]) -> anyhow::Result<PathBuf> {
    let mut refusals = Vec::new();
    for store in stores() {
        match install_in(&store, library) {
            Ok(path) => return Ok(path),
            Err(why) => refusals.push(format!("{store:?}: {why:#}")),
        }
    }
    refusals.dedup();
    bail!(
        "found no place for {NAME}. Set XDG_CACHE_HOME to a directory of yours from which code may run. \
         Tried {}",
        refusals.join("; ")
    )
}

fn stores() -> impl Iterator<Item = PathBuf> {
    let named = |variable| env::var_os(variable).map(PathBuf::from).filter(|path| path.is_absolute());
    let caches = [named("XDG_CACHE_HOME"), named("HOME").map(|home| home.join(".cache"))];
    let shared = named("TMPDIR").into_iter().chain(["/tmp", "/var/tmp", "/dev/shm"].map(PathBuf::from));
    let caches = caches.into_iter().flatten().map(|cache| cache.join("xsched"));
    caches.chain(shared.map(|folder| folder.join(format!("xsched-library-{}", user()))))
}

fn install_in(store: &Path, library: &[u8]) -> anyhow::Result<PathBuf> {
    check_name(store)?;
    claim(store)?;
    // The digest only keeps versions apart. What makes a copy trusted is the comparison below.
    let mut digest = DefaultHasher::new();
    digest.write(library);
    let folder = store.join(format!("{:016x}", digest.finish()));
    let path = folder.join(NAME);
    if contains(&path, library) {
        check_mapping(&path)?;
        return Ok(path);
    }
    make_directory(&folder)?;
    let mut copy = tempfile::NamedTempFile::new_in(&folder)?;
    check_mapping(copy.path())?;
    copy.write_all(library)?;
    copy.as_file().set_permissions(Permissions::from_mode(0o555))?;
    copy.persist(&path)?;
    Ok(path)
}

/// Makes `store` if it is missing, and checks that no other user can swap the code in it.
fn claim(store: &Path) -> anyhow::Result<()> {
    // After `sudo -E`, for one, the home directory is someone else's.
    if let Some(above) = store.ancestors().skip(1).find_map(|above| fs::metadata(above).ok()) {
        let is_sticky = above.mode() & libc::S_ISVTX != 0;
        ensure!([user(), 0].contains(&above.uid()) || is_sticky, "it lies in another user's directory");
    }
    make_directory(store)?;
    let found = fs::symlink_metadata(store)?;
    ensure!(found.is_dir() && found.uid() == user(), "it is not a directory of your own");
    ensure!(found.mode() & 0o022 == 0, "other users may write to it");
    Ok(())
}

/// Readable by all, since a scheduled program may change its user and then start another.
fn make_directory(path: &Path) -> std::io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o755).create(path)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn inode(path: &Path) -> u64 {
        fs::metadata(path).unwrap().ino()
    }

    #[test]
    fn an_upgrade_leaves_the_old_copy_alone() {
        let store = tempfile::tempdir().unwrap();
        let old = install_in(store.path(), b"old").unwrap();
        let before = inode(&old);
        let new = install_in(store.path(), b"new").unwrap();
        assert_eq!(install_in(store.path(), b"old").unwrap(), old);
        assert!(contains(&old, b"old") && contains(&new, b"new"));
        assert_eq!(inode(&old), before);
    }

    #[test]
    fn a_damaged_copy_is_replaced_and_not_rewritten() {
        let store = tempfile::tempdir().unwrap();
        let path = install_in(store.path(), b"whole").unwrap();
        fs::remove_file(&path).unwrap();
        fs::write(&path, "wh").unwrap();
        let in_use = fs::File::open(&path).unwrap();
        assert!(contains(&install_in(store.path(), b"whole").unwrap(), b"whole"));
        assert_eq!(std::io::read_to_string(in_use).unwrap(), "wh");
    }

    #[test]
    fn commands_that_start_together_each_get_a_whole_copy() {
        let scratch = tempfile::tempdir().unwrap();
        let (store, library) = (scratch.path().join("new/store"), vec![7; 1 << 20]);
        std::thread::scope(|scope| {
            for _ in 0..8 {
                scope.spawn(|| assert!(contains(&install_in(&store, &library).unwrap(), &library)));
            }
        });
        let path = install_in(&store, &library).unwrap();
        assert_eq!(fs::read_dir(path.parent().unwrap()).unwrap().count(), 1, "a partial file was left");
    }

    #[test]
    fn a_store_that_others_control_or_the_loader_cannot_name_is_refused() {
        let scratch = tempfile::tempdir().unwrap();
        let at = |name| scratch.path().join(name);
        fs::create_dir(at("open")).unwrap();
        fs::set_permissions(at("open"), Permissions::from_mode(0o777)).unwrap();
        std::os::unix::fs::symlink(scratch.path(), at("link")).unwrap();
        for (name, why) in [("open", "other users"), ("link", "your own"), ("a b", "space"), ("a:b", "colon")]
        {
            let refusal = install_in(&at(name), b"code").unwrap_err().to_string();
            assert!(refusal.contains(why), "{name}: {refusal}");
        }
    }
}
