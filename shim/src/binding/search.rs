//! The files that the dynamic loader would have tried for a library, had a thin one not come first.

use std::env::consts::ARCH;
use std::ffi::{CStr, OsStr, c_char, c_uint};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::interpose::objects;

/// Where drivers lie that are often found only by an `LD_LIBRARY_PATH`, which the user may have replaced.
const VENDOR_FOLDERS: [&str; 4] =
    ["/usr/local/nvidia/lib64", "/usr/lib/wsl/lib", "/run/opengl-driver/lib", "/usr/local/cuda/lib64"];

/// The files named `soname`, best first.
pub fn candidates(soname: &str) -> Vec<PathBuf> {
    let folders = loaders_folders();
    let chosen = folders.iter().rposition(|folder| !is_standard(folder)).map_or(0, |last| last + 1);
    let (chosen, standard) = folders.split_at(chosen);
    let mut files: Vec<_> = chosen.iter().map(|folder| folder.join(soname)).collect();
    let cache = sched_core::os::read_file("/etc/ld.so.cache").unwrap_or_default();
    files.extend(cached(&cache, soname));
    files.extend(standard.iter().map(|folder| folder.join(soname)));
    files.extend(VENDOR_FOLDERS.map(|folder| Path::new(folder).join(soname)));
    files.retain(|file| file.is_file());
    files
}

fn is_standard(folder: &Path) -> bool {
    let rest = folder.strip_prefix("/usr").or_else(|_| folder.strip_prefix("/")).unwrap_or(folder);
    ["lib", "lib64", &format!("lib/{ARCH}-linux-gnu")].iter().any(|standard| rest == Path::new(standard))
}

/// The program's `RPATH`, `LD_LIBRARY_PATH`, its `RUNPATH`, and the standard folders.
fn loaders_folders() -> Vec<PathBuf> {
    /// `Dl_serinfo`. The folders follow it, and their names follow them.
    #[repr(C)]
    #[derive(Clone, Copy, Default)]
    struct Header {
        bytes: usize,
        count: c_uint,
    }
    #[repr(C)]
    struct Folder {
        name: *const c_char,
        flags: c_uint,
    }

    let program = libloading::os::unix::Library::this().into_raw();
    let mut header = Header::default();
    // SAFETY: the first request fills in a header. The second gets that header, at the start of as many
    // bytes as it asks for, and then `count` folders with C strings for names follow it.
    unsafe {
        if libc::dlinfo(program, libc::RTLD_DI_SERINFOSIZE, (&raw mut header).cast()) != 0 {
            return Vec::new();
        }
        let mut buffer = vec![header; 1 + header.bytes / size_of::<Header>()];
        if libc::dlinfo(program, libc::RTLD_DI_SERINFO, buffer.as_mut_ptr().cast()) != 0 {
            return Vec::new();
        }
        let folders = std::slice::from_raw_parts(buffer.as_ptr().add(1).cast::<Folder>(), header.count as _);
        folders.iter().map(|folder| objects::path_of(folder.name)).collect()
    }
}

/// The files for `soname` in `cache`, which is what `ldconfig` writes. Some may be for other architectures.
fn cached(cache: &[u8], soname: &str) -> Vec<PathBuf> {
    const MAGIC: &[u8] = b"glibc-ld.so.cache1.1";
    const HEADER: usize = 48;
    const ENTRY: usize = 24;
    // A table in an older format may come first.
    let start = cache.windows(MAGIC.len()).position(|window| window == MAGIC);
    let cache = start.map_or(&[][..], |start| &cache[start..]);
    let number = |at: usize| Some(u32::from_ne_bytes(*cache.get(at..)?.first_chunk()?) as usize);
    let text = |at| Some(CStr::from_bytes_until_nul(cache.get(number(at)?..)?).ok()?.to_bytes());
    let entries = (HEADER..cache.len()).step_by(ENTRY).take(number(MAGIC.len()).unwrap_or(0));
    let files = entries.filter(|entry| text(entry + 4) == Some(soname.as_bytes()));
    files.filter_map(|entry| Some(OsStr::from_bytes(text(entry + 8)?).into())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cache_has_the_c_library_and_may_be_cut_anywhere() {
        let cache = std::fs::read("/etc/ld.so.cache").unwrap();
        let in_use =
            crate::interpose::loader::files().into_iter().find(|file| file.ends_with("libc.so.6")).unwrap();
        assert!(cached(&cache, "libc.so.6").contains(&in_use));
        for length in [0, 20, 23, 60, 1000] {
            assert_eq!(cached(&cache[..length], "libc.so.6"), [] as [PathBuf; 0]);
        }
    }

    #[test]
    fn the_loaders_folders_end_in_the_standard_ones() {
        assert!(is_standard(loaders_folders().last().unwrap()));
        assert!(!is_standard(Path::new("/usr/local/lib")));
    }
}
