//! Finds `libxsched.so`, and makes the `LD_PRELOAD` that loads it.

mod file;
mod store;

use std::borrow::Cow;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, bail};

use self::file::{NAME, check_mapping, check_name, contains};

/// Empty in a debug build: see `build.rs`.
static EMBEDDED: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/libxsched.so"));

/// The `LD_PRELOAD` for a scheduled program: `libxsched.so` and the libraries in our own.
pub fn preload() -> anyhow::Result<OsString> {
    Ok(added_to(&env::var_os("LD_PRELOAD").unwrap_or_default(), &path()?))
}

/// An absolute path by which the loader can preload the library: the one beside the command or in `../lib`,
/// else a copy, which is made now if need be.
pub fn path() -> anyhow::Result<PathBuf> {
    match installed() {
        Some(found) if check_name(&found).and_then(|()| check_mapping(&found)).is_ok() => Ok(found),
        _ => store::install(&bytes()?),
    }
}

/// The library that goes with this command.
pub fn bytes() -> anyhow::Result<Cow<'static, [u8]>> {
    match installed() {
        Some(found) => Ok(fs::read(&found).with_context(|| format!("cannot read {found:?}"))?.into()),
        None if EMBEDDED.is_empty() => bail!(
            "there is no {NAME} beside {:?} or in ../lib, and this build carries no copy. \
             Run `cargo build`, or install a release build",
            env::current_exe().unwrap_or_default()
        ),
        None => Ok(EMBEDDED.into()),
    }
}

fn installed() -> Option<PathBuf> {
    let command = env::current_exe().unwrap_or_default();
    let mut above = command.ancestors().skip(1);
    let places = [above.next().map(|bin| bin.join(NAME)), above.next().map(|top| top.join("lib").join(NAME))];
    places.into_iter().flatten().find(|place| place.is_file())
}

/// Adds our library to `preloads`. It takes the place of any other copy, since two would schedule each command
/// twice. Otherwise it goes first, where it sees every other preload's answers. Only an address sanitizer stays
/// ahead of it, since that must be first.
fn added_to(preloads: &OsStr, ours: &Path) -> OsString {
    let name =
        |entry: &OsStr| Path::new(entry).file_name().unwrap_or_default().to_string_lossy().into_owned();
    let is_ours = |entry: &&OsStr| is_our_name(&name(entry)) || is_copy(Path::new(entry), ours);
    let is_sanitizer =
        |entry: &&OsStr| name(entry).starts_with("libasan.") || name(entry).contains("_rt.asan");
    let entries = preloads.as_bytes().split(|byte| b" :".contains(byte)).filter(|entry| !entry.is_empty());
    let mut list: Vec<_> = entries.map(OsStr::from_bytes).collect();
    let place = list.iter().position(is_ours).unwrap_or(list.first().is_some_and(is_sanitizer).into());
    list.retain(|entry| !is_ours(entry));
    list.insert(place, ours.as_os_str());
    list.join(OsStr::new(":"))
}

/// The tarball has the library under XSched's names for its shims too.
fn is_our_name(name: &str) -> bool {
    let platform = name.strip_prefix("libshim").and_then(|rest| rest.strip_suffix(".so"));
    name == NAME || matches!(platform, Some("cuda" | "opencl" | "levelzero" | "hip" | "ascend"))
}

fn is_copy(path: &Path, original: &Path) -> bool {
    let length = |path| fs::metadata(path).map(|file| file.len()).ok();
    length(path) == length(original) && fs::read(original).is_ok_and(|bytes| contains(path, &bytes))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn other_preloads_stay_in_order_and_ours_is_listed_once() {
        for (before, after) in [
            ("", "/x/libxsched.so"),
            (" b.so  /$LIB/a.so::", "/x/libxsched.so:b.so:/$LIB/a.so"),
            ("/lib/libasan.so.8:a.so", "/lib/libasan.so.8:/x/libxsched.so:a.so"),
            ("a.so:/x/libxsched.so:b.so", "a.so:/x/libxsched.so:b.so"),
            ("/old/libshimcuda.so:libshimmer.so", "/x/libxsched.so:libshimmer.so"),
            ("libxsched.so /old/libxsched.so", "/x/libxsched.so"),
        ] {
            assert_eq!(added_to(before.as_ref(), Path::new("/x/libxsched.so")), after, "{before:?}");
        }
    }

    #[test]
    fn a_copy_under_another_name_is_dropped() {
        let folder = tempfile::tempdir().unwrap();
        let [ours, renamed, other] = [NAME, "renamed.so", "other.so"].map(|name| folder.path().join(name));
        for (path, bytes) in [(&ours, "same"), (&renamed, "same"), (&other, "else")] {
            fs::write(path, bytes).unwrap();
        }
        let preloads = added_to(&env::join_paths([&renamed, &other]).unwrap(), &ours);
        assert_eq!(preloads, env::join_paths([&ours, &other]).unwrap());
    }
}
